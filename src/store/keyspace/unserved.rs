//! The keys of slots that a cluster node stores and does not serve, because they are arriving from another node or
//! have just left for one. No command lists or counts them.
//!
//! They do not expire, and are not evicted or invalidated. The node that they come from goes on sending its writes,
//! and a write to a key that had gone here would leave only a part of the value.

use std::cell::RefCell;
use std::sync::atomic::Ordering::Relaxed;

use super::edit::Edit;
use super::key::{DbIndex, ShardId};
use super::{Any, Db, Event, Selection, SlotSet};
use crate::stats::MissCause;

impl Db<'_> {
    #[inline]
    pub fn unserved(&self) -> &SlotSet {
        &self.all_shards().next().expect("one is held").unserved
    }

    /// All shards must be held.
    pub fn set_unserved(&mut self, slots: &SlotSet) {
        for keyspace in self.shards() {
            keyspace.unserved.clone_from(slots);
            keyspace.stats.lacks_victims.store(false, Relaxed);
        }
    }

    /// How many keys DBSIZE counts on a shard, in the selected database.
    pub fn served_keys(&self, shard: ShardId) -> usize {
        let keyspace = self.shard(shard);
        let is_here = |slot: &super::Slot| slot.shard(keyspace.router.shards()) == shard;
        let slots = keyspace.unserved.slots().filter(is_here);
        let unserved: usize = slots.map(|slot| self.count_in_slot(slot)).sum();
        (keyspace.database(self.index()).keys()).saturating_sub(unserved)
    }

    /// As [`Self::invalidate_keys`], but it leaves the keys that are not served. It deletes the others before it
    /// returns, and logs a DEL for each.
    pub fn invalidate_served_keys(&mut self, selection: &Selection) {
        let db = DbIndex::default();
        for place in 0..self.shards().len() {
            let shard = self.shards()[place].id;
            let (keyspace, exec) = self.held(shard);
            keyspace.revoke_claims(db, selection, exec);
            let entries = &keyspace.database(db).entries;
            let names = RefCell::new(Vec::new());
            let note = |name: &[u8]| {
                if !keyspace.unserved.has_key(name) {
                    names.borrow_mut().push(name.to_vec());
                }
                true
            };
            match selection {
                Selection::Prefix(prefix) => (keyspace.database(db).table.handles())
                    .map(|handle| entries.get(handle).key())
                    .filter(|name| name.starts_with(prefix))
                    .for_each(|name| _ = note(name)),
                Selection::Tags(tags) => {
                    (tags.iter()).for_each(|tag| _ = entries.all_tagged(tag, |_| false, note))
                }
            }
            for name in names.into_inner() {
                let key = keyspace.router.key(&name);
                if let Some(handle) = keyspace.find_for(true, db, key, exec) {
                    keyspace.stats.invalidated_keys.add(1);
                    Edit::<Any>::open(keyspace, db, key, Some(handle), Event::DEL, exec)
                        .discard(MissCause::Deleted);
                }
            }
        }
    }
}
