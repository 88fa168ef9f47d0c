//! Who is to learn of changes to a shard's keys: transactions that watch them, and clients that wait
//! on them. A key is listed only while it has one or the other.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use hashbrown::HashTable;
use smallvec::SmallVec;

use super::event::Event;
use super::exec::ExecContext;
use super::key::{DbIndex, Key, OwnedKey};
use super::waiter::Waiter;
use crate::primitives::time::Position;

/// Raised when any key that one client watches changes. It is read only while holding the shards of
/// all those keys, which orders the accesses.
#[derive(Clone, Default)]
pub struct WatchFlag {
    is_raised: Arc<AtomicBool>,
    is_for_transfer: bool,
}

impl WatchFlag {
    /// A flag for a key whose copy is on its way to another server. Expiry and eviction do not raise it, since
    /// the copy has the same deadlines. Every command's change does, even one that WATCH ignores.
    pub fn for_transfer() -> Self {
        Self {
            is_for_transfer: true,
            ..Self::default()
        }
    }

    pub fn is_raised(&self) -> bool {
        self.is_raised.load(Relaxed)
    }
}

struct Observed {
    db: DbIndex,
    key: OwnedKey,
    /// Each watch, with whether the key existed when it began.
    watches: SmallVec<[(WatchFlag, bool); 1]>,
    /// The waiters, in order of arrival.
    waiters: BTreeMap<Position, Arc<Waiter>>,
    /// How many of them must run again even if the key is gone.
    waking_on_delete: usize,
    /// Whether the key is in [`ExecContext::ready`].
    is_ready: bool,
}

impl Observed {
    /// Raises and removes the watches that a change concerns. If the key was missing when a watch began and is
    /// missing now, only an expired value was removed, which is no change.
    fn raise_watches(&mut self, may_remain: bool, concerns: impl Fn(&WatchFlag) -> bool) {
        self.watches.retain(|(flag, was_found)| {
            let has_changed = (*was_found || may_remain) && concerns(flag);
            flag.is_raised.fetch_or(has_changed, Relaxed);
            !has_changed
        });
    }

    fn make_ready(&mut self, exec: &mut ExecContext) {
        if !self.waiters.is_empty() && !std::mem::replace(&mut self.is_ready, true) {
            exec.ready.push_back((self.db, self.key.clone()));
        }
    }

    fn is_needed(&self) -> bool {
        !self.watches.is_empty() || !self.waiters.is_empty()
    }
}

#[derive(Default)]
pub struct Observers(HashTable<Observed>);

impl Event {
    /// Whether this is the expiry or eviction of a key or a field.
    fn is_expiry_or_eviction(self) -> bool {
        [Self::EXPIRED, Self::EVICTED, Self::hash("hexpired")].contains(&self)
    }
}

pub(super) fn hash(key: Key) -> u64 {
    key.address.mixed()
}

impl Observers {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn watched_keys(&self) -> usize {
        self.0.iter().filter(|key| !key.watches.is_empty()).count()
    }

    /// How many keys have waiters, and how many have a waiter that must wake if the key is deleted.
    pub fn awaited_keys(&self) -> (usize, usize) {
        let count = |test: fn(&&Observed) -> bool| self.0.iter().filter(test).count();
        (
            count(|key| !key.waiters.is_empty()),
            count(|key| key.waking_on_delete > 0),
        )
    }

