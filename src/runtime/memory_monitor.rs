//! Decides when the allocator should return its unused memory to the system.

use std::sync::atomic::Ordering::Relaxed;

use mimalloc::sys::mi_option_arena_purge_min_size;
use rustix::thread::{disable_transparent_huge_pages, transparent_huge_pages_are_disabled};

use crate::stats::Stats;

/// The fewest and the most samples between two collections. The period grows while collections free nothing.
const COLLECTION_SAMPLES: (u32, u32) = (5, 160);
const WORTH_COLLECTING: u64 = 1 << 20;

pub struct MemoryMonitor {
    huge_pages: HugePages,
    /// The peak of used memory since the last collection. `compaction` is the count of compaction slices at
    /// that collection.
    most_used: u64,
    compaction: u64,
    /// What was resident before the last collection.
    resident: u64,
    turns: u64,
    since_collection: u32,
    period: u32,
}

impl MemoryMonitor {
    pub fn new() -> Self {
        Self {
            huge_pages: HugePages {
                is_allowed: transparent_huge_pages_are_disabled() == Ok(false),
                is_on: true,
                extreme: 0,
            },
            most_used: 0,
            compaction: 0,
            resident: 0,
            turns: 0,
            since_collection: 0,
            period: COLLECTION_SAMPLES.0,
        }
    }

    /// For when resident memory must fall although the data has not shrunk.
    pub fn stop_using_huge_pages(&mut self) {
        self.huge_pages.turn(false);
    }

    /// Whether every thread should have the allocator collect. An idle server soon stops asking.
    pub fn should_collect(&mut self, stats: &Stats) -> bool {
        let used = stats.used_memory();
        let resident = stats.process.resident_bytes.get();
        let compaction = stats.of_shards(|shard| shard.compaction_slices.total());
        let turns = stats.of_workers(|worker| worker.turns.total());
        self.most_used = self.most_used.max(used);
        self.since_collection += 1;
        self.huge_pages.follow(used);
        let has_freed =
            self.most_used - used > WORTH_COLLECTING + used / 64 || compaction != self.compaction;
        let has_helped = resident + WORTH_COLLECTING < self.resident;
        if has_freed || has_helped {
            self.period = COLLECTION_SAMPLES.0;
        }
        let is_due = stats.process.is_purge_wanted.swap(false, Relaxed)
            || self.since_collection >= self.period
                && (has_freed || has_helped || turns != self.turns);
        if is_due {
            self.most_used = used;
            self.compaction = compaction;
            self.resident = resident;
            self.turns = turns;
            self.since_collection = 0;
            self.period = (2 * self.period).min(COLLECTION_SAMPLES.1);
        }
        is_due
    }
}

/// Huge pages make a large keyspace faster, but one that is mostly free cannot be given back, and the
/// kernel fills in those that are split. So they are off from when the data shrinks until it grows.
struct HugePages {
    is_allowed: bool,
    is_on: bool,
    /// The most that has been used since they were turned on, or the least since they were turned off.
    extreme: u64,
}

impl HugePages {
    fn follow(&mut self, used: u64) {
        self.extreme = if self.is_on {
            self.extreme.max(used)
        } else {
            self.extreme.min(used)
        };
        if self.extreme.abs_diff(used) > (4 << 20) + self.extreme / 8 {
            self.extreme = used;
            self.turn(!self.is_on);
        }
    }

    fn turn(&mut self, is_on: bool) {
        if self.is_allowed && std::mem::replace(&mut self.is_on, is_on) != is_on {
            _ = disable_transparent_huge_pages(!self.is_on);
            // The option is in KB, and 0 means the size of a huge page.
            mimalloc::option_set(
                mi_option_arena_purge_min_size,
                if self.is_on { 0 } else { 64 },
            );
        }
    }
}
