//! The hit ratios of one trace, as a table that holds shardine's to their targets.

use std::fmt;

use crate::report::{table, verdict, with_commas};
use crate::statistics::NAMES;

/// How many points LRU may fall below exact LRU, and the adaptive policy below the better of the others.
const LRU_SHORTFALL: f64 = 1.0;
const ADAPTIVE_SHORTFALL: f64 = 0.5;
/// How many points the adaptive policy should gain on LRU where there are scans.
pub const SCAN_MARGIN: f64 = 3.0;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Policy {
    Lru,
    Lfu,
    /// Only shardine has it.
    Adaptive,
}

impl Policy {
    pub const ALL: [Self; 3] = [Self::Lru, Self::Lfu, Self::Adaptive];

    pub fn name(self) -> &'static str {
        match self {
            Self::Lru => "allkeys-lru",
            Self::Lfu => "allkeys-lfu",
            Self::Adaptive => "allkeys-adaptive",
        }
    }
}

/// One replay.
pub struct Point {
    pub server: usize,
    pub policy: Policy,
    /// The bytes of `maxmemory` beyond what the server uses when empty.
    pub budget: u64,
    pub hit_percent: f64,
    pub keys_held: u64,
    /// Of an exact LRU that holds as many keys.
    pub exact_lru_percent: f64,
}

impl Point {
    pub fn megabytes(&self) -> f64 {
        self.budget as f64 / 1e6
    }
}

pub struct Curves {
    pub name: String,
    pub margin_over_lru: Option<f64>,
    pub points: Vec<Point>,
}

impl Curves {
    /// The least hit ratio that is aimed for.
    fn target(&self, point: &Point) -> Option<f64> {
        let under = |policy| {
            let wanted = (point.server, policy, point.budget);
            let mut points = self.points.iter();
            let found = points.find(|other| (other.server, other.policy, other.budget) == wanted);
            found.map(|other| other.hit_percent)
        };
        match (point.server, point.policy) {
            (0, Policy::Lru) => Some(point.exact_lru_percent - LRU_SHORTFALL),
            (0, Policy::Adaptive) => {
                let lru = under(Policy::Lru)?;
                let near_best = lru.max(under(Policy::Lfu)?) - ADAPTIVE_SHORTFALL;
                Some(near_best.max(self.margin_over_lru.map_or(0.0, |margin| lru + margin)))
            }
            _ => None,
        }
    }

    fn cells(&self, point: &Point) -> Vec<String> {
        let mut cells = vec![
            NAMES[point.server].to_owned(),
            point.policy.name().to_owned(),
            format!("{:.2}", point.megabytes()),
            with_commas(point.keys_held as f64),
            format!("{:.2}", point.hit_percent),
            format!("{:.2}", point.exact_lru_percent),
        ];
        cells.extend(match self.target(point) {
            Some(target) => [format!("{target:.2}"), verdict(point.hit_percent >= target)],
            None => Default::default(),
        });
        cells
    }
}

impl fmt::Display for Curves {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let header = [
            &self.name,
            "Policy",
            "MB",
            "Keys held",
            "Hits, %",
            "Exact LRU",
            "Target",
            "Met",
        ];
        let rows: Vec<_> = self.points.iter().map(|point| self.cells(point)).collect();
        f.write_str(&table(&header, &rows))
    }
}
