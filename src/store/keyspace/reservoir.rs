//! A fair sample of a stream of keys, of which only the prefixes are kept.

use fastrand::Rng;

use crate::store::prefix;

/// A prefix and its length then take 48 bytes.
pub const LONGEST_PREFIX: usize = 47;

#[derive(Clone, Copy)]
struct Prefix {
    len: u8,
    bytes: [u8; LONGEST_PREFIX],
}

/// The longer the stream, the more keys are passed over between two that are taken. So sampling soon costs no more
/// than counting.
pub struct Reservoir {
    /// How many keys are passed over before the next is taken.
    gap: u64,
    /// How many keys there will have been once that is.
    seen: u64,
    capacity: usize,
    prefixes: Vec<Prefix>,
}

impl Reservoir {
    pub fn new(capacity: usize) -> Self {
        Self {
            gap: 0,
            seen: 1,
            capacity,
            prefixes: Vec::new(),
        }
    }

    pub fn clear(&mut self) {
        *self = Self::new(self.capacity);
    }

    #[inline(always)]
    pub fn offer(&mut self, key: &[u8], rng: &mut Rng) {
        if !self.passes_over() {
            self.take(key, rng);
        }
    }

    /// Counts a key and returns true, unless it is to be taken. It must then be offered.
    #[inline(always)]
    pub fn passes_over(&mut self) -> bool {
        self.gap.checked_sub(1).map(|gap| self.gap = gap).is_some()
    }

    #[cold]
    #[inline(never)]
    fn take(&mut self, key: &[u8], rng: &mut Rng) {
        let own = prefix::longest(key, LONGEST_PREFIX);
        let mut bytes = [0; LONGEST_PREFIX];
        bytes[..own.len()].copy_from_slice(own);
        let len = own.len() as u8;
        if self.prefixes.len() < self.capacity {
            self.prefixes.push(Prefix { len, bytes });
        } else {
            self.prefixes[rng.usize(..self.capacity)] = Prefix { len, bytes };
        }
        // The nth key is to be taken with a chance of capacity / n, so the gaps are geometric.
        let chance = self.capacity as f64 / (self.seen + 1) as f64;
        if chance < 1.0 {
            self.gap = ((1.0 - rng.f64()).ln() / (-chance).ln_1p()) as u64;
        }
        self.seen += self.gap + 1;
    }

    /// Each sampled prefix, with the number of keys that it stands for.
    pub fn samples(&self) -> impl Iterator<Item = (&[u8], f64)> {
        let weight = (self.seen - self.gap - 1) as f64 / self.prefixes.len() as f64;
        (self.prefixes.iter()).map(move |it| (&it.bytes[..it.len.into()], weight))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn early_and_late_keys_are_equally_likely_to_be_kept() {
        let mut rng = Rng::with_seed(1);
        let mut reservoir = Reservoir::new(4000);
        let parts = [("first:", 500), ("second:", 99_500), ("third:", 300_000)];
        let estimate = |reservoir: &Reservoir, name: &str| -> f64 {
            let own = reservoir.samples().filter(|it| it.0 == name.as_bytes());
            own.map(|(_, weight)| weight).sum()
        };
        for (name, count) in parts {
            let key = format!("{name}17");
            (0..count).for_each(|_| reservoir.offer(key.as_bytes(), &mut rng));
            let error = estimate(&reservoir, name) / f64::from(count) - 1.0;
            assert!(error.abs() < 0.03, "{name} {error}");
        }
        assert!((estimate(&reservoir, "second:") / 99_500.0 - 1.0).abs() < 0.1);
    }
}
