//! The part of persistence that commands and workers share: the end of the AOF, and how the last saves went.
//! Every file operation goes through a [`Disk`], so that a test can make it fail.

mod appender;
mod disk;
pub(crate) mod files;
mod names;
mod records;
pub(crate) mod seal;
mod status;
mod turn_records;
mod unlogged;
mod wrapping;

pub use self::appender::Appender;
pub use self::disk::{Disk, DiskFile, LocalDisk, remove_stale_sync_files};
pub use self::files::{Error, Files, Lock};
pub use self::names::{LogNames, hinted_name};
pub use self::records::{RawRecord, raw_records};
pub use self::status::{Attempts, SaveReport, SaveStatus};
pub use self::turn_records::Records;
pub use self::unlogged::Unlogged;
pub use self::wrapping::{wrap, wrapped};
