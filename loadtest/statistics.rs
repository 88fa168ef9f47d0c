//! Reduces rounds to the figures that are quoted. A machine's speed drifts, so servers are compared
//! within a round, and only the ratios are compared across rounds.

/// The servers of a run, in the order of every per-server array.
pub const NAMES: [&str; 3] = ["shardine", "Redis", "Valkey"];

/// One figure for each of [`NAMES`].
pub type Trio<T> = [T; NAMES.len()];

/// What one server did in one round.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sample {
    pub ops_per_second: f64,
    pub cpu_nanos_per_op: f64,
    /// The share of the round that the client spent working. Near 1, the client was the limit.
    pub client_busy: f64,
}

#[derive(Clone)]
pub struct Summary {
    /// The median of each figure, taken apart from the others.
    pub medians: Trio<Sample>,
    /// shardine's rate over the better peer's.
    pub rate_ratio: Spread,
    /// The thriftier peer's CPU per operation over shardine's.
    pub cpu_ratio: Spread,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spread {
    pub lowest: f64,
    pub median: f64,
    pub highest: f64,
}

impl Spread {
    /// There must be at least one value.
    pub fn of(values: impl IntoIterator<Item = f64>) -> Self {
        let mut values: Vec<f64> = values.into_iter().collect();
        values.sort_by(f64::total_cmp);
        let last = values.len() - 1;
        Self {
            lowest: values[0],
            median: values[last / 2].midpoint(values[last.div_ceil(2)]),
            highest: values[last],
        }
    }
}

pub fn geometric_mean(ratios: &[f64]) -> Option<f64> {
    let logarithms: f64 = ratios.iter().map(|ratio| ratio.ln()).sum();
    (!ratios.is_empty()).then(|| (logarithms / ratios.len() as f64).exp())
}

impl Summary {
    pub fn of(rounds: &[Trio<Sample>]) -> Self {
        let medians = std::array::from_fn(|server| {
            let median = |figure: fn(&Sample) -> f64| {
                Spread::of(rounds.iter().map(|round| figure(&round[server]))).median
            };
            Sample {
                ops_per_second: median(|sample| sample.ops_per_second),
                cpu_nanos_per_op: median(|sample| sample.cpu_nanos_per_op),
                client_busy: median(|sample| sample.client_busy),
            }
        });
        let rate_ratios = rounds.iter().map(|[ours, redis, valkey]| {
            ours.ops_per_second / redis.ops_per_second.max(valkey.ops_per_second)
        });
        let cpu_ratios = rounds.iter().map(|[ours, redis, valkey]| {
            redis.cpu_nanos_per_op.min(valkey.cpu_nanos_per_op) / ours.cpu_nanos_per_op
        });
        Self {
            medians,
            rate_ratio: Spread::of(rate_ratios),
            cpu_ratio: Spread::of(cpu_ratios),
        }
    }
}
