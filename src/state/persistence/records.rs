//! Walks the records of a log that this server has written or has already read. It is quicker than
//! the parser of requests, because it may trust their form.

use std::ops::Range;

use crate::catalog::{Args, Registry};
use crate::resp::StoredRequests;
use crate::store::keyspace::Slot;

/// One command, as an array of bulk strings.
#[derive(Clone, Copy)]
pub struct RawRecord<'a> {
    bytes: &'a [u8],
    start: usize,
}

impl<'a> RawRecord<'a> {
    pub fn bytes(self) -> &'a [u8] {
        self.bytes
    }

    /// The record's position in the bytes that were walked.
    pub fn range(self) -> Range<usize> {
        self.start..self.start + self.bytes.len()
    }

    pub fn words(self) -> impl Iterator<Item = &'a [u8]> {
        let mut rest = self.bytes;
        take_length(&mut rest);
        std::iter::from_fn(move || take_word(&mut rest))
    }

    pub fn name(self) -> &'a [u8] {
        self.words().next().unwrap_or_default()
    }

    /// The hash slot of the command's first key, on a cluster node. All its keys have the same slot there.
    pub fn slot(self) -> Option<Slot> {
        let record = self.unwrapped();
        let command = Registry::get().find(record.name())?;
        if let Some(at) = command.only_key {
            return record.words().nth(at).map(Slot::of);
        } else if command.keys.is_empty() && command.subcommands.is_empty() {
            return None;
        }
        let mut request = StoredRequests::default();
        record.words().for_each(|word| request.push(word));
        let args = Args::unrouted(&request.bytes, &request.spans);
        Registry::get().identify(&args).ok()?.slot_of(&args)
    }
}

/// Stops before an incomplete record.
pub fn raw_records(bytes: &[u8]) -> impl Iterator<Item = RawRecord<'_>> {
    let mut rest = bytes;
    std::iter::from_fn(move || {
        let start = bytes.len() - rest.len();
        for _ in 0..take_length(&mut rest)? {
            take_word(&mut rest)?;
        }
        let bytes = &bytes[start..bytes.len() - rest.len()];
        Some(RawRecord { bytes, start })
    })
    .fuse()
}

/// Takes a line such as `*3` or `$5`.
fn take_length(rest: &mut &[u8]) -> Option<usize> {
    let end = rest.iter().position(|&byte| byte == b'\r')?;
    let append = |len: usize, digit: &u8| len.wrapping_mul(10).wrapping_add((digit & 15).into());
    let len = rest.get(1..end)?.iter().fold(0, append);
    *rest = rest.get(end + 2..)?;
    Some(len)
}

fn take_word<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = take_length(rest)?;
    let (word, after) = rest.split_at_checked(len)?;
    *rest = after.get(2..)?;
    Some(word)
}

/// This server's own records, without the published messages.
pub fn without_messages(records: &[u8]) -> Vec<u8> {
    let mut kept = Vec::with_capacity(records.len());
    for record in raw_records(records) {
        let command = Registry::get().find(record.name());
        if !command.is_some_and(|command| command.publishes()) {
            kept.extend_from_slice(record.bytes());
        }
    }
    kept
}
