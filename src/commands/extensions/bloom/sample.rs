//! Filters for the tests of RDB files and the fuzzers.

use super::filter::Bloom;
use super::layer::Item;
use crate::store::types::added::{Added, Sample};

pub const SAMPLE: Sample = Sample {
    make,
    describe,
    exercise,
};

fn make(words: &[Vec<u8>]) -> Added {
    let mut filter = Bloom::default();
    for word in words {
        filter.insert(Item::new(word)).unwrap();
    }
    Added::new(filter)
}

fn describe(value: &Added) -> Vec<String> {
    let filter: &Bloom = value.downcast().unwrap();
    let mut lines = vec![format!("{:?}", filter.design())];
    for layer in filter.layers() {
        lines.push(format!("{:?} {}", layer.shape(), layer.items()));
        layer.write_chunks(|bytes| lines.push(bytes.escape_ascii().to_string()));
    }
    lines
}

fn exercise(value: &mut Added) {
    let filter: &mut Bloom = value.downcast_mut().unwrap();
    for item in (0..200u8).map(|byte| Item::new(&[byte])) {
        assert!(filter.insert(item).is_err() || filter.contains(item));
    }
}
