//! What comparing DUMP and RESTORE with Redis cannot show: versions, Valkey's payloads, idle times
//! and the passing of time.

use shardine::store::rdb::Checksum;
use support::{Client, Value, wait_until};

use crate::server::{assert_error, spread_server};

fn dump(client: &mut Client, key: &str) -> Vec<u8> {
    let reply = client.call(&["DUMP", key]);
    reply.as_bytes().expect("the key exists").to_vec()
}

fn restore(client: &mut Client, key: &str, payload: &[u8], options: &[&str]) -> Value {
    let mut words = vec![b"RESTORE", key.as_bytes(), b"0", payload];
    words.extend(options.iter().map(|option| option.as_bytes()));
    client.call(&words)
}

fn seal(body: &[u8], version: u8) -> Vec<u8> {
    let summed = [body, &[version, 0]].concat();
    [&summed[..], &Checksum::of(&summed).to_le_bytes()].concat()
}

#[test]
fn a_payload_has_the_lowest_version_that_holds_it() {
    let server = spread_server(2);
    let mut client = server.client();
    for (line, version) in [
        ("HSET h a 1 b 2", 11),
        ("HEXPIRE h 1000 FIELDS 1 a", 12),
        ("HPERSIST h FIELDS 1 a", 11),
        ("XADD s 1-1 a b", 11),
        ("XGROUP CREATE s g 0", 11),
        ("XREADGROUP GROUP g c STREAMS s >", 11),
        ("XNACK s g FAIL IDS 1 1-1", 14),
        ("XACK s g 1-1", 11),
        ("XCFGSET s IDMP-MAXSIZE 5", 13),
        ("XCFGSET s IDMP-MAXSIZE 100", 11),
        ("XADD s IDMP p i * a b", 13),
    ] {
        assert!(!client.run(line).is_error(), "{line}");
        let payload = dump(&mut client, if line.starts_with('H') { "h" } else { "s" });
        assert_eq!(payload[payload.len() - 10], version, "after {line}");
    }
}

#[test]
fn a_restored_stream_recognises_a_retry() {
    let server = spread_server(2);
    let mut client = server.client();
    let id = client.run("XADD s IDMP producer first * a b");
    let payload = dump(&mut client, "s");
    assert_eq!(restore(&mut client, "copy", &payload, &[]), Value::ok());
    assert_eq!(client.run("XADD copy IDMP producer first * a b"), id);
    assert_eq!(client.run("XLEN copy"), Value::Int(1));
}

#[test]
fn restored_fields_expire_unread() {
    let server = spread_server(5);
    let mut client = server.client();
    // Valkey's layout, with one field whose deadline is long past.
    let payload = seal(b"\x16\x01\x01f\x01v\x09\0\0\0\0\0\0\0", 80);
    assert_eq!(restore(&mut client, "h", &payload, &[]), Value::ok());
    wait_until("the hash has gone", || {
        client.run("DBSIZE") == Value::Int(0)
    });
}

#[test]
fn restore_sets_the_idle_time() {
    let server = spread_server(2);
    let mut client = server.client();
    let reply = restore(
        &mut client,
        "k",
        &seal(b"\0\x01v", 11),
        &["IDLETIME", "5000"],
    );
    assert_eq!(reply, Value::ok());
    let idle = client.run("OBJECT IDLETIME k").as_int();
    assert!(matches!(idle, Some(5000..5100)), "{idle:?}");
}

#[test]
fn a_bad_payload_leaves_the_old_value() {
    let server = spread_server(2);
    let mut client = server.client();
    client.run("SET k old");
    let mut changed = seal(b"\0\x01v", 11);
    changed[2] ^= 1;
    for (payload, error) in [
        (changed, "ERR DUMP payload version or checksum are wrong"),
        (seal(b"\0\x01v", 18), "ERR DUMP payload version"),
        (seal(b"\0\x02v", 11), "ERR Bad data format"),
        (seal(b"\x02\0", 11), "ERR Bad data format"),
        (seal(b"\x1c\0", 14), "ERR Bad data format"),
        (seal(b"\x17\0", 81), "ERR Bad data format: the path hash"),
    ] {
        assert_error(restore(&mut client, "k", &payload, &["REPLACE"]), error);
    }
    assert_eq!(client.run("GET k"), Value::bulk("old"));
}
