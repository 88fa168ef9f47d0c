//! A replica that cannot apply what its primary sends.

use std::io::Write;
use std::process::Command;

use support::{Launch, Metered, Value, limit_file_size, shardine_binary, wait_until};

use super::mock::{ID, MockPrimary, encoded, file_with_key};
use super::{QUICK, field, follow, launch, start, until_field};

/// An RDB with the string `plain`, a module's values `vectors` and `document`, and `far` in database 65,536.
fn foreign_file() -> Vec<u8> {
    let module = |key: &str| {
        let id = [0x81, 1, 2, 3, 4, 5, 6, 7, 0];
        let end = [0];
        [&[7, key.len() as u8], key.as_bytes(), &id, &end].concat()
    };
    let parts = [
        b"REDIS0011\x00\x05plain\x01v".to_vec(),
        module("series"),
        module("document"),
        b"\xfe\x80\x00\x01\x00\x00\x00\x03far\x01v\xff".to_vec(),
        vec![0; 8],
    ];
    parts.concat()
}

#[test]
fn a_stuck_replica_shows_it_and_asks_for_a_full_sync() {
    let replica = Metered::start(&QUICK);
    let mut client = replica.server.client();
    let primary = MockPrimary::for_replica(&mut client);
    let file = file_with_key("old");
    let mut link = primary.send_file(&file, file.len());
    let stream = [
        "SET before 1",
        "MULTI",
        "SET half 1",
        "TS.ADD series 1 0",
        "EXEC",
        "SET after 1",
    ];
    link.write_all(&encoded(&stream)).unwrap();
    until_field(
        &mut client,
        "shardine_link_error",
        "unknown command 'TS.ADD' on 'series'",
    );
    assert_eq!(client.run("EXISTS before half after"), Value::Int(1));

    let (mut link, asked) = primary.accept();
    assert_eq!(asked, "? -1");
    let foreign = foreign_file();
    write!(link, "+FULLRESYNC {ID} 900\r\n${}\r\n", foreign.len()).unwrap();
    link.write_all(&foreign).unwrap();
    until_field(&mut client, "shardine_link_error", "in the key 'series'");
    wait_until("the down time grows", || {
        field(&mut client, "master_link_down_since_seconds")
            .parse::<i64>()
            .unwrap()
            > 0
    });
    assert_eq!(replica.get("/readyz").0, 503);
    assert_eq!(field(&mut client, "slave_priority"), "0");
    assert_eq!(client.run("EXISTS old before"), Value::Int(2));

    let _link = primary.send_file(&file, file.len());
    until_field(&mut client, "master_link_status", "up");
    assert_eq!(replica.get("/readyz").0, 200);
    assert_eq!(field(&mut client, "slave_priority"), "100");
}

#[test]
fn a_command_that_fails_or_has_no_database_stops_the_link_and_names_its_key() {
    for (stream, cause) in [
        (
            ["SELECT 0", "LPUSH text 1"],
            "'lpush' on the key 'text' failed",
        ),
        (
            ["SELECT 9", "SET far 1"],
            "'set' on the key 'far' is for database 9",
        ),
    ] {
        let (_replica, mut client) = start(&["--databases", "4"]);
        let primary = MockPrimary::for_replica(&mut client);
        let file = file_with_key("text");
        let mut link = primary.send_file(&file, file.len());
        link.write_all(&encoded(&stream)).unwrap();
        until_field(&mut client, "shardine_link_error", cause);
        assert_eq!(primary.accept().1, "? -1");
    }
}

#[test]
fn the_records_of_a_slot_move_do_not_stop_the_link() {
    let (_replica, mut client) = start(&[]);
    let primary = MockPrimary::for_replica(&mut client);
    let file = file_with_key("a");
    let mut link = primary.send_file(&file, file.len());
    // The slots of a, b and c are 15495, 3300 and 7365.
    let stream = [
        "CLUSTER SYNCSLOTS CONF ASM-TASK anything",
        "MSET b 1 c 1",
        "TRIMSLOTS RANGES 2 0 10 15000 16383",
        "CLUSTER FLUSHSLOT 3300",
        "SET {a}later 1",
    ];
    link.write_all(&encoded(&stream)).unwrap();
    wait_until("the stream is applied", || {
        client.run("EXISTS {a}later") == Value::Int(1)
    });
    assert_eq!(client.run("EXISTS a b"), Value::Int(0));
    assert_eq!(client.run("EXISTS c"), Value::Int(1));
}

#[test]
fn check_rdb_lists_every_key_that_cannot_be_held() {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(&foreign_file()).unwrap();
    let mut check = Command::new(shardine_binary());
    let output = check.arg("check-rdb").arg(file.path()).output().unwrap();
    let report = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(!output.status.success());
    let is_listed = |key| report.contains(&format!("in the key '{key}'"));
    assert_eq!(
        ["plain", "series", "document", "far"].map(is_listed),
        [false, true, true, true],
        "{report}"
    );
}

#[test]
fn a_replica_whose_aof_cannot_be_written_does_not_look_well() {
    let (primary, mut writer) = start(&[]);
    let cramped = Launch::shardine().prepare(|command| limit_file_size(command, 100_000));
    let (_replica, mut client) = launch(cramped, &["--appendonly", "yes"]);
    follow(&mut client, &primary);
    writer.call(&["SET", "large", &"v".repeat(200_000)]);
    wait_until("the link shows as down", || {
        writer.run("INCR later");
        field(&mut client, "master_link_status") == "down"
    });
    assert!(field(&mut client, "shardine_link_error").starts_with("the AOF cannot be written"));
    assert_eq!(field(&mut client, "slave_priority"), "0");
}
