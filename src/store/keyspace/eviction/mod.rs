//! Choosing and removing a shard's coldest keys.

mod adaptive;
mod budgets;
mod enforce;
mod policy;
mod ranking;
mod sampling;
mod stamp;

use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;

pub(super) use self::adaptive::Lifetimes;
pub use self::budgets::Budgets;
pub use self::enforce::Quota;
pub use self::policy::{Eviction, Headroom, Order, Policy, Scope};
pub(super) use self::ranking::{Ranking, Victim};
use self::sampling::Pools;
pub use self::stamp::{Meter, Stamp, Usage};
use super::Keyspace;
use super::edit::Edit;
use super::entry::Entry;
use super::event::Event;
use super::exec::ExecContext;
use super::key::{Address, DbIndex, Hint, Key};
use super::kind::Any;
use super::settings::Touch;
use super::slab::Handle;
use crate::stats::MissCause;

/// How many batches may yield no victim before eviction stops. Samples of the wheel may all be stale.
const FRUITLESS_BATCHES: usize = 4;

type Place = (DbIndex, Handle);

/// Which limit an eviction is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Limit {
    Maxmemory,
    /// The ceiling of the group with this index.
    Ceiling(usize),
}

#[derive(Default)]
pub(super) struct Evictor {
    /// The coldest comes last.
    victims: Vec<Victim<Place>>,
    chosen_for: Option<(Policy, Limit)>,
    was_fruitless: bool,
    lifetimes: Lifetimes,
}

impl Evictor {
    pub fn bytes(&self) -> usize {
        self.lifetimes.bytes()
    }
}

impl Keyspace {
    /// The stamp of an entry that is being used, which stays as it is if the client has asked for that.
    #[inline(always)]
    pub(super) fn used_stamp(
        &mut self,
        db: DbIndex,
        handle: Handle,
        touch: Touch,
        exec: &ExecContext,
    ) -> Stamp {
        match (touch, exec.eviction.order()) {
            (Touch::Yes, Order::Lru) => Stamp::at(exec.clock),
            _ => self.next_stamp(db, handle, touch, exec),
        }
    }

    #[inline(never)]
    fn next_stamp(
        &mut self,
        db: DbIndex,
        handle: Handle,
        touch: Touch,
        exec: &ExecContext,
    ) -> Stamp {
        let stamp = self.database(db).entries.get(handle).stamp();
        match touch {
            Touch::Yes => exec.meter().after_use(stamp, &mut self.rng),
            Touch::No => stamp,
        }
    }

    /// The stamp of a key that is being created, or that is being changed under LRM.
    #[inline]
    pub(super) fn first_stamp(&mut self, key: Key, exec: &ExecContext) -> Stamp {
        (self.evictor.lifetimes).first_stamp(key.address.hash(), &exec.meter())
    }

    /// Evicts until it has freed `bytes`, removed `most_keys`, or found nothing more. Even for no
    /// bytes, it publishes how cold the next victims are. Returns the bytes freed.
    pub(super) fn evict(
        &mut self,
        limit: Limit,
        bytes: usize,
        mut most_keys: usize,
        exec: &mut ExecContext,
    ) -> usize {
        let policy = exec.eviction.policy;
        let groups = self.groups.current.as_ref().filter(|it| it.has_budgets());
        let mut pools = groups.map(|groups| Pools::new(groups, limit, &exec.eviction));
        if self.evictor.chosen_for.replace((policy, limit)) != Some((policy, limit)) || bytes == 0 {
            self.choose_victims(limit, pools.as_ref(), exec);
        }
        let mut freed = 0;
        let mut fruitless = 0;
        while freed < bytes && most_keys > 0 && fruitless < FRUITLESS_BATCHES {
            let Some(victim) = self.evictor.victims.pop() else {
                self.choose_victims(limit, pools.as_ref(), exec);
                fruitless += usize::from(self.evictor.victims.is_empty());
                continue;
            };
            let (db, handle) = victim.place;
            let is_as_chosen =
                |entry: &Entry| entry.stamp() == victim.stamp && policy.0.covers(*entry);
            if let Some(entry) = self
                .database(db)
                .entries
                .try_get(handle)
                .filter(is_as_chosen)
                && !self.unserved.has_key(entry.key())
                && pools.as_mut().is_none_or(|pools| pools.give_up(entry))
            {
                freed += match limit {
                    Limit::Maxmemory => entry.bytes(),
                    Limit::Ceiling(_) => entry.memory_usage(),
                };
                most_keys -= 1;
                self.remove_victim(victim, exec);
            }
        }
        if fruitless == FRUITLESS_BATCHES && !self.unserved.is_empty() {
            self.stats.lacks_victims.store(true, Relaxed);
        }
        freed
    }

    fn remove_victim(&mut self, victim: Victim<Place>, exec: &mut ExecContext) {
        let (db, handle) = victim.place;
        let name = SmallVec::<[u8; 64]>::from_slice(self.database(db).entries.get(handle).key());
        let key = Key {
            name: &name,
            address: Address::new(self.router.hash(&name), self.id),
            hint: Hint::NONE,
        };
        if self.database(db).entries.get(handle).is_hidden() {
            return self.remove_hidden((db, key), handle, exec);
        }
        let meter = exec.meter();
        (self.evictor.lifetimes).note_victim(key.address.hash(), victim.stamp, &meter);
        self.count_eviction(key, meter.idle_ms(victim.stamp));
        Edit::<Any>::open(self, db, key, Some(handle), Event::EVICTED, exec)
            .discard(MissCause::Evicted);
    }
}
