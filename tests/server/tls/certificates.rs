//! The certificates, keys and ciphers that people use with Redis, which strict TLS libraries refuse.

use std::fs;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};

use openssl::asn1::Asn1Time;
use openssl::ec::{EcGroup, EcKey};
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkey::{PKey, Private};
use openssl::rsa::Rsa;
use openssl::ssl::{SslConnector, SslMethod, SslVersion};
use openssl::x509::extension::{BasicConstraints, SubjectAlternativeName};
use openssl::x509::{X509, X509Builder, X509NameBuilder};
use support::{ClusterNode, Server, Value, free_port, wait_until};
use tempfile::TempDir;

use crate::server::assert_serves;

struct Holder {
    certificate: X509,
    key: PKey<Private>,
    folder: TempDir,
}

fn on_curve(curve: Nid) -> PKey<Private> {
    let key = EcKey::generate(&EcGroup::from_curve_name(curve).unwrap());
    key.unwrap().try_into().unwrap()
}

impl Holder {
    /// Without extensions the certificate is of version 1, as from a plain `openssl x509 -req`.
    fn new(
        name: &str,
        key: PKey<Private>,
        issuer: Option<&Self>,
        extend: fn(&mut X509Builder),
    ) -> Self {
        let mut subject = X509NameBuilder::new().unwrap();
        subject.append_entry_by_text("CN", name).unwrap();
        let subject = subject.build();
        let mut builder = X509::builder().unwrap();
        builder.set_subject_name(&subject).unwrap();
        let issuer_name = issuer.map_or(&*subject, |it| it.certificate.subject_name());
        builder.set_issuer_name(issuer_name).unwrap();
        builder.set_pubkey(&key).unwrap();
        builder
            .set_not_before(&Asn1Time::from_unix(0).unwrap())
            .unwrap();
        builder
            .set_not_after(&Asn1Time::days_from_now(9).unwrap())
            .unwrap();
        extend(&mut builder);
        let signer = issuer.map_or(&key, |it| &it.key);
        builder.sign(signer, MessageDigest::sha256()).unwrap();
        let holder = Self {
            certificate: builder.build(),
            key,
            folder: TempDir::new().unwrap(),
        };
        fs::write(holder.path("crt"), holder.certificate.to_pem().unwrap()).unwrap();
        fs::write(
            holder.path("key"),
            holder.key.private_key_to_pem_pkcs8().unwrap(),
        )
        .unwrap();
        holder
    }

    /// As from `openssl req -x509`.
    fn self_signed() -> Self {
        Self::new(
            "authority",
            on_curve(Nid::X9_62_PRIME256V1),
            None,
            |builder| {
                builder.set_version(2).unwrap();
                let is_authority = BasicConstraints::new().critical().ca().build();
                builder.append_extension(is_authority.unwrap()).unwrap();
            },
        )
    }

    fn path(&self, name: &str) -> String {
        self.folder.path().join(name).to_str().unwrap().into()
    }

    /// The options of a server that shows this certificate.
    fn options(&self, authority: &Self, port: u16) -> Vec<String> {
        let pairs = [
            ("--tls-cert-file", self.path("crt")),
            ("--tls-key-file", self.path("key")),
            ("--tls-ca-cert-file", authority.path("crt")),
            ("--tls-port", port.to_string()),
        ];
        pairs
            .into_iter()
            .flat_map(|(name, value)| [name.into(), value])
            .collect()
    }

    fn serve(&self, authority: &Self, more: &[&str]) -> (Server, u16) {
        let port = free_port().unwrap();
        let options = self.options(authority, port);
        let options: Vec<_> = options.iter().map(String::as_str).collect();
        let server = Server::start(&[&options, more].concat());
        assert_serves(&mut server.client());
        (server, port)
    }

