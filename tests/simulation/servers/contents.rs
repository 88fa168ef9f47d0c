//! All that a server holds, or would load from some files.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::task::Waker;

use shardine::engine::Poster;
use shardine::services::control::ControlThread;
use support::{Value, encode_command, never_waits, new_engine, new_session, run_session_turn};

use super::fibers::START;
use super::generator::DATABASES;
use super::node::configure;
use crate::faults::disk::{Image, MemoryDisk};

const READ_ALL: &str = "
    local all = {}
    for _, db in ipairs(ARGV) do
        redis.call('SELECT', db)
        for _, key in ipairs(redis.call('KEYS', '*')) do
            local tags = redis.call('CACHE.TAGS', key)
            if string.find(key, '^hash') then
                local flat = redis.call('HGETALL', key)
                assert(redis.call('HLEN', key) == #flat / 2, 'HLEN differs from HGETALL')
                for at = 1, #flat, 2 do
                    local deadline = redis.call('HPEXPIRETIME', key, 'FIELDS', 1, flat[at])[1]
                    all[#all + 1] = {tonumber(db), key .. ' ' .. flat[at], deadline, {flat[at + 1]}, tags}
                end
            else
                local is_list = redis.call('TYPE', key).ok == 'list'
                local parts = is_list and redis.call('LRANGE', key, 0, -1) or {redis.call('GET', key)}
                all[#all + 1] = {tonumber(db), key, redis.call('PEXPIRETIME', key), parts, tags}
            end
        end
    end
    return all";

#[derive(Clone, Debug, PartialEq)]
pub struct Stored {
    /// A list's elements, or the one string.
    pub parts: Vec<String>,
    pub deadline: Option<u64>,
    pub tags: BTreeSet<String>,
}

/// By database and key. Each field of a hash is an entry of its own, named "key field".
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Contents(pub BTreeMap<(usize, String), Stored>);

impl Contents {
    /// It reads them in one step.
    pub fn command() -> Vec<String> {
        ["EVAL_RO", READ_ALL, "0"]
            .map(String::from)
            .into_iter()
            .chain(DATABASES.map(|db| db.to_string()))
            .collect()
    }

    pub fn from_reply(reply: &Value) -> Self {
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let entry = |entry: &Value| match entry.as_items().unwrap() {
            [
                Value::Int(db),
                key,
                Value::Int(deadline),
                Value::Array(parts),
                Value::Array(tags),
            ] => {
                let stored = Stored {
                    parts: parts.iter().map(text).collect(),
                    deadline: (*deadline).try_into().ok(),
                    tags: tags.iter().map(text).collect(),
                };
                ((*db as usize, text(key)), stored)
            }
            other => panic!("{other:?} is no entry"),
        };
        Self(
            reply
                .as_items()
                .unwrap_or_else(|| panic!("{reply:?}"))
                .iter()
                .map(entry)
                .collect(),
        )
    }

    /// Loads the files into a server whose clock is too early for any deadline.
    pub fn of_files(image: &Image, is_aof: bool) -> Self {
        let engine = new_engine(2, vec![Waker::noop().clone()], 0);
        let clock = || START / 2;
        configure(
            &engine,
            &[("appendonly", if is_aof { "yes" } else { "no" })],
        );
        let mut control = ControlThread::new(
            Arc::clone(&engine),
            Arc::new(MemoryDisk::new(image, |_, _| Ok(()))),
            clock,
        );
        control
            .load()
            .unwrap_or_else(|error| panic!("{:?} should load: {error}", image.keys()));

        let mut session = new_session(&engine.server);
        let mut poster = Poster::new(engine, 0);
        let mut bytes = Vec::new();
        encode_command(&mut bytes, &Self::command());
        session.input().extend(bytes.drain(..));
        run_session_turn(&mut poster, &mut session, clock(), &mut bytes, never_waits);
        Self::from_reply(&Value::read_from(&mut &bytes[..]).unwrap())
    }

    /// The number of keys that will never expire.
    pub fn lasting_keys(&self) -> usize {
        let entries = self.live_at(u64::MAX);
        let keys = entries.map(|((db, name), _)| (db, name.split(' ').next()));
        keys.collect::<BTreeSet<_>>().len()
    }

    pub fn has_field_deadline(&self) -> bool {
        let mut entries = self.0.iter();
        entries.any(|((_, name), stored)| name.contains(' ') && stored.deadline.is_some())
    }

    /// Without what has expired by this millisecond.
    pub fn live_at(&self, now: u64) -> impl Iterator<Item = (&(usize, String), &Stored)> {
        self.0
            .iter()
            .filter(move |(_, stored)| stored.deadline.is_none_or(|end| end >= now))
    }
}
