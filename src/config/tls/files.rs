//! Certificates and keys, read from PEM files.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use pkcs8::EncryptedPrivateKeyInfoRef;
use rustls::RootCertStore;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, PrivatePkcs8KeyDer};
use rustls::sign::CertifiedKey;
use x509_cert::certificate::{CertificateInner, Raw};
use x509_cert::der::{Decode, Encode};

use super::{Error, IdentityFiles, TlsSettings};

/// Far more than a bundle of all public authorities.
const MAX_FILE_SIZE: u64 = 16 << 20;
const MALFORMED: &str = "holds a malformed certificate";

/// A certificate that is parsed without the limits of RFC 5280, which real certificates exceed.
type Certificate = CertificateInner<Raw>;

pub struct TlsIdentity {
    pub key: CertifiedKey,
    /// In Unix time.
    pub expires_at: Duration,
}

impl TlsIdentity {
    pub fn load(files: &IdentityFiles, provider: &CryptoProvider) -> Result<Self, Error> {
        let (Some(chain_path), Some(key_path)) = (&files.certificate, &files.key) else {
            return Err(Error::NoIdentity);
        };
        let chain = certificates(chain_path)?;
        let leaf = Certificate::from_der(&chain[0]).or(Err(unusable(chain_path, MALFORMED)))?;
        let leaf = leaf.tbs_certificate();
        let key = private_key(&read(key_path)?, &files.passphrase).and_then(|key| {
            provider.key_provider.load_private_key(key).or(Err(
                "holds a key that is not RSA of 2048 to 4096 bits, P-256, P-384 or Ed25519",
            ))
        });
        let key = key.map_err(|problem| unusable(key_path, problem))?;
        // rustls's own comparison refuses version 1 certificates, which many clients accept.
        let certified = leaf.subject_public_key_info().to_der().ok();
        if key.public_key().as_deref() != certified.as_deref() {
            return Err(Error::Mismatch {
                key: key_path.clone(),
                certificate: chain_path.clone(),
            });
        }
        Ok(Self {
            expires_at: leaf.validity().not_after.to_unix_duration(),
            key: CertifiedKey::new(chain, key),
        })
    }
}

/// The common name of a certificate's subject. If there are several, the first.
pub fn common_name(certificate: &CertificateDer) -> Option<String> {
    let certificate = Certificate::from_der(certificate).ok()?;
    let name = certificate.tbs_certificate().subject().common_name();
    Some(name.ok()??.value().into_owned())
}

/// The CA certificates that the other side's certificate is verified against.
pub fn authorities(settings: &TlsSettings) -> Result<RootCertStore, Error> {
    let mut paths = Vec::from_iter(settings.ca_file.clone());
    if let Some(dir) = &settings.ca_dir {
        paths.extend(hashed_files(dir).map_err(|error| Error::Unreadable(dir.clone(), error))?);
        if paths.is_empty() {
            let problem = "has no certificate under a hashed name: run `openssl rehash` on it";
            return Err(unusable(dir, problem));
        }
    }
    let mut roots = RootCertStore::empty();
    for path in &paths {
        for certificate in certificates(path)? {
            roots.add(certificate).or(Err(unusable(path, MALFORMED)))?;
        }
    }
    Ok(roots)
}

/// OpenSSL looks only at names like `5ed36f99.0`, so nothing else in the directory is trusted.
fn hashed_files(dir: &Path) -> io::Result<Vec<PathBuf>> {
    let is_hashed = |name: &str| {
        name.split_once('.').is_some_and(|(hash, number)| {
            hash.len() == 8
                && hash.bytes().all(|digit| digit.is_ascii_hexdigit())
                && number.parse::<u32>().is_ok()
        })
    };
    let mut paths = Vec::new();
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        // A symbolic link may point to a certificate that has been deleted.
        if entry.file_name().to_str().is_some_and(is_hashed) && entry.path().try_exists()? {
            paths.push(entry.path());
        }
    }
    Ok(paths)
}

/// Reads the certificates in a file. Fails if there is none.
fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&read(path)?).collect();
    match found {
        Ok(all) if all.is_empty() => Err(unusable(path, "holds no certificate in PEM form")),
        found => found.or(Err(unusable(path, MALFORMED))),
    }
}

fn private_key(pem: &[u8], passphrase: &[u8]) -> Result<PrivateKeyDer<'static>, &'static str> {
    const ENCRYPTED: &str = "ENCRYPTED PRIVATE KEY";
    let text = String::from_utf8_lossy(pem);
    if text.contains("Proc-Type: 4,ENCRYPTED") {
        return Err("is encrypted in OpenSSL's old way: convert it with `openssl pkcs8 -topk8`");
    }
    // The PEM reader skips labels that it does not know, so the label is changed.
    let relabelled = text.replace(ENCRYPTED, "PRIVATE KEY");
    let key = PrivateKeyDer::from_pem_slice(relabelled.as_bytes())
        .or(Err("holds no private key in PEM form"))?;
    if !text.contains(ENCRYPTED) {
        return Ok(key);
    }
    let sealed = EncryptedPrivateKeyInfoRef::try_from(key.secret_der()).or(Err(
        "is encrypted in an unknown way: convert it with `openssl pkcs8 -topk8`",
    ))?;
    let opened = sealed.decrypt(passphrase).or(Err(match passphrase {
        [] => "is encrypted, and no passphrase is given",
        _ => "cannot be decrypted with the passphrase given",
    }))?;
    Ok(PrivatePkcs8KeyDer::from(opened.as_bytes().to_vec()).into())
}

/// Refuses pipes and devices, which might never end.
fn read(path: &Path) -> Result<Vec<u8>, Error> {
    let attempt = || {
        let metadata = fs::metadata(path)?;
        if !metadata.is_file() || metadata.len() > MAX_FILE_SIZE {
            return Err(io::Error::other("it is not a regular file of up to 16 MB"));
        }
        let mut contents = Vec::new();
        let mut file = fs::File::open(path)?.take(MAX_FILE_SIZE);
        file.read_to_end(&mut contents).map(|_| contents)
    };
    attempt().map_err(|error| Error::Unreadable(path.into(), error))
}

fn unusable(path: &Path, problem: &'static str) -> Error {
    Error::Unusable(path.into(), problem)
}
