//! Values and files that are written and read back, whole and damaged.

mod files;
mod layouts;
mod newer;

use fastrand::Rng;

use super::lzf::{Compressor, MAX_PIECE, decompress};
use super::samples::{contents, objects, use_up, word};
use super::{Checksum, DumpPayload, FaultKind, Output, Writer};
use crate::store::keyspace::{Object, Usage, Value};
use crate::store::types::Limits;
use crate::store::types::list::{End, List};

fn seal(body: &[u8], version: u8) -> Vec<u8> {
    let summed = [body, &[version, 0]].concat();
    [&summed[..], &Checksum::of(&summed).to_le_bytes()].concat()
}

fn restore_under(payload: &[u8], limits: &Limits, now: u64) -> Result<Option<Object>, FaultKind> {
    let decoded = DumpPayload::open(payload)?.value()?.decode(limits, now);
    let decoded = decoded.map_err(|fault| fault.cause)?;
    Ok(decoded.view().map(Value::to_object))
}

fn restore(payload: &[u8]) -> Result<Option<Object>, FaultKind> {
    restore_under(payload, &Limits::default(), 0)
}

fn dump(value: Value) -> Vec<u8> {
    DumpPayload::write(&mut Writer::new(true), value)
}

#[track_caller]
fn round_trip(object: &Object) -> Object {
    let copy = restore(&dump(object.view())).unwrap().unwrap();
    assert!(contents(copy.view()) == contents(object.view()));
    copy
}

#[test]
fn every_type_comes_back_the_same_at_every_size() {
    let mut rng = Rng::with_seed(1);
    for len in [1, 2, 9, 30, 127, 129, 511, 600, 17_000] {
        for object in objects(&mut rng, len) {
            let copy = round_trip(&object);
            let encoding = object.view().collection_encoding();
            assert_eq!(copy.view().collection_encoding(), encoding, "at {len}");
            use_up(copy);
        }
    }
}

#[test]
fn elements_come_back_at_each_edge_of_a_length() {
    let mut list = List::default();
    for edge in [64, 126, 255, 4096, 16_378, 65_536, MAX_PIECE] {
        for len in edge - 1..=edge + 1 {
            list.push(End::Back, &vec![b'x'; len], &Limits::default());
        }
    }
    use_up(round_trip(&Object::List(list)));
}

#[test]
fn the_reader_s_limits_choose_the_encoding() {
    let tight = Limits {
        hash_max_listpack_entries: 2,
        list_max_listpack_size: 2,
        set_max_intset_entries: 2,
        set_max_listpack_entries: 2,
        zset_max_listpack_entries: 2,
        ..Limits::default()
    };
    for object in objects(&mut Rng::with_seed(2), 9) {
        let copy = restore_under(&dump(object.view()), &tight, 0);
        let copy = copy.unwrap().unwrap();
        assert_eq!(contents(copy.view()), contents(object.view()));
        let encoding = copy.view().collection_encoding().unwrap_or_default();
        assert!(!encoding.starts_with("listpack") && encoding != "intset");
        use_up(copy);
    }
}

#[test]
fn a_damaged_payload_gives_an_error_or_a_sound_value() {
    let mut rng = Rng::with_seed(3);
    let samples = [4, 12, 140].map(|len| objects(&mut rng, len));
    let samples = samples.iter().flatten().flat_map(|object| {
        [true, false]
            .map(|compresses| DumpPayload::write(&mut Writer::new(compresses), object.view()))
    });
    let mut survivors = 0;
    for payload in samples.chain(layouts::payloads()).chain(newer::payloads()) {
        let (body, footer) = payload.split_at(payload.len() - 10);
        for len in 0..body.len() {
            let cut = restore(&seal(&body[..len], footer[0]));
            assert_eq!(cut.err(), Some(FaultKind::Truncated));
        }
        for _ in 0..if body.len() < 1000 { 2000 } else { 100 } {
            let mut damaged = body.to_vec();
            for _ in 0..rng.usize(1..3) {
                let byte = &mut damaged[rng.usize(..body.len())];
                let changes = [0, 0x80, 0x81, 0xff, *byte ^ 1 << rng.u8(..8), rng.u8(..)];
                *byte = rng.choice(changes).unwrap();
            }
            if let Ok(Some(object)) = restore(&seal(&damaged, footer[0])) {
                survivors += 1;
                assert!(restore(&dump(object.view())).is_ok(), "{damaged:?}");
                use_up(object);
            }
        }
    }
    assert!(survivors > 1000);
}

#[test]
fn no_claimed_length_is_allocated() {
    let huge = b"\x81\x0f\xff\xff\xff\xff\xff\xff\xff";
    for layout in 0..40 {
        for prefix in [&b""[..], b"\x01", b"\xc3\x01", b"\0\0\0\0\0\0\0\0"] {
            let body = [&[layout][..], prefix, huge, b"\x01x\x01y"].concat();
            let restored = restore(&seal(&body, 14));
            assert!(restored.is_err() || prefix != b"", "layout {layout}");
        }
    }
}

#[test]
fn compression_agrees_with_another_implementation() {
    let mut rng = Rng::with_seed(4);
    let mut compressor = Compressor::default();
    for words in (1..300).chain([9000]) {
        let mut plain: Vec<u8> = (0..words).flat_map(|_| word(&mut rng)).collect();
        plain.extend(b"xyz"[rng.usize(..3)..].repeat(rng.usize(1..400)));
        let ours = compressor.compress(&plain).to_vec();
        assert_eq!(lzf::decompress(&ours, plain.len()).unwrap(), plain);
        assert_eq!(decompress(&ours, plain.len()).unwrap(), plain);
        assert_eq!(decompress(&ours, plain.len() - 1), None);
        assert_eq!(decompress(&ours, plain.len() + 1), None);
        if let Ok(theirs) = lzf::compress(&plain) {
            assert_eq!(decompress(&theirs, plain.len()).unwrap(), plain);
        }
    }
}

#[test]
fn compression_owes_nothing_to_earlier_strings() {
    let plain = b"a phrase, another phrase, and a third phrase";
    let mut compressor = Compressor::default();
    let first = compressor.compress(plain).to_vec();
    assert!(first.len() < plain.len());
    // Enough for its positions to run out and start again.
    assert!((0..600_000).all(|_| compressor.compress(plain) == first));
}

#[derive(Default)]
struct Spilling {
    buffer: Vec<u8>,
    spilled: Vec<u8>,
    most_held: usize,
}

impl Output for Spilling {
    fn buffer(&mut self) -> &mut Vec<u8> {
        &mut self.buffer
    }

    fn spill(&mut self) {
        self.most_held = self.most_held.max(self.buffer.len());
        self.spilled.append(&mut self.buffer);
    }
}

#[test]
fn a_large_value_passes_through_a_small_buffer() {
    let mut rng = Rng::with_seed(5);
    let noise = (0..1 << 20).map(|_| rng.u8(..)).collect();
    let mut samples = objects(&mut rng, 50_000);
    samples.push(Object::String(noise));
    for object in samples {
        let mut out = Spilling::default();
        let mut whole = Vec::new();
        Writer::new(true).entry(&mut out, b"key", object.view(), None, Usage::Fresh);
        Writer::new(true).entry(&mut whole, b"key", object.view(), None, Usage::Fresh);
        out.spill();
        assert!(out.spilled == whole);
        assert!(out.most_held < whole.len() / 2);
    }
}
