//! Diagnostics of single commands: the slow log, latency events, hot keys and MONITOR. The worker that posted a
//! turn reports its commands here after the turn has run.

mod call;
mod events;
mod hot_keys;
mod monitors;
mod observation;
mod ranking;
mod slot_stats;
mod slow_log;

use std::sync::atomic::Ordering::Relaxed;

pub use self::call::Call;
pub use self::events::{Events, Series};
pub use self::hot_keys::{HotKeySession, HotKeys, Reading, Totals};
pub use self::monitors::{CalledBy, Monitors};
pub use self::observation::Observation;
pub use self::ranking::Ranking;
pub use self::slot_stats::SlotStats;
pub use self::slow_log::{SlowEntry, SlowLog};
use crate::catalog::Flags;
use crate::config::Config;
use crate::primitives::sync::{Mutex, MutexGuard, lock};
use crate::primitives::time::Millis;

/// If the slow log's threshold is below this, every command is timed separately.
const EXACT_BELOW_NANOS: u64 = 1_000_000;

#[derive(Default)]
pub struct Diagnostics {
    pub monitors: Monitors,
    pub hot_keys: HotKeys,
    pub slot_stats: SlotStats,
    slow_log: Mutex<SlowLog>,
    events: Mutex<Events>,
}

impl Diagnostics {
    pub fn slow_log(&self) -> MutexGuard<'_, SlowLog> {
        lock(&self.slow_log)
    }

    pub fn events(&self) -> MutexGuard<'_, Events> {
        lock(&self.events)
    }

    /// Commands that take fewer nanoseconds than this need not be reported. With 0, all must be.
    #[inline]
    pub fn threshold(&self, config: &Config) -> u64 {
        let settings = &config.monitoring;
        let slow = u64::try_from(settings.slowlog_log_slower_than)
            .map_or(u64::MAX, |micros| micros.saturating_mul(1000));
        match settings.latency_monitor_threshold {
            _ if slow < EXACT_BELOW_NANOS || self.monitors.any() || self.hot_keys.is_active() => 0,
            _ if self.slot_stats.is_on() => 0,
            0 => slow,
            millis => slow.min(millis.saturating_mul(1_000_000)),
        }
    }

    pub fn observe(&self, observation: &Observation, call: &Call) {
        self.monitors.show(observation, call);
        self.hot_keys.show(observation, call);
        if call.has_begun_to_wait() {
            call.client
                .activity
                .blocked_nanos
                .fetch_add(call.nanos, Relaxed);
        } else {
            self.note_duration(call, observation.config, observation.now());
        }
    }

    /// Records an ended command in the slow log and the latency monitor, if it took long enough.
    pub fn note_duration(&self, call: &Call, config: &Config, now: Millis) {
        let settings = &config.monitoring;
        let micros = call.nanos / 1000;
        let is_slow =
            u64::try_from(settings.slowlog_log_slower_than).is_ok_and(|least| micros >= least);
        if is_slow && !call.command.flags.contains(Flags::SKIP_SLOWLOG) {
            self.slow_log().add(call, now, settings);
        }
        let is_fast = call.command.flags.contains(Flags::FAST);
        self.note_event(
            if is_fast { "fast-command" } else { "command" },
            call.nanos,
            config,
            now,
        );
    }

    /// Records an event if it took at least `latency-monitor-threshold`.
    #[inline]
    pub fn note_event(&self, name: &'static str, nanos: u64, config: &Config, now: Millis) {
        let millis = nanos / 1_000_000;
        let threshold = config.monitoring.latency_monitor_threshold;
        if threshold > 0 && millis >= threshold {
            self.events().add(name, now / 1000, millis);
        }
    }
}
