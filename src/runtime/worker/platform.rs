//! What the worker loop needs from its surroundings: a poller, streams, listeners and clocks. The server
//! supplies epoll and sockets, and the simulator supplies its own. The choice is made at compile time.

use std::io::{self, IoSlice};
use std::ops::Sub;
use std::time::Duration;

use bytes::BytesMut;
use rustix::io::Errno;

use super::Connection;
use crate::config::Config;
use crate::engine::Poster;
use crate::primitives::time::Millis;
use crate::session::{Session, Share};
use crate::state::ServerState;
use crate::stats::WorkerStats;

/// One worker's poller, with the types and clocks that go with it. Readiness is edge-triggered.
pub trait Platform: TurnObserver<Self> + Sized {
    type Stream: Stream;
    type Listener: Accept<Self>;
    type Instant: Copy + Sub<Output = Duration>;

    /// How long a worker keeps polling after its last work, before it sleeps.
    const SPIN: Duration;
    /// The clock that commands may read in the middle of a turn. Without one, time stands still during a turn.
    const COMMAND_CLOCK: Option<fn() -> u64>;

    /// Microseconds since the Unix epoch.
    fn now_micros() -> u64;
    /// Reads a monotonic clock.
    fn instant() -> Self::Instant;

    fn listen(&mut self, listener: &Self::Listener) -> io::Result<()>;
    /// Reports the stream's events under `slot`, until the stream is forgotten or dropped.
    fn watch(&mut self, stream: &Self::Stream, slot: usize) -> io::Result<()>;
    fn forget(&mut self, stream: &Self::Stream);
    /// Waits until there is an event, the worker is woken, or the timeout has passed.
    fn poll(&mut self, timeout: Option<Duration>) -> impl Iterator<Item = Ready>;
}

/// An event of the poller.
pub enum Ready {
    Wakeup,
    Listener,
    Connection { slot: usize, readiness: Readiness },
}

#[derive(Clone, Copy)]
pub struct Readiness {
    pub is_readable: bool,
    pub is_writable: bool,
    /// The client has closed its side, or the connection has failed.
    pub has_hung_up: bool,
}

/// A non-blocking stream to a client. The methods that have defaults matter only for TLS.
pub trait Stream {
    /// Reads once, and returns how many bytes it appended and whether more may be waiting. `buffer` must have
    /// spare capacity for `wanted` bytes. TLS grows the buffer if it decrypts more than that.
    fn receive(
        &mut self,
        buffer: &mut BytesMut,
        wanted: usize,
        stats: &WorkerStats,
    ) -> Result<(usize, bool), Errno>;

    fn send(&mut self, bytes: &[u8]) -> io::Result<usize>;

    fn send_pieces(&mut self, pieces: &mut [IoSlice]) -> io::Result<usize>;

    /// Whether [`Self::flush`] has something to send: part of the handshake, or replies that count as sent.
    fn has_unsent(&self) -> bool {
        false
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }

    /// The users that the client's certificate names. They are returned once, when the handshake has ended.
    fn take_users(&mut self) -> Option<Vec<String>> {
        None
    }

    /// When the handshake must be over, or `Millis::MAX`.
    fn deadline(&self) -> Millis {
        Millis::MAX
    }

    /// Ends a handshake that has missed its deadline, and returns whether it did so.
    fn expire(&mut self, _stats: &WorkerStats) -> bool {
        false
    }
}

/// A non-blocking source of new connections.
pub trait Accept<P: Platform> {
    /// Whether the configuration still names this listener's port.
    fn is_wanted(&self, config: &Config) -> bool;

    /// Accepting is interleaved with serving, so that a flood of new connections stalls nobody.
    fn accepts_per_step(&self, config: &Config) -> usize;

    /// Returns `None` for a client that is turned away.
    fn accept(
        &self,
        server: &ServerState,
        stats: &WorkerStats,
    ) -> io::Result<Option<Connection<P>>>;
}

/// The points at which the simulator records what a worker does, in the order in which a turn reaches them.
/// The server leaves them all empty.
pub trait TurnObserver<P: Platform> {
    fn before_gather(&mut self, _: &Connection<P>, _: &mut Poster, _now_micros: u64) {}
    fn after_gather(&mut self, _: &Connection<P>, _: &Share) {}
    /// This turn removes what a closed connection left on the shards.
    fn before_departure(&mut self, _: &Session) {}
    fn before_post(&mut self, _: &mut Poster) {}
    /// The turn is taking its place in the order of turns. This is called under the posting lock.
    fn on_ordered(&mut self, _now_micros: u64) {}
    fn after_post(&mut self, _: &Poster) {}
    /// A worker's turns may be committed in another order than they were posted in.
    fn after_commit(&mut self, _: &mut Poster) {}
    /// Some replies are about to be sent before their turn has ended.
    fn before_excerpt(&mut self) {}
    fn after_write(&mut self, _: &mut Connection<P>) {}
    /// The connection has been taken off the list of clients, which can happen before or after a turn.
    fn after_close(&mut self, _: &mut Connection<P>) {}
}
