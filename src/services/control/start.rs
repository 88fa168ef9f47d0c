//! Loading the data at startup. No file is changed until all of them have been read.

use std::path::Path;
use std::time::Duration;

use super::ControlThread;
use crate::engine::{Engine, Logging};
use crate::primitives::time::Millis;
use crate::services::persistence::Loader;
use crate::services::persistence::aof::{Extent, PartKind};
use crate::state::StatusFlags;
use crate::state::control::ControlRequest;
use crate::state::persistence::Attempts;
use crate::state::persistence::files::{Error, SourceFile, if_present};

const REPORT_PERIOD: Millis = 2000;

/// Publishes the progress of loading, and answers the few requests that are allowed meanwhile.
struct LoadMonitor<'a> {
    engine: &'a Engine,
    clock: fn() -> u64,
    /// The total size of the files that have been loaded.
    done: u64,
    reported_at: Millis,
    is_stopped: bool,
}

impl LoadMonitor<'_> {
    fn measure<T>(
        &mut self,
        source: SourceFile,
        load: impl FnOnce(SourceFile, &mut dyn FnMut(u64) -> bool) -> T,
    ) -> T {
        tracing::info!("Loading {:?}, of {} bytes", source.path, source.len);
        let len = source.len;
        let outcome = load(source, &mut |offset| self.advance(offset));
        self.done += len;
        outcome
    }

    fn advance(&mut self, offset: u64) -> bool {
        let server = &self.engine.server;
        let now = (self.clock)() / 1000;
        server.saves.lock().loaded_bytes = self.done + offset;
        if now > self.reported_at + REPORT_PERIOD {
            self.reported_at = now;
            let total = server.saves.lock().load_total_bytes.max(1);
            tracing::info!("Loaded {}%", (self.done + offset) * 100 / total);
        }
        for request in std::iter::from_fn(|| server.control.next_request(Duration::ZERO)) {
            match request {
                ControlRequest::Stop(_) => self.is_stopped = true,
                ControlRequest::AbortStop(deferred) => {
                    deferred.reply(&server.clients, |_| Err(super::stop::NOT_STOPPING))
                }
                ControlRequest::Reconfigure(_, deferred) => {
                    deferred.reply(&server.clients, |reply| reply.ok())
                }
                ControlRequest::RewriteConfig(deferred) => {
                    super::config_file::rewrite(server, deferred)
                }
                ControlRequest::SaveUsers(path, deferred) => {
                    super::config_file::save_users(server, &path, deferred)
                }
                ControlRequest::Wake | ControlRequest::Free(_) => {}
                _ => unreachable!("other commands are refused while loading"),
            }
        }
        !self.is_stopped
    }
}

impl ControlThread {
    /// Fails with [`Error::Cancelled`] if the server is told to stop meanwhile.
    pub fn load(&mut self) -> Result<(), Error> {
        let engine = self.engine.clone();
        let started_at = self.now();
        self.server().saves.lock().load_started_at = started_at;
        if !self.config.persistence.save.is_empty() {
            match self.lock_rdb() {
                Err(error @ Error::InUse(_)) => return Err(error),
                Err(error) => tracing::warn!("Saves will fail: {error}"),
                Ok(()) => {}
            }
        }
        let mut loader = Loader::new(&engine, self.clock);
        let mut monitor = LoadMonitor {
            engine: &engine,
            clock: self.clock,
            done: 0,
            reported_at: started_at,
            is_stopped: false,
        };
        let is_logged = self.config.persistence.appendonly;
        let is_superseded = is_logged && self.is_aof_superseded()?;
        let has_manifest = is_logged && !is_superseded && !self.folder()?.manifest.parts.is_empty();
        if has_manifest {
            self.load_folder(&mut loader, &mut monitor)?;
        } else if self.config.sentinel.is_none() {
            self.load_single_file(is_logged && !is_superseded, &mut loader, &mut monitor)?;
        }
        let stats = &engine.server.stats;
        let ceiling = engine.server.stats.process.memory_ceiling.get();
        let (keys, expired_keys) = loader.install(&mut self.job_poster);
        if let Some(mark) = loader.mark() {
            self.resume_history(mark);
        }
        if ceiling > 0 {
            // The ceiling was computed while the loaded data took memory but did not yet count as used.
            stats
                .process
                .memory_ceiling
                .set(ceiling + stats.used_memory());
        }
        if monitor.done > 0 {
            let seconds = self.now().saturating_sub(started_at) as f64 / 1000.0;
            tracing::info!("DB loaded from disk: {keys} keys in {seconds:.3} seconds");
        }
        if is_logged && !has_manifest {
            self.begin_rewrite()?;
            self.finish_job()?;
        }
        self.choose_sync_policy();
        let mut status = self.server().saves.lock();
        status.loaded_keys = keys;
        status.expired_keys = expired_keys;
        status.rewrites = Attempts::default();
        status.saved_at = self.now();

        self.server().status.set(StatusFlags::LOADING, false);
        Ok(())
    }

    fn is_aof_superseded(&mut self) -> Result<bool, Error> {
        let tombstone = self.folder()?.tombstone();
        let is_superseded =
            tombstone.is_set(&self.files)? && self.files.exists(&self.rdb_path())?;
        if is_superseded {
            tracing::warn!(
                "The RDB was saved after the AOF was turned off, so it is loaded and begins a new AOF"
            );
        }
        Ok(is_superseded)
    }

