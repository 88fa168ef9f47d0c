//! How connections come to a worker and leave it: accepting, moving between workers, and closing.
//! None of it happens to a connection while that has a share in a turn.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};

use super::passengers::Watcher;
use super::platform::{Accept, Platform};
use super::poller::Poller;
use super::sockets::Sockets;
use crate::engine::{Engine, Poster};
use crate::primitives::threads;
use crate::primitives::time::Millis;
use crate::runtime::connection::Connection;
use crate::state::clients::{Alert, Client, ClientId, DropCause};
use crate::stats::WorkerStats;

/// How long to wait for the workers to answer, where it is safe to go on without an answer.
pub const A_MOMENT: Duration = Duration::from_secs(1);

pub enum WorkerMessage<P: Platform = Poller> {
    Adopt(Box<Connection<P>>),
    /// Spread the connections over these workers.
    Deal(Arc<[usize]>),
    /// Send away the connections that are here only because their own worker was stuck.
    DealAgain,
    /// Accept again, in case that failed for lack of descriptors or memory.
    RetryAccept,
    /// Accept connections from these too, and drop the listeners of ports that were given up.
    Listen(Vec<P::Listener>),
    /// Closes the listeners that this configuration does not want.
    KeepListenersOf(Arc<crate::config::Config>),
    /// Close the connections that have been idle for this long.
    CloseIdle(Millis),
    /// Drop the token once the replies of the turns that have begun have been sent.
    Acknowledge(Sender<()>),
    /// Have the allocator release this thread's free memory, and then drop the token.
    Collect(Sender<()>),
}

/// The way to send a message to any worker. `maxclients` bounds what can be waiting.
pub struct Inboxes<P: Platform = Poller> {
    engine: Arc<Engine>,
    senders: Arc<[Sender<WorkerMessage<P>>]>,
}

impl<P: Platform> Clone for Inboxes<P> {
    fn clone(&self) -> Self {
        Self {
            engine: Arc::clone(&self.engine),
            senders: Arc::clone(&self.senders),
        }
    }
}

impl<P: Platform> Inboxes<P> {
    pub fn new(engine: &Arc<Engine>, workers: usize) -> (Self, Vec<Receiver<WorkerMessage<P>>>) {
        let (senders, receivers): (Vec<_>, _) =
            (0..workers).map(|_| crossbeam_channel::unbounded()).unzip();
        let engine = Arc::clone(engine);
        let senders = senders.into();
        (Self { engine, senders }, receivers)
    }

    pub fn send(&self, worker: usize, message: WorkerMessage<P>) {
        self.senders[worker]
            .send(message)
            .expect("workers never end");
        self.engine.wakeup(worker).wake();
    }

    /// Sends each worker a message with a token, and waits until all have dropped theirs or the timeout passes.
    pub fn ask_all(&self, message: fn(Sender<()>) -> WorkerMessage<P>, timeout: Duration) {
        let (token, tokens) = crossbeam_channel::bounded(0);
        (0..self.senders.len()).for_each(|worker| self.send(worker, message(token.clone())));
        drop(token);
        _ = threads::receive_within(&tokens, timeout);
    }
}

/// A worker's channels to the other threads.
pub struct Links<P: Platform> {
    pub inbox: Receiver<WorkerMessage<P>>,
    pub inboxes: Inboxes<P>,
}

pub struct Connections<P: Platform> {
    slots: slab::Slab<Box<Connection<P>>>,
    by_id: HashMap<ClientId, usize, ahash::RandomState>,
}

impl<P: Platform> Connections<P> {
    pub fn new() -> Self {
        Self {
            slots: slab::Slab::new(),
            by_id: HashMap::default(),
        }
    }

    #[inline]
    pub fn get(&mut self, slot: usize) -> Option<&mut Connection<P>> {
        self.slots.get_mut(slot).map(Box::as_mut)
    }
}

impl<P: Platform> Sockets<P> {
    pub(super) fn read_messages(&mut self, poster: &Poster) {
        let clients = &poster.engine().server.clients;
        while let Ok(message) = self.links.inbox.try_recv() {
            match message {
                WorkerMessage::Adopt(connection) => self.adopt(connection, poster),
                WorkerMessage::Deal(active) => self.deal(active, poster),
                WorkerMessage::DealAgain => self.deal(Arc::clone(&self.active), poster),
                WorkerMessage::RetryAccept => self.should_accept = true,
                WorkerMessage::Listen(listeners) => {
                    for listener in &listeners {
                        self.platform
                            .listen(listener)
                            .expect("the poller takes a listener");
                    }
                    let config = poster.engine().server.config.current();
                    self.listeners.retain(|old| old.is_wanted(&config));
                    self.listeners.extend(listeners);
                }
                WorkerMessage::KeepListenersOf(config) => {
                    self.listeners.retain(|old| old.is_wanted(&config))
                }
                WorkerMessage::CloseIdle(timeout) => self.close_idle(timeout, poster),
                WorkerMessage::Acknowledge(token) => {
                    self.add_watcher(Watcher::Thread(token), clients)
                }
                WorkerMessage::Collect(_token) => mimalloc::collect(false),
            }
        }
        while let Some(alert) = clients.next_alert(self.index) {
            match alert {
                Alert::Look(id) if let Some(&slot) = self.connections.by_id.get(&id) => {
                    self.enqueue(slot)
                }
                Alert::Look(_) => {}
                Alert::Barrier(barrier) => self.add_watcher(Watcher::Client(barrier), clients),
            }
        }
    }

