//! Reads an AOF in batches of whole transactions, and verifies their checksums. It tells a torn tail, which is
//! an incomplete last write, from damage.

use std::io::Read;
use std::path::{Path, PathBuf};

use bytes::{Bytes, BytesMut};

use super::batch::{LogBatch, LogState, NO_LIMITS};
use crate::primitives::number::parse_int;
use crate::resp::{Frame, Parser};
use crate::state::persistence::files::{Error, Files, attempt};
use crate::state::persistence::seal::{self, Seal, TIMESTAMP};
use crate::store::keyspace::DbIndex;

const BATCH_BYTES: usize = 256 * 1024;
const MAX_ANNOTATION: usize = 1024;

/// How much of a file is sound.
pub struct Extent {
    /// The length up to the end of the last complete transaction.
    pub whole: u64,
    /// If `whole` falls in the middle of a write: the offset of that write's checksum line, and a replacement
    /// line that covers only the part that is kept.
    reseal: Option<(u64, Vec<u8>)>,
    /// What is wrong after `whole`, if the loader met damage there and not the end of the file.
    pub damage: Option<Error>,
}

impl Extent {
    /// Truncates the file to its sound part. A crash during this leaves a torn tail again, not damage.
    pub fn cut(&self, files: &Files, path: &Path) -> Result<(), Error> {
        let target = files.open(path)?;
        if let Some((offset, line)) = &self.reseal {
            target.write(*offset, line)?;
            target.sync()?;
        }
        target.truncate(self.whole)?;
        target.sync()
    }

    pub fn is_torn(&self, file_len: u64) -> bool {
        self.whole < file_len || self.reseal.is_some()
    }
}

/// Where in the file a checksum line is, and the write that it covers.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct SealedWrite {
    line_start: u64,
    start: u64,
    end: u64,
}

/// Why a pass over the buffer ended.
enum Halt {
    Full,
    NeedsMore,
    /// A timestamp is later than the last that is wanted.
    Late,
    Damage(usize, String),
}

pub struct Scanner<R> {
    reader: R,
    path: PathBuf,

    /// Starts between two transactions, at `offset` in the file.
    buffer: BytesMut,
    offset: u64,
    /// The buffer's length without trailing zeros, which a crash can leave in place of data.
    filled: usize,
    is_at_end: bool,
    db: DbIndex,
    /// The last write that begins at or before `offset`.
    write: SealedWrite,
    /// If `offset` is in the middle of `write`, the bytes of that write up to `offset`.
    kept: Vec<u8>,
    /// The scan ends at the first timestamp after this Unix time.
    pub last_second: i64,
    /// Whether it has ended so.
    pub is_late: bool,
}

impl<R: Read> Scanner<R> {
    /// `reader` is at `offset` in the file.
    pub fn new(reader: R, path: &Path, offset: u64) -> Self {
        Self {
            reader,
            path: path.into(),

            buffer: BytesMut::new(),
            offset,
            filled: 0,
            is_at_end: false,
            db: DbIndex::default(),
            write: SealedWrite::default(),
            kept: Vec::new(),
            last_second: i64::MAX,
            is_late: false,
        }
    }

    /// Passes each batch to `apply`. Afterwards, even after damage, [`Self::extent`] says how much was sound.
    pub fn run(
        &mut self,
        mut apply: impl FnMut(LogBatch) -> Result<(), Error>,
    ) -> Result<(), Error> {
        loop {
            let mut batch = LogBatch::default();
            let start = self.offset;
            let (whole, halt) = self.pass(&mut batch);
            self.offset += whole as u64;
            self.filled -= whole;
            if self.offset < self.write.end {
                let from = self.write.start.saturating_sub(start) as usize;
                self.kept.extend_from_slice(&self.buffer[from..whole]);
            }
            batch.commands.truncate(
                batch
                    .commands
                    .partition_point(|logged| logged.offset < self.offset),
            );
            batch.input = self.buffer.split_to(whole).freeze();
            apply(batch)?;
            match halt {
                Halt::Full => {}
                Halt::Late => {
                    self.is_late = true;
                    return Ok(());
                }
                Halt::NeedsMore if self.is_at_end => return Ok(()),
                Halt::NeedsMore => self.read_more()?,
                Halt::Damage(at, cause) => {
                    return Err(Error::damaged(&self.path, start + at as u64, cause));
                }
            }
        }
    }

    pub fn extent(&self) -> Extent {
        let reseal = (self.offset < self.write.end).then(|| {
            let mut line = Vec::new();
            let write = self.write;
            Seal::of(&self.kept).write((write.start - write.line_start) as usize, &mut line);
            (write.line_start, line)
        });
        Extent {
            whole: self.offset,
            reseal,
            damage: None,
        }
    }

