//! Who gets through the handshake, and what becomes of the others.

use std::io::Write;

use rustls::{ClientConnection, HandshakeKind};
use support::{Authority, Client, Secured, Value, wait_until};

use super::VERSIONS;
use crate::server::{assert_serves, info_number};

/// A plain connection to the TLS port, once that listens.
fn raw(secured: &Secured) -> Client {
    assert_serves(&mut secured.server.client());
    Client::connect(secured.address()).unwrap()
}

fn client_hello(secured: &Secured) -> Vec<u8> {
    let config = secured.authority.client(None);
    let name = secured.address().ip().into();
    let mut hello = Vec::new();
    ClientConnection::new(config, name)
        .unwrap()
        .write_tls(&mut hello)
        .unwrap();
    hello
}

#[test]
fn clients_certificates_are_checked_as_tls_auth_clients_says() {
    let secured = Secured::start(&[]);
    let other = Authority::new("other");
    let identities = [
        Some(secured.authority.issue("trusted")),
        None,
        Some(other.issue("stranger")),
        Some(secured.authority.issue_until("expired", 2001)),
    ];
    for (demand, expected) in [
        ("yes", [true, false, false, false]),
        ("optional", [true, true, false, false]),
        ("no", [true; 4]),
    ] {
        let reply = secured
            .server
            .client()
            .call(&["CONFIG", "SET", "tls-auth-clients", demand]);
        assert_eq!(reply, Value::ok());
        for version in VERSIONS {
            let served = identities.each_ref().map(|identity| {
                let config = secured.authority.client_of(&[version], identity.as_ref());
                secured.connect(&config).is_ok()
            });
            assert_eq!(served, expected, "{demand} {version:?}");
        }
    }
    let mut control = secured.server.client();
    wait_until("all are counted", || {
        info_number(&mut control, "tls_handshake_failures") == 10
    });
}

#[test]
fn plain_text_closes_only_its_own_connection() {
    let secured = Secured::start(&[]);
    let mut bystander = secured.client();
    let mut lost = raw(&secured);
    lost.send(&["SET", "key", "1"]);
    assert!(!lost.read_until_closed().starts_with(b"+"));

    let mut relapsed = secured.client();
    relapsed.stream().write_all(b"SET key 1\r\n").unwrap();
    assert!(relapsed.try_read().is_err());
    assert_eq!(bystander.run("EXISTS key"), Value::Int(0));
    assert_eq!(info_number(&mut bystander, "tls_handshake_failures"), 1);
}

#[test]
fn a_damaged_hello_harms_nobody_else() {
    let secured = Secured::start(&[]);
    let mut bystander = secured.client();
    let hello = client_hello(&secured);
    for at in 0..hello.len() {
        let mut damaged = hello.clone();
        damaged[at] ^= 0xff;
        Client::connect(secured.address())
            .unwrap()
            .send_raw(&damaged);
    }
    assert_serves(&mut secured.client());
    wait_until("they are gone", || {
        info_number(&mut bystander, "connected_clients") == 1
    });
}

#[test]
fn a_handshake_that_stalls_holds_up_nobody_and_is_ended() {
    let secured = Secured::start(&["--shards", "1"]);
    let mut earlier = secured.client();
    let hello = client_hello(&secured);
    let stalled_at = |len: usize| {
        let mut client = raw(&secured);
        client.send_raw(&hello[..len]);
        client
    };
    let _patient = [0, 30, hello.len()].map(stalled_at);
    assert_serves(&mut secured.client());

    assert_eq!(
        earlier.run("CONFIG SET tls-handshake-timeout 1"),
        Value::ok()
    );
    let hurried = [0, 30, hello.len()].map(stalled_at);
    hurried
        .into_iter()
        .for_each(|mut client| drop(client.read_until_closed()));
    assert!(info_number(&mut earlier, "tls_handshake_failures") >= 3);
}

#[test]
fn a_hello_that_never_ends_is_cut_off() {
    let secured = Secured::start(&["--tls-handshake-timeout", "3600"]);
    let mut client = raw(&secured);
    // A handshake record whose message declares 16 MB.
    client.send_raw(&[22, 3, 1, 0, 4, 1, 255, 255, 255]);
    client.read_until_closed();
    assert_serves(&mut secured.client());
}

#[test]
fn maxclients_counts_connections_that_are_still_shaking_hands() {
    let secured = Secured::start(&["--maxclients", "3", "--tls-handshake-timeout", "3600"]);
    let mut control = secured.server.client();
    assert_serves(&mut control);
    let config = secured
        .authority
        .client(Some(&secured.authority.issue("client")));
    let silent = [(); 2].map(|()| Client::connect(secured.address()).unwrap());
    assert!(Client::connect_tls(secured.address(), &config).is_err());
    assert_eq!(info_number(&mut control, "rejected_connections"), 1);

    drop(silent);
    wait_until("they leave", || {
        info_number(&mut control, "connected_clients") == 1
    });
    assert_serves(&mut Client::connect_tls(secured.address(), &config).unwrap());
    assert_eq!(info_number(&mut control, "tls_handshake_failures"), 0);
}

#[test]
fn sessions_are_resumed_unless_caching_is_off_or_the_files_were_reloaded() {
    let secured = Secured::start(&[]);
    let identity = secured.authority.issue("client");
    for version in VERSIONS {
        let config = secured.authority.client_of(&[version], Some(&identity));
        let resumes = || {
            let mut client = secured.connect(&config).unwrap();
            client.tls().handshake_kind() == Some(HandshakeKind::Resumed)
        };
        for (caching, expected) in [("yes", true), ("yes", true), ("no", false)] {
            secured
                .server
                .client()
                .call(&["CONFIG", "SET", "tls-session-caching", caching]);
            assert_eq!(
                [resumes(), resumes(), resumes()],
                [false, expected, expected]
            );
        }
    }
}
