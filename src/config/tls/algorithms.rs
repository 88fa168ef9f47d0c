//! Protocol versions and cipher suites, chosen by OpenSSL's names for them.

use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::crypto::ring::{cipher_suite as ring, kx_group};
use rustls::version::{TLS12, TLS13};
use rustls::{SupportedCipherSuite, SupportedProtocolVersion};

use super::{Error, TlsSettings};

struct Suite {
    name: &'static str,
    /// The words that select it in a cipher list, besides its names and [`EVERY_CIPHER`].
    classes: &'static [&'static [&'static str]],
    suite: &'static SupportedCipherSuite,
}

const EVERY_CIPHER: &[&str] = &[
    "ALL", "DEFAULT", "HIGH", "TLSv1.2", "ECDH", "ECDHE", "EECDH", "kECDHE", "kEECDH",
];
const ECDSA: &[&str] = &["ECDSA", "aECDSA"];
/// A bare `RSA` means the key exchange, which no suite here has.
const RSA: &[&str] = &["aRSA"];
const AES128: &[&str] = &["AES", "AES128", "AESGCM", "FIPS"];
const AES256: &[&str] = &["AES", "AES256", "AESGCM", "FIPS"];
const CHACHA20: &[&str] = &["CHACHA20"];

/// The suites of TLS 1.2, in OpenSSL's order.
#[rustfmt::skip]
static CIPHERS: [Suite; 6] = [
    suite("ECDHE-ECDSA-AES256-GCM-SHA384", &[ECDSA, AES256], &ring::TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384),
    suite("ECDHE-RSA-AES256-GCM-SHA384", &[RSA, AES256], &ring::TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384),
    suite("ECDHE-ECDSA-CHACHA20-POLY1305", &[ECDSA, CHACHA20], &ring::TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256),
    suite("ECDHE-RSA-CHACHA20-POLY1305", &[RSA, CHACHA20], &ring::TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256),
    suite("ECDHE-ECDSA-AES128-GCM-SHA256", &[ECDSA, AES128], &ring::TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256),
    suite("ECDHE-RSA-AES128-GCM-SHA256", &[RSA, AES128], &ring::TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256),
];

/// The suites of TLS 1.3, in OpenSSL's order.
#[rustfmt::skip]
static CIPHERSUITES: [Suite; 3] = [
    suite("TLS_AES_256_GCM_SHA384", &[], &ring::TLS13_AES_256_GCM_SHA384),
    suite("TLS_CHACHA20_POLY1305_SHA256", &[], &ring::TLS13_CHACHA20_POLY1305_SHA256),
    suite("TLS_AES_128_GCM_SHA256", &[], &ring::TLS13_AES_128_GCM_SHA256),
];

const fn suite(
    name: &'static str,
    classes: &'static [&'static [&'static str]],
    suite: &'static SupportedCipherSuite,
) -> Suite {
    Suite {
        name,
        classes,
        suite,
    }
}

impl Suite {
    fn answers_to(&self, word: &str) -> bool {
        let is_in = |class: &&[&str]| class.contains(&word);
        word == self.name
            || Some(word) == self.suite.suite().as_str()
            || (!self.classes.is_empty() && is_in(&EVERY_CIPHER))
            || self.classes.iter().any(is_in)
    }
}

pub struct Algorithms {
    pub provider: Arc<CryptoProvider>,
    pub versions: Vec<&'static SupportedProtocolVersion>,
}

impl Algorithms {
    pub fn choose(settings: &TlsSettings) -> Result<Self, Error> {
        let versions = versions(&settings.protocols)?;
        let mut cipher_suites = Vec::new();
        for (version, directive, list, all) in [
            (
                &TLS13,
                "tls-ciphersuites",
                &settings.ciphersuites,
                &CIPHERSUITES[..],
            ),
            (&TLS12, "tls-ciphers", &settings.ciphers, &CIPHERS[..]),
        ] {
            if !versions.contains(&version) {
                continue;
            }
            let (chosen, lacking) = select(list, all);
            if chosen.is_empty() {
                let names: Vec<_> = all.iter().map(|suite| suite.name).collect();
                return Err(Error::NoCipher(directive, names.join(", ")));
            }
            warn_of_lacking(directive, &lacking);
            cipher_suites.extend(chosen.iter().map(|chosen| *chosen.suite));
        }
        #[allow(
            deprecated,
            reason = "ring has no post-quantum key exchange, but builds anywhere"
        )]
        let provider = Arc::new(CryptoProvider {
            cipher_suites,
            // rustls would choose P-384 wherever it could. Clients do not expect that, so it costs
            // them a second round trip, and it is far slower to compute.
            kx_groups: vec![kx_group::X25519, kx_group::SECP256R1],
            ..rustls::crypto::ring::default_provider()
        });
        Ok(Self { provider, versions })
    }
}

