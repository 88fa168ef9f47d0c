//! The keys whose last change the AOF has failed to take. No client is shown them until it has, since a
//! restart would take the change back. Other keys can still be read.
//!
//! Writes are refused while the AOF fails, so these are only the keys of the turns that were under way.

use std::collections::HashSet;

use super::Engine;
use crate::commands::{Args, Flags, Registered, Registry};
use crate::keyspace::Sequence;
use crate::obstacles::Obstacles;
use crate::resp::{Frame, FrameLimits, Parser};
use crate::sync::lock;

#[derive(Default)]
pub struct Unlogged {
    /// The hashes of their names, in whichever database.
    keys: HashSet<u64>,
    /// A change such as FLUSHALL, which names no key, is among them.
    has_all_keys: bool,
    /// No later turn has made such a change.
    last_turn: Sequence,
}

impl Engine {
    /// Appends records to the AOF, and remembers their keys if that fails.
    #[inline]
    pub(super) fn append_to_aof(&self, records: &[u8], has_messages: bool) {
        let storage = &self.admin.storage;
        let had_failed = storage.obstacles().contains(Obstacles::LOG_FAILED);
        storage.append(records, has_messages);
        let obstacles = storage.obstacles();
        // What a replica shows is in its primary's log.
        if obstacles.contains(Obstacles::LOG_FAILED) && !obstacles.contains(Obstacles::REPLICA) {
            self.note_unlogged(records, had_failed);
        }
    }

    #[cold]
    fn note_unlogged(&self, records: &[u8], had_failed: bool) {
        let last_turn = lock(&self.order).sequence;
        let unlogged = &mut *lock(&self.unlogged);
        if !had_failed {
            *unlogged = Unlogged::default();
        }
        let limits = FrameLimits::Authenticated {
            max_bulk_len: usize::MAX,
        };
        let (mut rest, mut spans) = (&mut records.to_vec()[..], Vec::new());
        while !rest.is_empty()
            && let Ok(Frame::Complete { end }) =
                Parser::default().parse(rest, 0, limits, &mut spans)
        {
            let args = Args::new(rest, &spans, &self.router);
            let command = Registry::get().identify(&args).ok();
            if let Some(command) = command.filter(|command| command.flags.contains(Flags::WRITE)) {
                unlogged.last_turn = last_turn;
                unlogged.has_all_keys |= command.keys.is_empty();
                command.for_each_key(&args, |at, _| {
                    unlogged.keys.insert(args.address(at).hash());
                });
            }
            rest = &mut rest[end..];
            spans.clear();
        }
        unlogged.has_all_keys |= !rest.is_empty();
    }

    /// Whether the reply to a command could depend on such a change. It means something only while the AOF fails.
    #[cold]
    pub fn may_show_unlogged(&self, command: &Registered, args: &Args) -> bool {
        let unlogged = lock(&self.unlogged);
        if !command
            .flags
            .intersects(Flags::READONLY | Flags::RUNS_SCRIPT)
        {
            return false;
        }
        let mut names_one = false;
        command.for_each_key(args, |at, _| {
            names_one |= unlogged.keys.contains(&args.address(at).hash())
        });
        let reads_any_key = command.keys.is_empty()
            || command.flags.contains(Flags::RUNS_SCRIPT)
            || command.needs_all_shards.is_some_and(|test| test(args));
        names_one || unlogged.has_all_keys || (reads_any_key && !unlogged.keys.is_empty())
    }

    /// Likewise, for one key.
    pub(super) fn is_unlogged(&self, hash: u64) -> bool {
        let unlogged = lock(&self.unlogged);
        unlogged.has_all_keys || unlogged.keys.contains(&hash)
    }

    /// Likewise, for what a turn has sent to other clients.
    pub fn may_be_unlogged(&self, turn: Sequence) -> bool {
        turn <= lock(&self.unlogged).last_turn
    }
}
