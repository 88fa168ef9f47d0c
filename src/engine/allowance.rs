//! Decides whether a command fits in memory, before it is posted. The decision is for the whole command, and
//! rests on the shards' published use and on the commands that are in flight. Under a policy that evicts,
//! eviction steps are posted ahead of the command. A command is refused only once nothing is left to compress.

use std::sync::atomic::Ordering::Relaxed;

use fastrand::Rng;

use super::step::StepKind;
use super::{Engine, Plan};
use crate::primitives::time::Millis;
use crate::stats::ShardStats;
use crate::store::compression::Mode;
use crate::store::keyspace::{Eviction, Quota, Settings, ShardId};

/// Commands draw on a grant of up to this size, so that the shards' statistics are seldom read. A larger
/// command is added to the bytes in flight, where other workers see it.
const GRANT: i64 = 64 * 1024;
/// One eviction step frees `maxmemory` divided by this, but no more than the largest quantum, which takes 50
/// µs.
const QUANTA: i64 = 512;
const LARGEST_QUANTUM: i64 = 16 * 1024;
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

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Admission {
    Granted,
    /// The command may fit once the commands in flight have run, and their real size is known.
    Later,
    Refused,
}

pub struct Allowance {
    /// What is left of the grant.
    left: i64,
    /// The bytes that this turn has been granted, has posted eviction for, and has added to the bytes in
    /// flight.
    granted: i64,
    evicting: i64,
    declared: i64,
    /// Whether this turn has a step that compresses values for a write that does not fit.
    is_compressing: bool,
    /// A moving average of the connections in each turn, in sixteenths.
    crowd: usize,
    next_sampled: usize,
    rng: Rng,
}

impl Default for Allowance {
    fn default() -> Self {
        Self {
            left: 0,
            granted: 0,
            evicting: 0,
            declared: 0,
            is_compressing: false,
            crowd: 0,
            next_sampled: 0,
            rng: Rng::with_seed(0),
        }
    }
}

impl Allowance {
    /// Without `maxmemory` the limit has a safety margin, so a grant may be kept for the next turn.
    pub(super) fn end_turn(&mut self, engine: &Engine, eviction: &Eviction) {
        if self.declared > 0 {
            engine.bytes_in_flight.fetch_sub(self.declared, Relaxed);
        }
        if eviction.maxmemory > 0 {
            self.left = 0;
        }
        self.granted = self.left;
        self.evicting = 0;
        self.declared = 0;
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

    pub(super) fn revoke(&mut self) {
        self.granted -= std::mem::take(&mut self.left);
    }

    /// Picks a shard to evict from at random, weighted by how much it could evict and how cold that is.
    fn choose_shard(&mut self, engine: &Engine, eviction: &Eviction) -> ShardId {
        let stats = &engine.server.stats;
        let stalled = engine.stalled_shards().unwrap_or_default();
        let coldness = |index: usize| f32::from_bits(stats.shards[index].coldness.get() as u32);
        let bytes = |index: usize| eviction.policy.0.bytes_on(&stats.shards[index]) as f32;
        let eligible = (0..stats.shards.len())
            .filter(|&index| bytes(index) > 0.0 && !stalled.contains(ShardId(index as u16)));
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
            let weight = bytes(index) * relative.powi(PREFERENCE);
            total += weight;
            if self.rng.f32() * total < weight {
                chosen = index;
            }
        }
        ShardId(chosen as u16)
    }

    /// Takes a command's size from the grant, and says whether there was enough.
    #[inline(always)]
    pub fn draw(&mut self, bytes: usize) -> bool {
        let fits = bytes as i64 <= self.left;
        self.left -= if fits { bytes as i64 } else { 0 };
        fits
    }

