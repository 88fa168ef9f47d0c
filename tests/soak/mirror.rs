//! What one connection's keys must hold, and the check of every reply against that.
//!
//! A key with no deadline must be exact. One with a deadline may be evicted at any time, so it must be
//! exact or wholly gone, and gone once the deadline has passed. The first command on it in each atomic
//! request is PEXPIRETIME, whose reply says which.

use std::collections::HashMap;

use support::{Client, Value, Wrapping};

use crate::soak::models::{Model, int, kind_and_size, normalise, parse};

/// One command on one key.
pub struct Step {
    key: String,
    pub line: String,
}

impl Step {
    /// `template` has `@` for the key.
    pub fn new(key: &str, template: &str) -> Self {
        let (key, line) = (key.to_owned(), template.replacen('@', key, 1));
        Self { key, line }
    }

    /// Tells the mirror the time of the transaction or script that it opens.
    pub fn time() -> Self {
        Self::new("", "TIME")
    }

    /// Steps that read all that there is to a key.
    pub fn reading(key: &str) -> Vec<Self> {
        let (kind, size) = kind_and_size(key);
        let mut steps = vec![Self::new(key, "PEXPIRETIME @")];
        steps.extend((kind.reads)(size).iter().map(|read| Self::new(key, read)));
        steps
    }
}

pub struct Request {
    pub wrapping: Wrapping,
    pub steps: Vec<Step>,
}

impl Request {
    /// Reads all of some keys at one instant.
    pub fn audit<'a>(keys: impl IntoIterator<Item = &'a String>) -> Self {
        let mut steps = vec![Step::time()];
        steps.extend(keys.into_iter().flat_map(|key| Step::reading(key)));
        let wrapping = Wrapping::Transaction;
        Self { wrapping, steps }
    }
}

/// Sends requests as one pipeline, and gives each step with its reply in normal form.
pub fn exchange<'a>(client: &mut Client, requests: &'a [Request]) -> Vec<(&'a Step, Value)> {
    let commands = requests.iter().flat_map(|request| {
        let lines = request.steps.iter().map(|step| step.line.as_str());
        request.wrapping.wrap(lines)
    });
    client.try_send_all(&commands.collect::<Vec<_>>()).unwrap();
    let mut answered = Vec::new();
    for Request { wrapping, steps } in requests {
        let replies = wrapping.read(client, steps.len());
        let pairs = steps.iter().zip(replies.expect("no key is watched"));
        answered.extend(pairs.map(|(step, reply)| (step, normalise(&step.line, reply))));
    }
    answered
}

struct Entry {
    model: Box<dyn Model>,
    deadline: Option<u64>,
}

#[derive(Default)]
pub struct Mirror {
    entries: HashMap<String, Entry>,
    /// The last time that the server gave: exact within a request, and a lower bound after it.
    now: u64,
    pub replies_checked: u64,
}

impl Mirror {
    pub fn keys(&self) -> Vec<String> {
        self.entries.keys().cloned().collect()
    }

    /// Moves some keys to a mirror of their own.
    pub fn split_off(&mut self, keys: &[String]) -> Self {
        let entries = keys.iter().filter_map(|key| self.entries.remove_entry(key));
        Self {
            entries: entries.collect(),
            ..Self::default()
        }
    }

    /// Sends requests, and panics at the first wrong reply.
    pub fn check(&mut self, client: &mut Client, requests: &[Request]) {
        for (step, reply) in exchange(client, requests) {
            let expected = self.apply(step, &reply);
            assert!(
                reply == expected,
                "at {}, on port {}, `{:.300}` gave\n{reply:?}\nand not\n{expected:?}",
                self.now,
                client.stream().peer_addr().unwrap().port(),
                step.line,
            );
            self.replies_checked += 1;
        }
    }

    fn apply(&mut self, Step { key, line }: &Step, reply: &Value) -> Value {
        let words: Vec<&str> = line.split(' ').filter(|word| word != key).collect();
        if words == ["TIME"] {
            let part =
                |index: usize| parse::<u64>(reply.as_items().unwrap()[index].as_str().unwrap());
            self.now = part(0) * 1000 + part(1) / 1000;
            return reply.clone();
        }
        let is_reported_gone = match words[..] {
            ["PEXPIRETIME"] => *reply == int(-2),
            ["GET"] => reply.is_null() && key.starts_with("cache"),
            _ => false,
        };
        let mut entry = self.take(key, is_reported_gone);
        let exists = entry.model.exists();
        let mut name = key.as_str();
        let expected = match words[..] {
            ["PEXPIRETIME"] if !exists => int(-2),
            ["PEXPIRETIME"] => entry.deadline.map_or(int(-1), int),
            ["PEXPIREAT", _, "NX"] if entry.deadline.is_some() => int(0),
            ["PEXPIREAT", deadline, ..] => {
                entry.deadline = Some(parse(deadline));
                int(exists)
            }
            ["DEL" | "UNLINK"] => return int(exists),
            ["RENAME", _] if !exists => Value::error("ERR no such key"),
            ["RENAME", new_name] => {
                name = new_name;
                Value::ok()
            }
            ["SET", _, ref options @ ..] => {
                entry.deadline = options.last().map(|deadline| parse(deadline));
                entry.model.apply(&words, reply)
            }
            _ => entry.model.apply(&words, reply),
        };
        if entry.model.exists() {
            self.entries.insert(name.to_owned(), entry);
        }
        expected
    }

    /// Takes a key's entry out, as it is now. A key that is gone has an empty one.
    fn take(&mut self, key: &str, is_reported_gone: bool) -> Entry {
        let now = self.now;
        let advanced = |mut entry: Entry| {
            entry.model.advance(now);
            entry
        };
        let is_there = |entry: &Entry| {
            let has_gone = |deadline| deadline < now || is_reported_gone;
            entry.model.exists() && !entry.deadline.is_some_and(has_gone)
        };
        let entry = self.entries.remove(key).map(advanced).filter(is_there);
        entry.unwrap_or_else(|| {
            let model = (kind_and_size(key).0.model)();
            let deadline = None;
            advanced(Entry { model, deadline })
        })
    }
}
