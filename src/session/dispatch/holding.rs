//! Decides whether a command that has passed its checks can be posted now, or must wait: for a slow command, a
//! pause, a snapshot's disk, MIGRATE or memory.

use smallvec::SmallVec;

use super::{Dispatch, calls_of};
use crate::catalog::{Args, CommandSpec, Flags, Traits};
use crate::commands::checks::Calls;
use crate::commands::{Handler, Verb, entry_of, handler_of, is_unsaved_shutdown, script_flags};
use crate::engine::Admission;
use crate::lua::{ProgramKind, ScriptFlags};
use crate::resp::Error;
use crate::state::StatusFlags;
use crate::state::clients::Paused;
use crate::store::keyspace::ShardSet;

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

    /// Whether the command needs a shard that a slow command is holding. If this misses a case, the command waits
    /// in a parked turn instead.
    #[cold]
    pub(super) fn needs_stalled_shard(&mut self, command: &CommandSpec, args: &Args) -> bool {
        let is_posted_now = self.busy_with.is_none() && !self.is_to_be_queued(command);
        let Some(stalled) = self.engine.stalled_shards().filter(|_| is_posted_now) else {
            return false;
        };
        let has_free_shard = self.plan.avoid(stalled);
        let is_stalled = |shards: ShardSet| shards.intersects(&stalled);
        calls_of(self.transaction, command, args).any(|(command, args)| {
            let mut has_stalled_key = false;
            command.for_each_key(&args, |at, _| {
                let key = args.address(at);
                let is_read = command.flags.contains(Flags::READONLY);
                has_stalled_key |= stalled.contains(key.shard())
                    || (!is_read && self.engine.tied_shards(key).is_some_and(is_stalled));
            });
            match handler_of(command) {
                Handler::Keys(_)
                | Handler::Split(..)
                | Handler::Blocking(_)
                | Handler::Control(_) => {
                    has_stalled_key || command.needs_all_shards.is_some_and(|test| test(&args))
                }
                Handler::Script(_) => {
                    has_stalled_key || !has_free_shard || !self.plan.confines(command, &args)
                }
                Handler::Chosen(_, choose) => {
                    is_stalled(choose(&args, &self.engine.server.stats, self.mode.db))
                }
                Handler::Broker(_) | Handler::Service(_) => !has_free_shard,
                Handler::Session(_) | Handler::Container(..) => false,
                Handler::Keyspace(_)
                | Handler::MapReduce(_)
                | Handler::Server(_)
                | Handler::Subscription(_) => true,
            }
        })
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

    /// Decides whether the command can be posted now. It may have to wait for MIGRATE, for its slot to change hands, for
    /// memory, or because a snapshot has more old values than the disk has taken.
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
        if self.status.contains(StatusFlags::MOVING_SLOTS)
            && self.may_write(command, args)
            && self.may_reach_moving_slot(command, args)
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
        if self.status.contains(StatusFlags::COMPACTING) {
            return Admission::Later;
        }
        let bytes = match handler_of(command) {
            Handler::Control(_) => self.transaction.requests.size(),
            _ => args.extent(),
        };
        let settings = &self.context.config.data;
        if self.allowance.has_budgets() {
            let mut writes = SmallVec::<[_; 4]>::new();
            for (command, args) in calls_of(self.transaction, command, args) {
                command.for_each_growth(&args, |key, bytes| writes.push((key, bytes)));
            }
            let request = (&writes[..], self.plan.len() > self.first_step);
            match (self.allowance).admit_to_groups(self.plan, request, self.engine, settings) {
                Admission::Granted => {}
                other => return other,
            }
        }
        self.allowance
            .admit(self.plan, bytes, self.engine, settings)
    }

    /// Releases the leases of a command that there is no memory for.
    #[cold]
    pub(super) fn release_leases(&mut self, command: &CommandSpec, args: &Args) {
        let db = self.transaction.selected.unwrap_or(self.mode.db);
        for (command, args) in calls_of(self.transaction, command, args) {
            if let Some((key, token)) = entry_of(command).lease_of(&args) {
                self.plan.add_lease_release(db, key, token);
            }
        }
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
