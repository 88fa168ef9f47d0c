//! Rewriting the AOF: a snapshot becomes the new base file, and later commands go to a new incremental file.
//! This is also how an AOF is first created, and how it recovers from a failed sync.

use super::{ControlThread, Task, Written};
use crate::state::clients::DeferredReply;

use crate::engine::Logging;
use crate::primitives::time::Millis;
use crate::resp;
use crate::services::persistence::aof::{Folder, Part};
use crate::services::persistence::snapshot::{Purpose, Snapshot};
use crate::state::persistence::files::{Draft, Error};

/// The longest pause between failed rewrites. It is short while the AOF lacks data, and long otherwise.
const LONGEST_URGENT_PAUSE: Millis = 5000;
const LONGEST_PAUSE: Millis = 3_600_000;

pub struct Rewrite {
    /// The incremental file that begins at the snapshot. `None` if the AOF is off.
    increment: Option<Part>,
}

impl ControlThread {
    pub(super) fn background_rewrite(&mut self, deferred: Option<DeferredReply>) {
        let outcome = match self.task() {
            Some(Task::Rewrite(_)) if deferred.is_some() => Err(resp::Error::new(
                "ERR Background append only file rewriting already in progress",
            )),
            Some(_) => {
                self.is_rewrite_asked = true;
                self.show_schedule();
                Ok("Background append only file rewriting scheduled")
            }
            None => match self.begin_rewrite() {
                Ok(()) => Ok("Background append only file rewriting started"),
                Err(_) => Err(resp::Error::new(
                    "ERR Can't execute an AOF background rewriting. Please check the server logs for more information.",
                )),
            },
        };
        self.answer(deferred, |reply| reply.status(outcome?));
    }

    /// Updates INFO's `aof_rewrite_scheduled`. An AOF that waits for another snapshot before it can start
    /// counts as scheduled too.
    pub(super) fn show_schedule(&self) {
        let is_waiting =
            self.config.persistence.appendonly && !self.is_aof_on && self.job.is_some();
        self.server().saves.lock().rewrites.is_scheduled = self.is_rewrite_asked || is_waiting;
    }

    pub(super) fn is_rewrite_due(&self) -> bool {
        let settings = &self.config.persistence;
        let appender = &self.server().aof;
        let status = *self.server().saves.lock();
        let size = appender.size.get();
        let base = status.aof_base_bytes.max(1);
        let has_grown = settings.auto_aof_rewrite_percentage > 0
            && size > settings.auto_aof_rewrite_min_size as u64
            && size.saturating_sub(base) * 100 / base >= settings.auto_aof_rewrite_percentage
            && appender.failure().is_none();
        let is_called_for = settings.appendonly && (has_grown || !appender.is_whole());
        // A long pause was set while the AOF was still complete, and no longer applies if it is not.
        let pause = status.rewrites.retry_at.saturating_sub(self.now());
        let has_paused = pause == 0 || (pause > LONGEST_URGENT_PAUSE && !appender.is_whole());
        self.is_rewrite_asked || (is_called_for && has_paused)
    }

    pub(super) fn begin_rewrite(&mut self) -> Result<(), Error> {
        self.is_rewrite_asked = false;
        self.server().saves.lock().rewrites.begin(self.now());
        self.cut_for_rewrite()
            .inspect_err(|error| self.note_rewrite_failure(error))
    }

    fn cut_for_rewrite(&mut self) -> Result<(), Error> {
        let engine = self.engine.clone();
        let is_wanted = self.config.persistence.appendonly;
        let appender = &engine.server.aof;
        let folder = self.folder()?;
        let draft = folder.draft()?;
        let (increment, target) = is_wanted
            .then(|| folder.new_increment())
            .transpose()?
            .unzip();
        // A complete AOF stays complete during the rewrite, because the new incremental file is added to its
        // manifest.
        let stays_whole = appender.is_whole() && appender.failure().is_none();
        if let Some(increment) = increment.clone().filter(|_| stays_whole) {
            folder.extend(increment)?;
            // Syncing now leaves little for the sync at the snapshot's cut, which all clients wait for.
            appender.sync()?;
        }
        self.is_aof_on |= is_wanted;
        let snapshot = self.job_poster.run_job_with_log(
            if is_wanted {
                Logging::On
            } else {
                Logging::Unchanged
            },
            |context, db| Snapshot::cut(context, db, Purpose::AofBase),
            |snapshot| {
                match target {
                    Some(target) if stays_whole => appender.continue_in(target)?,
                    Some(target) => appender.begin(target, 0, false),
                    None => {}
                }
                Ok::<_, Error>(snapshot)
            },
        )?;
        tracing::info!("Rewriting the AOF with {} keys", snapshot.keys);
        self.begin_job(Task::Rewrite(Rewrite { increment }), snapshot, draft);
        Ok(())
    }

