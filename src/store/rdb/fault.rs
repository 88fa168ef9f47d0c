//! What can be wrong with an RDB, and where.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FailureCause {
    /// The data may only be incomplete, so a caller with a stream can read on and try again.
    #[error("the data ends too soon")]
    Truncated,
    #[error("this is not an RDB file")]
    NotRdb,
    #[error("the checksum is {stored:016x}, but the data's is {computed:016x}")]
    Checksum { stored: u64, computed: u64 },
    #[error("{0}")]
    Corrupt(&'static str),
    #[error("{0} is not a known type of record")]
    UnknownType(u8),
    /// Sound data that this server cannot hold.
    #[error("{0} is not supported")]
    Unsupported(Box<str>),
}

/// A cause, and its offset in the slice that was given.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("at offset {offset}: {cause}")]
pub struct Fault {
    pub offset: usize,
    pub cause: FailureCause,
}

impl Fault {
    /// Converts the offset, for a slice that starts at `start` in its file.
    pub fn in_file(self, start: u64) -> Error {
        Error::Format {
            offset: start + self.offset as u64,
            cause: self.cause,
        }
    }
}

/// Why a file could not be read. Offsets count from its start.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("at offset {offset}: {cause}")]
    Format { offset: u64, cause: FailureCause },
    #[error("at offset {offset}: {error}")]
    Io { offset: u64, error: std::io::Error },
}

pub(super) fn ensure(holds: bool, otherwise: &'static str) -> Result<(), FailureCause> {
    if holds {
        Ok(())
    } else {
        Err(FailureCause::Corrupt(otherwise))
    }
}

#[cold]
pub(super) fn unsupported(what: impl Into<Box<str>>) -> FailureCause {
    FailureCause::Unsupported(what.into())
}

/// A key or another word of a user's, made safe for a log line. A long one is cut short.
pub fn quoted(word: &[u8]) -> String {
    const MOST_BYTES: usize = 256;

    let more = if word.len() > MOST_BYTES { "..." } else { "" };
    let shown = word[..word.len().min(MOST_BYTES)].escape_ascii();
    format!("'{shown}'{more}")
}
