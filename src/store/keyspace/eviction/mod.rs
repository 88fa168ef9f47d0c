//! Choosing and removing a shard's coldest keys.
//!
//! Samples come from a hand that sweeps the table, so no key is looked at twice before all have been,
//! and they are taken in batches, of which the coldest go. That is far nearer to the exact order than
//! the coldest of a few keys picked at random, for as many samples.

mod adaptive;
mod enforce;
mod policy;
mod stamp;

use smallvec::SmallVec;

use self::adaptive::Lifetimes;
pub use self::enforce::Quota;
pub use self::policy::{Eviction, Headroom, Order, Policy, Scope};
pub use self::stamp::{Meter, Stamp, Usage};
use super::Keyspace;
use super::database::Database;
use super::databases::Numbered;
use super::edit::Edit;
use super::entry::Entry;
use super::event::Event;
use super::exec::ExecContext;
use super::key::{Address, DbIndex, Hint, Key};
use super::kind::Any;
use super::settings::Touch;
use super::slab::Handle;

/// The most victims that one batch of samples yields, and the share of the keys that they may be.
const BATCH_VICTIMS: usize = 32;
const KEYS_PER_VICTIM: usize = 64;
/// What each step of LFU's counter does to a key's coldness.
const COUNT_WARMTH: f32 = 0.72;
/// How many batches may yield no victim before eviction stops. Samples of the wheel may all be stale.
const FRUITLESS_BATCHES: usize = 4;

#[derive(Clone, Copy)]
struct Victim {
    /// The colder a key, the sooner it is evicted. Coldness is its age, weighted as the policy says.
    coldness: f32,
    db: DbIndex,
    handle: Handle,
    stamp: Stamp,
}

