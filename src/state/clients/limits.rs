//! Drops clients that hold too much memory: by the limits on one client's output, by
//! `maxmemory-clients`, and before the container or the machine runs out.

use std::cmp::Reverse;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::{Client, Clients, UNAUTHENTICATED_BYTES};
use crate::config::Config;
use crate::primitives::sync::lock;
use crate::primitives::time::Millis;
use crate::stats::Gauge;

/// Each client is counted in whole units, so that the shared total seldom changes.
const UNIT: u64 = 1024;
const MUCH: u64 = 16 << 20;
/// When memory runs out, one client that has read within this time may hold this much above the ceiling.
/// Its reply may be all that is left of what it deleted, and it is giving the memory back.
const READING_MS: Millis = 1000;
const SPARED_BYTES: u64 = 64 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DropCause {
    OutputLimit,
    ClientMemoryLimit,
    OutOfMemory,
}

impl DropCause {
    pub fn explanation(self) -> &'static str {
        match self {
            Self::OutputLimit => "its unsent output passed client-output-buffer-limit",
            Self::ClientMemoryLimit => "clients' memory passed maxmemory-clients",
            Self::OutOfMemory => "the container or the machine has no more memory for clients",
        }
    }
}

/// A client's part in the total. Only its worker raises it.
#[derive(Default)]
pub struct Holding {
    counted: AtomicU64,
    /// How much output the socket had taken at the last count, and when that last grew.
    sent: Gauge,
    sent_at: Gauge,
}

impl Client {
    /// The most output that the client may have, and why it would be dropped for more.
    #[inline]
    pub fn most_output(&self, config: &Config) -> (usize, DropCause) {
        let hard = config.output_limits.normal.hard;
        let shared = config.client_memory_limit();
        if (1..shared).contains(&hard) && !self.mode().subscribed {
            (hard, DropCause::OutputLimit)
        } else if shared < usize::MAX && self.may_be_evicted() {
            (shared, DropCause::ClientMemoryLimit)
        } else {
            (usize::MAX, DropCause::OutOfMemory)
        }
    }

    fn may_be_evicted(&self) -> bool {
        self.activity.is_spared.get() == 0 && !self.peer.is_replica()
    }
}

impl Clients {
    /// Whether all clients together hold so much memory that buffers should grow sparingly.
    pub fn hold_much(&self) -> bool {
        self.stats.client_bytes.load(Relaxed) > MUCH
    }

    pub fn drop_for(&self, client: &Client, cause: DropCause) {
        if !client.is_killed() {
            client.drop_cause.store(Some(cause));
            self.kill(client);
        }
    }

    /// Applies the limits to one client. Its worker calls this after each of the client's turns.
    #[inline]
    pub fn enforce_limits(&self, client: &Client, config: &Config, now: Millis) {
        let activity = &client.activity;
        if activity.pending_output.get() > 0 || activity.over_soft_limit_since.get() > 0 {
            self.enforce_output_limit(client, 0, config, now);
        }
        let held = activity.held_bytes() / UNIT * UNIT;
        if held != client.holding.counted.load(Relaxed) {
            self.recount(client, held, config, now);
        }
    }

    /// Applies the limits that time, or a change of the configuration or of free memory, has brought into force.
    pub fn enforce_all_limits(&self, config: &Config, now: Millis) {
        if self.stats.client_bytes.load(Relaxed) > 0 {
            for client in self.holders() {
                self.enforce_output_limit(&client, 0, config, now);
            }
            self.evict(config, now);
        }
    }

    /// Drops a client whose unsent output, with `more` that its worker has yet to see, is too much.
    pub fn enforce_output_limit(&self, client: &Client, more: usize, config: &Config, now: Millis) {
        let limits = &config.output_limits;
        let activity = &client.activity;
        let unsent = activity.pending_output.get() as usize + more;
        // Making a client's own commands wait would not bound what others send it, as MONITOR and tracking do.
        let pushed = unsent.min(activity.pushed_output.get() as usize + more);
        let amounts: &[_] = if client.mode().subscribed {
            &[(limits.pubsub, unsent)]
        } else if client.peer.is_replica() {
            // A replica is fed a piece at a time from the backlog, and replication limits how far behind it
            // is.
            return;
        } else {
            &[(limits.pubsub, pushed), (limits.normal, unsent)]
        };
        let is_past = |limit: usize, amount: usize| limit > 0 && amount >= limit;
        let over_soft = amounts.iter().find(|(of, bytes)| is_past(of.soft, *bytes));
        let since = &activity.over_soft_limit_since;
        match (over_soft, since.get()) {
            (Some(_), 0) => since.set(now),
            (None, 1..) => since.set(0),
            _ => {}
        }
        let has_lingered = over_soft
            .zip(Some(since.get()).filter(|&since| since > 0))
            .is_some_and(|((limit, _), since)| now > since + limit.soft_seconds * 1000);
        if has_lingered
            || amounts.iter().any(|(of, bytes)| is_past(of.hard, *bytes))
            || (unsent > UNAUTHENTICATED_BYTES && client.is_stranger())
        {
            self.drop_for(client, DropCause::OutputLimit);
        }
    }

    #[inline(never)]
    fn recount(&self, client: &Client, held: u64, config: &Config, now: Millis) {
        let holding = &client.holding;
        let sent = client.activity.output_bytes.total();
        if sent != holding.sent.get() {
            holding.sent.set(sent);
            holding.sent_at.set(now);
        }
        let is_counted = !client.is_killed() && !client.peer.is_replica();
        if self.count_as(client, if is_counted { held } else { 0 }) {
            self.evict(config, now);
        }
    }

    /// Sets the client's part in the total, and says whether that has grown.
    pub(super) fn count_as(&self, client: &Client, bytes: u64) -> bool {
        let before = client.holding.counted.swap(bytes, Relaxed);
        let total = &self.stats.client_bytes;
        total.fetch_add(bytes.wrapping_sub(before), Relaxed);
        bytes > before
    }

    /// Drops the largest clients while all together hold too much.
    fn evict(&self, config: &Config, now: Millis) {
        // It is below zero for a moment if a client is dropped while its worker counts it.
        let total = || (self.stats.client_bytes.load(Relaxed) as i64).max(0) as u64;
        let limit = config.client_memory_limit() as u64;
        let ceiling = match self.stats.process.client_ceiling.get() {
            0 => u64::MAX,
            ceiling => ceiling,
        };
        if total() <= limit.min(ceiling) {
            return;
        }
        let mut holders = self.holders();
        holders.retain(|client| client.may_be_evicted());
        holders.sort_by_cached_key(|client| Reverse(client.holding.counted.load(Relaxed)));
        for client in holders {
            let is_reading = client.activity.pending_output.get() > 0
                && now < client.holding.sent_at.get() + READING_MS;
            let spared = match is_reading {
                true => client.holding.counted.load(Relaxed).min(SPARED_BYTES),
                false => 0,
            };
            if total() > limit {
                self.drop_for(&client, DropCause::ClientMemoryLimit);
            } else if total() > ceiling.saturating_add(spared) {
                self.drop_for(&client, DropCause::OutOfMemory);
            } else {
                return;
            }
        }
    }

    fn holders(&self) -> Vec<Arc<Client>> {
        let holds_any = |client: &&Arc<Client>| client.holding.counted.load(Relaxed) > 0;
        let roll = lock(&self.roll);
        roll.clients.values().filter(holds_any).cloned().collect()
    }
}
