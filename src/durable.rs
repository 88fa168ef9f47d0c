//! Making a folder's entries outlast a power cut.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;

/// Some network and FUSE file systems have no such thing, and say so with an error.
pub fn sync_folder(path: &Path) -> io::Result<()> {
    match File::open(path)?.sync_all() {
        Err(error)
            if matches!(
                error.kind(),
                ErrorKind::InvalidInput | ErrorKind::Unsupported
            ) =>
        {
            Ok(())
        }
        outcome => outcome,
    }
}
