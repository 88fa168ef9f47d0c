//! An error reply. Its text is part of the API, so it matches Redis's to the letter.

use std::borrow::Cow;

/// The text of an error reply, beginning with its code (`ERR`, `WRONGTYPE`).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Cow<'static, [u8]>);

impl Error {
    pub const LOADING: Self = Self::new("LOADING Redis is loading the dataset in memory");
    pub const SYNTAX: Self = Self::new("ERR syntax error");
    pub const WRONG_TYPE: Self =
        Self::new("WRONGTYPE Operation against a key holding the wrong kind of value");
    pub const NOT_INTEGER: Self = Self::new("ERR value is not an integer or out of range");
    pub const NOT_FLOAT: Self = Self::new("ERR value is not a valid float");
    pub const NOT_POSITIVE: Self = Self::new("ERR value is out of range, must be positive");
    pub const OVERFLOW: Self = Self::new("ERR increment or decrement would overflow");
    pub const NO_SUCH_KEY: Self = Self::new("ERR no such key");
    pub const NO_SUCH_DB: Self = Self::new("ERR DB index is out of range");
    pub const AOF_IS_OFF: Self =
        Self::new("ERR WAITAOF cannot be used when numlocal is set but appendonly is disabled.");
    pub const DEMOTED: Self = Self::new(
        "UNBLOCKED force unblock from blocking operation, instance state changed (master -> replica?)",
    );
    pub const STALE: Self = Self::new(
        "MASTERDOWN Link with MASTER is down and replica-serve-stale-data is set to 'no'.",
    );
    pub const NO_CLUSTER: Self = Self::new("ERR This instance has cluster support disabled");
    pub const SHARD_FULL: Self =
        Self::new("OOM command not allowed when a shard has no room for more keys (shards).");
    pub const REPLY_TOO_LARGE: Self =
        Self::new("OOM the command has run, but there is no room for its reply (reply-memory)");
    pub const STRING_TOO_LONG: Self =
        Self::new("ERR string exceeds maximum allowed size (proto-max-bulk-len)");

    pub const fn new(text: &'static str) -> Self {
        Self(Cow::Borrowed(text.as_bytes()))
    }

    /// An error that quotes a client's bytes between two fixed texts. As in Redis, the quotation
    /// stops at a NUL byte, and line breaks at the error's end are dropped.
    #[cold]
    pub fn quoting(before: &str, quoted: &[u8], after: &str) -> Self {
        let end = memchr::memchr(0, quoted).unwrap_or(quoted.len());
        let mut text = [before.as_bytes(), &quoted[..end], after.as_bytes()].concat();
        while text.pop_if(|last| b"\r\n".contains(last)).is_some() {}
        text.into()
    }

    #[cold]
    pub fn config_set(directive: &[u8], reason: &str) -> Self {
        Self::quoting(
            "ERR CONFIG SET failed (possibly related to argument '",
            directive,
            &format!("') - {reason}"),
        )
    }

    #[cold]
    pub fn arity(command: &str) -> Self {
        format!("ERR wrong number of arguments for '{command}' command").into()
    }

    #[cold]
    pub fn invalid_expire_time(command: &str) -> Self {
        format!("ERR invalid expire time in '{command}' command").into()
    }

    pub fn text(&self) -> &[u8] {
        &self.0
    }
}

impl From<Vec<u8>> for Error {
    fn from(text: Vec<u8>) -> Self {
        Self(Cow::Owned(text))
    }
}

impl From<String> for Error {
    fn from(text: String) -> Self {
        text.into_bytes().into()
    }
}
