//! A command as it is sent, and the two replies to it.

use std::fmt;

use support::Value;

use crate::differential::compare::Compare;

#[derive(Clone, Default)]
pub struct Command {
    pub args: Vec<Vec<u8>>,
    /// The arguments that were drawn as keys, by which a report finds related commands.
    pub keys: Vec<Vec<u8>>,
    /// That of the template which made it.
    pub compare: Compare,
    /// Whether it is sent on a connection of its own, to block there.
    pub waits: bool,
}

impl Command {
    /// The words of `line`, with `key` in the place of the word `key`.
    pub fn on_key(line: &str, key: &[u8]) -> Self {
        let arg = |word: &str| {
            if word == "key" {
                key.to_vec()
            } else {
                word.into()
            }
        };
        Self {
            args: line.split(' ').map(arg).collect(),
            keys: vec![key.to_vec()],
            ..Self::default()
        }
    }

    pub fn plain(line: &str) -> Self {
        Self {
            args: line.split(' ').map(Vec::from).collect(),
            ..Self::default()
        }
    }

    pub fn is(&self, name: &str) -> bool {
        self.args[0].eq_ignore_ascii_case(name.as_bytes())
    }
}

impl AsRef<[Vec<u8>]> for Command {
    fn as_ref(&self) -> &[Vec<u8>] {
        &self.args
    }
}

/// As it would be typed into redis-cli, unless it is very long.
impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 120;
        for arg in self.args.iter().take(SHOWN) {
            let is_plain = |byte: &u8| byte.is_ascii_graphic() && !b"\"'\\".contains(byte);
            if (1..100).contains(&arg.len()) && arg.iter().all(is_plain) {
                write!(f, "{} ", arg.escape_ascii())?;
            } else {
                write!(f, "{:?} ", Value::bulk(arg))?;
            }
        }
        if self.args.len() > SHOWN {
            write!(f, "...({} arguments)", self.args.len())?;
        }
        Ok(())
    }
}

#[derive(Clone)]
pub struct Exchange {
    pub command: Command,
    /// From the server under test.
    pub ours: Value,
    /// From the peer.
    pub theirs: Value,
}