    /// The keys of a database that have waiters.
    pub(super) fn awaited_in(&self, db: DbIndex) -> impl Iterator<Item = Key<'_>> {
        let awaited = self
            .0
            .iter()
            .filter(move |it| it.db == db && !it.waiters.is_empty());
        awaited.map(|observed| observed.key.borrow())
    }

    pub fn watch(&mut self, db: DbIndex, key: Key, flag: &WatchFlag, is_found: bool) {
        self.listed(db, key).watches.push((flag.clone(), is_found));
    }

    /// Removes a watch. Says whether the key existed when it began, or false if a change has ended it already.
    pub fn unwatch(&mut self, db: DbIndex, key: Key, flag: &WatchFlag) -> bool {
        let mut was_found = false;
        self.update(db, key, |observed| {
            let own = observed
                .watches
                .iter()
                .position(|(other, _)| Arc::ptr_eq(&other.is_raised, &flag.is_raised));
            was_found = own.is_some_and(|at| observed.watches.swap_remove(at).1);
        });
        was_found
    }

    pub fn add_waiter(&mut self, key: Key, waiter: &Arc<Waiter>) {
        let observed = self.listed(waiter.db, key);
        if observed
            .waiters
            .insert(waiter.arrival, Arc::clone(waiter))
            .is_none()
        {
            observed.waking_on_delete += usize::from(waiter.wakes_on_delete);
        }
    }

    pub fn remove_waiter(&mut self, key: Key, waiter: &Waiter) {
        self.update(waiter.db, key, |observed| {
            if observed.waiters.remove(&waiter.arrival).is_some() {
                observed.waking_on_delete -= usize::from(waiter.wakes_on_delete);
            }
        });
    }

    /// Takes a key off the ready list, so that a further change puts it there again.
    pub fn begin_serving(&mut self, db: DbIndex, key: Key) {
        self.update(db, key, |observed| observed.is_ready = false);
    }

    /// The first waiter after a position that should run again, now that the key holds this type.
    pub fn next_waiter(
        &self,
        db: DbIndex,
        key: Key,
        after: Option<Position>,
        holds: Option<&str>,
    ) -> Option<Arc<Waiter>> {
        let observed = self
            .0
            .find(hash(key), |other| other.db == db && other.key.is(key))?;
        if holds.is_none() && observed.waking_on_delete == 0 {
            return None;
        }
        let later = observed.waiters.range((
            after.map_or(Bound::Unbounded, Bound::Excluded),
            Bound::Unbounded,
        ));
        later
            .map(|(_, waiter)| waiter)
            .find(|waiter| waiter.wakes_on_delete || Some(waiter.type_name) == holds)
            .cloned()
    }

    pub(super) fn note_change(
        &mut self,
        db: DbIndex,
        key: Key,
        event: Event,
        remains: bool,
        exec: &mut ExecContext,
    ) {
        self.update(db, key, |observed| {
            observed.raise_watches(remains, |flag| match flag.is_for_transfer {
                true => !event.is_expiry_or_eviction(),
                false => event.raises_watches,
            });
            if event.wakes_waiters {
                observed.make_ready(exec);
            }
        });
    }

    /// Makes a key's waiters run again, though the key has not changed.
    pub(super) fn wake(&mut self, db: DbIndex, key: Key, exec: &mut ExecContext) {
        self.update(db, key, |observed| observed.make_ready(exec));
    }

    /// Notes a change to each observed key of a database for which `changed` says so.
    pub(super) fn note_changes(
        &mut self,
        db: DbIndex,
        changed: impl Fn(Key) -> bool,
        may_remain: bool,
        exec: &mut ExecContext,
    ) {
        self.0.retain(|observed| {
            if observed.db == db && changed(observed.key.borrow()) {
                observed.raise_watches(may_remain, |_| true);
                observed.make_ready(exec);
            }
            observed.is_needed()
        });
    }

    fn listed(&mut self, db: DbIndex, key: Key) -> &mut Observed {
        let is_same = |other: &Observed| other.db == db && other.key.is(key);
        let entry = self
            .0
            .entry(hash(key), is_same, |other| hash(other.key.borrow()));
        let new = || Observed {
            db,
            key: key.into(),
            watches: SmallVec::new(),
            waiters: BTreeMap::new(),
            waking_on_delete: 0,
            is_ready: false,
        };
        entry.or_insert_with(new).into_mut()
    }

    fn update(&mut self, db: DbIndex, key: Key, change: impl FnOnce(&mut Observed)) {
        let Ok(mut entry) = self
            .0
            .find_entry(hash(key), |other| other.db == db && other.key.is(key))
        else {
            return;
        };
        change(entry.get_mut());
        if !entry.get().is_needed() {
            entry.remove();
            if self.0.len() < self.0.capacity() / 8 && self.0.capacity() > 1024 {
                self.0.shrink_to_fit(|other| hash(other.key.borrow()));
            }
        }
    }
}
