//! The append-only file, in Redis 7's layout: a manifest, a base, and files of later commands.

mod appender;
mod batch;
mod folder;
mod manifest;
mod scan;
mod seal;

pub use self::appender::Appender;
pub use self::batch::{Batch, Logged, Place};
pub use self::folder::{Folder, Tombstone};
pub use self::manifest::{Kind, Manifest, Part};
pub use self::scan::{Extent, Scanner};
