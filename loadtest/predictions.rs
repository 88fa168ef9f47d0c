//! Compares what CACHE.CURVE predicts with real servers of the predicted sizes.
//!
//! Each server is given the same trace. The first half warms it up, and the hit ratio is what INFO reports for
//! the second.

use std::fmt;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use indicatif::ProgressBar;
use support::Value;

use crate::cache_reader::CacheReader;
use crate::control::Control;
use crate::fleet::Fleet;
use crate::hits::Policy;
use crate::options::Options;
use crate::report::{table, verdict};
use crate::template::Template;
use crate::trace::{Source, Trace};
use crate::workload::{Dataset, Placement, Records};

/// The sizes that are checked, as multiples of that of the server that predicts.
pub const SCALES: [f64; 3] = [0.5, 2.0, 4.0];
const MOST_ERROR: f64 = 2.0;
/// Keys have this many different sizes and TTLs.
const KINDS: usize = 1024;
/// Where keys expire, requests are sent on a schedule, so that every server sees the same times.
const PACED_PER_SECOND: f64 = 200_000.0;
const CHUNK: usize = 1024;

#[derive(Clone, Copy)]
pub enum Values {
    /// From 32 bytes to 2 KB, evenly on a logarithmic scale.
    Mixed,
    /// The same, with TTLs of between 50 ms and 2 s.
    Expiring,
    /// From 32 bytes to 64 KB, where the largest 1% of the values have over a third of the bytes.
    Skewed,
    /// Real records, which are compressed. The other values are not.
    Records(Records),
}

impl Values {
    /// The commands that write values, and the mean size of a key and its value.
    fn sets(self) -> Result<(Vec<Template>, u64)> {
        const SET: &str = "SET <key> <value>";
        let (mut sets, mut payload) = (Vec::new(), 0);
        for kind in 0..KINDS {
            let share = (kind as f64 + 0.5) / KINDS as f64;
            let size = match self {
                Self::Mixed | Self::Expiring => 32.0 * 64f64.powf(share),
                Self::Skewed => 32.0 / share,
                Self::Records(records) => {
                    let dataset = Dataset::of_records(records, 0);
                    return Ok((
                        vec![Template::of([dataset.fill], &dataset)?],
                        dataset.string_payload(),
                    ));
                }
            };
            let ttl = 50.0 * 40f64.powf((kind % 32) as f64 / 31.0);
            let command = match self {
                Self::Expiring => format!("{SET} PX {}", ttl as u64),
                _ => SET.to_owned(),
            };
            sets.push(Template::parse([&command[..]], size as usize)?);
            payload += Dataset::new(SET, 0)
                .value_size(size as usize)
                .string_payload();
        }
        Ok((sets, payload / KINDS as u64))
    }
}

/// What one server predicted, and what the others then gave. All hit ratios are percentages.
pub struct Prediction {
    pub policy: Policy,
    pub maxmemory: u64,
    pub own: f64,
    /// For each of [`SCALES`]. A prediction may have been left out.
    pub predicted: [Option<f64>; SCALES.len()],
    pub measured: [f64; SCALES.len()],
}

pub struct Predictions {
    pub name: String,
    pub rows: Vec<Prediction>,
}

pub fn measure(
    name: &str,
    (source, values): (&Source, Values),
    fleet: &mut Fleet,
    options: &Options,
    progress: &ProgressBar,
) -> Result<Predictions> {
    fleet.stop();
    let trace = source.trace(options.seed)?;
    let payload = u64::from(trace.distinct) * values.sets()?.1;
    let mut rows = Vec::new();
    for &percent in &options.cache_percents {
        let maxmemory = payload * u64::from(percent) / 400 * 4;
        let scaled = SCALES.map(|scale| (maxmemory as f64 * scale) as u64);
        for policy in Policy::ALL {
            let label = format!("{} at {percent}%", policy.name());
            progress.set_message(label.clone());
            let run = |size| replay(&trace, values, (policy, size), fleet).context(label.clone());
            let (own, curve) = run(maxmemory)?;
            let mut measured = [0.0; SCALES.len()];
            for (ratio, size) in measured.iter_mut().zip(scaled) {
                *ratio = run(size)?.0;
            }
            let predicted = scaled.map(|size| predicted_percent(&curve, size));
            rows.push(Prediction {
                policy,
                maxmemory,
                own,
                predicted,
                measured,
            });
        }
    }
    let name = name.to_owned();
    Ok(Predictions { name, rows })
}

/// Returns the percentage of hits, and the server's curve.
fn replay(
    trace: &Trace,
    values: Values,
    (policy, maxmemory): (Policy, u64),
    fleet: &Fleet,
) -> Result<(f64, Value)> {
    let maxmemory = maxmemory.to_string();
    let mut settings = vec![
        "--maxmemory-policy",
        policy.name(),
        "--maxmemory",
        &maxmemory,
    ];
    if !matches!(values, Values::Records(_)) {
        settings.extend(["--compression", "no"]);
    }
    let server = fleet.start(0, Placement::Pinned, |launch| launch.args(&settings))?;
    let mut control = Control::of(&server)?;
    let mut reader = CacheReader::connect(&server, values.sets()?.0)?;
    let mut due = Instant::now();
    let mut request = |keys: &[u32]| {
        keys.chunks(CHUNK).try_for_each(|chunk| {
            if matches!(values, Values::Expiring) {
                std::thread::sleep(due.saturating_duration_since(Instant::now()));
                due += Duration::from_secs_f64(CHUNK as f64 / PACED_PER_SECOND);
            }
            reader.request(chunk).map(drop)
        })
    };
    let (warm_up, rest) = trace.requests.split_at(trace.requests.len() / 2);
    request(warm_up)?;
    control.run("CONFIG RESETSTAT")?;
    request(rest)?;
    let hits = control.number("stats", "keyspace_hits")? as f64;
    let percent = 100.0 * hits / (hits + control.number("stats", "keyspace_misses")? as f64);
    Ok((percent, control.run("CACHE.CURVE")?))
}

fn predicted_percent(curve: &Value, size: u64) -> Option<f64> {
    let mut pairs = curve.as_items()?.iter().filter_map(Value::as_items);
    let pair = pairs.find(|pair| pair[0].as_int() == Some(size as i64))?;
    Some(100.0 * pair[1].as_str()?.parse::<f64>().ok()?)
}

impl Prediction {
    fn cells(&self) -> Vec<String> {
        let mut cells = vec![
            self.policy.name().to_owned(),
            format!("{:.2}", self.maxmemory as f64 / 1e6),
            format!("{:.1}", self.own),
        ];
        let mut is_met = true;
        for (predicted, measured) in self.predicted.into_iter().zip(self.measured) {
            let error = predicted.map(|predicted| predicted - measured);
            is_met &= error.is_some_and(|error| error.abs() <= MOST_ERROR);
            let error = error.map_or("none".to_owned(), |error| format!("{error:+.1}"));
            cells.push(format!("{measured:.1} ({error})"));
        }
        cells.push(verdict(is_met));
        cells
    }
}

impl fmt::Display for Predictions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sizes = ["Half (error)", "Twice (error)", "Four times (error)"];
        let header = [
            &[&self.name, "MB", "Hits, %"][..],
            &sizes,
            &["Within 2 points"],
        ]
        .concat();
        let rows: Vec<_> = self.rows.iter().map(Prediction::cells).collect();
        f.write_str(&table(&header, &rows))
    }
}
