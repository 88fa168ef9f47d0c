//! Layouts that are read but never written, and sound framing around unsound contents.

use super::{contents, restore, restore_under, seal};
use crate::store::rdb::listpack::Listpack;
use crate::store::rdb::{DumpPayload, FaultKind, Writer};
use crate::store::types::Limits;

pub fn string(bytes: &[u8]) -> Vec<u8> {
    [&(0x4000 | bytes.len() as u16).to_be_bytes(), bytes].concat()
}

pub fn listpack(words: &str) -> Vec<u8> {
    let mut listpack = Listpack::default();
    words.split(' ').for_each(|it| listpack.push(it.as_bytes()));
    string(listpack.finish())
}

/// Each element is given with its tag.
fn ziplist(elements: &[&[u8]]) -> Vec<u8> {
    let mut body = Vec::new();
    let mut previous = 0;
    for element in elements {
        body.push(std::mem::replace(&mut previous, element.len() as u8 + 1));
        body.extend_from_slice(element);
    }
    let size = body.len() as u8 + 11;
    let tail = size - 1 - previous;
    let count = elements.len() as u8;
    string(
        &[
            &[size, 0, 0, 0, tail, 0, 0, 0, count, 0],
            &body[..],
            b"\xff",
        ]
        .concat(),
    )
}

/// A stream with a node at 5-0, and `rest` after its length of one and its last ID of 9-0.
fn stream(layout: u8, node: &str, rest: &[&[u8]]) -> Vec<u8> {
    let opening = [
        &[layout, 1],
        &string(&id(5))[..],
        &listpack(node),
        &[1, 9, 0],
    ];
    [&opening, rest].concat().concat()
}

fn id(millis: u8) -> [u8; 16] {
    (u128::from(millis) << 64).to_be_bytes()
}

const NODE: &str = "1 1 1 name 0 3 0 0 gone 4 2 1 0 kept 4";
const TIME: &[u8] = &700u64.to_le_bytes();

/// A stream in the first layout, whose group has one entry pending, and gives these to a consumer.
fn stream_with_consumer(held: &[u8]) -> Vec<u8> {
    let pending = [&b"\x01\x01g\x06\0\x01"[..], &id(6), TIME, b"\x01"].concat();
    let ids: Vec<u8> = held.iter().copied().flat_map(id).collect();
    stream(
        15,
        NODE,
        &[&pending, b"\x01\x01c", TIME, &[held.len() as u8], &ids],
    )
}

/// Each with its version, and its elements.
fn sound() -> Vec<(Vec<u8>, u8, &'static str)> {
    let pairs = ziplist(&[b"\x01a", b"\xf3", b"\x40\x01b", b"\xfe\xfd"]);
    let ints = ziplist(&[
        b"\xc0\0\x80",
        b"\xf0\xff\xff\xff",
        b"\xd0\0\0\0\x01",
        b"\xe0\0\0\0\0\x01\0\0\0",
        b"\x80\0\0\0\x01x",
    ]);
    let expiring = "a 1 until 700,b 2";
    let cases: [(&[&[u8]], u8, &str); _] = [
        (&[b"\x01\x02\x01a\xc0\xff"], 1, "a,-1"),
        (
            &[b"\x03\x03\x01a\xfe\x01b\x031.5\x01c\xff"],
            6,
            "c -inf,b 1.5,a inf",
        ),
        (&[b"\x09", &string(b"\x01\x01a\x01\x02bxx\xff")], 2, "a b"),
        (&[b"\x0a", &ints], 6, "-32768,-1,16777216,4294967296,x"),
        (&[b"\x0c", &pairs], 6, "b -3,a 2"),
        (&[b"\x0d", &pairs], 6, "a 2,b -3"),
        (
            &[b"\x0e\x03", &pairs, &ziplist(&[]), &pairs],
            7,
            "a,2,b,-3,a,2,b,-3",
        ),
        (&[b"\x16\x02\0\x01b\x012\x42\xbc\x01a\x011"], 12, expiring),
        (&[b"\x17", &listpack("b 2 0 a 1 700")], 12, expiring),
        (
            &[b"\x16\x02\x01a\x011", TIME, b"\x01b\x012", &[0xff; 8]],
            80,
            expiring,
        ),
        (
            &[b"\xf3\x01\x01\x83\x10\0\x02\x05\x05\x01m\0", b"\0\x01v"],
            13,
            "v",
        ),
    ];
    let join = |(parts, version, elements): (&[&[u8]], _, _)| (parts.concat(), version, elements);
    cases.map(join).into()
}

pub fn payloads() -> Vec<Vec<u8>> {
    let sealed = sound().into_iter();
    let sealed = sealed.map(|(body, version, _)| seal(&body, version));
    sealed
        .chain([seal(&stream_with_consumer(&[6]), 9)])
        .collect()
}

#[test]
fn older_layouts_and_valkey_s_are_read() {
    for (body, version, elements) in sound() {
        let object = restore(&seal(&body, version)).expect(elements).unwrap();
        assert_eq!(contents(object.view()).join(","), elements);
    }
}

#[test]
fn an_old_stream_gets_the_history_that_its_entries_imply() {
    let restored = restore(&seal(&stream_with_consumer(&[6]), 9));
    let Ok(Some(crate::store::keyspace::Object::Stream(stream))) = restored else {
        panic!("the stream is sound");
    };
    let history = stream.log().history();
    let group = stream.group(b"g").unwrap();
    assert_eq!(
        (history.entries_added, stream.log().first_id().millis),
        (1, 6)
    );
    assert_eq!(group.cursor.entries_read, Some(1));
    assert_eq!(group.consumers().next().unwrap().active_time, Some(700));
}

