//! The connections of all workers: who they are, and how to get the attention of one.

mod broker;
mod census;
mod client;
mod deferred;
mod description;
mod greeting;
mod limits;
mod outbox;
mod pause;
mod peer;
mod tracking;
mod usage;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering, fence};

use crossbeam_channel::{Receiver, Sender};

pub use self::broker::Broker;
pub use self::census::Census;
pub use self::client::{Activity, Client, ClientId, Ending, Endpoint, Endpoints, Mode, Replies};
pub use self::deferred::DeferredReply;
pub use self::greeting::{Greeting, OWN_CAPABILITY};
pub use self::limits::DropCause;
use self::outbox::Outbox;
pub use self::outbox::{EndedWait, Push, PushCause, WaitEnd};
pub use self::pause::{Pause, Paused};
pub use self::peer::Peer;
pub(in crate::state) use self::peer::Waiting;
pub use self::tracking::TrackingOptions;
pub use self::usage::Usage;
use self::usage::UsageByUser;
use crate::catalog::Topic;
use crate::primitives::sync::{
    Mutex, MutexGuard, ReadGuard, RwLock, WriteGuard, lock, read, write,
};
use crate::primitives::time::{Millis, Sequence};
use crate::primitives::wakeup::Wakeup;
use crate::stats::{Gauge, Stats};
use crate::store::keyspace::Waiter;

/// The most input that is held for a client before AUTH, and the most output.
pub const UNAUTHENTICATED_BYTES: usize = 8 * 1024;

#[derive(Default)]
struct Roll {
    clients: BTreeMap<ClientId, Arc<Client>>,
    last_id: u64,
}

/// A client that is held until the last reference to this is given up.
pub struct Barrier(Arc<Client>);

/// What a worker reads between two of its turns.
pub enum Alert {
    /// The worker is to look at this client, which may have left it since.
    Look(ClientId),
    /// Every worker gets a reference, and passes it once its earlier turns have ended.
    Barrier(Arc<Barrier>),
}

/// A turn of a replica's link, which [`Clients::hold_for_current_turns`] waits for until this is dropped.
pub struct LinkTurn<'a>(&'a Clients);

impl Drop for LinkTurn<'_> {
    fn drop(&mut self) {
        let references = lock(&self.0.link_barriers).take();
        for reference in references.into_iter().flatten() {
            self.0.pass_barrier(reference);
        }
    }
}

struct AlertLine {
    sender: Sender<Alert>,
    receiver: Receiver<Alert>,
    wakeup: Arc<Wakeup>,
}

impl AlertLine {
    fn send(&self, alert: Alert) {
        self.sender.send(alert).expect("the receiver lives as long");
        self.wakeup.wake();
    }
}

pub struct Clients {
    pub pause: Pause,
    /// How many wait in SHUTDOWN.
    pub stopping: Gauge,
    /// The barriers that wait for a replica's link, while that is in a turn.
    link_barriers: Mutex<Option<Vec<Arc<Barrier>>>>,
    roll: Mutex<Roll>,
    broker: RwLock<Broker>,
    event_listeners: Arc<Gauge>,
    /// The clients whose outboxes hold messages that are not yet released.
    awaiting_release: Mutex<Vec<Arc<Client>>>,
    name_counts: [Arc<Gauge>; Topic::ALL.len()],
    blocked: AtomicUsize,
    usage: UsageByUser,
    stats: Arc<Stats>,
    /// One for each worker.
    lines: Vec<AlertLine>,
}

impl Clients {
    pub fn new(wakeups: &[Arc<Wakeup>], stats: &Arc<Stats>) -> Self {
        let line = |wakeup: &Arc<Wakeup>| {
            let (sender, receiver) = crossbeam_channel::unbounded();
            let wakeup = Arc::clone(wakeup);
            AlertLine {
                sender,
                receiver,
                wakeup,
            }
        };
        let event_listeners = Arc::<Gauge>::default();
        let broker = Broker::new(
            Arc::clone(&stats.subscription_bytes),
            Arc::clone(&event_listeners),
        );
        Self {
            pause: Pause::default(),
            stopping: Gauge::default(),
            link_barriers: Mutex::default(),
            roll: Mutex::default(),
            name_counts: broker.name_counts(),
            broker: RwLock::new(broker),
            event_listeners,
            awaiting_release: Mutex::default(),
            blocked: AtomicUsize::new(0),
            usage: UsageByUser::default(),
            stats: Arc::clone(stats),
            lines: wakeups.iter().map(line).collect(),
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

    /// Takes a client off the list. It gets no more pushes, and its blocked command is not served.
    pub fn retire(&self, client: &Client) {
        lock(&self.roll).clients.remove(&client.id);
        client.mark_killed();
        self.charge_user(client);
        self.count_as(client, 0);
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
        self.retire(client);
        self.alert(client);
    }

    /// Closes a client on behalf of `caller`. A client that closes itself gets its replies first.
    pub fn close_for(&self, caller: &Client, client: &Client) {
        if client.id == caller.id {
            client.change_mode(|mode| mode.ending = Ending::Close);
        } else {
            self.kill(client);
        }
    }

    /// [`Broker`] says which shards the caller must hold.
    pub fn broker(&self) -> ReadGuard<'_, Broker> {
        read(&self.broker)
    }

    pub fn broker_mut(&self) -> WriteGuard<'_, Broker> {
        write(&self.broker)
    }

