//! Following a Redis that is newer than any that the tests can run. A mock sends what its sources describe.

use std::io::Write;

use support::{Value, encode_command, wait_until};

use super::mock::{MockPrimary, MockReplica, REDIS_8};
use super::{start, until_field, until_logged};

#[test]
fn compact_hashes_arrive_in_a_snapshot_and_as_himport_is_propagated() {
    let (replica, mut client) = start(&["--appendonly", "yes"]);
    let primary = MockPrimary::for_replica(&mut client);
    let template = b"\xf2\0\x02\x03age\x04name";
    let hash = b"\xfe\0\x20\x05early\0\xc0\x1e\x03ada";
    let file = [&b"REDIS0015"[..], template, hash, b"\xff", &[0; 8]].concat();
    let mut link = primary.send_file(&file, file.len());
    until_field(&mut client, "master_link_status", "up");
    let _older = MockReplica::attach(&replica, REDIS_8);

    // HIMPORT SET becomes a RESTORE whose payload has no checksum.
    let payload = b"\x1f\x01\x02\x03age\x04name\xc0\x1e\x03ada\x0f\0\0\0\0\0\0\0\0\0";
    let mut stream = Vec::new();
    encode_command(
        &mut stream,
        &[b"RESTORE", &b"late"[..], b"0", payload, b"REPLACE"],
    );
    link.write_all(&stream).unwrap();
    wait_until("the stream is applied", || {
        client.run("EXISTS late") == Value::Int(1)
    });
    for key in ["early", "late"] {
        let fields = client.run(&format!("HGETALL {key}"));
        assert_eq!(fields, Value::bulks(&["age", "30", "name", "ada"]));
    }
    until_logged(&replica, "not known to run 'RESTORE' on the key 'late'");
}

#[test]
fn blessings_and_deadlines_of_members_arrive_in_a_snapshot_and_in_the_stream() {
    let (_replica, mut client) = start(&[]);
    let primary = MockPrimary::for_replica(&mut client);
    let deadline = 4_102_444_800_000_u64.to_le_bytes();
    let file = [
        &b"REDIS0017\xfe\0\xf1\x23\x05early"[..],
        &deadline,
        b"\x01\x01\x01m\xff",
        &[0; 8],
    ]
    .concat();
    let mut link = primary.send_file(&file, file.len());
    until_field(&mut client, "master_link_status", "up");
    let mut stream = Vec::new();
    for line in [
        "SADDEX late PXAT 4102444800000 MEMBERS 1 m",
        "BLESS SET late NO-EVICT",
        "SET end 1",
    ] {
        encode_command(&mut stream, &Vec::from_iter(line.split(' ')));
    }
    link.write_all(&stream).unwrap();
    wait_until("the stream is applied", || {
        client.run("EXISTS end") == Value::Int(1)
    });
    for key in ["early", "late"] {
        assert_eq!(
            client.run(&format!("BLESS GET {key}")),
            Value::bulks(&["NO-EVICT"])
        );
        let times = client.run(&format!("SEXPIRETIME {key} MEMBERS 1 m"));
        assert_eq!(times, Value::Array(vec![Value::Int(4_102_444_800)]));
    }
}
