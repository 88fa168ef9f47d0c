//! Finds the first of up to 64 prefixes that a name begins with. Each byte of the name rules some of them out, so
//! no branch depends on which one matches.

pub const MOST_PREFIXES: usize = u64::BITS as usize;

/// Each mask has a bit for each prefix.
pub struct PrefixSet {
    /// For each position and byte, the prefixes that have that byte there or have already ended.
    allowed: Vec<[u64; 256]>,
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
                mask(&|prefix| prefix.get(at).is_none_or(|&own| own == byte as u8))
            })
        };
        let longest = prefixes.iter().map(|it| it.len()).max().unwrap_or(0);
        Self {
            allowed: (0..longest).map(allowed_at).collect(),
            fitting: (0..=longest)
                .map(|len| mask(&|prefix| prefix.len() <= len))
                .collect(),
        }
    }

    /// The index of the first prefix that matches, or [`MOST_PREFIXES`] if none does.
    #[inline]
    pub fn find(&self, name: &[u8]) -> usize {
        let mut matching = self.fitting[name.len().min(self.allowed.len())];
        for (allowed, &byte) in self.allowed.iter().zip(name) {
            matching &= allowed[usize::from(byte)];
        }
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
        for count in [0, 1, 3, 10, MOST_PREFIXES] {
            let words: Vec<_> = (0..count).map(|_| [word(6), vec![255]].concat()).collect();
            let prefixes: Vec<_> = words.iter().map(Vec::as_slice).collect();
            let set = PrefixSet::new(&prefixes);
            for name in (0..500).map(|_| word(9)) {
                let expected = prefixes.iter().position(|it| name.starts_with(it));
                assert_eq!(set.find(&name), expected.unwrap_or(MOST_PREFIXES));
            }
        }
    }
}
