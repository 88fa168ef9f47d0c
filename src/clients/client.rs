//! One connection, as commands see it. Its session, or a turn on the session's behalf, is the only
//! writer; any thread may read.

use std::net::SocketAddr;
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use crossbeam_utils::atomic::AtomicCell;

use crate::keyspace::{DbIndex, Millis, Touch};
use crate::metrics::{Counter, Gauge};
use crate::resp::Protocol;
use crate::sync::{Mutex, MutexGuard, lock};

/// Never used twice in one run of the server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ClientId(pub u64);

#[derive(Clone, Copy, Debug)]
pub struct Endpoints {
    pub remote: SocketAddr,
    pub local: SocketAddr,
    pub fd: i32,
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
    /// The whole server stops.
    Shutdown,
}

/// The settings that every command consults, small enough to be read in one load.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C, align(8))]
pub struct Mode {
    pub db: DbIndex,
    pub protocol: Protocol,
    pub touch: Touch,
    pub replies: Replies,
    pub ending: Ending,
    pub authenticated: bool,
    pub no_evict: bool,
    /// An atomic must have no padding.
    unused: u8,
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
    pub input_bytes: Counter,
    pub output_bytes: Counter,
    pub last_active: Gauge,
    /// One more than the id of the last command, or 0 before the first.
    pub last_command: Gauge,
    pub pending_input: Gauge,
    pub pending_output: Gauge,
}

pub struct Client {
    pub id: ClientId,
    pub endpoints: Endpoints,
    pub connected_at: Millis,
    pub activity: Activity,
    mode: AtomicCell<Mode>,
    names: Mutex<Names>,
    killed: AtomicBool,
    worker: AtomicUsize,
}

const _: () = assert!(AtomicCell::<Mode>::is_lock_free());

impl Client {
    pub(super) fn new(id: ClientId, endpoints: Endpoints, now: Millis) -> Self {
        let activity = Activity::default();
        activity.last_active.set(now);
        Self {
            id,
            endpoints,
            connected_at: now,
            activity,
            mode: AtomicCell::default(),
            names: Mutex::default(),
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

    pub fn names(&self) -> MutexGuard<'_, Names> {
        lock(&self.names)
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

    /// Alerts go to this worker from here on. It must then look at the client once, because an
    /// alert may have gone to the last worker meanwhile.
    pub fn move_to(&self, worker: usize) {
        self.worker.store(worker, SeqCst);
    }
}
