//! Snapshots and the AOF. Commands and workers share a [`Storage`]; the keeper's thread does the
//! rest. Every file operation goes through a [`Disk`], so that a test can make it fail.

pub(crate) mod aof;
mod check;
mod disk;
pub(crate) mod files;
mod load;
pub(crate) mod snapshot;
mod status;
mod storage;

pub use self::aof::{Batch, Logged, Place};
pub use self::check::{check_aof, check_rdb};
pub use self::disk::{Disk, DiskFile, LocalDisk, remove_stale_sync_files};
pub use self::files::{Error, Files, Lock};
pub use self::load::{Copying, Download, Loader, Replayer};

pub use self::status::{Attempts, Status};
pub use self::storage::{Install, NetworkChange, Request, Resync, Stop, Storage};
