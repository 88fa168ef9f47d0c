//! One connection, as commands see it. Any thread may read it. Only its session, or a turn on the session's
//! behalf, writes to it, except that ACL commands may replace its user.

use std::fmt;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, LazyLock};

use arc_swap::{ArcSwap, Guard};
use crossbeam_utils::atomic::AtomicCell;

use super::limits::{DropCause, Holding};
use super::outbox::{Outbox, Push, PushCause};
use super::tracking::Tracking;
use super::{Peer, Usage};
use crate::catalog::{Args, CommandSpec, Flags, Topic};
use crate::config::users::{Denial, INTERNAL_USER, User};
use crate::primitives::sync::{Mutex, MutexGuard, lock};
use crate::primitives::time::{Millis, Sequence};
use crate::resp::Protocol;
use crate::stats::{Counter, Gauge};
use crate::store::keyspace::{DbIndex, Touch, Waiter};

/// Never used twice in one run of the server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ClientId(pub u64);

#[derive(Clone, Debug)]
pub enum Endpoint {
    Tcp(SocketAddr),
    /// Both ends go by the path that the server listens on.
    Unix(Arc<Path>),
}

impl Endpoint {
    /// Whether only this machine could be there.
    pub fn is_local(&self) -> bool {
        match self {
            Self::Tcp(address) => address.ip().to_canonical().is_loopback(),
            Self::Unix(_) => true,
        }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Tcp(address) => address.fmt(out),
            Self::Unix(path) => write!(out, "{}:0", path.display()),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Endpoints {
    pub remote: Endpoint,
    pub local: Endpoint,
    pub fd: i32,
}

impl Endpoints {
    /// The addresses of one of the server's own clients, which has no socket.
    pub fn none() -> Self {
        let nowhere = Endpoint::Tcp((Ipv4Addr::UNSPECIFIED, 0).into());
        Self {
            remote: nowhere.clone(),
            local: nowhere,
            fd: -1,
        }
    }
}

/// What CLIENT REPLY chose.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Replies {
    #[default]
    On,
    Off,
    SkipNext,
}

/// Whether the connection goes on once its replies are sent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Ending {
    #[default]
    Open,
    Close,
}

/// The settings that every command consults, small enough to be read in one load. It must have no padding,
/// because it is stored in an atomic.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C, align(8))]
pub struct Mode {
    pub db: DbIndex,
    pub protocol: Protocol,
    pub touch: Touch,
    pub replies: Replies,
    pub ending: Ending,
    pub authenticated: bool,
    /// The client is subscribed to some channel, pattern or shard channel.
    pub subscribed: bool,
}

#[derive(Default)]
pub struct Names {
    pub name: Vec<u8>,
    pub library: Vec<u8>,
    pub library_version: Vec<u8>,
}

#[derive(Default)]
pub struct Activity {
    pub commands: Counter,
    /// The time that its commands have run for.
    pub cpu_nanos: Counter,
    pub input_bytes: Counter,
    pub output_bytes: Counter,
    pub last_active: Gauge,
    /// One more than the id of the last command, or 0 before the first.
    pub last_command: Gauge,
    pub pending_input: Gauge,
    /// The unused space in the buffer of that input.
    pub spare_input: Gauge,
    pub pending_output: Gauge,
    /// How many pieces the unsent output is in.
    pub output_pieces: Gauge,
    /// When unsent output passed the soft limit, or 0 while it is below.
    pub over_soft_limit_since: Gauge,
    /// The bytes of pushes that have been added to the output since that was last empty.
    pub pushed_output: Gauge,
    /// One more than the commands queued since MULTI, or 0 outside a transaction.
    pub queued: Gauge,
    pub queued_bytes: Gauge,
    pub watched_keys: Gauge,
    /// The memory of the queued commands and watched keys. The next two are that of subscriptions and of
    /// BCAST prefixes.
    pub transaction_bytes: Gauge,
    pub subscription_bytes: Gauge,
    pub prefix_bytes: Gauge,
    /// How long the blocked command has run for, over all its tries. Any thread may add to it.
    pub blocked_nanos: AtomicU64,
    /// This and the gauges below it are 1 or 0.
    pub is_monitor: Gauge,
    /// Set by ASKING. READONLY sets the next.
    pub is_asking: Gauge,
    pub reads_from_replica: Gauge,
    pub is_paused: Gauge,
    /// Set by CLIENT NO-EVICT.
    pub is_spared: Gauge,
    /// Set by CLIENT CAPA REDIRECT. RESET leaves it, as in Valkey.
    pub follows_redirects: Gauge,
}

