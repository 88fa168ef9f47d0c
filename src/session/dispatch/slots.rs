//! Commands whose keys are moving to another node, or are being sent by MIGRATE.

use super::Dispatch;
use crate::catalog::{Args, CommandSpec, Flags, Traits};
use crate::commands::checks::Calls;
use crate::commands::{Handler, Verb, handler_of};
use crate::engine::Presence;
use crate::session::transaction::Phase;
use crate::state::cluster::Unsettled;
use crate::store::keyspace::Slot;

impl Dispatch<'_> {
    /// The keys of a moving slot that must be here when the command runs, if it is about to.
    #[cold]
    pub(super) fn presence_for(
        &self,
        slot: Unsettled,
        command: &CommandSpec,
        args: &Args,
    ) -> Option<Box<Presence>> {
        if self.is_to_be_queued(command)
            || matches!(handler_of(command), Handler::Control(Verb::Watch))
        {
            return None;
        }
        let mut names = Vec::new();
        for (command, args) in self.calls(command, args) {
            if command.channels.is_none() {
                command.for_each_key(&args, |at, _| names.push(args.get(at)));
            }
        }
        names.sort_unstable();
        names.dedup();
        let keys = names.into_iter().map(|name| args.other_key(name).into());
        Some(Box::new(Presence {
            keys: keys.collect(),
            slot,
        }))
    }

    #[cold]
    pub(super) fn names_key_in_transit(&self, command: &CommandSpec, args: &Args) -> bool {
        let migrations = &self.context.server.migrations;
        let calls = self.calls(command, args);
        let mut is_any = migrations.holds_scripts() && calls.any_has(Flags::RUNS_SCRIPT);
        for (command, args) in calls {
            command.for_each_key(&args, |at, _| {
                is_any = is_any || migrations.is_in_transit(args.get(at))
            });
        }
        is_any && !self.is_to_be_queued(command)
    }

    /// Whether a command that writes could change a key of the slots that are being handed over.
    #[cold]
    pub(super) fn may_reach_moving_slot(&self, command: &CommandSpec, args: &Args) -> bool {
        let moves = self.context.server.slot_moves.state();
        let is_moving = |slot: Slot| {
            (moves.current.as_ref()).is_none_or(|task| task.slots.contains(slot.number()))
        };
        let may_reach = |(command, args): (&CommandSpec, Args)| {
            command.flags.contains(Flags::RUNS_SCRIPT)
                || (command.flags.contains(Flags::WRITE)
                    && command.slot_of(&args).is_none_or(is_moving))
        };
        !self.is_to_be_queued(command) && self.calls(command, args).any(may_reach)
    }

    /// ASKING holds for one command, or one transaction.
    pub(super) fn spend_asking(&mut self, args: &Args) {
        let is_renewed =
            (self.registry.identify(args)).is_ok_and(|command| command.has(Traits::SETS_ASKING));
        if self.transaction.phase == Phase::Closed && !is_renewed {
            self.context.client.activity.is_asking.set(0);
            self.read_mode();
        }
    }
}
