//! Work that is more than a request and its reply: messages to many subscribers, and new connections.

use std::io::{ErrorKind, Read, Write};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use indicatif::ProgressBar;
use mio::net::TcpStream;
use mio::{Events, Interest, Poll, Token};
use support::{Client, HANG_TIMEOUT, Server, encode_command};

use crate::fleet::{Fleet, each_server};
use crate::generator::Tally;
use crate::options::Options;
use crate::rounds::run_rounds;
use crate::statistics::Summary;
use crate::workload::{Placement, Target};

const PIPELINE: usize = 64;
/// Pipelines, or connections, in flight.
const BATCHES: usize = 4;
const CONNECTING: usize = 16;
const MESSAGE: [&str; 3] = ["PUBLISH", "channel", "a message of thirty-two bytes, .."];

pub struct CrowdCase {
    pub name: &'static str,
    /// With none, an operation is a connection that sends PING. Otherwise it is a delivery.
    subscribers: Option<usize>,
    pub target: Target,
}

#[rustfmt::skip]
pub const CASES: &[CrowdCase] = &[
    CrowdCase { name: "via-fan-out-1", subscribers: Some(1), target: Target::Rate(1.5) },
    CrowdCase { name: "via-fan-out-1000", subscribers: Some(1000), target: Target::Rate(1.5) },
    CrowdCase { name: "via-new-connections", subscribers: None, target: Target::Rate(1.0) },
];

impl CrowdCase {
    pub fn time(
        &self,
        fleet: &mut Fleet,
        options: &Options,
        progress: &ProgressBar,
    ) -> Result<Summary> {
        let servers = fleet.fresh(Placement::Pinned)?;
        let time = options.round_time();
        let Some(subscribers) = self.subscribers else {
            return run_rounds(&servers, time, options, progress, |server, time| {
                connect_for(&servers[server], time)
            });
        };
        let mut audiences = each_server(|server| Audience::gather(&servers[server], subscribers))?;
        run_rounds(&servers, time, options, progress, |server, time| {
            audiences[server].run(time)
        })
    }
}

/// Polls without sleeping, and keeps count of the time that nothing was ready.
struct Spinner {
    poll: Poll,
    events: Events,
    start: Instant,
    waited: Duration,
}

impl Spinner {
    fn new() -> Result<Self> {
        Ok(Self {
            poll: Poll::new()?,
            events: Events::with_capacity(1024),
            start: Instant::now(),
            waited: Duration::ZERO,
        })
    }

    fn ready(&mut self, duration: Duration) -> Result<Vec<usize>> {
        let before = self.start.elapsed();
        ensure!(before < duration + HANG_TIMEOUT, "it stopped replying");
        self.poll.poll(&mut self.events, Some(Duration::ZERO))?;
        if self.events.is_empty() {
            self.waited += self.start.elapsed() - before;
        }
        Ok(self.events.iter().map(|event| event.token().0).collect())
    }

    fn tally(&self, operations: usize) -> Tally {
        Tally::new(operations as u64, self.start.elapsed(), self.waited)
    }
}

/// The first socket is the publisher's.
struct Audience {
    sockets: Vec<TcpStream>,
    spinner: Spinner,
}

impl Audience {
    fn gather(server: &Server, subscribers: usize) -> Result<Self> {
        let spinner = Spinner::new()?;
        let open = |index| {
            let mut client = Client::connect(server.address())?;
            client.try_call(if index == 0 {
                &["PING"][..]
            } else {
                &["SUBSCRIBE", MESSAGE[1]]
            })?;
            client.stream().set_nonblocking(true)?;
            let mut stream = TcpStream::from_std(client.stream().try_clone()?);
            spinner
                .poll
                .registry()
                .register(&mut stream, Token(index), Interest::READABLE)?;
            Ok(stream)
        };
        Ok(Self {
            sockets: (0..=subscribers).map(open).collect::<Result<_>>()?,
            spinner,
        })
    }

    /// Every byte that is owed must come. `message` is as long as `PUBLISH`.
    fn run(&mut self, duration: Duration) -> Result<Tally> {
        let mut batch = Vec::new();
        let subscribers = self.sockets.len() - 1;
        (0..PIPELINE).for_each(|_| encode_command(&mut batch, &MESSAGE));
        let each = batch.len() * subscribers + PIPELINE * format!(":{subscribers}\r\n").len();
        let mut sent = 0;
        let mut received = 0;
        let mut buffer = vec![0; 1 << 16];
        self.spinner.start = Instant::now();
        self.spinner.waited = Duration::ZERO;
        while sent == 0 || received < sent * each || self.spinner.start.elapsed() < duration {
            while sent - received / each < BATCHES && self.spinner.start.elapsed() < duration {
                self.sockets[0].write_all(&batch)?;
                sent += 1;
            }
            for index in self.spinner.ready(duration)? {
                received += drain(&self.sockets[index], &mut buffer)?;
            }
        }
        ensure!(received == sent * each, "it sent more than was owed");
        Ok(self.spinner.tally(sent * PIPELINE * subscribers))
    }
}

/// Returns how many bytes had come.
fn drain(mut stream: &TcpStream, buffer: &mut [u8]) -> Result<usize> {
    let mut total = 0;
    loop {
        match stream.read(buffer) {
            Ok(0) => bail!("it closed a connection"),
            Ok(length) if length < buffer.len() => return Ok(total + length),
            Ok(length) => total += length,
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(total),
            Err(error) => return Err(error.into()),
        }
    }
}

/// Connections are reset, or closed ones would use up the ports.
fn connect_for(server: &Server, duration: Duration) -> Result<Tally> {
    let mut spinner = Spinner::new()?;
    let mut done = 0;
    let mut buffer = [0; 64];
    let open = |spinner: &Spinner, index| {
        let mut stream = std::net::TcpStream::connect(server.address())?;
        socket2::SockRef::from(&stream).set_linger(Some(Duration::ZERO))?;
        stream.write_all(b"PING\r\n")?;
        let mut stream = TcpStream::from_std(stream);
        spinner
            .poll
            .registry()
            .register(&mut stream, Token(index), Interest::READABLE)?;
        Ok(Some(stream))
    };
    let mut sockets: Vec<_> = (0..CONNECTING)
        .map(|index| open(&spinner, index))
        .collect::<Result<_>>()?;
    while sockets.iter().any(Option::is_some) {
        for index in spinner.ready(duration)? {
            let length = drain(
                &sockets[index].take().expect("only open ones are ready"),
                &mut buffer,
            )?;
            ensure!(
                buffer[..length] == *b"+PONG\r\n",
                "it replied {}",
                buffer[..length].escape_ascii()
            );
            done += 1;
            if spinner.start.elapsed() < duration {
                sockets[index] = open(&spinner, index)?;
            }
        }
    }
    Ok(spinner.tally(done))
}
