//! The commands of the log that Redis and Valkey lack and can do without. Each is wrapped in the argument of a PING, which
//! they pass over, so that they can still replay the AOF and follow the stream.

use super::records::{RawRecord, raw_records};
use crate::resp::encode_request;
use crate::store::keyspace::Record;

const CARRIER: &str = "PING";
/// What comes before the command, which is in RESP. It has the version of this form.
const MARK: &[u8] = b"shardine-run-1:";

pub fn wrap<'a>(record: &mut Record, words: impl Iterator<Item = &'a [u8]>) {
    let command = encode_request(Vec::from_iter(words).into_iter());
    record.word(CARRIER).word([MARK, &command].concat());
}

/// The command that a record with this name and only argument wraps, if any.
#[inline]
pub fn wrapped<'a>(name: &[u8], argument: &'a [u8]) -> Option<&'a [u8]> {
    (argument.strip_prefix(MARK)).filter(|_| name == CARRIER.as_bytes())
}

impl RawRecord<'_> {
    /// The command that the record wraps, or else the record itself.
    pub fn unwrapped(self) -> Self {
        let inner = wrapped(self.name(), self.words().nth(1).unwrap_or_default());
        (inner.and_then(|inner| raw_records(inner).next())).unwrap_or(self)
    }
}
