//! Whether a command's keys are this node's, and whether MIGRATE is sending any of them.

use super::Dispatch;
use crate::cluster::{Need, Routes};
use crate::commands::{Args, Flags, Handler, Registered, Verb, script_flags};
use crate::engine::Presence;
use crate::keyspace::Slot;
use crate::resp::Error;
use crate::scripting::ScriptFlags;
use crate::session::transaction::Phase;

impl Dispatch<'_> {
    /// Calls back with each key of the command, or of all that EXEC will run.
    fn for_each_key<'k>(
        &'k self,
        command: &Registered,
        args: &Args<'k>,
        found: &mut dyn FnMut(&Registered, &Args, &'k [u8]),
    ) {
        match command.handler {
            Handler::Control(Verb::Exec) if self.transaction.phase == Phase::Queueing => {
                let queued = self.transaction.queued(args.router());
                queued.for_each(|(command, args)| self.for_each_key(command, &args, found));
            }
            _ => _ = command.for_each_key(args, |at, _| found(command, args, args.get(at))),
        }
    }

    /// The error is a redirection. If the slot is moving, it gives what must be checked when the command runs.
    #[inline(never)]
    pub(super) fn check_slot(
        &self,
        routes: &Routes,
        command: &Registered,
        args: &Args,
    ) -> Result<Option<Box<Presence>>, Error> {
        let (mut need, mut first, mut is_crossed) = (
            Need::of(self.context.client, self.context.config),
            None,
            false,
        );
        self.for_each_key(command, args, &mut |command, args, key| {
            let slot = Slot::of(key);
            is_crossed |= *first.get_or_insert(slot) != slot;
            need = need.and(command);
            // One with no first line is taken to read, and is refused when it writes.
            if need.reads_from_replica && !need.writes && command.flags.contains(Flags::RUNS_SCRIPT)
            {
                let flags = script_flags(&self.context.admin.scripting, command, args);
                need.writes = !flags.intersects(ScriptFlags::NO_WRITES | ScriptFlags::UNDECLARED);
            }
        });
        let Some(slot) = first else {
            return Ok(None);
        };
        if is_crossed {
            return Err(Routes::CROSS_SLOT);
        }
        let is_run_now = !self.is_to_be_queued(command)
            && !matches!(command.handler, Handler::Control(Verb::Watch));
        Ok(routes
            .place(slot, need)?
            .filter(|_| is_run_now)
            .map(|slot| {
                let mut names = Vec::new();
                self.for_each_key(command, args, &mut |command, _, key| {
                    names.extend((!command.flags.contains(Flags::PUBSUB)).then_some(key))
                });
                names.sort_unstable();
                names.dedup();
                let keys = names
                    .into_iter()
                    .map(|name| args.other_key(name).into())
                    .collect();
                Box::new(Presence { keys, slot })
            }))
    }

    #[cold]
    pub(super) fn names_key_in_transit(&self, command: &Registered, args: &Args) -> bool {
        let migrations = &self.context.admin.migrations;
        let mut is_any = migrations.holds_scripts() && self.runs(command, Flags::RUNS_SCRIPT);
        self.for_each_key(command, args, &mut |_, _, key| {
            is_any = is_any || migrations.is_in_transit(key)
        });
        is_any && !self.is_to_be_queued(command)
    }

    /// ASKING holds for one command, or one transaction.
    pub(super) fn spend_asking(&mut self, args: &Args) {
        if self.transaction.phase == Phase::Closed && !args.is_command("asking") {
            self.context.client.activity.is_asking.set(0);
            self.read_mode();
        }
    }
}
