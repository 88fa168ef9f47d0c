//! What the state of the disk and of memory keeps a command from doing.

use super::Dispatch;
use crate::clients::Paused;
use crate::commands::{Args, Flags, Handler, Registered, Verb, is_unsaved_shutdown, script_flags};
use crate::engine::Admission;
use crate::obstacles::Obstacles;
use crate::resp::Error;
use crate::scripting::{Kind, ScriptFlags};
use crate::session::transaction::Phase;

impl Dispatch<'_> {
    #[cold]
    pub(super) fn check_obstacles(&self, command: &Registered, args: &Args) -> Result<(), Error> {
        if self.obstacles.contains(Obstacles::LOADING) && self.lacks(command, Flags::LOADING) {
            return Err(Error::new("LOADING Redis is loading the dataset in memory"));
        }
        let storage = &self.context.admin.storage;
        if self.runs(command, Flags::WRITE) {
            storage.check_writable()?;
        } else if command.name == "ping" {
            // A health check must notice too.
            storage.check_sound()?;
        } else if self.obstacles.contains(Obstacles::LOG_FAILED)
            && self.may_show_unlogged(command, args)
        {
            storage.check_sound()?;
        }
        match self.obstacles.contains(Obstacles::STALE) && self.lacks(command, Flags::STALE) {
            true => Err(Error::STALE),
            false => Ok(()),
        }
    }

    fn may_show_unlogged(&self, command: &Registered, args: &Args) -> bool {
        match command.handler {
            Handler::Control(Verb::Exec) if self.transaction.phase == Phase::Queueing => {
                let mut queued = self.transaction.queued(args.router());
                queued.any(|(command, args)| self.may_show_unlogged(command, &args))
            }
            _ => self.engine.may_show_unlogged(command, args),
        }
    }

    /// Only what needs no shard can be done while a script holds them all.
    #[cold]
    pub(super) fn check_while_busy(
        &self,
        script: Kind,
        command: &Registered,
        args: &Args,
    ) -> Result<(), Error> {
        if command.name == "shutdown" && is_unsaved_shutdown(args)? {
            self.context.admin.scripting.running.abandon();
            return Ok(());
        }
        match command.handler {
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
    pub(super) fn needs_own_turn(&self, command: &Registered) -> bool {
        !self.is_to_be_queued(command)
            && self.runs(command, Flags::RUNS_SCRIPT)
            && !self.context.admin.storage.syncs_always()
    }

    /// Whether the command waits for the end of CLIENT PAUSE, of FAILOVER or of an attempt to stop.
    #[inline]
    pub(super) fn is_paused(&self, command: &Registered, args: &Args) -> bool {
        let holds_writes = self.paused.is_some()
            || (self.obstacles.intersects(Obstacles::PAUSING) && !self.is_to_be_queued(command));
        let holds =
            self.paused == Some(Paused::All) || (holds_writes && self.may_write(command, args));
        holds && self.plan.busy_with.is_none()
    }

    /// Writers wait while a snapshot has more of their old values than the disk has taken.
    pub(super) fn admit(&mut self, command: &Registered, args: &Args) -> Admission {
        if self.plan.busy_with.is_some() {
            // SHUTDOWN NOSAVE is answered by the end of the process.
            return if command.name == "shutdown" {
                Admission::Later
            } else {
                Admission::Granted
            };
        }
        if self.obstacles.contains(Obstacles::IN_TRANSIT)
            && self.names_key_in_transit(command, args)
        {
            return Admission::Later;
        }
        if self.obstacles.contains(Obstacles::CONGESTED)
            && !self.is_to_be_queued(command)
            && self.may_write(command, args)
        {
            return Admission::Later;
        }
        if !self.runs(command, Flags::DENYOOM) {
            return Admission::Granted;
        }
        let bytes = match command.handler {
            Handler::Control(_) => self.transaction.requests.size(),
            _ => args.extent(),
        };
        self.plan
            .admit(bytes, self.engine, &self.context.config.data.eviction)
    }

    #[cold]
    fn may_write(&self, command: &Registered, args: &Args) -> bool {
        if command.flags.contains(Flags::RUNS_SCRIPT) {
            return !script_flags(&self.context.admin.scripting, command, args)
                .contains(ScriptFlags::NO_WRITES);
        }
        match command.handler {
            Handler::Control(Verb::Exec) if self.transaction.phase == Phase::Queueing => {
                let mut queued = self.transaction.queued(args.router());
                queued.any(|(command, args)| self.may_write(command, &args))
            }
            _ => command.is_logged(),
        }
    }

    /// Whether the command has a flag, or is an EXEC that will run one that has.
    #[inline]
    pub(super) fn runs(&self, command: &Registered, flag: Flags) -> bool {
        self.runs_any(command, |flags| flags.contains(flag))
    }

    fn lacks(&self, command: &Registered, flag: Flags) -> bool {
        self.runs_any(command, |flags| !flags.contains(flag))
    }

    #[inline]
    fn runs_any(&self, command: &Registered, is_such: impl Fn(Flags) -> bool) -> bool {
        match command.handler {
            Handler::Control(Verb::Exec) if self.transaction.phase == Phase::Queueing => self
                .transaction
                .commands
                .iter()
                .any(|(queued, _)| is_such(queued.flags)),
            _ => is_such(command.flags),
        }
    }
}
