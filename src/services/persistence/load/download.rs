//! Writes an incoming snapshot to a file. The replica can then check it before dropping its old data, or keep
//! it as its RDB or as the base of its AOF.

use std::io::{self, Cursor, Read};
use std::path::Path;

use crate::state::persistence::files::{Draft, Error, Files, attempt};
use crate::store::rdb;

const PIECE_BYTES: u64 = 1 << 20;

/// A folder that cannot be written must not keep a replica from syncing.
fn warn_of_no_file(error: &Error) {
    tracing::warn!("The full sync goes on without a file: {error}");
}

/// The file is removed when this is dropped.
pub struct Download {
    draft: Draft,
    len: u64,
    written_back: u64,
}

impl Download {
    pub fn create(files: &Files, path: &Path) -> Option<Self> {
        Some(Self {
            draft: files.draft(path).inspect_err(warn_of_no_file).ok()?,
            len: 0,
            written_back: 0,
        })
    }

    /// Copies all of `from` to the file. If a write fails, as on a full disk, this stops and returns a reader
    /// of the bytes consumed so far.
    pub fn receive(
        &mut self,
        files: &Files,
        mut from: impl Read,
    ) -> Result<Option<Box<dyn Read>>, Error> {
        let mut piece = Vec::new();
        loop {
            let read = from.by_ref().take(PIECE_BYTES).read_to_end(&mut piece);
            if attempt("receive", &self.draft.target.path, read)? == 0 {
                return Ok(None);
            }
            if let Err(error) = self.append(&piece) {
                warn_of_no_file(&error);
                let stored = files.read(&self.draft.target.path)?.reader.take(self.len);
                return Ok(Some(Box::new(stored.chain(Cursor::new(piece)))));
            }
            piece.clear();
        }
    }

    /// Checks the whole file. Returns a new reader of it, and its number of keys.
    pub fn check(&self, files: &Files) -> Result<(Box<dyn Read + Send>, u64), Error> {
        let path = &self.draft.target.path;
        let summary =
            rdb::check(files.read(path)?.reader).map_err(|error| Error::in_rdb(path, error))?;
        Ok((files.read(path)?.reader, summary.keys.values().sum()))
    }

    /// Syncs the file so that it can be published, and returns it with its length.
    pub fn sync(self) -> Option<(Draft, u64)> {
        let synced = self.draft.target.sync().inspect_err(warn_of_no_file);
        synced.ok().map(|()| (self.draft, self.len))
    }

    fn append(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.draft.target.write(self.len, bytes)?;
        self.len += bytes.len() as u64;
        // Writing back as it goes keeps the last sync short.
        if self.len >= self.written_back + PIECE_BYTES {
            self.written_back = self.len;
            self.draft.target.write_back();
        }
        Ok(())
    }
}

/// A reader that also copies its bytes to a file. If a write fails, the file is dropped and reading goes on.
pub struct Copying<'a, R> {
    pub reader: R,
    pub copy: &'a mut Option<Download>,
}

impl<R: Read> Read for Copying<'_, R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let len = self.reader.read(out)?;
        if let Some(Err(error)) = self.copy.as_mut().map(|copy| copy.append(&out[..len])) {
            warn_of_no_file(&error);
            *self.copy = None;
        }
        Ok(len)
    }
}
