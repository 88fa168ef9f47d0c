//! Stopping. First writers are made to wait, and replies are withheld from any that had got past, so
//! that no write is acknowledged that the files will lack.

use super::{Keeper, Task};
use crate::clients::Promise;
use crate::obstacles::Obstacles;
use crate::persistence::Stop;
use crate::persistence::files::Error;
use crate::resp;

impl Keeper {
    /// Says whether the server may stop. If not, it serves on.
    pub(super) fn stop(&mut self, stop: Stop) -> bool {
        tracing::info!("Stopping on {}", stop.reason);
        self.storage().signals.set(Obstacles::STOPPING, true);
        if !stop.is_now && !self.await_replicas() {
            tracing::info!("The stop has been aborted");
            return self.serve_on(stop.promise);
        }
        // A replica that has made room for a full sync must not save that it is empty. Nor must a Sentinel.
        let is_loading = self.storage().obstacles().contains(Obstacles::LOADING);
        let saves = if is_loading || self.config.sentinel.is_some() {
            Some(false)
        } else {
            stop.saves
        };
        self.visitor.visit(|scene, _| {
            scene
                .admin
                .storage
                .answer_up_to(Some(scene.position.sequence))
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
        self.serve_on(stop.promise)
    }

    fn serve_on(&self, promise: Option<Promise>) -> bool {
        self.storage().answer_up_to(None);
        self.storage().signals.set(Obstacles::STOPPING, false);
        self.answer(promise, |_| {
            Err(resp::Error::new(
                "ERR Errors trying to SHUTDOWN. Check logs.",
            ))
        });
        false
    }

    /// Syncs the AOF, if it is on. One that is not whole needs a rewrite first.
    fn finish_log(&mut self, may_rewrite: bool) -> Result<(), Error> {
        if !self.config.persistence.appendonly {
            return Ok(());
        }
        if may_rewrite && !self.storage().appender.is_whole() {
            if !(self.is_logging && matches!(self.task(), Some(Task::Rewrite(_)))) {
                self.cancel_job();
                self.begin_rewrite()?;
            }
            self.finish_job()?;
        }
        self.flush_log();
        self.storage().appender.sync()
    }
}
