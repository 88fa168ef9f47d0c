//! Notes which keys a tracking client's commands have read.

use crate::catalog::{Args, Categories, CommandSpec, Flags};
use crate::store::keyspace::Db;

/// Follows a command, whether or not it failed. If it only reads, the client of the running step is
/// told of the next change to its keys. A script does not count, but the commands that it calls do.
#[inline]
pub fn note_reads(db: &mut Db, command: &CommandSpec, args: &Args) {
    if db.is_tracking_reads() && is_plain_read(command) {
        match command.only_key {
            Some(at) => db.track(args.key(at)),
            None => _ = command.for_each_key(args, |at, _| db.track(args.key(at))),
        }
    }
}

/// Likewise, for one key of a split command.
#[inline]
pub fn note_piece(db: &mut Db, command: &CommandSpec, args: &Args) {
    if db.is_tracking_reads() && is_plain_read(command) {
        db.track(args.key(0));
    }
}

fn is_plain_read(command: &CommandSpec) -> bool {
    command.flags.contains(Flags::READONLY) && !command.categories.contains(Categories::SCRIPTING)
}
