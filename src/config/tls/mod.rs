//! Builds rustls's configuration from the `tls-*` directives and the files that they name. [`TlsIdentity`],
//! [`authorities`] and [`Algorithms`] serve both incoming and outgoing connections.

mod algorithms;
mod directives;
mod files;
mod outgoing;
mod sessions;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use rustls::client::WebPkiServerVerifier;
use rustls::server::{NoServerSessionStorage, WebPkiClientVerifier};
use rustls::sign::SingleCertAndKey;
use rustls::{ClientConfig, ClientConnection, ServerConfig, ServerConnection};

use self::algorithms::Algorithms;
pub(super) use self::directives::DIRECTIVES;
pub use self::files::common_name;
use self::files::{TlsIdentity, authorities};
use self::outgoing::AnyName;
use self::sessions::Sessions;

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
    /// A client is logged in as the user that its certificate's common name names.
    pub logs_in_by_name: bool,
    /// This and the two cipher lists use OpenSSL's syntax. Empty means all.
    pub protocols: String,
    pub ciphers: String,
    pub ciphersuites: String,
    pub prefers_server_ciphers: bool,
    pub caches_sessions: bool,
    pub session_cache_size: usize,
    /// This and `handshake_timeout` are in seconds.
    pub session_timeout: u64,
    pub handshake_timeout: u64,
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
            logs_in_by_name: false,
            protocols: String::new(),
            ciphers: String::new(),
            ciphersuites: String::new(),
            prefers_server_ciphers: false,
            caches_sessions: true,
            session_cache_size: 20_480,
            session_timeout: 300,
            handshake_timeout: 10,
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

/// No error quotes a file's contents, because CONFIG SET may show the error to a client.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("tls-cert-file and tls-key-file must both be given")]
    NoIdentity,
    #[error(
        "tls-ca-cert-file or tls-ca-cert-dir must be given to check clients' certificates, \
         unless tls-auth-clients is no"
    )]
    NoAuthority,
    #[error(
        "tls-ca-cert-file or tls-ca-cert-dir must be given to check other servers' certificates"
    )]
    NoAuthorityForServers,
    #[error("cannot read {0:?}: {1}")]
    Unreadable(PathBuf, io::Error),
    #[error("{0:?} {1}")]
    Unusable(PathBuf, &'static str),
    #[error("the key in {key:?} is not that of the first certificate in {certificate:?}")]
    Mismatch { key: PathBuf, certificate: PathBuf },
    #[error("tls-protocols has {0:?}, which is not TLSv1.2 or TLSv1.3")]
    UnknownProtocol(String),
    #[error("tls-protocols must have TLSv1.2 or TLSv1.3, since there are no older ones here")]
    NoProtocol,
    #[error("{0} leaves none of those that there are here: {1}")]
    NoCipher(&'static str, String),
    #[error(transparent)]
    Verifier(#[from] rustls::server::VerifierBuilderError),
    #[error(transparent)]
    Rustls(#[from] rustls::Error),
}

/// The TLS settings and files as they were when loaded. A connection keeps the context that it began with, and
/// no session is resumed from an earlier context.
#[derive(Debug)]
pub struct TlsContext {
    server: Arc<ServerConfig>,
    /// For the cluster bus, where the certificate is all that admits a node.
    bus: Option<Arc<ServerConfig>>,
    client: Option<Arc<ClientConfig>>,
    /// When the server's certificate ends, in Unix time.
    pub expires_at: Duration,
}

impl TlsContext {
    /// Reads no file if nothing uses TLS.
    pub fn load_if_used(settings: &TlsSettings) -> Result<Option<Arc<Self>>, Error> {
        let loaded = settings.is_used().then(|| Self::load(settings));
        loaded.map(|context| context.map(Arc::new)).transpose()
    }

    fn load(settings: &TlsSettings) -> Result<Self, Error> {
        let Algorithms { provider, versions } = Algorithms::choose(settings)?;
        let identity = TlsIdentity::load(&settings.identity, &provider)?;
        let roots = Arc::new(authorities(settings)?);
        let has_roots = !roots.is_empty();
        let client = settings.connects().then(|| {
            let checks = WebPkiServerVerifier::builder_with_provider(
                Arc::clone(&roots),
                Arc::clone(&provider),
            );
            let checks = checks.build().or(Err(Error::NoAuthorityForServers))?;
            let files = [&settings.identity, &settings.client_identity];
            let own = TlsIdentity::load(
                files[usize::from(files[1].certificate.is_some())],
                &provider,
            )?;
            let client = ClientConfig::builder_with_provider(Arc::clone(&provider))
                .with_protocol_versions(&versions)?
                .dangerous()
                .with_custom_certificate_verifier(Arc::new(AnyName(checks)))
                .with_client_cert_resolver(Arc::new(SingleCertAndKey::from(own.key)));
            Ok::<_, Error>(Arc::new(client))
        });
        let checks = WebPkiClientVerifier::builder_with_provider(roots, Arc::clone(&provider))
            .clear_root_hint_subjects();
        let key = Arc::new(SingleCertAndKey::from(identity.key));
        let with_verifier = |verifier| {
            let builder = ServerConfig::builder_with_provider(Arc::clone(&provider));
            let builder = builder.with_protocol_versions(&versions)?;
            Ok::<_, Error>(
                builder
                    .with_client_cert_verifier(verifier)
                    .with_cert_resolver(key.clone()),
            )
        };
        let bus = settings.for_cluster.then(|| {
            let verifier = checks
                .clone()
                .build()
                .or(Err(Error::NoAuthorityForServers))?;
            with_verifier(verifier).map(Arc::new)
        });
        let verifier = match settings.client_certificates {
            ClientCertificates::NotAsked => WebPkiClientVerifier::no_client_auth(),
            _ if !has_roots => return Err(Error::NoAuthority),
            ClientCertificates::Required => checks.build()?,
            ClientCertificates::Optional => checks.allow_unauthenticated().build()?,
        };
        let mut server = with_verifier(verifier)?;
        server.ignore_client_order = settings.prefers_server_ciphers;
        server.send_tls13_tickets = settings.caches_sessions.into();
        server.session_storage = match settings.caches_sessions {
            true => Arc::new(Sessions::new(settings)),
            false => Arc::new(NoServerSessionStorage {}),
        };
        Ok(Self {
            server: Arc::new(server),
            bus: bus.transpose()?,
            client: client.transpose()?,
            expires_at: identity.expires_at,
        })
    }

    pub fn connect(&self, host: &str) -> io::Result<ClientConnection> {
        let client = self
            .client
            .clone()
            .ok_or(io::Error::other("TLS between servers is off"))?;
        let name = host.to_owned().try_into().map_err(io::Error::other)?;
        ClientConnection::new(client, name).map_err(io::Error::other)
    }

    /// Accepts a connection to the cluster bus. The other node must present a certificate, whatever
    /// `tls-auth-clients` says.
    pub fn accept_node(&self) -> ServerConnection {
        let bus = self.bus.clone().expect("tls-cluster is on");
        ServerConnection::new(bus).expect("the fragment size is the default")
    }

    pub fn accept(&self) -> ServerConnection {
        ServerConnection::new(Arc::clone(&self.server)).expect("the fragment size is the default")
    }
}
