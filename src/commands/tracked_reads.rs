//! Notes which keys a tracking client's commands have read.

use crate::catalog::{Args, Categories, CommandSpec, Flags};
use crate::store::keyspace::Db;

/// Records the keys that a read-only command has read, so that a tracking client is told when they change. It
/// is called whether or not the command failed. A script's keys are not recorded, but those of the commands
/// that it calls are.
#[inline]
pub fn note_reads(db: &mut Db, command: &CommandSpec, args: &Args) {
    if db.is_tracking_reads() && is_plain_read(command) {
        match command.only_key {
            Some(at) => db.track(args.key(at)),
            None => _ = command.for_each_key(args, |at, _| db.track(args.key(at))),
        }
    }
}

/// Records one key of a split command for a tracking client.
#[inline]
pub fn note_piece(db: &mut Db, command: &CommandSpec, args: &Args) {
    if db.is_tracking_reads() && is_plain_read(command) {
        db.track(args.key(0));
    }
}

fn is_plain_read(command: &CommandSpec) -> bool {
    command.flags.contains(Flags::READONLY) && !command.categories.contains(Categories::SCRIPTING)
}
