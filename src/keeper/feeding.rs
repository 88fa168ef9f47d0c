//! A primary's side of a sync: resuming a replica from the backlog, or cutting a snapshot for all that wait.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use std::time::Duration;

use super::{Keeper, Task};
use crate::engine::Logging;
use crate::persistence::Resync;
use crate::persistence::snapshot::{Purpose, Snapshot, Transfer};
use crate::replication::{Failover, Follower, LinkStage, ReplId, Stage, State};
use crate::resp::Error;
use crate::sync::lock;
use crate::threads;

fn is_waiting(follower: &&Follower) -> bool {
    follower.stage == Stage::AwaitingCut
}

fn purpose_for(follower: &Follower) -> Purpose {
    match follower.greeting.wants_valkeys_format() {
        true => Purpose::Valkey,
        false => Purpose::Rdb,
    }
}

impl Keeper {
    pub(super) fn resync(
        &mut self,
        Resync {
            promise,
            from,
            is_handover,
        }: Resync,
    ) {
        if let Err(error) = self.check_resync(from.map(|(id, _)| id), is_handover) {
            return self.answer(Some(promise), |_| Err(error));
        }
        let (clients, counts) = (&self.engine.admin.clients, &self.replication().counts);
        self.replication().change(|state| {
            let (id, resumed) = (
                state.history.id(),
                from.filter(|&(id, offset)| state.history.can_resume(id, offset)),
            );
            let follower = state.followers.attach(&promise.client, self.now());
            let Some((_, offset)) = resumed else {
                tracing::info!("Replica {} needs a full sync", follower.name());
                counts.full_syncs.add(1);
                return counts.refused_partial_syncs.add(from.is_some().into());
            };
            tracing::info!("Replica {} resumes from offset {offset}", follower.name());
            counts.partial_syncs.add(1);
            (follower.stage, follower.cursor) = (Stage::Online, Some(offset));
            match follower.greeting.takes_new_id {
                true => follower.send(format!("+CONTINUE {id}\r\n"), clients),
                false => follower.send("+CONTINUE\r\n", clients),
            }
        });
        promise.waive(clients);
    }

    fn check_resync(&mut self, from: Option<ReplId>, is_handover: bool) -> Result<(), Error> {
        if is_handover {
            match &*self.replication().state() {
                State { upstream: None, .. } => {
                    return Err(Error::new("ERR PSYNC FAILOVER can't be sent to a master."));
                }
                state if from != Some(state.history.id()) => {
                    return Err(Error::new(
                        "ERR PSYNC FAILOVER replid must match my replid.",
                    ));
                }
                _ => {}
            }
            self.name_primary(None);
        }
        self.attend_to_role();
        let state = self.replication().state();
        if state.failover != Failover::None {
            return Err(Error::new("NOMASTERLINK Can't SYNC while failing over"));
        }
        match state
            .upstream
            .as_ref()
            .is_some_and(|upstream| upstream.stage != LinkStage::Connected)
        {
            true => Err(Error::new(
                "NOMASTERLINK Can't SYNC while not connected with my master",
            )),
            false => Ok(()),
        }
    }

    pub(super) fn attend_to_replicas(&mut self) {
        let (now, settings) = (self.now(), &self.config.replication);
        self.replication().tick(now, &self.engine.admin.clients);
        let state = self.engine.admin.replication.state();
        if state.followers.iter().next().is_some() {
            self.accompanied_at = now;
        }
        let waiting = state.followers.iter().filter(is_waiting);
        // One snapshot has one format. Those that want the other wait for the next.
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
        let is_unused =
            settings.backlog_ttl > 0 && now > self.accompanied_at + settings.backlog_ttl * 1000;
        if is_due && self.job.is_none() {
            self.begin_transfer(purpose, is_streamed);
        } else if is_unused && self.replication().is_feeding() {
            self.stop_feeding();
            self.replication().state().history.forget();
            tracing::info!(
                "The backlog has been freed, since there has been no replica for repl-backlog-ttl"
            );
        }
    }

    pub(super) fn stop_feeding(&mut self) {
        let logging = if self.is_logging {
            Logging::Unchanged
        } else {
            Logging::Off
        };
        let replication = &self.engine.admin.replication;
        self.visitor
            .visit_with_log(logging, |_, _| (), |()| replication.set_feeding(false));
    }

    /// Cuts a snapshot that says where in the stream it stands. `at_cut` runs while the stream is there.
    pub(super) fn cut_marked(
        &mut self,
        purpose: Purpose,
        logging: Logging,
        at_cut: impl FnOnce(&mut State),
    ) -> Snapshot {
        let (_gate, replication) = (lock(&self.gate), &self.engine.admin.replication);
        self.visitor.visit_with_log(
            logging,
            move |scene, db| Snapshot::cut(scene, db, purpose),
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

    fn begin_transfer(&mut self, purpose: Purpose, is_streamed: bool) {
        let (engine, mut receivers) = (Arc::clone(&self.engine), Vec::new());
        let admin = &engine.admin;
        let is_primary = admin.replication.state().upstream.is_none();
        let logging = if is_primary {
            Logging::On
        } else {
            Logging::Unchanged
        };
        let snapshot = self.cut_marked(purpose, logging, |state| {
            if is_primary {
                admin.replication.set_feeding(true);
                state.history.keep();
            }
            let Some(mark) = state.history.mark() else {
                return state.followers.dismiss(&admin.clients);
            };
            for follower in state
                .followers
                .iter_mut()
                .filter(|follower| is_waiting(&&**follower) && purpose_for(follower) == purpose)
            {
                follower.stage = Stage::AwaitingFile;
                follower.cursor = (!follower.greeting.wants_only_snapshot).then_some(mark.offset);
                if !follower.greeting.is_mute {
                    follower.send(
                        format!("+FULLRESYNC {} {}\r\n", mark.id, mark.offset),
                        &admin.clients,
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
            .join(format!("sync-{}.rdb", admin.identity.run_id));
        let transfer = Transfer {
            engine,
            receivers,
            is_streamed,
            files: self.files.clone(),
            path,
        };
        self.spawn_job(Task::Transfer, snapshot, |snapshot, _| {
            transfer.run(snapshot);
            None
        });
    }

    /// Lets the replicas catch up before a stop, for a while. Says whether the stop is to go ahead.
    pub(super) fn await_replicas(&mut self) -> bool {
        let is_owed = |follower: &&Follower| !follower.greeting.is_mute;
        if !self
            .replication()
            .state()
            .followers
            .online()
            .any(|follower| is_owed(&follower))
        {
            return true;
        }
        self.drain_writes();
        let (replication, is_waiting) = (self.replication(), &self.storage().is_stop_waiting);
        let offset =
            replication.ask_for_last_acks(&mut replication.state(), &self.engine.admin.clients);
        let end = self.now() + self.config.replication.shutdown_timeout * 1000;
        is_waiting.store(true, Relaxed);
        while is_waiting.load(Relaxed) {
            let state = replication.state();
            match state
                .followers
                .online()
                .filter(is_owed)
                .find(|follower| follower.applied < offset)
            {
                Some(_) if self.now() < end => {}
                Some(follower) => {
                    tracing::warn!(
                        "Replica {} is still {} bytes behind",
                        follower.name(),
                        offset - follower.applied
                    );
                    break;
                }
                None => break,
            }
            drop(state);
            threads::sleep(Duration::from_millis(1));
        }
        is_waiting.swap(false, Relaxed)
    }
}
