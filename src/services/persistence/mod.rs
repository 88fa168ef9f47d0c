//! Writing snapshots, keeping the files of the AOF, loading both, and checking them.

pub(crate) mod aof;
mod check;
mod load;
pub(crate) mod snapshot;

pub use self::aof::{BatchSplitter, LogBatch, Logged};
pub use self::check::{Repair, check_aof, check_rdb};
pub use self::load::{Copying, Download, Loader, Replayer};
