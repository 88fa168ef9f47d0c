//! Files by their paths: errors that name the file, locks, and replacing a file in one step.

use std::ffi::OsString;
use std::fs;
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{FileExt, MetadataExt, fchown};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Once};

use tempfile::NamedTempFile;

use super::disk::{Disk, DiskFile, LocalDisk};
use crate::store::rdb;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {action} {path:?}: {cause}")]
    Disk {
        action: &'static str,
        path: PathBuf,
        cause: io::Error,
    },
    #[error("{path:?} at offset {offset}: {cause}")]
    Damaged {
        path: PathBuf,
        offset: u64,
        cause: String,
    },
    #[error("another server is using {0:?}")]
    InUse(PathBuf),
    #[error("the AOF is not whole: {0}")]
    LogFailed(String),
    #[error("it was cancelled")]
    Cancelled,
}

impl Error {
    pub(crate) fn damaged(path: &Path, offset: u64, cause: impl ToString) -> Self {
        Self::Damaged {
            path: path.into(),
            offset,
            cause: cause.to_string(),
        }
    }

    /// Adds a sentence to an error about a file's contents.
    pub(crate) fn advising(mut self, advice: &str) -> Self {
        if let Self::Damaged { cause, .. } = &mut self {
            *cause += &format!(". {advice}");
        }
        self
    }

    pub(crate) fn in_rdb(path: &Path, error: rdb::Error) -> Self {
        match error {
            rdb::Error::Format { offset, cause } => Self::damaged(path, offset, cause),
            rdb::Error::Io { offset, error } => Self::damaged(path, offset, error),
        }
    }

    fn kind(&self) -> Option<ErrorKind> {
        match self {
            Self::Disk { cause, .. } => Some(cause.kind()),
            _ => None,
        }
    }
}

pub(crate) fn attempt<T>(
    action: &'static str,
    path: &Path,
    result: io::Result<T>,
) -> Result<T, Error> {
    result.map_err(|cause| Error::Disk {
        action,
        path: path.into(),
        cause,
    })
}

/// Turns the error of a file that is not there into `None`.
pub(crate) fn if_present<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(error) if error.kind() == Some(ErrorKind::NotFound) => Ok(None),
        result => result.map(Some),
    }
}

/// The same path, with a prefix and a suffix added to its file name.
pub(crate) fn beside(path: &Path, prefix: &str, suffix: &str) -> PathBuf {
    let mut name = OsString::from(prefix);
    name.extend([path.file_name().unwrap_or_default(), suffix.as_ref()]);
    path.with_file_name(name)
}

fn folder_of(path: &Path) -> &Path {
    let folder = path.parent().filter(|folder| *folder != Path::new(""));
    folder.unwrap_or(Path::new("."))
}

/// A file that is open for reading.
pub struct SourceFile {
    pub path: PathBuf,
    pub len: u64,
    pub reader: Box<dyn Read + Send>,
}

/// A file that is open for writing.
pub struct Target {
    pub path: PathBuf,
    file: Box<dyn DiskFile>,
}

impl Target {
    pub fn write(&self, offset: u64, bytes: &[u8]) -> Result<(), Error> {
        attempt("write", &self.path, self.file.write(offset, bytes))
    }

    pub fn write_pieces(&self, offset: u64, pieces: &[&[u8]]) -> Result<(), Error> {
        attempt("write", &self.path, self.file.write_pieces(offset, pieces))
    }

    pub fn truncate(&self, len: u64) -> Result<(), Error> {
        attempt("truncate", &self.path, self.file.truncate(len))
    }

    pub fn sync(&self) -> Result<(), Error> {
        attempt("sync", &self.path, self.file.sync())
    }

    pub fn write_back(&self) {
        self.file.write_back();
    }
}

/// Keeps other servers from using a file until this is dropped, if the file system supports locks.
pub struct Lock {
    _file: Option<Box<dyn DiskFile>>,
}

#[derive(Clone)]
pub struct Files(pub Arc<dyn Disk>);

impl Files {
    pub fn read(&self, path: &Path) -> Result<SourceFile, Error> {
        let (reader, len) = attempt("read", path, self.0.read(path))?;
        let path = path.into();
        Ok(SourceFile { path, len, reader })
    }

    pub fn create(&self, path: &Path) -> Result<Target, Error> {
        let file = attempt("create", path, self.0.create(path))?;
        let path = path.into();
        Ok(Target { path, file })
    }

    pub fn open(&self, path: &Path) -> Result<Target, Error> {
        let file = attempt("open", path, self.0.open(path))?;
        let path = path.into();
        Ok(Target { path, file })
    }

