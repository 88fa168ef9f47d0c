//! The load generator: one thread, and one send and one receive per pipeline. All connections share
//! one request buffer and one reply buffer, which therefore stay in the cache.

use std::io::{ErrorKind, Read, Write};
use std::net::SocketAddr;
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use mio::net::TcpStream;
use mio::{Events, Interest, Poll, Registry, Token};
use support::{Client, HANG_TIMEOUT};

use crate::endpoint::{Cipher, Endpoint};
use crate::scanner::{Expect, Scanner};
use crate::template::{Axis, Draws, Template};
use crate::workload::{Dataset, Workload};

const REPLY_BUFFER: usize = 256 * 1024;
const FILL_BATCH: usize = 16 * 1024;

/// What the generator does when no reply is ready.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Waiting {
    /// Asks again at once, so that neither side pays for waking the client.
    Spin,
    /// Sleeps in the kernel, like an ordinary client.
    Block,
}

/// The work of one round.
pub struct Tally {
    pub operations: u64,
    pub ops_per_second: f64,
    /// The share of the time that the client spent working instead of waiting.
    pub client_busy: f64,
    /// The longest that a pipeline went unanswered, if the client tells.
    pub longest_wait: Option<Duration>,
}

pub struct Generator {
    poll: Poll,
    waiting: Waiting,
    connections: Vec<Connection>,
    requests: Requests,
    reply_buffer: Vec<u8>,
}

/// The endless supply of pipelines.
struct Requests {
    template: Template,
    depth: usize,
    draws: Draws,
}

impl Requests {
    fn next_pipeline(&mut self, connection: Token) -> &[u8] {
        self.template
            .render(|axis| self.draws.next(axis, connection.0 as u32))
    }
}

impl Tally {
    pub fn new(operations: u64, elapsed: Duration, waited: Duration) -> Self {
        Self {
            operations,
            ops_per_second: operations as f64 / elapsed.as_secs_f64(),
            client_busy: 1.0 - waited.div_duration_f64(elapsed),
            longest_wait: None,
        }
    }
}

impl Generator {
    pub fn connect(
        endpoint: &Endpoint,
        workload: &Workload,
        waiting: Waiting,
        seed: u64,
    ) -> Result<Self> {
        let (commands, expected): (Vec<_>, Vec<_>) = workload.operation.iter().copied().unzip();
        let template = Template::of(commands, &workload.dataset)?;
        let poll = Poll::new()?;
        let connections = (0..workload.connections)
            .map(|index| Connection::open(endpoint, poll.registry(), Token(index), &expected))
            .collect::<Result<_>>()?;
        Ok(Self {
            poll,
            waiting,
            connections,
            requests: Requests {
                template: template.repeated(workload.pipeline),
                depth: workload.pipeline,
                draws: Draws::new(workload, seed)?,
            },
            reply_buffer: vec![0; REPLY_BUFFER],
        })
    }

    /// Keeps every connection loaded for `duration`, then collects the replies still owed.
    pub fn run(&mut self, duration: Duration) -> Result<Tally> {
        let timeout = match self.waiting {
            Waiting::Spin => Duration::ZERO,
            Waiting::Block => HANG_TIMEOUT,
        };
        let mut events = Events::with_capacity(self.connections.len());
        let start = Instant::now();
        for connection in &mut self.connections {
            connection.sent_at = start.elapsed();
            connection.send(&mut self.requests, self.poll.registry())?;
        }
        let mut in_flight = self.connections.len();
        let mut operations = 0;
        let mut waited = Duration::ZERO;
        let mut longest_wait = Duration::ZERO;

        while in_flight > 0 {
            let before_poll = start.elapsed();
            ensure!(before_poll < duration + HANG_TIMEOUT, "it stopped replying");
            match self.poll.poll(&mut events, Some(timeout)) {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                outcome => outcome?,
            }
            if events.is_empty() || self.waiting == Waiting::Block {
                waited += start.elapsed() - before_poll;
            }
            for event in &events {
                let connection = &mut self.connections[event.token().0];
                if event.is_writable() {
                    connection.send_backlog(self.poll.registry())?;
                }
                if !connection.receive(&mut self.reply_buffer)? {
                    continue;
                }
                operations += self.requests.depth as u64;
                let sent_at = std::mem::replace(&mut connection.sent_at, before_poll);
                longest_wait = longest_wait.max(before_poll - sent_at);
                if before_poll < duration {
                    connection.send(&mut self.requests, self.poll.registry())?;
                } else {
                    in_flight -= 1;
                }
            }
        }

        Ok(Tally {
            // The clock is read before each poll, which is near enough only if polls never sleep.
            longest_wait: (self.waiting == Waiting::Spin).then_some(longest_wait),
            ..Tally::new(operations, start.elapsed(), waited)
        })
    }
}

struct Connection {
    stream: TcpStream,
    cipher: Option<Box<Cipher>>,
    token: Token,
    scanner: Scanner,
    operations_owed: usize,
    /// When the pipeline in flight left, from the start of the run.
    sent_at: Duration,
    /// The end of a pipeline that the socket had no room for, and how much of that has gone since.
    backlog: Vec<u8>,
    backlog_sent: usize,
}

