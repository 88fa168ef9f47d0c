//! What a digest can estimate. All its centroids must have been merged.
//!
//! The values of a centroid are taken to lie half on each side of its mean, spread evenly towards its neighbours.
//! A centroid of one value is exact, and so are the least and the greatest value.

use super::digest::{Centroid, Digest};

/// Half a unit of rank is not spread out beside a centroid of one value.
fn exact_part(centroid: Centroid) -> f64 {
    if centroid.weight == 1 { 0.5 } else { 0.0 }
}

impl Digest {
    /// The value below which this fraction of all values lies.
    pub fn quantile(&self, fraction: f64) -> f64 {
        let (first, last) = match *self.centroids {
            [] => return f64::NAN,
            [only] => return only.mean,
            [first, .., last] => (first, last),
        };
        let total = self.weight as f64;
        let rank = fraction * total;
        if rank < 1.0 {
            return self.min;
        }
        if rank >= total - 1.0 {
            return self.max;
        }
        let (first_half, last_half) = (first.size() / 2.0, last.size() / 2.0);
        if rank < first_half {
            return self.min + (rank - 1.0) / (first_half - 1.0) * (first.mean - self.min);
        }
        if total - rank <= last_half {
            return self.max - (total - rank - 1.0) / (last_half - 1.0) * (self.max - last.mean);
        }
        let mut left_rank = first_half;
        for &[left, right] in self.centroids.array_windows() {
            let right_rank = left_rank + (left.size() + right.size()) / 2.0;
            if rank < right_rank {
                return between(left, right, rank - left_rank, right_rank - rank);
            }
            left_rank = right_rank;
        }
        self.max
    }

    /// The fraction of all values that are below this one. Those that are equal to it count half.
    pub fn fraction_below(&self, value: f64) -> f64 {
        let (first, last) = match *self.centroids {
            [] => return f64::NAN,
            _ if value < self.min => return 0.0,
            _ if value > self.max => return 1.0,
            [_] => return 0.5,
            [first, .., last] => (first, last),
        };
        let total = self.weight as f64;
        let tail = |extreme: f64, centroid: Centroid| match value == extreme {
            true => 0.5 / total,
            false => {
                let part = (value - extreme) / (centroid.mean - extreme);
                (1.0 + part * (centroid.size() / 2.0 - 1.0)) / total
            }
        };
        if value < first.mean {
            return tail(self.min, first);
        }
        if value > last.mean {
            return 1.0 - tail(self.max, last);
        }
        let at = self.centroids.partition_point(|it| it.mean < value);
        let (below, rest) = self.centroids.split_at(at);
        let weight_below: u64 = below.iter().map(|it| it.weight).sum();
        let rank = match (below, rest) {
            ([.., left], [right, ..]) if value < right.mean => {
                let start =
                    (weight_below - left.weight) as f64 + left.size() / 2.0 + exact_part(*left);
                let spread =
                    (left.size() + right.size()) / 2.0 - exact_part(*left) - exact_part(*right);
                start + spread * (value - left.mean) / (right.mean - left.mean)
            }
            (_, [] | [_]) => return 1.0 - 0.5 / total,
            _ => {
                let equal = rest.iter().take_while(|it| it.mean == value);
                weight_below as f64 + equal.map(|it| it.size()).sum::<f64>() / 2.0
            }
        };
        rank / total
    }

    /// The mean of the values between two quantiles.
    pub fn trimmed_mean(&self, low: f64, high: f64) -> f64 {
        if let [only] = *self.centroids {
            return only.mean;
        }
        let total = self.weight as f64;
        let (low, high) = ((total * low).floor(), (total * high).ceil());
        let (mut rank, mut sum, mut count) = (0.0, 0.0, 0.0);
        for centroid in &self.centroids {
            if rank >= high {
                break;
            }
            let above_low = centroid.size() - (low - rank).clamp(0.0, centroid.size());
            let taken = above_low.min(high - rank);
            sum += centroid.mean * taken;
            count += taken;
            rank += centroid.size();
        }
        sum / count
    }
}

/// The value at a rank between two centroids, given its distance in rank from the middle of each.
fn between(left: Centroid, right: Centroid, from_left: f64, from_right: f64) -> f64 {
    let (from_left, from_right) = (from_left - exact_part(left), from_right - exact_part(right));
    if from_left < 0.0 {
        return left.mean;
    }
    if from_right <= 0.0 {
        return right.mean;
    }
    let value = (left.mean * from_right + right.mean * from_left) / (from_left + from_right);
    value.min(right.mean).max(left.mean)
}
