//! The end of the AOF. Workers write to it, one at a time; the control thread syncs it and changes its file.
//!
//! Records that could not be written are kept and written again. After a failed sync nothing is
//! known of the file, so only a rewrite makes the AOF whole.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;

use super::files::{Error, Target};
use super::{LogNames, Records, Unlogged};
use crate::primitives::scratch::Scratch;
use crate::primitives::sync::{Mutex, lock};
use crate::state::ServerStatus;
use crate::stats::Gauge;

/// Above this many unwritten bytes, the records are dropped and the AOF needs a rewrite.
const MAX_UNWRITTEN: usize = 64 << 20;

struct Increment {
    target: Target,
    /// The kernel reports a write error to only one sync, so the failure must be remembered for later ones.
    has_failed: Mutex<bool>,
}

impl Increment {
    fn sync(&self) -> Result<(), Error> {
        let mut has_failed = lock(&self.has_failed);
        if *has_failed {
            return Err(Error::LogFailed("a sync has failed".into()));
        }
        self.target.sync().inspect_err(|_| *has_failed = true)
    }
}

#[derive(Default)]
struct End {
    /// While this is `None`, records are dropped.
    file: Option<Arc<Increment>>,
    len: u64,
    unwritten: Vec<u8>,
    /// Whether the AOF is complete: the manifest's files and `unwritten` together hold every change.
    is_whole: bool,
    /// The last timestamp in the file.
    noted_second: u64,
}

pub struct Appender {
    end: Mutex<End>,
    syncs_always: AtomicBool,
    names: LogNames,
    pub unlogged: Unlogged,
    status: ServerStatus,
    /// The bytes of all the AOF's files.
    pub size: Gauge,
    /// The bytes appended since startup. `synced` is how many of them are known to be on disk in a complete
    /// AOF.
    appended: Gauge,
    /// A copy of the length of `End::unwritten`, for threads that must not wait for the disk.
    unwritten_bytes: Gauge,
    synced: Mutex<Option<u64>>,
}

impl Appender {
    pub fn new(status: ServerStatus, names: LogNames) -> Self {
        Self {
            end: Mutex::default(),
            syncs_always: AtomicBool::new(false),
            names,
            unlogged: Unlogged::default(),
            status,
            size: Gauge::default(),
            appended: Gauge::default(),
            unwritten_bytes: Gauge::default(),
            synced: Mutex::default(),
        }
    }

    /// Makes the checksum of a turn's records now, which spares [`Self::append`] that work.
    #[inline]
    pub fn seal(&self, records: &mut Records) {
        records.seal(&self.names);
    }

    /// Writes the log's next records, and syncs them if the policy is `always`. A failure is recorded in the
    /// server's status.
    pub fn append(&self, turns: &mut [Records]) {
        let mut end = lock(&self.end);
        let Some(file) = end.file.clone() else {
            let dropped: usize = turns.iter().map(|records| records.bytes.len()).sum();
            return self.appended.set(self.appended() + dropped as u64);
        };
        for records in turns.iter_mut() {
            self.seal(records);
            records.note_time(&mut end.noted_second);
        }
        let pieces = turns.iter().flat_map(Records::for_aof);
        let pieces: SmallVec<[_; 8]> = pieces.filter(|piece| !piece.is_empty()).collect();
        let len = pieces.iter().map(|piece| piece.len() as u64).sum();
        if len == 0 {
            return;
        }
        self.appended.set(self.appended() + len);
        let write = |end: &mut End| {
            let outcome = file.target.write_pieces(end.len, &pieces);
            self.note_write(end, outcome, len)
        };
        if end.unwritten.len() > MAX_UNWRITTEN {
            let error = Error::LogFailed("too much is unwritten".into());
            _ = self.note_sync(&mut end, Err(error), 0);
        } else if !end.unwritten.is_empty() || write(&mut end).is_err() {
            end.unwritten.append(&mut pieces.concat());
            self.unwritten_bytes.set(end.unwritten.len() as u64);
        } else if self.syncs_always() {
            _ = self.note_sync(&mut end, file.sync(), self.appended());
        }
    }

    /// Writes any unwritten records, and syncs the file. If the AOF is complete, success clears an earlier
    /// failure.
    pub fn sync(&self) -> Result<(), Error> {
        let mut end = lock(&self.end);
        self.write(&mut end)?;
        let file = self.file(&end)?;
        let appended = self.appended();
        if self.failure().is_none() {
            drop(end);
            let outcome = file.sync();
            return self.note_sync(&mut lock(&self.end), outcome, appended);
        }
        // Clearing the failure releases withheld replies, so the lock is kept to stop new appends until then.
        self.note_sync(&mut end, file.sync(), appended)?;
        if end.is_whole {
            self.set_failure(None);
        }
        Ok(())
    }

