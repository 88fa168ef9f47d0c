//! Links that break, primaries that send what they should not, and replicas that stall.

use std::fs;

use rustix::process::Signal;
use support::Value;

use super::mock::{MockPrimary, file_with_key};
use super::{field, replica_of, start, syncs, until_caught_up, until_field};
use crate::server::words;

#[test]
fn a_broken_or_corrupt_transfer_leaves_the_old_data() {
    // The second has no room for two sets of data, and so goes through a file.
    for maxmemory in ["0", "1"] {
        let (replica, mut client) = start(&[]);
        client.run("SET old value");
        client.call(&["CONFIG", "SET", "maxmemory", maxmemory]);
        let primary = MockPrimary::for_replica(&mut client);
        let file = file_with_key("new");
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

#[test]
fn a_replica_with_a_low_output_limit_takes_large_values_from_a_larger_backlog() {
    let limits = "--repl-backlog-size 100mb --client-output-buffer-limit replica 512k 256k 0";
    let (primary, mut writer) = start(&limits.split(' ').collect::<Vec<_>>());
    let (_replica, mut reader) = replica_of(&primary, &[]);
    let value = "v".repeat(10 << 20);
    for key in ["a", "b", "c"] {
        writer.call(&["SET", key, &value]);
    }
    assert_eq!(writer.run("WAIT 1 0"), Value::Int(1));
    assert_eq!(reader.run("STRLEN c"), Value::Int(10 << 20));
    assert_eq!(syncs(&mut writer), [1, 0]);
}
