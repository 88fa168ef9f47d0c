//! The control thread's part of CONFIG SET: preparing what the new values need, and then committing them.
//! If anything fails, the configuration stays as it was.

use std::sync::Arc;

use super::ControlThread;
use crate::config::tls::TlsContext;
use crate::config::{Config, ConfigChange, Resource};
use crate::resp::Error;
use crate::services::persistence::aof::Folder;
use crate::state::clients::DeferredReply;
use crate::state::cluster::Durability;

/// Takes the old and the new configuration, and opens the ports that are new. Its result moves the
/// workers over to those ports.
pub type Binder = Box<dyn Fn(&Config, &Config) -> Option<AfterCommit> + Send>;

/// Puts a prepared resource to use. Dropping it releases the resource instead.
type AfterCommit = Box<dyn FnOnce()>;

impl ControlThread {
    pub fn bind_with(&mut self, binder: Binder) {
        self.binder = binder;
    }

    pub(super) fn reconfigure(&mut self, change: ConfigChange, deferred: DeferredReply) {
        let concerns_cluster = change.concerns_cluster();
        let kept_old_files = change.before.persistence.keeps_old_aof_files;
        let outcome = match change.needs.is_empty() {
            true => Ok(()),
            false => self.prepare_and_commit(change),
        };
        // This also stops an AOF that was started for a change that then failed.
        self.config = self.engine.server.config.current();
        if kept_old_files {
            self.delete_old_aof_files();
        }
        self.do_periodic_work();
        match self.server().membership.get() {
            Some(membership) if concerns_cluster && outcome.is_ok() => {
                membership.answer_later(deferred, Durability::Written, |reply| reply.ok())
            }
            _ => self.answer(Some(deferred), |reply| outcome.and_then(|()| reply.ok())),
        }
    }

    /// Reads the TLS files again if `tls-auto-reload-interval` has passed and one of them has changed.
    pub(super) fn renew_certificates(&mut self) {
        let config = Arc::clone(&self.config);
        let period = config.tls.reload_period * 1000;
        let is_due = period > 0 && self.now() >= self.certificates_checked_at + period;
        let Some(old) = config.tls_context.as_ref().filter(|_| is_due) else {
            return;
        };
        self.certificates_checked_at = self.now();
        if !old.is_outdated(&config.tls) {
            return;
        }
        match TlsContext::load_if_used(&config.tls) {
            Err(error) => tracing::warn!("The TLS files have changed, but are not usable: {error}"),
            Ok(renewed) => {
                self.job_poster.run_job(|context, _| {
                    (context.server).edit_config(|config| config.tls_context = renewed)
                });
                tracing::info!("The TLS files have been read again");
            }
        }
    }

    /// Checks that the data files can be kept where `config` says, and makes its `dir` absolute.
    fn prepare_data_files(&self, config: &mut Config) -> Result<AfterCommit, String> {
        // With the dot, this fails for a file, and for a directory that may not be entered.
        let dir = self.config.dir.join(&config.dir).join(".");
        let found = dir.metadata().and_then(|_| dir.canonicalize());
        config.dir = found.map_err(|error| error.to_string())?;
        let rdb = config.dir.join(&config.persistence.dbfilename);
        if rdb != self.rdb_path() && !config.persistence.save.is_empty() {
            self.files.lock(&rdb).map_err(|error| error.to_string())?;
        }
        if config.dir != self.config.dir && config.persistence.appendonly {
            Folder::open(&self.files, config).map_err(|error| error.to_string())?;
        }
        let dir = config.dir.clone();
        Ok(Box::new(move || {
            if let Err(error) = std::env::set_current_dir(&dir) {
                tracing::warn!("Cannot change to the directory {dir:?}: {error}");
            }
        }))
    }

    fn prepare_and_commit(&mut self, mut change: ConfigChange) -> Result<(), Error> {
        let mut after_commit = Vec::new();
        for need in change.needs.clone() {
            let prepared = self.prepare(need.resource, &mut change);
            after_commit.extend(prepared.map_err(|reason| need.error(&reason))?);
        }
        self.job_poster
            .run_job(move |context, _| context.server.commit(&change))?;
        after_commit.into_iter().for_each(|step| step());
        Ok(())
    }

    fn prepare(
        &mut self,
        resource: Resource,
        change: &mut ConfigChange,
    ) -> Result<Option<AfterCommit>, String> {
        match resource {
            Resource::OpenFiles => unreachable!("the limit is checked along with the values"),
            Resource::DataFiles => self.prepare_data_files(&mut change.after).map(Some),
            Resource::Certificates => {
                change.after.tls_context = TlsContext::load_if_used(&change.after.tls)
                    .map_err(|error| format!("Unable to update TLS configuration: {error}"))
                    .inspect_err(|reason| tracing::warn!("{reason}"))?;
                Ok(None)
            }
            Resource::Ports => match (self.binder)(&change.before, &change.after) {
                None if change.before.bind != change.after.bind => {
                    Err("Failed to bind to specified addresses.".into())
                }
                None => Err("Unable to listen on this port. Check server logs.".into()),
                opened => Ok(opened),
            },
            Resource::Aof => {
                // If a snapshot is running, the AOF starts when that ends.
                if self.job.is_none() && !self.server().aof.is_whole() {
                    self.config = Arc::new(change.after.clone());
                    self.begin_rewrite()
                        .or(Err("Unable to turn on AOF. Check server logs."))?;
                }
                Ok(None)
            }
        }
    }
}
