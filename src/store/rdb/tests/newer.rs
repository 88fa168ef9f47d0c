//! The formats of Redis 8.10 and 8.12 and of Valkey 9.2. These bytes follow those projects' descriptions, and are
//! not the servers' own output.

use super::layouts::{listpack, string};
use super::{contents, restore, seal};
use crate::store::rdb::{Blocks, DumpPayload, Record, Writer, check, check_all};
use crate::store::types::Limits;

const PAIRS: [&str; 2] = ["age 30", "name ada"];
const TEMPLATE: &[u8] = b"\xf2\x07\x02\x03age\x04name";

/// The names are in a listpack or are strings, and so are the values.
pub fn payloads() -> impl Iterator<Item = Vec<u8>> {
    let names = [
        [&b"\0"[..], &listpack("age name")].concat(),
        b"\x01\x02\x03age\x04name".to_vec(),
    ];
    let with_values = |names: Vec<u8>| {
        [
            [b"\x1d", &names[..], &listpack("99 30 ada")].concat(),
            [b"\x1f", &names[..], b"\xc0\x1e\x03ada"].concat(),
        ]
    };
    (names.into_iter().flat_map(with_values)).map(|body| seal(&body, 15))
}

fn file(header: &str, records: &[&[u8]]) -> Vec<u8> {
    [header.as_bytes(), &records.concat(), b"\xff", &[0; 8]].concat()
}

#[test]
fn a_compact_hash_is_restored_and_passed_on_as_an_ordinary_one() {
    for payload in payloads() {
        let hash = restore(&payload).unwrap().unwrap();
        assert_eq!(contents(hash.view()), PAIRS);
        let payload = DumpPayload::open(&payload).unwrap();
        let portable = payload.to_portable(&mut Writer::new(true), hash.view());
        assert_eq!((portable[0], portable[portable.len() - 10]), (16, 11));
    }
}

#[test]
fn a_template_serves_the_hashes_of_every_later_block() {
    let filler = [&b"\0\x01f"[..], &string(&[b'x'; 16_000])]
        .concat()
        .repeat(70);
    let packed = [&b"\x1e\x01p"[..], &listpack("7 30 ada")].concat();
    let spread = b"\x20\x01s\x07\xc0\x1e\x03ada";
    let file = file("REDIS0015", &[TEMPLATE, &packed, &filler, spread, &packed]);
    let (mut blocks, mut hashes) = (0, Vec::new());
    for block in Blocks::new(&file[..]).unwrap().map(Result::unwrap) {
        blocks += 1;
        let visited = block.for_each(|_, record| {
            if let Record::Entry(entry) = record
                && *entry.key != *b"f"
            {
                let hash = entry.value.decode(&Limits::default(), 0)?;
                hashes.push(contents(hash.view().unwrap()));
            }
            Ok(())
        });
        visited.unwrap();
    }
    assert_eq!(
        (blocks, hashes),
        (2, vec![PAIRS.map(String::from).to_vec(); 3])
    );
}

#[test]
fn a_hash_that_does_not_fit_its_template_is_damage() {
    let packed = |values| [&b"\x1e\x01p"[..], &listpack(values)].concat();
    for (record, expected) in [
        (packed("8 30 ada"), "template is missing"),
        (b"\x20\x01s\x08\x01a\x01b".to_vec(), "template is missing"),
        (packed("7 30"), "lacks an element"),
        (packed("7 30 ada more"), "more values than names"),
        (TEMPLATE.to_vec(), "the same ID"),
        (
            b"\xf2\x08\x02\x01a\x01a\x20\x01s\x08\x01x\x01y".to_vec(),
            "comes twice",
        ),
    ] {
        let error = check(&file("REDIS0015", &[TEMPLATE, &record])[..]).unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
    }
}

#[test]
fn a_newer_file_or_payload_of_known_types_loads() {
    for header in ["REDIS0015", "REDIS0016", "REDIS0017", "VALKEY081"] {
        let summary = check(&file(header, &[b"\0\x01k\x01v"])[..]).unwrap();
        assert_eq!(summary.version.to_string(), header);
        assert_eq!(summary.keys["string"], 1);
        let version = summary.version.number() as u8;
        assert!(restore(&seal(b"\0\x01v", version)).is_ok());
    }
    let expiring = b"\x16\x01\x01a\x011\x09\0\0\0\0\0\0\0";
    let hash = restore(&seal(expiring, 81)).unwrap().unwrap();
    assert_eq!(contents(hash.view()), ["a 1 until 9"]);
}

#[test]
fn an_unknown_type_is_named_with_its_key() {
    for (header, record, name) in [
        (
            "REDIS0017",
            &b"\x21\x01k\x09\x02xy"[..],
            "the Roaring bitmap type",
        ),
        ("REDIS0017", b"\x24\x01k\x09", "the GCRA type"),
        (
            "VALKEY081",
            b"\x17\x01k\x01\x02/a\x01\x01f\x01v",
            "the path hash type",
        ),
    ] {
        let mut report = Vec::new();
        let twice = file(header, &[record, b"\0\x01s\x01v", record]);
        check_all(&twice[..], |_| Ok(()), &mut report).unwrap_err();
        let expected = format!("{name}, in the key 'k', is not supported");
        assert_eq!(report.len(), 2);
        assert!(
            report.iter().all(|it| it.ends_with(&expected)),
            "{report:?}"
        );
    }
    let error = check(&file("REDIS0017", &[b"\x3c\x01kmore"])[..]).unwrap_err();
    assert!(error.to_string().contains("the type 60, in the key 'k'"));
}

#[test]
fn members_keep_their_deadlines_in_both_layouts() {
    let earliest = 100_u64.to_le_bytes();
    let packed = [b"\x22", &earliest[..], &listpack("a 100 7 105 c 0")].concat();
    let spread = [b"\x23", &earliest[..], b"\x03\x01\x01a\x06\xc0\x07\0\x01c"].concat();
    for body in [&packed, &spread] {
        let set = restore(&seal(body, 17)).unwrap().unwrap();
        assert_eq!(contents(set.view()), ["7 until 105", "a until 100", "c"]);
        let written = DumpPayload::write(&mut Writer::new(true), set.view());
        assert_eq!(written, seal(&spread, 17));
    }
    for flawed in ["a 100 a 0", "a 100 b", "a soon"] {
        let body = [b"\x22", &earliest[..], &listpack(flawed)].concat();
        assert!(restore(&seal(&body, 17)).is_err(), "{flawed}");
    }
}

#[test]
fn a_key_may_be_marked_as_blessed() {
    let file = file("REDIS0016", &[b"\xf1\0\x01a\x01v", b"\0\x01b\x01v"]);
    let mut blessed = Vec::new();
    let block = Blocks::new(&file[..]).unwrap().next().unwrap().unwrap();
    let visited = block.for_each(|_, record| {
        if let Record::Entry(entry) = record {
            blessed.push(entry.is_blessed);
        }
        Ok(())
    });
    visited.unwrap();
    assert_eq!(blessed, [true, false]);
}
