//! Sockets without a kernel, for the real worker loop. Their system calls are charged what they take on this
//! machine. Each client sends a pipeline, and the next one a fixed time after its last reply.

use std::collections::VecDeque;
use std::io::{self, IoSlice, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};
use std::task::Wake;
use std::time::{Duration, Instant};

use bytes::BytesMut;
use rustix::io::Errno;
use shardine::config::Config;
use shardine::runtime::worker::{
    Accept, Connection, Platform, Readiness, Ready, Stream, TurnObserver,
};
use shardine::state::ServerState;
use shardine::stats::WorkerStats;

use crate::time;

/// From a reply to the client's next request.
const ROUND_TRIP_NANOS: u64 = 50_000;
const POLL_NANOS: u64 = 300;
/// From waking a sleeping worker to its running.
const WAKING_NANOS: u64 = 5000;
const EPOCH_MICROS: u64 = 1_800_000_000_000_000;

/// What a read and a send of two kilobytes take on loopback, and what each further kilobyte adds to a send.
#[derive(Debug)]
pub struct SystemCalls {
    pub read_nanos: u64,
    send_nanos: u64,
    kilobyte_nanos: u64,
}

pub static SYSTEM_CALLS: LazyLock<SystemCalls> = LazyLock::new(|| {
    let (read_nanos, send_nanos) = time_exchange(2);
    SystemCalls {
        read_nanos,
        send_nanos,
        kilobyte_nanos: time_exchange(32).1.saturating_sub(send_nanos) / 30,
    }
});

/// The nanoseconds of a read, and of a send.
fn time_exchange(kilobytes: usize) -> (u64, u64) {
    const ROUNDS: u32 = 5000;
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut sender = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    sender.set_nodelay(true).unwrap();
    let mut receiver = listener.accept().unwrap().0;
    let mut bytes = vec![0; kilobytes * 1024];
    let (mut reading, mut sending) = (Duration::ZERO, Duration::ZERO);
    for _ in 0..ROUNDS {
        let start = Instant::now();
        sender.write_all(&bytes).unwrap();
        let sent = Instant::now();
        receiver.read_exact(&mut bytes).unwrap();
        sending += sent - start;
        reading += sent.elapsed();
    }
    (
        (reading / ROUNDS).as_nanos() as u64,
        (sending / ROUNDS).as_nanos() as u64,
    )
}

/// Nanoseconds on the worker's virtual clock, or on the real one.
pub fn now() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    time::now().unwrap_or_else(|| START.elapsed().as_nanos() as u64)
}

#[derive(Default)]
pub struct WakeFlag(AtomicBool);

impl Wake for WakeFlag {
    fn wake(self: Arc<Self>) {
        time::spend(SYSTEM_CALLS.read_nanos);
        self.0.store(true, Relaxed);
    }
}

pub struct Client {
    /// A replica has none.
    pipelines: Arc<[Vec<u8>]>,
    next: usize,
    slot: std::cell::Cell<usize>,
    awaits_replies: bool,
}

impl Client {
    pub fn new(pipelines: Arc<[Vec<u8>]>, first: usize) -> Self {
        Self {
            pipelines,
            next: first,
            slot: 0.into(),
            awaits_replies: false,
        }
    }
}

impl Stream for Client {
    fn receive(
        &mut self,
        buffer: &mut BytesMut,
        _: usize,
        _: &WorkerStats,
    ) -> Result<(usize, bool), Errno> {
        time::serve(SYSTEM_CALLS.read_nanos);
        if self.pipelines.is_empty() || std::mem::replace(&mut self.awaits_replies, true) {
            return Err(Errno::AGAIN);
        }
        self.next = (self.next + 1) % self.pipelines.len();
        buffer.extend_from_slice(&self.pipelines[self.next]);
        Ok((self.pipelines[self.next].len(), false))
    }

    fn send(&mut self, bytes: &[u8]) -> io::Result<usize> {
        assert!(!bytes.starts_with(b"-"), "{}", bytes.escape_ascii());
        let further_kilobytes = (bytes.len() as u64 / 1024).saturating_sub(2);
        time::serve(SYSTEM_CALLS.send_nanos + further_kilobytes * SYSTEM_CALLS.kilobyte_nanos);
        Ok(bytes.len())
    }

    fn send_pieces(&mut self, pieces: &mut [IoSlice]) -> io::Result<usize> {
        self.send(&pieces[0])
    }
}

pub struct NoListener;

impl Accept<Surroundings> for NoListener {
    fn is_wanted(&self, _: &Config) -> bool {
        false
    }

    fn accepts_per_step(&self, _: &Config) -> usize {
        0
    }

    fn accept(
        &self,
        _: &ServerState,
        _: &WorkerStats,
    ) -> io::Result<Option<Connection<Surroundings>>> {
        Err(io::ErrorKind::WouldBlock.into())
    }
}

/// One worker's surroundings.
pub struct Surroundings {
    pub wake_flag: Arc<WakeFlag>,
    /// Set to end a run on real threads, whose workers then sleep for good.
    pub is_over: Arc<AtomicBool>,
    /// When each client's next request arrives, in order, with the client's slot.
    pub arrivals: VecDeque<(u64, usize)>,
}

impl TurnObserver<Self> for Surroundings {
    fn after_write(&mut self, connection: &mut Connection<Self>) {
        let Connection {
            stream, session, ..
        } = connection;
        if session.is_starved()
            && !session.is_blocked()
            && std::mem::take(&mut stream.awaits_replies)
        {
            self.arrivals
                .push_back((now() + ROUND_TRIP_NANOS, stream.slot.get()));
        }
    }
}

impl Platform for Surroundings {
    type Stream = Client;
    type Listener = NoListener;
    type Instant = Duration;

    const SPIN: Duration = Duration::from_micros(50);
    const COMMAND_CLOCK: Option<fn() -> u64> = None;

    fn now_micros() -> u64 {
        EPOCH_MICROS + now() / 1000
    }

    fn instant() -> Duration {
        Duration::from_nanos(now())
    }

    fn listen(&mut self, _: &NoListener) -> io::Result<()> {
        Ok(())
    }

    fn watch(&mut self, stream: &Client, slot: usize) -> io::Result<()> {
        stream.slot.set(slot);
        self.arrivals.push_back((now(), slot));
        Ok(())
    }

    fn forget(&mut self, _: &Client) {}

    fn poll(&mut self, timeout: Option<Duration>) -> impl Iterator<Item = Ready> {
        while self.is_over.load(Relaxed) {
            std::thread::park();
        }
        time::spend(POLL_NANOS);
        time::catch_up();
        let end = timeout.map_or(u64::MAX, |timeout| now() + timeout.as_nanos() as u64);
        let end = end.min(self.arrivals.front().map_or(u64::MAX, |(at, _)| *at));
        while now() < end && !self.wake_flag.0.swap(false, Relaxed) && !self.is_over.load(Relaxed) {
            time::spend(WAKING_NANOS);
            time::catch_up();
        }
        let now = now();
        let arrived = self.arrivals.partition_point(|(at, _)| *at <= now);
        let readiness = Readiness {
            is_readable: true,
            is_writable: true,
            has_hung_up: false,
        };
        (self.arrivals.drain(..arrived)).map(move |(_, slot)| Ready::Connection { slot, readiness })
    }
}
