//! Stale values. A key with a grace period expires as any other does, for clients and for the log. But its entry is
//! kept, hidden, so that CACHE.GET can go on serving it. Only this server has it, and any write removes it.

use super::entry::Entry;
use super::exec::ExecContext;
use super::key::{DbIndex, Key};
use super::kind::Str;
use super::settings::Touch;
use super::slab::Handle;
use super::{Db, Keyspace};
use crate::primitives::time::{Deadline, Millis};

impl Entry<'_> {
    /// For a string that has expired, the end of its grace period, unless that has passed too.
    pub(super) fn stale_until(self, now: Millis) -> Option<Deadline> {
        let grace = self.grace().filter(|_| self.type_name() == "string")?;
        let deadline = self.deadline()?;
        // A stale entry has been given the end of its grace period as its deadline.
        let until = match self.is_stale() {
            true => deadline,
            false => Deadline((deadline.0 + grace).min(i64::MAX as Millis)),
        };
        (!until.has_passed(now)).then_some(until)
    }
}

impl Keyspace {
    /// The key must have been found missing. Its entry is not yet marked as stale if nothing could be expired then.
    fn find_stale(&self, db: DbIndex, key: Key, now: Millis) -> Option<Handle> {
        let (handle, entry) = self.database(db).find_entry(key)?;
        (entry.stale_until(now).is_some() && !entry.is_invalidated()).then_some(handle)
    }

    /// Removes all stale values at once.
    pub(super) fn drop_stale_values(&mut self, exec: &mut ExecContext) {
        for db in self.databases.indexes_where(|it| it.stale_values() > 0) {
            let mut handles = Vec::new();
            if let Some(stale) = self.databases.get(db).entries.stale() {
                stale.sample(stale.len(), usize::MAX, &mut self.rng, |it| {
                    handles.push(it)
                });
            }
            self.remove_all_hidden(db, &handles, exec);
        }
    }
}

impl Db<'_> {
    /// Whether a key that has been found missing has a stale value.
    pub fn has_stale_value(&mut self, key: Key) -> bool {
        let db = self.index();
        let (keyspace, exec) = self.shard_and_exec(key);
        keyspace.find_stale(db, key, exec.now).is_some()
    }

    /// Reads the stale value of a key that has been found missing, and marks it as used.
    pub fn get_stale_value(&mut self, key: Key) -> Option<&[u8]> {
        let db = self.index();
        let (keyspace, exec) = self.shard_and_exec(key);
        let handle = keyspace.find_stale(db, key, exec.now)?;
        let stamp = keyspace.used_stamp(db, handle, Touch::Yes, exec);
        keyspace.databases.touch(db).entries.restamp(handle, stamp);
        keyspace.stats.leases.stale_reads.add(1);
        keyspace.view::<Str>(db, handle, exec).ok()
    }
}
