//! A small blocking client. No call waits for ever: a silent server is an error after a while.
//!
//! The plain methods panic when the connection fails, as suits a test; the `try_` ones report it.
//! An error reply is an ordinary [`Value`].

use std::io::{self, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;

use rustls::{ClientConfig, ClientConnection};

use super::{HANG_TIMEOUT, Value, poll};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Resp2,
    Resp3,
}

/// Appends a command to `output` as an array of bulk strings.
pub fn encode_command(output: &mut Vec<u8>, args: &[impl AsRef<[u8]>]) {
    output.extend_from_slice(format!("*{}\r\n", args.len()).as_bytes());
    for arg in args {
        let arg = arg.as_ref();
        output.extend_from_slice(format!("${}\r\n", arg.len()).as_bytes());
        output.extend_from_slice(arg);
        output.extend_from_slice(b"\r\n");
    }
}

pub struct Client {
    input: BufReader<Transport>,
}

struct Transport {
    socket: TcpStream,
    tls: Option<Box<ClientConnection>>,
}

impl Transport {
    fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        let Some(tls) = &mut self.tls else {
            return self.socket.write_all(bytes);
        };
        tls.writer().write_all(bytes)?;
        while tls.wants_write() {
            tls.write_tls(&mut self.socket)?;
        }
        Ok(())
    }
}

impl Read for Transport {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match &mut self.tls {
            Some(tls) => rustls::Stream::new(&mut **tls, &mut self.socket).read(buffer),
            None => self.socket.read(buffer),
        }
    }
}

impl Client {
    pub fn connect(address: SocketAddr) -> io::Result<Self> {
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(HANG_TIMEOUT))?;
        stream.set_write_timeout(Some(HANG_TIMEOUT))?;
        Ok(Self {
            input: BufReader::new(Transport {
                socket: stream,
                tls: None,
            }),
        })
    }

    /// Connects over TLS. On such a connection, [`Self::read_until_closed`] insists on a `close_notify`.
    pub fn connect_tls(address: SocketAddr, config: &Arc<ClientConfig>) -> io::Result<Self> {
        let mut client = Self::connect(address)?;
        let transport = client.input.get_mut();
        let mut tls = ClientConnection::new(Arc::clone(config), address.ip().into())
            .map_err(io::Error::other)?;
        tls.set_buffer_limit(None);
        tls.complete_io(&mut transport.socket)?;
        transport.tls = Some(Box::new(tls));
        Ok(client)
    }

    /// The TLS state. Anything that is queued on it is sent with the next write.
    #[track_caller]
    pub fn tls(&mut self) -> &mut ClientConnection {
        let tls = self.input.get_mut().tls.as_mut();
        tls.expect("the client should speak TLS")
    }

    /// Switches protocol with HELLO.
    #[track_caller]
    pub fn speaking(mut self, protocol: Protocol) -> Self {
        let reply = self.run(match protocol {
            Protocol::Resp2 => "HELLO 2",
            Protocol::Resp3 => "HELLO 3",
        });
        assert!(!reply.is_error(), "HELLO failed: {reply:?}");
        self
    }

    /// Sends a command whose arguments are separated by spaces, and reads its reply.
    #[track_caller]
    pub fn run(&mut self, line: &str) -> Value {
        self.call(&line.split_whitespace().collect::<Vec<_>>())
    }

    /// Sends a command and reads its reply.
    #[track_caller]
    pub fn call(&mut self, args: &[impl AsRef<[u8]>]) -> Value {
        self.try_call(args).expect("the server should reply")
    }

    pub fn try_call(&mut self, args: &[impl AsRef<[u8]>]) -> io::Result<Value> {
        self.try_send_all(&[args])?;
        self.try_read()
    }

    /// Writes all the commands, and only then reads a reply to each.
    #[track_caller]
    pub fn pipeline<A: AsRef<[u8]>>(&mut self, commands: &[impl AsRef<[A]>]) -> Vec<Value> {
        let replies = self.try_pipeline(commands);
        replies.expect("the server should reply to a whole pipeline")
    }

    pub fn try_pipeline<A: AsRef<[u8]>>(
        &mut self,
        commands: &[impl AsRef<[A]>],
    ) -> io::Result<Vec<Value>> {
        self.try_send_all(commands)?;
        commands.iter().map(|_| self.try_read()).collect()
    }

    /// Repeats a command until its reply is anything but `-LOADING`.
    pub fn call_once_loaded(&mut self, args: &[impl AsRef<[u8]>]) -> io::Result<Value> {
        let reply = poll(|| match self.try_call(args) {
            Ok(Value::Error(text)) if text.starts_with("LOADING") => None,
            reply => Some(reply),
        });
        reply.unwrap_or_else(|| Err(io::Error::other("it never finished loading")))
    }

    /// Sends a command and leaves its reply unread.
    #[track_caller]
    pub fn send(&mut self, args: &[impl AsRef<[u8]>]) {
        let sent = self.try_send_all(&[args]);
        sent.expect("the server should take a command");
    }

    /// Sends commands in one write and leaves their replies unread.
    pub fn try_send_all<A: AsRef<[u8]>>(&mut self, commands: &[impl AsRef<[A]>]) -> io::Result<()> {
        let mut bytes = Vec::new();
        for command in commands {
            encode_command(&mut bytes, command.as_ref());
        }
        self.input.get_mut().send(&bytes)
    }

    #[track_caller]
    pub fn read(&mut self) -> Value {
        self.try_read().expect("the server should reply")
    }

    pub fn try_read(&mut self) -> io::Result<Value> {
        Value::read_from(&mut self.input)
    }

    #[track_caller]
    pub fn send_raw(&mut self, bytes: &[u8]) {
        let sent = self.input.get_mut().send(bytes);
        sent.expect("the server should take the bytes");
    }

    /// Reads exactly `length` bytes.
    #[track_caller]
    pub fn read_raw(&mut self, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        let read = self.input.read_exact(&mut bytes);
        read.expect("the server should send that many bytes");
        bytes
    }

    /// Reads until the server closes or resets the connection, and panics if it does neither.
    #[track_caller]
    pub fn read_until_closed(&mut self) -> Vec<u8> {
        let mut bytes = Vec::new();
        match self.input.read_to_end(&mut bytes) {
            Ok(_) => bytes,
            Err(error) if error.kind() == io::ErrorKind::ConnectionReset => bytes,
            Err(error) => panic!("still open after \"{}\": {error}", bytes.escape_ascii()),
        }
    }

    /// The socket, for writes that may fail, half-closing and options. Read through the client,
    /// which buffers.
    pub fn stream(&self) -> &TcpStream {
        &self.input.get_ref().socket
    }
}
