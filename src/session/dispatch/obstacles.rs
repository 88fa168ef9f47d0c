//! What the state of the disk keeps a command from doing.

use super::Dispatch;
use crate::commands::{Args, Flags, Handler, Registered, Verb};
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
        if !self.writes(command) && command.name != "ping" {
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

    /// Writers wait while a snapshot has more of their old values than the disk has taken.
    #[cold]
    pub(super) fn must_pause(&self, args: &Args) -> bool {
        self.obstacles.contains(Obstacles::CONGESTED)
            && self.registry.identify(args).is_ok_and(|command| {
                let is_queued =
                    self.transaction.phase != Phase::Closed && super::is_queued(command);
                self.writes(command) && !is_queued
            })
    }

    fn writes(&self, command: &Registered) -> bool {
        let is_write = |command: &Registered| command.flags.contains(Flags::WRITE);
        match command.handler {
            Handler::Control(Verb::Exec) => self
                .transaction
                .commands
                .iter()
                .any(|(queued, _)| is_write(queued)),
            _ => is_write(command),
        }
    }
}
