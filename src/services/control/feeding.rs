//! The primary's side of a full sync: taking one snapshot for all the replicas that wait. It also frees
//! the backlog when there has long been no replica.

use std::sync::Arc;

use super::{ControlThread, Job, Task};
use crate::engine::Logging;
use crate::primitives::sync::lock;
use crate::primitives::threads;
use crate::primitives::time::Millis;
use crate::services::persistence::snapshot::{Purpose, Snapshot, Survey, Transfer};
use crate::state::control::ControlRequest;
use crate::state::replication::{Follower, ReplicationState, Stage};
use crate::store::rdb::Needs;

/// After this many slices of a survey, the control thread returns to its other work.
const SURVEY_SLICES: usize = 64;
/// A replica that is refused a snapshot asks again at once, so the next survey waits this long.
const PAUSE_AFTER_REFUSAL: Millis = 1000;

fn is_waiting(follower: &&Follower) -> bool {
    follower.stage == Stage::AwaitingCut
}

fn purpose_for(follower: &Follower) -> Purpose {
    match follower.greeting.wants_no_keys {
        Some(has_functions) => Purpose::NoKeys { has_functions },
        None if follower.greeting.wants_valkeys_format() => Purpose::Valkey,
        None => Purpose::Rdb,
    }
}

impl ControlThread {
    pub(super) fn serve_replicas(&mut self) {
        let now = self.now();
        let settings = &self.config.replication;
        self.replication().tick(now, &self.engine.server.clients);
        let state = self.engine.server.replication.state();
        if state.followers.iter().next().is_some() {
            self.had_replica_at = now;
        }
        let waiting = state.followers.iter().filter(is_waiting);
        // A snapshot has one format. Replicas that need the other format wait for the next snapshot.
        let purpose = waiting.clone().next().map_or(Purpose::Rdb, purpose_for);
        let waiting = waiting.filter(move |follower| purpose_for(follower) == purpose);
        let can_stream = |follower: &Follower| follower.greeting.can_stream();
        let is_streamed = settings.is_diskless && waiting.clone().all(can_stream);
        let has_quorum = (1..=waiting.clone().count()).contains(&settings.sync_quorum);
        let is_due = |follower: &Follower| {
            !is_streamed || has_quorum || now >= follower.attached_at + settings.sync_delay * 1000
        };
        let is_due = waiting.clone().any(is_due);
        drop(waiting);
        drop(state);
        let is_unused = settings.backlog_ttl > 0
            && now.saturating_sub(self.had_replica_at) > settings.backlog_ttl.saturating_mul(1000);
        let survey = self
            .survey
            .take()
            .filter(|survey| survey.purpose == purpose);
        if is_due && self.job.is_none() && now >= self.next_survey_at {
            self.prepare_transfer(survey.unwrap_or_else(|| Survey::new(purpose)), is_streamed);
        } else if is_unused && self.replication().is_feeding() {
            self.stop_feeding();
            self.replication().state().history.forget();
            tracing::info!(
                "The backlog has been freed, since there has been no replica for repl-backlog-ttl"
            );
        }
    }

    pub(super) fn stop_feeding(&mut self) {
        let logging = if self.is_aof_on {
            Logging::Unchanged
        } else {
            Logging::Off
        };
        let replication = &self.engine.server.replication;
        self.job_poster
            .run_job_with_log(logging, |_, _| (), |()| replication.set_feeding(false));
    }

    /// Takes a snapshot that records its replication ID and offset. `at_cut` runs while the stream is held at
    /// that offset.
    pub(super) fn cut_marked(
        &mut self,
        purpose: Purpose,
        logging: Logging,
        at_cut: impl FnOnce(&mut ReplicationState),
    ) -> Snapshot {
        let _apply_lock = lock(&self.apply_lock);
        let replication = &self.engine.server.replication;
        self.job_poster.run_job_with_log(
            logging,
            move |context, db| Snapshot::cut(context, db, purpose),
            |mut snapshot| {
                let mark = replication.change(|state| {
                    at_cut(state);
                    state.history.mark()
                });
                mark.into_iter().for_each(|mark| snapshot.note_mark(mark));
                snapshot
            },
        )
    }

