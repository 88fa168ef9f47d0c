//! The directives of TLS, at the start and through CONFIG SET.

use std::fs;
use std::net::{Ipv4Addr, TcpListener};

use openssl::pkey::PKey;
use openssl::symm::Cipher;
use openssl::x509::X509;
use rustls::CipherSuite;
use support::{Authority, Client, Launch, Metered, Secured, Server, Value, free_port, wait_until};

use super::VERSIONS;
use crate::server::{assert_error, assert_serves};

fn set(client: &mut Client, changes: &[&str]) -> Value {
    client.call(&[&["CONFIG", "SET"], changes].concat())
}

#[track_caller]
fn assert_refused(client: &mut Client, changes: &[&str], cause: &str) {
    let reply = set(client, changes);
    assert!(
        matches!(&reply, Value::Error(text) if text.contains(cause)),
        "{reply:?}"
    );
}

#[test]
fn a_renewed_certificate_is_read_when_its_unchanged_name_is_set() {
    let secured = Secured::start(&[]);
    let mut earlier = secured.client();
    let renewed = secured.authority.issue("server");
    let is_shown = || secured.client().tls().peer_certificates().unwrap()[0] == renewed.der();
    assert!(!is_shown());
    assert_eq!(
        set(&mut earlier, &["tls-cert-file", &renewed.certificate]),
        Value::ok()
    );
    assert!(is_shown());
    assert_serves(&mut earlier);
}

#[test]
fn a_bad_change_names_its_cause_and_changes_nothing() {
    let secured = Secured::start(&[]);
    let mut client = secured.client();
    let other = secured.authority.issue("other");
    let dir = secured.server.dir().to_str().unwrap();
    let garbled = format!("{dir}/garbled");
    fs::write(
        &garbled,
        "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n",
    )
    .unwrap();
    let taken = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let taken = taken.local_addr().unwrap().port().to_string();
    let before = client.run("CONFIG GET *");
    for (name, value, cause) in [
        (
            "tls-cert-file",
            "absent.crt",
            "\"absent.crt\": No such file",
        ),
        ("tls-cert-file", dir, "not a regular file"),
        ("tls-cert-file", &other.key, "holds no usable certificate"),
        ("tls-cert-file", &garbled, "no usable certificate"),
        (
            "tls-cert-file",
            &other.certificate,
            "is not that of the first certificate",
        ),
        ("tls-key-file", &other.certificate, "holds no private key"),
        ("tls-key-file", "", "must both be given"),
        ("tls-ca-cert-file", "", "unless tls-auth-clients is no"),
        ("tls-ca-cert-file", &garbled, "no usable certificate"),
        ("tls-dh-params-file", &garbled, "no usable DH parameters"),
        ("tls-protocols", "TLSv1.2 SSLv3", "\"SSLv3\""),
        ("tls-ciphers", "ROT13", "tls-ciphers names no cipher"),
        ("tls-ciphers", "HIGH\0", "must be text"),
        (
            "tls-ciphersuites",
            "HIGH",
            "tls-ciphersuites names no cipher",
        ),
        ("tls-port", &taken, "Unable to listen"),
        (
            "tls-port",
            &secured.server.port().to_string(),
            "Unable to listen",
        ),
    ] {
        assert_refused(&mut client, &["maxclients", "77", name, value], cause);
        assert_eq!(client.run("CONFIG GET *"), before, "{name} {value}");
        assert_serves(&mut secured.client());
    }
}

#[test]
fn a_server_that_cannot_speak_tls_does_not_start() {
    let log = Launch::shardine()
        .args(&["--tls-port", &free_port().unwrap().to_string()])
        .refusal();
    assert!(
        log.contains("tls-cert-file and tls-key-file must both be given"),
        "{log}"
    );
}

#[test]
fn a_renewed_certificate_is_noticed_with_an_interval() {
    let secured = Secured::start(&["--tls-auto-reload-interval", "1"]);
    assert_serves(&mut secured.client());
    let renewed = secured.authority.issue("server");
    wait_until("the new certificate is shown", || {
        secured.client().tls().peer_certificates().unwrap()[0] == renewed.der()
    });
}

#[test]
fn versions_and_ciphers_are_limited_and_ordered_as_told() {
    let secured = Secured::start(&[
        "--tls-auth-clients",
        "no",
        "--tls-ciphers",
        "ECDHE+CHACHA20:ECDHE+AES128+AESGCM",
        "--tls-ciphersuites",
        "TLS_CHACHA20_POLY1305_SHA256:TLS_AES_128_GCM_SHA256",
    ]);
    let agreed = || {
        VERSIONS.map(|version| {
            let mut client = secured
                .connect(&secured.authority.client_of(&[version], None))
                .ok()?;
            Some(client.tls().negotiated_cipher_suite()?.suite())
        })
    };
    let clients_choice = [
        CipherSuite::TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,
        CipherSuite::TLS13_AES_128_GCM_SHA256,
    ];
    let ours = [
        CipherSuite::TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256,
        CipherSuite::TLS13_CHACHA20_POLY1305_SHA256,
    ];
    assert_eq!(agreed(), clients_choice.map(Some));
    set(
        &mut secured.server.client(),
        &["tls-prefer-server-ciphers", "yes"],
    );
    assert_eq!(agreed(), ours.map(Some));
    set(&mut secured.server.client(), &["tls-protocols", "TLSv1.3"]);
    assert_eq!(agreed(), [None, Some(ours[1])]);
}

