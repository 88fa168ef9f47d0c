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
pub struct Declarations(BTreeMap<Vec<u8>, (String, Vec<Vec<u8>>)>);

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
        let mut users = Users::new();
        for (name, (place, rules)) in &self.0 {
            let user =
                User::new(name, channels).with_rules(rules.iter().map(Vec::as_slice), channels);
            let user = user.map_err(|bad| format!("{place}: user: {}", explain(&bad)))?;
            users.insert(name.clone(), Arc::new(user));
        }
        Ok(users)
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

fn explain(BadRule { rule, place, fault }: &BadRule) -> String {
    match rule[..] {
        [b'+' | b'-' | b'~' | b'%' | b'&', ..] => format!("'{}': {fault}", rule.escape_ascii()),
        _ => format!("rule {}: {fault}", place + 1),
    }
}

/// Reads an ACL file. If it declares no default user, the default user gets every permission and the password
/// of `requirepass`.
pub fn load_users(config: &Config, path: &Path) -> Parsed<Users> {
    let text = read_regular_file(path);
    let text = text.map_err(|error| format!("cannot read {path:?}: {error}"))?;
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
fn parse(path: &Path, text: &[u8], channels: NewChannels) -> Parsed<Users> {
    let mut declarations = Declarations::default();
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
        outcome.map_err(|cause| format!("{place}: {cause}"))?;
    }
    declarations.build(channels)
}