    /// Whether any client could be sent a keyspace event. This is exact for a thread that holds a shard.
    #[inline]
    pub fn has_event_listeners(&self) -> bool {
        self.event_listeners.get() > 0
    }

    /// How many channels or patterns have subscribers.
    pub fn subscribed_names(&self, topic: Topic) -> u64 {
        self.name_counts[topic as usize].get()
    }

    pub fn blocked(&self) -> usize {
        self.blocked.load(Ordering::Relaxed)
    }

    pub fn block(&self, client: &Client, waiter: Arc<Waiter>) {
        lock(&client.outbox).waiter = Some(waiter);
        self.blocked.fetch_add(1, Ordering::Relaxed);
    }

    pub fn unblock(&self, client: &Client, reply: Push, now: Millis) {
        self.blocked.fetch_sub(1, Ordering::Relaxed);
        let mut outbox = lock(&client.outbox);
        outbox.ended = outbox.waiter.take().map(|waiter| EndedWait {
            waiter,
            at: now,
            reply_bytes: 1 + reply.rest.len(),
        });
        self.post(client, outbox, reply);
    }

    /// Adds a push to the client's outbox, and returns the bytes that are now in it.
    pub fn send(&self, client: &Client, push: Push) -> usize {
        self.post(client, lock(&client.outbox), push)
    }

    /// Like [`Self::send`], for a message. The client learns of it when it is released.
    pub fn send_message(&self, client: &Arc<Client>, push: Push) -> usize {
        let mut outbox = lock(&client.outbox);
        if client.is_killed() {
            let missed = outbox.first_missed.get_or_insert(push.position);
            *missed = push.position.min(*missed);
            return 0;
        }
        if outbox.unreleased.is_none() {
            lock(&self.awaiting_release).push(Arc::clone(client));
        }
        outbox.unreleased = outbox.unreleased.max(Some(push.position.sequence));
        outbox.add(push)
    }

    /// Lets clients be sent the messages of the turns up to `last`. Only one thread may be in this at a time.
    pub fn release_messages(&self, last: Sequence) {
        let mut clients = std::mem::take(&mut *lock(&self.awaiting_release));
        clients.retain(|client| {
            let mut outbox = lock(&client.outbox);
            outbox.released = last;
            outbox.unreleased.take_if(|latest| *latest <= last);
            let has_later = outbox.unreleased.is_some();
            self.announce_pushes(client, outbox);
            has_later
        });
        if !clients.is_empty() {
            lock(&self.awaiting_release).append(&mut clients);
        }
    }

    fn post(&self, client: &Client, mut outbox: MutexGuard<Outbox>, push: Push) -> usize {
        if client.is_killed() {
            return 0;
        }
        let bytes = outbox.add(push);
        self.announce_pushes(client, outbox);
        bytes
    }

    fn announce_pushes(&self, client: &Client, outbox: MutexGuard<Outbox>) {
        if !client.has_pushes() {
            client.has_pushes.store(true, Ordering::Release);
            drop(outbox);
            self.alert(client);
        }
    }

    /// Has the client's worker look at it.
    pub fn alert(&self, client: &Client) {
        // Either this sees the client's new worker, or that worker sees what the alert is about.
        fence(Ordering::SeqCst);
        self.lines[client.worker()].send(Alert::Look(client.id));
    }

    /// Holds back the client's replies and its next commands until every worker has finished the turn
    /// that it is on. By then no command is still to run that was checked before this call.
    pub fn hold_for_current_turns(&self, client: &Arc<Client>) {
        client.barriers.fetch_add(1, Ordering::AcqRel);
        let reference = Arc::new(Barrier(Arc::clone(client)));
        if let Some(references) = &mut *lock(&self.link_barriers) {
            references.push(Arc::clone(&reference));
        }
        let references = std::iter::repeat_n(reference, self.lines.len());
        for (line, reference) in self.lines.iter().zip(references) {
            line.send(Alert::Barrier(reference));
        }
    }

    /// The link calls this before it looks for a pause. Only one link is in a turn at a time.
    pub fn begin_link_turn(&self) -> LinkTurn<'_> {
        *lock(&self.link_barriers) = Some(Vec::new());
        LinkTurn(self)
    }

    /// Gives up a reference to a barrier. The last one lets its client go on.
    pub fn pass_barrier(&self, reference: Arc<Barrier>) {
        if let Some(Barrier(client)) = Arc::into_inner(reference) {
            client.barriers.fetch_sub(1, Ordering::AcqRel);
            self.alert(&client);
        }
    }

    pub fn next_alert(&self, worker: usize) -> Option<Alert> {
        self.lines[worker].receiver.try_recv().ok()
    }
}