fn versions(list: &str) -> Result<Vec<&'static SupportedProtocolVersion>, Error> {
    let mut chosen = Vec::new();
    let mut lacking = Vec::new();
    for word in list.split_whitespace() {
        match &*word.to_ascii_lowercase() {
            "tlsv1.3" => chosen.push(&TLS13),
            "tlsv1.2" => chosen.push(&TLS12),
            "tlsv1.1" | "tlsv1" => lacking.push(word),
            _ => return Err(Error::UnknownProtocol(word.into())),
        }
    }
    match (chosen.is_empty(), lacking.is_empty()) {
        (true, true) => Ok(vec![&TLS13, &TLS12]),
        (true, false) => Err(Error::NoProtocol),
        (false, _) => {
            warn_of_lacking("tls-protocols", &lacking);
            Ok(chosen)
        }
    }
}

fn warn_of_lacking(directive: &str, words: &[&str]) {
    if !words.is_empty() {
        let words = words.join(", ");
        tracing::warn!("These parts of {directive} have no effect here: {words}");
    }
}

/// Evaluates an OpenSSL cipher list. Returns the chosen suites, and the rules that match no suite.
fn select<'a>(list: &'a str, all: &'static [Suite]) -> (Vec<&'static Suite>, Vec<&'a str>) {
    if list.is_empty() {
        return (all.iter().collect(), Vec::new());
    }
    // Every suite that is not banned, with whether it is on.
    let mut suites: Vec<_> = all.iter().map(|suite| (suite, false)).collect();
    let mut lacking = Vec::new();
    for rule in list.split([':', ',', ';', ' ']) {
        let words = rule.strip_prefix(['!', '-', '+']).unwrap_or(rule);
        let matches = |suite: &Suite| words.split('+').all(|word| suite.answers_to(word));
        match rule.as_bytes().first() {
            None => {}
            Some(b'!') => suites.retain(|(suite, _)| !matches(suite)),
            Some(b'-') => suites
                .iter_mut()
                .for_each(|(suite, is_on)| *is_on &= !matches(suite)),
            Some(b'+') => suites.sort_by_key(|&(suite, is_on)| is_on && matches(suite)),
            _ if rule == "@STRENGTH" => suites.sort_by_key(|(suite, _)| suite.answers_to("AES128")),
            _ if !all.iter().any(matches) => lacking.push(rule),
            _ => {
                suites.sort_by_key(|&(suite, is_on)| !is_on && matches(suite));
                suites
                    .iter_mut()
                    .for_each(|(suite, is_on)| *is_on |= matches(suite));
            }
        }
    }
    let chosen = suites.into_iter().filter(|&(_, is_on)| is_on);
    (chosen.map(|(suite, _)| suite).collect(), lacking)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expected orders are those that `openssl ciphers` prints.
    #[test]
    fn cipher_lists_select_and_order_as_in_openssl() {
        for (list, expected) in [
            ("DEFAULT:!MEDIUM", &[0, 1, 2, 3, 4, 5][..]),
            ("HIGH:!aNULL:!MD5:!RSA:!SHA256", &[0, 1, 2, 3, 4, 5]),
            ("kEECDH+aRSA", &[1, 3, 5]),
            ("AESGCM:+AES256", &[4, 5, 0, 1]),
            ("AES128:CHACHA20:ALL:@STRENGTH", &[2, 3, 0, 1, 4, 5]),
            ("ALL:-AES:AES128", &[2, 3, 4, 5]),
            ("ALL:!AES:AES128", &[2, 3]),
            ("ECDHE-RSA-AES128-GCM-SHA256,ECDSA+CHACHA20", &[5, 2]),
            ("TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256", &[5]),
            ("ecdhe:RSA", &[]),
        ] {
            let chosen = select(list, &CIPHERS).0;
            let names: Vec<_> = chosen.iter().map(|suite| suite.name).collect();
            let expected: Vec<_> = expected.iter().map(|&at| CIPHERS[at].name).collect();
            assert_eq!(names, expected, "{list}");
        }
    }

    #[test]
    fn rules_that_ask_for_what_there_is_not_are_reported() {
        let list = "EECDH+AESGCM:EDH+AESGCM:!RC4:AES256-SHA:@SECLEVEL=3";
        let lacking = select(list, &CIPHERS).1;
        assert_eq!(lacking, ["EDH+AESGCM", "AES256-SHA", "@SECLEVEL=3"]);
    }
}