impl Connection {
    fn open(
        endpoint: &Endpoint,
        registry: &Registry,
        token: Token,
        expected: &[Expect],
    ) -> Result<Self> {
        let mut stream = endpoint.open()?;
        let agree = |config| Cipher::agree(config, &mut stream).map(Box::new);
        let cipher = endpoint.tls.as_ref().map(agree).transpose()?;
        stream.set_nonblocking(true)?;
        let mut stream = TcpStream::from_std(stream);
        registry.register(&mut stream, token, Interest::READABLE)?;
        Ok(Self {
            stream,
            cipher,
            token,
            scanner: Scanner::new(expected),
            operations_owed: 0,
            sent_at: Duration::ZERO,
            backlog: Vec::new(),
            backlog_sent: 0,
        })
    }

    fn send(&mut self, requests: &mut Requests, registry: &Registry) -> Result<()> {
        self.operations_owed = requests.depth;
        let mut pipeline = requests.next_pipeline(self.token);
        if let Some(cipher) = &mut self.cipher {
            pipeline = cipher.seal(pipeline)?;
        }
        let sent = write_some(&self.stream, pipeline)?;
        if sent < pipeline.len() {
            pipeline[sent..].clone_into(&mut self.backlog);
            self.backlog_sent = 0;
            let both = Interest::READABLE | Interest::WRITABLE;
            registry.reregister(&mut self.stream, self.token, both)?;
        }
        Ok(())
    }

    fn send_backlog(&mut self, registry: &Registry) -> Result<()> {
        self.backlog_sent += write_some(&self.stream, &self.backlog[self.backlog_sent..])?;
        if self.backlog_sent == self.backlog.len() {
            registry.reregister(&mut self.stream, self.token, Interest::READABLE)?;
        }
        Ok(())
    }

    /// Reads what has arrived, and says whether that completed the pipeline.
    fn receive(&mut self, buffer: &mut [u8]) -> Result<bool> {
        loop {
            let length = match self.stream.read(buffer) {
                Ok(0) => bail!("it closed a connection"),
                Ok(length) => length,
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(false),
                Err(error) => return Err(error.into()),
            };
            let completed = match &mut self.cipher {
                Some(cipher) => cipher.open(&buffer[..length], |plain| self.scanner.feed(plain))?,
                None => self.scanner.feed(&buffer[..length])?,
            };
            let owed = self.operations_owed.checked_sub(completed);
            self.operations_owed = owed.context("it sent more replies than were asked for")?;
            if completed > 0 && self.operations_owed == 0 {
                return Ok(true);
            }
            // A short read emptied the socket, so the next bytes will raise a new event.
            if length < buffer.len() {
                return Ok(false);
            }
        }
    }
}

pub fn write_some(mut stream: &TcpStream, bytes: &[u8]) -> Result<usize> {
    match stream.write(bytes) {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(0),
        outcome => Ok(outcome?),
    }
}

/// Writes a data set.
pub fn fill(address: SocketAddr, dataset: &Dataset) -> Result<()> {
    let once = |commands: &'static [&'static str]| commands.iter().map(|command| (*command, 1));
    let start = once(dataset.start).chain([(dataset.fill, dataset.members)]);
    for (command, members) in start.chain(once(dataset.finish)) {
        let template = Template::of([command], dataset)?;
        let members_of = |key| (0..members).map(move |member| (key, member));
        send_each(
            address,
            template,
            Expect::Any,
            (0..dataset.keys).flat_map(members_of),
        )?;
    }
    Ok(())
}

/// Writes these keys of a data set of strings.
pub fn fill_keys(address: SocketAddr, dataset: &Dataset, keys: Range<u32>) -> Result<()> {
    let template = Template::of([dataset.fill], dataset)?;
    send_each(address, template, Expect::Status, keys.map(|key| (key, 0)))
}

/// Sends a command for each of these keys, every one of which it must find.
pub fn apply(address: SocketAddr, command: &str, keys: impl Iterator<Item = u32>) -> Result<()> {
    let template = Template::parse([command], 0)?;
    send_each(
        address,
        template,
        Expect::Positive,
        keys.map(|key| (key, 0)),
    )
}

/// Batches are small, so that the server's buffers add little to its memory.
fn send_each(
    address: SocketAddr,
    mut template: Template,
    expect: Expect,
    items: impl Iterator<Item = (u32, u32)>,
) -> Result<()> {
    let mut scanner = Scanner::new(&[expect]);
    let client = Client::connect(address)?;
    let mut stream = client.stream();
    let mut items = items.peekable();
    let mut batch = Vec::new();
    let mut replies = vec![0; REPLY_BUFFER];

    while items.peek().is_some() {
        let mut owed = 0;
        batch.clear();
        while batch.len() < FILL_BATCH
            && let Some((key, member)) = items.next()
        {
            batch.extend_from_slice(template.render(|axis| match axis {
                Axis::Key => key,
                Axis::Member | Axis::Serial => member,
            }));
            owed += 1;
        }
        stream.write_all(&batch)?;
        let mut answered = 0;
        while answered < owed {
            let length = stream.read(&mut replies)?;
            ensure!(length > 0, "it closed the connection");
            answered += scanner.feed(&replies[..length])?;
        }
    }
    Ok(())
}