#[test]
fn an_encrypted_key_needs_its_passphrase() {
    let secured = Secured::start(&[]);
    let mut client = secured.client();
    let sealed = secured.authority.issue("sealed");
    let key = PKey::private_key_from_pem(&fs::read(&sealed.key).unwrap()).unwrap();
    let cipher = Cipher::aes_256_cbc();
    let in_pkcs8 = key.private_key_to_pem_pkcs8_passphrase(cipher, b"open sesame");
    let in_old_form = key
        .ec_key()
        .unwrap()
        .private_key_to_pem_passphrase(cipher, b"open sesame");
    let with = |passphrase| {
        [
            "tls-cert-file",
            &sealed.certificate,
            "tls-key-file",
            &sealed.key,
            "tls-key-file-pass",
            passphrase,
        ]
    };
    for text in [in_pkcs8, in_old_form] {
        fs::write(&sealed.key, text.unwrap()).unwrap();
        assert_refused(&mut client, &with(""), "no passphrase is given");
        assert_refused(&mut client, &with("guess"), "cannot be decrypted");
        assert_eq!(set(&mut client, &with("open sesame")), Value::ok());
    }
    assert_eq!(
        secured.client().tls().peer_certificates().unwrap()[0],
        sealed.der()
    );
}

#[test]
fn only_hashed_names_in_the_directory_of_authorities_are_trusted() {
    let secured = Secured::start(&[]);
    let mut client = secured.client();
    let dir = secured.server.dir();
    let [hashed, stray] = ["hashed", "stray"].map(Authority::new);
    let changes = [
        "tls-ca-cert-file",
        "",
        "tls-ca-cert-dir",
        dir.to_str().unwrap(),
    ];
    fs::copy(&stray.file, dir.join("stray.pem")).unwrap();
    let certificate = X509::from_pem(&fs::read(&hashed.file).unwrap()).unwrap();
    let name = format!("{:08x}.0", certificate.subject_name_hash());
    fs::copy(&hashed.file, dir.join(name)).unwrap();
    assert_eq!(set(&mut client, &changes), Value::ok());
    let is_trusted = |authority: &Authority| {
        let config = secured.authority.client(Some(&authority.issue("client")));
        secured.connect(&config).is_ok()
    };
    assert_eq!(
        [&hashed, &stray, &secured.authority].map(is_trusted),
        [true, false, false]
    );
}

#[test]
fn the_tls_port_is_opened_moved_and_closed_while_running() {
    let server = Server::start(&[]);
    let authority = Authority::new("authority");
    let mut control = server.client();
    let config = authority.client(Some(&authority.issue("client")));
    let ports = || {
        let all = server
            .listening_on()
            .into_iter()
            .map(|address| address.port());
        all.filter(|&port| port != server.port())
            .collect::<Vec<_>>()
    };
    let mut clients = Vec::new();
    for _ in 0..2 {
        let port = free_port().unwrap();
        let directives = authority.directives(port);
        let changes = directives
            .each_ref()
            .map(|(name, value)| [name, value.as_str()]);
        assert_eq!(set(&mut control, changes.as_flattened()), Value::ok());
        assert_eq!(ports(), [port]);
        clients.push(Client::connect_tls((Ipv4Addr::LOCALHOST, port).into(), &config).unwrap());
        let listener = format!("name=tls,bind=127.0.0.1,port={port}");
        assert_eq!(
            control.run("INFO").info_field("listener2"),
            Some(&*listener)
        );
    }
    assert_eq!(set(&mut control, &["tls-port", "0"]), Value::ok());
    assert!(ports().is_empty());
    clients.iter_mut().for_each(assert_serves);
    assert_serves(&mut server.client());
}

#[test]
fn the_plain_port_can_become_the_only_one_and_speak_tls() {
    let secured = Secured::start(&["--tls-auth-clients", "no"]);
    let mut client = secured.client();
    let server = &secured.server;
    let port = server.port().to_string();
    assert_eq!(
        set(&mut client, &["port", "0", "tls-port", &port]),
        Value::ok()
    );
    assert_eq!(server.listening_on(), [server.address()]);
    assert!(server.client().try_call(&["PING"]).is_err());
    assert_serves(
        &mut Client::connect_tls(server.address(), &secured.authority.client(None)).unwrap(),
    );
    assert_error(
        set(&mut client, &["tls-port", "0"]),
        "ERR CONFIG SET failed",
    );
}

#[test]
fn a_server_starts_with_only_a_tls_port() {
    let authority = Authority::new("authority");
    let server = Secured::launch(&authority, 0).tls_only().start().unwrap();
    assert_eq!(server.listening_on(), [server.address()]);
    let config = authority.client(Some(&authority.issue("client")));
    let info = Client::connect_tls(server.address(), &config)
        .unwrap()
        .run("INFO");
    assert_eq!(info.info_number("tcp_port"), Some(server.port().into()));
    assert_eq!(info.info_field("listener0"), None);
}

#[test]
fn the_certificates_expiry_is_published() {
    const YEAR_2100: u64 = 4_102_444_800;
    let authority = Authority::new("authority");
    let metered = Metered::launch(Secured::launch(&authority, free_port().unwrap()));
    let info = metered.server.client().run("INFO");
    let [now, left] = ["server_time_usec", "tls_server_cert_expires_in_seconds"]
        .map(|name| info.info_number(name).unwrap());
    assert_eq!(now / 1_000_000 + left, YEAR_2100);
    let expiry = metered
        .scrape()
        .value("shardine_tls_certificate_expiry_timestamp_seconds");
    assert_eq!(expiry, YEAR_2100 as f64);
}
