//! A connection's queued commands and watched keys.

use bytes::Bytes;
use hashbrown::HashTable;

use crate::catalog::{Args, CommandSpec, Traits};
use crate::engine::{Plan, Watch};
use crate::resp::StoredRequests;
use crate::state::clients::Activity;
use crate::store::keyspace::{DbIndex, Key, Router};

/// Buffers that grew past this are given back after their transaction.
const KEPT_BYTES: usize = 16 * 1024;
/// About what the session and the shard hold for a watched key, besides one copy of its name in each.
const WATCH_BYTES: usize = 400;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Phase {
    #[default]
    Closed,
    Queueing,
    /// A command was refused while queueing, so EXEC will be refused too.
    Doomed,
}

#[derive(Default)]
pub struct Transaction {
    pub phase: Phase,
    /// The queued commands, each with its number of arguments.
    pub commands: Vec<(&'static CommandSpec, u32)>,
    pub requests: StoredRequests,
    /// The database that the last queued SELECT names.
    pub selected: Option<DbIndex>,
    watch: Option<Watch>,
    /// Indexes into the watch's keys, to notice a key that is named again.
    watched: HashTable<usize>,
    watched_bytes: usize,
}

impl Transaction {
    #[inline]
    pub fn queue(&mut self, command: &'static CommandSpec, args: &Args) {
        if self.phase == Phase::Queueing {
            self.commands.push((command, args.len() as u32));
            args.from(0).for_each(|arg| self.requests.push(arg));
        }
        if command.has(Traits::SELECTS_DATABASE) {
            self.selected = args.int(1).ok().and_then(DbIndex::new).or(self.selected);
        }
    }

    pub fn queued<'a>(
        &'a self,
        router: &'a Router,
    ) -> impl Iterator<Item = (&'a CommandSpec, Args<'a>)> + Clone {
        let mut spans = &self.requests.spans[..];
        self.commands.iter().map(move |&(command, len)| {
            let own = spans
                .split_off(..len as usize)
                .expect("each has its arguments");
            (command, Args::new(&self.requests.bytes, own, router))
        })
    }

    /// Publishes the transaction's size, for CLIENT LIST and `maxmemory-clients`.
    #[inline]
    pub fn show_in(&self, activity: &Activity) {
        let queued = usize::from(self.phase != Phase::Closed) + self.commands.len();
        activity.queued.set(queued as u64);
        activity.queued_bytes.set(self.requests.bytes.len() as u64);
        activity.watched_keys.set(self.watched_keys() as u64);
        activity.transaction_bytes.set(self.bytes() as u64);
    }

    /// The memory of the queued commands and the watched keys.
    pub fn bytes(&self) -> usize {
        self.requests.size() + self.watched_bytes
    }

    pub fn watched_keys(&self) -> usize {
        self.watched.len()
    }

    pub fn watch(&mut self, db: DbIndex, key: Key, plan: &mut Plan) {
        let Watch { flag, keys } = self.watch.get_or_insert_default();
        let hash = |key: Key| key.address.mixed();
        if self
            .watched
            .find(hash(key), |&at| keys[at].0 == db && keys[at].1.is(key))
            .is_none()
        {
            keys.push((db, key.into()));
            self.watched_bytes += WATCH_BYTES + 2 * key.name.len();
            self.watched
                .insert_unique(hash(key), keys.len() - 1, |&at| hash(keys[at].1.borrow()));
            plan.add_watch(flag, db, key);
        }
    }

    pub fn take_watch(&mut self) -> Option<Watch> {
        (self.watched, self.watched_bytes) = Default::default();
        self.watch.take()
    }

    pub fn unwatch(&mut self, plan: &mut Plan) {
        if let Some(watch) = self.take_watch() {
            plan.add_unwatch(watch);
        }
    }

    /// The bytes of the queued arguments. Only a small buffer is kept for the next transaction.
    pub fn take_input(&mut self) -> Bytes {
        let bytes = &mut self.requests.bytes;
        if bytes.capacity() > KEPT_BYTES {
            std::mem::take(bytes)
        } else {
            bytes.split()
        }
        .freeze()
    }

    /// Drops whatever is queued, and leaves the transaction.
    pub fn close(&mut self) {
        self.phase = Phase::Closed;
        self.selected = None;
        self.commands.clear();
        self.requests.clear();
        if self.requests.bytes.capacity() + self.requests.spans.capacity() * 8 > KEPT_BYTES {
            (self.commands, self.requests) = Default::default();
        }
    }
}
