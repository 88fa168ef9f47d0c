//! Finds the shards that a slow command is holding.
//!
//! A thread notes here when it begins a lane with a command that may be slow. The watchdog looks every few
//! milliseconds, and a lane that it sees several times is a *stall*. Sessions then hold back the commands that need
//! those shards, so that these keep no other shard, and no place in the log, waiting behind them.

use crossbeam_utils::CachePadded;

use super::Engine;
use crate::primitives::sync::{Mutex, lock};
use crate::state::{ServiceThread, StatusFlags};
use crate::store::keyspace::ShardSet;

/// A lane is a stall once the watchdog has seen it this many times.
const SIGHTINGS: u32 = 3;

struct SlowLane {
    shards: ShardSet,
    sightings: u32,
}

pub struct Stalls {
    /// The lane that each poster's thread is running, if that may be slow.
    lanes: Box<[CachePadded<Mutex<Option<SlowLane>>>]>,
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
            lanes: (0..posters).map(|_| CachePadded::default()).collect(),
            stalled: Mutex::default(),
        }
    }
}

impl Engine {
    pub(super) fn begin_slow_lane(&self, poster: usize, shards: ShardSet) {
        *lock(&self.stalls.lanes[poster]) = Some(SlowLane {
            shards,
            sightings: 0,
        });
        let watchdog =
            self.wakeup(self.server.stats.workers.len() + ServiceThread::Watchdog as usize);
        if !watchdog.is_pending() {
            watchdog.wake();
        }
    }

    pub(super) fn end_slow_lane(&self, poster: usize) {
        let lane = lock(&self.stalls.lanes[poster]).take();
        if let Some(lane) = lane.filter(|lane| lane.sightings >= SIGHTINGS) {
            self.change_stalled(|stalled| *stalled = *stalled - lane.shards);
        }
    }

    /// Looks at what each thread is running.
    pub fn survey_stalls(&self) -> Survey {
        let mut survey = Survey::default();
        for (poster, lane) in self.stalls.lanes.iter().enumerate() {
            if let Some(lane) = &mut *lock(lane) {
                survey.has_slow_lane = true;
                lane.sightings = lane.sightings.saturating_add(1);
                if lane.sightings == SIGHTINGS {
                    self.change_stalled(|stalled| *stalled |= lane.shards);
                    self.server.stats.process.stalls.add(1);
                }
                survey
                    .stuck
                    .extend((lane.sightings >= SIGHTINGS).then_some(poster));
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
