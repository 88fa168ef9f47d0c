//! Which stream the data comes from, and how far into it. Two servers with the same id and offset hold
//! the same data, so one can resume from the other's backlog.

use std::fmt;
use std::hash::{BuildHasher, RandomState};

use super::backlog::Backlog;
use crate::store::keyspace::DbIndex;

/// Forty hexadecimal digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReplId(pub [u8; 40]);

impl ReplId {
    pub const NONE: Self = Self([b'0'; 40]);

    pub fn random() -> Self {
        let keys = RandomState::new();
        let digits = [0, 1, 2]
            .map(|part| format!("{:016x}", keys.hash_one(part)))
            .concat();
        Self::parse(&digits.as_bytes()[..40]).expect("they are digits")
    }

    pub fn parse(text: &[u8]) -> Option<Self> {
        let digits: [u8; 40] = text.try_into().ok()?;
        digits
            .iter()
            .all(u8::is_ascii_hexdigit)
            .then(|| Self(digits.map(|digit| digit.to_ascii_lowercase())))
    }
}

impl fmt::Display for ReplId {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.escape_ascii().fmt(out)
    }
}

/// A place in a stream, with the database that is selected there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark {
    pub id: ReplId,
    pub offset: u64,
    pub db: DbIndex,
}

pub struct History {
    id: ReplId,
    /// The ID of the stream that this one continues, and the offset at which the ID changed.
    previous: Option<(ReplId, u64)>,
    offset: u64,
    /// The selected database. It matters only on a replica, because a primary sends SELECT again wherever a
    /// replica may begin.
    pub db: DbIndex,
    /// Without a backlog, changes are not counted, so the ID and the offset say nothing about the data.
    backlog: Option<Backlog>,
}

impl History {
    pub(super) fn new() -> Self {
        Self {
            id: ReplId::random(),
            previous: None,
            offset: 0,
            db: DbIndex::default(),
            backlog: None,
        }
    }

    pub fn id(&self) -> ReplId {
        self.id
    }

    pub fn previous(&self) -> Option<(ReplId, u64)> {
        self.previous
    }

    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// The replication ID and offset of the data, if they are known.
    pub fn mark(&self) -> Option<Mark> {
        self.backlog.as_ref().map(|_| Mark {
            id: self.id,
            offset: self.offset,
            db: self.db,
        })
    }

    /// How many bytes came before the backlog, if there is one.
    pub fn backlog_start(&self) -> Option<u64> {
        self.backlog.as_ref().map(Backlog::start)
    }

    /// The offset of the backlog's first byte, counted from 1, and its length. With none, both are 0.
    pub fn backlog_extent(&self) -> (u64, u64) {
        self.backlog_start()
            .map_or((0, 0), |start| (start + 1, self.offset - start))
    }

    /// The offset of the first byte under the current ID, counted from 1. It is -1 if there was no earlier ID.
    pub fn branch_offset(&self) -> i64 {
        self.previous.map_or(-1, |(_, end)| end as i64 + 1)
    }

    pub fn memory(&self) -> usize {
        self.backlog.as_ref().map_or(0, Backlog::memory)
    }

    /// Starts a new history, after the data has been replaced with a snapshot taken at this mark.
    pub fn restart_at(&mut self, Mark { id, offset, db }: Mark) {
        *self = Self {
            id,
            previous: None,
            offset,
            db,
            backlog: Some(Backlog::new(offset)),
        };
    }

    /// Drops the history. The data may change unrecorded from here on, so no replica may resume.
    pub fn forget(&mut self) {
        *self = Self {
            offset: self.offset,
            ..Self::new()
        };
    }

    /// Starts recording changes in a backlog.
    pub fn keep(&mut self) {
        self.backlog
            .get_or_insert_with(|| Backlog::new(self.offset));
    }

    /// Continues the stream under a new ID, because it has a new primary.
    pub fn branch(&mut self, id: ReplId) {
        self.previous = self.mark().map(|mark| (mark.id, mark.offset));
        self.id = id;
    }

    /// Whether this is the stream `id`, or continues it.
    pub fn descends_from(&self, id: ReplId) -> bool {
        id == self.id || self.previous.is_some_and(|(old, _)| id == old)
    }

    /// Whether a replica at this ID and offset can have a partial sync.
    pub fn can_resume(&self, id: ReplId, offset: u64) -> bool {
        let is_ours = id == self.id
            || self
                .previous
                .is_some_and(|(old, end)| id == old && offset <= end);
        is_ours
            && self
                .backlog_start()
                .is_some_and(|start| (start..=self.offset).contains(&offset))
    }

    pub(super) fn append(&mut self, bytes: &[u8]) {
        if let Some(backlog) = &mut self.backlog {
            backlog.append(bytes);
            self.offset += bytes.len() as u64;
        }
    }

    pub(super) fn trim(&mut self, needed: u64) {
        self.backlog
            .iter_mut()
            .for_each(|backlog| backlog.trim(needed));
    }

    pub(super) fn read(&self, from: u64, most: usize, out: &mut Vec<u8>) -> usize {
        self.backlog
            .as_ref()
            .map_or(0, |backlog| backlog.read(from, most, out))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replica_resumes_only_from_a_place_that_both_have_been_at() {
        let mut history = History::new();
        let first = history.id();
        assert!(!history.can_resume(first, 0));
        history.keep();
        history.append(b"shared");
        history.branch(ReplId::random());
        history.append(b"own");
        let resumable = |id| {
            (0..12)
                .filter(|&offset| history.can_resume(id, offset))
                .max()
        };
        assert_eq!(
            [first, history.id(), ReplId::NONE].map(resumable),
            [Some(6), Some(9), None]
        );

        history.forget();
        history.keep();
        assert!(!history.can_resume(first, 6));
    }
}
