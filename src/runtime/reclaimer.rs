//! The thread that keeps resident memory near `maxmemory`.
//!
//! `maxmemory` limits the data, but the allocator also holds free memory, and pages that are only partly used. While
//! that takes the process well past the limit, this thread has the free memory given back at once and has the shards
//! compact their values. If writes outrun that, they are held back in short spells.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::sleep;
use std::time::{Duration, Instant};

use super::memory_monitor::MemoryMonitor;
use super::packing::PERIOD;
use super::worker::{A_MOMENT, Inboxes, WorkerMessage};
use super::{clock, system};
use crate::engine::{Engine, JobPoster};
use crate::state::{ServiceThread, StatusFlags};
use crate::store::keyspace::{Census, CompactionPurpose};

/// Resident memory may pass the limit by the first percentage before anything is done, and by the second before
/// writes are held back. [`NOISE_BYTES`] are allowed on top of both.
const MARKS: (u64, u64) = (10, 14);
const NOISE_BYTES: u64 = 6 << 20;
/// Memory is looked at often enough that writes at this rate add only about 3% of the limit in between.
const FASTEST_BYTES_PER_MILLI: u64 = 1 << 20;
const SHORTEST_PERIOD: Duration = Duration::from_millis(10);
/// While shards compact, memory is looked at this often.
const TICK: Duration = Duration::from_millis(2);
/// Writes are let through for one tick after they have been held for this many.
const HELD_TICKS: u32 = 5;
/// A pass is no longer waited for once it has stood still for this many ticks, as it does during a snapshot.
const STILL_TICKS: u32 = 25;
/// An excess is put up with once this many rounds of compaction in a row have left it. A round that held writes
/// back counts four times.
const MOST_FAILURES: u32 = 32;

pub struct Reclaimer {
    engine: Arc<Engine>,
    inboxes: Inboxes,
    poster: JobPoster,
    monitor: MemoryMonitor,
    /// What was resident before there was any data.
    idle_bytes: u64,
    /// An excess that compaction could not remove, and which is not worth another attempt.
    stubborn_bytes: u64,
    failures: u32,
}

/// How far resident memory is past `maxmemory`.
#[derive(Clone, Copy, Default)]
struct Excess {
    bytes: u64,
    limit: u64,
}

impl Excess {
    fn passes(self, percent: u64) -> bool {
        self.bytes > self.limit / 100 * percent + NOISE_BYTES
    }
}

impl Reclaimer {
    pub fn new(engine: Arc<Engine>, inboxes: Inboxes) -> Self {
        Self {
            poster: JobPoster::new(
                Arc::clone(&engine),
                ServiceThread::Reclaimer,
                clock::now_micros,
            ),
            engine,
            inboxes,
            monitor: MemoryMonitor::new(),
            idle_bytes: system::resident_bytes(),
            stubborn_bytes: 0,
            failures: 0,
        }
    }

    pub fn run(mut self) -> ! {
        let mut sampled_at = Instant::now();
        loop {
            sleep(self.period());
            if sampled_at.elapsed() >= PERIOD {
                sampled_at = Instant::now();
                if self.monitor.should_collect(&self.engine.server.stats) {
                    self.collect();
                }
            }
            if self.excess().passes(MARKS.0) {
                self.reclaim();
            }
        }
    }

    fn limit(&self) -> u64 {
        self.engine.server.config.current().data.eviction.maxmemory as u64
    }

    fn period(&self) -> Duration {
        let limit = self.limit();
        match (1..2 * self.engine.server.stats.used_memory()).contains(&limit) {
            true => Duration::from_millis(limit / 32 / FASTEST_BYTES_PER_MILLI)
                .clamp(SHORTEST_PERIOD, PERIOD),
            false => PERIOD,
        }
    }

    /// Each thread frees its own empty pages, and this one, which no client waits for, purges them.
    fn collect(&self) {
        self.inboxes.ask_all(WorkerMessage::Collect, A_MOMENT);
        mimalloc::collect(true);
    }

    /// Buffers are left out, since they have limits of their own. So is data that is being loaded.
    fn excess(&mut self) -> Excess {
        let limit = self.limit();
        let server = &self.engine.server;
        if limit == 0 || server.status.get().contains(StatusFlags::LOADING) {
            return Excess::default();
        }
        let backlog = server.replication.state().history.memory() as u64;
        let buffers = server.stats.client_bytes.load(Relaxed) + backlog;
        let expected = self.idle_bytes + buffers + limit.max(server.stats.used_memory());
        let bytes = system::resident_bytes().saturating_sub(expected);
        self.stubborn_bytes = self.stubborn_bytes.min(bytes);
        Excess {
            bytes: bytes - self.stubborn_bytes,
            limit,
        }
    }

    /// Purges, and then compacts if that was not enough.
    fn reclaim(&mut self) {
        self.monitor.stop_using_huge_pages();
        self.collect();
        let before = self.excess();
        if !before.passes(MARKS.0) {
            self.failures = 0;
            return;
        }
        let changes = self.engine.server.stats.changes();
        // Emptying a page that is nearly full takes much copying, so that waits until the need is great.
        let sparse_below = if before.passes(MARKS.1) { 14 } else { 12 };
        let census = Arc::new(Census::new(system::resident_bytes(), sparse_below));
        self.run_pass(CompactionPurpose::Count, &census);
        self.run_pass(CompactionPurpose::MoveSparse, &census);
        self.collect();
        let after = self.excess();
        // Under writes, a round may have helped although the excess has not fallen.
        let is_at_rest = self.engine.server.stats.changes() == changes;
        self.failures = match after.passes(MARKS.0) {
            false => 0,
            true if is_at_rest && after.bytes + after.limit / 100 > before.bytes => MOST_FAILURES,
            true if after.passes(MARKS.1) => self.failures + 4,
            true => self.failures + 1,
        };
        if self.failures >= MOST_FAILURES {
            self.failures = 0;
            self.stubborn_bytes += after.bytes - after.limit / 100 * MARKS.0 / 2;
        }
    }

    /// Has all shards go over their entries, and waits until they have.
    fn run_pass(&mut self, purpose: fn(Arc<Census>) -> CompactionPurpose, census: &Arc<Census>) {
        let purpose = purpose(Arc::clone(census));
        self.poster.run_job(move |_, db| {
            db.shards()
                .iter_mut()
                .for_each(|shard| shard.begin_compaction(&purpose));
        });
        let (mut slices, mut still, mut held) = (0, 0, 0);
        while Arc::strong_count(census) > 1 && still < STILL_TICKS {
            let stats = &self.engine.server.stats;
            let earlier = std::mem::replace(
                &mut slices,
                stats.of_shards(|it| it.compaction_slices.total()),
            );
            still = if slices == earlier { still + 1 } else { 0 };
            let holds = self.excess().passes(MARKS.1) && still < HELD_TICKS && held < HELD_TICKS;
            held = if holds { held + 1 } else { 0 };
            self.hold_writes(holds);
            sleep(TICK);
            mimalloc::collect(true);
        }
        self.hold_writes(false);
    }

    fn hold_writes(&self, holds: bool) {
        (self.engine.server.status).set(StatusFlags::COMPACTING, holds);
    }
}
