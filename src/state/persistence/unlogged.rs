//! The keys whose last change could not be written to the AOF. Clients may not read them until it is written,
//! because a restart would undo the change. Other keys can still be read. Writes are refused while the AOF is
//! failing, so these are only the keys of the turns that were under way.

use std::collections::HashSet;

use super::raw_records;
use crate::catalog::{Args, CommandSpec, Flags, Registry};
use crate::primitives::sync::{Mutex, lock};
use crate::primitives::time::Sequence;
use crate::resp::StoredRequests;
use crate::store::keyspace::Router;

/// Its answers are meaningful only while the AOF is failing.
#[derive(Default)]
pub struct Unlogged(Mutex<Changes>);

#[derive(Default)]
struct Changes {
    /// The hashes of the keys' names, regardless of database.
    keys: HashSet<u64>,
    /// Set if one of the changes names no key, as FLUSHALL does.
    has_all_keys: bool,
    /// The last turn that may have made an unlogged change.
    last_turn: Sequence,
}

impl Unlogged {
    /// Forgets the changes of an earlier failure.
    pub fn clear(&self) {
        *lock(&self.0) = Changes::default();
    }

    /// Remembers the keys of records that come from turns up to `last_turn`.
    #[cold]
    pub fn add(&self, records: &[u8], last_turn: Sequence, router: &Router) {
        let changes = &mut *lock(&self.0);
        let mut request = StoredRequests::default();
        for record in raw_records(records) {
            request.clear();
            record
                .unwrapped()
                .words()
                .for_each(|word| request.push(word));
            let args = Args::new(&request.bytes, &request.spans, router);
            let command = Registry::get().identify(&args).ok();
            if let Some(command) = command.filter(|command| command.flags.contains(Flags::WRITE)) {
                changes.last_turn = last_turn;
                changes.has_all_keys |= command.keys.is_empty();
                command.for_each_key(&args, |at, _| {
                    changes.keys.insert(args.address(at).hash());
                });
            }
        }
    }

    /// Whether the reply to a command could depend on an unlogged change.
    #[cold]
    pub fn may_show(&self, command: &CommandSpec, args: &Args) -> bool {
        let changes = lock(&self.0);
        if !command
            .flags
            .intersects(Flags::READONLY | Flags::RUNS_SCRIPT)
        {
            return false;
        }
        let mut names_one = false;
        command.for_each_key(args, |at, _| {
            names_one |= changes.keys.contains(&args.address(at).hash())
        });
        let reads_any_key = command.keys.is_empty()
            || command.flags.contains(Flags::RUNS_SCRIPT)
            || command.needs_all_shards.is_some_and(|test| test(args));
        names_one || changes.has_all_keys || (reads_any_key && !changes.keys.is_empty())
    }

    /// Whether the key with this hash may have an unlogged change.
    pub fn has_key(&self, hash: u64) -> bool {
        let changes = lock(&self.0);
        changes.has_all_keys || changes.keys.contains(&hash)
    }

    /// Whether what a turn sent to other clients could depend on an unlogged change.
    pub fn may_be_in(&self, turn: Sequence) -> bool {
        turn <= lock(&self.0).last_turn
    }
}
