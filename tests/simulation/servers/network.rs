//! Connections in memory. They deliver in pieces of any size, fill up, stall and break.

use std::collections::{HashMap, VecDeque};
use std::io::{self, ErrorKind, Read, Write};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use shardine::config::{Config, Primary};
use shardine::services::dial::{Line, Network};
use shardine::state::clients::Endpoints;

use super::crew::Door;
use super::fibers::{self, below, pick};

#[derive(Default)]
struct Pipe {
    /// What is on its way to each end.
    bytes: [VecDeque<u8>; 2],
    is_closed: bool,
    is_stalled: bool,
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
        let pipe = self.pipe();
        !pipe.is_stalled && (pipe.is_closed || !pipe.bytes[self.side].is_empty())
    }

    pub fn is_writable(&self) -> bool {
        self.pipe().bytes[1 - self.side].len() < self.window
    }

    /// Some of what has come. From an end that is readable, nothing means that it is closed.
    pub fn take(&self, most: usize) -> Vec<u8> {
        let bytes = &mut self.pipe().bytes[self.side];
        let most = most.min(pick([3, 40, 5000, usize::MAX, usize::MAX]));
        bytes.drain(..bytes.len().min(1 + below(most))).collect()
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
        len
    }
}

impl Drop for End {
    fn drop(&mut self) {
        self.pipe().is_closed = true;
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
    doors: HashMap<u16, Door>,
    links: Vec<Arc<Mutex<Pipe>>>,
    is_parted: bool,
}

/// What lies between the servers.
#[derive(Default)]
pub struct Switchboard(Mutex<Wiring>);

impl Switchboard {
    pub fn listen(&self, port: u16, door: Door) {
        self.0.lock().unwrap().doors.insert(port, door);
    }

    pub fn stop_listening(&self, port: u16) {
        self.0.lock().unwrap().doors.remove(&port);
    }

    /// While they are parted, no link delivers anything, not even its own end.
    pub fn part(&self, is_parted: bool) {
        let mut wiring = self.0.lock().unwrap();
        wiring.is_parted = is_parted;
        wiring
            .links
            .iter()
            .for_each(|link| link.lock().unwrap().is_stalled = is_parted);
    }

    /// Breaks every link, at any byte of what is on its way.
    pub fn cut(&self) {
        for link in self.0.lock().unwrap().links.drain(..) {
            let mut pipe = link.lock().unwrap();
            pipe.is_closed = true;
            pipe.is_stalled = false;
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
        let door = wiring
            .doors
            .get(&primary.port)
            .filter(|_| !wiring.is_parted);
        let door = door.cloned().ok_or(ErrorKind::ConnectionRefused)?;
        let (own, theirs) = End::pair(pick([200, 4096, 1 << 20]));
        wiring.links.push(Arc::clone(&own.pipe));
        drop(wiring);
        door.admit(theirs, None);
        Ok((Box::new(Blocking(own, poll)), Endpoints::none()))
    }
}