impl Activity {
    /// The memory that grows with what the client does, and that would be freed if it left.
    #[inline]
    pub fn held_bytes(&self) -> u64 {
        self.pending_input.get()
            + self.spare_input.get()
            + self.pending_output.get()
            + self.transaction_bytes.get()
            + self.subscription_bytes.get()
            + self.prefix_bytes.get()
    }
}

pub struct Client {
    pub id: ClientId,
    pub endpoints: Endpoints,
    pub connected_at: Millis,
    pub activity: Activity,
    pub peer: Peer,
    pub tracking: Tracking,
    pub(super) holding: Holding,
    /// Set if the server drops the client for the memory that it holds.
    pub drop_cause: AtomicCell<Option<DropCause>>,
    mode: AtomicCell<Mode>,
    user: ArcSwap<User>,
    /// Whether there is anything that the client's user may not do.
    is_restricted: AtomicBool,
    was_authenticated: AtomicBool,
    names: Mutex<Names>,
    /// The part of its activity that some user has been charged with.
    pub(super) charged: Mutex<Usage>,
    subscriptions: [Gauge; Topic::ALL.len()],
    pub(super) outbox: Mutex<Outbox>,
    /// Changed only with the outbox locked.
    pub(super) has_pushes: AtomicBool,
    /// How many calls of [`super::Clients::hold_for_current_turns`] the client still waits for.
    pub(super) barriers: AtomicUsize,
    /// The client has asked to subscribe to a name that keyspace events may match.
    may_hear_events: AtomicBool,
    killed: AtomicBool,
    worker: AtomicUsize,
}

const _: () = assert!(AtomicCell::<Mode>::is_lock_free());

/// The user of the server's own clients, and of a new connection until it is given the default user.
static UNRESTRICTED: LazyLock<Arc<User>> = LazyLock::new(|| Arc::new(User::default_with(b"")));

impl Client {
    pub(super) fn new(id: ClientId, endpoints: Endpoints, now: Millis) -> Self {
        let activity = Activity::default();
        activity.last_active.set(now);
        Self {
            id,
            endpoints,
            connected_at: now,
            peer: Peer::default(),
            activity,
            tracking: Tracking::default(),
            holding: Holding::default(),
            drop_cause: AtomicCell::default(),
            mode: AtomicCell::default(),
            user: ArcSwap::new(Arc::clone(&UNRESTRICTED)),
            is_restricted: AtomicBool::new(false),
            was_authenticated: AtomicBool::new(false),
            names: Mutex::default(),
            charged: Mutex::default(),
            subscriptions: Default::default(),
            outbox: Mutex::default(),
            has_pushes: AtomicBool::new(false),
            barriers: AtomicUsize::new(0),
            may_hear_events: AtomicBool::new(false),
            killed: AtomicBool::new(false),
            worker: AtomicUsize::new(0),
        }
    }

    #[inline]
    pub fn mode(&self) -> Mode {
        self.mode.load()
    }

    pub fn change_mode(&self, change: impl FnOnce(&mut Mode)) {
        let mut mode = self.mode();
        change(&mut mode);
        self.mode.store(mode);
    }

    #[inline]
    pub fn user(&self) -> Guard<Arc<User>> {
        self.user.load()
    }

    #[inline]
    pub fn is_restricted(&self) -> bool {
        self.is_restricted.load(Acquire)
    }

    /// Whether it is another node of the cluster, which has logged in to move slots.
    pub fn is_internal(&self) -> bool {
        self.is_restricted() && self.user().name() == INTERNAL_USER
    }

    /// Only for [`crate::state::acl::Acl`], under its lock.
    pub fn set_user(&self, user: Arc<User>) {
        let is_restricted = !user.is_unrestricted();
        self.user.store(user);
        self.is_restricted.store(is_restricted, Release);
    }

    /// Whether its user has the rights to a command, its keys and its channels. Nothing is recorded.
    #[inline]
    pub fn check_rights(
        &self,
        db: DbIndex,
        command: &CommandSpec,
        args: &Args,
    ) -> Result<(), Denial> {
        match self.is_restricted() {
            true => self.user().check(db, command, args),
            false => Ok(()),
        }
    }

