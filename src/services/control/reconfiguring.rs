//! The changes of CONFIG SET that can fail outside the core, and must then leave nothing changed.

use std::sync::Arc;

use super::ControlThread;
use crate::config::{Config, tls};
use crate::resp::Error;
use crate::state::clients::DeferredReply;
use crate::state::control::NetworkChange;

/// Given the configuration before and after, listens on the ports that are new, and gives what has
/// clients accepted there, and no longer on those that are gone.
pub type Binder = Box<dyn Fn(&Config, &Config) -> Option<Switch> + Send>;
type Switch = Box<dyn FnOnce()>;

impl ControlThread {
    pub fn bind_with(&mut self, binder: Binder) {
        self.binder = binder;
    }

    /// The configuration has been replaced already.
    pub(super) fn reconfigure(&mut self, before: Arc<Config>, deferred: DeferredReply) {
        let outcome = self.follow(before);
        self.answer(Some(deferred), |reply| outcome.and_then(|()| reply.ok()));
    }

    /// It is replaced only once the certificates and the ports are had.
    pub(super) fn change_network(&mut self, change: NetworkChange, deferred: DeferredReply) {
        let NetworkChange {
            before,
            mut after,
            reloader,
        } = change;
        let attempt = || {
            if let Some(directive) = reloader {
                after.tls_context = tls::TlsContext::load_if_used(&after.tls).map_err(|error| {
                    let reason = format!("Unable to update TLS configuration: {error}");
                    tracing::warn!("{reason}");
                    Error::config_set(directive.as_bytes(), &reason)
                })?;
            }
            let switch = self.open_ports(&before, &after)?;
            let expected = Arc::clone(&before);
            let is_replaced = self.job_poster.run_job(move |context, _| {
                let server = context.server;
                Arc::ptr_eq(&server.config.current(), &expected).then(|| server.reconfigure(after))
            });
            is_replaced.ok_or(Error::config_set(
                reloader.unwrap_or("port").as_bytes(),
                "another client changed the configuration meanwhile",
            ))?;
            self.config = self.engine.server.config.current();
            self.follow(before).map(|()| switch())
        };
        let outcome = attempt();
        self.answer(Some(deferred), |reply| outcome.and_then(|()| reply.ok()));
    }

    fn open_ports(&self, before: &Config, after: &Config) -> Result<Switch, Error> {
        let directive = match (before.port == after.port, before.tls.port == after.tls.port) {
            (true, true) => return Ok(Box::new(|| ())),
            (_, true) => "port",
            (_, false) => "tls-port",
        };
        (self.binder)(before, after).ok_or(Error::config_set(
            directive.as_bytes(),
            "Unable to listen on this port. Check server logs.",
        ))
    }

    /// Goes back to `before` if an AOF has been turned on, and cannot begin.
    fn follow(&mut self, before: Arc<Config>) -> Result<(), Error> {
        let is_turned_on = self.config.persistence.appendonly && !before.persistence.appendonly;
        let is_to_begin = is_turned_on && self.job.is_none() && !self.server().aof.is_whole();
        let outcome = if is_to_begin {
            self.begin_rewrite()
        } else {
            Ok(())
        };
        if outcome.is_err() {
            self.config = Arc::clone(&before);
            self.job_poster
                .run_job(move |context, _| context.server.reconfigure(Config::clone(&before)));
        }
        self.attend();
        outcome.or(Err(Error::config_set(
            b"appendonly",
            "Unable to turn on AOF. Check server logs.",
        )))
    }
}
