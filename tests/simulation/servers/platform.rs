//! The poller, streams, listener and clocks on which the real worker loop runs in a simulation. Events are
//! edge-triggered and workers never spin, so a lost wake-up or a missed event shows as a reply that never comes.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, ErrorKind, IoSlice};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::task::Wake;
use std::time::Duration;

use bytes::BytesMut;
use rustix::io::Errno;
use shardine::config::Config;
use shardine::resp::Protocol;
use shardine::runtime::worker::{Accept, Connection, Platform, Readiness, Ready, Stream};
use shardine::state::ServerState;
use shardine::stats::WorkerStats;
use support::new_session;

use super::fibers::{self, one_in, pick};
use super::network::{End, Watch};
use super::recorder::Recorder;

/// Raised by a worker's waker.
#[derive(Default)]
pub struct WakeFlag(AtomicBool);

impl Wake for WakeFlag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

/// A server's listening port.
#[derive(Default)]
pub struct Port {
    /// The connections that have yet to be accepted, each with the number of its transcript.
    waiting: Mutex<VecDeque<(End, Option<usize>)>>,
    has_event: AtomicBool,
    is_down: AtomicBool,
}

impl Port {
    /// A connection with a transcript is one that the model follows.
    pub fn connect(&self, end: End, transcript: Option<usize>) {
        self.waiting.lock().unwrap().push_back((end, transcript));
        self.has_event.store(true, Relaxed);
    }

    /// From now on every client seems to have hung up, and nothing that the server writes arrives. The
    /// server goes on only so that its turns end, and the model can follow them.
    pub fn crash(&self) {
        self.is_down.store(true, Relaxed);
    }

    fn is_down(&self) -> bool {
        self.is_down.load(Relaxed)
    }
}

impl Accept<Simulated> for Arc<Port> {
    fn is_wanted(&self, _: &Config) -> bool {
        true
    }

    fn accepts_per_step(&self, _: &Config) -> usize {
        pick([1, 64])
    }

    fn accept(
        &self,
        server: &ServerState,
        _: &WorkerStats,
    ) -> io::Result<Option<Connection<Simulated>>> {
        let next = self.waiting.lock().unwrap().pop_front();
        let (end, transcript) = next.ok_or(ErrorKind::WouldBlock)?;
        let session = new_session(server);
        if transcript.is_some() {
            // Only in RESP3 may a subscriber go on sending commands.
            session
                .client
                .change_mode(|mode| mode.protocol = Protocol::Resp3);
        }
        let stream = SimulatedStream {
            end,
            port: Arc::clone(self),
            transcript,
            released: Vec::new(),
            lost: Vec::new(),
        };
        Ok(Some(Connection::new(stream, session)))
    }
}

pub struct SimulatedStream {
    pub end: End,
    port: Arc<Port>,
    pub transcript: Option<usize>,
    /// What was written before any crash, and is not yet in the transcript.
    pub released: Vec<u8>,
    /// What was written after the crash.
    pub lost: Vec<u8>,
}

impl Stream for SimulatedStream {
    fn receive(
        &mut self,
        buffer: &mut BytesMut,
        wanted: usize,
        _: &WorkerStats,
    ) -> Result<(usize, bool), Errno> {
        if self.port.is_down() {
            return Ok((0, false));
        }
        if !self.end.is_readable() {
            return Err(Errno::AGAIN);
        }
        let bytes = self.end.take(wanted);
        buffer.extend_from_slice(&bytes);
        Ok((bytes.len(), bytes.len() == wanted))
    }

    fn send(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.port.is_down() {
            self.lost.extend(bytes);
            return Ok(bytes.len());
        }
        if !self.end.is_writable() {
            return Err(ErrorKind::WouldBlock.into());
        }
        let sent = self.end.put(bytes);
        if self.transcript.is_some() {
            self.released.extend(&bytes[..sent]);
        }
        Ok(sent)
    }

    fn send_pieces(&mut self, pieces: &mut [IoSlice]) -> io::Result<usize> {
        self.send(&pieces[0])
    }
}

/// One worker's surroundings.
pub struct Simulated {
    pub recorder: Recorder,
    wake_flag: Arc<WakeFlag>,
    port: Arc<Port>,
    is_listening: bool,
    has_reported_crash: bool,
    watched: BTreeMap<usize, Watch>,
}

impl Simulated {
    pub fn new(recorder: Recorder, wake_flag: Arc<WakeFlag>, port: Arc<Port>) -> Self {
        Self {
            recorder,
            wake_flag,
            port,
            is_listening: false,
            has_reported_crash: false,
            watched: BTreeMap::new(),
        }
    }

    fn has_event(&self) -> bool {
        self.wake_flag.0.load(Relaxed)
            || (self.is_listening && self.port.has_event.load(Relaxed))
            || self.port.is_down() != self.has_reported_crash
            || self.watched.values().any(Watch::has_event)
    }
}

impl Platform for Simulated {
    type Stream = SimulatedStream;
    type Listener = Arc<Port>;
    type Instant = Duration;

    const SPIN: Duration = Duration::ZERO;
    const COMMAND_CLOCK: Option<fn() -> u64> = None;

    fn now_micros() -> u64 {
        fibers::clock()
    }

    fn instant() -> Duration {
        Duration::from_micros(fibers::now())
    }

    fn listen(&mut self, _: &Arc<Port>) -> io::Result<()> {
        self.is_listening = true;
        Ok(())
    }

    fn watch(&mut self, stream: &SimulatedStream, slot: usize) -> io::Result<()> {
        self.watched.insert(slot, stream.end.watch());
        Ok(())
    }

    fn forget(&mut self, stream: &SimulatedStream) {
        self.watched.retain(|_, watch| !watch.is_of(&stream.end));
    }

    /// Reports events in any order, and leaves some for a later call.
    fn poll(&mut self, timeout: Option<Duration>) -> impl Iterator<Item = Ready> {
        if timeout != Some(Duration::ZERO) {
            fibers::wait(timeout.unwrap_or(Duration::MAX), || self.has_event());
        }
        self.wake_flag.0.store(false, Relaxed);
        let mut events = Vec::new();
        if self.is_listening && self.port.has_event.swap(false, Relaxed) {
            events.push(Ready::Listener);
        }
        let is_down = self.port.is_down();
        let has_just_crashed = std::mem::replace(&mut self.has_reported_crash, is_down) != is_down;
        for (&slot, watch) in &self.watched {
            if has_just_crashed || (watch.has_event() && !one_in(4)) {
                let readiness = watch.take_event();
                let readiness = if is_down { HUNG_UP } else { readiness };
                events.push(Ready::Connection { slot, readiness });
            }
        }
        fibers::rng().shuffle(&mut events);
        events.into_iter()
    }
}

const HUNG_UP: Readiness = Readiness {
    is_readable: true,
    is_writable: true,
    has_hung_up: true,
};
