//! What a full sync leaves on a replica's disk.

use std::fs::{self, File};
use std::path::Path;

use support::{Launch, Value, limit_file_size};

use super::{field, follow, launch, start, until_caught_up, until_field};
use crate::server::words;

const WITH_RULE: [&str; 2] = ["--save", "3600 1"];
const COPY: &str = "dump.rdb.before-sync-1";

fn names_with(dir: &Path, part: &str) -> Vec<String> {
    let entries = fs::read_dir(dir).unwrap();
    let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names.filter(|name| name.contains(part)).collect()
}

fn keys_in_copy(dir: &Path) -> Value {
    let (_server, mut client) = launch(Launch::shardine().dir(dir), &["--dbfilename", COPY]);
    client.run("DBSIZE")
}

#[test]
fn a_replica_that_is_killed_after_a_full_sync_restarts_with_the_new_keys() {
    let (primary, mut writer) = start(&[]);
    writer.run("DEBUG POPULATE 50000 new");
    let both = ["--appendonly", "yes", "--save", "3600 1"];
    for settings in [&WITH_RULE, &both[..2], &both] {
        // With the second, the old data leaves no room, and the new goes through a file.
        for maxmemory in ["0", "1"] {
            let dir = tempfile::tempdir().unwrap();
            let (replica, mut client) = launch(Launch::shardine().dir(dir.path()), settings);
            client.pipeline(&["SET old 1", "SAVE"].map(words));
            client.call(&["CONFIG", "SET", "maxmemory", maxmemory]);
            follow(&mut client, &primary);
            drop(replica);

            let (_replica, mut client) = launch(Launch::shardine().dir(dir.path()), settings);
            assert_eq!(client.run("EXISTS old"), Value::Int(0), "{settings:?}");
            assert_eq!(client.run("DBSIZE"), Value::Int(50_000));
        }
    }
}

#[test]
fn the_stream_is_logged_on_top_of_the_primarys_snapshot() {
    let (primary, mut writer) = start(&[]);
    writer.pipeline(&["SELECT 3", "RPUSH list a"].map(words));
    let dir = tempfile::tempdir().unwrap();
    let logged = ["--appendonly", "yes"];
    let (replica, mut client) = launch(Launch::shardine().dir(dir.path()), &logged);
    follow(&mut client, &primary);
    writer.pipeline(&["RPUSH list b", "WAITAOF 0 1 0"].map(words));
    drop(replica);
    let (_replica, mut client) = launch(Launch::shardine().dir(dir.path()), &logged);
    client.run("SELECT 3");
    assert_eq!(client.run("LRANGE list 0 -1"), Value::bulks(&["a", "b"]));
}

#[test]
fn with_no_persistence_a_sync_leaves_no_file() {
    let (primary, _) = start(&[]);
    let (replica, mut client) = start(&[]);
    client.run("SET key value");
    follow(&mut client, &primary);
    assert_eq!(names_with(replica.dir(), ""), [""; 0]);
}

#[test]
fn one_copy_is_kept_of_what_an_empty_primary_wipes() {
    let (replica, mut client) = start(&WITH_RULE);
    // The third is too small to take the place of the second.
    for (held, kept) in [(1000, 1000), (600, 600), (10, 600)] {
        let (primary, _) = start(&[]);
        client.run("REPLICAOF NO ONE");
        client.run(&format!("DEBUG POPULATE {held}"));
        follow(&mut client, &primary);
        assert_eq!(client.run("DBSIZE"), Value::Int(0));
        assert_eq!(names_with(replica.dir(), "before-sync"), [COPY]);
        assert_eq!(keys_in_copy(replica.dir()), Value::Int(kept));
    }
}

#[test]
fn a_folder_that_takes_no_file_does_not_block_a_sync() {
    let (primary, mut writer) = start(&[]);
    writer.run("SET new 1");
    for settings in [&WITH_RULE[..], &[]] {
        for maxmemory in ["0", "1"] {
            let (replica, mut client) = start(settings);
            client.run("DEBUG POPULATE 100");
            client.call(&["CONFIG", "SET", "maxmemory", maxmemory]);
            // Unlike a folder's mode, this also holds back root.
            fs::remove_dir_all(replica.dir()).unwrap();
            follow(&mut client, &primary);
            assert_eq!(client.run("KEYS *"), Value::bulks(&["new"]));
        }
    }
}

#[test]
fn a_disk_that_fills_during_a_sync_does_not_block_it() {
    let (primary, mut writer) = start(&["--rdbcompression", "no"]);
    writer.run("DEBUG POPULATE 400 new 10000");
    for maxmemory in ["0", "1"] {
        let cramped = Launch::shardine().prepare(|command| limit_file_size(command, 1_500_000));
        let (replica, mut client) = launch(cramped, &WITH_RULE);
        client.run("SET old 1");
        client.call(&["CONFIG", "SET", "maxmemory", maxmemory]);
        follow(&mut client, &primary);
        until_caught_up(&mut writer, &mut client);
        until_field(&mut client, "db0", "keys=400,");
        assert!(replica.log().contains("goes on without a file"));
    }
    assert_eq!(field(&mut writer, "sync_full"), "2");
}

#[test]
fn a_start_removes_the_file_of_a_sync_that_was_killed_but_not_one_in_use() {
    let dir = tempfile::tempdir().unwrap();
    let [_, used] = ["left", "used"]
        .map(|name| File::create(dir.path().join(format!("temp-sync-{name}"))).unwrap());
    used.lock().unwrap();
    let _server = launch(Launch::shardine().dir(dir.path()), &[]);
    assert_eq!(names_with(dir.path(), "sync"), ["temp-sync-used"]);
}
