//! DEBUG RELOAD and DEBUG LOADAOF, which replace the data with what its files hold. Writes wait meanwhile, so none
//! is lost. If a file does not load, the data stays as it was.

use super::ControlThread;
use crate::primitives::sync::lock;
use crate::services::persistence::Loader;
use crate::state::StatusFlags;
use crate::state::clients::DeferredReply;
use crate::state::control::ReloadSource;
use crate::state::persistence::files::Error;

impl ControlThread {
    pub(super) fn reload(&mut self, source: ReloadSource, deferred: DeferredReply) {
        // Its failure has been logged, and does not concern the reload.
        _ = self.finish_job();
        self.server().status.set(StatusFlags::RELOADING, true);
        drop(lock(&self.apply_lock));
        self.drain_writes();
        let outcome = self.load_again(source);
        self.server().status.set(StatusFlags::RELOADING, false);
        self.answer(Some(deferred), |reply| match outcome {
            Ok(()) => reply.ok(),
            Err(error) => {
                tracing::warn!("The data has not been reloaded: {error}");
                Err(match source {
                    ReloadSource::Aof => {
                        "ERR Error trying to load the AOF files, check server logs."
                    }
                    _ => "ERR Error trying to load the RDB dump, check server logs.",
                }
                .to_owned()
                .into())
            }
        });
    }

    fn load_again(&mut self, source: ReloadSource) -> Result<(), Error> {
        // A replica may have dropped its data for a full sync since the command was accepted.
        if self.server().status.get().contains(StatusFlags::LOADING) {
            return Err(Error::Cancelled);
        }
        let mut loader = Loader::new(&self.engine, self.clock);
        if source == ReloadSource::Aof {
            self.load_running_aof(&mut loader)?;
        } else {
            if source == ReloadSource::NewRdb {
                self.begin_save().and_then(|()| self.finish_job())?;
            }
            // No key is left out for having expired, because the AOF and the replicas must be told when it goes.
            let file = self.files.read(&self.rdb_path())?;
            loader.load_synced(file.reader, &file.path, &mut |_| true)?;
        }
        let (keys, _) = loader.install(&mut self.job_poster);
        self.server().saves.lock().loaded_keys = keys;
        if source == ReloadSource::OldRdb && self.is_aof_on {
            self.begin_rewrite().and_then(|()| self.finish_job())?;
        }
        tracing::info!("DB reloaded by DEBUG: {keys} keys");
        Ok(())
    }

    fn load_running_aof(&mut self, loader: &mut Loader) -> Result<(), Error> {
        if self.config.persistence.appendonly {
            self.finish_log(true)?;
        }
        let files = self.files.clone();
        let folder = self.folder()?;
        // Without a manifest there is no AOF, rather than an empty one.
        files.read(&folder.manifest_path())?;
        let paths: Vec<_> = folder.manifest.needed().map(|it| folder.path(it)).collect();
        for (at, path) in paths.iter().enumerate() {
            let file = files.read(path)?;
            let len = file.len;
            let mut extent = loader.load_aof(file, &mut |_| true)?;
            self.accept_tail(
                path,
                len,
                &mut extent,
                !self.is_aof_on && at + 1 == paths.len(),
            )?;
        }
        Ok(())
    }
}
