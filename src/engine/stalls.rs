//! Finds the shards that a slow command is holding.
//!
//! A thread notes here when it begins a lane with a command that may be slow, and counts the commands that it
//! finishes. The watchdog looks every few milliseconds, and a lane that it finds making no progress is a *stall*.
//! Sessions then hold back the commands that need those shards, so that these keep no other shard, and no place in
//! the log, waiting behind them.

use crossbeam_utils::CachePadded;

use super::Engine;
use crate::primitives::sync::{Mutex, lock};
use crate::state::{ServiceThread, StatusFlags};
use crate::stats::Counter;
use crate::store::keyspace::ShardSet;

/// A lane is a stall once the watchdog has seen one of its commands, or the whole lane, run for this many
/// microseconds.
const SLOW_COMMAND: u64 = 7000;
const SLOW_LANE: u64 = 100_000;

struct SlowLane {
    shards: ShardSet,
    /// When the watchdog first saw the lane.
    seen_at: Option<u64>,
    /// The thread's count of commands when the watchdog last saw it change, and when that was.
    progress: Option<(u64, u64)>,
    is_stall: bool,
}

impl SlowLane {
    fn is_late(&mut self, commands: u64, now: u64) -> bool {
        self.progress.take_if(|(earlier, _)| *earlier != commands);
        let (_, command_seen_at) = *self.progress.get_or_insert((commands, now));
        now.saturating_sub(command_seen_at) >= SLOW_COMMAND
            || now.saturating_sub(*self.seen_at.get_or_insert(now)) >= SLOW_LANE
    }
}

#[derive(Default)]
struct Runner {
    /// The lane that the thread is running, if that may be slow.
    lane: Mutex<Option<SlowLane>>,
    commands: Counter,
}

pub struct Stalls {
    /// One for each poster's thread.
    runners: Box<[CachePadded<Runner>]>,
    stalled: Mutex<ShardSet>,
}

/// What the watchdog has found.
#[derive(Default)]
pub struct Survey {
    /// Some thread is running a lane that may be slow.
    pub has_slow_lane: bool,
    /// The posters whose threads are in a stall.
    pub stuck: Vec<usize>,
}

impl Stalls {
    pub fn new(posters: usize) -> Self {
        Self {
            runners: (0..posters).map(|_| CachePadded::default()).collect(),
            stalled: Mutex::default(),
        }
    }
}

impl Engine {
    pub(super) fn begin_slow_lane(&self, poster: usize, shards: ShardSet) {
        *lock(&self.stalls.runners[poster].lane) = Some(SlowLane {
            shards,
            seen_at: None,
            progress: None,
            is_stall: false,
        });
        let watchdog =
            self.wakeup(self.server.stats.workers.len() + ServiceThread::Watchdog as usize);
        if !watchdog.is_pending() {
            watchdog.wake();
        }
    }

    /// Notes that a command which may be slow has ended, and is not in a transaction that goes on.
    #[inline]
    pub(super) fn note_progress(&self, poster: usize) {
        self.stalls.runners[poster].commands.add(1);
    }

    pub(super) fn end_slow_lane(&self, poster: usize) {
        let lane = lock(&self.stalls.runners[poster].lane).take();
        if let Some(lane) = lane.filter(|lane| lane.is_stall) {
            self.change_stalled(|stalled| *stalled = *stalled - lane.shards);
        }
    }

    /// Looks at what each thread is running.
    pub fn survey_stalls(&self, now_micros: u64) -> Survey {
        let mut survey = Survey::default();
        for (poster, runner) in self.stalls.runners.iter().enumerate() {
            if let Some(lane) = &mut *lock(&runner.lane) {
                survey.has_slow_lane = true;
                if !lane.is_stall && lane.is_late(runner.commands.total(), now_micros) {
                    lane.is_stall = true;
                    self.change_stalled(|stalled| *stalled |= lane.shards);
                    self.server.stats.process.stalls.add(1);
                }
                survey.stuck.extend(lane.is_stall.then_some(poster));
            }
        }
        survey
    }

    /// The shards that stalls are holding, if there are any.
    #[inline]
    pub fn stalled_shards(&self) -> Option<ShardSet> {
        let is_stalled = self.server.status.get().contains(StatusFlags::STALLED);
        is_stalled.then(|| *lock(&self.stalls.stalled))
    }

    fn change_stalled(&self, change: impl FnOnce(&mut ShardSet)) {
        let mut stalled = lock(&self.stalls.stalled);
        change(&mut stalled);
        (self.server.status).set(StatusFlags::STALLED, !stalled.is_empty());
    }
}
