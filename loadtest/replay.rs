//! Replays a trace as a cache's client would, at full speed: GET, and SET on a miss. Every replay
//! has a fresh server, whose `maxmemory` is a budget more than it uses when empty.

use anyhow::{Context, Result};
use indicatif::ProgressBar;
use support::Server;

use crate::cache_reader::{CacheReader, PIPELINE};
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
    let mut reader = CacheReader::connect(server, vec![Template::of([cached.fill], cached)?])?;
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
