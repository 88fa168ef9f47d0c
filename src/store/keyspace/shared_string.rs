//! A long string whose bytes a key shares with replies, a request's buffer or a snapshot.

use std::sync::{Arc, Weak};

use bytes::Bytes;

use super::frozen_string::FrozenString;

/// The least length at which a key keeps the buffer that its string arrived in. A shorter one is quicker to copy.
pub const ADOPTED_BYTES: usize = 32 * 1024;

/// A string that others may hold too. The first change within it makes it a `Vec` again.
#[derive(Clone)]
pub struct SharedString(Box<Shared>);

#[derive(Clone)]
struct Shared {
    string: Bytes,
    capacity: usize,
    /// A snapshot's view of the string, until the snapshot has written it.
    frozen: Weak<FrozenString>,
}

impl SharedString {
    /// `capacity` is the size of the allocation that the string lies in.
    pub fn new(string: Bytes, capacity: usize) -> Self {
        Self(Box::new(Shared {
            string,
            capacity,
            frozen: Weak::new(),
        }))
    }

    #[inline]
    pub fn bytes(&self) -> &Bytes {
        &self.0.string
    }

    #[inline]
    pub fn capacity(&self) -> usize {
        self.0.capacity
    }

    /// The view that a snapshot has of the string, if it has one.
    #[inline]
    pub(super) fn frozen(&self) -> Option<Arc<FrozenString>> {
        self.0.frozen.upgrade()
    }

    pub(super) fn set_frozen(&mut self, frozen: &Arc<FrozenString>) {
        self.0.frozen = Arc::downgrade(frozen);
    }

    pub fn into_vec(self) -> Vec<u8> {
        self.0.string.into()
    }

    /// Shares this buffer as `string`, if that lies within the buffer and fills nearly all of it.
    pub(super) fn part(&self, string: &[u8]) -> Option<Self> {
        let is_within = self.bytes().as_ptr_range().contains(&string.as_ptr());
        (is_within && string.len() >= self.capacity() - self.capacity() / 16)
            .then(|| Self::new(self.bytes().slice_ref(string), self.capacity()))
    }
}