    /// Connects with this certificate, and returns the user that the server takes it for.
    fn user_at(&self, authority: &Self, port: u16, old_cipher: Option<&str>) -> String {
        let mut connector = SslConnector::builder(SslMethod::tls()).unwrap();
        connector.set_certificate(&self.certificate).unwrap();
        connector.set_private_key(&self.key).unwrap();
        connector.set_ca_file(authority.path("crt")).unwrap();
        if let Some(cipher) = old_cipher {
            connector
                .set_max_proto_version(Some(SslVersion::TLS1_2))
                .unwrap();
            connector.set_cipher_list(cipher).unwrap();
        }
        let socket = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap();
        let connector = connector.build().configure().unwrap();
        let mut stream = connector
            .verify_hostname(false)
            .connect("server", socket)
            .unwrap();
        stream.write_all(b"ACL WHOAMI\r\nQUIT\r\n").unwrap();
        let mut replies = String::new();
        stream.read_to_string(&mut replies).unwrap();
        replies.lines().nth(1).unwrap().into()
    }
}

/// The same certificate serves clients, a replica's link and the cluster bus.
fn assert_works_everywhere(holder: &Holder, authority: &Holder) {
    let (primary, port) = holder.serve(authority, &[]);
    assert_eq!(holder.user_at(authority, port, None), "default");
    let long = "x".repeat(200_000);
    assert_eq!(primary.client().call(&["SET", "key", &long]), Value::ok());
    let link = [
        "--tls-replication",
        "yes",
        "--replicaof",
        "127.0.0.1",
        &port.to_string(),
    ];
    primary
        .client()
        .run("CONFIG SET repl-diskless-sync-delay 0");
    let (replica, _) = holder.serve(authority, &link);
    wait_until("the replica has the key", || {
        replica.client().run("GET key") == Value::bulk(&long)
    });

    let [mut first, mut second] = [(); 2].map(|()| {
        let options = holder.options(authority, free_port().unwrap());
        let options = options
            .iter()
            .map(String::as_str)
            .chain(["--tls-cluster", "yes"]);
        ClusterNode::start(&options.collect::<Vec<_>>())
    });
    first.ok(&second.meet_line());
    first.until_line_has(&second.id.clone(), " connected");
    second.until_line_has(&first.id, " connected");
}

#[test]
fn a_certificate_of_version_1_works() {
    let authority = Holder::self_signed();
    let holder = Holder::new("server", on_curve(Nid::SECP521R1), Some(&authority), |_| {});
    assert_eq!(holder.certificate.version(), 0);
    assert_works_everywhere(&holder, &authority);
}

#[test]
fn one_self_signed_certificate_is_its_own_authority() {
    let only = Holder::self_signed();
    assert_works_everywhere(&only, &only);
}

#[test]
fn old_clients_get_the_ciphers_that_they_know() {
    let authority = Holder::self_signed();
    let key = Rsa::generate(2048).unwrap().try_into().unwrap();
    let holder = Holder::new("server", key, Some(&authority), |_| {});
    let ciphers = ["ECDHE-RSA-AES128-SHA256", "AES256-SHA"];
    let (_server, port) = holder.serve(&authority, &["--tls-ciphers", &ciphers.join(":")]);
    for cipher in ciphers {
        assert_eq!(holder.user_at(&authority, port, Some(cipher)), "default");
    }
}

#[test]
fn a_client_is_logged_in_by_a_uri_in_its_certificate() {
    let authority = Holder::self_signed();
    let key = on_curve(Nid::X9_62_PRIME256V1);
    let client = Holder::new("client", key, Some(&authority), |builder| {
        builder.set_version(2).unwrap();
        let mut names = SubjectAlternativeName::new();
        let names = names.uri("urn:unknown").uri("urn:web");
        let names = names.build(&builder.x509v3_context(None, None));
        builder.append_extension(names.unwrap()).unwrap();
    });
    let (server, port) = authority.serve(&authority, &["--tls-auth-clients-user", "URI"]);
    assert_eq!(client.user_at(&authority, port, None), "default");
    server.client().run("ACL SETUSER urn:web on +@all");
    assert_eq!(client.user_at(&authority, port, None), "urn:web");
}
