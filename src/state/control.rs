//! The control thread's inbox: what commands and other threads may ask it to do.

use std::path::PathBuf;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::AcqRel;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};

use super::clients::DeferredReply;
use super::replication::{Awaited, ReplId};
use crate::config::ConfigChange;
use crate::primitives::threads;

/// How to stop.
#[derive(Default)]
pub struct Stop {
    /// For the log.
    pub reason: &'static str,
    /// Unless this says otherwise, data is saved if there are `save` rules.
    pub saves: Option<bool>,
    /// Whether to stop even if that fails.
    pub is_forced: bool,
    /// It does not wait for replicas.
    pub is_now: bool,
    pub deferred: Option<DeferredReply>,
}

/// A promise is missing where the command has been answered already, as in a transaction.
pub enum ControlRequest {
    /// Answered once the file is in place.
    Save(DeferredReply),
    /// These two are answered once the cut is taken.
    BackgroundSave {
        may_wait: bool,
        deferred: Option<DeferredReply>,
    },
    Rewrite(Option<DeferredReply>),
    /// Every key has gone, after this many changes, and the RDB is to say so.
    Flushed {
        changes: u64,
        deferred: Option<DeferredReply>,
    },
    /// CONFIG SET. A change with nothing to prepare has been committed already.
    Reconfigure(Box<ConfigChange>, DeferredReply),
    /// CONFIG REWRITE.
    RewriteConfig(Option<DeferredReply>),
    /// ACL SAVE and ACL LOAD, with the file.
    SaveUsers(PathBuf, DeferredReply),
    LoadUsers(PathBuf, DeferredReply),
    /// WAITAOF.
    AwaitSync {
        needs_local: bool,
        replicas: usize,
        awaited: Awaited,
    },
    Stop(Stop),
    /// SHUTDOWN ABORT.
    AbortStop(DeferredReply),
    /// SYNC or PSYNC.
    Resync(Resync),
    /// The primary that the configuration names has changed.
    ChangeRole(Option<DeferredReply>),
    /// A replica's link has put the data of a full sync in the channel that it was given for that.
    Install,
    /// This is to be dropped where no client waits for that.
    Free(Box<dyn Send>),
    /// Only has the control thread look at the clock and the configuration.
    Attend,
    /// From the thread that wrote the snapshot with this number.
    Written(u64),
}

impl ControlRequest {
    /// A bit for each kind that no client waits for. One of a kind does the work of all that are waiting.
    fn unawaited_kind(&self) -> u8 {
        match self {
            Self::BackgroundSave { deferred: None, .. } => 1,
            Self::Rewrite(None) => 1 << 1,
            Self::Flushed { deferred: None, .. } => 1 << 2,
            Self::RewriteConfig(None) => 1 << 3,
            Self::ChangeRole(None) => 1 << 4,
            Self::Attend => 1 << 5,
            _ => 0,
        }
    }
}

pub struct Resync {
    pub deferred: DeferredReply,
    /// How much of which stream the replica has.
    pub from: Option<(ReplId, u64)>,
    /// Its old primary is asking this replica to take over.
    pub is_handover: bool,
}

pub struct ControlInbox {
    sender: Sender<ControlRequest>,
    requests: Receiver<ControlRequest>,
    /// The kinds among the requests that no client waits for.
    unawaited: AtomicU8,
}

impl Default for ControlInbox {
    fn default() -> Self {
        // A client waits for each request that it makes outside a transaction, which bounds the queue.
        let (sender, requests) = crossbeam_channel::unbounded();
        Self {
            sender,
            requests,
            unawaited: AtomicU8::new(0),
        }
    }
}

impl ControlInbox {
    pub fn ask(&self, request: ControlRequest) {
        let kind = request.unawaited_kind();
        if self.unawaited.fetch_or(kind, AcqRel) & kind == 0 {
            self.sender
                .send(request)
                .expect("the receiver lives as long");
        }
    }

    pub(crate) fn next_request(&self, timeout: Duration) -> Option<ControlRequest> {
        let request = threads::receive_within(&self.requests, timeout).ok()?;
        self.unawaited.fetch_and(!request.unawaited_kind(), AcqRel);
        Some(request)
    }
}