    /// Advances the survey by a few slices, and begins the transfer if the survey has finished.
    fn prepare_transfer(&mut self, mut survey: Survey, is_streamed: bool) {
        for _ in 0..SURVEY_SLICES {
            survey = self.job_poster.run_job(move |_, db| {
                survey.advance(db);
                survey
            });
            if survey.is_finished() {
                break;
            }
        }
        let server = &self.engine.server;
        let purpose = survey.purpose;
        let mut state = server.replication.state();
        let settings = &self.config.replication;
        let mut is_wanted = false;
        for follower in state.followers.iter().filter(is_waiting) {
            match follower.check_snapshot(survey.needs, settings) {
                _ if purpose_for(follower) != purpose => {}
                Ok(()) => is_wanted = true,
                Err(reason) => {
                    let key = survey.neediest_key.as_deref().unwrap_or_default();
                    let cause = format_args!("at the key {key}, {reason}");
                    server
                        .replication
                        .fail_sync(follower, cause, &server.clients);
                    self.next_survey_at = self.now() + PAUSE_AFTER_REFUSAL;
                }
            }
        }
        if is_wanted && survey.is_finished() {
            let missed = state.missed_needs.take();
            let wider = missed.map(|missed| missed.and(survey.needs));
            let is_fit = |needs: &Needs| {
                let mut waiting = state.followers.iter().filter(is_waiting);
                waiting.all(|it| it.check_snapshot(*needs, settings).is_ok())
            };
            let needs = wider.filter(is_fit).unwrap_or(survey.needs);
            drop(state);
            self.begin_transfer(purpose, is_streamed, needs);
        } else if is_wanted {
            self.survey = Some(survey);
            server.control.ask(ControlRequest::Wake);
        }
    }

    fn begin_transfer(&mut self, purpose: Purpose, is_streamed: bool, needs: Needs) {
        let engine = Arc::clone(&self.engine);
        let mut receivers = Vec::new();
        let server = &engine.server;
        let is_primary = server.replication.state().upstream.is_none();
        let logging = if is_primary {
            Logging::On
        } else {
            Logging::Unchanged
        };
        let snapshot = self.cut_marked(purpose, logging, |state| {
            if is_primary {
                server.replication.set_feeding(true);
                state.history.keep();
            }
            let Some(mark) = state.history.mark() else {
                return state.followers.dismiss(&server.clients);
            };
            for follower in state
                .followers
                .iter_mut()
                .filter(|follower| is_waiting(&&**follower) && purpose_for(follower) == purpose)
            {
                follower.stage = Stage::AwaitingFile;
                follower.compatibility.proven = Some(needs.version);
                follower.cursor = (!follower.greeting.wants_only_snapshot).then_some(mark.offset);
                if !follower.greeting.uses_old_sync {
                    follower.send(
                        format!("+FULLRESYNC {} {}\r\n", mark.id, mark.offset),
                        &server.clients,
                    );
                }
                receivers.push(follower.client.id);
            }
        });
        tracing::info!(
            "Sending {} keys to {} replicas",
            snapshot.keys,
            receivers.len()
        );
        let path = self
            .config
            .dir
            .join(format!("sync-{}.rdb", server.identity.run_id));
        let transfer = Transfer {
            engine,
            receivers,
            is_streamed,
            needs,
            files: self.files.clone(),
            path,
        };
        let feed = Arc::clone(&snapshot.feed);
        let sender = transfer.clone();
        let send = self.number_job(snapshot, |snapshot, _| {
            sender.run(snapshot);
            None
        });
        // The control thread must not send the snapshot itself, because it has to stay free to drop a replica
        // that stalls.
        match threads::spawn("snapshot", send) {
            Ok(writer) => {
                self.server().saves.lock().is_transferring = true;
                let task = Task::Transfer;
                self.job = Some(Job { task, feed, writer });
            }
            Err(error) => {
                self.server().saves.lock().snapshot_keys = 0;
                transfer.fail(format_args!("cannot start a thread: {error}"));
            }
        }
    }
}
