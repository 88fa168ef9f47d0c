//! Ted Dunning's merging t-digest. Values are appended to a list of centroids. When that is full, it is sorted and
//! neighbours are joined, into large centroids near the median and small ones near the extremes.

use std::f64::consts::PI;

use crate::commands::extensions::sketch::MAX_BYTES;

pub const DEFAULT_COMPRESSION: u64 = 100;
/// No command takes the number of values past this. Ranks and saved weights are doubles, which are exact up to here.
pub const MAX_WEIGHT: u64 = 1 << 53;

/// Stands for `weight` values, which is at least 1. The mean is finite.
#[derive(Clone, Copy)]
pub struct Centroid {
    pub mean: f64,
    pub weight: u64,
}

impl Centroid {
    #[inline]
    pub fn size(self) -> f64 {
        self.weight as f64
    }

    #[inline]
    fn absorb(&mut self, other: Self) {
        self.weight += other.weight;
        let mean = self.mean + (other.mean - self.mean) * other.size() / self.size();
        if mean.is_finite() {
            self.mean = mean;
        } else {
            // Values near the largest double have overflowed. This form is less exact, but does not.
            let share = other.size() / self.size();
            let mean = self.mean * (1.0 - share) + other.mean * share;
            self.mean = mean.max(self.mean).min(other.mean);
        }
    }
}

#[derive(Clone)]
pub struct Digest {
    pub compression: u64,
    pub min: f64,
    pub max: f64,
    /// The first `merged` of these are in order, and the others have been added since.
    pub centroids: Vec<Centroid>,
    pub merged: usize,
    pub merged_weight: u64,
    pub weight: u64,
    /// How often the centroids have been merged.
    pub merges: u64,
}

impl Default for Digest {
    fn default() -> Self {
        Self::new(DEFAULT_COMPRESSION)
    }
}

impl Digest {
    /// [`Self::full_bytes`] must have accepted the compression.
    pub fn new(compression: u64) -> Self {
        Self {
            compression,
            min: f64::MAX,
            max: f64::MIN,
            centroids: Vec::new(),
            merged: 0,
            merged_weight: 0,
            weight: 0,
            merges: 0,
        }
    }

    /// The most memory that the centroids can take under a compression, if that is within the limit.
    pub fn full_bytes(compression: u64) -> Option<usize> {
        let is_sound = (1..=MAX_BYTES as u64).contains(&compression);
        let bytes = is_sound.then(|| Self::new(compression).capacity() * size_of::<Centroid>());
        bytes.filter(|&bytes| bytes <= MAX_BYTES)
    }

    #[inline]
    pub fn capacity(&self) -> usize {
        6 * self.compression as usize + 10
    }

    pub fn heap_bytes(&self) -> usize {
        size_of::<Self>() + self.centroids.capacity() * size_of::<Centroid>()
    }

    #[inline]
    pub fn unmerged(&self) -> usize {
        self.centroids.len() - self.merged
    }

    #[inline]
    pub fn can_take(&self, weight: u64) -> bool {
        self.weight.saturating_add(weight) <= MAX_WEIGHT
    }

    /// The list of centroids doubles until it has its full capacity. This is the most that so many more can add.
    #[inline]
    pub fn growth_for(&self, count: usize) -> usize {
        let (needed, held) = (self.centroids.len() + count, self.centroids.capacity());
        let planned = if needed > held {
            (2 * needed).min(self.capacity())
        } else {
            held
        };
        planned.saturating_sub(held) * size_of::<Centroid>()
    }

    /// [`Self::can_take`] must have accepted the weight.
    #[inline]
    pub fn add(&mut self, centroid: Centroid) {
        if self.centroids.len() + 1 >= self.capacity() {
            self.merge();
        }
        let len = self.centroids.len();
        if len == self.centroids.capacity() {
            let more = len.max(8).min(self.capacity().saturating_sub(len));
            self.centroids.reserve_exact(more.max(1));
        }
        if centroid.mean < self.min {
            self.min = centroid.mean;
        }
        if centroid.mean > self.max {
            self.max = centroid.mean;
        }
        self.centroids.push(centroid);
        self.weight += centroid.weight;
    }

    /// Sorts the centroids, and joins neighbours as far as the scale function K2 allows.
    pub fn merge(&mut self) {
        if self.unmerged() == 0 {
            return;
        }
        // The order is total, so the result does not depend on the sorting algorithm.
        (self.centroids)
            .sort_unstable_by(|a, b| a.mean.total_cmp(&b.mean).then(a.weight.cmp(&b.weight)));
        let total = self.weight as f64;
        let scale = self.compression as f64 / (2.0 * PI * total * total.ln());
        let limit_at = |rank: f64| rank / total * (1.0 - rank / total);
        let mut rank = 0.0;
        self.centroids.dedup_by(|next, last| {
            let size = last.size() + next.size();
            let joins = size * scale <= limit_at(rank).min(limit_at(rank + size));
            if joins {
                last.absorb(*next);
            } else {
                rank += last.size();
            }
            joins
        });
        self.merged = self.centroids.len();
        self.merged_weight = self.weight;
        self.merges = self.merges.wrapping_add((self.weight > 1).into());
    }
}
