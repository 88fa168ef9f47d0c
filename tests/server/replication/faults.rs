//! Links that break, primaries that send what they should not, and replicas that stall.

use std::fs;
use std::io::Write;

use rustix::process::Signal;

use super::mock::{ID, MockPrimary};
use super::{field, follow, replica_of, start, until_caught_up, until_field};
use crate::support::{Launch, Value, encode_command};
use crate::words;

fn file_with_key(key: &str) -> Vec<u8> {
    let (server, mut client) = start(&[]);
    client.pipeline(&[format!("SET {key} value"), "SAVE".into()].map(|line| words(&line)));
    fs::read(server.dir().join("dump.rdb")).unwrap()
}

fn encoded(lines: &[&str]) -> Vec<u8> {
    let mut bytes = Vec::new();
    lines
        .iter()
        .for_each(|line| encode_command(&mut bytes, &words(line)));
    bytes
}

#[test]
fn a_broken_or_corrupt_transfer_leaves_the_old_data() {
    // The second has no room for two sets of data, and so goes through a file.
    for maxmemory in ["0", "1"] {
        let (replica, mut client) = start(&[]);
        client.run("SET old value");
        client.call(&["CONFIG", "SET", "maxmemory", maxmemory]);
        let (primary, file) = (MockPrimary::for_replica(&mut client), file_with_key("new"));
        let mut corrupt = file.clone();
        corrupt[file.len() - 12] ^= 1;
        drop(primary.send_file(&file[..file.len() - 5], file.len()));
        let _link = primary.send_file(&corrupt, file.len());
        until_field(&mut client, "shardine_link_error", "checksum");
        assert_eq!(client.run("KEYS *"), Value::bulks(&["old"]));

        let _link = primary.send_file(&file, file.len());
        until_field(&mut client, "master_link_status", "up");
        assert_eq!(client.run("KEYS *"), Value::bulks(&["new"]));
        assert_eq!(replica.log().contains("goes to a file"), maxmemory == "1");
        let mut names = fs::read_dir(replica.dir())
            .unwrap()
            .map(|entry| entry.unwrap().file_name());
        assert!(!names.any(|name| name.to_string_lossy().contains("sync-from")));
    }
}

#[test]
fn a_command_that_cannot_be_applied_stops_the_link_and_is_never_skipped() {
    let (_replica, mut client) = start(&[]);
    let (primary, file) = (MockPrimary::for_replica(&mut client), file_with_key("text"));
    let (mut link, sound) = (
        primary.send_file(&file, file.len()),
        encoded(&["SET before 1"]),
    );
    link.write_all(
        &[
            sound.clone(),
            encoded(&[
                "MULTI",
                "SET half 1",
                "JSON.SET doc $ 1",
                "EXEC",
                "SET after 1",
            ]),
        ]
        .concat(),
    )
    .unwrap();
    until_field(
        &mut client,
        "shardine_link_error",
        "unknown command 'JSON.SET'",
    );
    assert_eq!(client.run("EXISTS before half after").as_int(), Some(1));

    let (mut link, asked) = primary.accept();
    assert_eq!(asked, format!("{ID} {}", 101 + sound.len()));
    link.write_all(&[b"+CONTINUE\r\n".to_vec(), encoded(&["LPUSH text 1"])].concat())
        .unwrap();
    assert_eq!(primary.accept().1, "? -1");
}

#[test]
fn data_that_an_empty_primary_would_wipe_is_kept_in_a_few_files() {
    let (replica, mut client) = start(&[]);
    for round in 1..=5 {
        let (primary, _) = start(&[]);
        client.run("REPLICAOF NO ONE");
        client.run(&format!("SET round {round}"));
        follow(&mut client, &primary);
        assert_eq!(client.run("DBSIZE").as_int(), Some(0));
    }
    let names = fs::read_dir(replica.dir())
        .unwrap()
        .map(|entry| entry.unwrap().file_name());
    assert_eq!(
        names
            .filter(|name| name.to_string_lossy().contains("before-sync"))
            .count(),
        3
    );
    assert_eq!(replica.log().matches("They are kept in").count(), 5);
    for (age, round) in [(1, "5"), (3, "3")] {
        let (dir, name) = (replica.dir(), format!("dump.rdb.before-sync-{age}"));
        let restored = Launch::shardine()
            .dir(dir)
            .args(&["--dbfilename", &name])
            .start()
            .unwrap();
        assert_eq!(restored.client().run("GET round"), Value::bulk(round));
    }
}

