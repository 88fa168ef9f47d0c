//! Replaces a replica's data with the data of a full sync.

use std::sync::Arc;

use super::ControlThread;
use crate::engine::Logging;
use crate::primitives::sync::lock;
use crate::services::link::Install;
use crate::services::persistence::snapshot::Purpose;
use crate::state::StatusFlags;
use crate::state::persistence::files::{Draft, Error, beside};
use crate::state::replication::ReplId;
use crate::store::rdb;

impl ControlThread {
    pub(super) fn install(&mut self, install: Install) {
        let Install {
            mut loader,
            from,
            keys,
            mark,
            file,
            lifetime,
            reply,
        } = install;
        // Only this thread ends a link, so the link cannot end after this check.
        if lifetime.has_ended() {
            return;
        }
        self.cancel_job();
        if let Err(error) = keys.map_or(Ok(()), |keys| self.back_up_before_wipe(from, keys)) {
            tracing::warn!("The data that the full sync replaces has not been kept: {error}");
        }
        let engine = Arc::clone(&self.engine);
        let apply_lock = Arc::clone(&self.apply_lock);
        let server = &engine.server;
        let apply_lock = lock(&apply_lock);
        // The old AOF's files are left alone until a rewrite replaces them.
        server.aof.close();
        let appended = server.aof.appended();
        server.status.set(StatusFlags::LOADING, mark.is_none());
        server.saves.lock().load_started_at = self.now();
        let (keys, _) = loader.install(&mut self.job_poster);
        if mark.is_some() {
            self.job_poster
                .run_job(move |_, db| db.shards()[0].stats().changes.add(keys.max(1)));
        }
        server.replication.change(|state| {
            match mark {
                Some(mark) => state.history.restart_at(mark),
                None => state.history.forget(),
            }
            state.followers.dismiss(&server.clients);
        });
        drop(apply_lock);
        if mark.is_some() {
            self.persist_synced(file, appended);
        }
        _ = reply.send(loader);
    }

    /// Replaces the RDB and the AOF, so that a restart does not bring back the keys from before the sync. The
    /// primary's snapshot becomes the file that a restart loads. If both kinds of persistence are on, the RDB
    /// is saved afresh.
    fn persist_synced(&mut self, mut file: Option<(Draft, u64)>, appended: u64) {
        if self.is_aof_on
            && let Some(base) = file.take()
        {
            self.adopt_base(base, appended);
        }
        if self.config.persistence.save.is_empty() {
            return;
        }
        let Some(file) = file else {
            self.server().saves.lock().saves.is_scheduled = true;
            return;
        };
        self.server().saves.lock().saves.begin(self.now());
        let save = self.new_save(self.engine.server.stats.changes(), Vec::new());
        let written = self.lock_rdb().map(|()| file);
        // A failure is logged, and is retried like any failed save.
        _ = self.finish_save(save, written);
    }

    /// A primary that restarts without its data would wipe out its replicas' data too. So if a different
    /// replication history brings fewer than half as many keys, the current keys are first saved in a backup
    /// file.
    fn back_up_before_wipe(&mut self, from: ReplId, coming: u64) -> Result<(), Error> {
        if !self.config.persistence.is_on() || from == self.replication().state().history.id() {
            return Ok(());
        }
        let held = self.job_poster.run_job(|_, db| db.keys_in_all() as u64);
        if held <= 2 * coming {
            return Ok(());
        }
        // A primary that keeps restarting must not overwrite a larger backup with a smaller one.
        let path = beside(&self.rdb_path(), "", ".before-sync-1");
        let earlier = self.files.read(&path).ok();
        let earlier = earlier.and_then(|source| rdb::check(source.reader).ok());
        let kept: u64 = earlier.map_or(0, |summary| summary.keys.values().sum());
        if kept > 2 * held {
            tracing::warn!(
                "The primary has {coming} keys, and this replica had {held}. They are not kept, \
                 since {path:?} holds {kept} from an earlier sync"
            );
            return Ok(());
        }
        let draft = self.files.draft(&path)?;
        self.cut_marked(Purpose::Rdb, Logging::Unchanged, |_| {})
            .write(&draft.target, &self.server().saves)?;
        draft.publish(&path)?;
        self.replication().counts.kept_files.add(1);
        tracing::warn!(
            "The primary has {coming} keys, and this replica had {held}. They are kept in {path:?}"
        );
        Ok(())
    }
}
