//! The wall clock, in the form that the core takes. The core's time never goes back, so it would stand
//! still after the clock was set back. This one goes on instead, at half speed until the two meet.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

/// A smaller step may be only the time between two readings.
const LEAST_STEP: Duration = Duration::from_millis(50);

/// How far it is ahead of the system's, in microseconds.
static LEAD: AtomicU64 = AtomicU64::new(0);

/// Microseconds since the Unix epoch.
#[inline]
pub fn now_micros() -> u64 {
    let time = system_time();
    time.as_secs() * 1_000_000 + u64::from(time.subsec_micros()) + LEAD.load(Relaxed)
}

#[inline]
fn system_time() -> Duration {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default()
}

/// Notices steps of the system's clock.
pub struct Regulator {
    looked_at: Instant,
    time: Duration,
    lead: Duration,
}

impl Regulator {
    pub fn new() -> Self {
        Self {
            looked_at: Instant::now(),
            time: system_time(),
            lead: Duration::ZERO,
        }
    }

    /// It is meant to be called ten times a second.
    pub fn look(&mut self) {
        let (time, now) = (system_time(), Instant::now());
        // A reading that was interrupted would look like a step.
        if system_time().abs_diff(time) < LEAST_STEP / 2 {
            let elapsed = now - std::mem::replace(&mut self.looked_at, now);
            self.advance(time, elapsed);
            LEAD.store(self.lead.as_micros() as u64, Relaxed);
        }
    }

    fn advance(&mut self, time: Duration, elapsed: Duration) {
        let before = std::mem::replace(&mut self.time, time);
        let step = (before + elapsed).saturating_sub(time);
        if step >= LEAST_STEP {
            tracing::warn!(
                "The clock has been set back by {step:.1?}, so time passes at half speed until it has caught up"
            );
        }
        self.lead = (before + self.lead + elapsed / 2).saturating_sub(time);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn after_a_step_back_time_goes_on_at_half_speed_until_the_clock_is_level() {
        let (mut regulator, second) = (Regulator::new(), Duration::from_secs(1));
        regulator.time = 100 * second;
        let shown = [102, 100, 102, 104, 106, 108, 200].map(|time| {
            regulator.advance(time * second, 2 * second);
            (regulator.time + regulator.lead).as_secs()
        });
        assert_eq!(shown, [102, 103, 104, 105, 106, 108, 200]);
    }
}
