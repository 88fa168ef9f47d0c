//! Finds the first of up to 64 prefixes that a name begins with. Each byte of the name rules some of them out, so
//! no branch depends on which one matches.

pub const MOST_PREFIXES: usize = u64::BITS as usize;

/// A name is looked at this many bytes at a time.
const STRIDE: usize = 4;

/// For each byte, the prefixes that have it at one position or have already ended. The padding keeps the same byte
/// at different positions out of the same set of the processor's cache.
type Allowed = [u64; 256 + 8];

/// Each mask has a bit for each prefix.
pub struct PrefixSet {
    /// The whole strides that all but the empty prefixes begin with, which need only be compared.
    stem: Vec<[u8; STRIDE]>,
    /// The tables of the strides after those.
    allowed: Vec<[Allowed; STRIDE]>,
    all: u64,
    empty: u64,
    /// For each length, the prefixes that are no longer.
    fitting: Vec<u64>,
}

impl PrefixSet {
    pub fn new(prefixes: &[&[u8]]) -> Self {
        assert!(prefixes.len() <= MOST_PREFIXES);
        let mask = |test: &dyn Fn(&[u8]) -> bool| {
            let bits = (0..).zip(prefixes);
            bits.map(|(bit, prefix)| u64::from(test(prefix)) << bit)
                .sum()
        };
        let allowed_at = |at: usize| {
            std::array::from_fn(|byte| {
                mask(&|prefix| prefix.get(at).is_none_or(|&own| usize::from(own) == byte))
            })
        };
        let longest = prefixes
            .iter()
            .max_by_key(|it| it.len())
            .map_or(&[][..], |it| it);
        let mut stem = longest.as_chunks().0.to_vec();
        while !(prefixes.iter()).all(|it| it.is_empty() || it.starts_with(stem.as_flattened())) {
            stem.pop();
        }
        let strides = (stem.len() * STRIDE..longest.len()).step_by(STRIDE);
        let fitting = |len| mask(&|prefix| prefix.len() <= len);
        Self {
            stem,
            allowed: strides
                .map(|first| std::array::from_fn(|at| allowed_at(first + at)))
                .collect(),
            all: fitting(longest.len()),
            empty: fitting(0),
            fitting: (0..longest.len().next_multiple_of(STRIDE))
                .map(fitting)
                .collect(),
        }
    }

    /// The index of the first prefix that matches, or [`MOST_PREFIXES`] if none does.
    #[inline(always)]
    pub fn find(&self, name: &[u8]) -> usize {
        let strides = name.as_chunks::<STRIDE>().0;
        let Some(head) = strides.get(..self.stem.len() + self.allowed.len()) else {
            return self.find_short(name);
        };
        let (start, rest) = head.split_at(self.stem.len());
        if start
            .iter()
            .zip(&self.stem)
            .any(|(own, shared)| own != shared)
        {
            return self.empty.trailing_zeros() as usize;
        }
        let mut matching = self.all;
        for (tables, bytes) in self.allowed.iter().zip(rest) {
            for (table, &byte) in tables.iter().zip(bytes) {
                matching &= table[usize::from(byte)];
            }
        }
        matching.trailing_zeros() as usize
    }

    #[inline(never)]
    fn find_short(&self, name: &[u8]) -> usize {
        let matching = name
            .strip_prefix(self.stem.as_flattened())
            .map_or(self.empty, |rest| {
                let pairs = self.allowed.as_flattened().iter().zip(rest);
                pairs.fold(self.fitting[name.len()], |mask, (table, &byte)| {
                    mask & table[usize::from(byte)]
                })
            });
        matching.trailing_zeros() as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_trying_each_prefix() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut word = |longest: usize| -> Vec<u8> {
            (0..rng.usize(..=longest)).map(|_| rng.u8(254..)).collect()
        };
        for (count, stem) in [
            (0, 0),
            (1, 0),
            (3, 5),
            (10, 0),
            (10, 9),
            (MOST_PREFIXES - 1, 4),
        ] {
            let stem = vec![255; stem];
            let mut words: Vec<_> = (0..count)
                .map(|_| [stem.clone(), word(6), vec![255]].concat())
                .collect();
            words.extend((count % 2 == 1).then(Vec::new));
            let prefixes: Vec<_> = words.iter().map(Vec::as_slice).collect();
            let set = PrefixSet::new(&prefixes);
            for nth in 0..1000 {
                let name = [&stem[..stem.len().saturating_sub(nth % 3)], &word(9)].concat();
                let expected = prefixes.iter().position(|it| name.starts_with(it));
                assert_eq!(set.find(&name), expected.unwrap_or(MOST_PREFIXES));
            }
        }
    }
}