    pub fn set_authenticated(&self, is_authenticated: bool) {
        self.change_mode(|mode| mode.authenticated = is_authenticated);
        self.was_authenticated.fetch_or(is_authenticated, Release);
    }

    /// Whether the client may do nothing but log in.
    #[inline]
    pub fn is_locked_out(&self) -> bool {
        !self.mode().authenticated && !self.user().is_open()
    }

    /// Whether the client is locked out, and has never been logged in.
    pub(super) fn is_stranger(&self) -> bool {
        !self.was_authenticated.load(Acquire) && self.is_locked_out()
    }

    /// A replica sends the client to the primary for a command with any of these flags.
    #[inline]
    pub fn redirected_commands(&self) -> Flags {
        match self.activity.follows_redirects.get() {
            0 => Flags::empty(),
            _ if self.activity.reads_from_replica.get() > 0 => Flags::WRITE,
            _ => Flags::WRITE | Flags::READONLY,
        }
    }

    pub fn names(&self) -> MutexGuard<'_, Names> {
        lock(&self.names)
    }

    pub fn subscriptions(&self, topic: Topic) -> usize {
        self.subscriptions[topic as usize].get() as usize
    }

    /// Call this before a command that subscribes to these names is posted.
    pub fn expect_subscriptions<'a>(
        &self,
        topic: Topic,
        mut names: impl Iterator<Item = &'a [u8]>,
    ) {
        if names.any(|name| topic.may_match_event(name)) {
            self.may_hear_events.store(true, Release);
        }
    }

    pub fn may_hear_events(&self) -> bool {
        self.may_hear_events.load(Acquire)
    }

    pub(super) fn set_subscriptions(&self, topic: Topic, count: usize) {
        self.subscriptions[topic as usize].set(count as u64);
        self.change_mode(|mode| {
            mode.subscribed = self.subscriptions.iter().any(|count| count.get() > 0)
        });
    }

    /// The command that the client is blocked in.
    pub fn waiter(&self) -> Option<Arc<Waiter>> {
        lock(&self.outbox).waiter.clone()
    }

    #[inline]
    pub fn has_pushes(&self) -> bool {
        self.has_pushes.load(Acquire)
    }

    pub fn has_any_push(&self, is_such: impl Fn(&Push) -> bool) -> bool {
        lock(&self.outbox).pushes.iter().any(is_such)
    }

    /// Takes the pushes of the turns up to `horizon`, with a note of what the client is still blocked in.
    pub fn take_pushes(&self, horizon: Sequence) -> Outbox {
        let mut outbox = lock(&self.outbox);
        if outbox.is_unsorted {
            outbox.pushes.sort_by_key(|push| push.position);
        }
        if let Some(missed) = outbox.first_missed {
            (outbox.pushes)
                .retain(|push| push.cause != PushCause::Message || push.position <= missed);
        }
        let released = outbox.released;
        let is_released =
            |push: &Push| push.cause != PushCause::Message || push.position.sequence <= released;
        let is_due = |push: &&Push| push.position.sequence <= horizon && is_released(push);
        let due = outbox.pushes.iter().take_while(is_due).count();
        let later = outbox.pushes.split_off(due);
        outbox.is_unsorted &= !later.is_empty();
        (self.has_pushes).store(later.first().is_some_and(is_released), Release);
        outbox.bytes = later.iter().map(|push| 1 + push.rest.len()).sum();
        Outbox {
            is_deferred: outbox.is_deferred || later.iter().any(Push::is_reply),
            pushes: std::mem::replace(&mut outbox.pushes, later),
            waiter: outbox.waiter.clone(),
            ended: outbox.ended.take(),
            ..Outbox::default()
        }
    }

    /// See [`super::Clients::hold_for_current_turns`].
    #[inline]
    pub fn is_at_barrier(&self) -> bool {
        self.barriers.load(Acquire) > 0
    }

    pub(super) fn mark_killed(&self) {
        self.killed.store(true, Release);
    }

    #[inline]
    pub fn is_killed(&self) -> bool {
        self.killed.load(Acquire)
    }

    pub fn worker(&self) -> usize {
        self.worker.load(SeqCst)
    }

    /// Sends the client's alerts to this worker from here on. The worker must then look at the client once,
    /// because an alert may have gone to the previous worker meanwhile.
    pub fn move_to(&self, worker: usize) {
        self.worker.store(worker, SeqCst);
    }
}
