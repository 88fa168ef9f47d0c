//! The changes of CONFIG SET that can fail outside the core, and must then leave nothing changed.

use std::sync::Arc;

use super::Keeper;
use crate::clients::Promise;
use crate::config::Config;
use crate::resp::Error;

/// Listens on a configuration's port, and gives what has clients accepted there instead.
pub type Binder = Box<dyn Fn(&Config) -> Option<Box<dyn FnOnce()>> + Send>;

impl Keeper {
    pub fn bind_with(&mut self, binder: Binder) {
        self.binder = binder;
    }

    /// The configuration has been replaced already.
    pub(super) fn reconfigure(&mut self, before: Arc<Config>, promise: Promise) {
        let outcome = self.follow(before);
        self.answer(Some(promise), |reply| outcome.and_then(|()| reply.ok()));
    }

    /// It is replaced only once the port is had.
    pub(super) fn move_port(&mut self, before: Arc<Config>, after: Config, promise: Promise) {
        let attempt = || {
            let switch = (self.binder)(&after);
            let switch = switch.ok_or(Error::config_set(
                b"port",
                "Unable to listen on this port. Check server logs.",
            ))?;
            let expected = Arc::clone(&before);
            let is_replaced = self.visitor.visit(move |scene, _| {
                let store = &scene.admin.config;
                Arc::ptr_eq(&store.current(), &expected).then(|| store.replace(after))
            });
            is_replaced.ok_or(Error::config_set(
                b"port",
                "another client changed the configuration meanwhile",
            ))?;
            self.config = self.engine.admin.config.current();
            self.follow(before).map(|()| switch())
        };
        let outcome = attempt();
        self.answer(Some(promise), |reply| outcome.and_then(|()| reply.ok()));
    }

    /// Goes back to `before` if an AOF has been turned on, and cannot begin.
    fn follow(&mut self, before: Arc<Config>) -> Result<(), Error> {
        let is_turned_on = self.config.persistence.appendonly && !before.persistence.appendonly;
        let is_to_begin = is_turned_on && self.job.is_none() && !self.storage().appender.is_whole();
        let outcome = if is_to_begin {
            self.begin_rewrite()
        } else {
            Ok(())
        };
        if outcome.is_err() {
            self.config = Arc::clone(&before);
            self.visitor
                .visit(move |scene, _| scene.admin.config.replace(Config::clone(&before)));
        }
        self.attend();
        outcome.or(Err(Error::config_set(
            b"appendonly",
            "Unable to turn on AOF. Check server logs.",
        )))
    }
}