    /// Decides on a command of this size that may use more memory. Any eviction steps are added to the plan,
    /// so the command's own steps must be added next.
    pub fn admit(
        &mut self,
        plan: &mut Plan,
        bytes: usize,
        engine: &Engine,
        settings: &Settings,
    ) -> Admission {
        if self.draw(bytes) {
            return Admission::Granted;
        }
        self.revoke();
        let eviction = &settings.eviction;
        let room = eviction.headroom(&engine.server.stats);
        (engine.server.dictionaries).observe(&settings.compression, room.used(), room.limit);
        let bytes = bytes as i64;
        let in_flight = self.granted + engine.bytes_in_flight.load(Relaxed) - self.declared;
        if bytes > room.most || engine.has_full_shard() {
            let could_fit = bytes < room.limit as i64 && !engine.has_full_shard();
            // An earlier command of this turn may free memory.
            return if (could_fit && self.add_compression(plan, engine, settings))
                || plan.has_work_for_shards()
            {
                Admission::Later
            } else {
                Admission::Refused
            };
        }
        if bytes + in_flight > room.most {
            return Admission::Later;
        }
        let mut spare = room.most - in_flight - bytes;
        if eviction.evicts() {
            let mut free = room.free.max(0) + self.evicting - self.granted - bytes;
            if free < 0 {
                let quantum = (eviction.maxmemory as i64 / QUANTA)
                    .min(LARGEST_QUANTUM)
                    .max(-free);
                self.evict_ahead(
                    plan,
                    quantum,
                    room.debt().min(2 * quantum),
                    quantum.max(bytes),
                    engine,
                    settings,
                );
                self.evicting += quantum;
                free += quantum;
            }
            spare = spare.min(free);
        }
        if bytes > GRANT {
            engine.bytes_in_flight.fetch_add(bytes, Relaxed);
            self.declared += bytes;
        }
        self.left = spare.min(GRANT);
        self.granted += bytes + self.left;
        Admission::Granted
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

    /// Adds a slice of eviction, for memory that is already over the limit.
    pub(super) fn add_eviction_slice(
        &mut self,
        plan: &mut Plan,
        engine: &Engine,
        settings: &Settings,
    ) {
        let stats = &engine.server.stats;
        let share = settings.eviction.headroom(stats).debt() / stats.shards.len() as i64;
        let bytes = share.max(LARGEST_QUANTUM) as usize;
        self.add_eviction(plan, Quota::Slice { bytes }, engine, settings);
    }

    /// Adds steps that free `quantum` bytes and some of the debt. A large amount is spread over the shards.
    fn evict_ahead(
        &mut self,
        plan: &mut Plan,
        quantum: i64,
        debt: i64,
        coming: i64,
        engine: &Engine,
        settings: &Settings,
    ) {
        let stats = &engine.server.stats;
        let parts = (quantum / LARGEST_QUANTUM).clamp(1, 2 * stats.shards.len() as i64);
        let quota = Quota::Ahead {
            bytes: ((quantum + debt) / parts) as usize,
            coming: coming as usize,
        };
        (0..parts).for_each(|_| self.add_eviction(plan, quota, engine, settings));
    }

    /// Adds one eviction step. A shard that is never chosen would keep its old coldness, so now and then one
    /// shard after another is asked for a fresh sample.
    fn add_eviction(
        &mut self,
        plan: &mut Plan,
        quota: Quota,
        engine: &Engine,
        settings: &Settings,
    ) {
        let waiting = |shard: &ShardStats| shard.compression.waiting_values.get();
        let chosen = match most_to_compress(engine, settings, waiting) {
            Some((shard, NOTABLE_BACKLOG..)) if !self.is_saturated() => shard,
            _ => self.choose_shard(engine, &settings.eviction),
        };
        plan.add_background_step(StepKind::Evict(quota), chosen);
        self.next_sampled += 1;
        let round = self.next_sampled;
        let shards = engine.router.shards();
        let sampled = ShardId((round / SAMPLING_PERIOD % shards) as u16);
        if round.is_multiple_of(SAMPLING_PERIOD)
            && sampled != chosen
            && engine.stalled_shards().is_none()
        {
            plan.add_background_step(StepKind::Evict(Quota::Sample), sampled);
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