    /// Locks a separate file beside `path`, because `path` itself gets replaced. This fails only if another
    /// process holds the lock: some file systems have no locks, and data must still be saved there.
    pub fn lock(&self, path: &Path) -> Result<Lock, Error> {
        static WARNING: Once = Once::new();
        let lock = beside(path, ".", ".lock");
        match attempt("lock", &lock, self.0.lock(&lock)) {
            Ok(file) => Ok(Lock { _file: Some(file) }),
            Err(error) if error.kind() == Some(ErrorKind::WouldBlock) => {
                Err(Error::InUse(path.into()))
            }
            Err(error) => {
                WARNING.call_once(|| {
                    tracing::warn!(
                        "Nothing keeps a second server from using the same files: {error}"
                    )
                });
                Ok(Lock { _file: None })
            }
        }
    }

    pub fn exists(&self, path: &Path) -> Result<bool, Error> {
        Ok(if_present(self.read(path))?.is_some())
    }

    /// Removes a file that nothing depends on, and only logs a failure. Returns whether the file is gone.
    pub fn discard(&self, path: &Path) -> bool {
        if_present(attempt("remove", path, self.0.remove(path)))
            .inspect_err(|error| tracing::warn!("{error}"))
            .is_ok()
    }

    pub fn create_folder(&self, path: &Path) -> Result<(), Error> {
        attempt("create", path, self.0.create_folder(path))?;
        self.sync_folder_of(path)
    }

    /// Begins a file that will replace another, under a temporary name. The caller holds the lock.
    pub fn draft(&self, beside_path: &Path) -> Result<Draft, Error> {
        Ok(Draft {
            target: self.create(&beside(beside_path, "temp-", ""))?,
            files: self.clone(),
        })
    }

    pub fn sync_folder_of(&self, path: &Path) -> Result<(), Error> {
        let folder = folder_of(path);
        attempt("sync", folder, self.0.sync_folder(folder))
    }
}

/// A temporary file that will replace another atomically, so that a crash leaves the old file or the new.
/// It is removed unless it is published.
pub struct Draft {
    pub target: Target,
    files: Files,
}

impl Draft {
    /// Begins the replacement of a file that the operator edits too. No lock is held for such a file, so
    /// the draft gets a random name. It takes the old file's owner and permissions.
    fn for_operator_file(path: &Path) -> io::Result<Self> {
        let file = NamedTempFile::new_in(folder_of(path))?;
        if let Ok(old) = fs::metadata(path) {
            // Only root may give a file away, but an owner may choose among its own groups.
            _ = fchown(&file, Some(old.uid()), Some(old.gid()))
                .or_else(|_| fchown(&file, None, Some(old.gid())));
            file.as_file().set_permissions(old.permissions())?;
            // The later sync covers only the data.
            file.as_file().sync_all()?;
        }
        let (file, path) = file.keep()?;
        let file = Box::new(file);
        Ok(Self {
            target: Target { path, file },
            files: Files(Arc::new(LocalDisk)),
        })
    }

    /// Writes the whole file and syncs it.
    pub fn fill(self, contents: &[u8]) -> Result<Self, Error> {
        self.target.write(0, contents)?;
        self.target.sync()?;
        Ok(self)
    }

    /// Renames the draft to `path`. It must have been synced. After an error, `path` may be the old file or the
    /// new.
    pub fn publish(self, path: &Path) -> Result<(), Error> {
        attempt(
            "replace",
            path,
            self.files.0.rename(&self.target.path, path),
        )?;
        self.files.sync_folder_of(path)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        self.files.discard(&self.target.path);
    }
}

/// Replaces a configuration file or an ACL file atomically. A symbolic link is followed, so that it stays one.
/// A file that cannot be replaced, because it is a mount point or its folder is read-only, is overwritten instead.
pub fn replace_operator_file(path: &Path, text: &[u8]) -> Result<(), String> {
    let path = &path.canonicalize().unwrap_or(path.into());
    if path.metadata().is_ok_and(|old| !old.is_file()) {
        return Err(format!("cannot replace {path:?}: it is not a regular file"));
    }
    let draft = attempt("create", path, Draft::for_operator_file(path));
    let outcome = draft.and_then(|draft| draft.fill(text)?.publish(path));
    let outcome = outcome.or_else(|error| match error.kind() {
        Some(
            ErrorKind::ResourceBusy | ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem,
        ) => overwrite(path, text).or(Err(error)),
        _ => Err(error),
    });
    outcome.map_err(|error| match error {
        // The draft's name would mean nothing to the operator.
        Error::Disk { cause, .. } => format!("cannot replace {path:?}: {cause}"),
        other => other.to_string(),
    })
}

/// One write covers all of the old text, with blank lines if need be, so a process that is killed leaves a whole file.
fn overwrite(path: &Path, text: &[u8]) -> io::Result<()> {
    let file = fs::File::options().write(true).open(path)?;
    let old_len = file.metadata()?.len();
    let mut padded = text.to_vec();
    padded.resize(text.len().max(old_len as usize), b'\n');
    // A full disk must show before any of the old text is lost.
    let growth = vec![b'\n'; padded.len() - old_len as usize];
    file.write_all_at(&growth, old_len)?;
    file.write_all_at(&padded, 0)?;
    file.set_len(text.len() as u64)?;
    file.sync_all()
}
