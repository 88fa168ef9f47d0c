//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, value_parser};

use crate::template::MAX_COUNT;
use crate::workload::Dataset;

/// Starts shardine, Redis and Valkey, measures them side by side, and prints Markdown tables.
#[derive(Parser)]
#[command(name = "loadtest", bin_name = "cargo bench --bench loadtest --")]
pub struct Options {
    /// Cases to run: a whole name selects that case, and other text every name that contains it
    /// [default: all]
    pub filters: Vec<String>,

    /// Print the names of the selected cases, and run nothing
    #[arg(long)]
    pub list: bool,

    /// The server under test [default: the one that cargo built]
    #[arg(long, value_name = "BINARY")]
    pub shardine: Option<PathBuf>,

    /// Redis's server [default: $SHARDINE_REDIS, or redis-server on the PATH]
    #[arg(long, value_name = "BINARY")]
    pub redis: Option<PathBuf>,

    /// Modules for Redis to load, such as RedisJSON's, so that their commands can be compared
    #[arg(long, value_delimiter = ',', value_name = "FILES")]
    pub modules: Vec<String>,

    /// Valkey's server [default: $SHARDINE_VALKEY, or valkey-server on the PATH]
    #[arg(long, value_name = "BINARY")]
    pub valkey: Option<PathBuf>,

    /// Rounds per case [default: 7, or 3 where a round takes seconds]
    #[arg(long, value_parser = value_parser!(u32).range(1..))]
    rounds: Option<u32>,

    /// How long each server is timed in a round, in milliseconds [default: 300, or 30 in the sweep]
    #[arg(long, value_parser = value_parser!(u32).range(1..))]
    millis: Option<u32>,

    /// Seeds sizes, the choice of keys, and the order of the servers in each round
    #[arg(long, default_value_t = 1)]
    pub seed: u64,

    /// Keys, or members in all, in every data set [default: each case's own]
    #[arg(long, value_parser = value_parser!(u32).range(1..=i64::from(MAX_COUNT)))]
    keys: Option<u32>,

    /// Keys or members at which to measure each memory case [default: its own]
    #[arg(long, value_delimiter = ',', conflicts_with = "keys", value_parser = value_parser!(u32).range(1..=i64::from(MAX_COUNT)))]
    counts: Vec<u32>,

    /// Adds a case that replays this file: one big-endian 32-bit key per request, perhaps in xz
    #[arg(long = "trace", value_name = "FILE")]
    pub traces: Vec<PathBuf>,

    /// Adds the cases of compression for the records in this file, one to a line
    #[arg(long, value_name = "FILE")]
    pub records: Vec<PathBuf>,

    /// The memory that a replay may use, as percentages of the payload of its trace's keys
    #[arg(long, value_delimiter = ',', default_values_t = [4, 12, 36], value_parser = value_parser!(u32).range(1..))]
    pub cache_percents: Vec<u32>,

    /// Replay traces against shardine alone, whose targets there need no peer
    #[arg(long)]
    pub replay_alone: bool,

    /// Fetch shardine's Prometheus page every second meanwhile
    #[arg(long)]
    pub scrape: bool,

    /// Shards of a pinned shardine
    #[arg(long, default_value_t = 2)]
    pub shards: u32,

    /// The servers' core and the client's [default: the first and the last that are allowed]
    #[arg(long, num_args = 2, value_names = ["SERVER", "CLIENT"])]
    pub cores: Option<Vec<usize>>,

    /// Where to draw the chart
    #[arg(long, value_name = "SVG", default_value = concat!(env!("CARGO_TARGET_TMPDIR"), "/loadtest.svg"))]
    pub chart: PathBuf,

    /// Where to draw the chart of hit ratios
    #[arg(long, value_name = "SVG", default_value = concat!(env!("CARGO_TARGET_TMPDIR"), "/hit-ratio.svg"))]
    pub hit_chart: PathBuf,

    /// Where to draw the chart of CACHE.CURVE's predictions
    #[arg(long, value_name = "SVG", default_value = concat!(env!("CARGO_TARGET_TMPDIR"), "/curve.svg"))]
    pub curve_chart: PathBuf,

    /// cargo passes this to every benchmark.
    #[arg(long = "bench", hide = true)]
    _bench: bool,
}

impl Options {
    pub fn rounds(&self) -> u32 {
        self.rounds.unwrap_or(7)
    }

    /// For cases in which one round takes seconds.
    pub fn long_rounds(&self) -> u32 {
        self.rounds.unwrap_or(3)
    }

    /// A memory case's data set, at each size that was asked for.
    pub fn sizes_of(&self, dataset: Dataset) -> Vec<Dataset> {
        let counts = self.counts.iter().chain(&self.keys);
        let sizes: Vec<_> = counts.map(|&count| dataset.with_items(count)).collect();
        if sizes.is_empty() {
            vec![dataset]
        } else {
            sizes
        }
    }

    pub fn round_time(&self) -> Duration {
        Duration::from_millis(self.millis.unwrap_or(300).into())
    }

    pub fn sweep_round_time(&self) -> Duration {
        Duration::from_millis(self.millis.unwrap_or(30).into())
    }

    /// A case's data set, at the size that was asked for.
    pub fn resize(&self, dataset: Dataset) -> Dataset {
        self.keys.map_or(dataset, |items| dataset.with_items(items))
    }
}
