//! The server's mode: the conditions that keep commands from running as usual. The control thread, snapshots
//! and replication raise them, and sessions read them all in one load.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicU16, AtomicU64};

use crate::primitives::sync::{Mutex, lock};
use crate::primitives::time::Sequence;
use crate::resp::Error;

const SAVE_FAILED: Error = Error::new(
    "MISCONF Redis is configured to save RDB snapshots, but it's currently unable to persist to disk. \
     Commands that may modify the data set are disabled, because this instance is configured to report \
     errors during writes if RDB snapshotting fails (stop-writes-on-bgsave-error option). \
     Please check the Redis logs for details about the RDB error.",
);

bitflags::bitflags! {
    #[derive(Clone, Copy)]
    pub struct StatusFlags: u16 {
        const LOADING = 1;
        /// The last background save failed, and `stop-writes-on-bgsave-error` is on.
        const SAVE_FAILED = 1 << 1;
        const LOG_FAILED = 1 << 2;
        /// A snapshot's buffers are full.
        const CONGESTED = 1 << 3;
        const STOPPING = 1 << 4;
        const REPLICA = 1 << 5;
        const READ_ONLY = 1 << 6;
        /// This is a replica whose link is down, and `replica-serve-stale-data` is off.
        const STALE = 1 << 7;
        const FEW_REPLICAS = 1 << 8;
        /// FAILOVER is under way.
        const HANDING_OVER = 1 << 9;
        /// MIGRATE is sending keys.
        const IN_TRANSIT = 1 << 10;
        /// A slow command is holding some shards.
        const STALLED = 1 << 11;
        /// DEBUG RELOAD or DEBUG LOADAOF is under way.
        const RELOADING = 1 << 12;
        /// Resident memory is well above `maxmemory`, and compaction needs a moment to bring it down.
        const COMPACTING = 1 << 13;
        /// Some slots are being handed over, to or from this node, and writes to them must wait.
        const MOVING_SLOTS = 1 << 14;
        /// The conditions that hold writers, as CLIENT PAUSE WRITE does.
        const PAUSING = Self::STOPPING.bits() | Self::HANDING_OVER.bits() | Self::RELOADING.bits();
        /// The conditions under which the server expires and evicts nothing.
        const HOLDING = Self::LOADING.bits() | Self::LOG_FAILED.bits() | Self::PAUSING.bits() | Self::REPLICA.bits();
        /// The conditions that a healthy replica always has. They concern no read.
        const OF_REPLICAS = Self::REPLICA.bits() | Self::READ_ONLY.bits();
    }
}

/// The conditions that are in force. Its clones share them.
#[derive(Clone, Default)]
pub struct ServerStatus(Arc<Shared>);

#[derive(Default)]
struct Shared {
    flags: AtomicU16,
    /// Why the AOF cannot be written, while it cannot.
    log_failure: Mutex<Option<String>>,
    /// One more than the last turn that may be answered, or 0 unless the server is stopping.
    answered_turns: AtomicU64,
}

impl ServerStatus {
    #[inline]
    pub fn get(&self) -> StatusFlags {
        StatusFlags::from_bits_retain(self.0.flags.load(Acquire))
    }

    pub fn set(&self, flag: StatusFlags, is_in_force: bool) {
        // Workers read this all the time, so it is written only when it changes.
        if (self.0.flags.load(Acquire) & flag.bits() != 0) == is_in_force {
            return;
        }
        if is_in_force {
            self.0.flags.fetch_or(flag.bits(), Release);
        } else {
            self.0.flags.fetch_and(!flag.bits(), Release);
        }
    }

    pub fn log_failure(&self) -> Option<String> {
        lock(&self.0.log_failure).clone()
    }

    /// Raises or lowers [`StatusFlags::LOG_FAILED`], and says whether that is a change. The first cause stays.
    pub fn set_log_failure(&self, cause: Option<String>) -> bool {
        let mut failure = lock(&self.0.log_failure);
        let is_change = failure.is_some() != cause.is_some();
        if is_change {
            *failure = cause;
            self.set(StatusFlags::LOG_FAILED, failure.is_some());
        }
        is_change
    }

    /// Fails with MISCONF if the RDB or the AOF cannot be written.
    #[inline]
    pub fn check_sound(&self) -> Result<(), Error> {
        match self.get() {
            status if status.contains(StatusFlags::SAVE_FAILED) => Err(SAVE_FAILED),
            status if status.contains(StatusFlags::LOG_FAILED) => {
                self.log_failure().map_or(Ok(()), |cause| {
                    Err(format!("MISCONF Errors writing to the AOF file: {cause}").into())
                })
            }
            _ => Ok(()),
        }
    }

    /// Fails if writes are refused for any reason: the disk, too few replicas, or being a read-only replica.
    #[inline]
    pub fn check_writable(&self) -> Result<(), Error> {
        self.check_sound()?;
        match self.get() {
            status if status.contains(StatusFlags::FEW_REPLICAS) => {
                Err(Error::new("NOREPLICAS Not enough good replicas to write."))
            }
            status if status.contains(StatusFlags::READ_ONLY) => Err(Error::new(
                "READONLY You can't write against a read only replica.",
            )),
            _ => Ok(()),
        }
    }

    /// While the server is stopping, the last turn whose replies may be sent.
    #[inline]
    pub fn last_answered(&self) -> Option<Sequence> {
        let turns = self.0.answered_turns.load(Acquire);
        turns.checked_sub(1).map(Sequence)
    }

    pub(crate) fn answer_up_to(&self, last: Option<Sequence>) {
        let turns = last.map_or(0, |last| last.0 + 1);
        self.0.answered_turns.store(turns, Release);
    }
}
