//! Diagnostics of single commands: the command logs, latency events, hot keys and MONITOR. The worker that posted
//! a turn reports its commands here after the turn has run.

mod call;
mod command_log;
mod events;
mod hot_keys;
mod monitors;
mod observation;
mod ranking;
mod slot_stats;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

pub use self::call::Call;
use self::command_log::LoggedCall;
pub use self::command_log::{CommandLog, LogEntry, LogKind};
pub use self::events::{Events, Series};
pub use self::hot_keys::{HotKeySession, HotKeys, Reading, Totals};
pub use self::monitors::{CalledBy, Monitors};
pub use self::observation::Observation;
pub use self::ranking::Ranking;
pub use self::slot_stats::SlotStats;
use crate::catalog::Flags;
use crate::config::Config;
use crate::primitives::sync::{Mutex, MutexGuard, lock};
use crate::primitives::time::Millis;
use crate::resp::SlicedBody;

/// If the slow log's threshold is below this, every command is timed separately.
const EXACT_BELOW_NANOS: u64 = 1_000_000;

#[derive(Default)]
pub struct Diagnostics {
    pub monitors: Monitors,
    pub hot_keys: HotKeys,
    pub slot_stats: SlotStats,
    /// One for each [`LogKind`].
    logs: [Arc<Mutex<CommandLog>>; 3],
    events: Mutex<Events>,
}

impl Diagnostics {
    pub fn log(&self, kind: LogKind) -> MutexGuard<'_, CommandLog> {
        lock(&self.logs[kind as usize])
    }

    pub fn slow_log(&self) -> MutexGuard<'_, CommandLog> {
        self.log(LogKind::Slow)
    }

    pub fn events(&self) -> MutexGuard<'_, Events> {
        lock(&self.events)
    }

    /// Commands that take fewer nanoseconds than this need not be reported. With 0, all must be.
    #[inline]
    pub fn threshold(&self, config: &Config) -> u64 {
        let settings = &config.monitoring;
        let slow = settings.slow_log.least().saturating_mul(1000);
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
            self.note_end(call, observation.config, observation.now());
        }
    }

    /// Records a client's command in each log whose threshold it has reached.
    pub fn note_end(&self, call: &Call, config: &Config, now: Millis) {
        self.note_duration(call, config, now);
        self.note(
            LogKind::LargeRequest,
            call.request_size(),
            call,
            config,
            now,
        );
        match call.sliced_body {
            Some(body) => self.note_once_encoded(body, call, config, now),
            None => self.note(LogKind::LargeReply, call.reply_size(), call, config, now),
        }
    }

    fn note(&self, kind: LogKind, amount: u64, call: &Call, config: &Config, now: Millis) {
        let limits = kind.limits(&config.monitoring);
        if amount >= limits.least() && !call.command.flags.contains(Flags::SKIP_SLOWLOG) {
            let call = LoggedCall::new(call, now, &config.monitoring);
            self.log(kind).add(call, amount, limits);
        }
    }

    /// The size of a reply that is encoded in slices is known only after the last of them.
    fn note_once_encoded(&self, body: &SlicedBody, call: &Call, config: &Config, now: Millis) {
        let limits = config.monitoring.large_replies;
        let log = Arc::clone(&self.logs[LogKind::LargeReply as usize]);
        let head_bytes = call.reply_size();
        let call = LoggedCall::new(call, now, &config.monitoring);
        if let Some(reply) = &mut *lock(body) {
            reply.report_size_to(move |body_bytes| {
                let bytes = head_bytes + body_bytes as u64;
                if bytes >= limits.least() {
                    lock(&log).add(call, bytes, limits);
                }
            });
        }
    }

    /// Records an ended command in the slow log and the latency monitor, if it took long enough.
    pub fn note_duration(&self, call: &Call, config: &Config, now: Millis) {
        self.note(LogKind::Slow, call.nanos / 1000, call, config, now);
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
