//! Counts each hit, miss and eviction: for the shard, for the key's group, and in the samples of prefixes. What
//! happens to the keys that the curve follows is passed on to it.

use std::sync::Arc;

use super::curve::{Access, KeyState, Predictor, Sample};
use super::eviction::Scope;
use super::reservoir::Reservoir;
use super::slab::Handle;
use super::{Address, Db, DbIndex, Event, ExecContext, Hint, Key, Keyspace, Touch};
use crate::stats::{GroupEvent, MissCause};

/// The size of each of the three samples of prefixes, on all shards together.
const SAMPLED_PREFIXES: usize = 12 * 1024;

pub(super) struct Traffic {
    pub hits: Reservoir,
    pub misses: Reservoir,
    pub evictions: Reservoir,
    /// A keyspace that is being loaded has none.
    pub predictor: Option<Arc<Predictor>>,
    /// The shard's count of misses at the last one that the curve was told of.
    explained_misses: u64,
}

impl Traffic {
    pub fn new(shards: usize) -> Self {
        let [hits, misses, evictions] = [(); 3].map(|()| Reservoir::new(SAMPLED_PREFIXES / shards));
        Self {
            hits,
            misses,
            evictions,
            predictor: None,
            explained_misses: 0,
        }
    }
}

impl Keyspace {
    #[inline(always)]
    pub(super) fn hit(
        &mut self,
        (db, key): (DbIndex, Key),
        handle: Handle,
        touch: Touch,
        exec: &mut ExecContext,
    ) {
        self.stats.hits.add(1);
        self.groups.count(key.name, GroupEvent::Hit);
        if exec.is_sampled(key.address) || !self.traffic.hits.passes_over() {
            self.sample_hit(db, key.address, handle, touch, exec);
        }
    }

    /// It takes the key's name from its entry, so that a hit that is not sampled can keep the key in registers.
    #[cold]
    #[inline(never)]
    fn sample_hit(
        &mut self,
        db: DbIndex,
        address: Address,
        handle: Handle,
        touch: Touch,
        exec: &mut ExecContext,
    ) {
        let name = self.databases.get(db).entries.get(handle).key();
        self.traffic.hits.offer(name, &mut self.rng);
        if exec.is_sampled(address) {
            self.sample_entry(db, address, handle, exec, |state| Access::Hit(state, touch));
        }
    }

    #[inline]
    pub(super) fn miss(&mut self, db: DbIndex, key: Key, exec: &mut ExecContext) {
        self.miss_quietly(db, key, exec);
        exec.announce(Event::MISS, db, key);
    }

    #[inline]
    pub(super) fn miss_quietly(&mut self, db: DbIndex, key: Key, exec: &mut ExecContext) {
        self.stats.misses.add(1);
        self.traffic.misses.offer(key.name, &mut self.rng);
        self.groups.count(key.name, GroupEvent::Miss);
        if exec.is_sampled(key.address) {
            let total = self.stats.misses.total();
            let earlier = std::mem::replace(&mut self.traffic.explained_misses, total);
            let stands_for = (total - earlier).min(self.stats.misses.get());
            self.sample(db, key, Access::Miss { stands_for }, exec);
        }
    }

    #[inline]
    pub(super) fn count_eviction(&mut self, key: Key, idle_ms: u64) {
        self.stats.evicted_keys.add(1);
        self.stats.evicted_idle.record(idle_ms, 1);
        self.traffic.evictions.offer(key.name, &mut self.rng);
        self.groups.count(key.name, GroupEvent::Eviction);
    }

    /// Tells the curve what a sampled key holds after a change, or why it has gone.
    #[cold]
    #[inline(never)]
    pub(super) fn sample_change(
        &mut self,
        (db, key): (DbIndex, Key),
        handle: Option<Handle>,
        cause: MissCause,
        exec: &mut ExecContext,
    ) {
        match handle {
            Some(handle) => self.sample_entry(db, key.address, handle, exec, Access::Write),
            None => self.sample(db, key, Access::Removal(cause), exec),
        }
    }

    #[cold]
    #[inline(never)]
    pub(super) fn sample_entry(
        &self,
        db: DbIndex,
        address: Address,
        handle: Handle,
        exec: &mut ExecContext,
        access: impl FnOnce(KeyState) -> Access,
    ) {
        let entry = self.database(db).entries.get(handle);
        let scope = exec.eviction.policy.0;
        let is_evictable = scope == Scope::Nothing || scope.classes().contains(&entry.class());
        let deadline = entry.deadline().map(|it| it.0.saturating_add(exec.setback));
        let state = KeyState::new(is_evictable.then(|| entry.memory_usage()), deadline);
        let (name, hint) = (entry.key(), Hint::NONE);
        self.sample(
            db,
            Key {
                name,
                address,
                hint,
            },
            access(state),
            exec,
        );
    }

    #[cold]
    fn sample(&self, db: DbIndex, key: Key, access: Access, exec: &mut ExecContext) {
        let groups = self.groups.current.as_ref();
        exec.samples.push(Sample {
            hash: key.address.hash(),
            db,
            group: groups.map_or(0, |groups| groups.index_of(key.name) as u8),
            access,
        });
        if exec.samples.len() == exec.samples.inline_size() {
            self.report_samples(exec);
        }
    }

    #[inline(never)]
    fn report_samples(&self, exec: &mut ExecContext) {
        if let Some(predictor) = &self.traffic.predictor {
            predictor.take(&exec.samples, &exec.eviction, exec.steady_now());
            exec.sample_bound = predictor.bound();
        }
        exec.samples.clear();
    }
}

impl Db<'_> {
    /// Gives the curve the samples that have been gathered. This must be called after the last step.
    #[inline]
    pub fn report_samples(&mut self) {
        if !self.exec().samples.is_empty() {
            let first = self.shards()[0].id();
            let (keyspace, exec) = self.held(first);
            keyspace.report_samples(exec);
        }
    }

    /// Tells the curve of a change to whole databases, which comes after the samples so far.
    pub(super) fn tell_predictor(&mut self, tell: impl FnOnce(&Predictor)) {
        self.report_samples();
        if let Some(predictor) = &self.shards()[0].traffic.predictor {
            tell(predictor);
            let bound = predictor.bound();
            self.exec().sample_bound = bound;
        }
    }

    /// Forgets the hits, misses and evictions that were sampled, for CONFIG RESETSTAT.
    pub fn reset_samples(&mut self) {
        self.tell_predictor(Predictor::reset_counts);
        for traffic in self.shards().iter_mut().map(|shard| &mut shard.traffic) {
            let all = [
                &mut traffic.hits,
                &mut traffic.misses,
                &mut traffic.evictions,
            ];
            all.into_iter().for_each(Reservoir::clear);
        }
    }
}
