//! What the control thread tells INFO and the metrics page.

use crate::primitives::sync::{Mutex, MutexGuard, lock};
use crate::primitives::time::Millis;
use crate::stats::Stats;

/// The [`SaveReport`], as threads share it.
#[derive(Default)]
pub struct SaveStatus(Mutex<SaveReport>);

impl SaveStatus {
    pub fn lock(&self) -> MutexGuard<'_, SaveReport> {
        lock(&self.0)
    }

    pub fn unsaved_changes(&self, stats: &Stats) -> u64 {
        let saved = self.lock().saved_changes;
        stats.changes().saturating_sub(saved)
    }
}

/// The history of one kind of snapshot: saves, or rewrites of the AOF.
#[derive(Clone, Copy, Default)]
pub struct Attempts {
    pub running_since: Option<Millis>,
    /// Whether one has been requested, and is waiting for another snapshot to end.
    pub is_scheduled: bool,
    pub begun: u64,
    pub last_duration: Option<Millis>,
    /// The number of failures since the last success.
    pub failures: u64,
    /// No automatic attempt begins before this.
    pub(crate) retry_at: Millis,
}

/// Whole seconds as INFO shows them, with -1 for none.
fn seconds(millis: Option<Millis>) -> i64 {
    millis.map_or(-1, |millis| millis as i64 / 1000)
}

impl Attempts {
    /// How long the last attempt took, or -1.
    pub fn last_seconds(&self) -> i64 {
        seconds(self.last_duration)
    }

    /// How long the current attempt has run, or -1.
    pub fn running_seconds(&self, now: Millis) -> i64 {
        seconds(self.running_since.map(|since| now.saturating_sub(since)))
    }

    pub(crate) fn begin(&mut self, now: Millis) {
        self.running_since = Some(now);
        self.is_scheduled = false;
        self.begun += 1;
    }

    pub(crate) fn succeed(&mut self, now: Millis) {
        self.end(now);
        self.failures = 0;
        self.retry_at = 0;
    }

    /// The pause before the next attempt doubles with each failure.
    pub(crate) fn fail(&mut self, now: Millis, longest_pause: Millis) {
        self.end(now);
        self.retry_at = now + (250 << self.failures.min(16)).min(longest_pause);
        self.failures += 1;
    }

    pub(crate) fn end(&mut self, now: Millis) {
        if let Some(start) = self.running_since.take() {
            self.last_duration = Some(now.saturating_sub(start));
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct SaveReport {
    pub load_started_at: Millis,
    pub load_total_bytes: u64,
    pub loaded_bytes: u64,
    pub loaded_keys: u64,
    /// Keys that were left out of the load because their time had passed.
    pub expired_keys: u64,
    pub saves: Attempts,
    /// When the last save ended, or else when the server started.
    pub saved_at: Millis,
    /// The shards' count of changes at that save's cut.
    pub saved_changes: u64,
    pub rewrites: Attempts,
    /// The size of the AOF after the last rewrite, or at the start.
    pub aof_base_bytes: u64,
    /// The number of keys in the running snapshot.
    pub snapshot_keys: u64,
    pub snapshot_keys_written: u64,
    /// While a shutdown waits for replicas, when it will stop waiting.
    pub stops_at: Option<Millis>,
    /// Whether a snapshot is being taken for replicas.
    pub is_transferring: bool,
}

impl SaveReport {
    /// As in Redis, a snapshot for replicas counts as a background save.
    pub fn is_saving(&self) -> bool {
        self.saves.running_since.is_some() || self.is_transferring
    }
}
