//! Marks a tracking client's steps, and keeps CLIENT CACHING to the one command or transaction that
//! it is for.

use super::{Dispatch, Flow};
use crate::catalog::{Args, Traits};
use crate::session::transaction::Phase;

impl Dispatch<'_> {
    pub(super) fn track_command(&mut self, args: &Args, first_step: usize) {
        let client = self.context.client;
        let is_exception = client.tracking.has_exception();
        self.plan.track(first_step, client, Some(is_exception));
        let is_about_client = || {
            let command = self.registry.identify(args);
            command.is_ok_and(|command| command.has(Traits::KEEPS_CACHING_CHOICE))
        };
        if is_exception && self.transaction.phase == Phase::Closed && !is_about_client() {
            client.tracking.spend_exception();
        }
    }

    /// A transaction that changes the client's tracking ends its share of the turn, so its steps can
    /// look at the client as they run.
    pub(super) fn track_transaction(&mut self, first_step: usize, flow: Flow) {
        let client = self.context.client;
        let mut queued = self.transaction.commands.iter();
        if self.is_tracking || queued.any(|(command, _)| command.has(Traits::CHANGES_TRACKING)) {
            let is_exception = (flow != Flow::EndShare).then(|| client.tracking.has_exception());
            self.plan.track(first_step, client, is_exception);
            client.tracking.spend_exception();
        }
    }
}
