//! Decides whether a command that has passed its checks can be posted now, or must wait: for a script, a
//! pause, a snapshot's disk, MIGRATE or memory.

use super::Dispatch;
use crate::catalog::{Args, CommandSpec, Flags, Traits};
use crate::commands::checks::Calls;
use crate::commands::{Handler, Verb, handler_of, is_unsaved_shutdown, script_flags};
use crate::engine::Admission;
use crate::lua::{ProgramKind, ScriptFlags};
use crate::resp::Error;
use crate::state::StatusFlags;
use crate::state::clients::Paused;

impl Dispatch<'_> {
    /// Only what needs no shard can be done while a script holds them all.
    #[cold]
    pub(super) fn check_while_busy(
        &self,
        script: ProgramKind,
        command: &CommandSpec,
        args: &Args,
    ) -> Result<(), Error> {
        if command.has(Traits::STOPS_SERVER) && is_unsaved_shutdown(args)? {
            self.context.server.scripting.abandon();
            return Ok(());
        }
        match handler_of(command) {
            Handler::Control(Verb::Watch) => Err(script.busy()),
            Handler::Session(_) | Handler::Control(_)
                if command.flags.contains(Flags::ALLOW_BUSY) =>
            {
                Ok(())
            }
            _ => Err(script.busy()),
        }
    }

    /// A script gets a turn with no other client in it, since their replies would wait for its end,
    /// however long it ran. Where each turn waits for the disk, that would cost too much.
    #[inline]
    pub(super) fn needs_own_turn(&self, command: &CommandSpec, args: &Args) -> bool {
        !self.is_to_be_queued(command)
            && self.calls(command, args).any_has(Flags::RUNS_SCRIPT)
            && !self.context.server.aof.syncs_always()
    }

    /// Whether the command waits for the end of CLIENT PAUSE, of FAILOVER or of an attempt to stop.
    #[inline]
    pub(super) fn is_paused(&self, command: &CommandSpec, args: &Args) -> bool {
        let holds_writes = self.paused.is_some()
            || (self.status.intersects(StatusFlags::PAUSING) && !self.is_to_be_queued(command));
        let holds =
            self.paused == Some(Paused::All) || (holds_writes && self.may_write(command, args));
        holds && self.busy_with.is_none()
    }

    /// Decides whether the command can be posted now. It may have to wait for MIGRATE, for memory, or because
    /// a snapshot has more old values than the disk has taken.
    pub(super) fn admit(&mut self, command: &CommandSpec, args: &Args) -> Admission {
        if self.busy_with.is_some() {
            // SHUTDOWN NOSAVE is answered by the end of the process.
            return if command.has(Traits::STOPS_SERVER) {
                Admission::Later
            } else {
                Admission::Granted
            };
        }
        if self.status.contains(StatusFlags::IN_TRANSIT) && self.names_key_in_transit(command, args)
        {
            return Admission::Later;
        }
        if self.status.contains(StatusFlags::CONGESTED)
            && !self.is_to_be_queued(command)
            && self.may_write(command, args)
        {
            return Admission::Later;
        }
        if !self.calls(command, args).any_has(Flags::DENYOOM) {
            return Admission::Granted;
        }
        let bytes = match handler_of(command) {
            Handler::Control(_) => self.transaction.requests.size(),
            _ => args.extent(),
        };
        self.allowance.admit(
            self.plan,
            bytes,
            self.engine,
            &self.context.config.data.eviction,
        )
    }

    #[cold]
    fn may_write(&self, command: &CommandSpec, args: &Args) -> bool {
        self.calls(command, args)
            .any(|(command, args)| match command.program {
                Some(_) => !script_flags(&self.context.server.scripting, command, &args)
                    .contains(ScriptFlags::NO_WRITES),
                None => command.is_logged(),
            })
    }
}
