//! A certificate authority that lasts as long as a test, and what clients and servers need of it.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, DEFAULT_VERSIONS, RootCertStore, SupportedProtocolVersion};
use tempfile::TempDir;

pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    dir: TempDir,
    /// The path of the authority's own certificate.
    pub file: String,
}

/// The paths of a certificate and its key.
pub struct Identity {
    pub certificate: String,
    pub key: String,
}

impl Authority {
    pub fn new(name: &str) -> Self {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let dir = TempDir::new().unwrap();
        let file = write(dir.path(), "authority.crt", &issuer.pem());
        Self { issuer, dir, file }
    }

    /// A certificate for 127.0.0.1 with this common name. It replaces any of the same name.
    pub fn issue(&self, name: &str) -> Identity {
        self.issue_until(name, 2100)
    }

    /// Like [`Self::issue`], but the certificate expires when `year` begins.
    pub fn issue_until(&self, name: &str, year: i32) -> Identity {
        let mut params = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
        params.distinguished_name.push(DnType::CommonName, name);
        params.not_after = rcgen::date_time_ymd(year, 1, 1);
        let key = KeyPair::generate().unwrap();
        let certificate = params.signed_by(&key, &self.issuer).unwrap();
        Identity {
            certificate: write(self.dir.path(), &format!("{name}.crt"), &certificate.pem()),
            key: write(
                self.dir.path(),
                &format!("{name}.key"),
                &key.serialize_pem(),
            ),
        }
    }

    /// The directives of a server that has a new certificate named `server`, and trusts this authority.
    pub fn directives(&self, port: u16) -> [(&'static str, String); 4] {
        let Identity { certificate, key } = self.issue("server");
        [
            ("tls-cert-file", certificate),
            ("tls-key-file", key),
            ("tls-ca-cert-file", self.file.clone()),
            ("tls-port", port.to_string()),
        ]
    }

    /// The settings of a client that trusts this authority, and shows `identity` if there is one.
    pub fn client(&self, identity: Option<&Identity>) -> Arc<ClientConfig> {
        self.client_of(DEFAULT_VERSIONS, identity)
    }

    pub fn client_of(
        &self,
        versions: &[&'static SupportedProtocolVersion],
        identity: Option<&Identity>,
    ) -> Arc<ClientConfig> {
        let mut roots = RootCertStore::empty();
        roots.add(self.issuer.der().clone()).unwrap();
        #[allow(deprecated, reason = "it is the provider that the server uses")]
        let provider = rustls::crypto::ring::default_provider();
        let builder = ClientConfig::builder_with_provider(provider.into());
        let builder = builder.with_protocol_versions(versions).unwrap();
        let builder = builder.with_root_certificates(roots);
        Arc::new(match identity {
            None => builder.with_no_client_auth(),
            Some(identity) => {
                let key = PrivateKeyDer::from_pem_file(&identity.key).unwrap();
                let chain = vec![identity.der()];
                builder.with_client_auth_cert(chain, key).unwrap()
            }
        })
    }
}

impl Identity {
    pub fn der(&self) -> CertificateDer<'static> {
        CertificateDer::from_pem_file(&self.certificate).unwrap()
    }
}

fn write(dir: &Path, name: &str, contents: &str) -> String {
    let path = dir.join(name);
    fs::write(&path, contents).unwrap();
    path.to_str().unwrap().to_owned()
}
