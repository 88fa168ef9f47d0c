//! What can be wrong with an RDB, and where.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FaultKind {
    /// More data may follow, so a caller that reads a stream can read more and try again.
    #[error("the data ends too soon")]
    Truncated,
    #[error("this is not an RDB file")]
    NotRdb,
    #[error("RDB CRC error: the checksum is {stored:016x}, but the data's is {computed:016x}")]
    Checksum { stored: u64, computed: u64 },
    #[error("{0}")]
    Corrupt(&'static str),
    #[error("{0} is not a known type of record")]
    UnknownType(u8),
    /// Valid data, of a type or a size that this server does not support.
    #[error("{0} is not supported")]
    Unsupported(Box<str>),
}

/// A fault in a slice of bytes, with its offset in that slice.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("at offset {offset}: {cause}")]
pub struct Fault {
    pub offset: usize,
    pub cause: FaultKind,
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
    Format { offset: u64, cause: FaultKind },
    #[error("at offset {offset}: {error}")]
    Io { offset: u64, error: std::io::Error },
}

pub(super) fn ensure(holds: bool, otherwise: &'static str) -> Result<(), FaultKind> {
    if holds {
        Ok(())
    } else {
        Err(FaultKind::Corrupt(otherwise))
    }
}

#[cold]
pub(super) fn unsupported(what: impl Into<Box<str>>) -> FaultKind {
    FaultKind::Unsupported(what.into())
}

/// Quotes and escapes a user's bytes, such as a key, for a log line. Long text is cut short.
pub fn quoted(word: &[u8]) -> String {
    const MOST_BYTES: usize = 256;

    let more = if word.len() > MOST_BYTES { "..." } else { "" };
    let shown = word[..word.len().min(MOST_BYTES)].escape_ascii();
    format!("'{shown}'{more}")
}
