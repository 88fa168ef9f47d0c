//! Filters for the tests of RDB files and the fuzzers.

use super::classic::Classic;
use super::{Bloom, Design};
use crate::commands::extensions::sketch::saved_fields;
use crate::store::types::added::{Added, Sample};

pub const CLASSIC: Sample = Sample {
    make: |words| {
        let design = Design {
            capacity: words.len() as u64 / 4 + 10,
            expansion: 1,
            ..Design::default()
        };
        fill(Bloom::Classic(Classic::new(design).unwrap()), words)
    },
    describe: saved_fields,
    exercise,
};

pub const BLOCKED: Sample = Sample {
    make: |words| fill(Bloom::blocked(Design::default()).unwrap(), words),
    ..CLASSIC
};

fn fill(mut filter: Bloom, words: &[Vec<u8>]) -> Added {
    for word in words {
        filter.insert(word).unwrap();
    }
    Added::new(filter)
}

fn exercise(value: &mut Added) {
    let filter: &mut Bloom = value.downcast_mut().unwrap();
    for byte in 0..200u8 {
        assert!(filter.insert(&[byte]).is_err() || filter.contains(&[byte]));
    }
    filter.summary();
}
