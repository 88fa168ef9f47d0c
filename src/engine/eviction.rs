//! Adds eviction and compression steps to a turn, and chooses the shards that they run on.

use fastrand::Rng;

use super::grant::LARGEST_QUANTUM;
use super::step::StepKind;
use super::{Engine, Plan};
use crate::primitives::time::Millis;
use crate::stats::ShardStats;
use crate::store::compression::Mode;
use crate::store::keyspace::{Budgets, Headroom, Limit, Quota, Settings, ShardId};

/// The chance that a shard is chosen for eviction goes by this power of how cold its keys are. A shard with
/// less than `LEAST_COLDNESS` of the coldest shard's coldness is never chosen.
const PREFERENCE: i32 = 8;
const LEAST_COLDNESS: f32 = 0.6;
/// Evictions between two requests for a fresh sample.
const SAMPLING_PERIOD: usize = 4;
/// A shard with this many values waiting to be compressed is asked to make room before any other is.
const NOTABLE_BACKLOG: u64 = 32;
/// A worker is saturated if its turns serve this many connections on average.
const SATURATING_CROWD: usize = 8;

pub struct EvictionPlanner {
    /// Whether this turn has a step that compresses values for a write that does not fit.
    is_compressing: bool,
    /// A moving average of the connections in each turn, in sixteenths.
    crowd: usize,
    next_sampled: usize,
    rng: Rng,
}

impl Default for EvictionPlanner {
    fn default() -> Self {
        Self {
            is_compressing: false,
            crowd: 0,
            next_sampled: 0,
            rng: Rng::with_seed(0),
        }
    }
}

/// A limit that memory is over and that eviction can bring it back to, with the bytes to be evicted.
#[inline]
pub(super) fn debt(engine: &Engine, settings: &Settings) -> Option<(Limit, i64)> {
    let (stats, eviction) = (&engine.server.stats, &settings.eviction);
    let of_group =
        (stats.groups.budgeted()).and_then(|it| Budgets::new(&it, eviction).deepest_debt());
    let of_server = || eviction.evicts().then(|| eviction.headroom(stats).debt());
    match of_group {
        Some((group, bytes)) => Some((Limit::Ceiling(group), bytes)),
        None => Some((Limit::Maxmemory, of_server().filter(|&bytes| bytes > 0)?)),
    }
}

impl EvictionPlanner {
    pub(super) fn end_turn(&mut self) {
        self.is_compressing = false;
    }

    /// Notes how many connections a turn serves. They come in crowds only if they have to wait for the worker.
    #[inline]
    pub fn note_connections(&mut self, count: usize, engine: &Engine, now: Millis) {
        self.crowd = self.crowd - self.crowd.div_ceil(16) + count.min(2 * SATURATING_CROWD);
        if self.is_saturated() {
            engine.server.dictionaries.note_saturation(now);
        }
    }

    fn is_saturated(&self) -> bool {
        self.crowd >= 16 * SATURATING_CROWD
    }

    /// Picks a shard to evict from at random, weighted by how much it could evict and how cold that is. Shards
    /// publish no coldness for one group's keys, so for a ceiling they count as equally cold.
    fn choose_shard(&mut self, limit: Limit, engine: &Engine, settings: &Settings) -> ShardId {
        let (stats, eviction) = (&engine.server.stats, &settings.eviction);
        let groups = stats.groups.budgeted();
        let budgets = groups.as_ref().map(|it| Budgets::new(it, eviction));
        let stalled = engine.stalled_shards().unwrap_or_default();
        let coldness = |index: usize| match limit {
            Limit::Maxmemory => f32::from_bits(stats.shards[index].coldness.get() as u32),
            Limit::Ceiling(_) => 0.0,
        };
        let bytes = |index: usize| match limit {
            Limit::Maxmemory => (eviction.policy.0.bytes_on(&stats.shards[index]))
                .saturating_sub(budgets.map_or(0, |it| it.protected_bytes_on(index))),
            Limit::Ceiling(group) => budgets.map_or(0, |it| it.evictable_bytes_on(group, index)),
        };
        let eligible = (0..stats.shards.len())
            .filter(|&index| bytes(index) > 0 && !stalled.contains(ShardId(index as u16)));
        let coldest = eligible.clone().map(coldness).fold(0.0, f32::max);
        let mut chosen = 0;
        let mut total = 0.0;
        for index in eligible {
            let relative = if coldest > 0.0 {
                coldness(index) / coldest
            } else {
                1.0
            };
            if relative < LEAST_COLDNESS {
                continue;
            }
            let weight = bytes(index) as f32 * relative.powi(PREFERENCE);
            total += weight;
            if self.rng.f32() * total < weight {
                chosen = index;
            }
        }
        ShardId(chosen as u16)
    }

