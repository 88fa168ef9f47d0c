//! The RDB: SAVE, BGSAVE, the `save` rules, and the empty file that FLUSHALL leaves.

use std::path::PathBuf;

use super::{ControlThread, Task, Written};
use crate::engine::Logging;
use crate::primitives::time::{Millis, Position};
use crate::resp;
use crate::services::persistence::aof::Tombstone;
use crate::services::persistence::snapshot::{Purpose, Snapshot};
use crate::state::clients::DeferredReply;
use crate::state::persistence::files::{Draft, Error};
use crate::state::{StatusFlags, StepContext};

const LONGEST_PAUSE: Millis = 5000;

const IN_PROGRESS: resp::Error = resp::Error::new("ERR Background save already in progress");
const FAILED: resp::Error = resp::Error::new("ERR");

pub struct Save {
    /// Where the RDB was to be when the save began.
    path: PathBuf,
    changes: u64,
    /// Present if the AOF had been turned off before this snapshot began.
    tombstone: Option<Tombstone>,
    /// The clients in SAVE. Empty for a background save.
    pub savers: Vec<DeferredReply>,
}

impl ControlThread {
    pub(super) fn new_save(&self, changes: u64, savers: Vec<DeferredReply>) -> Save {
        Save {
            path: self.rdb_path(),
            changes,
            tombstone: self.tombstone.clone(),
            savers,
        }
    }

    pub(super) fn save(&mut self, deferred: DeferredReply) {
        match self.task() {
            Some(Task::Save(save)) if save.savers.is_empty() => {
                self.answer(Some(deferred), |_| Err(IN_PROGRESS))
            }
            _ => self.savers.push(deferred),
        }
    }

    pub(super) fn background_save(&mut self, may_wait: bool, deferred: Option<DeferredReply>) {
        let outcome = match self.task() {
            Some(Task::Save(_)) if deferred.is_some() => Err(IN_PROGRESS),
            Some(_) if may_wait => {
                self.server().saves.lock().saves.is_scheduled = true;
                Ok("Background saving scheduled")
            }
            Some(_) => Err(resp::Error::new(
                "ERR Another child process is active (AOF?): can't BGSAVE right now. \
                 Use BGSAVE SCHEDULE in order to schedule a BGSAVE whenever possible.",
            )),
            None => {
                // As in Redis, a failure shows in INFO and the log.
                _ = self.begin_save();
                Ok("Background saving started")
            }
        };
        self.answer(deferred, |reply| reply.status(outcome?));
    }

    /// Stops the running background save, or else forgets a scheduled one. A client's SAVE is left to finish.
    pub(super) fn cancel_save(&mut self, deferred: DeferredReply) {
        let outcome = if matches!(self.task(), Some(Task::Save(save)) if save.savers.is_empty()) {
            self.cancel_job();
            Ok("Background saving cancelled")
        } else if std::mem::take(&mut self.server().saves.lock().saves.is_scheduled) {
            Ok("Scheduled background saving cancelled")
        } else {
            Err(resp::Error::new(
                "ERR Background saving is currently not in progress or scheduled",
            ))
        };
        self.answer(Some(deferred), |reply| reply.status(outcome?));
    }

    /// Writes an empty RDB after FLUSHALL. A running save is cancelled, because it would bring the keys back.
    pub(super) fn save_empty_rdb(&mut self, changes: u64, deferred: Option<DeferredReply>) {
        if matches!(self.task(), Some(Task::Save(_))) {
            self.cancel_job();
        }
        self.server().saves.lock().saves.begin(self.now());
        let written = self.draft_rdb().and_then(|draft| {
            let context = StepContext {
                server: &self.engine.server,
                config: &self.config,
                poster: self.job_poster.stats(),
                now_micros: (self.clock)(),
                position: Position::default(),
            };
            let len = Snapshot::empty(&context).write(&draft.target, &self.server().saves)?;
            Ok((draft, len))
        });
        _ = self.finish_save(self.new_save(changes, Vec::new()), written);
        self.answer(deferred, |reply| reply.ok());
    }

