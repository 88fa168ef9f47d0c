//! Replication, in Redis's protocol. This is the state that commands, workers, the control thread and a
//! replica's link share. Only the control thread changes the role, and it does so at one point in the order of
//! turns.

mod backlog;
mod compatibility;
mod failover;
mod follower;
mod history;
mod upstream;
mod waits;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

pub use self::compatibility::{INVALIDATED_FIELD, check_records};
pub use self::failover::{Failover, FailoverRequest};
pub use self::follower::{Follower, Followers, Stage};
pub use self::history::{History, Mark, ReplId};
pub use self::upstream::{LinkStage, Upstream};
pub use self::waits::{Awaited, ReplicaWait};
use super::clients::Clients;
use super::persistence::{LogNames, Records};
use super::{ServerStatus, StatusFlags};
use crate::config::{Config, OutputLimit, ReplicationSettings};
use crate::primitives::sync::{Mutex, MutexGuard, lock};
use crate::primitives::time::Millis;
use crate::stats::Counter;
use crate::store::rdb::Needs;

const ASK_FOR_ACK: &[u8] = b"*3\r\n$8\r\nREPLCONF\r\n$6\r\nGETACK\r\n$1\r\n*\r\n";
const PING: &[u8] = b"*1\r\n$4\r\nPING\r\n";

pub struct Replication {
    state: Mutex<ReplicationState>,
    /// Whether the log goes to the backlog, as it does on a primary that has had replicas.
    is_feeding: AtomicBool,
    /// Whether some WAIT does not know its offset yet.
    has_new_waits: AtomicBool,
    /// Whether CACHE.INVALIDATE has ever run on this data.
    has_invalidated: AtomicBool,
    names: LogNames,
    pub counts: Counts,
}

#[derive(Default)]
pub struct Counts {
    pub full_syncs: Counter,
    pub partial_syncs: Counter,
    pub refused_partial_syncs: Counter,
    /// Replicas dropped for lagging, for silence, or before a command that they may not have.
    pub dropped_replicas: Counter,
    /// Full syncs to this server's replicas that failed for a reason other than the connection.
    pub failed_syncs: Counter,
    pub link_failures: Counter,
    /// Batches from the primary in which a command has failed.
    pub failed_commands: Counter,
    /// Times that the data was kept in a file before a full sync replaced it.
    pub kept_files: Counter,
    pub input_bytes: Counter,
    pub output_bytes: Counter,
}

impl Counts {
    pub fn reset(&self) {
        let syncs = [
            &self.full_syncs,
            &self.partial_syncs,
            &self.refused_partial_syncs,
        ];
        syncs
            .into_iter()
            .chain([&self.input_bytes, &self.output_bytes])
            .for_each(Counter::reset);
    }
}

pub struct ReplicationState {
    pub history: History,
    pub followers: Followers,
    /// The link to the primary. `None` on a primary.
    pub upstream: Option<Upstream>,
    pub failover: Failover,
    /// Whether writes are paused for CLUSTER FAILOVER.
    pub is_held: bool,
    /// The RDB features that made the last snapshot for replicas fail. The next snapshot allows for them, so
    /// that short-lived keys cannot make every attempt fail.
    pub missed_needs: Option<Needs>,
    waits: Vec<ReplicaWait>,
    settings: ReplicationSettings,
    limit: OutputLimit,
    status: ServerStatus,
    pinged_at: Millis,
}

impl Replication {
    pub fn new(config: &Config, status: ServerStatus) -> Self {
        let state = ReplicationState {
            history: History::new(),
            followers: Followers::default(),
            upstream: None,
            failover: Failover::None,
            is_held: false,
            missed_needs: None,
            waits: Vec::new(),
            settings: config.replication.clone(),
            limit: config.output_limits.replica,
            status,
            pinged_at: 0,
        };
        state.publish();
        Self {
            state: Mutex::new(state),
            is_feeding: AtomicBool::new(false),
            has_new_waits: AtomicBool::new(false),
            has_invalidated: AtomicBool::new(false),
            names: LogNames::new(&config.renames),
            counts: Counts::default(),
        }
    }

