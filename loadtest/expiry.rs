//! A million keys that expire in the same millisecond: how long they take to go, and how long
//! another client waits meanwhile.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, bail, ensure};
use indicatif::ProgressBar;

use crate::cases::{MASS_EXPIRY_LATENCY_LIMIT, MASS_EXPIRY_TIME_LIMIT, STRINGS};
use crate::control::Control;
use crate::fleet::Fleet;
use crate::generator::{apply, fill};
use crate::options::Options;
use crate::report::Cost;
use crate::rounds::shuffled;
use crate::scanner::{Expect, Scanner};
use crate::support::{PATIENCE, Server, Value};
use crate::workload::{Dataset, Limit, Placement};

/// The other client sends a GET this often, whether or not the last was answered.
const REQUEST_INTERVAL: Duration = Duration::from_micros(100);
const COUNT_INTERVAL: Duration = Duration::from_millis(2);

#[derive(Default)]
struct Expiry {
    elapsed: Duration,
    /// The other client's, shortest first.
    waits: Vec<Duration>,
}

pub fn measure(fleet: &mut Fleet, options: &Options, progress: &ProgressBar) -> Result<Vec<Cost>> {
    let dataset = options.resize(STRINGS);
    let servers = fleet.fresh(Placement::Pinned)?;
    let rounds = shuffled(options.long_rounds(), options, progress, |server| {
        expire_all(&servers[server], &dataset)
    })?;
    let seconds = |expiry: &Expiry| expiry.elapsed.as_secs_f64();
    let wait_at = |percent: usize| {
        move |Expiry { waits, .. }: &Expiry| {
            1e3 * waits[(waits.len() - 1) * percent / 100].as_secs_f64()
        }
    };
    let unit = format!("s until {} keys are gone", dataset.keys);
    Ok(vec![
        Cost::of_rounds(unit, &rounds, seconds, MASS_EXPIRY_TIME_LIMIT),
        Cost::of_rounds(
            "ms, p99 of GETs meanwhile",
            &rounds,
            wait_at(99),
            MASS_EXPIRY_LATENCY_LIMIT,
        ),
        Cost::of_rounds(
            "ms, the longest of them",
            &rounds,
            wait_at(100),
            Limit::None,
        ),
    ])
}

fn expire_all(server: &Server, dataset: &Dataset) -> Result<Expiry> {
    let mut control = Control::of(server)?;
    control.run("SET survivor value")?;
    let expired_before = control.number("stats", "expired_keys")?;
    let mut bystander = Bystander::connect(server)?;
    let deadline = fill_with_one_deadline(server, dataset)?;
    let left = deadline.duration_since(SystemTime::now());
    let left = left.context("the deadline came before every key had it")?;
    let start = Instant::now() + left;
    sleep(left.saturating_sub(COUNT_INTERVAL));
    while Instant::now() < start {}

    let elapsed = loop {
        ensure!(start.elapsed() < 4 * PATIENCE, "the keys never went");
        control.send("DBSIZE")?;
        let count = loop {
            bystander.keep_schedule(start.elapsed())?;
            if let Some(count) = control.read_if_ready()? {
                break count;
            }
        };
        let counted_at = start.elapsed();
        if count == Value::Int(1) {
            break counted_at;
        }
        while start.elapsed() < counted_at + COUNT_INTERVAL {
            bystander.keep_schedule(start.elapsed())?;
        }
    };
    let expired = control.number("stats", "expired_keys")? - expired_before;
    ensure!(expired == dataset.items(), "only {expired} keys expired");
    while bystander.waits.len() < bystander.sent as usize {
        bystander.receive(start.elapsed())?;
    }
    let mut waits = bystander.waits;
    waits.sort();
    Ok(Expiry { elapsed, waits })
}

/// The time that writing the keys takes says how far ahead their deadline must be.
fn fill_with_one_deadline(server: &Server, dataset: &Dataset) -> Result<SystemTime> {
    let start = Instant::now();
    fill(server.address(), dataset)?;
    let lead = start.elapsed() * 2 + Duration::from_millis(300);
    let millis = (SystemTime::now() + lead)
        .duration_since(UNIX_EPOCH)?
        .as_millis() as u64;
    apply(
        server.address(),
        &format!("PEXPIREAT <key> {millis}"),
        0..dataset.keys,
    )?;
    Ok(UNIX_EPOCH + Duration::from_millis(millis))
}

/// A client on a fixed schedule. A wait counts from when its request was due.
struct Bystander {
    stream: TcpStream,
    scanner: Scanner,
    sent: u32,
    waits: Vec<Duration>,
}

impl Bystander {
    fn connect(server: &Server) -> Result<Self> {
        let stream = server.client().stream().try_clone()?;
        stream.set_nonblocking(true)?;
        Ok(Self {
            stream,
            scanner: Scanner::new(&[Expect::Bulk]),
            sent: 0,
            waits: Vec::new(),
        })
    }

    fn keep_schedule(&mut self, now: Duration) -> Result<()> {
        while REQUEST_INTERVAL * self.sent <= now {
            self.stream
                .write_all(b"*2\r\n$3\r\nGET\r\n$8\r\nsurvivor\r\n")?;
            self.sent += 1;
        }
        self.receive(now)
    }

    fn receive(&mut self, now: Duration) -> Result<()> {
        let due = |answered: usize| REQUEST_INTERVAL * answered as u32;
        ensure!(
            now < due(self.waits.len()) + PATIENCE,
            "it stopped replying"
        );
        let mut buffer = [0; 4096];
        let length = match self.stream.read(&mut buffer) {
            Ok(0) => bail!("it closed the connection"),
            Err(error) if error.kind() == ErrorKind::WouldBlock => 0,
            outcome => outcome?,
        };
        for _ in 0..self.scanner.feed(&buffer[..length])? {
            self.waits.push(now.saturating_sub(due(self.waits.len())));
        }
        Ok(())
    }
}
