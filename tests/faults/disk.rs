//! A disk in memory that fails one chosen operation, and notes before each what a crash would leave.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Cursor, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use shardine::persistence::{Disk, DiskFile};

pub type Image = BTreeMap<PathBuf, Vec<u8>>;

#[derive(Default)]
struct Inode {
    cached: Vec<u8>,
    durable: Vec<u8>,
    /// The first byte that the next sync writes. As in Linux, a failed sync forgets them.
    dirty_from: Option<usize>,
}

#[derive(Default)]
pub struct State {
    inodes: Vec<Inode>,
    names: BTreeMap<PathBuf, usize>,
    durable_names: BTreeMap<PathBuf, usize>,
    pub operations: usize,
    failing: Option<usize>,
    /// The last write that the client was told is safe.
    pub acknowledged: i64,
    pub crashes: BTreeSet<(Image, i64)>,
}

impl State {
    /// After a killed process, after a power cut, and after one that spared only the folders.
    pub fn note_crashes(&mut self) {
        let image = |names: &BTreeMap<PathBuf, usize>, bytes: fn(&Inode) -> &Vec<u8>| {
            let file = |(path, &inode): (&PathBuf, &usize)| {
                (path.clone(), bytes(&self.inodes[inode]).clone())
            };
            (names.iter().map(file).collect(), self.acknowledged)
        };
        let images = [
            image(&self.names, |inode| &inode.cached),
            image(&self.durable_names, |inode| &inode.durable),
            image(&self.names, |inode| &inode.durable),
        ];
        self.crashes.extend(images);
    }

    fn operate(&mut self) -> io::Result<()> {
        self.note_crashes();
        self.operations += 1;
        match self.failing == Some(self.operations) {
            true => Err(io::Error::other("an injected fault")),
            false => Ok(()),
        }
    }

    fn find(&self, path: &Path) -> io::Result<usize> {
        self.names
            .get(path)
            .copied()
            .ok_or(ErrorKind::NotFound.into())
    }
}

#[derive(Clone)]
pub struct MemoryDisk(Arc<Mutex<State>>);

impl MemoryDisk {
    /// Operations count from 1.
    pub fn new(image: &Image, failing: Option<usize>) -> Self {
        let inode = |bytes: &Vec<u8>| Inode {
            cached: bytes.clone(),
            durable: bytes.clone(),
            dirty_from: None,
        };
        let names: BTreeMap<_, _> = image.keys().cloned().zip(0..).collect();
        Self(Arc::new(Mutex::new(State {
            inodes: image.values().map(inode).collect(),
            durable_names: names.clone(),
            names,
            failing,
            ..State::default()
        })))
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    fn operate<T>(&self, operation: impl FnOnce(&mut State) -> io::Result<T>) -> io::Result<T> {
        let mut state = self.state();
        state.operate()?;
        operation(&mut state)
    }

    fn file(&self, inode: usize) -> Box<dyn DiskFile> {
        Box::new(MemoryFile(self.clone(), inode))
    }
}

impl Disk for MemoryDisk {
    fn read(&self, path: &Path) -> io::Result<(Box<dyn Read + Send>, u64)> {
        let bytes = self.operate(|state| Ok(state.inodes[state.find(path)?].cached.clone()))?;
        let len = bytes.len() as u64;
        Ok((Box::new(Cursor::new(bytes)), len))
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        self.operate(|state| {
            let inode = *state.names.entry(path.into()).or_insert(state.inodes.len());
            state.inodes.push(Inode::default());
            state.inodes[inode] = Inode::default();
            Ok(self.file(inode))
        })
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        self.operate(|state| Ok(self.file(state.find(path)?)))
    }

    fn lock(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        self.create(path)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.operate(|state| {
            let inode = state.names.remove(from).ok_or(ErrorKind::NotFound)?;
            state.names.insert(to.into(), inode);
            Ok(())
        })
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.operate(|state| {
            state
                .names
                .remove(path)
                .map(drop)
                .ok_or(ErrorKind::NotFound.into())
        })
    }

    fn create_folder(&self, _: &Path) -> io::Result<()> {
        self.operate(|_| Ok(()))
    }

    fn sync_folder(&self, folder: &Path) -> io::Result<()> {
        self.operate(|state| {
            let is_within = |path: &PathBuf| path.parent() == Some(folder);
            state.durable_names.retain(|path, _| !is_within(path));
            let names = state.names.clone().into_iter();
            state
                .durable_names
                .extend(names.filter(|(path, _)| is_within(path)));
            Ok(())
        })
    }
}

struct MemoryFile(MemoryDisk, usize);

impl DiskFile for MemoryFile {
    /// A write that fails gets half way.
    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let mut state = self.0.state();
        let outcome = state.operate();
        let (inode, start) = (&mut state.inodes[self.1], offset as usize);
        let len = if outcome.is_ok() {
            bytes.len()
        } else {
            bytes.len() / 2
        };
        inode.cached.resize(inode.cached.len().max(start + len), 0);
        inode.cached[start..start + len].copy_from_slice(&bytes[..len]);
        inode.dirty_from = Some(inode.dirty_from.unwrap_or(start).min(start));
        outcome
    }

    fn truncate(&self, len: u64) -> io::Result<()> {
        self.0.operate(|state| {
            state.inodes[self.1].cached.truncate(len as usize);
            Ok(())
        })
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.0.state();
        let outcome = state.operate();
        let inode = &mut state.inodes[self.1];
        let len = inode.cached.len();
        let start = inode.dirty_from.take().unwrap_or(len).min(len);
        outcome?;
        inode.durable.resize(len, 0);
        inode.durable[start..].copy_from_slice(&inode.cached[start..]);
        Ok(())
    }
}