#[derive(Default)]
pub(super) struct Evictor {
    /// The coldest comes last.
    victims: Vec<Victim>,
    chosen_by: Option<Policy>,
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
        let meter = exec.meter();
        let stamp = self.database(db).entries.get(handle).stamp();
        match (touch, exec.eviction.order()) {
            (Touch::No, _) | (_, Order::Lrm) => stamp,
            (_, Order::Lfu) => meter.count_use(stamp, &mut self.rng),
            (_, Order::Adaptive) => {
                meter.ranked(adaptive::promote(meter.rank(stamp), &mut self.rng))
            }
            _ => Stamp::at(meter.clock),
        }
    }

    /// The stamp of a key that is being created, or that is being changed under LRM.
    #[inline]
    pub(super) fn first_stamp(&mut self, key: Key, exec: &ExecContext) -> Stamp {
        match exec.eviction.order() {
            Order::Adaptive => exec
                .meter()
                .ranked(self.evictor.lifetimes.admit(key.address.hash())),
            _ => exec.meter().first(),
        }
    }

    /// Evicts until it has freed `bytes`, removed `most_keys`, or found nothing more. Even for no
    /// bytes, it publishes how cold the next victims are. Returns the bytes freed.
    pub(super) fn evict(
        &mut self,
        bytes: usize,
        mut most_keys: usize,
        exec: &mut ExecContext,
    ) -> usize {
        let policy = exec.eviction.policy;
        if self.evictor.chosen_by.replace(policy) != Some(policy) || bytes == 0 {
            self.choose_victims(exec);
        }
        let mut freed = 0;
        let mut fruitless = 0;
        while freed < bytes && most_keys > 0 && fruitless < FRUITLESS_BATCHES {
            let Some(victim) = self.evictor.victims.pop() else {
                self.choose_victims(exec);
                fruitless += usize::from(self.evictor.victims.is_empty());
                continue;
            };
            let entry = self.database(victim.db).entries.try_get(victim.handle);
            let is_as_chosen =
                |entry: &Entry| entry.stamp() == victim.stamp && policy.0.covers(*entry);
            if let Some(entry) = entry.filter(is_as_chosen) {
                freed += entry.bytes();
                most_keys -= 1;
                self.remove_victim(victim, exec);
            }
        }
        freed
    }

    fn remove_victim(&mut self, victim: Victim, exec: &mut ExecContext) {
        let name = SmallVec::<[u8; 64]>::from_slice(
            self.database(victim.db).entries.get(victim.handle).key(),
        );
        let address = Address::new(self.router.hash(&name), self.id);
        if exec.eviction.order() == Order::Adaptive {
            let rank = exec.meter().rank(victim.stamp);
            self.evictor.lifetimes.note_eviction(address.hash(), rank);
        }

        self.stats.evicted_keys.add(1);
        let key = Key {
            name: &name,
            address,
            hint: Hint::NONE,
        };
        Edit::<Any>::open(
            self,
            victim.db,
            key,
            Some(victim.handle),
            Event::EVICTED,
            exec,
        )
        .discard();
    }

    fn choose_victims(&mut self, exec: &ExecContext) {
        let meter = exec.meter();
        let Policy(scope, order) = exec.eviction.policy;
        let keys: usize = self
            .databases
            .values()
            .map(|database| scope.keys_in(database))
            .sum();
        let samples_each = match order {
            Order::Random => 1,
            // This policy's victims are a smaller part of the keys, and so harder to find.
            Order::Adaptive => 2 * exec.eviction.samples,
            _ => exec.eviction.samples,
        };
        let wanted = (keys / KEYS_PER_VICTIM).clamp(4, BATCH_VICTIMS) * samples_each;
        let weights = (order == Order::Adaptive).then(|| self.evictor.lifetimes.weights(keys));
        let coldness = |entry: Entry| {
            let stamp = entry.stamp();
            let age = meter.age(entry.stamp()) as f32 + 1.0;
            match (order, weights) {
                (_, Some(weights)) => age * weights[meter.rank(stamp)],
                (Order::Random, _) => 1.0,
                // Among equal counters the older goes first.
                (Order::Lfu, _) => {
                    COUNT_WARMTH.powi(meter.frequency(stamp).into()) * (1.0 + age.log2() / 256.0)
                }
                (Order::Ttl, _) => (entry
                    .deadline()
                    .map_or(0, |due| due.0.saturating_sub(meter.now))
                    as f32
                    + 1.0)
                    .recip(),
                _ => age,
            }
        };

        let was_fruitless = std::mem::take(&mut self.evictor.was_fruitless);
        let victims = &mut self.evictor.victims;
        let mut handles = SmallVec::<[Handle; 384]>::new();
        victims.clear();
        for (db, Numbered { database, hand, .. }) in self.databases.iter_mut() {
            let own = scope.keys_in(database);
            if own == 0 {
                continue;
            }
            // Rounded at random, so that a small database gets its share over time.
            let count = ((wanted * own + self.rng.usize(..keys)) / keys).min(own);
            handles.clear();
            match (&database.wheel, scope, order) {
                // If the earliest slots held nothing of use last time, all are tried.
                (Some(wheel), _, Order::Ttl) if !was_fruitless => {
                    wheel.sample(count, count, &mut self.rng, &mut handles)
                }
                (Some(wheel), Scope::Volatile, _) if own < database.len() / 4 => {
                    wheel.sample(count, usize::MAX, &mut self.rng, &mut handles);
                }
                _ => {
                    if order == Order::Random {
                        *hand = self.rng.usize(..);
                    }
                    database
                        .table
                        .sweep(hand, count * database.len() / own, &mut handles);
                }
            }
            handles
                .iter()
                .for_each(|&handle| database.entries.prefetch_header(handle));
            victims.extend(handles.iter().filter_map(|&handle| {
                let entry = database
                    .entries
                    .try_get(handle)
                    .filter(|&entry| scope.covers(entry))?;
                Some(Victim {
                    coldness: coldness(entry),
                    db,
                    handle,
                    stamp: entry.stamp(),
                })
            }));
        }

        // The bits of positive floats are in the floats' order.
        let spared = victims.len() - (victims.len() / samples_each).max(1).min(victims.len());
        if spared > 0 {
            victims.select_nth_unstable_by_key(spared, |victim| victim.coldness.to_bits());
            victims.drain(..spared);
        }
        victims.sort_unstable_by_key(|victim| victim.coldness.to_bits());
        for victim in victims.iter() {
            self.databases
                .get(victim.db)
                .entries
                .prefetch(victim.handle);
        }
        self.evictor.was_fruitless = victims.is_empty();
        let typical = victims
            .get(victims.len() / 2)
            .map_or(0.0, |victim| victim.coldness);
        self.stats.coldness.set(typical.to_bits().into());
    }
}

impl Scope {
    #[inline]
    fn covers(self, entry: Entry) -> bool {
        match self {
            Self::Nothing => false,
            Self::AllKeys => true,
            Self::AllButSpared => !entry.is_spared(),
            Self::Volatile => entry.deadline().is_some(),
        }
    }

    fn keys_in(self, database: &Database) -> usize {
        match self {
            Self::Nothing => 0,
            Self::AllKeys => database.len(),
            Self::AllButSpared => database.len() - database.entries.spared_entries(),
            Self::Volatile => database.expiring(),
        }
    }
}
