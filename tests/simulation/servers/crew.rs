//! What a server's simulated workers share, and the connections that they pass between them.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Wake;

use crossbeam_channel::Sender;
use shardine::engine::Engine;
use shardine::primitives::time::Millis;
use shardine::resp::Protocol;
use shardine::session::Session;
use support::new_session;

use super::fibers::{below, clock};
use super::network::End;
use super::record::Record;

/// Raised by a worker's waker.
#[derive(Default)]
pub struct Alarm(pub AtomicBool);

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

pub enum Message {
    Adopt(Box<Connection>),
    /// To be dropped between two turns.
    Acknowledge(Sender<()>),
}

/// The way to a server's workers.
#[derive(Clone)]
pub struct Door {
    pub engine: Arc<Engine>,
    pub inboxes: Vec<Sender<Message>>,
}

impl Door {
    /// A connection with a transcript is one that the model follows.
    pub fn admit(&self, end: End, transcript: Option<usize>) {
        let session = new_session(&self.engine);
        if transcript.is_some() {
            // Only in RESP3 may a subscriber go on sending commands.
            session
                .client
                .change_mode(|mode| mode.protocol = Protocol::Resp3);
        }
        self.place(Connection {
            session,
            end,
            transcript,
            is_alerted: true,
            has_ended: false,
            withheld_until: None,
        });
    }

    pub fn place(&self, connection: Connection) {
        self.send(
            below(self.inboxes.len()),
            Message::Adopt(Box::new(connection)),
        );
    }

    pub fn send(&self, worker: usize, message: Message) {
        _ = self.inboxes[worker].send(message);
        self.engine.wakeup(worker).wake();
    }
}

/// What a server's workers share.
pub struct Crew {
    pub door: Door,
    pub record: RefCell<Record>,
    /// The server has crashed. Its turns are finished only so that the model can follow them, and nothing is sent.
    pub is_down: Cell<bool>,
    /// Turns that are under way, and connections with transcripts that have yet to leave.
    pub unfinished: Cell<usize>,
}

pub struct Connection {
    pub session: Session,
    pub end: End,
    pub transcript: Option<usize>,
    pub is_alerted: bool,
    pub has_ended: bool,
    pub withheld_until: Option<Millis>,
}

impl Connection {
    pub fn due(&self) -> Millis {
        self.session
            .due()
            .min(self.withheld_until.unwrap_or(Millis::MAX))
    }

    pub fn can_read(&self) -> bool {
        !self.has_ended && self.session.wants_input() && self.end.is_readable()
    }

    pub fn can_write(&self) -> bool {
        !self.session.backlog.is_empty() && self.withheld_until.is_none() && self.end.is_writable()
    }

    pub fn is_ready(&self) -> bool {
        self.is_alerted
            || self.session.is_runnable()
            || self.can_read()
            || self.can_write()
            || self.due() <= clock() / 1000
    }

    pub fn is_over(&self) -> bool {
        let session = &self.session;
        let is_spent =
            session.is_void_if_input_ends() || (session.is_starved() && !session.is_blocked());
        let is_closing = !session.is_open() && (session.backlog.is_empty() || self.has_ended);
        session.client.is_killed() || is_closing || (self.has_ended && is_spent)
    }
}
