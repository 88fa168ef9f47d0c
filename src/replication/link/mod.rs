//! A replica's link to its primary. It has a thread of its own, which connects, syncs, applies the
//! stream, and begins again whenever that fails. It changes data only through the [`Gate`].

mod full_sync;
mod handshake;
mod stream;
mod wire;

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use std::time::Duration;

use self::handshake::Answer;
use self::wire::Wire;
use super::{Failover, LinkStage, State, Upstream};
use crate::admin::Admin;
use crate::config::Primary;
use crate::dial::Network;
use crate::engine::Engine;
use crate::keyspace::Millis;
use crate::persistence::{self, Files, Replayer, Request};
use crate::sync::Mutex;
use crate::threads;

/// The pause between attempts doubles from the first to the second.
const PAUSES: (Duration, Duration) = (Duration::from_millis(50), Duration::from_secs(1));

/// Whoever holds it knows that the data stands exactly at the history's offset.
pub type Gate = Arc<Mutex<Replayer>>;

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

/// Says whether a link is still wanted. The keeper ends it while holding the gate.
#[derive(Clone, Default)]
pub struct Tenure(Arc<AtomicBool>);

impl Tenure {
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
    pub tenure: Tenure,
    pub gate: Gate,
    pub files: Files,
    pub network: Arc<dyn Network>,
    pub clock: fn() -> u64,
}

impl Link {
    pub fn start(self) {
        threads::spawn("link", move || self.run());
    }

    fn run(self) {
        tracing::info!("Following the primary at {}", self.primary);
        let mut pause = PAUSES.0;
        while !self.tenure.has_ended() {
            self.report(|upstream| upstream.stage = LinkStage::Connecting);
            let started_at = self.now();
            let Err(error) = self.follow();
            let (error, now) = (error.to_string(), self.now());
            self.report(|upstream| {
                if std::mem::replace(&mut upstream.stage, LinkStage::Down) == LinkStage::Connected {
                    upstream.down_since = Some(now);
                }
                self.admin().replication.counts.link_failures.add(1);
                if upstream.error.replace(error.clone()).as_ref() != Some(&error) {
                    tracing::warn!(
                        "The link to the primary at {} is down: {error}",
                        self.primary
                    );
                }
            });
            if Duration::from_millis(now.saturating_sub(started_at)) > PAUSES.1 {
                pause = PAUSES.0;
            }
            threads::sleep(pause);
            pause = PAUSES.1.min(2 * pause);
        }
    }

    fn follow(&self) -> Result<std::convert::Infallible, Error> {
        let mut wire = Wire::open(self)?;
        let is_handing_over = self.admin().replication.state().failover == Failover::InProgress;
        let answer = self.shake_hands(&mut wire, is_handing_over);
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
            self.admin().storage.ask(Request::Attend);
        }
        match answer? {
            Answer::Full(id, offset) => self.sync_in_full(&mut wire, id, offset)?,
            Answer::Partial(id) => {
                tracing::info!("The primary has accepted a partial resynchronization");
                self.change(|state| {
                    if let Some(id) = id.filter(|&id| id != state.history.id()) {
                        state.history.branch(id);
                        state.followers.dismiss(&self.admin().clients);
                    }
                });
            }
        }
        self.apply_stream(&mut wire)
    }

    /// Does nothing once another link, or none, has taken its place.
    fn change(&self, change: impl FnOnce(&mut State)) {
        self.admin().replication.change(|state| {
            if !self.tenure.has_ended() {
                change(state);
            }
        });
    }

    fn report(&self, change: impl FnOnce(&mut Upstream)) {
        self.change(|state| _ = state.upstream.as_mut().map(change));
    }

    fn admin(&self) -> &Admin {
        &self.engine.admin
    }

    fn now(&self) -> Millis {
        (self.clock)() / 1000
    }
}
