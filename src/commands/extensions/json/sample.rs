//! Documents for the tests of RDB files and the fuzzers.

use super::tree::{Node, Number};
use super::{Document, parse, print};
use crate::store::types::added::{Added, Sample};

pub const SAMPLE: Sample = Sample {
    make,
    describe,
    exercise,
};

fn make(words: &[Vec<u8>]) -> Added {
    let mut root = Node::empty(true);
    for word in words {
        let text = String::from_utf8_lossy(word);
        let mut array = Node::empty(false);
        let share = Number::Float(word.len() as f64 / 7.0);
        array.splice(0..0, &[Node::string(text.as_bytes()), Node::number(share)]);
        root.set_member(text.as_bytes(), &array);
    }
    Added::new(Document(root))
}

fn describe(value: &Added) -> Vec<String> {
    let mut text = Vec::new();
    print::compact(value.downcast::<Document>().unwrap().0.value(), &mut text);
    vec![String::from_utf8(text).unwrap()]
}

fn exercise(value: &mut Added) {
    let Document(root) = value.downcast_mut().unwrap();
    root.merge(
        parse::parse(br#"{"a":{"b":1},"":null}"#, None)
            .unwrap()
            .node
            .value(),
    );
    assert!(root.value().member(b"a").is_some() && root.value().member(b"").is_none());
}
