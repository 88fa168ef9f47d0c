//! A reply that another thread gives later, as SAVE's is. The client's next command waits for it.

use std::sync::Arc;

use super::{Client, Clients, Ending, Push};
use crate::primitives::sync::lock;
use crate::primitives::time::Position;
use crate::resp::{Error, Outcome, Reply, write_reply};

#[must_use]
pub struct DeferredReply {
    pub client: Arc<Client>,
    /// The position of the command that is to be answered.
    pub position: Position,
}

impl DeferredReply {
    pub fn new(client: &Arc<Client>, position: Position) -> Self {
        lock(&client.outbox).is_deferred = true;
        Self {
            client: Arc::clone(client),
            position,
        }
    }

    /// Lets the client go on with no reply.
    pub fn waive(self, clients: &Clients) {
        lock(&self.client.outbox).is_deferred = false;
        clients.alert(&self.client);
    }

    /// Ends the wait because the server now follows a new primary. The connection is closed after the
    /// error, so that the client looks for the primary again.
    pub fn dismiss(self, clients: &Clients) {
        self.client.change_mode(|mode| mode.ending = Ending::Close);
        self.reply(clients, |_| Err(Error::DEMOTED));
    }

    pub fn reply(self, clients: &Clients, handler: impl FnOnce(Reply) -> Outcome) {
        let mut reply = Vec::new();
        write_reply(&mut reply, self.client.mode().protocol, handler);
        let mut outbox = lock(&self.client.outbox);
        outbox.is_deferred = false;
        clients.post(&self.client, outbox, Push::reply(self.position, reply));
    }
}
