//! A user: its passwords, of which only digests are kept, and its selectors.

use std::collections::BTreeMap;
use std::sync::Arc;

use sha2::{Digest as _, Sha256};
use subtle::{Choice, ConstantTimeEq};

use super::denial::Denial;
use super::patterns::{Patterns, Rights, WritableKeys};
use super::rule::{self, BadRule, Fault};
use super::selector::{NewChannels, Selector};
use crate::catalog::{Args, CommandSpec, DatabaseUse, KeyUse, Keyword, Topic};
use crate::resp::split_words;
use crate::store::keyspace::DbIndex;

pub const DEFAULT_USER: &[u8] = b"default";
/// The name with which the nodes of a cluster log in to each other. No other user can have it, since it has a space.
pub const INTERNAL_USER: &[u8] = b"internal connection";

pub type Users = BTreeMap<Vec<u8>, Arc<User>>;

type Digest = [u8; 32];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct User {
    name: Box<[u8]>,
    is_on: bool,
    takes_any_password: bool,
    /// This flag is only reported. Every payload is checked in full regardless.
    skips_sanitizing: bool,
    digests: Vec<Digest>,
    /// The user's own rules come first, and then those in parentheses.
    selectors: Vec<Selector>,
}

impl User {
    /// A user that is disabled and has no permissions.
    pub fn new(name: &[u8], channels: NewChannels) -> Self {
        Self {
            name: name.into(),
            is_on: false,
            takes_any_password: false,
            skips_sanitizing: false,
            digests: Vec::new(),
            selectors: vec![Selector::new(channels)],
        }
    }

    /// The default user where no rule is given for it.
    pub fn default_with(requirepass: &[u8]) -> Self {
        let user = Self {
            is_on: true,
            selectors: vec![Selector::unrestricted()],
            ..Self::new(DEFAULT_USER, NewChannels::All)
        };
        user.with_requirepass(requirepass)
    }

    /// It may only move slots.
    pub fn internal() -> Self {
        let rules = [&b"on"[..], b"+cluster|syncslots"].into_iter();
        let user = Self::new(INTERNAL_USER, NewChannels::None).with_rules(rules, NewChannels::None);
        user.unwrap_or_else(|_| Self::new(INTERNAL_USER, NewChannels::None))
    }

    /// Makes `password` the only password. An empty one means that no password is needed.
    pub fn with_requirepass(mut self, password: &[u8]) -> Self {
        self.takes_any_password = password.is_empty();
        self.digests = Vec::from_iter((!password.is_empty()).then(|| digest_of(password)));
        self
    }

    pub fn is_valid_name(name: &[u8]) -> bool {
        rule::is_one_word(name)
    }

