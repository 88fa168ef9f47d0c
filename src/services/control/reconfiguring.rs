//! The control thread's part of CONFIG SET: preparing what the new values need, and then committing them.
//! If anything fails, the configuration stays as it was.

use std::sync::Arc;

use super::ControlThread;
use crate::config::tls::TlsContext;
use crate::config::{Config, ConfigChange, Resource};
use crate::resp::Error;
use crate::state::clients::DeferredReply;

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
        let outcome = match change.needs.is_empty() {
            true => Ok(()),
            false => self.prepare_and_commit(change),
        };
        // This also stops an AOF that was started for a change that then failed.
        self.config = self.engine.server.config.current();
        self.do_periodic_work();
        self.answer(Some(deferred), |reply| outcome.and_then(|()| reply.ok()));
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
            Resource::Certificates => {
                change.after.tls_context = TlsContext::load_if_used(&change.after.tls)
                    .map_err(|error| format!("Unable to update TLS configuration: {error}"))
                    .inspect_err(|reason| tracing::warn!("{reason}"))?;
                Ok(None)
            }
            Resource::Ports => match (self.binder)(&change.before, &change.after) {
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