    pub(super) fn accept(&mut self, poster: &Poster) -> bool {
        if !std::mem::take(&mut self.should_accept) {
            return false;
        }
        let config = poster.engine().server.config.current();
        for index in 0..self.listeners.len() {
            let most = self.listeners[index].accepts_per_step(&config);
            self.should_accept |= (0..most).all(|_| self.accept_one(index, poster));
        }
        true
    }

    /// Returns whether more connections may be waiting.
    fn accept_one(&mut self, index: usize, poster: &Poster) -> bool {
        let server = &poster.engine().server;
        let stats = poster.stats();
        match self.listeners[index].accept(server, stats) {
            Ok(admitted) => {
                if let Some(connection) = admitted {
                    self.place(Box::new(connection), poster);
                }
                true
            }
            Err(error) => match error.kind() {
                io::ErrorKind::WouldBlock => false,
                io::ErrorKind::ConnectionAborted | io::ErrorKind::Interrupted => true,
                _ => {
                    tracing::warn!("Cannot accept a connection: {error}");
                    stats.accept_failures.add(1);
                    false
                }
            },
        }
    }

    fn worker_for(&self, connection: &Connection<P>) -> usize {
        self.active[connection.session.client.id.0 as usize % self.active.len()]
    }

    fn place(&mut self, connection: Box<Connection<P>>, poster: &Poster) {
        match self.worker_for(&connection) {
            worker if worker == self.index => self.adopt(connection, poster),
            worker => self
                .links
                .inboxes
                .send(worker, WorkerMessage::Adopt(connection)),
        }
    }

    fn adopt(&mut self, mut connection: Box<Connection<P>>, poster: &Poster) {
        let slot = self.connections.slots.vacant_key();
        let client = &connection.session.client;
        if let Err(error) = self.platform.watch(&connection.stream, slot) {
            tracing::warn!("Cannot watch a connection: {error}");
            return self.retire(connection, poster);
        }
        client.move_to(self.index);
        self.connections.by_id.insert(client.id, slot);
        connection.is_queued = false;
        self.connections.slots.insert(connection);
        self.count_connections(poster);
        self.enqueue(slot);
    }

    pub(super) fn deal(&mut self, active: Arc<[usize]>, poster: &Poster) {
        self.active = active;
        let slots = self.connections.slots.iter();
        let leaving = slots.filter(|(_, connection)| self.worker_for(connection) != self.index);
        let leaving: Vec<_> = leaving.map(|(slot, _)| slot).collect();
        self.has_undealt = (leaving.iter()).any(|&slot| self.connections.slots[slot].is_in_turn);
        for slot in leaving {
            self.send_away(slot, None, poster);
        }
    }

    /// Moves a connection to another worker, by default the one that it is dealt to, unless it is in a turn.
    pub(super) fn send_away(&mut self, slot: usize, worker: Option<usize>, poster: &Poster) {
        if self
            .connections
            .get(slot)
            .is_some_and(|connection| !connection.is_in_turn)
        {
            let connection = self.detach(slot, poster);
            self.platform.forget(&connection.stream);
            let worker = worker.unwrap_or_else(|| self.worker_for(&connection));
            self.links
                .inboxes
                .send(worker, WorkerMessage::Adopt(connection));
        }
    }

    fn close_idle(&mut self, timeout: Millis, poster: &Poster) {
        let now = self.now_micros / 1000;
        let clients = &poster.engine().server.clients;
        for (_, connection) in &mut self.connections.slots {
            if connection.note_idle_time(now) >= timeout {
                let client = &connection.session.client;
                tracing::debug!("Closing idle client {}", client.id.0);
                clients.kill(client);
            }
        }
    }

    pub(super) fn close(&mut self, slot: usize, poster: &Poster) {
        let connection = self.detach(slot, poster);
        self.retire(connection, poster);
    }

    fn retire(&mut self, mut connection: Box<Connection<P>>, poster: &Poster) {
        poster
            .engine()
            .server
            .clients
            .retire(&connection.session.client);
        self.platform.after_close(&mut connection);
        let session = connection.session;
        if let Some(cause) = session.client.drop_cause.load() {
            report_dropped(&session.client, cause, poster.stats());
        }
        if session.has_traces() {
            self.departed.push(session);
        }
    }

    fn detach(&mut self, slot: usize, poster: &Poster) -> Box<Connection<P>> {
        let mut connection = self.connections.slots.remove(slot);
        self.timers
            .remove(&(std::mem::replace(&mut connection.timer, Millis::MAX), slot));
        self.connections.by_id.remove(&connection.session.client.id);
        self.count_connections(poster);
        connection
    }

    fn count_connections(&self, poster: &Poster) {
        let own = poster.engine().server.stats.poster(self.index);
        own.connections.set(self.connections.slots.len() as u64);
    }
}

#[cold]
fn report_dropped(client: &Client, cause: DropCause, stats: &WorkerStats) {
    tracing::warn!(
        "Dropped the client id={} addr={} name={} user={}, because {}",
        client.id.0,
        client.endpoints.remote,
        client.names().name.escape_ascii(),
        client.user().name().escape_ascii(),
        cause.explanation()
    );
    match cause {
        DropCause::OutputLimit => stats.output_overflows.add(1),
        DropCause::ClientMemoryLimit | DropCause::OutOfMemory => stats.evicted_clients.add(1),
    }
}
