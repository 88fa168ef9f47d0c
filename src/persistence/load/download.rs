//! Puts a snapshot that is arriving in a file, so that it can be checked before anything is given up for it.

use std::io::Read;
use std::path::Path;

use crate::persistence::files::{Draft, Error, Files, attempt};
use crate::rdb;

const PIECE_BYTES: u64 = 1 << 20;

pub struct Download(Draft);

impl Download {
    pub fn receive(files: &Files, path: &Path, mut from: impl Read) -> Result<Self, Error> {
        let (draft, mut piece, mut len) = (files.draft(path)?, Vec::new(), 0);
        while attempt(
            "receive",
            &draft.target.path,
            from.by_ref().take(PIECE_BYTES).read_to_end(&mut piece),
        )? > 0
        {
            draft.target.write(len, &piece)?;
            len += piece.len() as u64;
            piece.clear();
        }
        Ok(Self(draft))
    }

    /// Reads all of it. Returns the file, which has no name any more, and its number of keys.
    pub fn check(self, files: &Files) -> Result<(Box<dyn Read + Send>, u64), Error> {
        let path = &self.0.target.path;
        let summary =
            rdb::check(files.read(path)?.reader).map_err(|error| Error::in_rdb(path, error))?;
        Ok((files.read(path)?.reader, summary.keys.values().sum()))
    }
}
