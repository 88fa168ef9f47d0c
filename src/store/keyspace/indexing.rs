//! How a shard keeps its search indexes in step with database 0. The indexes themselves are in
//! `commands/extensions/search`, and a shard that has none holds no [`Indexer`].

use std::any::Any;

use smallvec::SmallVec;

use super::key::{DbIndex, Router, ShardId};
use super::{BATCH, Database, Db, Entry, Keyspace, Value, look_ahead};
use crate::primitives::time::Millis;
use crate::store::types::hash::Hash;

/// As in Redis, only this database is indexed.
pub const INDEXED_DB: DbIndex = DbIndex(0);

pub trait Indexer: Any + Send {
    /// Follows a change of a key, which has no entry if it is gone.
    fn update(&mut self, key: &[u8], entry: Option<Entry>, now: Millis);

    /// Indexes all keys again, because SWAPDB has replaced them.
    fn restart(&mut self);

    /// Drops every index, because the database has been flushed.
    fn drop_all(&mut self);

    /// When [`Self::work`] next has something to do.
    fn due(&self) -> Millis;

    /// Does a slice of background work, and says whether the indexer is still needed.
    fn work(&mut self, keys: IndexedKeys) -> bool;

    fn bytes(&self) -> usize;
}

/// One shard's keys as an index sees them. Looking at them changes nothing, and counts no hits.
#[derive(Clone, Copy)]
pub struct IndexedKeys<'a> {
    pub database: &'a Database,
    router: &'a Router,
    /// The time that deadlines are compared with.
    pub now: Millis,
}

impl<'a> IndexedKeys<'a> {
    /// A key's entry, unless it has expired or been invalidated.
    pub fn entry(self, key: &[u8]) -> Option<Entry<'a>> {
        (self.database.entry(self.router.key(key))).filter(|it| !it.has_expired(self.now))
    }

    /// Starts the cache misses of reading some keys together. Any after the first [`BATCH`] are left out.
    pub fn prefetch<'k>(self, keys: impl Iterator<Item = &'k [u8]>) {
        let hashed =
            SmallVec::<[_; BATCH]>::from_iter(keys.take(BATCH).map(|it| self.router.hash(it)));
        let hints = look_ahead(hashed.iter().map(|&it| (self.database, it)));
        let entries = hints[..hashed.len()]
            .iter()
            .filter_map(|it| self.database.entries.try_get(it.0));
        let hashes = entries.filter_map(|entry| match entry.value() {
            Ok(Value::Hash(hash)) => Some(hash),
            _ => None,
        });
        Hash::prefetch_fields(&SmallVec::<[_; BATCH]>::from_iter(hashes));
    }

    pub fn shards(self) -> usize {
        self.router.shards()
    }
}

impl Keyspace {
    fn indexer_and_keys(&mut self, now: Millis) -> Option<(&mut dyn Indexer, IndexedKeys<'_>)> {
        let indexer = self.indexer.as_deref_mut()?;
        self.databases.is_unpublished = true;
        let keys = IndexedKeys {
            database: self.databases.get(INDEXED_DB),
            router: &self.router,
            now,
        };
        Some((indexer, keys))
    }

    pub(super) fn index_in_background(&mut self, now: Millis) {
        if let Some((indexer, keys)) = self.indexer_and_keys(now)
            && !indexer.work(keys)
        {
            self.indexer = None;
        }
    }
}

impl Db<'_> {
    pub fn indexer<T: Indexer>(&mut self, shard: ShardId) -> Option<(&mut T, IndexedKeys<'_>)> {
        let (keyspace, exec) = self.held(shard);
        let (indexer, keys) = keyspace.indexer_and_keys(exec.expiry_clock)?;
        Some(((indexer as &mut dyn Any).downcast_mut()?, keys))
    }

    /// Makes the same change to the indexes of each held shard. A change that fails must do so on the first.
    pub fn change_indexers<T: Indexer + Default, E>(
        &mut self,
        mut change: impl FnMut(&mut T, IndexedKeys) -> Result<(), E>,
    ) -> Result<(), E> {
        for place in 0..self.shards().len() {
            let keyspace = &mut self.shards()[place];
            (keyspace.indexer).get_or_insert_with(|| Box::new(T::default()));
            let shard = keyspace.id;
            let (indexer, keys) = self.indexer(shard).expect("there is one kind of indexer");
            change(indexer, keys)?;
        }
        self.shards()[0].stats.changes.add(1);
        self.exec().has_changed = true;
        Ok(())
    }
}
