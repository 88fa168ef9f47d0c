//! A Sentinel's connections to others, all served by one readiness loop.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, ErrorKind};
use std::time::Duration;

use mio::net::TcpStream;
use mio::{Events, Interest, Poll, Token, Waker};

use crate::config::sentinel::Words;
use crate::resp::encode_request;
use crate::runtime::peer_socket::PeerSocket;
use crate::services::dial::Dialled;
use crate::state::sentinel::{Input, LinkId, Value};

/// No link has this id.
const WAKER: Token = Token(0);
/// The longest reply is INFO's, of a few kilobytes.
const MAX_REPLY_BYTES: usize = 1 << 20;
const MAX_READS_PER_ROUND: usize = 4;

pub struct Links {
    poll: Poll,
    events: Events,
    /// The value is `None` while the link is being dialled.
    links: HashMap<LinkId, Option<PeerSocket>>,
    unread: BTreeSet<LinkId>,
    unsent: BTreeSet<LinkId>,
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

    /// Takes over a dialled connection. Returns `None` if the link has been closed meanwhile.
    pub fn adopt(&mut self, id: LinkId, dialled: io::Result<Dialled>) -> Option<Input> {
        self.links.remove(&id)?;
        let connected = dialled.and_then(|stream| {
            let (socket, tls) = stream.into_parts();
            socket.set_nonblocking(true)?;
            let ip = socket.local_addr()?.ip();
            let mut socket = TcpStream::from_std(socket);
            let interest = Interest::READABLE | Interest::WRITABLE;
            let registry = self.poll.registry();
            registry.register(&mut socket, Token(id as usize), interest)?;
            let link = PeerSocket::new(socket, tls);
            self.links.insert(id, Some(link));
            Ok(Input::Connected(id, ip))
        });
        Some(connected.unwrap_or(Input::Closed(id)))
    }

    pub fn send(&mut self, id: LinkId, words: &Words) {
        if let Some(Some(link)) = self.links.get_mut(&id) {
            link.queue(encode_request(words.iter().map(Vec::as_slice)).into());
            self.unsent.insert(id);
        }
    }

    pub fn close(&mut self, id: LinkId) {
        self.links.remove(&id);
    }

    /// Waits up to `pause` for input, and reads it.
    pub fn wait(&mut self, pause: Duration, inputs: &mut Vec<Input>) {
        let pause = if self.unread.is_empty() {
            pause
        } else {
            Duration::ZERO
        };
        // Polling fails only when a signal interrupts it.
        _ = self.poll.poll(&mut self.events, Some(pause));
        for id in self.events.iter().map(|event| event.token().0 as LinkId) {
            self.unread.insert(id);
            self.unsent.insert(id);
        }
        for id in std::mem::take(&mut self.unread) {
            if let Some(Some(link)) = self.links.get_mut(&id) {
                match receive(link, |value| inputs.push(Input::Received(id, value))) {
                    Ok(true) => _ = self.unread.insert(id),
                    Ok(false) => {}
                    Err(_) => self.give_up(id, inputs),
                }
            }
        }
    }

    pub fn flush(&mut self, inputs: &mut Vec<Input>) {
        for id in std::mem::take(&mut self.unsent) {
            if let Some(Some(link)) = self.links.get_mut(&id)
                && link.flush().is_err()
            {
                self.give_up(id, inputs);
            }
        }
    }

    fn give_up(&mut self, id: LinkId, inputs: &mut Vec<Input>) {
        self.close(id);
        inputs.push(Input::Closed(id));
    }
}

/// Returns whether more input may be waiting.
fn receive(link: &mut PeerSocket, mut deliver: impl FnMut(Value)) -> io::Result<bool> {
    link.receive(MAX_READS_PER_ROUND, |input| {
        while let Some(value) = Value::take(input).or(Err(ErrorKind::InvalidData))? {
            deliver(value);
        }
        match input.len() {
            ..=MAX_REPLY_BYTES => Ok(()),
            _ => Err(ErrorKind::InvalidData.into()),
        }
    })
}
