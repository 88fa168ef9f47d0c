//! The server's [`Platform`]: an epoll instance for each worker, real sockets and the system's clocks.

use std::io;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::task::{Wake, Waker};
use std::time::{Duration, Instant};

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use socket2::Socket;

use super::platform::{Platform, Readiness, Ready, TurnObserver};
use crate::runtime::clock;
use crate::runtime::listener::Listener;
use crate::runtime::stream::ClientStream;

const WAKEUP: Token = Token(usize::MAX);
const LISTENER: Token = Token(usize::MAX - 1);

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

    fn register(&self, socket: &Socket, token: Token, interest: Interest) -> io::Result<()> {
        let source = &mut SourceFd(&socket.as_raw_fd());
        self.poll.registry().register(source, token, interest)
    }
}

impl TurnObserver<Self> for Poller {}

impl Platform for Poller {
    type Stream = ClientStream;
    type Listener = Listener;
    type Instant = Instant;

    /// A client that answers within this time is spared the cost of waking a thread.
    const SPIN: Duration = Duration::from_micros(50);
    const COMMAND_CLOCK: Option<fn() -> u64> = Some(clock::now_micros);

    #[inline]
    fn now_micros() -> u64 {
        clock::now_micros()
    }

    #[inline]
    fn instant() -> Instant {
        Instant::now()
    }

    fn listen(&mut self, listener: &Listener) -> io::Result<()> {
        listener.socket.set_nonblocking(true)?;
        self.register(&listener.socket, LISTENER, Interest::READABLE)
    }

    fn watch(&mut self, stream: &ClientStream, slot: usize) -> io::Result<()> {
        self.register(
            stream.socket(),
            Token(slot),
            Interest::READABLE | Interest::WRITABLE,
        )
    }

    fn forget(&mut self, stream: &ClientStream) {
        self.poll
            .registry()
            .deregister(&mut SourceFd(&stream.socket().as_raw_fd()))
            .expect("the socket was registered");
    }

    #[inline]
    fn poll(&mut self, timeout: Option<Duration>) -> impl Iterator<Item = Ready> {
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
            Token(slot) => Ready::Connection {
                slot,
                readiness: Readiness {
                    is_readable: event.is_readable(),
                    is_writable: event.is_writable() || event.is_write_closed(),
                    has_hung_up: event.is_read_closed() || event.is_error(),
                },
            },
        })
    }
}
