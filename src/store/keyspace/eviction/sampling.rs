//! Samples a shard's keys, to find the next victims.
//!
//! Samples come from a hand that sweeps the table, so no key is looked at twice before all have been,
//! and they are taken in batches, of which the coldest go. That is far nearer to the exact order than
//! the coldest of a few keys picked at random, for as many samples. If budgets leave only some groups to evict from,
//! samples come from the members of those groups instead, since the table might have few of them.

use std::sync::Arc;

use fastrand::Rng;
use smallvec::SmallVec;

use super::{Budgets, Eviction, Limit, Order, Policy, Ranking, Scope};
use crate::stats::Groups;
use crate::store::keyspace::database::Database;
use crate::store::keyspace::databases::Numbered;
use crate::store::keyspace::handle_set::HandleSet;
use crate::store::keyspace::slab::Handle;
use crate::store::keyspace::{Entry, ExecContext, Keyspace};

/// One batch is drawn from at most about this many of a slab's pages.
const PAGES_PER_BATCH: usize = 1024;
/// The most keys that one batch looks at, however few of them may be evicted.
const MOST_DILUTED: usize = 1 << 14;

type Handles = SmallVec<[Handle; 384]>;

/// How many bytes each pool of keys may lose in one eviction step.
pub(super) struct Pools {
    groups: Arc<Groups>,
    spare: SmallVec<[u64; 32]>,
}

impl Pools {
    pub fn new(groups: &Arc<Groups>, limit: Limit, eviction: &Eviction) -> Self {
        let budgets = Budgets::new(groups, eviction);
        let spare = (groups.all().iter().enumerate()).map(|(index, group)| match limit {
            Limit::Maxmemory => budgets.surplus(group),
            Limit::Ceiling(own) if own == index && !group.rule.is_never_evicted => u64::MAX,
            Limit::Ceiling(_) => 0,
        });
        Self {
            spare: spare.collect(),
            groups: Arc::clone(groups),
        }
    }

    /// Says whether the entry may be evicted, and if so takes it off what its pool may lose.
    pub fn give_up(&mut self, entry: Entry) -> bool {
        let spare = &mut self.spare[self.groups.of(entry.key()).pool];
        std::mem::replace(spare, spare.saturating_sub(entry.memory_usage() as u64)) > 0
    }

    /// The entries of a database that may be evicted.
    fn members<'a>(
        &self,
        database: &'a Database,
        scope: Scope,
    ) -> impl Iterator<Item = &'a HandleSet> {
        let open = (0..self.spare.len()).filter(|&pool| self.spare[pool] > 0);
        let places = open.flat_map(move |pool| scope.classes().iter().map(move |&it| (pool, it)));
        let index = database.entries.group_index();
        let sets = index.map(|index| places.map(|(pool, class)| index.members(pool, class)));
        sets.into_iter().flatten().filter(|set| set.len() > 0)
    }
}

impl Keyspace {
    pub(super) fn choose_victims(
        &mut self,
        limit: Limit,
        pools: Option<&Pools>,
        exec: &ExecContext,
    ) {
        let Policy(scope, order) = exec.eviction.policy;
        let pools = pools.filter(|pools| pools.spare.contains(&0));
        let keys_in = |database: &Database| match pools {
            Some(pools) => pools.members(database, scope).map(HandleSet::len).sum(),
            None => scope.keys_in(database),
        };
        let keys = self.databases.values().map(keys_in).sum();
        let in_scope = self.databases.values().map(|it| scope.keys_in(it)).sum();
        let ranking = Ranking::new(exec.meter(), &mut self.evictor.lifetimes, in_scope);
        let share = |own: usize, rng: &mut Rng| ranking.share_of_samples(own, keys, rng);

        let was_fruitless = std::mem::take(&mut self.evictor.was_fruitless);
        let (victims, rng) = (&mut self.evictor.victims, &mut self.rng);
        let mut handles = Handles::new();
        victims.clear();
        for (db, Numbered { database, hand, .. }) in self.databases.iter_mut() {
            let own = keys_in(database);
            let diluted = |among: usize, rng: &mut Rng| {
                let count = share(own, rng);
                (count * among / own)
                    .min(MOST_DILUTED.max(4 * count))
                    .min(among)
            };
            handles.clear();
            match (pools, &database.wheel, scope, order) {
                _ if own == 0 => continue,
                (Some(pools), ..) => {
                    for set in pools.members(database, scope) {
                        if let count @ 1.. = share(set.len(), rng) {
                            set.sample(count, PAGES_PER_BATCH, rng, |it| handles.push(it));
                        }
                    }
                }
                // If the earliest slots held nothing of use last time, all are tried.
                (_, Some(wheel), _, Order::Ttl) if !was_fruitless => {
                    let count = diluted(database.expiring(), rng);
                    wheel.sample(count, count, rng, &mut handles)
                }
                (_, Some(wheel), Scope::Volatile, _)
                    if database.expiring() < database.len() / 4 =>
                {
                    wheel.sample(
                        diluted(database.expiring(), rng),
                        usize::MAX,
                        rng,
                        &mut handles,
                    );
                }
                _ => {
                    let count = diluted(database.len(), rng);
                    if order == Order::Random {
                        *hand = rng.usize(..);
                    }
                    database.table.sweep(hand, count, &mut handles);
                }
            }
            let entries = &database.entries;
            handles.iter().for_each(|&it| entries.prefetch_header(it));
            victims.extend(handles.iter().filter_map(|&handle| {
                let entry = entries.try_get(handle).filter(|&it| scope.covers(it))?;
                Some(ranking.judge((db, handle), entry.stamp(), || entry.deadline()))
            }));
        }

        if !self.unserved.is_empty() {
            victims.retain(|victim| {
                let (db, handle) = victim.place;
                !(self.unserved).has_key(self.databases.get(db).entries.get(handle).key())
            });
        }
        ranking.keep_coldest(victims);
        for (db, handle) in victims.iter().map(|victim| victim.place) {
            self.databases.get(db).entries.prefetch(handle);
        }
        self.evictor.was_fruitless = victims.is_empty();
        if limit == Limit::Maxmemory {
            let typical = victims.get(victims.len() / 2).map_or(0.0, |it| it.coldness);
            self.stats.coldness.set(typical.to_bits().into());
        }
    }
}

impl Scope {
    #[inline]
    pub(super) fn covers(self, entry: Entry) -> bool {
        match self {
            _ if entry.is_blessed() => false,
            Self::Nothing => false,
            Self::AllKeys => true,
            Self::AllButSpared => !entry.is_spared(),
            Self::Volatile => entry.deadline().is_some(),
        }
    }

    fn keys_in(self, database: &Database) -> usize {
        let with_blessed = match self {
            Self::Nothing => 0,
            Self::AllKeys => database.len(),
            Self::AllButSpared => database.len() - database.entries.spared_entries(),
            Self::Volatile => database.expiring(),
        };
        with_blessed - database.entries.blessed_size(self.classes()).keys as usize
    }
}
