//! JSON text, paths, and the CBOR in RedisJSON's files.

use support::Value;

use crate::fuzz::harness::Target;
use crate::fuzz::rig::ask;
use crate::server::json::cbor_payload;

const DOCUMENT: &[u8] =
    br#"{"a":[1,2.5,{"a":"text","b":[true,null,-7]}],"b":{"a":{"c":"\u00e9\n"},"10":1e300}}"#;

pub fn target(name: &'static str, seeds: fn() -> Vec<Vec<u8>>, check: fn(&[u8])) {
    let target = Target {
        name,
        seeds,
        check,
        megabytes: 256,
        mutations: 2000,
    };
    target.run();
}

/// The key's document is valid JSON, and is the same once it has been saved and loaded.
fn checked_text() -> Option<serde_json::Value> {
    let text = ask(&[b"JSON.GET", b"json"]);
    let value = serde_json::from_slice(text.as_bytes()?).unwrap();
    let payload = ask(&[b"DUMP", b"json"]);
    assert_eq!(
        ask(&[
            b"RESTORE",
            b"json",
            b"0",
            payload.as_bytes().unwrap(),
            b"REPLACE"
        ]),
        Value::ok()
    );
    assert_eq!(ask(&[b"JSON.GET", b"json"]), text);
    Some(value)
}

#[test]
fn json_text() {
    let seeds = || {
        let long = format!(
            "[{},{{\"k\":\"{}\",\"k\":1}}]",
            "1.25,".repeat(400) + "0",
            "x".repeat(1100)
        );
        vec![
            DOCUMENT.into(),
            long.into(),
            ("[".repeat(127) + &"]".repeat(127)).into(),
        ]
    };
    target("json_text", seeds, |input| {
        let is_stored = ask(&[b"JSON.SET", b"json", b"$", input]) == Value::ok();
        let stored = checked_text().filter(|_| is_stored);
        assert_eq!(stored, serde_json::from_slice(input).ok());
    });
}

#[test]
fn json_paths() {
    let path_seeds = || {
        let paths = [
            "$..a[0,-1,2]..*",
            "a[1:3:2]['b',\"a\"]",
            "$..[?(@.a =~ '^t' && (@.b[0] == true || $.b.10 > 1.5) || @ != null)]",
            "$.b[?@.c].c",
        ];
        paths.map(Vec::from).into()
    };
    target("json_paths", path_seeds, |path| {
        let writes: [&[&[u8]]; _] = [
            &[b"JSON.SET", b"[0]"],
            &[b"JSON.MERGE", br#"{"a":null,"c":{"d":1}}"#],
            &[b"JSON.ARRINSERT", b"1", b"{}"],
            &[b"JSON.NUMMULTBY", b"1e9"],
            &[b"JSON.CLEAR"],
            &[b"JSON.DEL"],
        ];
        for write in writes {
            ask(&[b"JSON.SET", b"json", b"$", DOCUMENT]);
            let before = ask(&[b"JSON.GET", b"json"]);
            ask(&[b"JSON.GET", b"json", path]);
            if ask(&[&[write[0], b"json", path], &write[1..]].concat()).is_error() {
                assert_eq!(ask(&[b"JSON.GET", b"json"]), before);
            }
            checked_text();
        }
    });
}

#[test]
fn json_cbor() {
    let seeds = || {
        let packed = b"\x84\xd8\x48\x42\x01\xff\xd8\x54\x42\x00\x3e\xda\x00\x01\x00\x00\x42\xc0\x3f\xd8\x55\x44\xcd\xcc\xcc\x3d";
        vec![
            b"\xa2\x61a\x83\x01\x38\x63\xf9\x3e\x00\x61b\x82\xf5\xf6".into(),
            packed.into(),
        ]
    };
    target("json_cbor", seeds, |cbor| {
        ask(&[b"RESTORE", b"json", b"0", &cbor_payload(cbor), b"REPLACE"]);
        checked_text();
    });
}