    /// Parses the buffer into `batch`. Returns the length of the complete transactions, and why it stopped.
    fn pass(&mut self, batch: &mut LogBatch) -> (usize, Halt) {
        let mut at = 0;
        let mut whole = 0;
        let mut state = LogState::in_database(self.db);
        let mut write = self.write;
        while whole < BATCH_BYTES {
            let outcome = match self.buffer[..self.filled].get(at) {
                None => Err(Halt::NeedsMore),
                Some(b'#') => self.annotation(at, &mut write),
                Some(_) => self.command(at, write, &mut state, batch),
            };
            match outcome {
                Ok(end) => at = end,
                Err(halt) => return (whole, halt),
            }
            if !state.is_in_transaction() {
                whole = at;
                self.db = state.db;
                if write != std::mem::replace(&mut self.write, write) {
                    self.kept.clear();
                }
            }
        }
        (whole, Halt::Full)
    }

    /// Reads a line that begins with `#`, and returns where it ends. A checksum line is verified, and updates
    /// `write`.
    fn annotation(&self, at: usize, write: &mut SealedWrite) -> Result<usize, Halt> {
        let damage = |cause: &str| Halt::Damage(at, cause.into());
        let rest = &self.buffer[at..self.filled];
        let (line, after) = match memchr::memchr(b'\n', &rest[..rest.len().min(MAX_ANNOTATION)]) {
            Some(end) => rest.split_at(end + 1),
            None if rest.len() < MAX_ANNOTATION => return Err(Halt::NeedsMore),
            None => return Err(damage("an annotation does not end")),
        };
        let timestamp = line.trim_ascii_end().strip_prefix(TIMESTAMP.as_bytes());
        if timestamp.and_then(parse_int) > Some(self.last_second) {
            return Err(Halt::Late);
        }
        if line.starts_with(seal::PREFIX.as_bytes()) {
            let seal = Seal::parse(line).ok_or_else(|| damage("a checksum line is damaged"))?;
            let line_start = self.offset + at as u64;
            if line_start < write.end {
                return Err(damage("part of an earlier write is missing"));
            }
            match after.get(..seal.len) {
                Some(sealed) if Seal::of(sealed) != seal => {
                    return Err(damage(&format!(
                        "the next {} bytes do not match their checksum",
                        seal.len
                    )));
                }
                None if !self.is_at_end => return Err(Halt::NeedsMore),
                // Either the checksum matches, or this is the last write and it is incomplete.
                _ => {}
            }
            let start = line_start + line.len() as u64;
            *write = SealedWrite {
                line_start,
                start,
                end: start.saturating_add(seal.len as u64),
            };
        }
        Ok(at + line.len())
    }

    fn command(
        &mut self,
        at: usize,
        write: SealedWrite,
        state: &mut LogState,
        batch: &mut LogBatch,
    ) -> Result<usize, Halt> {
        let is_known_torn = write.end > self.offset + self.filled as u64;
        state.has_real_names = self.offset + (at as u64) < write.end;
        let buffer = &mut self.buffer[..self.filled];
        match batch.read(&mut Parser::default(), buffer, at, self.offset, state) {
            Ok(Some(end)) => Ok(end),
            Ok(None) if self.is_at_end && !is_known_torn && ends_in_command(&mut buffer[at..]) => {
                Err(Halt::Damage(
                    at,
                    "a length runs past the end of the file, over later commands".into(),
                ))
            }
            Ok(None) => Err(Halt::NeedsMore),
            Err(cause) => Err(Halt::Damage(at, cause)),
        }
    }

    /// Doubles the buffer if a transaction needs more.
    fn read_more(&mut self) -> Result<(), Error> {
        let mut bytes = Vec::with_capacity(2 * self.buffer.len().max(BATCH_BYTES));
        bytes.extend_from_slice(&self.buffer);
        let free_bytes = (bytes.capacity() - bytes.len()) as u64;
        let read = attempt(
            "read",
            &self.path,
            self.reader
                .by_ref()
                .take(free_bytes)
                .read_to_end(&mut bytes),
        )?;
        self.is_at_end = (read as u64) < free_bytes;
        self.filled = bytes
            .iter()
            .rposition(|&byte| byte != 0)
            .map_or(0, |last| last + 1);
        self.buffer = Bytes::from(bytes).into();
        Ok(())
    }
}

/// Whether an incomplete command ends with a complete one. That shows a damaged length rather than a torn tail.
fn ends_in_command(tail: &mut [u8]) -> bool {
    let mut spans = Vec::new();
    memchr::memmem::rfind(tail, b"\r\n*").is_some_and(|at| {
        let frame = Parser::default().parse(tail, at + 2, NO_LIMITS, &mut spans);
        frame == Ok(Frame::Complete { end: tail.len() }) && !spans.is_empty()
    })
}
