//! `user` lines, in the configuration file or in the ACL file. An error gives the place of a rule,
//! and quotes it only if it cannot be a password.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use super::{BadRule, DEFAULT_USER, NewChannels, User, Users};
use crate::config::Config;
use crate::config::lines::{BYTE_ORDER_MARK, lines, read_regular_file};
use crate::config::values::Parsed;

/// Each user's location in the file, and its rules. They are applied last, because `acl-pubsub-default` may
/// come after them.
#[derive(Clone, Default)]
pub struct Declarations(BTreeMap<Vec<u8>, Declaration>);

type Declaration = (String, Vec<Vec<u8>>);

impl Declarations {
    /// `words` are those after `user`.
    pub fn add(&mut self, place: &str, words: &[Vec<u8>]) -> Parsed<()> {
        let (name, rules) = words.split_first().ok_or("it takes a name and rules")?;
        if !User::is_valid_name(name) {
            return Err("a name cannot contain spaces or null characters".into());
        }
        match self.0.insert(name.clone(), (place.into(), rules.to_vec())) {
            None => Ok(()),
            Some((first, _)) => Err(format!(
                "Duplicate user '{}' found; the first is at {first}",
                name.escape_ascii()
            )),
        }
    }

    pub fn build(&self, channels: NewChannels) -> Parsed<Users> {
        let build = |(name, declaration): (&Vec<u8>, _)| {
            Ok((
                name.clone(),
                Arc::new(build_user(name, declaration, channels)?),
            ))
        };
        self.0.iter().map(build).collect()
    }

    /// Removes the users whose rules are wrong, and returns the error of each.
    pub fn take_mistakes(&mut self, channels: NewChannels) -> Vec<String> {
        let mut mistakes = Vec::new();
        self.0.retain(|name, declaration| {
            let outcome = build_user(name, declaration, channels);
            outcome.map_err(|cause| mistakes.push(cause)).is_ok()
        });
        mistakes
    }

    /// Refuses users that contradict other directives. For example, Redis's CONFIG REWRITE leaves `user default
    /// on nopass` in a file, which would silently cancel a `requirepass` that is added later.
    pub fn check_against(&self, config: &Config) -> Parsed<()> {
        if let (Some((place, _)), Some(_)) = (self.0.values().next(), &config.acl.file) {
            return Err(format!(
                "{place}: user: with an aclfile, users belong in that file"
            ));
        }
        match self.0.get(DEFAULT_USER) {
            Some((place, _))
                if config.acl.declared[DEFAULT_USER].is_open()
                    && !config.requirepass.is_empty() =>
            {
                Err(format!(
                    "{place}: user: with nopass, requirepass would protect nothing; remove one of them"
                ))
            }
            _ => Ok(()),
        }
    }
}

fn build_user(name: &[u8], (place, rules): &Declaration, channels: NewChannels) -> Parsed<User> {
    let user = User::new(name, channels).with_rules(rules.iter().map(Vec::as_slice), channels);
    user.map_err(|bad| format!("{place}: user: {}", explain(&bad)))
}

fn explain(BadRule { rule, place, fault }: &BadRule) -> String {
    match rule[..] {
        [b'+' | b'-' | b'~' | b'%' | b'&', ..] => format!("'{}': {fault}", rule.escape_ascii()),
        _ => format!("rule {}: {fault}", place + 1),
    }
}

/// Reads an ACL file. If it declares no default user, the default user gets every permission and the password
/// of `requirepass`. The error lists every wrong line.
pub fn load_users(config: &Config, path: &Path) -> Result<Users, Vec<String>> {
    let text = match path == "/dev/null" {
        true => Ok(Vec::new()),
        false => read_regular_file(path),
    };
    let text = text.map_err(|error| vec![format!("cannot read {path:?}: {error}")])?;
    parse(path, &text, config.acl.new_channels).map(|users| config.with_default_user(users))
}

/// The text of an ACL file that declares these users.
pub fn file_text(users: &Users, path: &Path) -> Parsed<Vec<u8>> {
    let mut text = Vec::new();
    for (name, user) in users {
        let line = user.describe();
        if !parse(path, &line, NewChannels::None).is_ok_and(|read| read.get(name) == Some(user)) {
            let name = name.escape_ascii();
            return Err(format!("user '{name}' would not be read back as it is"));
        }
        text.extend(line);
        text.push(b'\n');
    }
    Ok(text)
}

/// Parses an ACL file. Unlike a configuration file, it has no quoting.
fn parse(path: &Path, text: &[u8], channels: NewChannels) -> Result<Users, Vec<String>> {
    let mut declarations = Declarations::default();
    let mut mistakes = Vec::new();
    for (index, line) in lines(text).enumerate() {
        let place = format!("{}, line {}", path.display(), index + 1);
        let line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line);
        let words = line
            .split(u8::is_ascii_whitespace)
            .filter(|word| !word.is_empty());
        let words: Vec<_> = words.map(<[u8]>::to_vec).collect();
        let outcome = match words.split_first() {
            Some((first, words)) if first.eq_ignore_ascii_case(b"user") => {
                declarations.add(&place, words)
            }
            Some((first, _)) if !first.starts_with(b"#") => {
                Err("a line should start with user keyword followed by the username".into())
            }
            _ => Ok(()),
        };
        mistakes.extend(outcome.err().map(|cause| format!("{place}: {cause}")));
    }
    mistakes.append(&mut declarations.take_mistakes(channels));
    match mistakes.is_empty() {
        true => declarations.build(channels).map_err(|cause| vec![cause]),
        false => Err(mistakes),
    }
}
