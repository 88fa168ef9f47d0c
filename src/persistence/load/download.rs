//! Puts a snapshot that is arriving in a file, and checks all of it, before anything is given up for it.

use std::io::Read;
use std::path::Path;

use crate::persistence::files::{Error, Files, attempt};
use crate::rdb;

const PIECE_BYTES: u64 = 1 << 20;

/// Returns the file, which has no name any more, and its number of keys.
pub fn download(
    files: &Files,
    path: &Path,
    mut from: impl Read,
) -> Result<(Box<dyn Read + Send>, u64), Error> {
    let (draft, mut piece, mut len) = (files.draft(path)?, Vec::new(), 0);
    let path = &draft.target.path;
    while attempt(
        "receive",
        path,
        from.by_ref().take(PIECE_BYTES).read_to_end(&mut piece),
    )? > 0
    {
        draft.target.write(len, &piece)?;
        len += piece.len() as u64;
        piece.clear();
    }
    let summary =
        rdb::check(files.read(path)?.reader).map_err(|error| Error::in_rdb(path, error))?;
    Ok((files.read(path)?.reader, summary.keys.values().sum()))
}