#[test]
fn a_replica_that_is_to_leave_nothing_on_the_disk_keeps_no_such_file() {
    let ((primary, _), (replica, mut client)) =
        (start(&[]), start(&["--rdb-del-sync-files", "yes"]));
    client.run("SET key value");
    follow(&mut client, &primary);
    assert_eq!(fs::read_dir(replica.dir()).unwrap().count(), 0);
}

#[test]
fn a_primary_that_keeps_restarting_empty_does_not_push_out_the_full_copy() {
    let (replica, mut client) = start(&[]);
    client.run("DEBUG POPULATE 1000");
    for _ in 0..5 {
        let (primary, mut writer) = start(&[]);
        follow(&mut client, &primary);
        writer.pipeline(&["SET little 1", "WAIT 1 0"].map(words));
    }
    assert_eq!(replica.log().matches("They are kept in").count(), 5);
    let launch = Launch::shardine().dir(replica.dir());
    let restored = launch
        .args(&["--dbfilename", "dump.rdb.before-sync-3"])
        .start()
        .unwrap();
    assert_eq!(
        restored.client().call_once_loaded(&["DBSIZE"]).unwrap(),
        Value::Int(1000)
    );
}

#[test]
fn a_stalled_replica_is_dropped_at_its_limit_and_stalls_nobody() {
    let (primary, mut writer) =
        start(&["--client-output-buffer-limit", "replica", "2mb", "0", "0"]);
    let (replica, mut reader) = replica_of(&primary, &["--repl-diskless-load", "flushdb"]);
    until_field(&mut writer, "slave0", "online");
    replica.signal(Signal::STOP);
    let value = "v".repeat(100_000);
    while field(&mut writer, "connected_slaves") != "0" {
        assert_eq!(writer.call(&["SET", "large", &value]), Value::ok());
    }
    replica.signal(Signal::CONT);
    until_field(&mut writer, "sync_full", "2");
    until_caught_up(&mut writer, &mut reader);
    assert_eq!(reader.run("STRLEN large").as_int(), Some(100_000));
}

#[test]
fn a_snapshot_that_a_replica_does_not_take_is_spilled_and_arrives_whole() {
    let (primary, mut writer) = start(&["--rdbcompression", "no"]);
    writer.run("DEBUG POPULATE 3000 key 10000");
    let (replica, mut reader) = start(&[]);
    writer.run("CONFIG SET repl-diskless-sync-delay 1000");
    reader.run(&format!("REPLICAOF 127.0.0.1 {}", primary.port()));
    until_field(&mut writer, "slave0", "wait_bgsave");
    replica.signal(Signal::STOP);
    writer.run("CONFIG SET repl-diskless-sync-delay 0");
    until_field(&mut writer, "slave0", "send_bulk");
    let appends: Vec<_> = (0..3000)
        .map(|number| words(&format!("APPEND key:{number} x")))
        .collect();
    writer.pipeline(&appends);
    assert_eq!(writer.run("SAVE"), Value::ok());
    replica.signal(Signal::CONT);
    until_caught_up(&mut writer, &mut reader);
    assert_eq!(
        format!(
            "{:?}",
            reader.pipeline(&["DBSIZE", "STRLEN key:2999"].map(words))
        ),
        "[:3000, :10001]"
    );
    assert_eq!(field(&mut writer, "sync_full"), "1");
}

#[test]
fn a_replica_that_has_not_answered_does_not_count_for_wait() {
    let (primary, mut writer) = start(&["--repl-diskless-sync", "no"]);
    writer.run("SET key value");
    let mut replica = primary.client();
    replica.send(&["PSYNC", "?", "-1"]);
    until_field(&mut writer, "slave0", "online");
    assert_eq!(writer.run("WAIT 1 1").as_int(), Some(0));
}
