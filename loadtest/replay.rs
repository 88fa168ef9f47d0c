//! Replays a trace as a cache's client would, at full speed: GET, and SET on a miss. Every replay
//! has a fresh server, whose `maxmemory` is a budget more than it uses when empty.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use anyhow::{Context, Result, bail, ensure};
use indicatif::ProgressBar;
use support::Server;

use crate::cases::STRINGS;
use crate::control::Control;
use crate::fleet::Fleet;
use crate::hits::{Curves, Point, Policy, SCAN_MARGIN};
use crate::options::Options;
use crate::statistics::NAMES;
use crate::template::Template;
use crate::trace::{Source, Trace};
use crate::workload::{Dataset, Placement, Records};

/// Values are large enough that a small trace's cache outweighs a connection's buffers.
const CACHED: Dataset = STRINGS.value_size(200);
const PIPELINE: usize = 64;
/// How often the keys are counted, over the second half of a trace.
const COUNTS: usize = 32;

/// Without records the policies are compared, so nothing is compressed.
pub fn measure(
    name: &str,
    (source, records): (&Source, Option<Records>),
    fleet: &mut Fleet,
    options: &Options,
    progress: &ProgressBar,
) -> Result<Curves> {
    fleet.stop();
    let trace = source.trace(options.seed)?;
    let cached = records.map_or(CACHED, |records| Dataset::of_records(records, 0));
    let payload = u64::from(trace.distinct) * cached.string_payload();
    let servers = if options.replay_alone { 1 } else { NAMES.len() };
    let mut points = Vec::new();
    for &percent in &options.cache_percents {
        let budget = payload * u64::from(percent) / 100;
        for (server, server_name) in NAMES.into_iter().enumerate().take(servers) {
            let has = |policy: &Policy| *policy != Policy::Adaptive || !fleet.is_peer(server);
            for policy in Policy::ALL.into_iter().filter(has) {
                let label = format!("{server_name}, {} at {percent}%", policy.name());
                progress.set_message(label.clone());
                let mut settings = vec!["--maxmemory-policy", policy.name()];
                if records.is_none() && !fleet.is_peer(server) {
                    settings.extend(["--compression", "no"]);
                }
                let started =
                    fleet.start(server, Placement::Pinned, |launch| launch.args(&settings));
                let outcome = started.and_then(|started| replay(&trace, &cached, &started, budget));
                let (hits, keys_held) = outcome.context(label)?;
                points.push(Point {
                    server,
                    policy,
                    budget,
                    hit_percent: trace.percent(hits),
                    keys_held,
                    exact_lru_percent: trace.exact_lru_percent(keys_held as usize),
                });
            }
        }
    }
    Ok(Curves {
        name: name.to_owned(),
        margin_over_lru: matches!(source, Source::ZipfWithScans).then_some(SCAN_MARGIN),
        points,
    })
}

/// Returns the hits, and the mean count of keys held.
fn replay(trace: &Trace, cached: &Dataset, server: &Server, budget: u64) -> Result<(usize, u64)> {
    let mut control = Control::of(server)?;
    let mut reader = CacheReader::connect(server, cached)?;
    // The first use of a command, or of a connection, allocates what is no part of the cache.
    reader.request(&[0; PIPELINE])?;
    for line in [
        "FLUSHALL",
        "DBSIZE",
        "CONFIG SET maxmemory 0",
        "INFO memory",
    ] {
        control.run(line)?;
    }
    let empty = control.number("memory", "used_memory")?;
    control.run(&format!("CONFIG SET maxmemory {}", empty + budget))?;

    let mut hits = 0;
    let mut counts = Vec::new();
    for part in trace
        .requests
        .chunks(trace.requests.len().div_ceil(2 * COUNTS))
    {
        hits += reader.request(part)?;
        counts.push(control.keys_held()?);
    }
    let counts = &counts[counts.len() / 2..];
    Ok((hits, counts.iter().sum::<u64>() / counts.len() as u64))
}

struct CacheReader {
    stream: BufReader<TcpStream>,
    get: Template,
    set: Template,
    line: Vec<u8>,
}

impl CacheReader {
    fn connect(server: &Server, cached: &Dataset) -> Result<Self> {
        Ok(Self {
            stream: BufReader::with_capacity(64 * 1024, server.client().stream().try_clone()?),
            get: Template::parse(["GET <key>"], 0)?,
            set: Template::of([cached.fill], cached)?,
            line: Vec::new(),
        })
    }

    /// Returns the hits. Each pipeline opens with the SETs for the last one's misses. A key that
    /// misses again before its SET is asked for again after it, as if the client had waited.
    fn request(&mut self, keys: &[u32]) -> Result<usize> {
        let mut keys = keys.iter();
        let mut missed = Vec::new();
        let mut asked = Vec::new();
        let mut pipeline = Vec::new();
        let mut hits = 0;
        loop {
            asked.extend(keys.by_ref().take(PIPELINE - asked.len()));
            if missed.is_empty() && asked.is_empty() {
                return Ok(hits);
            }
            pipeline.clear();
            for &key in &missed {
                pipeline.extend_from_slice(self.set.render(|_| key));
            }
            for &key in &asked {
                pipeline.extend_from_slice(self.get.render(|_| key));
            }
            self.stream.get_ref().write_all(&pipeline)?;

            for _ in missed.drain(..) {
                let reply = self.read_line()?;
                ensure!(reply == b"+OK\r\n", "SET replied {}", reply.escape_ascii());
            }
            for key in std::mem::take(&mut asked) {
                if self.read_is_hit()? {
                    hits += 1;
                } else if missed.contains(&key) {
                    asked.push(key);
                } else {
                    missed.push(key);
                }
            }
        }
    }

    fn read_is_hit(&mut self) -> Result<bool> {
        match self.read_line()? {
            b"$-1\r\n" => Ok(false),
            [b'$', digits @ ..] => {
                let stated: usize = str::from_utf8(digits)?.trim_end().parse()?;
                let length = self.read_line()?.len() - "\r\n".len();
                ensure!(length == stated, "GET gave {length} bytes of {stated}");
                Ok(true)
            }
            reply => bail!("GET replied {}", reply.escape_ascii()),
        }
    }

    fn read_line(&mut self) -> Result<&[u8]> {
        self.line.clear();
        self.stream.read_until(b'\n', &mut self.line)?;
        ensure!(self.line.ends_with(b"\r\n"), "it closed the connection");
        Ok(&self.line)
    }
}
