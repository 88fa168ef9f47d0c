//! A replica's link to its primary. The link has its own thread, which connects, syncs, applies the stream, and
//! starts over after any failure. It changes data only while it holds the [`ApplyLock`].

mod connection;
mod full_sync;
mod handshake;
mod retry;
mod stream;

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use std::time::Duration;

use self::connection::PrimaryConnection;
pub use self::full_sync::Install;
use self::handshake::SyncKind;
use self::retry::Retry;
use super::dial::Network;
use super::persistence::Replayer;
use crate::config::Primary;
use crate::engine::Engine;
use crate::primitives::sync::Mutex;
use crate::primitives::threads;
use crate::primitives::time::Millis;
use crate::state::ServerState;
use crate::state::control::ControlRequest;
use crate::state::persistence::{self, Files};
use crate::state::replication::{Failover, LinkStage, ReplicationState, Upstream};

/// While a link waits to reconnect, it checks this often whether it has been ended.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

/// While this lock is held, the data matches the replication offset exactly.
pub type ApplyLock = Arc<Mutex<Replayer>>;

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("the primary answered {0} with: {1}")]
    Refused(&'static str, String),
    #[error("the full sync failed: {0}")]
    Sync(#[from] persistence::Error),
    #[error("the stream stops at offset {0}: {1}")]
    Stream(u64, String),
}

impl Error {
    /// Whether the primary's data has arrived, and this server could not take it.
    fn is_about_data(&self) -> bool {
        match self {
            Self::Io(_) | Self::Refused(..) | Self::Sync(persistence::Error::Cancelled) => false,
            Self::Sync(_) | Self::Stream(..) => true,
        }
    }
}

/// Says whether a link is still wanted. The control thread ends a link only while it holds the [`ApplyLock`].
#[derive(Clone, Default)]
pub struct LinkLifetime(Arc<AtomicBool>);

impl LinkLifetime {
    pub fn end(&self) {
        self.0.store(true, Relaxed);
    }

    pub fn has_ended(&self) -> bool {
        self.0.load(Relaxed)
    }
}

pub struct Link {
    pub engine: Arc<Engine>,
    pub primary: Primary,
    pub lifetime: LinkLifetime,
    pub apply_lock: ApplyLock,
    /// Takes the data of each full sync to the control thread.
    pub installs: crossbeam_channel::Sender<Install>,
    pub files: Files,
    pub network: Arc<dyn Network>,
    pub clock: fn() -> u64,
}

impl Link {
    /// Fails if the link's thread cannot be started.
    pub fn start(self) -> io::Result<()> {
        threads::spawn("link", move || self.run()).map(drop)
    }

    fn run(self) {
        tracing::info!("Following the primary at {}", self.primary);
        let mut retry = Retry::default();
        while !self.lifetime.has_ended() {
            self.report(|upstream| {
                upstream.stage = LinkStage::Connecting;
                upstream.attempts += 1;
            });
            let started_at = self.now();
            let Err(error) = self.follow(&mut retry);
            self.report(|upstream| {
                upstream.stage = LinkStage::Down;
                upstream.is_stuck |= error.is_about_data();
                upstream.note_error(error.to_string());
                self.server().replication.counts.link_failures.add(1);
            });
            let lasted = Duration::from_millis(self.now().saturating_sub(started_at));
            let mut pause = retry.after(&error, lasted);
            while !pause.is_zero() && !self.lifetime.has_ended() {
                threads::sleep(pause.min(LONGEST_SLEEP));
                pause = pause.saturating_sub(LONGEST_SLEEP);
            }
        }
    }

    fn follow(&self, retry: &mut Retry) -> Result<std::convert::Infallible, Error> {
        let mut connection = PrimaryConnection::open(self)?;
        let is_handing_over = self.server().replication.state().failover == Failover::InProgress;
        let answer = self.handshake(&mut connection, is_handing_over, retry.needs_full_sync);
        if is_handing_over && !matches!(answer, Err(Error::Io(_))) {
            let next = if answer.is_ok() {
                Failover::None
            } else {
                Failover::Reverting
            };
            self.change(|state| {
                if state.failover == Failover::InProgress {
                    state.failover = next;
                }
            });
            self.server().control.ask(ControlRequest::Wake);
        }
        let answer = answer?;
        match answer {
            SyncKind::Full(id, offset) => self.sync_in_full(&mut connection, id, offset)?,
            SyncKind::Partial(id) => {
                tracing::info!("The primary has accepted a partial resynchronization");
                self.change(|state| {
                    if let Some(id) = id.filter(|&id| id != state.history.id()) {
                        state.history.branch(id);
                        state.followers.dismiss(&self.server().clients);
                    }
                });
            }
        }
        let was_full = matches!(answer, SyncKind::Full(..));
        retry.needs_full_sync = false;
        self.apply_stream(&mut connection, was_full)
    }

    /// Changes the replication state, unless this link has been ended.
    fn change(&self, change: impl FnOnce(&mut ReplicationState)) {
        self.server().replication.change(|state| {
            if !self.lifetime.has_ended() {
                change(state);
            }
        });
    }

    fn report(&self, change: impl FnOnce(&mut Upstream)) {
        self.change(|state| _ = state.upstream.as_mut().map(change));
    }

    fn server(&self) -> &ServerState {
        &self.engine.server
    }

    fn now(&self) -> Millis {
        (self.clock)() / 1000
    }
}
