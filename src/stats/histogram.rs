//! Counts of values in buckets, eight to each doubling, which one thread writes and any reads.

use super::Gauge;

const STEPS: u32 = 8;
/// Enough for a minute in nanoseconds. The last bucket also takes all that is larger.
const BUCKETS: usize = 34 * STEPS as usize;

#[inline]
fn bucket_of(value: u64) -> usize {
    let below = value.saturating_sub(1);
    let shift = (below | u64::from(STEPS)).ilog2() - STEPS.ilog2();
    ((shift * STEPS) as usize + (below >> shift) as usize).min(BUCKETS - 1)
}

/// The largest value in a bucket. Each power of two is that of some bucket.
fn top_of(bucket: usize) -> u64 {
    let shift = (bucket as u32 / STEPS).saturating_sub(1);
    (bucket as u64 - u64::from(shift * STEPS) + 1) << shift
}

pub struct Histogram {
    counts: [Gauge; BUCKETS],
    sum: Gauge,
}

impl Default for Histogram {
    fn default() -> Self {
        Self {
            counts: std::array::from_fn(|_| Gauge::default()),
            sum: Gauge::default(),
        }
    }
}

impl Histogram {
    #[inline]
    pub fn record(&self, value: u64, times: u64) {
        let count = &self.counts[bucket_of(value)];
        count.set(count.get() + times);
        self.sum.set(self.sum.get() + value * times);
    }

    /// Empties the histogram. A value that another thread records at the same time may survive.
    pub fn reset(&self) {
        self.counts
            .iter()
            .chain([&self.sum])
            .for_each(|count| count.set(0));
    }
}

/// Several threads' histograms together.
pub struct Distribution {
    counts: [u64; BUCKETS],
    pub sum: u64,
}

impl<'a> FromIterator<&'a Histogram> for Distribution {
    fn from_iter<I: IntoIterator<Item = &'a Histogram>>(histograms: I) -> Self {
        let mut all = Self {
            counts: [0; BUCKETS],
            sum: 0,
        };
        for histogram in histograms {
            let pairs = all.counts.iter_mut().zip(&histogram.counts);
            pairs.for_each(|(total, count)| *total += count.get());
            all.sum += histogram.sum.get();
        }
        all
    }
}

impl Distribution {
    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// Counts the values up to `bound`. The count is exact if `bound` is a power of two; otherwise it
    /// includes all of the bucket that `bound` falls in.
    pub fn count_up_to(&self, bound: u64) -> u64 {
        self.counts[..=bucket_of(bound)].iter().sum()
    }

    /// Estimates a percentile. The estimate is at most an eighth too high.
    pub fn percentile(&self, percent: f64) -> u64 {
        let mut left = ((self.count() as f64 * percent / 100.0).ceil() as u64).max(1);
        let is_reached = |&count: &u64| {
            left = left.saturating_sub(count);
            left == 0
        };
        self.counts.iter().position(is_reached).map_or(0, top_of)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bucket_holds_the_values_up_to_its_top() {
        for bucket in 0..BUCKETS - 1 {
            assert_eq!(
                (bucket_of(top_of(bucket)), bucket_of(top_of(bucket) + 1)),
                (bucket, bucket + 1)
            );
        }
    }

    #[test]
    fn percentiles_are_within_an_eighth() {
        let halves = [Histogram::default(), Histogram::default()];
        (1..=100_000).for_each(|value| halves[value as usize % 2].record(value, 1));
        let all: Distribution = halves.iter().collect();
        assert_eq!((all.count(), all.count_up_to(1024)), (100_000, 1024));
        for percent in [1, 50, 99, 100] {
            assert!((1000 * percent..=1125 * percent).contains(&all.percentile(percent as f64)));
        }
    }
}
