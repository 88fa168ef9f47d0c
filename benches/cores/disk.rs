//! A disk that keeps nothing, and takes a worker's time in proportion to the bytes that it writes.

use std::io::{self, ErrorKind, Read};
use std::path::Path;

use shardine::state::persistence::{Disk, DiskFile};

use crate::platform::SYSTEM_CALLS;
use crate::time;

#[derive(Clone, Copy)]
pub struct TimedDisk {
    pub bytes_per_second: f64,
}

impl Disk for TimedDisk {
    fn read(&self, _: &Path) -> io::Result<(Box<dyn Read + Send>, u64)> {
        Err(ErrorKind::NotFound.into())
    }

    fn create(&self, _: &Path) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(*self))
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        self.create(path)
    }

    fn lock(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        self.create(path)
    }

    fn rename(&self, _: &Path, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn remove(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn create_folder(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn sync_folder(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }
}

impl DiskFile for TimedDisk {
    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.write_pieces(offset, &[bytes])
    }

    fn write_pieces(&self, _: u64, pieces: &[&[u8]]) -> io::Result<()> {
        let bytes: usize = pieces.iter().map(|piece| piece.len()).sum();
        let nanos = bytes as f64 * 1e9 / self.bytes_per_second;
        time::serve(SYSTEM_CALLS.read_nanos + nanos as u64);
        Ok(())
    }

    fn truncate(&self, _: u64) -> io::Result<()> {
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }
}
