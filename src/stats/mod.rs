//! The counters and histograms that the server keeps as it runs. INFO and the Prometheus page report them.

mod access_clock;
mod calls;
mod compression;
mod counters;
mod databases;
mod forecast;
mod groups;
mod histogram;
mod misses;
mod stopwatch;

pub use self::access_clock::{AccessClock, TICK_MS};
pub use self::calls::{CallStats, CommandStats};
pub use self::compression::{Claim, CompressionStats, DictionaryStats};
pub use self::counters::{Counter, Gauge, ProcessStats, ShardStats, Stats, WorkerStats};
pub use self::databases::DatabaseStats;
pub use self::forecast::{Cohort, INTERVALS, tally};
pub use self::groups::{
    DeclaredGroups, Group, GroupEvent, GroupRule, Groups, KeyClass, MOST_GROUPS, Size,
};
pub use self::histogram::{Distribution, Histogram};
pub use self::misses::{MissCause, MissCauses};
pub use self::stopwatch::Stopwatch;
