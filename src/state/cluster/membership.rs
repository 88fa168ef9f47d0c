//! What commands share with the cluster bus's thread: the view, and the work that they leave for that thread.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use bytes::Bytes;

use super::wire::Publication;
use super::{LinkId, View};
use crate::primitives::sync::{Mutex, MutexGuard, lock};
use crate::resp::{Outcome, Reply};
use crate::state::clients::DeferredReply;

/// Past this, published messages that are on their way to or from the bus are dropped.
pub const MAX_QUEUED_BYTES: usize = 1 << 30;

/// How safe a change must be before its command is answered.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Durability {
    Synced,
    /// It survives the end of the process, and is synced within a tick.
    Written,
}

/// A reply that waits until the command's change is saved and in force.
pub struct Answer {
    pub deferred: DeferredReply,
    pub durability: Durability,
    pub reply: Box<dyn FnOnce(Reply) -> Outcome + Send>,
}

pub struct Membership {
    /// Nobody waits for a shard, a socket or a file while holding this.
    view: Mutex<View>,
    answers: Mutex<Vec<Answer>>,
    /// The commands that wait for their answers, and one more while the cluster applier changes the routes.
    pub(crate) under_way: AtomicUsize,
    outgoing: Mutex<VecDeque<Publication>>,
    queued_bytes: AtomicUsize,
    is_woken: AtomicBool,
    wake_bus: Box<dyn Fn() + Send + Sync>,
    /// Whether the view has a change that the cluster applier has not applied yet.
    pub(crate) is_ahead: AtomicBool,
    /// The bytes that wait on each link that has any, as of the last tick.
    unsent: Mutex<HashMap<LinkId, usize>>,
    /// This node's epoch in the last synced `nodes.conf`.
    pub synced_epoch: AtomicU64,
    /// Links that were closed for having too much to send.
    pub overflows: AtomicU64,
    pub dropped_publications: AtomicU64,
}

impl Membership {
    pub fn new(view: View, wake_bus: Box<dyn Fn() + Send + Sync>) -> Self {
        Self {
            view: Mutex::new(view),
            answers: Mutex::default(),
            under_way: 0.into(),
            outgoing: Mutex::default(),
            queued_bytes: 0.into(),
            is_woken: false.into(),
            wake_bus,
            is_ahead: false.into(),
            unsent: Mutex::default(),
            synced_epoch: 0.into(),
            overflows: 0.into(),
            dropped_publications: 0.into(),
        }
    }

    /// Whoever changes the view must then call [`Self::wake`].
    pub fn view(&self) -> MutexGuard<'_, View> {
        lock(&self.view)
    }

    pub fn unsent(&self) -> MutexGuard<'_, HashMap<LinkId, usize>> {
        lock(&self.unsent)
    }

    /// The bytes that wait to be sent on all links.
    pub fn unsent_bytes(&self) -> u64 {
        self.unsent().values().sum::<usize>() as u64
    }

    pub fn wake(&self) {
        if !self.is_woken.swap(true, AcqRel) {
            (self.wake_bus)();
        }
    }

    pub fn answer_later(
        &self,
        deferred: DeferredReply,
        durability: Durability,
        reply: impl FnOnce(Reply) -> Outcome + Send + 'static,
    ) {
        let reply = Box::new(reply);
        self.under_way.fetch_add(1, Relaxed);
        lock(&self.answers).push(Answer {
            deferred,
            durability,
            reply,
        });
        self.wake();
    }

    pub fn publish(&self, is_for_shard: bool, channel: &[u8], payload: &[u8]) {
        let publication = Publication {
            is_for_shard,
            channel: Bytes::copy_from_slice(channel),
            payload: Bytes::copy_from_slice(payload),
        };
        if self.admit(&publication) {
            lock(&self.outgoing).push_back(publication);
            self.wake();
        }
    }

    /// Takes the replies that wait for the view to be saved, and up to `most` messages to publish. The bus
    /// calls this before it takes the view's output.
    pub fn collect(&self, most: usize) -> (Vec<Answer>, Vec<Publication>) {
        self.is_woken.swap(false, AcqRel);
        let mut outgoing = lock(&self.outgoing);
        let count = most.min(outgoing.len());
        let taken: Vec<_> = outgoing.drain(..count).collect();
        match outgoing.len() {
            0 => outgoing.shrink_to(most),
            _ => self.wake(),
        }
        self.release(&taken);
        (std::mem::take(&mut lock(&self.answers)), taken)
    }

    /// Counts a message against the queue's limit. Returns false if the message must be dropped.
    pub fn admit(&self, publication: &Publication) -> bool {
        let is_within_limit = self.queued_bytes.load(Relaxed) < MAX_QUEUED_BYTES;
        match is_within_limit {
            true => _ = self.queued_bytes.fetch_add(weight(publication), Relaxed),
            false => _ = self.dropped_publications.fetch_add(1, Relaxed),
        }
        is_within_limit
    }

    pub(crate) fn release(&self, publications: &[Publication]) {
        let bytes = publications.iter().map(weight).sum();
        self.queued_bytes.fetch_sub(bytes, Relaxed);
    }

    /// Marks the view as changed. Returns whether the cluster applier has to be notified.
    pub fn note_rerouting(&self) -> bool {
        !self.is_ahead.swap(true, AcqRel)
    }
}

fn weight(publication: &Publication) -> usize {
    size_of::<Publication>() + publication.channel.len() + publication.payload.len()
}
