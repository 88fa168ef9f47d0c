//! A server that has a TLS port besides its plain one.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use rustls::ClientConfig;

use super::{Authority, Client, Launch, Server, free_port};

pub struct Secured {
    pub server: Server,
    pub authority: Authority,
    pub tls_port: u16,
}

impl Secured {
    /// The arguments override those of [`Authority::directives`].
    #[track_caller]
    pub fn start(args: &[&str]) -> Self {
        let authority = Authority::new("authority");
        let mut attempts = 0;
        loop {
            let tls_port = free_port().unwrap();
            match Self::launch(&authority, tls_port).args(args).start() {
                Ok(server) => {
                    return Self {
                        server,
                        authority,
                        tls_port,
                    };
                }
                Err(error) if attempts < 3 && error.to_string().contains("already in use") => {
                    attempts += 1;
                }
                Err(error) => panic!("{error}"),
            }
        }
    }

    pub fn launch(authority: &Authority, tls_port: u16) -> Launch {
        let directives = authority.directives(tls_port).into_iter();
        directives.fold(Launch::shardine(), |launch, (name, value)| {
            launch.args(&[&format!("--{name}"), &value])
        })
    }

    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.tls_port).into()
    }

    /// A new connection, with a certificate that the server trusts.
    #[track_caller]
    pub fn client(&self) -> Client {
        let config = self.authority.client(Some(&self.authority.issue("client")));
        self.connect(&config).expect("the handshake should succeed")
    }

    /// Connects and waits for a reply, because in TLS 1.3 a client learns only then that it was refused.
    pub fn connect(&self, config: &Arc<ClientConfig>) -> io::Result<Client> {
        // The launch waited only for the plain port. A reply there shows that the TLS port is open too.
        self.server.client().try_call(&["PING"])?;
        let mut client = Client::connect_tls(self.address(), config)?;
        client.try_call(&["PING"]).map(|_| client)
    }
}
