//! Changing between primary and replica. The configuration says which role is wanted, and a replica refuses
//! writes as soon as it says so. The control thread does the rest shortly afterwards.

use std::sync::Arc;

use super::ControlThread;
use crate::commands::blocking::dismiss_all;
use crate::config::{Fsync, Primary};
use crate::engine::Logging;
use crate::primitives::sync::lock;
use crate::services::link::{Link, LinkLifetime};
use crate::state::StatusFlags;
use crate::state::persistence::files::Error;
use crate::state::replication::{Failover, LinkStage, Mark, ReplId, Upstream};

impl ControlThread {
    /// Returns once every command that has got past its checks has been logged.
    pub(super) fn drain_writes(&mut self) {
        self.engine.wait_for_turns();
        (self.job_poster).send_invalidated_keys(&self.engine.server.replication);
        self.flush_log();
    }

    pub(super) fn follow_role(&mut self) {
        self.advance_failover();
        let upstream = self.replication().state().upstream.clone();
        if upstream
            .as_ref()
            .is_none_or(|upstream| upstream.stage != LinkStage::Syncing)
        {
            self.server().status.set(StatusFlags::LOADING, false);
        }
        let wanted = self.config.replication.primary.clone();
        let followed = upstream.map(|upstream| upstream.primary);
        if wanted == followed {
            if let Some(primary) = wanted.filter(|_| !self.has_link_thread) {
                self.start_link(primary);
            }
            return;
        }
        self.end_link();
        match wanted {
            Some(primary) => {
                match followed {
                    None => self.demote(),
                    Some(_) => self.job_poster.run_job(dismiss_all),
                }
                self.lifetime = LinkLifetime::default();
                let now = self.now();
                self.replication().change(|state| {
                    state.upstream = Some(match &state.upstream {
                        Some(old) => old.redirected(primary.clone(), now),
                        None => Upstream::new(primary.clone()),
                    });
                });
                self.start_link(primary);
            }
            None => self.promote(),
        }
    }

    /// Resumes the replication history that the loaded RDB was saved in. No key may have expired since the
    /// load.
    pub(super) fn resume_history(&mut self, mark: Mark) {
        self.replication().state().history.restart_at(mark);
        if self.config.replication.primary.is_none() {
            // The last run may have written more after the save, so the stream needs a new ID.
            self.promote();
        }
    }

    /// Sets the primary in the configuration, as REPLICAOF does. [`Self::follow_role`] does the rest.
    pub(super) fn set_primary(&mut self, primary: Option<Primary>) {
        self.job_poster.run_job(|context, _| {
            context
                .server
                .edit_config(|config| config.replication.primary = primary);
        });
        self.config = self.engine.server.config.current();
    }

    fn end_link(&mut self) {
        let _apply_lock = lock(&self.apply_lock);
        self.replication().change(|_| self.lifetime.end());
    }

    /// If no thread can be started, the link stays down, and the control thread's next round tries again.
    fn start_link(&mut self, primary: Primary) {
        let link = Link {
            engine: Arc::clone(&self.engine),
            primary,
            lifetime: self.lifetime.clone(),
            apply_lock: Arc::clone(&self.apply_lock),
            installs: self.installs.0.clone(),
            files: self.files.clone(),
            network: Arc::clone(&self.network),
            clock: self.clock,
        };
        let outcome = link.start();
        self.has_link_thread = outcome.is_ok();
        if let (Err(error), Some(upstream)) = (outcome, &mut self.replication().state().upstream) {
            upstream.note_error(format!("cannot start a thread: {error}"));
        }
    }

    /// Makes this primary a replica. Its own replicas stay connected, since the new primary may continue the
    /// same history.
    fn demote(&mut self) {
        self.engine.wait_for_turns();
        self.job_poster.run_job(|context, db| {
            dismiss_all(context, db);
            db.void_all_claims();
        });
        self.stop_feeding();
        self.cancel_sync_waiters();
        self.replication()
            .state()
            .cancel_waits(&self.engine.server.clients);
    }

    fn promote(&mut self) {
        self.require_whole_aof();
        let server = &self.engine.server;
        let has_history = server.replication.state().history.mark().is_some();
        let logging = if has_history {
            Logging::On
        } else {
            Logging::Unchanged
        };
        self.job_poster.run_job_with_log(
            logging,
            |_, _| (),
            |()| {
                server.replication.set_feeding(has_history);
                server.replication.change(|state| {
                    state.history.branch(ReplId::random());
                    state.followers.dismiss(&server.clients);
                    if state.upstream.take().is_some() {
                        tracing::info!("This server is now a primary");
                    }
                });
            },
        );
        self.had_replica_at = self.now();
    }

    /// After a full sync the AOF may need a rewrite, and a crash before that ends would lose all new writes.
    /// `appendfsync always` rules that out, so a replica that is promoted during that time refuses writes.
    fn require_whole_aof(&self) {
        let appender = &self.server().aof;
        if self.is_aof_on
            && self.config.persistence.appendfsync == Fsync::Always
            && self.replication().state().upstream.is_some()
            && !appender.is_whole()
        {
            let cause = "it has yet to be rewritten after a full sync";
            appender.set_failure(Some(&Error::LogFailed(cause.into())));
        }
    }

    fn advance_failover(&mut self) {
        let failover = self.replication().state().failover.clone();
        match failover {
            Failover::Waiting(handover) if handover.offset.is_none() => {
                self.drain_writes();
                self.replication().change(|state| {
                    let offset = self
                        .replication()
                        .ask_for_last_acks(state, &self.engine.server.clients);
                    if let Failover::Waiting(handover) = &mut state.failover {
                        handover.offset = Some(offset);
                    }
                });
            }
            Failover::Waiting(_) => {
                if let Some(successor) = self
                    .replication()
                    .change(|state| state.choose_successor(self.now()))
                {
                    tracing::info!("Handing over to {successor}");
                    self.set_primary(Some(successor));
                }
            }
            Failover::Reverting => {
                tracing::warn!("FAILOVER has been refused or aborted");
                self.set_primary(None);
                // The writes that were held must find a primary.
                if self.replication().state().upstream.is_some() {
                    self.end_link();
                    self.promote();
                }
                self.replication()
                    .change(|state| state.failover = Failover::None);
            }
            Failover::None | Failover::InProgress => {}
        }
    }
}
