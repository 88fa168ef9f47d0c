//! A packed hash whose fields may have deadlines. Those that do come first, earliest first, which
//! is also the order in which Redis lists them.

use smallvec::SmallVec;

use super::small::Small;
use crate::store::types::packed::Packed;

#[derive(Clone)]
pub(super) struct Expiring {
    /// It never has a shape. Values may be replaced and pairs appended without regard to the deadlines.
    pub(super) fields: Small,
    pub(super) deadlines: Vec<u64>,
}

impl Expiring {
    pub(super) fn new(pairs: Packed, deadlines: Vec<u64>) -> Self {
        Self {
            fields: Small::of_pairs(pairs),
            deadlines,
        }
    }

    pub(super) fn heap_bytes(&self) -> usize {
        self.fields.strings.heap_bytes() + self.deadlines.capacity() * size_of::<u64>()
    }

    /// The deadlines of the first pairs.
    pub(super) fn deadlines(&self) -> &[u64] {
        &self.deadlines
    }

    pub(super) fn deadline(&self, field: &[u8]) -> Option<u64> {
        let (index, _) = self.fields.strings.find_pair(field)?;
        self.deadlines.get(index).copied()
    }

    pub(super) fn set_deadline(&mut self, field: &[u8], deadline: u64) -> bool {
        let Some(value) = self.take(field) else {
            return false;
        };
        let index = self.deadlines.partition_point(|&other| other < deadline);
        self.deadlines.insert(index, deadline);
        self.fields.strings.insert(index * 2, &[field, &value]);
        true
    }

    pub(super) fn persist(&mut self, field: &[u8]) -> bool {
        self.deadline(field)
            .and_then(|_| self.take(field))
            .map(|value| self.fields.strings.push_pair(field, &value))
            .is_some()
    }

    pub(super) fn remove(&mut self, field: &[u8]) -> bool {
        self.take(field).is_some()
    }

    pub(super) fn remove_expired(&mut self, now: u64, at_most: usize) -> usize {
        let due = self.deadlines.partition_point(|&deadline| deadline <= now);
        let due = due.min(at_most);
        self.deadlines.drain(..due);
        self.fields.strings.remove(0..due * 2);
        due
    }

    /// Removes a field and returns its value.
    fn take(&mut self, field: &[u8]) -> Option<SmallVec<[u8; 64]>> {
        let (index, value) = self.fields.strings.find_pair(field)?;
        let value = SmallVec::from_slice(value);
        self.fields.strings.remove(index * 2..index * 2 + 2);
        if index < self.deadlines.len() {
            self.deadlines.remove(index);
        }
        Some(value)
    }
}
