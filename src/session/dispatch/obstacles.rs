//! What the state of the disk and of memory keeps a command from doing.

use super::Dispatch;
use crate::clients::Paused;
use crate::commands::{Args, Flags, Handler, Registered, Verb};
use crate::engine::Admission;
use crate::persistence::Obstacles;
use crate::resp::Error;
use crate::session::transaction::Phase;

const SAVE_FAILED: Error = Error::new(
    "MISCONF Redis is configured to save RDB snapshots, but it's currently unable to persist to disk. \
     Commands that may modify the data set are disabled, because this instance is configured to report \
     errors during writes if RDB snapshotting fails (stop-writes-on-bgsave-error option). \
     Please check the Redis logs for details about the RDB error.",
);

impl Dispatch<'_> {
    #[cold]
    pub(super) fn check_obstacles(&self, command: &Registered) -> Result<(), Error> {
        if self.obstacles.contains(Obstacles::LOADING) && !command.flags.contains(Flags::LOADING) {
            return Err(Error::new("LOADING Redis is loading the dataset in memory"));
        }
        // A health check by PING must notice too.
        if !self.runs(command, Flags::WRITE) && command.name != "ping" {
            return Ok(());
        }
        if self.obstacles.contains(Obstacles::SAVE_FAILED) {
            return Err(SAVE_FAILED);
        }
        match self.context.admin.storage.log_failure() {
            Some(cause) => Err(format!("MISCONF Errors writing to the AOF file: {cause}").into()),
            None => Ok(()),
        }
    }

    /// Writers wait while a snapshot has more of their old values than the disk has taken, and while
    /// the server is stopping.
    pub(super) fn admit(&mut self, command: &Registered, args: &Args) -> Admission {
        let is_queued = self.transaction.phase != Phase::Closed && super::is_queued(command);
        if self.obstacles.intersects(Obstacles::WRITERS_WAIT)
            && !is_queued
            && self.runs(command, Flags::WRITE)
        {
            return Admission::Later;
        }
        // Redis holds these back too, since it sends them to replicas.
        let is_announced = || ["publish", "spublish", "pfcount"].contains(&command.name);
        match self.paused {
            Some(Paused::Writes) if !is_announced() && !self.runs(command, Flags::WRITE) => {}
            Some(_) => return Admission::Later,
            None => {}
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

    /// Whether the command has a flag, or is an EXEC that will run one that has.
    fn runs(&self, command: &Registered, flag: Flags) -> bool {
        match command.handler {
            Handler::Control(Verb::Exec) if self.transaction.phase == Phase::Queueing => self
                .transaction
                .commands
                .iter()
                .any(|(queued, _)| queued.flags.contains(flag)),
            _ => command.flags.contains(flag),
        }
    }
}
