//! Shutting down. Writes are paused first, and those that are already running get no reply, so that no write is
//! acknowledged that the files will lack.

use super::{ControlThread, Task};
use crate::primitives::time::Millis;
use crate::resp;
use crate::state::StatusFlags;
use crate::state::clients::DeferredReply;
use crate::state::control::Stop;
use crate::state::persistence::files::Error;
use crate::state::replication::{Follower, ReplicationState};

const FAILED: resp::Error = resp::Error::new("ERR Errors trying to SHUTDOWN. Check logs.");
pub const NOT_STOPPING: resp::Error = resp::Error::new("ERR No shutdown in progress.");

/// A shutdown in progress. The control thread does its other work while replicas catch up.
pub struct Stopping {
    /// The most recent request. Its options replace those of earlier ones.
    request: Stop,
    /// The clients in SHUTDOWN. They are answered only if the server does not stop.
    clients: Vec<DeferredReply>,
    /// The end of the stream, which the replicas are to reach.
    offset: u64,
    deadline: Millis,
}

/// The replicas that acknowledge their offsets.
fn acknowledging(state: &ReplicationState) -> impl Iterator<Item = &Follower> {
    let online = state.followers.online();
    online.filter(|follower| !follower.greeting.uses_old_sync)
}

impl ControlThread {
    /// A request that comes while another waits joins it, so that one SHUTDOWN ABORT ends both.
    pub(super) fn begin_stop(&mut self, mut request: Stop) {
        tracing::info!("Stopping on {}", request.reason);
        self.server().status.set(StatusFlags::STOPPING, true);
        let client = request.deferred.take();
        if let Some(stopping) = &mut self.stopping {
            stopping.request = request;
            return stopping.clients.extend(client);
        }
        let mut offset = 0;
        if !request.is_now && acknowledging(&self.replication().state()).count() > 0 {
            self.drain_writes();
            let replication = self.replication();
            let clients = &self.engine.server.clients;
            offset = replication.ask_for_last_acks(&mut replication.state(), clients);
        }
        self.stopping = Some(Stopping {
            request,
            clients: client.into_iter().collect(),
            offset,
            deadline: self.now() + self.config.replication.shutdown_timeout * 1000,
        });
    }

    pub(super) fn abort_stop(&mut self, deferred: DeferredReply) {
        let Some(stopping) = self.stopping.take() else {
            return self.answer(Some(deferred), |_| Err(NOT_STOPPING));
        };
        tracing::info!("The stop has been aborted");
        self.cancel_stop(stopping.clients);
        self.answer(Some(deferred), |reply| reply.ok());
    }

    /// Carries out a pending shutdown once it need not wait for replicas. Returns whether the server may now
    /// exit.
    pub(super) fn advance_stop(&mut self) -> bool {
        let is_waiting = |stopping| self.awaits_replicas(stopping);
        if self.stopping.as_ref().is_none_or(is_waiting) {
            return false;
        }
        let stopping = self.stopping.take().expect("it has just been seen");
        let may_end = self.stop(&stopping.request);
        if !may_end {
            self.cancel_stop(stopping.clients);
        }
        may_end
    }

    fn awaits_replicas(&self, stopping: &Stopping) -> bool {
        let state = self.replication().state();
        let behind = acknowledging(&state).find(|follower| follower.applied < stopping.offset);
        let Some(follower) = behind else {
            return false;
        };
        let may_wait = !stopping.request.is_now && self.now() < stopping.deadline;
        if !may_wait {
            let name = follower.name();
            let lag = stopping.offset - follower.applied;
            tracing::warn!("Replica {name} is still {lag} bytes behind");
        }
        may_wait
    }

    /// Writes the files. Returns whether the server may exit.
    fn stop(&mut self, stop: &Stop) -> bool {
        // A Sentinel has no data to save, and nor has a replica that has dropped its data for a full sync.
        let is_loading = self.server().status.get().contains(StatusFlags::LOADING);
        let saves = if is_loading || self.config.sentinel.is_some() {
            Some(false)
        } else {
            stop.saves
        };
        self.job_poster.run_job(|context, _| {
            context
                .server
                .status
                .answer_up_to(Some(context.position.sequence))
        });
        let logged = self.finish_log(saves != Some(false));
        self.cancel_job();
        let saved = match saves.unwrap_or(!self.config.persistence.save.is_empty()) {
            true => self.begin_save().and_then(|()| self.finish_job()),
            false => Ok(()),
        };
        let Err(error) = logged.and(saved) else {
            return true;
        };
        if stop.is_forced || saves == Some(false) {
            tracing::warn!("Stopping although data may be lost: {error}");
            return true;
        }
        tracing::warn!("Not stopping, since data would be lost: {error}");
        false
    }

    fn cancel_stop(&self, clients: Vec<DeferredReply>) {
        self.server().status.answer_up_to(None);
        self.server().status.set(StatusFlags::STOPPING, false);
        for client in clients {
            self.answer(Some(client), |_| Err(FAILED));
        }
    }

    /// Syncs the AOF, if it is on. An incomplete AOF is rewritten first.
    fn finish_log(&mut self, may_rewrite: bool) -> Result<(), Error> {
        if !self.config.persistence.appendonly {
            return Ok(());
        }
        if may_rewrite && !self.server().aof.is_whole() {
            if !(self.is_aof_on && matches!(self.task(), Some(Task::Rewrite(_)))) {
                self.cancel_job();
                self.begin_rewrite()?;
            }
            self.finish_job()?;
        }
        self.flush_log();
        self.server().aof.sync()
    }
}
