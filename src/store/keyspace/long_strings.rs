//! Long strings pass through the server without being copied. One that arrives in a buffer of its own
//! is kept there, and a reply borrows it until the socket has taken it.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Weak};

use bytes::Bytes;

use super::entry::Entries;
use super::object::Object;
use super::slab::Handle;
use super::{Db, FrozenString, Key, Str};
use crate::resp::{Outcome, Reply};

/// Below these, copying is quicker.
pub const LENT_BYTES: usize = 8 * 1024;
pub const ADOPTED_BYTES: usize = 32 * 1024;

/// A string that others may hold too. The first change within it makes it a `Vec` again.
#[derive(Clone)]
pub struct SharedString(Box<Shared>);

#[derive(Clone)]
struct Shared {
    string: Bytes,
    capacity: usize,
    /// A snapshot's view of it, for as long as that has yet to be written.
    frozen: Weak<FrozenString>,
}

impl SharedString {
    /// The string lies in an allocation of that size.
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

    pub fn into_vec(self) -> Vec<u8> {
        self.0.string.into()
    }

    /// The string as a share of this buffer, if it is nearly all of it.
    fn part(&self, string: &[u8]) -> Option<Self> {
        let is_within = self.bytes().as_ptr_range().contains(&string.as_ptr());
        (is_within && string.len() >= self.capacity() - self.capacity() / 16)
            .then(|| Self::new(self.bytes().slice_ref(string), self.capacity()))
    }
}

impl Entries {
    /// The view that a snapshot has of the entry's string, if it has one.
    #[inline]
    pub(super) fn frozen_string(&mut self, handle: Handle) -> Option<Arc<FrozenString>> {
        self.object_mut::<SharedString>(handle)?.0.frozen.upgrade()
    }

    /// Shares the entry's long string with the view that a snapshot has of it.
    pub(super) fn share_with(&mut self, handle: Handle, frozen: &Arc<FrozenString>) -> Bytes {
        self.share_object(handle);
        let shared = self
            .object_mut::<SharedString>(handle)
            .expect("a long string is an object");
        shared.0.frozen = Arc::downgrade(frozen);
        shared.bytes().clone()
    }
}

/// Bytes that belong at this place in a buffer of replies.
pub struct BorrowedValue {
    pub at: usize,
    pub bytes: Bytes,
}

#[derive(Default)]
pub struct LongStrings {
    /// The requests that have buffers of their own.
    pub adoptable: Vec<SharedString>,
    /// There are none if whoever takes the replies needs them whole.
    pub borrowed: Option<VecDeque<BorrowedValue>>,
}

impl LongStrings {
    /// The string, if it can stay where it arrived.
    #[inline]
    pub(super) fn adopt(&self, string: &[u8]) -> Option<SharedString> {
        self.adoptable
            .iter()
            .find_map(|request| request.part(string))
    }
}

impl Db<'_> {
    /// Replies with a part of a string that the command has looked up.
    #[inline(never)]
    pub fn lend(&mut self, key: Key, part: Range<usize>, reply: Reply) -> Outcome {
        let db = self.index();
        let exec = self.exec();
        if exec.long_strings.borrowed.is_none() || exec.is_in_script {
            return reply.bulk_or_null(self.peek::<Str>(key)?.map(|string| &string[part]));
        }
        let (keyspace, exec) = self.shard_and_exec(key);
        let database = keyspace.database_and_router(db).0;
        let shared = database
            .find(key)
            .and_then(|handle| database.entries.share_object(handle));
        let Some(Object::SharedString(string)) = shared else {
            unreachable!("a long string is an object");
        };
        let mut out = reply.encoder();
        let loan = BorrowedValue {
            at: out.hollow_bulk(part.len()),
            bytes: string.bytes().slice(part),
        };
        exec.long_strings
            .borrowed
            .get_or_insert_default()
            .push_back(loan);
        out.done()
    }
}
