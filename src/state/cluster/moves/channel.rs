//! What a source sends: a copy of its log, and the queues of the destination's two connections. Those are ordinary
//! clients, whose workers pull from the queues whenever the sockets can take more.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{AcqRel, Relaxed, Release};

use bytes::Bytes;

use crate::primitives::sync::{Mutex, lock};
use crate::state::clients::{Client, Clients, Replies};
use crate::state::persistence::Records;

/// About the most that one pull takes.
const PULL_BYTES: usize = 1 << 20;

pub struct Destination {
    pub stream: Channel,
    pub snapshot: Option<Channel>,
    /// How much of the stream it has applied, once it has said so.
    pub applied: Option<u64>,
    /// Whether it has applied all that it had buffered during the snapshot.
    pub has_emptied_buffer: bool,
}

pub struct Channel {
    pub client: Arc<Client>,
    queue: VecDeque<Bytes>,
    queued_bytes: usize,
}

/// Collects the log's records while slots are being sent.
#[derive(Default)]
pub struct Tap {
    is_open: AtomicBool,
    records: Mutex<Vec<u8>>,
}

impl Destination {
    pub fn new(stream: Channel) -> Self {
        Self {
            stream,
            snapshot: None,
            applied: None,
            has_emptied_buffer: false,
        }
    }

    pub fn close(self, clients: &Clients) {
        for channel in self.snapshot.iter().chain([&self.stream]) {
            clients.kill(&channel.client);
        }
    }

    pub(super) fn channel_of(&mut self, client: &Client) -> Option<&mut Channel> {
        let mut both = self.snapshot.iter_mut().chain([&mut self.stream]);
        both.find(|channel| channel.client.id == client.id)
    }
}

impl Channel {
    /// From now on the client gets no replies, only what is queued here.
    pub fn new(client: &Arc<Client>) -> Self {
        client.change_mode(|mode| mode.replies = Replies::Off);
        Self {
            client: Arc::clone(client),
            queue: VecDeque::new(),
            queued_bytes: 0,
        }
    }

    pub fn queued_bytes(&self) -> usize {
        self.queued_bytes
    }

    pub fn send(&mut self, bytes: impl Into<Bytes>, clients: &Clients) {
        let bytes = bytes.into();
        self.queued_bytes += bytes.len();
        self.queue.push_back(bytes);
        if !self.client.peer.has_feed.swap(true, AcqRel) {
            clients.alert(&self.client);
        }
    }

    pub(super) fn pull(channel: Option<&mut Self>, client: &Client, out: &mut Vec<u8>) {
        let has_more = channel.is_some_and(|channel| {
            let end = out.len() + PULL_BYTES;
            while out.len() < end
                && let Some(first) = channel.queue.front_mut()
            {
                let part = first.split_to(first.len().min(PULL_BYTES));
                channel.queue.pop_front_if(|first| first.is_empty());
                channel.queued_bytes -= part.len();
                out.extend_from_slice(&part);
            }
            !channel.queue.is_empty()
        });
        client.peer.has_feed.store(has_more, Release);
    }
}

impl Tap {
    /// Open it only while the log is held, so that no record is being appended.
    pub fn switch(&self, is_open: bool) {
        self.is_open.store(is_open, Relaxed);
        self.take();
    }

    #[inline]
    pub fn append(&self, turns: &[Records]) {
        if self.is_open.load(Relaxed) {
            let mut all = lock(&self.records);
            (turns.iter()).for_each(|records| all.extend_from_slice(&records.for_replicas()));
        }
    }

    pub fn take(&self) -> Vec<u8> {
        std::mem::take(&mut lock(&self.records))
    }
}
