//! A reply that another thread gives later, as SAVE's is. The client's next command waits for it.

use std::sync::Arc;

use super::{Client, Clients, Ending, Mail};
use crate::keyspace::Position;
use crate::resp::{Error, Outcome, Reply, write_reply};
use crate::sync::lock;

#[must_use]
pub struct Promise {
    pub client: Arc<Client>,
    /// Of the command.
    pub position: Position,
}

impl Promise {
    pub fn new(client: &Arc<Client>, position: Position) -> Self {
        lock(&client.outbox).is_promised = true;
        Self {
            client: Arc::clone(client),
            position,
        }
    }

    /// The client goes on with no reply.
    pub fn waive(self, clients: &Clients) {
        lock(&self.client.outbox).is_promised = false;
        clients.alert(&self.client);
    }

    /// Ends the wait because the server now follows a new primary. The connection is closed after the
    /// error, so that the client looks for the primary again.
    pub fn dismiss(self, clients: &Clients) {
        self.client.change_mode(|mode| mode.ending = Ending::Close);
        self.keep(clients, |_| Err(Error::DEMOTED));
    }

    pub fn keep(self, clients: &Clients, handler: impl FnOnce(Reply) -> Outcome) {
        let mut reply = Vec::new();
        write_reply(&mut reply, self.client.mode().protocol, handler);
        let mut outbox = lock(&self.client.outbox);
        outbox.is_promised = false;
        clients.post(&self.client, outbox, Mail::reply(self.position, reply));
    }
}