    pub(super) fn is_save_due(&self) -> bool {
        let now = self.now();
        let rules = &self.config.persistence.save;
        let changes = self
            .server()
            .saves
            .unsaved_changes(&self.engine.server.stats);
        let status = *self.server().saves.lock();
        let is_called_for = rules.iter().any(|rule| {
            let seconds = now.saturating_sub(status.saved_at) / 1000;
            status.saves.failures > 0 || (changes >= rule.changes && seconds >= rule.seconds)
        });
        !self.savers.is_empty()
            || status.saves.is_scheduled
            || (is_called_for && now >= status.saves.retry_at)
    }

    pub(super) fn begin_save(&mut self) -> Result<(), Error> {
        self.server().saves.lock().saves.begin(self.now());
        let savers = std::mem::take(&mut self.savers);
        match self.draft_rdb() {
            Ok(draft) => {
                let snapshot = self.cut_marked(Purpose::Rdb, Logging::Unchanged, |_| {});
                tracing::info!("Saving {} keys", snapshot.keys);
                let changes = snapshot.changes;
                self.begin_job(Task::Save(self.new_save(changes, savers)), snapshot, draft);
                Ok(())
            }
            Err(error) => self.finish_save(self.new_save(0, savers), Err(error)),
        }
    }

    pub(super) fn finish_save(&mut self, save: Save, written: Written) -> Result<(), Error> {
        // Deleting a large file is slow. Holding the old one open puts that off until after the replies.
        let _replaced = self.files.read(&save.path);
        let outcome = written.and_then(|(draft, _)| draft.publish(&save.path));
        if let (Ok(()), Some(tombstone)) = (&outcome, &save.tombstone)
            && let Err(error) = tombstone.set(&self.files)
        {
            tracing::warn!("The AOF cannot be marked as older than the RDB: {error}");
        }
        let now = self.now();
        let mut status = self.server().saves.lock();
        match &outcome {
            Ok(()) => {
                status.saved_at = now;
                status.saved_changes = save.changes;
                status.saves.succeed(now);
            }
            Err(_) if save.savers.is_empty() => status.saves.fail(now, LONGEST_PAUSE),
            Err(_) => status.saves.end(now),
        }
        drop(status);
        self.review_rdb_state();
        match &outcome {
            Ok(()) => tracing::info!("DB saved on disk"),
            Err(error) => tracing::warn!("The save has failed: {error}"),
        }
        for saver in save.savers {
            self.answer(Some(saver), |reply| {
                if outcome.is_ok() {
                    reply.ok()
                } else {
                    Err(FAILED)
                }
            });
        }
        outcome
    }

    pub(super) fn review_rdb_state(&mut self) {
        let settings = &self.config.persistence;
        let has_failed = self.server().saves.lock().saves.failures > 0;
        let stops_writes =
            has_failed && settings.stop_writes_on_bgsave_error && !settings.save.is_empty();
        if stops_writes
            != self
                .server()
                .status
                .get()
                .contains(StatusFlags::SAVE_FAILED)
        {
            self.server()
                .status
                .set(StatusFlags::SAVE_FAILED, stops_writes);
        }
        if matches!(self.task(), Some(Task::Save(_))) {
            return;
        }
        if settings.save.is_empty() {
            self.rdb_lock = None;
        } else if self.rdb_lock.is_some() {
            // CONFIG SET may have moved the file. If the lock cannot be had, the next save reports that.
            _ = self.lock_rdb();
        }
    }

    pub(super) fn lock_rdb(&mut self) -> Result<(), Error> {
        let path = self.rdb_path();
        if self
            .rdb_lock
            .as_ref()
            .is_none_or(|(locked, _)| *locked != path)
        {
            let lock = self.files.lock(&path)?;
            self.rdb_lock = Some((path, lock));
        }
        Ok(())
    }

    pub(super) fn rdb_path(&self) -> PathBuf {
        self.config.dir.join(&self.config.persistence.dbfilename)
    }

    fn draft_rdb(&mut self) -> Result<Draft, Error> {
        self.lock_rdb()?;
        self.files.draft(&self.rdb_path())
    }
}