    pub fn with_rules<'a>(
        mut self,
        words: impl Iterator<Item = &'a [u8]>,
        channels: NewChannels,
    ) -> Result<Self, BadRule> {
        for (place, rule) in rule::group(words)? {
            self.apply(&rule, channels).map_err(|fault| BadRule {
                rule: rule.into_owned(),
                place,
                fault,
            })?;
        }
        Ok(self)
    }

    fn apply(&mut self, rule: &[u8], channels: NewChannels) -> Result<(), Fault> {
        match (&*Keyword::new(rule), rule) {
            (_, []) => {}
            (b"ON", _) => self.is_on = true,
            (b"OFF", _) => self.is_on = false,
            (b"SANITIZE-PAYLOAD", _) => self.skips_sanitizing = false,
            (b"SKIP-SANITIZE-PAYLOAD", _) => self.skips_sanitizing = true,
            (b"NOPASS", _) => {
                self.takes_any_password = true;
                self.digests.clear();
            }
            (b"RESETPASS", _) => {
                self.takes_any_password = false;
                self.digests.clear();
            }
            (b"CLEARSELECTORS", _) => self.selectors.truncate(1),
            (b"RESET", _) => *self = Self::new(&self.name, channels),
            (_, [b'>', password @ ..]) => self.add_password(digest_of(password)),
            (_, [b'#', text @ ..]) => self.add_password(parse_digest(text)?),
            (_, [b'<', password @ ..]) => self.remove_password(digest_of(password))?,
            (_, [b'!', text @ ..]) => self.remove_password(parse_digest(text)?)?,
            (_, [b'(', rules @ .., b')']) => {
                let mut selector = Selector::new(channels);
                for rule in split_words(rules).ok_or(Fault::Syntax)? {
                    selector.apply(&rule)?;
                }
                self.selectors.push(selector);
            }
            _ => self.selectors[0].apply(rule)?,
        }
        Ok(())
    }

    fn add_password(&mut self, digest: Digest) {
        self.takes_any_password = false;
        if !self.digests.contains(&digest) {
            self.digests.push(digest);
        }
    }

    fn remove_password(&mut self, digest: Digest) -> Result<(), Fault> {
        let place = self.digests.iter().position(|known| *known == digest);
        self.digests.remove(place.ok_or(Fault::NoSuchPassword)?);
        Ok(())
    }

    pub fn name(&self) -> &[u8] {
        &self.name
    }

    pub fn is_on(&self) -> bool {
        self.is_on
    }

    pub fn takes_any_password(&self) -> bool {
        self.takes_any_password
    }

    /// Whether the user is enabled and needs no password. If the default user is open, clients need no AUTH.
    pub fn is_open(&self) -> bool {
        self.is_on && self.takes_any_password
    }

    /// Comparing digests hides a password's length as well as its bytes.
    pub fn accepts(&self, password: &Password) -> bool {
        let matches = self.digests.iter().map(|known| known.ct_eq(&password.0));
        let any = matches.fold(Choice::from(0), |any, one| any | one);
        self.takes_any_password || any.into()
    }

    pub fn is_unrestricted(&self) -> bool {
        self.selectors.iter().any(Selector::is_unrestricted)
    }

    pub fn limits_databases(&self) -> bool {
        self.selectors.iter().any(Selector::limits_databases)
    }

    /// A quick test for a command that always has one key. If it fails, [`Self::check`] decides.
    #[inline]
    pub fn surely_allows(&self, db: DbIndex, command: &CommandSpec, key: &[u8]) -> bool {
        let needed = match command.keys[0].usage {
            _ if !matches!(command.databases, DatabaseUse::Selected) => return false,
            usage if usage.contains(KeyUse::NOT_KEY) => return false,
            usage if usage.contains(KeyUse::VARIABLE_FLAGS) => Rights::all(),
            usage => Rights::needed_for(usage),
        };
        let mut selectors = self.selectors.iter();
        selectors.any(|selector| selector.allows_on_key(db, command, key, needed))
    }

    /// Whether the user may read every key that begins with this prefix, in every database.
    pub fn may_read_all_under(&self, prefix: &[u8]) -> bool {
        let mut selectors = self.selectors.iter();
        selectors.any(|it| !it.limits_databases() && it.keys.allow_all_under(prefix, Rights::READ))
    }

    /// The keys that the user may write with this command, in this database.
    pub fn writable_keys(&self, db: DbIndex, command: &CommandSpec) -> WritableKeys<'_> {
        let able = self.selectors.iter().filter(|it| it.allows_in(db, command));
        WritableKeys(able.map(|selector| &selector.keys).collect())
    }

    /// The key patterns of a user who may not read all keys, each with whether it only allows writing.
    pub fn key_patterns(&self) -> impl Iterator<Item = (&[u8], bool)> {
        let keys = || self.selectors.iter().map(|selector| &selector.keys);
        let reads_all = keys().all(|keys| keys.include(b"*", Rights::READ));
        let patterns = keys()
            .filter(move |_| !reads_all)
            .flat_map(Patterns::listed);
        patterns.map(|(pattern, rights)| (pattern, !rights.contains(Rights::READ)))
    }

    /// Checks the user's permission for a command, and for the keys and channels among its arguments. `db` is
    /// the selected database.
    pub fn check(&self, db: DbIndex, command: &CommandSpec, args: &Args) -> Result<(), Denial> {
        let mut nearest = None;
        for selector in &self.selectors {
            match selector.check(db, command, args) {
                Ok(()) => return Ok(()),
                Err(refusal) => nearest = nearest.max(Some(refusal)),
            }
        }
        let refusal = nearest.expect("a user has a selector");
        Err(Denial::of_call(self, command, args, refusal))
    }

    /// [`Self::check`], and then SORT's patterns, which may name any key.
    pub fn check_to_run(
        &self,
        db: DbIndex,
        command: &CommandSpec,
        args: &Args,
    ) -> Result<(), Denial> {
        self.check(db, command, args)?;
        let may_read_any = |selector: &Selector| {
            selector.reads_every_key() && selector.check(db, command, args).is_ok()
        };
        match command.pattern_option.and_then(|find| find(args)) {
            Some(option) if !self.selectors.iter().any(may_read_any) => {
                Err(Denial::SortOption(option))
            }
            _ => Ok(()),
        }
    }

    pub fn may_listen_to(&self, topic: Topic, name: &[u8]) -> bool {
        let mut selectors = self.selectors.iter();
        selectors.any(|selector| selector.allows_channel(topic, name))
    }

    pub fn flags(&self) -> Vec<&'static str> {
        let mut flags = vec![if self.is_on { "on" } else { "off" }];
        flags.extend(self.takes_any_password.then_some("nopass"));
        flags.push(match self.skips_sanitizing {
            true => "skip-sanitize-payload",
            false => "sanitize-payload",
        });
        flags
    }

    /// The passwords' digests, in hexadecimal.
    pub fn digests(&self) -> impl ExactSizeIterator<Item = String> {
        self.digests.iter().map(|digest| hex(digest))
    }

    /// The user's root selector, and the additional ones.
    pub fn selectors(&self) -> (&Selector, &[Selector]) {
        (&self.selectors[0], &self.selectors[1..])
    }

    /// The words of the user's line in a file: `user`, the name, and the rules. Each additional selector is one
    /// word.
    pub fn words(&self) -> Vec<Vec<u8>> {
        let (own, further) = self.selectors();
        let enclosed = |selector: &Selector| {
            let rules: Vec<_> = selector.rules().into_iter().map(rule::enclosable).collect();
            [b"(", &*rules.join(&b' '), b")"].concat()
        };
        let mut words = vec![b"user".to_vec(), self.name.to_vec()];
        words.extend(self.flags().into_iter().map(Vec::from));
        words.extend(self.digests().map(|digest| format!("#{digest}").into()));
        words.extend(own.rules());
        words.extend(further.iter().map(enclosed));
        words
    }

    /// The user's line in ACL LIST and in the ACL file.
    pub fn describe(&self) -> Vec<u8> {
        self.words().join(&b' ')
    }
}

/// The digest of a password that a client has offered. It is computed whether or not the user exists, so that
/// timing reveals nothing.
pub struct Password(Digest);

impl Password {
    pub fn new(text: &[u8]) -> Self {
        Self(digest_of(text))
    }
}

fn digest_of(password: &[u8]) -> Digest {
    Sha256::digest(password).into()
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn parse_digest(text: &[u8]) -> Result<Digest, Fault> {
    let digit = |letter| b"0123456789abcdef".iter().position(|known| known == letter);
    let digits: Option<Vec<_>> = text.iter().map(digit).collect();
    let digits = digits.filter(|digits| digits.len() == 2 * size_of::<Digest>());
    let digits = digits.ok_or(Fault::BadDigest)?;
    Ok(std::array::from_fn(|at| {
        (digits[2 * at] << 4 | digits[2 * at + 1]) as u8
    }))
}
