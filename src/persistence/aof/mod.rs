//! The append-only file, in Redis 7's layout: a manifest, a base, and files of later commands.

mod appender;
mod batch;
mod folder;
mod manifest;
mod names;
mod records;
mod scan;
mod seal;
mod slot_moves;

pub use self::appender::Appender;
pub use self::batch::{Batch, Logged, Place, without_messages};
pub use self::folder::{Folder, Tombstone};
pub use self::manifest::{Kind, Manifest, Part};
pub use self::names::{LogNames, hinted_name};
pub use self::records::{RawRecord, raw_records};
pub use self::scan::{Extent, Scanner};
pub use self::slot_moves::drop_slots;
