//! Protected mode, with made-up addresses, since a test's own connections are all local.

use std::io::Read;
use std::task::Waker;

use bytes::BytesMut;
use rustls::{ClientConfig, ClientConnection, RootCertStore};

use super::*;
use crate::config::Machine;
use crate::config::tls::{ClientCertificates, TlsContext};
use crate::engine::Engine;
use crate::runtime::system;
use crate::runtime::worker::Stream;
use crate::state::ServerState;

const MACHINE: Machine = Machine {
    cores: 1,
    open_files: 1024,
};

#[test]
fn only_loopback_clients_are_served_until_a_password_or_a_choice_is_given() {
    let open = Config::new(MACHINE);
    let shuts_out = |config: &Config, address: &str| {
        let default = User::default_with(&config.requirepass);
        is_shut_out(config, &default, &Endpoint::Tcp(address.parse().unwrap()))
    };
    for local in [
        "127.0.0.1:1",
        "127.9.9.9:1",
        "[::1]:1",
        "[::ffff:127.0.0.1]:1",
    ] {
        assert!(!shuts_out(&open, local));
    }
    let mut with_password = open.clone();
    let mut unprotected = open.clone();
    with_password.requirepass = b"secret".to_vec();
    unprotected.protected_mode = false;
    for remote in ["192.0.2.1:1", "[2001:db8::1]:1"] {
        assert!(shuts_out(&open, remote));
        assert!(!shuts_out(&with_password, remote) && !shuts_out(&unprotected, remote));
    }
}

/// Gives `config` a TLS port, and makes a client that trusts it.
fn secure(config: &mut Config) -> ClientConnection {
    let own = rcgen::generate_simple_self_signed(["server".to_owned()]).unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, own.cert.pem() + &own.signing_key.serialize_pem()).unwrap();
    config.tls.port = 1;
    config.tls.identity.certificate = Some(file.path().into());
    config.tls.identity.key = Some(file.path().into());
    config.tls.client_certificates = ClientCertificates::NotAsked;
    config.tls_context = TlsContext::load_if_used(&config.tls).unwrap();

    let mut roots = RootCertStore::empty();
    roots.add(own.cert.der().clone()).unwrap();
    #[allow(deprecated, reason = "it is the provider that the server uses")]
    let provider = rustls::crypto::ring::default_provider();
    let client = ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    ClientConnection::new(client.into(), "server".try_into().unwrap()).unwrap()
}

#[test]
fn a_remote_client_of_the_tls_port_is_told_of_protected_mode_and_not_heard() {
    let mut config = Config::new(MACHINE);
    let mut client = secure(&mut config);
    let identity = system::identity("none", false);
    let wakers = vec![Waker::noop().clone()];
    let engine = Engine::new(
        ServerState::new(config.clone(), identity, wakers),
        config.router([1; 4]),
    );
    let server = &engine.server;
    let stats = &engine.server.stats.workers[0];
    let (ours, mut theirs) = Socket::pair(Domain::UNIX, Type::STREAM, None).unwrap();
    ours.set_nonblocking(true).unwrap();
    let listener = Listener {
        socket: Socket::new(Domain::UNIX, Type::STREAM, None).unwrap(),
        kind: Kind::Tcp {
            address: config.bind[0].clone(),
            port: 1,
            keepalive: 0,
        },
    };
    let endpoints = Endpoints {
        remote: Endpoint::Tcp("192.0.2.1:1".parse().unwrap()),
        ..Endpoints::none()
    };
    let mut connection = listener
        .admit(ours, endpoints, &config, server, stats)
        .unwrap();

    let mut input = BytesMut::new();
    let mut said = vec![0; PROTECTED.len()];
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut stream = rustls::Stream::new(&mut client, &mut theirs);
            stream.write_all(b"FLUSHALL\r\n").unwrap();
            stream.read_exact(&mut said).unwrap();
        });
        loop {
            let outcome = connection.stream.receive(&mut input, 0, stats);
            connection.stream.flush().unwrap();
            if !matches!(outcome, Err(Errno::INTR | Errno::AGAIN)) {
                break assert_eq!(outcome.map(|(len, _)| len), Ok(0));
            }
        }
    });
    assert_eq!(said, PROTECTED.as_bytes());
    assert_eq!(stats.connections_rejected.get(), 1);
}
