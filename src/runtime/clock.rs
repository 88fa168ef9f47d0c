//! The server's clock, which follows the system's clock except when that is set back. Timeouts and
//! the order of turns need a time that never goes backwards.
//!
//! After a small step back, this clock runs at half speed until the two meet. A large step is published as the
//! *setback*, which the core subtracts wherever a client sees the date, as in a key's deadline.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use crate::stats::Stats;

/// A smaller step may be only the time between two readings.
const LEAST_STEP: Duration = Duration::from_millis(50);
const LARGEST_SMOOTHED_STEP: Duration = Duration::from_secs(5);

/// How far this clock is ahead of the system's clock, in microseconds.
static LEAD: AtomicU64 = AtomicU64::new(0);
/// The system's time at the last look, in microseconds.
static LAST_SEEN: AtomicU64 = AtomicU64::new(0);
static REGULATOR: OnceLock<(Mutex<Regulator>, Arc<Stats>)> = OnceLock::new();

/// Microseconds since the Unix epoch.
#[inline]
pub fn now_micros() -> u64 {
    let time = micros(system_time());
    if time + micros(LEAST_STEP) < LAST_SEEN.load(Relaxed) {
        look();
    }
    time + LEAD.load(Relaxed)
}

/// Has [`look`] watch for steps from here on, and publish the setback in `stats`.
pub fn start_watching(stats: &Arc<Stats>) {
    REGULATOR.get_or_init(|| (Mutex::new(Regulator::new()), Arc::clone(stats)));
}

/// Notices steps of the system's clock. It is meant to be called ten times a second.
#[cold]
pub fn look() {
    let Some((regulator, stats)) = REGULATOR.get() else {
        return;
    };
    let mut regulator = regulator.lock().expect("a panic aborts the process");
    let time = system_time();
    let now = Instant::now();
    // A reading that was interrupted would look like a step.
    if system_time().abs_diff(time) < LEAST_STEP / 2 {
        let elapsed = now - std::mem::replace(&mut regulator.looked_at, now);
        let step = regulator.advance(time, elapsed);
        LEAD.store(micros(regulator.smoothed + regulator.setback), Relaxed);
        let setback = regulator.setback.as_millis() as u64;
        stats.process.clock_setback.set(setback);
        LAST_SEEN.store(micros(time), Relaxed);
        let is_smoothed = !regulator.smoothed.is_zero();
        drop(regulator);
        match is_smoothed {
            _ if step < LEAST_STEP => {}
            true => tracing::warn!(
                "The clock has been set back by {step:.1?}, so time passes at half speed until it has caught up"
            ),
            false => {
                tracing::warn!("The clock has been set back by {step:.1?}, and deadlines follow it")
            }
        }
    }
}

#[inline]
fn system_time() -> Duration {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default()
}

#[inline]
fn micros(time: Duration) -> u64 {
    time.as_secs() * 1_000_000 + u64::from(time.subsec_micros())
}

struct Regulator {
    looked_at: Instant,
    /// The system's time at the last look.
    time: Duration,
    /// The part of the lead that is being worked off at half speed.
    smoothed: Duration,
    /// The part of the lead that is permanent.
    setback: Duration,
}

impl Regulator {
    fn new() -> Self {
        Self {
            looked_at: Instant::now(),
            time: system_time(),
            smoothed: Duration::ZERO,
            setback: Duration::ZERO,
        }
    }

    /// Takes the system's time after `elapsed` has really passed. Returns how far it has been set back.
    fn advance(&mut self, time: Duration, elapsed: Duration) -> Duration {
        let before = std::mem::replace(&mut self.time, time);
        let back = (before + elapsed).saturating_sub(time);
        let forward = time.saturating_sub(before + elapsed);
        if self.smoothed + back > LARGEST_SMOOTHED_STEP {
            self.setback += std::mem::take(&mut self.smoothed) + back;
        } else {
            self.smoothed = (before + self.smoothed + elapsed / 2).saturating_sub(time);
        }
        // A clock that is put right again must not make every timeout run out.
        if forward > LARGEST_SMOOTHED_STEP {
            self.setback = self.setback.saturating_sub(forward);
        }
        back
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The server's time and the date that clients see, for a system's clock that starts at 5,000
    /// seconds and is read every two.
    fn seconds_shown<const N: usize>(readings: [u64; N]) -> [(u64, u64); N] {
        let mut regulator = Regulator::new();
        regulator.time = Duration::from_secs(5000);
        readings.map(Duration::from_secs).map(|time| {
            regulator.advance(time, Duration::from_secs(2));
            let date = time + regulator.smoothed;
            ((date + regulator.setback).as_secs(), date.as_secs())
        })
    }

    #[test]
    fn after_a_small_step_back_time_goes_on_at_half_speed_until_the_clock_is_level() {
        let shown = seconds_shown([5002, 5000, 5002, 5004, 5006, 5008, 6000]);
        let expected = [5002, 5003, 5004, 5005, 5006, 5008, 6000];
        assert_eq!(shown, expected.map(|time| (time, time)));
    }

    #[test]
    fn the_date_follows_a_large_step_back_while_time_goes_on() {
        let shown = seconds_shown([1402, 1404, 5006]);
        assert_eq!(shown, [(5002, 1402), (5004, 1404), (5006, 5006)]);
    }

    #[test]
    fn small_steps_that_add_up_are_followed_too() {
        assert_eq!(seconds_shown([4998, 4996]), [(5001, 5001), (5003, 4996)]);
    }
}
