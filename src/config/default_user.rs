//! The `user default` line, which Redis's CONFIG REWRITE leaves in every file. It is accepted as long
//! as it says no more than `requirepass` does.

use sha2::{Digest, Sha256};

use super::Config;
use super::values::Parsed;

/// Each must be there, in one of its spellings.
const RIGHTS: [[&str; 2]; 4] = [
    ["on", "on"],
    ["~*", "allkeys"],
    ["&*", "allchannels"],
    ["+@all", "allcommands"],
];
const HARMLESS: [&str; 2] = ["sanitize-payload", "skip-sanitize-payload"];

pub struct DefaultUser {
    /// Of its password, if it has one.
    digest: Option<String>,
}

impl DefaultUser {
    pub fn parse(words: &[Vec<u8>]) -> Parsed<Self> {
        const REFUSAL: &str = "shardine has no ACL users, so only the default user is accepted, \
            with one password or nopass, and the rules 'on ~* &* +@all'";
        let is_among = |word: &[u8], names: &[&str]| {
            names
                .iter()
                .any(|name| word.eq_ignore_ascii_case(name.as_bytes()))
        };
        let (_, rules) = words
            .split_first()
            .filter(|(name, _)| *name == b"default")
            .ok_or(REFUSAL)?;
        let is_granted = |right: &[&str; 2]| rules.iter().any(|rule| is_among(rule, right));
        let others: Vec<_> = rules
            .iter()
            .filter(|rule| !is_among(rule, RIGHTS.as_flattened()) && !is_among(rule, &HARMLESS))
            .map(Vec::as_slice)
            .collect();
        let digest = match others[..] {
            _ if !RIGHTS.iter().all(is_granted) => return Err(REFUSAL.into()),
            [rule] if is_among(rule, &["nopass"]) => None,
            [[b'#', digest @ ..]] => Some(String::from_utf8_lossy(digest).into_owned()),
            [[b'>', password @ ..]] => Some(digest_of(password)),
            _ => return Err(REFUSAL.into()),
        };
        Ok(Self { digest })
    }

    pub fn agrees_with(&self, config: &Config) -> bool {
        self.digest
            == config
                .has_password()
                .then(|| digest_of(&config.requirepass))
    }
}

fn digest_of(password: &[u8]) -> String {
    Sha256::digest(password)
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}
