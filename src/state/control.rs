//! The control thread's inbox: what commands and other threads may ask it to do.

use std::path::PathBuf;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::AcqRel;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};

use super::clients::DeferredReply;
use super::replication::{Awaited, ReplId};
use crate::config::{ConfigChange, StopOptions};
use crate::primitives::threads;

/// The options of a shutdown.
#[derive(Default)]
pub struct Stop {
    /// What asked for the shutdown, for the log.
    pub reason: &'static str,
    pub options: StopOptions,
    pub deferred: Option<DeferredReply>,
}

/// What the data is to be replaced with.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ReloadSource {
    /// An RDB that is saved for the purpose.
    NewRdb,
    OldRdb,
    Aof,
}

/// A request's `DeferredReply` is `None` if the command has been answered already, as in a transaction.
pub enum ControlRequest {
    /// Answered once the file is in place.
    Save(DeferredReply),
    /// BGSAVE. It is answered once the snapshot has begun, and so is BGREWRITEAOF.
    BackgroundSave {
        may_wait: bool,
        deferred: Option<DeferredReply>,
    },
    /// BGSAVE CANCEL.
    CancelSave(DeferredReply),
    Rewrite(Option<DeferredReply>),
    /// FLUSHALL has run, so an empty RDB must be saved. `changes` is the shards' count of changes at that
    /// point.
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
    /// DEBUG RELOAD and DEBUG LOADAOF.
    Reload(ReloadSource, DeferredReply),
    Stop(Stop),
    /// SHUTDOWN ABORT.
    AbortStop(DeferredReply),
    /// SYNC or PSYNC.
    Resync(Resync),
    /// The primary that the configuration names has changed.
    ChangeRole(Option<DeferredReply>),
    /// A replica's link has sent the data of a full sync on its channel to the control thread.
    Install,
    /// Something to drop on the control thread, so that no client waits while it is freed.
    Free(Box<dyn Send>),
    /// Only wakes the control thread, so that it does its periodic work now.
    Wake,
    /// The thread that wrote the snapshot with this number has ended.
    Written(u64),
}

impl ControlRequest {
    /// A bit for each kind of request that no client waits for. Only one of each such kind is queued at a time.
    fn unawaited_kind(&self) -> u8 {
        match self {
            Self::BackgroundSave { deferred: None, .. } => 1,
            Self::Rewrite(None) => 1 << 1,
            Self::Flushed { deferred: None, .. } => 1 << 2,
            Self::RewriteConfig(None) => 1 << 3,
            Self::ChangeRole(None) => 1 << 4,
            Self::Wake => 1 << 5,
            _ => 0,
        }
    }
}

pub struct Resync {
    pub deferred: DeferredReply,
    /// The replication ID and offset that the replica wants to resume from.
    pub from: Option<(ReplId, u64)>,
    /// PSYNC FAILOVER: the sender is this replica's primary, and asks it to take over.
    pub is_handover: bool,
}

pub struct ControlInbox {
    sender: Sender<ControlRequest>,
    requests: Receiver<ControlRequest>,
    /// The bits of the queued requests that no client waits for.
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
