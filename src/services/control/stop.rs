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

/// How long a replica has to acknowledge that it is to take over.
const HANDOVER_TIME: Millis = 1000;

/// A shutdown in progress. The control thread does its other work while replicas catch up.
pub struct Stopping {
    /// The most recent request. Its options replace those of earlier ones.
    request: Stop,
    /// The clients in SHUTDOWN. They are answered only if the server does not stop.
    clients: Vec<DeferredReply>,
    /// The end of the stream, which the replicas are to reach.
    offset: u64,
    deadline: Millis,
    has_chosen_successor: bool,
}

/// The replicas that acknowledge their offsets.
fn acknowledging(state: &ReplicationState) -> impl Iterator<Item = &Follower> {
    let online = state.followers.online();
    online.filter(|follower| !follower.greeting.uses_old_sync)
}

impl ControlThread {
    /// A request that comes while another waits joins it, so that one SHUTDOWN ABORT ends both.
    pub(super) fn begin_stop(&mut self, mut request: Stop) {
        if request.options.is_safe() && !request.options.is_forced() && self.owns_slots() {
            tracing::warn!(
                "Not stopping on {}, since it is to be safe and this node has slots",
                request.reason
            );
            return self.answer(request.deferred, |_| Err(FAILED));
        }
        tracing::info!("Stopping on {}", request.reason);
        self.server().status.set(StatusFlags::STOPPING, true);
        let client = request.deferred.take();
        if let Some(stopping) = &mut self.stopping {
            stopping.request = request;
            stopping.clients.extend(client);
            return self.show_stopping();
        }
        let mut offset = 0;
        if (!request.options.is_now() || request.options.fails_over())
            && acknowledging(&self.replication().state()).count() > 0
        {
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
            has_chosen_successor: false,
        });
        self.show_stopping();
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
        let mut stopping = self.stopping.take().expect("it has just been seen");
        if stopping.request.options.fails_over()
            && !std::mem::replace(&mut stopping.has_chosen_successor, true)
            && let Some(offset) = self.appoint_successor(stopping.offset)
        {
            stopping.offset = offset;
            stopping.deadline = self.now() + HANDOVER_TIME;
            self.stopping = Some(stopping);
            return false;
        }
        let may_end = self.stop(&stopping.request);
        if !may_end {
            self.cancel_stop(stopping.clients);
        }
        may_end
    }

    fn owns_slots(&self) -> bool {
        let membership = self.server().membership.get();
        membership.is_some_and(|it| !it.view().myself().slots.is_empty())
    }

    /// Tells a replica that has the stream up to `offset` to take this node's place in the cluster. Returns the offset
    /// that it will acknowledge once it has heard.
    fn appoint_successor(&self, offset: u64) -> Option<u64> {
        if !self.owns_slots() {
            return None;
        }
        let replication = self.replication();
        let clients = &self.engine.server.clients;
        let mut state = replication.state();
        let level = acknowledging(&state).filter(|follower| follower.applied >= offset);
        let Some(id) = level.filter_map(|it| it.greeting.node_id.clone()).next() else {
            tracing::warn!("No replica is ready to take this node's place");
            return None;
        };
        tracing::info!("Replica {id} is to take this node's place");
        let words = ["CLUSTER", "FAILOVER", "FORCE", "REPLICAID", &id];
        let request = resp::encode_request(words.into_iter().map(str::as_bytes));
        replication.extend(&mut state, &request, clients);
        Some(replication.ask_for_last_acks(&mut state, clients))
    }

    /// Updates what INFO says of the shutdown.
    fn show_stopping(&self) {
        let clients = self.stopping.as_ref().map_or(0, |it| it.clients.len());
        self.server().clients.stopping.set(clients as u64);
        self.server().saves.lock().stops_at = self.stopping.as_ref().map(|it| it.deadline);
    }

    fn awaits_replicas(&self, stopping: &Stopping) -> bool {
        let state = self.replication().state();
        let behind = acknowledging(&state).find(|follower| follower.applied < stopping.offset);
        let Some(follower) = behind else {
            return false;
        };
        let may_wait = (!stopping.request.options.is_now() || stopping.has_chosen_successor)
            && self.now() < stopping.deadline;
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
            stop.options.saves()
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
        if stop.options.is_forced() || saves == Some(false) {
            tracing::warn!("Stopping although data may be lost: {error}");
            return true;
        }
        tracing::warn!("Not stopping, since data would be lost: {error}");
        false
    }

    fn cancel_stop(&self, clients: Vec<DeferredReply>) {
        self.show_stopping();
        self.server().status.answer_up_to(None);
        self.server().status.set(StatusFlags::STOPPING, false);
        for client in clients {
            self.answer(Some(client), |_| Err(FAILED));
        }
    }

    /// Syncs the AOF, if it is on. An incomplete AOF is rewritten first.
    pub(super) fn finish_log(&mut self, may_rewrite: bool) -> Result<(), Error> {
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
