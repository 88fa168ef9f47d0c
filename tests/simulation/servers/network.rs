//! Connections in memory. They deliver in pieces of any size, fill up, stall and break.

use std::collections::{HashMap, VecDeque};
use std::io::{self, ErrorKind, Read, Write};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use shardine::config::{Config, Primary};
use shardine::runtime::worker::Readiness;
use shardine::services::dial::{Line, Network};
use shardine::state::clients::Endpoints;

use super::fibers::{self, below, pick};
use super::platform::Port;

#[derive(Default)]
struct Pipe {
    /// What is on its way to each end.
    bytes: [VecDeque<u8>; 2],
    is_closed: bool,
    is_stalled: bool,
    /// For each end, whether something has changed since a poller last reported on it.
    has_event: [bool; 2],
}

impl Pipe {
    fn is_readable(&self, side: usize) -> bool {
        !self.is_stalled && (self.is_closed || !self.bytes[side].is_empty())
    }

    fn is_writable(&self, side: usize, window: usize) -> bool {
        self.is_closed || self.bytes[1 - side].len() < window
    }

    fn has_hung_up(&self) -> bool {
        self.is_closed && !self.is_stalled
    }
}

/// A poller's view of one end.
pub struct Watch {
    pipe: Arc<Mutex<Pipe>>,
    side: usize,
    window: usize,
}

impl Watch {
    pub fn is_of(&self, end: &End) -> bool {
        Arc::ptr_eq(&self.pipe, &end.pipe)
    }

    pub fn has_event(&self) -> bool {
        self.pipe.lock().unwrap().has_event[self.side]
    }

    pub fn take_event(&self) -> Readiness {
        let mut pipe = self.pipe.lock().unwrap();
        pipe.has_event[self.side] = false;
        Readiness {
            is_readable: pipe.is_readable(self.side),
            is_writable: pipe.is_writable(self.side, self.window),
            has_hung_up: pipe.has_hung_up(),
        }
    }
}

/// Dropping it closes the connection, after what it has sent.
pub struct End {
    pipe: Arc<Mutex<Pipe>>,
    side: usize,
    /// The most that it may have on the way.
    window: usize,
}

impl End {
    /// The client's end and the server's.
    pub fn pair(servers_window: usize) -> (Self, Self) {
        let pipe = Arc::default();
        let end = |side, window| Self {
            pipe: Arc::clone(&pipe),
            side,
            window,
        };
        (end(0, usize::MAX), end(1, servers_window))
    }

    fn pipe(&self) -> MutexGuard<'_, Pipe> {
        self.pipe.lock().unwrap()
    }

    pub fn is_readable(&self) -> bool {
        self.pipe().is_readable(self.side)
    }

    pub fn has_hung_up(&self) -> bool {
        self.pipe().has_hung_up()
    }

    /// Like epoll, a new watch first reports the present state.
    pub fn watch(&self) -> Watch {
        self.pipe().has_event[self.side] = true;
        Watch {
            pipe: Arc::clone(&self.pipe),
            side: self.side,
            window: self.window,
        }
    }

    pub fn is_writable(&self) -> bool {
        self.pipe().is_writable(self.side, self.window)
    }

    /// Some of what has come. From an end that is readable, nothing means that it is closed.
    pub fn take(&self, most: usize) -> Vec<u8> {
        let pipe = &mut *self.pipe();
        let bytes = &mut pipe.bytes[self.side];
        let most = most.min(pick([3, 40, 5000, usize::MAX, usize::MAX]));
        let taken = bytes.drain(..bytes.len().min(1 + below(most))).collect();
        // The rest counts as arriving later, and the sender may now have space.
        pipe.has_event[self.side] |= !bytes.is_empty();
        pipe.has_event[1 - self.side] = true;
        taken
    }

    /// Says how many of the bytes it took.
    pub fn put(&self, bytes: &[u8]) -> usize {
        let mut pipe = self.pipe();
        if pipe.is_closed {
            return bytes.len();
        }
        let queue = &mut pipe.bytes[1 - self.side];
        let len = bytes.len().min(self.window - queue.len());
        queue.extend(&bytes[..len]);
        pipe.has_event[1 - self.side] = true;
        len
    }
}

impl Drop for End {
    fn drop(&mut self) {
        let mut pipe = self.pipe();
        pipe.is_closed = true;
        pipe.has_event[1 - self.side] = true;
    }
}

/// A replica's end, whose reads wait for so long.
struct Blocking(End, Duration);

impl Read for Blocking {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        fibers::wait(self.1, || self.0.is_readable());
        match self.0.is_readable() {
            true => (&self.0.take(out.len())[..]).read(out),
            false => Err(ErrorKind::WouldBlock.into()),
        }
    }
}

impl Write for Blocking {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Ok(self.0.put(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[derive(Default)]
struct Wiring {
    listeners: HashMap<u16, Arc<Port>>,
    links: Vec<Arc<Mutex<Pipe>>>,
    is_parted: bool,
}

/// What lies between the servers.
#[derive(Default)]
pub struct Switchboard(Mutex<Wiring>);

impl Switchboard {
    pub fn listen(&self, port: u16, listener: Arc<Port>) {
        self.0.lock().unwrap().listeners.insert(port, listener);
    }

    pub fn stop_listening(&self, port: u16) {
        self.0.lock().unwrap().listeners.remove(&port);
    }

    /// While they are parted, no link delivers anything, not even its own end.
    pub fn part(&self, is_parted: bool) {
        let mut wiring = self.0.lock().unwrap();
        wiring.is_parted = is_parted;
        for link in &wiring.links {
            let mut pipe = link.lock().unwrap();
            pipe.is_stalled = is_parted;
            pipe.has_event = [true; 2];
        }
    }

    /// Breaks every link, at any byte of what is on its way.
    pub fn cut(&self) {
        for link in self.0.lock().unwrap().links.drain(..) {
            let mut pipe = link.lock().unwrap();
            pipe.is_closed = true;
            pipe.is_stalled = false;
            pipe.has_event = [true; 2];
            pipe.bytes
                .iter_mut()
                .for_each(|bytes| bytes.truncate(below(bytes.len() + 1)));
        }
    }
}

impl Network for Switchboard {
    fn call(
        &self,
        _: &Config,
        primary: &Primary,
        poll: Duration,
    ) -> io::Result<(Box<dyn Line>, Endpoints)> {
        let mut wiring = self.0.lock().unwrap();
        let listener = wiring
            .listeners
            .get(&primary.port)
            .filter(|_| !wiring.is_parted);
        let listener = listener.cloned().ok_or(ErrorKind::ConnectionRefused)?;
        let (own, theirs) = End::pair(pick([200, 4096, 1 << 20]));
        wiring.links.push(Arc::clone(&own.pipe));
        drop(wiring);
        listener.connect(theirs, None);
        Ok((Box::new(Blocking(own, poll)), Endpoints::none()))
    }
}
