//! The append-only file, in Redis 7's layout: a manifest, a base, and files of later commands.

mod batch;
mod folder;
mod manifest;
mod scan;
mod slot_moves;
mod splitter;

pub use self::batch::{LogBatch, LogState, Logged};
pub use self::folder::{Folder, Tombstone};
pub use self::manifest::{Manifest, Part, PartKind};
pub use self::scan::{Extent, Scanner};
pub use self::slot_moves::drop_slots;
pub use self::splitter::BatchSplitter;
