//! Long strings pass through the server without being copied. One that arrives in a buffer of its own
//! is kept there, and a reply borrows it until the socket has taken it.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::entry::Entries;
use super::object::Object;
use super::shared_string::SharedString;
use super::slab::Handle;
use super::{Db, Entry, FrozenString, Key, Kind, Str};
use crate::primitives::sync::lock;
use crate::resp::{Outcome, Reply, SlicedBody, SlicedReply};

/// The least length at which a reply borrows a string. A shorter one is quicker to copy.
pub const LENT_BYTES: usize = 8 * 1024;

impl Entries {
    /// The view that a snapshot has of the entry's string, if it has one.
    #[inline]
    pub(super) fn frozen_string(&mut self, handle: Handle) -> Option<Arc<FrozenString>> {
        self.object_mut::<SharedString>(handle)?.frozen()
    }

    /// Shares the entry's long string with the view that a snapshot has of it.
    pub(super) fn share_with(&mut self, handle: Handle, frozen: &Arc<FrozenString>) -> Bytes {
        self.share_object(handle);
        let shared = self
            .object_mut::<SharedString>(handle)
            .expect("a long string is an object");
        shared.set_frozen(frozen);
        shared.bytes().clone()
    }
}

#[derive(Clone)]
pub enum Borrowed {
    String(Bytes),
    /// The body of a large reply. Only one copy of a turn's output takes it.
    Body(Arc<SlicedBody>),
}

impl Borrowed {
    /// About how many bytes a body will come to. A string counts as none, since it costs no memory of its own.
    pub fn body_bytes(&self) -> usize {
        match self {
            Self::String(_) => 0,
            Self::Body(body) => lock(body).as_ref().map_or(0, SlicedReply::bytes_left),
        }
    }
}

/// What belongs at this place in a buffer of replies.
#[derive(Clone)]
pub struct BorrowedValue {
    pub at: usize,
    pub value: Borrowed,
}

#[derive(Default)]
pub struct LongStrings {
    /// The requests that have buffers of their own.
    pub adoptable: Vec<SharedString>,
    /// The strings that replies borrow. It is `None` if the replies must be written out in full.
    pub borrowed: Option<VecDeque<BorrowedValue>>,
}

impl LongStrings {
    /// The string as a share of its request's buffer, if it can stay there.
    #[inline]
    pub(super) fn adopt(&self, string: &[u8]) -> Option<SharedString> {
        self.adoptable
            .iter()
            .find_map(|request| request.part(string))
    }
}

impl Db<'_> {
    /// Replies with a part of a string that the command has just looked up.
    #[inline(never)]
    pub fn lend(&mut self, key: Key, part: Range<usize>, reply: Reply) -> Outcome {
        let db = self.index();
        let database = self.shard(key.address.shard()).database(db);
        let is_compressed = database.entry(key).is_some_and(Entry::is_compressed);
        let exec = self.exec();
        if is_compressed {
            let string = exec.decompressed.latest().and_then(Str::view);
            return reply.bulk_or_null(string.map(|string| &string[part]));
        }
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
        let borrowed = BorrowedValue {
            at: out.hollow_bulk(part.len()),
            value: Borrowed::String(string.bytes().slice(part)),
        };
        exec.long_strings
            .borrowed
            .get_or_insert_default()
            .push_back(borrowed);
        out.done()
    }
}
