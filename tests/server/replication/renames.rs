//! `rename-command` in the stream and the AOF.

use std::fs;
use std::io::Write;
use std::process::Command;

use support::{Launch, Value, copy_aof, shardine_binary, wait_until};

use super::mock::{MockPrimary, MockReplica, REDIS_8, encoded, file_with_key};
use super::{launch, replica_of, start};
use crate::server::words;

const RENAMED: [&str; 3] = ["--rename-command", "FLUSHDB", "wipe"];

#[test]
fn a_replica_runs_what_redis_sends_under_a_new_name_and_logs_it() {
    let (replica, mut client) = start(&[&RENAMED[..], &["--appendonly", "yes"]].concat());
    let primary = MockPrimary::for_replica(&mut client);
    let file = file_with_key("old");
    let mut link = primary.send_file(&file, file.len());
    link.write_all(&encoded(&["wipe", "SET new 1"])).unwrap();
    wait_until("it is applied", || {
        client.run("KEYS *") == Value::bulks(&["new"])
    });

    let copy = copy_aof(&replica);
    let (_server, mut client) = launch(
        Launch::shardine().dir(copy.path()),
        &["--appendonly", "yes"],
    );
    assert_eq!(client.run("KEYS *"), Value::bulks(&["new"]));
}

#[test]
fn redis_is_sent_the_new_name() {
    let (primary, mut writer) = start(&RENAMED);
    let mut replica = MockReplica::attach(&primary, REDIS_8);
    writer.pipeline(&["SET old 1", "wipe", "SET end 1"].map(words));
    let commands = replica.commands();
    assert!(commands.last().unwrap().starts_with("wipe"), "{commands:?}");
}

#[test]
fn our_own_replica_follows_whatever_names_it_has() {
    let swapped = "--rename-command lpush x --rename-command rpush lpush --rename-command x rpush \
                   --rename-command multi begin --rename-command set put --rename-command blpop take";
    let swapped: Vec<_> = swapped.split_whitespace().collect();
    for names in [&swapped[..], &[], &["--rename-command", "rpush", ""]] {
        let (primary, mut writer) = start(&swapped);
        let (_replica, mut reader) = replica_of(&primary, names);
        let lines = [
            "begin",
            "lpush list a b c",
            "put key 1",
            "EXEC",
            "take list 0",
            "WAIT 1 0",
        ];
        assert_eq!(writer.pipeline(&lines.map(words))[5], Value::Int(1));
        assert_eq!(reader.run("LRANGE list 0 -1"), Value::bulks(&["b", "c"]));
        assert_eq!(reader.run("GET key"), Value::bulk("1"));
    }
}

#[test]
fn an_aof_that_redis_wrote_under_new_names_can_be_checked_and_loaded() {
    let dir = tempfile::tempdir().unwrap();
    let log = encoded(&["SET old 1", "wipe", "SET new 1"]);
    fs::write(dir.path().join("appendonly.aof"), log).unwrap();
    let is_sound = |options: &[&str]| {
        let mut check = Command::new(shardine_binary());
        check
            .arg("check-aof")
            .args(options)
            .arg(dir.path().join("appendonly.aof"));
        check.output().unwrap().status.success()
    };
    assert!(is_sound(&RENAMED) && !is_sound(&[]));
    let renamed = Launch::shardine().dir(dir.path()).args(&RENAMED);
    let (_server, mut client) = launch(renamed, &["--appendonly", "yes"]);
    assert_eq!(client.run("KEYS *"), Value::bulks(&["new"]));
}