    /// Adds a step that compresses some values, unless the turn has one. Says whether any are left to compress.
    pub(super) fn add_compression(
        &mut self,
        plan: &mut Plan,
        engine: &Engine,
        settings: &Settings,
    ) -> bool {
        let left = |shard: &ShardStats| {
            shard.compression.waiting_values.get() + shard.compression.hot_values.get()
        };
        let Some((shard, 1..)) = most_to_compress(engine, settings, left) else {
            return false;
        };
        if !std::mem::replace(&mut self.is_compressing, true) {
            plan.add_background_step(StepKind::Compress, shard);
        }
        true
    }

    /// Adds a slice of eviction, for memory that is already over a limit.
    pub(super) fn add_slice(&mut self, plan: &mut Plan, engine: &Engine, settings: &Settings) {
        let (limit, debt) = debt(engine, settings).unwrap_or((Limit::Maxmemory, 0));
        let bytes = (debt / engine.router.shards() as i64).max(LARGEST_QUANTUM) as usize;
        self.add_step(plan, (limit, Quota::Slice { bytes }), engine, settings);
    }

    /// Adds steps that free `quantum` bytes and some of the debt, for a command of `bytes`. A large amount is
    /// spread over the shards.
    pub(super) fn evict_ahead(
        &mut self,
        plan: &mut Plan,
        (limit, room): (Limit, Headroom),
        (quantum, bytes): (i64, i64),
        engine: &Engine,
        settings: &Settings,
    ) {
        let parts = (quantum / LARGEST_QUANTUM).clamp(1, 2 * engine.router.shards() as i64);
        let quota = Quota::Ahead {
            bytes: ((quantum + room.debt().min(2 * quantum)) / parts) as usize,
            coming: quantum.max(bytes) as usize,
        };
        (0..parts).for_each(|_| self.add_step(plan, (limit, quota), engine, settings));
    }

    /// Adds one eviction step. A shard that is never chosen would keep its old coldness, so now and then one
    /// shard after another is asked for a fresh sample.
    fn add_step(
        &mut self,
        plan: &mut Plan,
        (limit, quota): (Limit, Quota),
        engine: &Engine,
        settings: &Settings,
    ) {
        let waiting = |shard: &ShardStats| shard.compression.waiting_values.get();
        let chosen = match most_to_compress(engine, settings, waiting) {
            Some((shard, NOTABLE_BACKLOG..))
                if limit == Limit::Maxmemory && !self.is_saturated() =>
            {
                shard
            }
            _ => self.choose_shard(limit, engine, settings),
        };
        plan.add_background_step(StepKind::Evict(limit, quota), chosen);
        if limit != Limit::Maxmemory {
            return;
        }
        self.next_sampled += 1;
        let round = self.next_sampled;
        let shards = engine.router.shards();
        let sampled = ShardId((round / SAMPLING_PERIOD % shards) as u16);
        if round.is_multiple_of(SAMPLING_PERIOD)
            && sampled != chosen
            && engine.stalled_shards().is_none()
        {
            plan.add_background_step(StepKind::Evict(limit, Quota::Sample), sampled);
        }
    }
}

/// The shard that has the most values to compress by this count, and that count. Stalled shards are left out.
fn most_to_compress(
    engine: &Engine,
    settings: &Settings,
    count: impl Fn(&ShardStats) -> u64,
) -> Option<(ShardId, u64)> {
    if settings.compression.mode == Mode::No {
        return None;
    }
    let stalled = engine.stalled_shards().unwrap_or_default();
    let shards = (0..).map(ShardId).zip(&engine.server.stats.shards);
    let free = shards.filter(|(id, _)| !stalled.contains(*id));
    let counts = free.map(|(id, shard)| (id, count(shard)));
    counts.max_by_key(|&(_, count)| count)
}