    pub fn state(&self) -> MutexGuard<'_, ReplicationState> {
        lock(&self.state)
    }

    /// Changes the state, and updates the server's status flags to match.
    pub fn change<T>(&self, change: impl FnOnce(&mut ReplicationState) -> T) -> T {
        let mut state = self.state();
        let result = change(&mut state);
        state.publish();
        result
    }

    pub fn configure(&self, config: &Config) {
        self.change(|state| {
            state.settings = config.replication.clone();
            state.limit = config.output_limits.replica;
        });
    }

    #[inline]
    pub fn is_feeding(&self) -> bool {
        self.is_feeding.load(Relaxed)
    }

    /// Call this only while the log is held, so that no record is being appended.
    pub fn set_feeding(&self, is_feeding: bool) {
        self.is_feeding.store(is_feeding, Relaxed);
    }

    /// Adds the log's next records to the stream of a primary.
    pub fn append(&self, turns: &[Records], clients: &Clients) {
        let mut state = self.state();
        for records in turns {
            self.extend(
                &mut state,
                &self.names.apply(&records.for_replicas()),
                clients,
            );
        }
    }

    pub(crate) fn extend(&self, state: &mut ReplicationState, commands: &[u8], clients: &Clients) {
        self.drop_incompatible(state, commands, clients);
        state.history.append(commands);
        let offset = state.history.offset();
        let size = state.settings.backlog_size as u64;
        let max_lag = Some(state.lag_limit().hard as u64).filter(|&hard| hard > 0);
        let mut needed = offset.saturating_sub(size);
        for follower in state.followers.iter() {
            let Some(cursor) = follower.cursor else {
                continue;
            };
            if max_lag.is_some_and(|most| offset - cursor > most) {
                self.drop_follower(
                    follower,
                    "it is further behind than client-output-buffer-limit allows",
                    clients,
                );
                continue;
            }
            needed = needed.min(cursor);
            if follower.stage == Stage::Online {
                follower.alert(clients);
            }
        }
        state.history.trim(needed);
    }

    /// Sends the replicas a command that changes no data, and so is not for the AOF.
    pub fn tell_replicas(&self, command: &[u8], clients: &Clients) {
        let mut state = self.state();
        if self.is_feeding() && !state.is_handing_over() {
            self.extend(&mut state, command, clients);
        }
    }

    /// Asks the replicas to acknowledge their offsets, and returns the offset to wait for.
    pub fn ask_for_acks(&self, state: &mut ReplicationState, clients: &Clients) -> u64 {
        let offset = state.history.offset();
        let is_wanted = state
            .followers
            .iter()
            .any(|follower| !follower.has_reached(offset));
        if self.is_feeding() && is_wanted && !state.is_held && !state.failover.has_ended_stream() {
            self.extend(state, ASK_FOR_ACK, clients);
        }
        offset
    }

    /// Like [`Self::ask_for_acks`], for when writes have stopped. The offset includes the request itself,
    /// because a replica that lacks any byte could neither take over from this server nor resume after its
    /// restart.
    pub fn ask_for_last_acks(&self, state: &mut ReplicationState, clients: &Clients) -> u64 {
        self.ask_for_acks(state, clients);
        state.history.offset()
    }

    /// Does the periodic work. Call this ten times a second.
    pub fn tick(&self, now: Millis, clients: &Clients) {
        self.change(|state| {
            self.review_followers(state, now, clients);
            state.end_waits(now, clients);
            let is_due = now >= state.pinged_at + state.settings.ping_period * 1000;
            // No PING is sent during a failover or a shutdown, which need the offset to stand still.
            let stands_still =
                state.is_handing_over() || state.status.get().contains(StatusFlags::STOPPING);
            if state.followers.iter().next().is_none() || stands_still {
                state.pinged_at = now;
            } else if is_due && self.is_feeding() {
                state.pinged_at = now;
                self.extend(state, PING, clients);
            }
        });
    }
}

impl ReplicationState {
    /// The role as INFO names it.
    pub fn role(&self) -> &'static str {
        if self.upstream.is_some() {
            "slave"
        } else {
            "master"
        }
    }

    /// The replicas that count towards `min-replicas-to-write`.
    pub fn good_replicas(&self) -> usize {
        let is_good = |follower: &&Follower| follower.lag_seconds <= self.settings.max_lag;
        self.followers.online().filter(is_good).count()
    }

    /// The replicas' output limit, raised to at least the backlog's size. A lower one would drop a replica each
    /// time that it resumed from the backlog.
    fn lag_limit(&self) -> OutputLimit {
        let raise = |limit: usize| match limit {
            0 => 0,
            _ => limit.max(self.settings.backlog_size),
        };
        OutputLimit {
            hard: raise(self.limit.hard),
            soft: raise(self.limit.soft),
            ..self.limit
        }
    }

    fn is_handing_over(&self) -> bool {
        self.is_held || self.failover != Failover::None
    }

    fn publish(&self) {
        let settings = &self.settings;
        // Writes stop as soon as a primary is named, and begin only once the link has gone.
        let is_replica = settings.primary.is_some() || self.upstream.is_some();
        let is_linked = self
            .upstream
            .as_ref()
            .is_some_and(|up| up.stage == LinkStage::Connected);
        let wanted = if settings.max_lag > 0 {
            settings.min_replicas
        } else {
            0
        };
        for (flag, is_in_force) in [
            (StatusFlags::REPLICA, is_replica),
            (StatusFlags::READ_ONLY, is_replica && settings.is_read_only),
            (
                StatusFlags::STALE,
                is_replica && !is_linked && !settings.serves_stale_data,
            ),
            (
                StatusFlags::FEW_REPLICAS,
                !is_replica && self.good_replicas() < wanted,
            ),
            (StatusFlags::HANDING_OVER, self.is_handing_over()),
        ] {
            self.status.set(flag, is_in_force);
        }
    }
}
