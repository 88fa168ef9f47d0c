//! The directives of TLS. The files and ciphers that they name are checked later, when `TlsContext` loads them.

use super::{ClientCertificates, UserField};
use crate::config::Resource;
use crate::config::directives::{Access, Directive, Flags};
use crate::config::values::{
    Parsed, choice, parse_choice, parse_integer, parse_path, parse_yes_or_no, path, text, yes_or_no,
};

const INT: i64 = i32::MAX as i64;

const RELOADS_CERTIFICATES: Access = Access::LiveWith(&[Resource::Certificates]);

const DEMANDS: &[(&str, ClientCertificates)] = &[
    ("no", ClientCertificates::NotAsked),
    ("yes", ClientCertificates::Required),
    ("optional", ClientCertificates::Optional),
];

const USER_FIELDS: &[(&str, Option<UserField>)] = &[
    ("CN", Some(UserField::CommonName)),
    ("URI", Some(UserField::Uri)),
    ("off", None),
];

pub const DIRECTIVES: &[Directive] = &[
    Directive {
        name: "tls-port",
        alias: None,
        value: "PORT",
        help: "The TCP port for TLS clients, on the addresses of `bind`. 0 turns it off.",
        access: Access::LiveWith(&[Resource::Certificates, Resource::Ports]),
        flags: Flags::empty(),
        get: |config| text(config.tls.port),
        set: |config, value| parse_integer(value, 0..=65535).map(|parsed| config.tls.port = parsed),
    },
    Directive {
        name: "tls-cert-file",
        alias: None,
        value: "PATH",
        help: "The server's certificate, followed by any intermediate ones, in PEM form.",
        access: RELOADS_CERTIFICATES,
        flags: Flags::empty(),
        get: |config| path(&config.tls.identity.certificate),
        set: |config, value| {
            parse_path(value).map(|parsed| config.tls.identity.certificate = parsed)
        },
    },
    Directive {
        name: "tls-key-file",
        alias: None,
        value: "PATH",
        help: "The private key of the server's certificate, in PEM form.",
        access: RELOADS_CERTIFICATES,
        flags: Flags::empty(),
        get: |config| path(&config.tls.identity.key),
        set: |config, value| parse_path(value).map(|parsed| config.tls.identity.key = parsed),
    },
    Directive {
        name: "tls-key-file-pass",
        alias: None,
        value: "PASSPHRASE",
        help: "The passphrase of `tls-key-file`, if the key is encrypted.",
        access: RELOADS_CERTIFICATES,
        flags: Flags::SECRET,
        get: |config| config.tls.identity.passphrase.clone(),
        set: |config, value| {
            config.tls.identity.passphrase = value.to_vec();
            Ok(())
        },
    },
    Directive {
        name: "tls-replication",
        alias: None,
        value: "yes|no",
        help: "Whether a replica uses TLS to connect to its primary, and a Sentinel to connect to other servers.",
        access: RELOADS_CERTIFICATES,
        flags: Flags::empty(),
        get: |config| yes_or_no(config.tls.for_replication),
        set: |config, value| {
            parse_yes_or_no(value).map(|parsed| config.tls.for_replication = parsed)
        },
    },
    Directive {
        name: "tls-cluster",
        alias: None,
        value: "yes|no",
        help: "Whether the cluster bus and MIGRATE use TLS.",
        access: RELOADS_CERTIFICATES,
        flags: Flags::empty(),
        get: |config| yes_or_no(config.tls.for_cluster),
        set: |config, value| parse_yes_or_no(value).map(|parsed| config.tls.for_cluster = parsed),
    },
    Directive {
        name: "tls-client-cert-file",
        alias: None,
        value: "PATH",
        help: "The certificate that the server presents when it connects to another server. Empty means `tls-cert-file`.",
        access: RELOADS_CERTIFICATES,
        flags: Flags::empty(),
        get: |config| path(&config.tls.client_identity.certificate),
        set: |config, value| {
            parse_path(value).map(|parsed| config.tls.client_identity.certificate = parsed)
        },
    },
    Directive {
        name: "tls-client-key-file",
        alias: None,
        value: "PATH",
        help: "The private key of `tls-client-cert-file`.",
        access: RELOADS_CERTIFICATES,
        flags: Flags::empty(),
        get: |config| path(&config.tls.client_identity.key),
        set: |config, value| {
            parse_path(value).map(|parsed| config.tls.client_identity.key = parsed)
        },
    },
    Directive {
        name: "tls-client-key-file-pass",
        alias: None,
        value: "PASSPHRASE",
        help: "The passphrase of `tls-client-key-file`, if the key is encrypted.",
        access: RELOADS_CERTIFICATES,
        flags: Flags::SECRET,
        get: |config| config.tls.client_identity.passphrase.clone(),
        set: |config, value| {
            config.tls.client_identity.passphrase = value.to_vec();
            Ok(())
        },
    },
    Directive {
        name: "tls-ca-cert-file",
        alias: None,
        value: "PATH",
        help: "The CA certificates that clients and other servers are verified against, in PEM form.",
        access: RELOADS_CERTIFICATES,
        flags: Flags::empty(),
        get: |config| path(&config.tls.ca_file),
        set: |config, value| parse_path(value).map(|parsed| config.tls.ca_file = parsed),
    },
    Directive {
        name: "tls-ca-cert-dir",
        alias: None,
        value: "PATH",
        help: "A directory of CA certificates, with the file names that `openssl rehash` gives them.",
        access: RELOADS_CERTIFICATES,
        flags: Flags::empty(),
        get: |config| path(&config.tls.ca_dir),
        set: |config, value| parse_path(value).map(|parsed| config.tls.ca_dir = parsed),
    },
    Directive {
        name: "tls-auth-clients",
        alias: None,
        value: "yes|no|optional",
        help: "Whether a client must present a certificate. With `optional` it need not, but one that it presents must be valid.",
        access: RELOADS_CERTIFICATES,
        flags: Flags::empty(),
        get: |config| choice(DEMANDS, config.tls.client_certificates),
        set: |config, value| {
            parse_choice(DEMANDS, value).map(|parsed| config.tls.client_certificates = parsed)
        },
    },
    Directive {
        name: "tls-auth-clients-user",
        alias: None,
        value: "CN|URI|off",
        help: "With `CN`, a client is logged in as the ACL user whose name is the common name of its certificate. With `URI`, it is one of the URIs among its alternative names.",
        access: RELOADS_CERTIFICATES,
        flags: Flags::empty(),
        get: |config| choice(USER_FIELDS, config.tls.user_field),
        set: |config, value| {
            parse_choice(USER_FIELDS, value).map(|parsed| config.tls.user_field = parsed)
        },
    },
    Directive {
        name: "tls-dh-params-file",
        alias: None,
        value: "PATH",
        help: "The parameters of DHE ciphers, in PEM form. Empty lets OpenSSL choose them.",
        access: RELOADS_CERTIFICATES,
        flags: Flags::empty(),
        get: |config| path(&config.tls.dh_file),
        set: |config, value| parse_path(value).map(|parsed| config.tls.dh_file = parsed),
    },
    Directive {
        name: "tls-auto-reload-interval",
        alias: None,
        value: "SECONDS",
        help: "Look at the TLS files this often, and read them again if one has changed. 0 means never.",
        access: Access::Live,
        flags: Flags::OWN,
        get: |config| text(config.tls.reload_period),
        set: |config, value| {
            parse_integer(value, 0..=INT).map(|parsed| config.tls.reload_period = parsed)
        },
    },
    Directive {
        name: "tls-protocols",
        alias: None,
        value: "LIST",
        help: "The TLS versions to allow, from `TLSv1` to `TLSv1.3`, separated by spaces. Empty means `TLSv1.2 TLSv1.3`.",
        access: RELOADS_CERTIFICATES,
        flags: Flags::empty(),
        get: |config| text(&config.tls.protocols),
        set: |config, value| parse_text(value).map(|parsed| config.tls.protocols = parsed),
    },
    Directive {
        name: "tls-ciphers",
        alias: None,
        value: "LIST",
        help: "The ciphers of TLS 1.2 and earlier, as an OpenSSL cipher list. Empty means OpenSSL's default.",
        access: RELOADS_CERTIFICATES,
        flags: Flags::empty(),
        get: |config| text(&config.tls.ciphers),
        set: |config, value| parse_text(value).map(|parsed| config.tls.ciphers = parsed),
    },
    Directive {
        name: "tls-ciphersuites",
        alias: None,
        value: "LIST",
        help: "The cipher suites of TLS 1.3, separated by colons. Empty means OpenSSL's default.",
        access: RELOADS_CERTIFICATES,
        flags: Flags::empty(),
        get: |config| text(&config.tls.ciphersuites),
        set: |config, value| parse_text(value).map(|parsed| config.tls.ciphersuites = parsed),
    },
    Directive {
        name: "tls-prefer-server-ciphers",
        alias: None,
        value: "yes|no",
        help: "Choose a cipher by the server's order of preference rather than the client's.",
        access: RELOADS_CERTIFICATES,
        flags: Flags::empty(),
        get: |config| yes_or_no(config.tls.prefers_server_ciphers),
        set: |config, value| {
            parse_yes_or_no(value).map(|parsed| config.tls.prefers_server_ciphers = parsed)
        },
    },
    Directive {
        name: "tls-session-caching",
        alias: None,
        value: "yes|no",
        help: "Let clients resume sessions, which makes reconnecting cheaper.",
        access: RELOADS_CERTIFICATES,
        flags: Flags::empty(),
        get: |config| yes_or_no(config.tls.caches_sessions),
        set: |config, value| {
            parse_yes_or_no(value).map(|parsed| config.tls.caches_sessions = parsed)
        },
    },
    Directive {
        name: "tls-session-cache-size",
        alias: None,
        value: "COUNT",
        help: "The maximum number of cached TLS sessions. 0 means no limit.",
        access: RELOADS_CERTIFICATES,
        flags: Flags::empty(),
        get: |config| text(config.tls.session_cache_size),
        set: |config, value| {
            parse_integer(value, 0..=INT).map(|parsed| config.tls.session_cache_size = parsed)
        },
    },
    Directive {
        name: "tls-session-cache-timeout",
        alias: None,
        value: "SECONDS",
        help: "How long a TLS session can be resumed. 0 means two hours.",
        access: RELOADS_CERTIFICATES,
        flags: Flags::empty(),
        get: |config| text(config.tls.session_timeout),
        set: |config, value| {
            parse_integer(value, 0..=INT).map(|parsed| config.tls.session_timeout = parsed)
        },
    },
    Directive {
        name: "tls-handshake-timeout",
        alias: None,
        value: "SECONDS",
        help: "Close a connection whose handshake has taken this long.",
        access: RELOADS_CERTIFICATES,
        flags: Flags::OWN,
        get: |config| text(config.tls.handshake_timeout),
        set: |config, value| {
            parse_integer(value, 1..=INT).map(|parsed| config.tls.handshake_timeout = parsed)
        },
    },
    Directive {
        name: "max-new-tls-connections-per-cycle",
        alias: None,
        value: "COUNT",
        help: "The maximum number of TLS connections that are accepted in one cycle of the event loop.",
        access: RELOADS_CERTIFICATES,
        flags: Flags::empty(),
        get: |config| text(config.tls.accepts_per_step),
        set: |config, value| {
            parse_integer(value, 1..=1000).map(|parsed| config.tls.accepts_per_step = parsed)
        },
    },
];

fn parse_text(value: &[u8]) -> Parsed<String> {
    let text = str::from_utf8(value)
        .ok()
        .filter(|text| !text.contains('\0'));
    text.map(str::to_owned)
        .ok_or("argument must be text".into())
}
