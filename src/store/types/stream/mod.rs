//! The stream type: a log of entries, the consumer groups that read it, and the idempotent IDs of
//! its producers. Unlike other collections, a stream lives on when it is empty.

mod group;
mod id;
mod idempotency;
mod log;
mod node;
mod ordered_map;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

pub use self::group::{Consumer, ConsumerId, Cursor, Delivery, Group};
pub use self::id::StreamId;
pub use self::idempotency::{Idempotency, Window};
use self::log::Verdict;
pub use self::log::{Entries, EntryLog, History, Precision, Threshold};
pub use self::node::{MAX_ENTRY_BYTES, Node, StreamEntry};
use super::{Collection, Limits};
use crate::primitives::prefetch::prefetch_start;

/// Clamps a counter to the highest value that a command can set. Counting goes on past that value, so a counter
/// is clamped when it is logged or loaded.
pub fn settable(counter: u64) -> u64 {
    counter.min(i64::MAX.cast_unsigned())
}

/// What deleting an entry does about the consumer groups that still refer to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum References {
    /// The entry stays pending.
    #[default]
    Keep,
    /// The entry stops being pending.
    Delete,
    /// The entry is deleted only if every group has read and acknowledged it.
    Respect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deletion {
    Deleted,
    Missing,
    StillReferenced,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Trim {
    pub threshold: Threshold,
    pub precision: Precision,
    pub references: References,
}

#[derive(Clone, Default)]
struct Groups {
    by_name: BTreeMap<Box<[u8]>, Box<Group>>,
    heap_bytes: usize,
}

impl Groups {
    #[inline]
    fn weight(name: &[u8], group: &Group) -> usize {
        name.len() + size_of::<Group>() + group.heap_bytes()
    }

    /// Applies a policy to the references to one entry, and says whether the entry may go.
    fn release(&mut self, id: StreamId, references: References) -> Verdict {
        match references {
            References::Keep => {}
            References::Delete => {
                for group in self.by_name.values_mut() {
                    self.heap_bytes -= group.heap_bytes();
                    group.acknowledge(id);
                    self.heap_bytes += group.heap_bytes();
                }
            }
            References::Respect => {
                let mut groups = self.by_name.values();
                if groups.clone().any(|group| group.cursor.last_id < id) {
                    return Verdict::KeepAllLater;
                }
                if groups.any(|group| group.delivery(id).is_some()) {
                    return Verdict::Keep;
                }
            }
        }
        Verdict::Delete
    }
}

#[derive(Clone, Default)]
struct Parts {
    log: EntryLog,
    groups: Groups,
    idempotency: Idempotency,
}

#[derive(Clone, Default)]
pub struct Stream(Box<Parts>);

const _: () = assert!(size_of::<Stream>() <= 24);

impl Stream {
    /// An empty stream that remembers idempotent IDs as the directives now say.
    pub fn new(limits: &Limits) -> Self {
        let mut stream = Self::default();
        stream.0.idempotency.set_window(limits.into());
        stream
    }

    #[inline]
    pub fn log(&self) -> &EntryLog {
        &self.0.log
    }

    /// Adds an entry. Its ID must be above the last, and it has at least one field and at most
    /// [`MAX_ENTRY_BYTES`].
    #[inline]
    pub fn push<'a>(
        &mut self,
        id: StreamId,
        fields: impl Iterator<Item = (&'a [u8], &'a [u8])> + Clone,
        limits: &Limits,
    ) {
        self.0.log.push(id, fields, limits);
    }

    /// Adds a node that is not empty, whose IDs are all above the last.
    pub fn push_node(&mut self, node: Node) {
        self.0.log.push_node(node);
    }

    pub fn delete(&mut self, id: StreamId, references: References) -> Deletion {
        match self.0.groups.release(id, references) {
            Verdict::Delete if self.0.log.delete(id) => Deletion::Deleted,
            Verdict::Delete => Deletion::Missing,
            Verdict::Keep | Verdict::KeepAllLater => Deletion::StillReferenced,
        }
    }

    /// Removes the oldest entries, and returns how many.
    pub fn trim(&mut self, trim: Trim) -> usize {
        self.trim_and_tell(trim, |_| {})
    }

    /// As [`Self::trim`], and calls `tell` with each removed ID unless the references are kept.
    pub fn trim_and_tell(&mut self, trim: Trim, mut tell: impl FnMut(StreamId)) -> usize {
        let Parts { log, groups, .. } = &mut *self.0;
        let mut judge = |id| {
            let verdict = groups.release(id, trim.references);
            if matches!(verdict, Verdict::Delete) {
                tell(id);
            }
            verdict
        };
        match trim.references {
            References::Keep => log.trim(trim.threshold, trim.precision, None),
            _ => log.trim(trim.threshold, trim.precision, Some(&mut judge)),
        }
    }

    /// The last ID must not be below that of any entry.
    pub fn set_history(&mut self, history: History) {
        self.0.log.set_history(history);
    }

    pub fn group(&self, name: &[u8]) -> Option<&Group> {
        self.0.groups.by_name.get(name).map(Box::as_ref)
    }

    /// The groups in order of name.
    pub fn groups(&self) -> impl ExactSizeIterator<Item = (&[u8], &Group)> {
        let groups = self.0.groups.by_name.iter();
        groups.map(|(name, group)| (&**name, &**group))
    }

    /// Creates a group, and says whether the name was free.
    pub fn create_group(&mut self, name: &[u8], cursor: Cursor) -> bool {
        let groups = &mut self.0.groups;
        let is_free = !groups.by_name.contains_key(name);
        if is_free {
            let mut group = Box::<Group>::default();
            group.cursor = cursor;
            groups.heap_bytes += Groups::weight(name, &group);
            groups.by_name.insert(name.into(), group);
        }
        is_free
    }

    /// Deletes a group, and says whether it existed.
    pub fn destroy_group(&mut self, name: &[u8]) -> bool {
        let groups = &mut self.0.groups;
        let Some(group) = groups.by_name.remove(name) else {
            return false;
        };
        groups.heap_bytes -= Groups::weight(name, &group);
        true
    }

    /// Changes a group, if there is one of that name, with the log at hand.
    #[inline]
    pub fn with_group<R>(
        &mut self,
        name: &[u8],
        change: impl FnOnce(&mut Group, &EntryLog) -> R,
    ) -> Option<R> {
        let Parts { log, groups, .. } = &mut *self.0;
        let group = groups.by_name.get_mut(name)?;
        groups.heap_bytes -= group.heap_bytes();
        let result = change(group, log);
        groups.heap_bytes += group.heap_bytes();
        Some(result)
    }

    pub fn idempotency(&self) -> &Idempotency {
        &self.0.idempotency
    }

    pub fn idempotency_mut(&mut self) -> &mut Idempotency {
        &mut self.0.idempotency
    }
}

impl Collection for Stream {
    #[inline]
    fn len(&self) -> usize {
        self.0.log.len()
    }

    #[inline]
    fn heap_bytes(&self) -> usize {
        let parts = &*self.0;
        let readers_and_writers = parts.groups.heap_bytes + parts.idempotency.heap_bytes();
        size_of::<Parts>() + parts.log.heap_bytes() + readers_and_writers
    }

    fn prefetch(&self) {
        prefetch_start(&*self.0);
    }

    fn encoding(&self) -> &'static str {
        "stream"
    }

    fn shed(&mut self, chunks: usize) -> bool {
        let mut budget = chunks;
        self.0.idempotency.shed(&mut budget);
        while let Some(mut group) = self.0.groups.by_name.last_entry() {
            group.get_mut().shed(&mut budget);
            if budget == 0 {
                return false;
            }
            budget -= 1;
            group.remove();
        }
        budget > 0 && self.0.log.shed(budget)
    }
}
