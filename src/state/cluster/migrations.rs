//! The queue of MIGRATE commands. A separate thread talks to the target, so that no shard waits for the
//! network. Meanwhile the keys are in transit, and commands that name them wait. A key is deleted only after
//! the target has it.

use std::collections::HashSet;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};

use crate::primitives::sync::{Mutex, lock};
use crate::state::clients::DeferredReply;
use crate::stats::Gauge;
use crate::store::keyspace::DbIndex;

pub struct Migration {
    pub host: String,
    pub port: u16,
    pub timeout: Duration,
    /// AUTH's arguments, if it is to be sent.
    pub credentials: Vec<Vec<u8>>,
    pub source_db: DbIndex,
    pub target_db: i64,
    pub keys: Vec<Vec<u8>>,
    pub is_copy: bool,
    pub replaces: bool,
}

pub struct Migrations {
    /// The queue is bounded in effect, because a client waits for each migration.
    sender: Sender<(Migration, DeferredReply)>,
    pub(crate) orders: Receiver<(Migration, DeferredReply)>,
    pub(crate) in_transit: Mutex<HashSet<Vec<u8>>>,
    pub(crate) holds_scripts: AtomicBool,
    pub(crate) unanswered: AtomicUsize,
    pub open_sockets: Gauge,
}

impl Default for Migrations {
    fn default() -> Self {
        let (sender, orders) = crossbeam_channel::unbounded();
        Self {
            sender,
            orders,
            in_transit: Mutex::default(),
            holds_scripts: AtomicBool::new(false),
            unanswered: AtomicUsize::new(0),
            open_sockets: Gauge::default(),
        }
    }
}

impl Migrations {
    pub fn order(&self, migration: Migration, deferred: DeferredReply) {
        self.unanswered.fetch_add(1, Relaxed);
        self.sender
            .send((migration, deferred))
            .expect("the receiver lives as long");
    }

    /// Whether scripts must wait too, because a key in transit has been changed without being named.
    pub fn holds_scripts(&self) -> bool {
        self.holds_scripts.load(Acquire)
    }

    pub fn is_in_transit(&self, key: &[u8]) -> bool {
        lock(&self.in_transit).contains(key)
    }
}
