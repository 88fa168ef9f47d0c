//! Bounds the time and the memory of one query's work on one shard.

use crate::resp::Error;
use crate::stats::Stopwatch;

/// What all shards together may gather for one query.
const MAX_RESULT_BYTES: usize = 1 << 30;
/// The clock is read after this much work, which is counted in documents that an index has looked at.
const WORK_PER_CHECK: usize = 4096;
/// Reading a key takes about as long as looking at this many documents.
pub const READING_WORK: usize = 32;

pub struct Budget {
    stopwatch: Stopwatch,
    nanos_left: u64,
    unchecked_work: usize,
    bytes_left: usize,
}

impl Budget {
    /// A timeout of 0 means none. The memory is divided into `shares`.
    pub fn new(timeout_millis: usize, shares: usize) -> Self {
        Self {
            stopwatch: Stopwatch::start(),
            nanos_left: match timeout_millis {
                0 => u64::MAX,
                millis => (millis as u64).saturating_mul(1_000_000),
            },
            unchecked_work: 0,
            bytes_left: MAX_RESULT_BYTES / shares,
        }
    }

    /// Leaves out the time since the last check, in which other shards have had their turns.
    pub fn resume(&mut self) {
        self.stopwatch.lap();
    }

    #[inline]
    pub fn spend(&mut self, work: usize) -> Result<(), Error> {
        self.unchecked_work += work;
        if self.unchecked_work >= WORK_PER_CHECK {
            self.unchecked_work = 0;
            let left = self.nanos_left.checked_sub(self.stopwatch.lap());
            self.nanos_left = left.ok_or(Error::new("Timeout limit was reached"))?;
        }
        Ok(())
    }

    /// Accounts for results that are kept.
    #[inline]
    pub fn hold(&mut self, bytes: usize) -> Result<(), Error> {
        const TOO_LARGE: Error = Error::new("ERR the query's results would take more than 1 GB");
        self.bytes_left = self.bytes_left.checked_sub(bytes).ok_or(TOO_LARGE)?;
        self.spend(1 + bytes / 64)
    }
}