    /// Uses an existing snapshot of the current data as the AOF's base, which saves a rewrite. `appended` is
    /// the size that the log had when the data matched that snapshot. If this fails, or a client of a writable
    /// replica has written since, the AOF stays incomplete and a rewrite follows.
    pub(super) fn adopt_base(&mut self, base: (Draft, u64), appended: u64) {
        self.server().saves.lock().rewrites.begin(self.now());
        let (increment, target) = match self.folder().and_then(Folder::new_increment) {
            Ok(increment) => increment,
            Err(error) => return self.note_rewrite_failure(&error),
        };
        let appender = &self.engine.server.aof;
        let written = self.job_poster.run_job_with_log(
            Logging::On,
            |_, _| (),
            |()| {
                if appender.appended() != appended {
                    return Err(Error::Cancelled);
                }
                appender.begin(target, 0, false);
                Ok(base)
            },
        );
        let increment = Some(increment);
        _ = self.finish_rewrite(Rewrite { increment }, written);
    }

    pub(super) fn finish_rewrite(
        &mut self,
        rewrite: Rewrite,
        written: Written,
    ) -> Result<(), Error> {
        if let (Err(_), Some(increment), Some(folder)) =
            (&written, &rewrite.increment, &mut self.folder)
            && !self.engine.server.aof.is_whole()
            && folder
                .manifest
                .needed()
                .all(|part| part.name != increment.name)
        {
            folder.discard(increment);
        }
        let outcome = written.and_then(|(draft, len)| self.rebase(draft, len, rewrite.increment));
        match &outcome {
            Ok(()) => {
                self.server().saves.lock().rewrites.succeed(self.now());
                tracing::info!("Background AOF rewrite finished successfully");
            }
            Err(error) => self.note_rewrite_failure(error),
        }
        outcome
    }

    fn rebase(&mut self, draft: Draft, len: u64, increment: Option<Part>) -> Result<(), Error> {
        let engine = self.engine.clone();
        let is_on = increment.is_some();
        let server = &engine.server;
        let folder = self.folder()?;
        if is_on {
            server.aof.sync()?;
        }
        folder.rebase(draft, increment)?;
        let tombstone = (!is_on).then(|| folder.tombstone());
        self.tombstone = self.tombstone.take().and(tombstone);
        let size = server.aof.make_whole(len);
        server.saves.lock().aof_base_bytes = size;
        self.delete_old_aof_files();
        if is_on {
            server.aof.sync()?;
        }
        Ok(())
    }

    pub(super) fn delete_old_aof_files(&mut self) {
        if let Some(folder) = &mut self.folder
            && !self.config.persistence.keeps_old_aof_files
        {
            folder.delete_history();
        }
    }

    fn note_rewrite_failure(&self, error: &Error) {
        let now = self.now();
        let appender = &self.server().aof;
        let is_whole = appender.is_whole();
        if !is_whole {
            appender.close();
        }
        let rewrites = &mut self.server().saves.lock().rewrites;
        if matches!(error, Error::Cancelled) {
            return rewrites.end(now);
        }
        tracing::warn!("The rewrite of the AOF has failed: {error}");
        rewrites.fail(
            now,
            if is_whole {
                LONGEST_PAUSE
            } else {
                LONGEST_URGENT_PAUSE
            },
        );
    }

    pub(super) fn folder(&mut self) -> Result<&mut Folder, Error> {
        let folder = match self.folder.take() {
            Some(folder) => folder,
            None => Folder::open(&self.files, &self.config)?,
        };
        Ok(self.folder.insert(folder))
    }
}
