//! How the generator reaches a server. Its TLS works on buffers, so that it still makes one send and
//! one receive per pipeline.

use std::io::{BufRead, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use rustls::{ClientConfig, ClientConnection};
use support::{Authority, Client, HANG_TIMEOUT, Protocol, Server, free_port};

use crate::control::Control;
use crate::workload::Duty;

pub const UNIX_SOCKET: &str = "server.sock";

/// Where the generator connects, and how.
pub struct Endpoint {
    address: SocketAddr,
    /// It is used in the address's place.
    unix_socket: Option<PathBuf>,
    protocol: Protocol,
    pub tls: Option<Arc<ClientConfig>>,
}

impl Endpoint {
    pub fn plain(server: &Server) -> Self {
        Self {
            address: server.address(),
            unix_socket: None,
            protocol: Protocol::Resp2,
            tls: None,
        }
    }

    pub fn for_duty(server: &Server, duty: Duty) -> Result<Self> {
        let plain = Self::plain(server);
        Ok(match duty {
            Duty::Encrypt => Self::encrypted(server)?,
            Duty::Unix => Self {
                unix_socket: Some(server.dir().join(UNIX_SOCKET)),
                ..plain
            },
            Duty::Resp3 => Self {
                protocol: Protocol::Resp3,
                ..plain
            },
            _ => plain,
        })
    }

    /// A Unix socket is read and written by the same calls, so it goes by the same type.
    pub fn open(&self) -> Result<TcpStream> {
        if let Some(path) = &self.unix_socket {
            return Ok(OwnedFd::from(UnixStream::connect(path)?).into());
        }
        let mut client = Client::connect(self.address)?;
        if self.protocol == Protocol::Resp3 {
            client = client.speaking(self.protocol);
        } else if self.tls.is_none() {
            // A crowd that did not wait to be accepted would overflow the backlog.
            client.try_call(&["PING"])?;
        }
        Ok(client.stream().try_clone()?)
    }

    /// Has a running server open a TLS port, which asks for clients' certificates.
    fn encrypted(server: &Server) -> Result<Self> {
        let authority = Authority::new("loadtest");
        let port = free_port()?;
        let directives = authority.directives(port);
        let settings = directives.map(|(name, value)| format!("{name} {value}"));
        Control::of(server)?.run(&format!("CONFIG SET {}", settings.join(" ")))?;
        Ok(Self {
            address: (Ipv4Addr::LOCALHOST, port).into(),
            tls: Some(authority.client(Some(&authority.issue("client")))),
            ..Self::plain(server)
        })
    }
}

pub struct Cipher {
    tls: ClientConnection,
    sealed: Vec<u8>,
}

impl Cipher {
    /// The stream must still block.
    pub fn agree(config: &Arc<ClientConfig>, stream: &mut TcpStream) -> Result<Self> {
        let mut tls = ClientConnection::new(Arc::clone(config), stream.peer_addr()?.ip().into())?;
        tls.set_buffer_limit(None);
        stream.set_read_timeout(Some(HANG_TIMEOUT))?;
        tls.complete_io(stream)?;
        let sealed = Vec::new();
        Ok(Self { tls, sealed })
    }

    pub fn seal(&mut self, plaintext: &[u8]) -> Result<&[u8]> {
        self.sealed.clear();
        self.tls.writer().write_all(plaintext)?;
        while self.tls.wants_write() {
            self.tls.write_tls(&mut self.sealed)?;
        }
        Ok(&self.sealed)
    }

    /// Gives `count` each piece of plaintext, and adds up its results.
    pub fn open(
        &mut self,
        mut ciphertext: &[u8],
        mut count: impl FnMut(&[u8]) -> Result<usize>,
    ) -> Result<usize> {
        let mut total = 0;
        while self.tls.read_tls(&mut ciphertext)? > 0 {
            self.tls.process_new_packets()?;
            let mut reader = self.tls.reader();
            while let Ok(plaintext @ [_, ..]) = reader.fill_buf() {
                let length = plaintext.len();
                total += count(plaintext)?;
                reader.consume(length);
            }
            if ciphertext.is_empty() {
                break;
            }
        }
        Ok(total)
    }
}
