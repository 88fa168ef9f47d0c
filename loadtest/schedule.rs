//! Clients that send on a fixed schedule, whether or not they have been answered. A wait counts from
//! when its request was due, so a stall counts in full.

use std::io::{ErrorKind, Read};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use mio::net::TcpStream;
use mio::{Events, Interest, Poll, Token};
use support::{HANG_TIMEOUT, Server};

use crate::endpoint::Endpoint;
use crate::generator::write_some;
use crate::scanner::Scanner;
use crate::template::{Draws, Template};
use crate::workload::Workload;

struct Line {
    stream: TcpStream,
    scanner: Scanner,
    answered: u32,
    /// What the socket has had no room for.
    unsent: Vec<u8>,
}

/// Requests are dealt round the connections.
pub struct Schedule {
    lines: Vec<Line>,
    poll: Poll,
    events: Events,
    template: Template,
    draws: Draws,
    interval: Duration,
    sent: u32,
    waits: Vec<Duration>,
    pub start: Instant,
}

/// Shortest first.
#[derive(Default)]
pub struct Waits(Vec<Duration>);

impl Waits {
    pub fn millis_at(&self, percent: f64) -> f64 {
        1e3 * self.0[((self.0.len() - 1) as f64 * percent / 100.0) as usize].as_secs_f64()
    }
}

impl Schedule {
    pub fn connect(
        server: &Server,
        workload: &Workload,
        per_second: f64,
        seed: u64,
    ) -> Result<Self> {
        let (commands, expected): (Vec<_>, Vec<_>) = workload.operation.iter().copied().unzip();
        let poll = Poll::new()?;
        let open = |index| {
            let stream = Endpoint::plain(server).open()?;
            stream.set_nonblocking(true)?;
            let mut stream = TcpStream::from_std(stream);
            poll.registry()
                .register(&mut stream, Token(index), Interest::READABLE)?;
            Ok(Line {
                stream,
                scanner: Scanner::new(&expected),
                answered: 0,
                unsent: Vec::new(),
            })
        };
        Ok(Self {
            lines: (0..workload.connections).map(open).collect::<Result<_>>()?,
            poll,
            events: Events::with_capacity(workload.connections),
            template: Template::of(commands, &workload.dataset)?,
            draws: Draws::new(workload, seed)?,
            interval: Duration::from_secs_f64(1.0 / per_second),
            sent: 0,
            waits: Vec::with_capacity(1 << 20),
            start: Instant::now(),
        })
    }

    /// Sends what is due, and takes the replies that have come.
    pub fn keep(&mut self) -> Result<()> {
        let now = self.start.elapsed();
        let lines = self.lines.len();
        while self.interval * self.sent <= now {
            let line = &mut self.lines[self.sent as usize % lines];
            line.unsent
                .extend(self.template.render(|axis| self.draws.next(axis, 0)));
            line.flush()?;
            self.sent += 1;
        }
        self.receive()
    }

    pub fn keep_until(&mut self, end: Duration) -> Result<()> {
        while self.start.elapsed() < end {
            self.keep()?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Waits> {
        while self.waits.len() < self.sent as usize {
            ensure!(
                self.start.elapsed() < self.interval * self.sent + HANG_TIMEOUT,
                "it stopped replying"
            );
            self.lines.iter_mut().try_for_each(Line::flush)?;
            self.receive()?;
        }
        self.waits.sort();
        Ok(Waits(self.waits))
    }

    fn receive(&mut self) -> Result<()> {
        self.poll.poll(&mut self.events, Some(Duration::ZERO))?;
        let mut buffer = [0; 4096];
        let lines = self.lines.len() as u32;
        for Token(index) in self.events.iter().map(|event| event.token()) {
            let line = &mut self.lines[index];
            loop {
                let length = match line.stream.read(&mut buffer) {
                    Ok(0) => bail!("it closed a connection"),
                    Err(error) if error.kind() == ErrorKind::WouldBlock => 0,
                    outcome => outcome?,
                };
                let now = self.start.elapsed();
                for _ in 0..line.scanner.feed(&buffer[..length])? {
                    let due = self.interval * (line.answered * lines + index as u32);
                    self.waits.push(now.saturating_sub(due));
                    line.answered += 1;
                }
                if length < buffer.len() {
                    break;
                }
            }
        }
        Ok(())
    }
}

impl Line {
    fn flush(&mut self) -> Result<()> {
        if !self.unsent.is_empty() {
            let sent = write_some(&self.stream, &self.unsent)?;
            self.unsent.drain(..sent);
        }
        Ok(())
    }
}