#[test]
fn a_size_that_just_fills_two_bytes_may_take_three() {
    for back_size in [&b"\x7f\xff"[..], b"\0\xff\xff"] {
        let size = 16_390 + back_size.len() as u32;
        let element = [&b"\xf0\xfa\x3f\0\0"[..], &[b'x'; 16_378], back_size].concat();
        let opening = [&b"\x14\x80"[..], &size.to_be_bytes(), &size.to_le_bytes()].concat();
        let body = [&opening[..], b"\x01\0", &element, b"\xff"].concat();
        let set = restore(&seal(&body, 11)).unwrap().unwrap();
        assert_eq!(contents(set.view()), ["x".repeat(16_378)]);
    }
}

#[test]
fn expired_fields_are_dropped_on_request() {
    let at = |words, now| {
        let payload = seal(&[&b"\x17"[..], &listpack(words)].concat(), 12);
        let hash = restore_under(&payload, &Limits::default(), now).unwrap();
        hash.map(|hash| contents(hash.view()).join(","))
    };
    assert_eq!(at("a 1 700 b 2 0", 700).unwrap(), "a 1 until 700,b 2");
    assert_eq!(at("a 1 700 b 2 0", 701).unwrap(), "b 2");
    assert_eq!(at("a 1 700", 701), None);
}

#[test]
fn a_payload_is_made_portable_if_its_value_allows() {
    for (body, version, expected) in [
        (b"\0\x01v and more".to_vec(), 14, 11),
        ([&b"\x17"[..], &listpack("a 1 0")].concat(), 14, 11),
        ([b"\x16\x01\x01a\x011", TIME].concat(), 80, 12),
    ] {
        let payload = seal(&body, version);
        let object = restore(&payload).unwrap().unwrap();
        let payload = DumpPayload::open(&payload).unwrap();
        let portable = payload.to_portable(&mut Writer::new(true), object.view());
        assert_eq!(portable[portable.len() - 10], expected);
        let copy = restore(&portable).unwrap().unwrap();
        assert_eq!(contents(copy.view()), contents(object.view()));
    }
}

#[test]
fn unsound_contents_are_refused_with_their_cause() {
    let long = string(&[b'x'; 70]);
    let ints = |ints: &[u8]| string(&[b"\x02\0\0\0\x02\0\0\0", ints].concat());
    let cases: [(&[&[u8]], &str); _] = [
        (&[b"\x02\x02\x01a\x01a"], "comes twice"),
        (&[b"\x02\x02\x017\xc0\x07"], "integers repeat"),
        (&[b"\x02\x02", &long, &long], "comes twice"),
        (&[b"\x04\x02\x01a", &long, b"\x01a\0"], "comes twice"),
        (&[b"\x05\x02", &long, TIME, &long, &[0; 8]], "comes twice"),
        (&[b"\x05\x01\x01a", &f64::NAN.to_le_bytes()], "not a number"),
        (&[b"\x0b", &ints(b"\x02\0\x01\0")], "out of order"),
        (&[b"\x0b", &ints(b"\x02\0")], "two different sizes"),
        (&[b"\x10", &listpack("a 1 b")], "no value"),
        (&[b"\x10", &listpack("a 1 a 2")], "comes twice"),
        (&[b"\x11", &listpack("a 1 b 2 a 3")], "comes twice"),
        (&[b"\x11", &listpack("a nan")], "not a number"),
        (&[b"\x14", &listpack("a b c d e f g h i a")], "comes twice"),
        (
            &[b"\x14", &string(b"\x08\0\0\0\x01\0\x85\xff")],
            "past its end",
        ),
        (&[b"\x17", &listpack("a 1 281474976710656")], "out of range"),
        (&[b"\0\xc3\x02\x04\x40\0"], "compressed string is damaged"),
        (
            &[&stream(15, "2 0 1 a 0 2 1 0 x 4 2 1 0 y 4", &[b"\0"])],
            "out of order",
        ),
        (
            &[&stream(15, "1 0 1 a 0 2 9 0 x 4", &[b"\0"])],
            "after its last ID",
        ),
        (&[&stream(15, "1 0 0 0 2 0 0 3", &[b"\0"])], "no fields"),
        (&[&stream_with_consumer(&[])], "no consumer"),
        (&[&stream_with_consumer(&[6, 6])], "two consumers"),
        (&[&stream_with_consumer(&[6, 7])], "not pending"),
    ];
    for (parts, expected) in cases {
        let cause = restore(&seal(&parts.concat(), 14)).err();
        let fits = matches!(cause, Some(FaultKind::Corrupt(text)) if text.contains(expected));
        assert!(fits, "{cause:?} should say `{expected}`");
    }
}

#[test]
fn what_is_not_supported_is_named() {
    for (body, name) in [
        (
            &b"\x07\x81\x4d\x20\xc1\xf9\x36\x0f\x10\x04"[..],
            "TSDB-TYPE",
        ),
        (b"\xf3\x01\0\x83\x10\0\0\0\x01v", "class ABCD"),
    ] {
        let cause = restore(&seal(body, 14)).err();
        let fits = matches!(&cause, Some(FaultKind::Unsupported(what)) if what.contains(name));
        assert!(fits, "{cause:?} should name {name}");
    }
}
