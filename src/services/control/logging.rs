//! The running AOF: its syncs, the clients that wait for them, and turning it off.

use super::{ControlThread, Task};
use crate::config::Fsync;
use crate::engine::Logging;
use crate::primitives::time::Millis;
use crate::resp;
use crate::services::persistence::aof::Folder;
use crate::state::replication::{Awaited, Follower};

const SYNC_PERIOD: Millis = 1000;

/// A client in WAITAOF.
pub struct SyncWaiter {
    /// How many bytes had been appended to the AOF when the command ran.
    appended: u64,
    needs_local: bool,
    /// The client waits until this many replicas have synced the stream up to `offset`.
    replicas: usize,
    offset: u64,
    awaited: Awaited,
}

impl ControlThread {
    pub(super) fn await_sync(&mut self, needs_local: bool, replicas: usize, awaited: Awaited) {
        if self.replication().state().upstream.is_some() {
            // The server was demoted while this request was on its way.
            return awaited.dismiss(&self.engine.server.clients);
        }
        self.flush_log();
        let offset = self.replication().state().history.offset();
        self.sync_waiters.push(SyncWaiter {
            appended: self.server().aof.appended(),
            needs_local,
            replicas,
            offset,
            awaited,
        });
    }

    /// Returns once every turn so far has been appended.
    pub(super) fn flush_log(&mut self) {
        self.job_poster.wait_for_log();
    }

    pub(super) fn next_timeout(&self) -> Millis {
        let deadlines = self
            .sync_waiters
            .iter()
            .filter_map(|waiter| waiter.awaited.deadline)
            .chain(self.replication().state().next_deadline());
        deadlines
            .min()
            .map_or(Millis::MAX, |deadline| deadline.0 + 1)
    }

    pub(super) fn maintain_aof(&mut self) {
        if (self.folder.as_ref()).is_some_and(|folder| !folder.is_in(&self.config.dir)) {
            self.leave_folder();
        }
        if !self.config.persistence.appendonly {
            self.stop_logging();
        } else if self.is_sync_due() {
            self.synced_at = self.now();
            // A failure stops writes, and is logged where it happens.
            _ = self.server().aof.sync();
        }
        self.answer_sync_waiters();
    }

    pub(super) fn choose_sync_policy(&self) {
        self.server()
            .aof
            .set_syncs_always(self.sync_policy() == Fsync::Always);
    }

    fn sync_policy(&self) -> Fsync {
        let settings = &self.config.persistence;
        match settings.appendonly && !(settings.no_appendfsync_on_rewrite && self.job.is_some()) {
            true => settings.appendfsync,
            false => Fsync::No,
        }
    }

    fn is_sync_due(&self) -> bool {
        let appender = &self.server().aof;
        let is_awaited =
            |waiter: &SyncWaiter| waiter.needs_local && !appender.is_synced_up_to(waiter.appended);
        let is_called_for = self.sync_policy() != Fsync::No
            && appender.is_whole()
            && !appender.is_synced_up_to(appender.appended())
            && (self.now().abs_diff(self.synced_at) >= SYNC_PERIOD
                || self.sync_waiters.iter().any(is_awaited));
        is_called_for || appender.failure().is_some()
    }

    /// Ends the AOF in a directory that `dir` no longer names. If the AOF is on, a rewrite then begins a new one.
    fn leave_folder(&mut self) {
        self.stop_logging();
        if matches!(self.task(), Some(Task::Rewrite(_))) {
            self.cancel_job();
        }
        self.folder = None;
        // An RDB in the new directory says nothing about the AOF in the old one.
        self.tombstone = None;
    }

    fn stop_logging(&mut self) {
        if std::mem::take(&mut self.is_aof_on) {
            if matches!(self.task(), Some(Task::Rewrite(_))) {
                self.cancel_job();
            }
            let logging = if self.replication().is_feeding() {
                Logging::Unchanged
            } else {
                Logging::Off
            };
            self.job_poster
                .run_job_with_log(logging, |_, _| (), |()| ());
            let appender = &self.server().aof;
            _ = appender.sync();
            appender.close();
            appender.set_failure(None);
            self.server().saves.lock().rewrites.retry_at = 0;
            self.tombstone = self.folder.as_ref().map(Folder::tombstone);
            tracing::info!("The AOF is off");
        }
        if !matches!(self.task(), Some(Task::Rewrite(_))) {
            self.folder = None;
        }
    }

    pub(super) fn cancel_sync_waiters(&mut self) {
        for waiter in std::mem::take(&mut self.sync_waiters) {
            waiter.awaited.dismiss(&self.engine.server.clients);
        }
    }

    fn answer_sync_waiters(&mut self) {
        let now = self.now();
        let is_on = self.config.persistence.appendonly;
        for waiter in std::mem::take(&mut self.sync_waiters) {
            let is_synced = self.server().aof.is_synced_up_to(waiter.appended);
            let has_synced = |follower: &&Follower| follower.synced >= waiter.offset.max(1);
            let replicas = self
                .replication()
                .state()
                .followers
                .online()
                .filter(has_synced)
                .count();
            let is_met = replicas >= waiter.replicas && (is_synced || !waiter.needs_local);
            let clients = &self.engine.server.clients;
            if waiter.needs_local && !is_on {
                (waiter.awaited).answer(clients, |_| Err(resp::Error::AOF_IS_OFF));
            } else if is_met || waiter.awaited.is_over(now) {
                let counts = [is_synced.into(), replicas as i64];
                waiter.awaited.answer(clients, |reply| reply.ints(counts));
            } else if !waiter.awaited.has_left() {
                self.sync_waiters.push(waiter);
            }
        }
    }
}
