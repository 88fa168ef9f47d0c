//! A worker's epoll instance.

use std::io;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::task::{Wake, Waker};
use std::time::Duration;

use mio::event::Event;
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use socket2::Socket;

const WAKEUP: Token = Token(usize::MAX);
const LISTENER: Token = Token(usize::MAX - 1);

pub enum Ready<'a> {
    Wakeup,
    Listener,
    /// With the connection's slot.
    Connection(usize, &'a Event),
}

struct PollWaker(mio::Waker);

impl Wake for PollWaker {
    fn wake(self: Arc<Self>) {
        self.0.wake().expect("an eventfd can be written");
    }
}

pub struct Poller {
    poll: Poll,
    events: Events,
    waker: Waker,
}

impl Poller {
    pub fn new() -> io::Result<Self> {
        let poll = Poll::new()?;
        Ok(Self {
            waker: Arc::new(PollWaker(mio::Waker::new(poll.registry(), WAKEUP)?)).into(),
            events: Events::with_capacity(1024),
            poll,
        })
    }

    pub fn waker(&self) -> Waker {
        self.waker.clone()
    }

    pub fn listen(&self, listener: &Socket) -> io::Result<()> {
        listener.set_nonblocking(true)?;
        self.register(listener, LISTENER, Interest::READABLE)
    }

    pub fn watch(&self, stream: &Socket, slot: usize) -> io::Result<()> {
        self.register(stream, Token(slot), Interest::READABLE | Interest::WRITABLE)
    }

    pub fn forget(&self, stream: &Socket) {
        self.poll
            .registry()
            .deregister(&mut SourceFd(&stream.as_raw_fd()))
            .expect("the socket was registered");
    }

    fn register(&self, socket: &Socket, token: Token, interest: Interest) -> io::Result<()> {
        let source = &mut SourceFd(&socket.as_raw_fd());
        self.poll.registry().register(source, token, interest)
    }

    #[inline]
    pub fn poll(&mut self, timeout: Option<Duration>) -> impl Iterator<Item = Ready<'_>> {
        if let Err(error) = self.poll.poll(&mut self.events, timeout) {
            assert_eq!(
                error.kind(),
                io::ErrorKind::Interrupted,
                "epoll failed: {error}"
            );
        }
        self.events.iter().map(|event| match event.token() {
            WAKEUP => Ready::Wakeup,
            LISTENER => Ready::Listener,
            Token(slot) => Ready::Connection(slot, event),
        })
    }
}
