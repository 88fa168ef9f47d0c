//! The simulator's plain database, with what a history adds to it: transactions, scripts and WATCH.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use support::{Value, Wrapping};

use super::Operation;
use crate::simulation::database::Database;

/// A history may name no other keys, since the digest would miss them.
pub const STRINGS: [&str; 5] = ["a", "b", "c", "d", "e"];
pub const LISTS: [&str; 3] = ["x", "y", "z"];
/// Lists those of them that exist. A history has its reply sorted.
pub const LISTING: &str = "KEYS ?";

/// No key has a deadline, so the time is of no account.
const NOW: u64 = 0;

#[derive(Clone, Default)]
pub struct Model {
    database: Database,
    /// Connections, each with a key that it watches.
    watches: BTreeSet<(usize, String)>,
    /// Connections whose next EXEC must fail.
    spoilt: BTreeSet<usize>,
}

impl Model {
    /// The replies that the operation gets if it comes next.
    pub fn perform(&mut self, connection: usize, operation: &Operation) -> Option<Vec<Value>> {
        if operation.wrapping == Wrapping::Transaction {
            self.watches.retain(|(watcher, _)| *watcher != connection);
            if self.spoilt.remove(&connection) {
                return None;
            }
        }
        let lines = operation.lines.iter();
        Some(lines.map(|line| self.run(connection, line)).collect())
    }

    fn run(&mut self, connection: usize, line: &str) -> Value {
        let words: Vec<&str> = line.split(' ').collect();
        let reply = match words[..] {
            ["WATCH", key] => {
                self.watches.insert((connection, key.to_owned()));
                Value::ok()
            }
            _ if line == LISTING => {
                let database = &mut self.database;
                let exists = |key: &&str| {
                    database.has_list(key) || !database.apply(&["GET", key], NOW).is_null()
                };
                let keys = STRINGS.into_iter().chain(LISTS).filter(exists);
                Value::Array(keys.map(Value::bulk).collect())
            }
            // The database never waits, so its BLMOVE is LMOVE.
            ["LMOVE", ref rest @ ..] => {
                let words = [&["BLMOVE"], rest, &["0"]].concat();
                self.database.apply(&words, NOW)
            }
            _ => self.database.apply(&words, NOW),
        };
        for changed in self.database.changed.drain(..) {
            let watches = self.watches.iter().filter(|(_, key)| *key == changed);
            self.spoilt.extend(watches.map(|(watcher, _)| watcher));
        }
        reply
    }

    /// Equal for two models that would give the same replies from here on.
    pub fn digest(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        let mut copy = self.database.clone();
        let mut read = |words: [&str; 2]| {
            let reply = copy.apply(&words, NOW);
            reply.as_bytes().hash(&mut hasher);
            !reply.is_null()
        };
        for key in STRINGS {
            read(["GET", key]);
        }
        for key in LISTS {
            while read(["LPOP", key]) {}
        }
        (&self.watches, &self.spoilt).hash(&mut hasher);
        hasher.finish()
    }
}
