//! HOTKEYS's tracking: the keys that take the most time, and the most traffic. A command's cost is
//! shared equally among its keys.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use ahash::RandomState;
use smallvec::SmallVec;

use super::ranking::Ranking;
use super::{Call, Observation};
use crate::catalog::KeyUse;
use crate::primitives::sync::{Mutex, MutexGuard, lock};
use crate::primitives::time::Millis;
use crate::store::keyspace::SlotSet;

/// The process's running totals at one time.
#[derive(Clone, Copy)]
pub struct Reading {
    pub at: Millis,
    pub user_micros: u64,
    pub system_micros: u64,
    pub traffic_bytes: u64,
}

impl Reading {
    pub fn of(observation: &Observation) -> Self {
        let stats = observation.stats;
        Self {
            at: observation.now(),
            user_micros: stats.process.user_micros.get(),
            system_micros: stats.process.system_micros.get(),
            traffic_bytes: stats
                .of_workers(|worker| worker.input_bytes.total() + worker.output_bytes.total()),
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub nanos: u64,
    pub bytes: u64,
}

/// One session of tracking.
pub struct HotKeySession {
    /// Ranked by nanoseconds.
    pub by_time: Option<Ranking>,
    pub by_traffic: Option<Ranking>,
    /// How many keys to report.
    pub count: usize,
    /// One command in this many is ranked.
    pub sample_ratio: u32,
    pub deadline: Millis,
    /// If set, only the commands on these slots are ranked.
    pub slots: Option<SlotSet>,
    /// The totals of all commands, of those on the chosen slots, and of those that were ranked.
    pub all: Totals,
    pub selected: Totals,
    pub sampled: Totals,
    pub start: Reading,
    pub end: Option<Reading>,
}

#[derive(Default)]
pub struct HotKeys {
    tracking: Mutex<Option<HotKeySession>>,
    /// Changed only with `tracking` locked.
    is_active: AtomicBool,
    hasher: RandomState,
}

impl HotKeys {
    #[inline]
    pub fn is_active(&self) -> bool {
        self.is_active.load(Relaxed)
    }

    /// The latest session. If its time is up, it is ended first.
    pub fn tracking(&self, observation: &Observation) -> MutexGuard<'_, Option<HotKeySession>> {
        let mut latest = lock(&self.tracking);
        if let Some(tracking) = latest
            .as_mut()
            .filter(|tracking| tracking.deadline <= observation.now())
        {
            self.end(tracking, observation);
        }
        latest
    }

    /// Replaces the latest session, unless it is still running. Returns whether it was replaced.
    pub fn replace(&self, observation: &Observation, next: Option<HotKeySession>) -> bool {
        let mut latest = self.tracking(observation);
        let is_free = !self.is_active();
        if is_free {
            self.is_active.store(next.is_some(), Relaxed);
            *latest = next;
        }
        is_free
    }

    /// Returns whether a session was running.
    pub fn stop(&self, observation: &Observation) -> bool {
        self.tracking(observation)
            .as_mut()
            .is_some_and(|tracking| self.end(tracking, observation))
    }

    fn end(&self, tracking: &mut HotKeySession, observation: &Observation) -> bool {
        let at = observation.now().min(tracking.deadline);
        tracking.end.get_or_insert_with(|| Reading {
            at,
            ..Reading::of(observation)
        });
        self.is_active.swap(false, Relaxed)
    }

    pub(super) fn show(&self, observation: &Observation, call: &Call) {
        if !self.is_active() {
            return;
        }
        let bytes = call.request_size() + call.reply_size();
        let mut keys = SmallVec::<[_; 4]>::new();
        call.command.for_each_key(&call.args, |at, usage| {
            if !usage.contains(KeyUse::NOT_KEY) {
                keys.push((call.args.get(at), self.hasher.hash_one(call.args.get(at))));
            }
        });
        let mut latest = self.tracking(observation);
        let Some(tracking) = latest.as_mut().filter(|tracking| tracking.end.is_none()) else {
            return;
        };
        let is_selected = (tracking.slots.as_ref())
            .is_none_or(|slots| keys.first().is_some_and(|(key, _)| slots.has_key(key)));
        let is_sampled = is_selected && fastrand::u32(..tracking.sample_ratio) == 0;
        let totals = [
            &mut tracking.all,
            &mut tracking.selected,
            &mut tracking.sampled,
        ];
        for totals in totals
            .into_iter()
            .take(1 + usize::from(is_selected) + usize::from(is_sampled))
        {
            totals.nanos += call.nanos;
            totals.bytes += bytes;
        }
        if !is_sampled {
            return;
        }
        for (ranking, cost) in [
            (&mut tracking.by_time, call.nanos),
            (&mut tracking.by_traffic, bytes),
        ] {
            if let Some(ranking) = ranking {
                keys.iter()
                    .for_each(|&(key, hash)| ranking.add(key, hash, cost / keys.len() as u64));
            }
        }
    }
}
