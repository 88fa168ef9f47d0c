//! The run's clock: how long it lasts, the pace of each thread, and the deadlines that keys get.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};
use std::{iter, thread};

use fastrand::Rng;

const HOUR_MILLIS: u64 = 3_600_000;

pub struct Run {
    pub length: Duration,
    start: Instant,
    /// In Unix milliseconds. No deadline falls for a long while after it, so the data then stands still.
    end: u64,
    has_failed: AtomicBool,
}

fn unix_millis() -> u64 {
    let elapsed = SystemTime::now().duration_since(UNIX_EPOCH);
    elapsed.unwrap().as_millis() as u64
}

/// After a run of this length, so that only eviction removes the key.
pub fn far_deadline(length: Duration, rng: &mut Rng) -> u64 {
    unix_millis() + length.as_millis() as u64 + rng.u64(HOUR_MILLIS..2 * HOUR_MILLIS)
}

impl Run {
    pub fn starting_now(length: Duration) -> Self {
        Self {
            length,
            end: unix_millis() + length.as_millis() as u64,
            start: Instant::now(),
            has_failed: AtomicBool::new(false),
        }
    }

    fn elapsed(&self) -> Duration {
        self.start.elapsed()
    }

    /// Counts at a fixed rate until the run ends or fails.
    pub fn ticks(&self, per_second: u32) -> impl Iterator<Item = usize> {
        self.ticks_every(Duration::from_secs(1) / per_second)
    }

    /// A thread that falls behind catches up, by no more than a second.
    pub fn ticks_every(&self, interval: Duration) -> impl Iterator<Item = usize> {
        let mut due = Duration::ZERO;
        let wait = move || {
            thread::sleep(due.min(self.length).saturating_sub(self.elapsed()));
            due = due.max(self.elapsed().saturating_sub(Duration::from_secs(1))) + interval;
            (self.elapsed() < self.length && !self.has_failed.load(Relaxed)).then_some(())
        };
        iter::from_fn(wait).enumerate().map(|(tick, ())| tick)
    }

    /// Runs one thread's work. If that panics, the other threads' ticks end.
    pub fn watch<T>(&self, work: impl FnOnce() -> T) -> T {
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        outcome.unwrap_or_else(|panic| {
            self.has_failed.store(true, Relaxed);
            std::panic::resume_unwind(panic)
        })
    }

    /// From a millisecond to a minute ahead, and within the run.
    pub fn near_deadline(&self, rng: &mut Rng) -> u64 {
        let longest = rng.choice([20, 1000, 5000, 60_000]).unwrap();
        self.end.min(unix_millis() + rng.u64(1..=longest))
    }

    pub fn any_deadline(&self, rng: &mut Rng) -> u64 {
        match rng.bool() {
            true => self.near_deadline(rng),
            false => far_deadline(self.length, rng),
        }
    }
}
