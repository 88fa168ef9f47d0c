//! Finds the first of up to 64 prefixes that a name begins with. A few bytes of the name, at the positions that tell
//! the prefixes apart best, nearly always leave one candidate. So no branch depends on which prefix matches.

pub const MOST_PREFIXES: usize = u64::BITS as usize;
const POSITIONS: usize = 3;
/// This much of a prefix is compared as one number.
const HEAD: usize = size_of::<u128>();

#[derive(Default)]
struct Prefix {
    head: u128,
    /// The bits of `head` that the prefix fills.
    mask: u128,
    bytes: Box<[u8]>,
}

pub struct PrefixSet {
    positions: [usize; POSITIONS],
    /// For each position and byte, a bit for each prefix that has that byte there or has already ended.
    allowed: [[u64; 256]; POSITIONS],
    prefixes: [Prefix; MOST_PREFIXES],
}

/// The first bytes of a name, padded with zeros.
#[inline(always)]
fn head_of(name: &[u8]) -> u128 {
    match (name.first_chunk(), name.first_chunk(), name.last_chunk()) {
        (Some(&head), ..) => u128::from_le_bytes(head),
        (_, Some(&first), Some(&last)) => {
            let rest = u64::from_le_bytes(last).unbounded_shr(8 * (HEAD - name.len()) as u32);
            u128::from(u64::from_le_bytes(first)) | u128::from(rest) << 64
        }
        _ => (name.iter().rev()).fold(0, |head, &byte| head << 8 | u128::from(byte)),
    }
}

/// Chooses one position after another, each to tell apart as many of the remaining pairs of prefixes as it can.
fn telling_positions(prefixes: &[&[u8]]) -> [usize; POSITIONS] {
    let longest = prefixes.iter().map(|it| it.len()).max().unwrap_or(0);
    let with_each = |first| prefixes.iter().map(move |second| [first, second]);
    let mut pairs: Vec<_> = prefixes.iter().flat_map(with_each).collect();
    let differ = |[first, second]: &[&&[u8]; 2], at: usize| {
        (first.get(at).zip(second.get(at))).is_some_and(|(a, b)| a != b)
    };
    std::array::from_fn(|_| {
        let told_apart = |&at: &usize| pairs.iter().filter(|pair| differ(pair, at)).count();
        let best = (0..longest).rev().max_by_key(told_apart).unwrap_or(0);
        pairs.retain(|pair| !differ(pair, best));
        best
    })
}

impl PrefixSet {
    pub fn new(prefixes: &[&[u8]]) -> Self {
        assert!(prefixes.len() <= MOST_PREFIXES);
        let positions = telling_positions(prefixes);
        let allowing = |at: usize, byte: usize| {
            let allows = |prefix: &[u8]| prefix.get(at).is_none_or(|&own| usize::from(own) == byte);
            (0..)
                .zip(prefixes)
                .map(|(bit, it)| u64::from(allows(it)) << bit)
                .sum()
        };
        let prefix = |&bytes: &&[u8]| Prefix {
            head: head_of(bytes),
            mask: head_of(&[u8::MAX; HEAD][..bytes.len().min(HEAD)]),
            bytes: bytes.into(),
        };
        Self {
            positions,
            allowed: positions.map(|at| std::array::from_fn(|byte| allowing(at, byte))),
            prefixes: std::array::from_fn(|at| prefixes.get(at).map(prefix).unwrap_or_default()),
        }
    }

    /// The index of the first prefix that matches, or [`MOST_PREFIXES`] if none does.
    #[inline(always)]
    pub fn find(&self, name: &[u8]) -> usize {
        let mut candidates = u64::MAX;
        for (&at, allowed) in self.positions.iter().zip(&self.allowed) {
            // Beyond the name's end any byte will do, since a prefix that matches has ended too.
            candidates &= allowed[usize::from(name.get(at).copied().unwrap_or(0))];
        }
        let head = head_of(name);
        while let Some(prefix) = self.prefixes.get(candidates.trailing_zeros() as usize) {
            let is_match = match prefix.bytes.len() <= name.len().min(HEAD) {
                true => head & prefix.mask == prefix.head,
                false => name.starts_with(&prefix.bytes),
            };
            if is_match {
                break;
            }
            candidates &= candidates - 1;
        }
        candidates.trailing_zeros() as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_trying_each_prefix() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut word = |longest: usize| -> Vec<u8> {
            (0..rng.usize(..=longest))
                .map(|_| [0, 255][rng.usize(..2)])
                .collect()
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
                .map(|_| [stem.clone(), word(6), vec![0]].concat())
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