    /// For a server that is stopping without its control thread.
    pub fn sync_before_exit(&self) {
        if let Err(error) = self.sync() {
            tracing::warn!("Stopping although data may be lost: {error}");
        }
    }

    /// Continues in a new file, which the manifest must list. Nothing may be appended meanwhile.
    pub fn continue_in(&self, target: Target) -> Result<(), Error> {
        self.sync()?;
        self.begin(target, 0, true);
        Ok(())
    }

    /// Appends to a file of `len` bytes from here on. If the AOF is not whole, [`Self::make_whole`]
    /// follows once the manifest lists the file.
    pub fn begin(&self, target: Target, len: u64, is_whole: bool) {
        let has_failed = Mutex::new(false);
        *lock(&self.end) = End {
            file: Some(Arc::new(Increment { target, has_failed })),
            len,
            unwritten: Vec::new(),
            is_whole,
            noted_second: 0,
        };
        self.unwritten_bytes.set(0);
        *lock(&self.synced) = is_whole.then(|| self.appended());
    }

    /// The AOF is now a base of this size and the current file. Returns the size of both.
    pub fn make_whole(&self, base_bytes: u64) -> u64 {
        let mut end = lock(&self.end);
        end.is_whole = end.file.is_some();
        self.size.set(base_bytes + end.len);
        self.size.get()
    }

    /// Drops all further records. An earlier failure stays in force.
    pub fn close(&self) {
        *lock(&self.end) = End::default();
        self.unwritten_bytes.set(0);
        *lock(&self.synced) = None;
    }

    /// The size of the records that could not be written yet.
    pub fn unwritten_bytes(&self) -> u64 {
        self.unwritten_bytes.get()
    }

    pub fn is_whole(&self) -> bool {
        lock(&self.end).is_whole
    }

    pub fn appended(&self) -> u64 {
        self.appended.get()
    }

    pub fn is_synced_up_to(&self, appended: u64) -> bool {
        *lock(&self.synced) >= Some(appended)
    }

    #[inline]
    pub fn syncs_always(&self) -> bool {
        self.syncs_always.load(Relaxed)
    }

    pub fn set_syncs_always(&self, syncs_always: bool) {
        if syncs_always != self.syncs_always() {
            self.syncs_always.store(syncs_always, Relaxed);
        }
    }

    pub fn failure(&self) -> Option<String> {
        self.status.log_failure()
    }

    pub fn set_failure(&self, error: Option<&Error>) {
        let cause = error.map(|error| match error {
            Error::Disk { cause, .. } => cause.to_string(),
            other => other.to_string(),
        });
        match (self.status.set_log_failure(cause), error) {
            (false, _) => {}
            (_, Some(error)) => tracing::warn!("Writes are refused until the AOF works: {error}"),
            (_, None) => tracing::info!("The AOF no longer refuses writes"),
        }
    }

    fn file(&self, end: &End) -> Result<Arc<Increment>, Error> {
        let missing = || Error::LogFailed(self.failure().unwrap_or("it is off".into()));
        end.file.clone().ok_or_else(missing)
    }

    /// If a failure leaves part of the bytes in the file, the next attempt overwrites them.
    fn write(&self, end: &mut End) -> Result<(), Error> {
        if let Some(file) = end.file.as_ref().filter(|_| !end.unwritten.is_empty()) {
            let outcome = file.target.write(end.len, &end.unwritten);
            self.note_write(end, outcome, end.unwritten.len() as u64)?;
            end.unwritten.reuse();
            self.unwritten_bytes.set(0);
        }
        Ok(())
    }

    fn note_write(&self, end: &mut End, outcome: Result<(), Error>, len: u64) -> Result<(), Error> {
        outcome.inspect_err(|error| self.set_failure(Some(error)))?;
        end.len += len;
        self.size.set(self.size.get() + len);
        Ok(())
    }

    fn note_sync(
        &self,
        end: &mut End,
        outcome: Result<(), Error>,
        appended: u64,
    ) -> Result<(), Error> {
        let mut synced = lock(&self.synced);
        match &outcome {
            Ok(()) => *synced = synced.max(Some(appended)).filter(|_| end.is_whole),
            Err(error) => {
                *end = End::default();
                self.unwritten_bytes.set(0);
                *synced = None;
                self.set_failure(Some(error));
            }
        }
        outcome
    }
}
