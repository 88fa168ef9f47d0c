//! The file operations that persistence needs.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, IoSlice, Read};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::time::Duration;

use rustix::fs::{Advice, fadvise};
use rustix::io::{pwritev, retry_on_intr};
use smallvec::SmallVec;

/// Data files can be read only by the server's user and its group.
const FILE_MODE: u32 = 0o640;

pub trait Disk: Send + Sync {
    /// Opens a file for reading, and gives its length.
    fn read(&self, path: &Path) -> io::Result<(Box<dyn Read + Send>, u64)>;
    /// Makes an empty file, in place of any other.
    fn create(&self, path: &Path) -> io::Result<Box<dyn DiskFile>>;
    /// Opens a file for writing.
    fn open(&self, path: &Path) -> io::Result<Box<dyn DiskFile>>;
    /// Creates the file if needed, and locks it until the result is dropped. If another process holds the lock,
    /// the error's kind is `WouldBlock`.
    fn lock(&self, path: &Path) -> io::Result<Box<dyn DiskFile>>;
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn remove(&self, path: &Path) -> io::Result<()>;
    /// Succeeds if the folder already exists.
    fn create_folder(&self, path: &Path) -> io::Result<()>;
    fn sync_folder(&self, path: &Path) -> io::Result<()>;
}

pub trait DiskFile: Send + Sync {
    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;
    /// Writes the pieces one after another.
    fn write_pieces(&self, offset: u64, pieces: &[&[u8]]) -> io::Result<()> {
        self.write(offset, &pieces.concat())
    }
    fn truncate(&self, len: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    /// A hint that what has been written will not be read, and should go to the disk now.
    fn write_back(&self) {}
}

/// The machine's own file system.
pub struct LocalDisk;

impl Disk for LocalDisk {
    fn read(&self, path: &Path) -> io::Result<(Box<dyn Read + Send>, u64)> {
        let file = File::open(path)?;
        let len = file.metadata()?.len();
        Ok((Box::new(file), len))
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        let file = File::options()
            .write(true)
            .create(true)
            .truncate(true)
            .mode(FILE_MODE)
            .open(path)?;
        if is_sync_file(path) {
            // This tells a server that starts in the same folder that the file is in use.
            _ = file.try_lock();
        }
        Ok(Box::new(file))
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(File::options().write(true).open(path)?))
    }

    fn lock(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        // Read access is enough for a lock, so a lock file that another user has left can still be used.
        let file = File::create(path).or_else(|error| File::open(path).or(Err(error)))?;
        file.try_lock()?;
        Ok(Box::new(file))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn create_folder(&self, path: &Path) -> io::Result<()> {
        fs::create_dir_all(path)
    }

    fn sync_folder(&self, path: &Path) -> io::Result<()> {
        // Some network and FUSE file systems cannot sync a folder, and say so with one of these errors.
        let unsupported = [ErrorKind::InvalidInput, ErrorKind::Unsupported];
        match File::open(path)?.sync_all() {
            Err(error) if unsupported.contains(&error.kind()) => Ok(()),
            outcome => outcome,
        }
    }
}

impl DiskFile for File {
    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.write_all_at(bytes, offset)
    }

    fn write_pieces(&self, mut offset: u64, pieces: &[&[u8]]) -> io::Result<()> {
        let mut slices: SmallVec<[_; 8]> = pieces.iter().map(|piece| IoSlice::new(piece)).collect();
        let mut rest = &mut slices[..];
        while !rest.is_empty() {
            let written = retry_on_intr(|| pwritev(self, rest, offset))?;
            if written == 0 {
                return Err(ErrorKind::WriteZero.into());
            }
            offset += written as u64;
            IoSlice::advance_slices(&mut rest, written);
        }
        Ok(())
    }

    fn truncate(&self, len: u64) -> io::Result<()> {
        self.set_len(len)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }

    fn write_back(&self) {
        _ = fadvise(self, 0, None, Advice::DontNeed);
    }
}

fn is_sync_file(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default();
    name.as_encoded_bytes().starts_with(b"temp-sync-")
}

/// Removes the temporary files of servers that were killed during a full sync. Other servers may share the
/// folder, so a locked file is kept. On a file system without locks, a file is kept if it was written in the
/// last hour.
pub fn remove_stale_sync_files(folder: &Path) {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    for path in entries
        .map(|entry| entry.path())
        .filter(|path| is_sync_file(path))
    {
        let age = || path.metadata().ok()?.modified().ok()?.elapsed().ok();
        let is_stale = match File::open(&path).map(|file| file.try_lock_shared()) {
            Ok(Ok(())) => true,
            Ok(Err(TryLockError::WouldBlock)) => false,
            _ => age() > Some(Duration::from_hours(1)),
        };
        if is_stale {
            _ = fs::remove_file(path);
        }
    }
}
