//! Gives background work a fair share of time.
//!
//! A worker posts one slice of it after each turn, which is enough while turns are brief. A lane that
//! runs long leaves a debt instead, and the worker's next background step goes on until that is paid.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;

use super::{Engine, Turn};
use crate::stats::Stopwatch;
use crate::store::keyspace::{Keyspace, Unfinished};

/// Commands get this many times as long as background work does.
const COMMANDS_SHARE: u64 = 3;
/// About what one slice takes.
const SLICE_NANOS: u64 = 100_000;

/// The nanoseconds that one worker's background work is owed.
#[derive(Default)]
pub struct OwedTime(AtomicU64);

impl OwedTime {
    /// Runs one slice, and then more until the debt is paid or the work is done.
    pub fn spend(&self, mut slice: impl FnMut() -> Unfinished) {
        let mut left = self.0.swap(0, Relaxed);
        let mut stopwatch = Stopwatch::start();
        loop {
            let unfinished = slice();
            left = left.saturating_sub(stopwatch.lap());
            match unfinished {
                _ if left == 0 => return,
                Unfinished::Nothing => return,
                Unfinished::Work => {}
                Unfinished::WaitForDisk => std::thread::yield_now(),
            }
        }
    }
}

impl Engine {
    /// Notes that commands have held these shards for `nanos`, and so have kept their background work
    /// waiting.
    #[inline]
    pub(super) fn owe_background(&self, turn: &Turn, nanos: u64, shards: &mut [Box<Keyspace>]) {
        if nanos > COMMANDS_SHARE * SLICE_NANOS && turn.clock.is_some() {
            self.owe_homes(turn, nanos / COMMANDS_SHARE, shards);
        }
    }

    /// Only shards that have work waiting are owed time. Otherwise new work would begin with a long stall.
    #[cold]
    fn owe_homes(&self, turn: &Turn, nanos: u64, shards: &mut [Box<Keyspace>]) {
        let eviction = &turn.config.data.eviction;
        let now = turn.read_clock() / 1000;
        let is_evicting = eviction.evicts() && eviction.headroom(&self.server.stats).debt() > 0;
        let mut homes = SmallVec::<[usize; 16]>::new();
        for keyspace in shards {
            let home = self.shards[keyspace.id().index()].home;
            if !homes.contains(&home) && (is_evicting || keyspace.publish() <= now + 1) {
                homes.push(home);
                self.posters[home].owed.0.fetch_add(nanos, Relaxed);
            }
        }
    }
}