    /// Loads a single-file AOF, from before Redis 7, if `wants_aof` and there is one. Otherwise loads the RDB.
    fn load_single_file(
        &self,
        wants_aof: bool,
        loader: &mut Loader,
        monitor: &mut LoadMonitor,
    ) -> Result<(), Error> {
        let settings = &self.config.persistence;
        let old_aof = self.config.dir.join(&settings.appendfilename);
        if wants_aof && let Some(source) = if_present(self.files.read(&old_aof))? {
            let len = source.len;
            self.server().saves.lock().load_total_bytes = len;
            let mut extent =
                monitor.measure(source, |source, progress| loader.load_aof(source, progress))?;
            self.accept_tail(&old_aof, len, &mut extent, true)
                .map_err(|error| with_remedy(error, &old_aof))?;
            tracing::info!("{old_aof:?} is left as it is, and will not be read again");
        } else if let Some(source) = if_present(self.files.read(&self.rdb_path()))? {
            self.server().saves.lock().load_total_bytes = source.len;
            let loaded =
                monitor.measure(source, |source, progress| loader.load_rdb(source, progress));
            loaded.map_err(|error| {
                error.advising("`shardine check-rdb` lists all that keeps the file from loading")
            })?;
        }
        Ok(())
    }

    /// Loads the files in the AOF's manifest, and continues the log at the end of the last one.
    fn load_folder(&mut self, loader: &mut Loader, monitor: &mut LoadMonitor) -> Result<(), Error> {
        let files = self.files.clone();
        let dir = self.config.dir.clone();
        let folder = self.folder()?;
        folder.finish_upgrade(&dir)?;
        let manifest = folder.manifest_path();
        let open = |part| Ok((files.read(&folder.path(part))?, part.kind));
        let sources = folder
            .manifest
            .needed()
            .map(open)
            .collect::<Result<Vec<_>, Error>>()?;
        let total = sources.iter().map(|(source, _)| source.len).sum();
        self.server().saves.lock().load_total_bytes = total;

        let count = sources.len();
        let mut size = 0;
        let mut last = None;
        for (source, kind) in sources {
            let path = source.path.clone();
            let len = source.len;
            let mut extent =
                monitor.measure(source, |source, progress| loader.load_aof(source, progress))?;
            let is_end = monitor.done == total && (kind == PartKind::Increment || count == 1);
            if self
                .accept_tail(&path, len, &mut extent, is_end)
                .map_err(|error| with_remedy(error, &manifest))?
            {
                extent.cut(&files, &path)?;
            }
            size += extent.whole;
            if kind == PartKind::Base {
                // Growth counts from the last rewrite. Otherwise frequent restarts would put off the next
                // rewrite forever.
                self.server().saves.lock().aof_base_bytes = extent.whole;
            }
            last = (kind == PartKind::Increment).then_some((path, extent.whole));
        }

        let folder = self.folder()?;
        let (target, len) = match last {
            Some((path, len)) => (files.open(&path)?, len),
            None => {
                let (part, target) = folder.new_increment()?;
                folder.extend(part)?;
                (target, 0)
            }
        };
        // If the last run was killed, the data that has just been loaded may never have been synced.
        target.sync()?;

        files.sync_folder_of(&target.path)?;
        self.delete_old_aof_files();
        let server = self.server();
        server.aof.begin(target, len, true);
        server.aof.size.set(size);
        self.job_poster
            .run_job_with_log(Logging::On, |_, _| (), |()| ());
        self.is_aof_on = true;
        Ok(())
    }

    /// Returns whether the file ends in an incomplete write or in damage. Fails if that is not allowed for this file.
    pub(super) fn accept_tail(
        &self,
        path: &Path,
        len: u64,
        extent: &mut Extent,
        is_end: bool,
    ) -> Result<bool, Error> {
        let dropped = len - extent.whole;
        if let Some(damage) = extent.damage.take() {
            if dropped > self.config.persistence.aof_max_corrupt_tail {
                return Err(damage);
            }
            tracing::warn!(
                "{damage}. As aof-load-corrupt-tail-max-size allows, the last {dropped} bytes are dropped"
            );
            return Ok(true);
        }
        let refusal = |cause| Err(Error::damaged(path, extent.whole, cause));
        match extent.is_torn(len) {
            false => Ok(false),
            true if !is_end => refusal("the file is truncated, and is not the AOF's last"),
            true if !self.config.persistence.aof_load_truncated => {
                refusal("the last write is torn, and aof-load-truncated is no")
            }
            true => {
                let whole = extent.whole;
                tracing::warn!(
                    "{path:?} has a torn tail, and is truncated to its last whole transaction: \
                     {dropped} bytes from offset {whole} on are dropped"
                );
                Ok(true)
            }
        }
    }
}

/// `aof` is what the checker is to be given: a manifest, or a single file.
fn with_remedy(error: Error, aof: &Path) -> Error {
    error.advising(&format!(
        "`shardine check-aof --fix {aof:?}` keeps a copy of the last file, and cuts it back to before a fault. \
         So does aof-load-corrupt-tail-max-size, without the copy"
    ))
}
