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
