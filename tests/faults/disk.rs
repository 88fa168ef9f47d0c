//! A disk in memory, whose operations a hook may delay or fail, and which knows what a crash would leave.

use std::collections::BTreeMap;
use std::io::{self, Cursor, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use shardine::state::persistence::{Disk, DiskFile};

pub type Image = BTreeMap<PathBuf, Vec<u8>>;

#[derive(Default)]
struct Inode {
    cached: Vec<u8>,
    durable: Vec<u8>,
    /// The first byte that the next sync writes. As in Linux, a failed sync forgets them.
    dirty_from: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Crash {
    /// Of the process alone.
    Kill,
    PowerCut,
    /// One before which the folders happened to be written.
    PowerCutSparingFolders,
}

impl Crash {
    pub const ALL: [Self; 3] = [Self::Kill, Self::PowerCut, Self::PowerCutSparingFolders];
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operation<'a> {
    Create(&'a Path),
    Rename(&'a Path),
    Other,
}

/// It runs before each operation.
type Hook = dyn Fn(&MemoryDisk, Operation) -> io::Result<()> + Send + Sync;

struct State {
    inodes: Vec<Inode>,
    names: BTreeMap<PathBuf, usize>,
    durable_names: BTreeMap<PathBuf, usize>,
}

impl State {
    fn find(&self, path: &Path) -> io::Result<usize> {
        self.names
            .get(path)
            .copied()
            .ok_or(ErrorKind::NotFound.into())
    }
}

#[derive(Clone)]
pub struct MemoryDisk {
    state: Arc<Mutex<State>>,
    hook: Arc<Hook>,
}

impl MemoryDisk {
    pub fn new(
        image: &Image,
        hook: impl Fn(&Self, Operation) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        let inode = |bytes: &Vec<u8>| Inode {
            cached: bytes.clone(),
            durable: bytes.clone(),
            dirty_from: None,
        };
        let names: BTreeMap<_, _> = image.keys().cloned().zip(0..).collect();
        let state = State {
            inodes: image.values().map(inode).collect(),
            durable_names: names.clone(),
            names,
        };
        Self {
            state: Arc::new(Mutex::new(state)),
            hook: Arc::new(hook),
        }
    }

    /// `spared` says how many of the bytes that a file has had appended since its last sync outlast a power cut.
    pub fn left_by(&self, crash: Crash, mut spared: impl FnMut(usize) -> usize) -> Image {
        let state = self.state();
        let names = if crash == Crash::PowerCut {
            &state.durable_names
        } else {
            &state.names
        };
        let mut bytes = |inode: &Inode| match inode.dirty_from {
            _ if crash == Crash::Kill => inode.cached.clone(),
            Some(start) if start == inode.durable.len() && start <= inode.cached.len() => {
                let tail = &inode.cached[start..];
                [&inode.durable, &tail[..spared(tail.len())]].concat()
            }
            _ => inode.durable.clone(),
        };
        names
            .iter()
            .map(|(path, &inode)| (path.clone(), bytes(&state.inodes[inode])))
            .collect()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn operate<T>(&self, operation: impl FnOnce(&mut State) -> io::Result<T>) -> io::Result<T> {
        self.operate_as(Operation::Other, operation)
    }

    fn operate_as<T>(
        &self,
        kind: Operation,
        operation: impl FnOnce(&mut State) -> io::Result<T>,
    ) -> io::Result<T> {
        (self.hook)(self, kind)?;
        operation(&mut self.state())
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
        self.operate_as(Operation::Create(path), |state| {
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
        self.operate_as(Operation::Rename(from), |state| {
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
        let outcome = (self.0.hook)(&self.0, Operation::Other);
        let mut state = self.0.state();
        let inode = &mut state.inodes[self.1];
        let start = offset as usize;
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
        let outcome = (self.0.hook)(&self.0, Operation::Other);
        let mut state = self.0.state();
        let inode = &mut state.inodes[self.1];
        let len = inode.cached.len();
        let start = inode.dirty_from.take().unwrap_or(len).min(len);
        outcome?;
        inode.durable.resize(len, 0);
        inode.durable[start..].copy_from_slice(&inode.cached[start..]);
        Ok(())
    }
}
