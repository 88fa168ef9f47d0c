//! Starts a server from a copy of another's AOF, and compares all that the two hold.

use support::{Launch, Peer, Protocol, Server, Value, aof_records, copy_aof};
use tempfile::TempDir;

use super::{peer, shardine, start};
use crate::differential::command::Command;
use crate::differential::compare::Compare::{self, Reduced};
use crate::differential::contents::{self, READERS, reader};
use crate::differential::pair::{Failure, Pair};
use crate::differential::settings::Settings;

const RECORDS_SHOWN: usize = 12;

/// What XINFO shows of a stream, and no log records.
#[rustfmt::skip]
const UNLOGGED: &[&str] = &[
    "radix-tree-keys", "radix-tree-nodes", "seen-time", "active-time", "pids-tracked", "iids-tracked",
    "iids-duplicates",
];
const NOT_IN_VALKEY: &[&str] = &[
    "idmp-duration",
    "idmp-maxsize",
    "iids-added",
    "nacked-count",
];

const IN_FULL: Compare = Reduced(|info| without(info, &[UNLOGGED]));
/// Valkey needs XDEL for a trim that skips entries, and that leaves a trace.
const TO_VALKEY: Compare = Reduced(|info| {
    without(
        info,
        &[UNLOGGED, NOT_IN_VALKEY, &["max-deleted-entry-id", "lag"]],
    )
});
/// Valkey lets ENTRIESREAD exceed what was ever added, where Redis and shardine cut it down.
const FROM_VALKEY: Compare =
    Reduced(|info| without(info, &[UNLOGGED, NOT_IN_VALKEY, &["entries-read", "lag"]]));

pub struct Audit<'a> {
    settings: &'a Settings,
    replays: usize,
    differences: usize,
}

/// The server, and its folder.
pub fn replay(source: &Server, launch: Launch) -> (Server, TempDir) {
    let copy = copy_aof(source);
    (start(launch.dir(copy.path())), copy)
}

impl<'a> Audit<'a> {
    pub fn new(settings: &'a Settings) -> Self {
        Self {
            settings,
            replays: 0,
            differences: 0,
        }
    }

    /// Replays the log of a server with that many shards, on another number of them.
    pub fn our_log(&mut self, live: &Server, shards: u32) {
        let (ours, _dir) = replay(live, shardine(shards % 64 + 1));
        let sides = [("replayed", &ours), ("live", live)];
        self.compare("our AOF here", live, sides, IN_FULL);

        let (theirs, _dir) = replay(live, peer(self.settings));
        let sides = [("live", live), ("replayed", &theirs)];
        self.compare(
            "our AOF in the peer",
            live,
            sides,
            self.or_for_valkey(TO_VALKEY),
        );
        self.assert_all_taken(&theirs);
    }

    fn assert_all_taken(&self, peer: &Server) {
        let log = peer.log();
        let is_expected =
            |line: &str| self.settings.log_peer == Peer::Valkey && line.contains("'xtrim'");
        let mut refusals = log.lines().filter(|line| line.contains("CRITICAL"));
        assert!(refusals.all(is_expected), "the peer refused a record");
    }

    /// Of a primary that is shardine.
    pub fn our_replicas(&mut self, primary: &Server, ours: &Server, theirs: &Server) {
        self.compare(
            "our stream here",
            primary,
            [("replica", ours), ("primary", primary)],
            IN_FULL,
        );
        let sides = [("primary", primary), ("replica", theirs)];
        self.compare(
            "our stream in the peer",
            primary,
            sides,
            self.or_for_valkey(TO_VALKEY),
        );
        self.assert_all_taken(theirs);
    }

    pub fn peers_replica(&mut self, primary: &Server, ours: &Server, expected: &Server) {
        let sides = [("our replica", ours), ("expected", expected)];
        self.compare(
            "the peer's stream here",
            primary,
            sides,
            self.or_for_valkey(FROM_VALKEY),
        );
    }

    pub fn peers_log(&mut self, source: &Server, expected: &Server, shards: u32) {
        let (ours, _dir) = replay(source, shardine(shards));
        let sides = [("replayed", &ours), ("expected", expected)];
        self.compare(
            "the peer's AOF here",
            source,
            sides,
            self.or_for_valkey(FROM_VALKEY),
        );
    }

    fn or_for_valkey(&self, streams: Compare) -> Compare {
        match self.settings.log_peer {
            Peer::Redis => IN_FULL,
            Peer::Valkey => streams,
        }
    }

    fn compare(
        &mut self,
        what: &str,
        source: &Server,
        sides: [(&str, &Server); 2],
        stream: Compare,
    ) {
        let stream = reader("stream", "XINFO STREAM key FULL COUNT 0", stream);
        let readers: Vec<_> = [&stream].into_iter().chain(READERS).collect();
        let outcome = Pair::connect(sides[0].1, sides[1].1)
            .speaking(Protocol::Resp3)
            .and_then(|mut pair| contents::compare(&mut pair, &readers, Reduced(deadlines)));
        self.replays += 1;
        let Err(failure) = outcome else {
            return;
        };
        self.differences += 1;
        eprintln!(
            "seed {}, replay {}: {what}",
            self.settings.seed, self.replays
        );
        match failure {
            Failure::Broken(message) => eprintln!("  {message}"),
            Failure::Differs(exchange) => {
                eprintln!("  command: {}", exchange.command);
                for ((name, _), reply) in sides.iter().zip([&exchange.ours, &exchange.theirs]) {
                    eprintln!("  {name}: {:.1500}", format!("{reply:?}"));
                }
                show_records(source, &exchange.command.keys);
            }
        }
    }

    pub fn finish(self) {
        let Self {
            replays,
            differences,
            ..
        } = self;
        assert!(
            differences == 0,
            "{differences} of {replays} replays differ"
        );
        eprintln!("no difference in {replays} replays");
    }
}

fn show_records(server: &Server, keys: &[Vec<u8>]) {
    let mut records = aof_records(server);
    records.retain(|words| keys.iter().any(|key| words.contains(key)));
    eprintln!("  the last records that name the key:");
    for args in records.split_off(records.len().saturating_sub(RECORDS_SHOWN)) {
        let record = Command {
            args,
            ..Command::default()
        };
        eprintln!("    {:.300}", record.to_string());
    }
}

/// Drops the named fields from every map within a reply.
fn without(reply: &Value, names: &[&[&str]]) -> Value {
    let is_dropped = |name: &str| names.iter().any(|list| list.contains(&name));
    match reply {
        Value::Array(items) => Value::Array(items.iter().map(|it| without(it, names)).collect()),
        Value::Map(pairs) => {
            let kept = pairs
                .iter()
                .filter(|(name, _)| !name.as_str().is_some_and(is_dropped));
            Value::Map(
                kept.map(|(name, value)| (name.clone(), without(value, names)))
                    .collect(),
            )
        }
        _ => reply.clone(),
    }
}

/// A key's deadline exactly, and those of fields up to the latest that Redis takes.
fn deadlines(reply: &Value) -> Value {
    const LATEST: Value = Value::Int((1 << 46) - 1);
    match reply {
        Value::Array(fields) => {
            Value::Array(fields.iter().map(|it| it.min(&LATEST).clone()).collect())
        }
        _ => reply.clone(),
    }
}
