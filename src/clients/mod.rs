//! The connections of all workers: who they are, and how to get the attention of one.

mod client;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

use crossbeam_channel::{Receiver, Sender};

pub use self::client::{Client, ClientId, Ending, Endpoints, Mode, Replies};
use crate::bell::Bell;
use crate::keyspace::Millis;
use crate::sync::{Mutex, lock};

#[derive(Default)]
struct Roll {
    clients: BTreeMap<ClientId, Arc<Client>>,
    last_id: u64,
}

struct AlertLine {
    sender: Sender<ClientId>,
    receiver: Receiver<ClientId>,
    bell: Arc<Bell>,
}

pub struct Clients {
    roll: Mutex<Roll>,
    /// One for each worker.
    lines: Vec<AlertLine>,
}

impl Clients {
    pub fn new(bells: &[Arc<Bell>]) -> Self {
        let line = |bell: &Arc<Bell>| {
            let (sender, receiver) = crossbeam_channel::unbounded();
            let bell = Arc::clone(bell);
            AlertLine {
                sender,
                receiver,
                bell,
            }
        };
        Self {
            roll: Mutex::default(),
            lines: bells.iter().map(line).collect(),
        }
    }

    /// Registers a connection, unless there are `limit` already.
    pub fn admit(&self, endpoints: Endpoints, limit: usize, now: Millis) -> Option<Arc<Client>> {
        let mut roll = lock(&self.roll);
        if roll.clients.len() >= limit {
            return None;
        }
        roll.last_id += 1;
        let client = Arc::new(Client::new(ClientId(roll.last_id), endpoints, now));
        roll.clients.insert(client.id, Arc::clone(&client));
        Some(client)
    }

    pub fn remove(&self, id: ClientId) {
        lock(&self.roll).clients.remove(&id);
    }

    pub fn count(&self) -> usize {
        lock(&self.roll).clients.len()
    }

    pub fn find(&self, id: ClientId) -> Option<Arc<Client>> {
        lock(&self.roll).clients.get(&id).cloned()
    }

    /// All clients, oldest first.
    pub fn all(&self) -> Vec<Arc<Client>> {
        lock(&self.roll).clients.values().cloned().collect()
    }

    /// The client leaves the list at once, and its worker closes it before reading from it again.
    pub fn kill(&self, client: &Client) {
        self.remove(client.id);
        client.mark_killed();
        self.alert(client);
    }

    /// Has the client's worker look at it.
    pub fn alert(&self, client: &Client) {
        // Either this sees the client's new worker, or that worker sees what the alert is about.
        fence(Ordering::SeqCst);
        let line = &self.lines[client.worker()];
        line.sender
            .send(client.id)
            .expect("the receiver lives as long");
        line.bell.ring();
    }

    /// A client that the worker has been asked to look at. It may have left that worker since.
    pub fn next_alert(&self, worker: usize) -> Option<ClientId> {
        self.lines[worker].receiver.try_recv().ok()
    }
}
