//! A Sentinel's connections to others, all served by one readiness loop.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsRawFd;
use std::time::Duration;

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token, Waker};

use crate::config::sentinel::Words;
use crate::resp::encode_request;
use crate::services::dial::Dialled;
use crate::state::sentinel::{Input, LinkId, Value};

/// No link has this id.
const WAKER: Token = Token(0);
/// The longest reply is INFO's, of a few kilobytes.
const MAX_REPLY_BYTES: usize = 1 << 20;
/// What one link may give in a round, so that a flood on it starves no other.
const SHARE_BYTES: u64 = 64 << 10;

pub struct Links {
    poll: Poll,
    events: Events,
    /// Nothing for one that is being dialled.
    links: HashMap<LinkId, Option<Link>>,
    unread: BTreeSet<LinkId>,
    unsent: BTreeSet<LinkId>,
}

struct Link {
    stream: Dialled,
    input: Vec<u8>,
    output: Vec<u8>,
}

impl Links {
    pub fn new() -> io::Result<(Self, Waker)> {
        let poll = Poll::new()?;
        let waker = Waker::new(poll.registry(), WAKER)?;
        let links = Self {
            poll,
            events: Events::with_capacity(256),
            links: HashMap::new(),
            unread: BTreeSet::new(),
            unsent: BTreeSet::new(),
        };
        Ok((links, waker))
    }

    pub fn expect(&mut self, id: LinkId) {
        self.links.insert(id, None);
    }

    /// Gives nothing if the link has been closed meanwhile.
    pub fn adopt(&mut self, id: LinkId, dialled: io::Result<Dialled>) -> Option<Input> {
        self.links.remove(&id)?;
        let connected = dialled.and_then(|stream| {
            let socket = stream.socket();
            socket.set_nonblocking(true)?;
            let ip = socket.local_addr()?.ip();
            let source = &mut SourceFd(&socket.as_raw_fd());
            let interest = Interest::READABLE | Interest::WRITABLE;
            self.poll
                .registry()
                .register(source, Token(id as usize), interest)?;
            let (input, output) = Default::default();
            self.links.insert(
                id,
                Some(Link {
                    stream,
                    input,
                    output,
                }),
            );
            Ok(Input::Connected(id, ip))
        });
        Some(connected.unwrap_or(Input::Closed(id)))
    }

    pub fn send(&mut self, id: LinkId, words: &Words) {
        if let Some(Some(link)) = self.links.get_mut(&id) {
            link.output
                .extend(encode_request(words.iter().map(Vec::as_slice)));
            self.unsent.insert(id);
        }
    }

    pub fn close(&mut self, id: LinkId) {
        self.links.remove(&id);
    }

    /// Reads what has come, or comes within `pause`.
    pub fn wait(&mut self, pause: Duration, inputs: &mut Vec<Input>) {
        let pause = if self.unread.is_empty() {
            pause
        } else {
            Duration::ZERO
        };
        // It fails only when a signal interrupts it.
        _ = self.poll.poll(&mut self.events, Some(pause));
        for id in self.events.iter().map(|event| event.token().0 as LinkId) {
            self.unread.insert(id);
            self.unsent.insert(id);
        }
        for id in std::mem::take(&mut self.unread) {
            if let Some(Some(link)) = self.links.get_mut(&id) {
                match link.read(|value| inputs.push(Input::Received(id, value))) {
                    Ok(()) => _ = self.unread.insert(id),
                    Err(error) => self.give_up(id, &error, inputs),
                }
            }
        }
    }

    pub fn flush(&mut self, inputs: &mut Vec<Input>) {
        for id in std::mem::take(&mut self.unsent) {
            if let Some(Some(link)) = self.links.get_mut(&id)
                && let Err(error) = link.write()
            {
                self.give_up(id, &error, inputs);
            }
        }
    }

    /// Closes the link, unless the error only means that it is not ready.
    fn give_up(&mut self, id: LinkId, error: &io::Error, inputs: &mut Vec<Input>) {
        if error.kind() != ErrorKind::WouldBlock {
            self.close(id);
            inputs.push(Input::Closed(id));
        }
    }
}

impl Link {
    /// Succeeds if it has had its share, and there may be more.
    fn read(&mut self, mut deliver: impl FnMut(Value)) -> io::Result<()> {
        let outcome = (&mut self.stream)
            .take(SHARE_BYTES)
            .read_to_end(&mut self.input);
        let mut rest = &self.input[..];
        while let Some(value) = Value::take(&mut rest).or(Err(ErrorKind::InvalidData))? {
            deliver(value);
        }
        self.input.drain(..self.input.len() - rest.len());
        if self.input.len() > MAX_REPLY_BYTES {
            return Err(ErrorKind::InvalidData.into());
        }
        match outcome? as u64 {
            SHARE_BYTES => Ok(()),
            _ => Err(ErrorKind::UnexpectedEof.into()),
        }
    }

    fn write(&mut self) -> io::Result<()> {
        while !self.output.is_empty() {
            match self.stream.write(&self.output)? {
                0 => return Err(ErrorKind::WriteZero.into()),
                sent => _ = self.output.drain(..sent),
            }
        }
        self.stream.flush()
    }
}
