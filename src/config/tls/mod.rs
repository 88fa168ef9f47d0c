//! TLS: its directives, the OpenSSL contexts that they describe, and a connection without its socket. Redis uses
//! OpenSSL too, so the same certificates, keys and cipher lists work.

mod connection;
mod context;
mod controls;
mod directives;

use std::path::PathBuf;

pub use self::connection::TlsConnection;
pub use self::context::{Error, TlsContext};
pub(super) use self::directives::DIRECTIVES;

/// The part of a client's certificate that names its user.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UserField {
    CommonName,
    /// Any URI among the subject's alternative names.
    Uri,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClientCertificates {
    NotAsked,
    Required,
    /// A client need not present a certificate, but one that it presents must be valid.
    Optional,
}

/// A certificate chain and its key.
#[derive(Clone, Debug, Default)]
pub struct IdentityFiles {
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
    pub passphrase: Vec<u8>,
}

#[derive(Clone, Debug)]
pub struct TlsSettings {
    pub port: u16,
    pub identity: IdentityFiles,
    /// Links to a primary, and those of a Sentinel, are encrypted.
    pub for_replication: bool,
    /// The cluster bus and MIGRATE are encrypted.
    pub for_cluster: bool,
    /// The certificate for outgoing connections, if it differs from the server's.
    pub client_identity: IdentityFiles,
    pub ca_file: Option<PathBuf>,
    pub ca_dir: Option<PathBuf>,
    pub client_certificates: ClientCertificates,
    /// If set, a client is logged in as the user that its certificate names.
    pub user_field: Option<UserField>,
    pub dh_file: Option<PathBuf>,
    /// This and the two cipher lists use OpenSSL's syntax. Empty means the default.
    pub protocols: String,
    pub ciphers: String,
    pub ciphersuites: String,
    pub prefers_server_ciphers: bool,
    pub caches_sessions: bool,
    pub session_cache_size: usize,
    /// This and the next two are in seconds.
    pub session_timeout: u64,
    pub handshake_timeout: u64,
    /// How often the files are checked for changes. 0 means never.
    pub reload_period: u64,
    pub accepts_per_step: usize,
}

impl Default for TlsSettings {
    fn default() -> Self {
        Self {
            port: 0,
            identity: IdentityFiles::default(),
            for_replication: false,
            for_cluster: false,
            client_identity: IdentityFiles::default(),
            ca_file: None,
            ca_dir: None,
            client_certificates: ClientCertificates::Required,
            user_field: None,
            dh_file: None,
            protocols: String::new(),
            ciphers: String::new(),
            ciphersuites: String::new(),
            prefers_server_ciphers: false,
            caches_sessions: true,
            session_cache_size: 20_480,
            session_timeout: 300,
            handshake_timeout: 10,
            reload_period: 0,
            accepts_per_step: 1,
        }
    }
}

impl TlsSettings {
    pub fn is_used(&self) -> bool {
        self.port != 0 || self.connects()
    }

    fn connects(&self) -> bool {
        self.for_replication || self.for_cluster
    }
}
