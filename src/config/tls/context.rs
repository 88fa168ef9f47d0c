//! Builds OpenSSL's contexts from the `tls-*` directives and the files that they name.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};
use std::{fs, io};

use openssl::asn1::Asn1Time;
use openssl::dh::Dh;
use openssl::error::ErrorStack;
use openssl::pkey::{PKey, Private};
use openssl::ssl::{
    Ssl, SslContext, SslContextBuilder, SslMethod, SslOptions, SslSessionCacheMode, SslVerifyMode,
};

use super::{ClientCertificates, IdentityFiles, TlsConnection, TlsSettings, controls};

/// Far more than a bundle of all public authorities.
const MAX_FILE_SIZE: u64 = 16 << 20;

const DEMANDED: SslVerifyMode = SslVerifyMode::PEER.union(SslVerifyMode::FAIL_IF_NO_PEER_CERT);

/// Each version, with the option that turns it off.
const VERSIONS: [(&str, SslOptions); 4] = [
    ("TLSv1", SslOptions::NO_TLSV1),
    ("TLSv1.1", SslOptions::NO_TLSV1_1),
    ("TLSv1.2", SslOptions::NO_TLSV1_2),
    ("TLSv1.3", SslOptions::NO_TLSV1_3),
];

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
    #[error("{0:?} {1} ({reason})", reason = reason(.2))]
    Unusable(PathBuf, &'static str, ErrorStack),
    #[error("the key in {key:?} is not that of the first certificate in {certificate:?}")]
    Mismatch { key: PathBuf, certificate: PathBuf },
    #[error("tls-protocols has {0:?}, which is not TLSv1, TLSv1.1, TLSv1.2 or TLSv1.3")]
    UnknownProtocol(String),
    #[error("{0} names no cipher that OpenSSL has")]
    NoCipher(&'static str),
    #[error("{}", reason(.0))]
    OpenSsl(#[from] ErrorStack),
}

fn reason(stack: &ErrorStack) -> &'static str {
    let first = stack.errors().iter().find_map(|error| error.reason());
    first.unwrap_or("no reason is given")
}

/// The TLS settings and files as they were when loaded. A connection keeps the context that it began with, and
/// no session is resumed from an earlier context.
#[derive(Debug)]
pub struct TlsContext {
    server: SslContext,
    /// For the cluster bus, where the certificate is all that admits a node. It has a context of its own, so that a
    /// client's session cannot be resumed there.
    bus: Option<SslContext>,
    client: Option<SslContext>,
    /// When the server's certificate ends, in Unix time.
    pub expires_at: Duration,
    modified: Vec<Option<SystemTime>>,
}

impl TlsContext {
    /// Reads no file if nothing uses TLS.
    pub fn load_if_used(settings: &TlsSettings) -> Result<Option<Arc<Self>>, Error> {
        let loaded = settings.is_used().then(|| Self::load(settings));
        loaded.map(|context| context.map(Arc::new)).transpose()
    }

    fn load(settings: &TlsSettings) -> Result<Self, Error> {
        let modified = modification_times(settings);
        let demand = match settings.client_certificates {
            ClientCertificates::NotAsked => SslVerifyMode::NONE,
            ClientCertificates::Optional => SslVerifyMode::PEER,
            ClientCertificates::Required => DEMANDED,
        };
        let server = build(settings, &settings.identity, demand)?;
        if settings.ca_file.is_none() && settings.ca_dir.is_none() {
            if settings.connects() {
                return Err(Error::NoAuthorityForServers);
            } else if demand != SslVerifyMode::NONE {
                return Err(Error::NoAuthority);
            }
        }
        let outgoing = match settings.client_identity.certificate {
            Some(_) => &settings.client_identity,
            None => &settings.identity,
        };
        let bus = (settings.for_cluster).then(|| build(settings, &settings.identity, DEMANDED));
        let client = (settings.connects()).then(|| build(settings, outgoing, DEMANDED));
        let end = server.certificate().ok_or(Error::NoIdentity)?.not_after();
        let end = Asn1Time::from_unix(0)?.diff(end)?;
        let seconds = i64::from(end.days) * 86_400 + i64::from(end.secs);
        Ok(Self {
            bus: bus.transpose()?,
            client: client.transpose()?,
            server,
            expires_at: Duration::from_secs(seconds.try_into().unwrap_or(0)),
            modified,
        })
    }

    /// Whether a file has changed since it was read.
    pub fn is_outdated(&self, settings: &TlsSettings) -> bool {
        self.modified != modification_times(settings)
    }

    /// As in Redis, the other server's certificate must come from an authority, but need not name `host`: servers
    /// are mostly known by addresses that Sentinel has passed on.
    pub fn connect(&self, host: &str) -> io::Result<TlsConnection> {
        let mut ssl = Ssl::new(between_servers(&self.client)?)?;
        if host.parse::<IpAddr>().is_err() {
            ssl.set_hostname(host)?;
        }
        TlsConnection::connect(ssl)
    }

    /// Accepts a connection to the cluster bus. The other node must present a certificate, whatever
    /// `tls-auth-clients` says.
    pub fn accept_node(&self) -> io::Result<TlsConnection> {
        TlsConnection::accept(Ssl::new(between_servers(&self.bus)?)?)
    }

    pub fn accept(&self) -> io::Result<TlsConnection> {
        TlsConnection::accept(Ssl::new(&self.server)?)
    }
}

fn between_servers(context: &Option<SslContext>) -> io::Result<&SslContext> {
    let off = || io::Error::other("TLS between servers is off");
    context.as_ref().ok_or_else(off)
}

fn build(
    settings: &TlsSettings,
    identity: &IdentityFiles,
    demand: SslVerifyMode,
) -> Result<SslContext, Error> {
    let mut builder = SslContextBuilder::new(SslMethod::tls())?;
    // The cipher list comes first, because it may lower the security level that keys must meet.
    choose_algorithms(&mut builder, settings)?;
    set_identity(&mut builder, identity)?;
    builder.set_verify(demand);
    if let Some(path) = &settings.ca_file {
        let loaded = builder.set_ca_file(checked(path)?);
        loaded.map_err(unusable(path, "holds no usable certificate"))?;
    }
    if let Some(dir) = &settings.ca_dir {
        let loaded = builder.load_verify_locations(None, Some(as_text(dir)?));
        loaded.map_err(unusable(dir, "is no usable directory"))?;
    }
    if settings.caches_sessions {
        builder.set_session_id_context(b"shardine")?;
        builder.set_session_cache_size(settings.session_cache_size as i32);
        controls::set_session_timeout(&mut builder, settings.session_timeout);
    } else {
        builder.set_session_cache_mode(SslSessionCacheMode::OFF);
        builder.set_options(SslOptions::NO_TICKET);
        builder.set_num_tickets(0)?;
    }
    Ok(builder.build())
}

fn choose_algorithms(builder: &mut SslContextBuilder, settings: &TlsSettings) -> Result<(), Error> {
    let mut off = VERSIONS.iter().map(|&(_, off)| off).collect::<SslOptions>();
    let list = Some(settings.protocols.trim()).filter(|list| !list.is_empty());
    for word in list.unwrap_or("TLSv1.2 TLSv1.3").split_whitespace() {
        let found = (VERSIONS.iter()).find(|(name, _)| word.eq_ignore_ascii_case(name));
        off -= found.ok_or_else(|| Error::UnknownProtocol(word.into()))?.1;
    }
    builder.set_options(off | SslOptions::NO_COMPRESSION | SslOptions::NO_RENEGOTIATION);
    if settings.prefers_server_ciphers {
        builder.set_options(SslOptions::CIPHER_SERVER_PREFERENCE);
    }
    if !settings.ciphers.is_empty() {
        let chosen = builder.set_cipher_list(&settings.ciphers);
        chosen.or(Err(Error::NoCipher("tls-ciphers")))?;
    }
    if !settings.ciphersuites.is_empty() {
        let chosen = builder.set_ciphersuites(&settings.ciphersuites);
        chosen.or(Err(Error::NoCipher("tls-ciphersuites")))?;
    }
    match &settings.dh_file {
        None => controls::choose_dh_parameters(builder),
        Some(path) => Dh::params_from_pem(&read(path)?)
            .and_then(|parameters| builder.set_tmp_dh(&parameters))
            .map_err(unusable(path, "holds no usable DH parameters"))?,
    }
    Ok(())
}

fn set_identity(builder: &mut SslContextBuilder, files: &IdentityFiles) -> Result<(), Error> {
    let (Some(certificate), Some(key)) = (&files.certificate, &files.key) else {
        return Err(Error::NoIdentity);
    };
    let loaded = builder.set_certificate_chain_file(checked(certificate)?);
    loaded.map_err(unusable(certificate, "holds no usable certificate"))?;
    let private_key = read_key(key, &files.passphrase)?;
    (builder.set_private_key(&private_key))
        .and_then(|()| builder.check_private_key())
        .or(Err(Error::Mismatch {
            key: key.clone(),
            certificate: certificate.clone(),
        }))
}

fn read_key(path: &Path, passphrase: &[u8]) -> Result<PKey<Private>, Error> {
    let mut is_encrypted = false;
    let key = PKey::private_key_from_pem_callback(&read(path)?, |buffer| {
        is_encrypted = true;
        let len = passphrase.len().min(buffer.len());
        buffer[..len].copy_from_slice(&passphrase[..len]);
        Ok(len)
    });
    let problem = match (is_encrypted, passphrase) {
        (false, _) => "holds no private key in PEM form",
        (true, []) => "is encrypted, and no passphrase is given",
        (true, _) => "cannot be decrypted with the passphrase given",
    };
    key.map_err(unusable(path, problem))
}

fn modification_times(settings: &TlsSettings) -> Vec<Option<SystemTime>> {
    let identities = [&settings.identity, &settings.client_identity].into_iter();
    let paths = identities
        .flat_map(|files| [&files.certificate, &files.key])
        .chain([&settings.ca_file, &settings.ca_dir, &settings.dh_file]);
    let modified = |path: &PathBuf| path.metadata().ok()?.modified().ok();
    paths.flatten().map(modified).collect()
}

fn read(path: &Path) -> Result<Vec<u8>, Error> {
    fs::read(checked(path)?).map_err(|error| Error::Unreadable(path.into(), error))
}

/// Refuses pipes and devices, which might never end.
fn checked(path: &Path) -> Result<&Path, Error> {
    let opened =
        fs::metadata(path).and_then(|file| match file.is_file() && file.len() <= MAX_FILE_SIZE {
            true => fs::File::open(path),
            false => Err(io::Error::other("it is not a regular file of up to 16 MB")),
        });
    opened.map_err(|error| Error::Unreadable(path.into(), error))?;
    as_text(path)
}

/// The `openssl` crate panics on a path that is not UTF-8.
fn as_text(path: &Path) -> Result<&Path, Error> {
    let not_text = || Error::Unreadable(path.into(), io::Error::other("its name is not UTF-8"));
    path.to_str().map(Path::new).ok_or_else(not_text)
}

fn unusable(path: &Path, problem: &'static str) -> impl FnOnce(ErrorStack) -> Error {
    move |stack| Error::Unusable(path.into(), problem, stack)
}
