//! Getting an AOF back into use: after damage at its end, an interrupted upgrade, or writes that are regretted.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use support::{Launch, Server, Value, copy_aof, shardine_binary, wait_until};
use tempfile::TempDir;

const SET: &str = "*3\r\n$3\r\nSET\r\n$3\r\nkey\r\n$4\r\nkept\r\n";

fn launch(dir: &Path) -> Launch {
    Launch::shardine().dir(dir).args(&["--appendonly", "yes"])
}

fn with_manifest(lines: &str) -> (TempDir, PathBuf) {
    let dir = TempDir::new().unwrap();
    let folder = dir.path().join("appendonlydir");
    fs::create_dir(&folder).unwrap();
    fs::write(folder.join("appendonly.aof.manifest"), lines).unwrap();
    (dir, folder)
}

#[test]
fn a_corrupt_tail_is_cut_only_within_the_limit() {
    let (dir, folder) = with_manifest("file first seq 1 type i\nfile last seq 2 type i\n");
    let limited = |bytes| launch(dir.path()).args(&["--aof-load-corrupt-tail-max-size", bytes]);
    let damaged = format!("{SET}corruption");
    fs::write(folder.join("first"), &damaged).unwrap();
    fs::write(folder.join("last"), &damaged).unwrap();
    let refusal = limited("9").refusal();
    assert!(refusal.contains("shardine check-aof --fix"), "{refusal}");
    assert_eq!(fs::read_to_string(folder.join("last")).unwrap(), damaged);
    let server = limited("10").start().unwrap();
    assert_eq!(server.client().run("GET key"), Value::bulk("kept"));
    assert_eq!(fs::read_to_string(folder.join("last")).unwrap(), SET);
}

#[test]
fn an_upgrade_that_redis_began_is_finished() {
    let (dir, _) = with_manifest("file appendonly.aof seq 1 type b\n");
    fs::write(dir.path().join("appendonly.aof"), SET).unwrap();
    for count in 1..=2 {
        let server = launch(dir.path()).start().unwrap();
        assert_eq!(server.client().run("GET key"), Value::bulk("kept"));
        assert_eq!(server.client().run("INCR starts"), Value::Int(count));
    }
}

#[test]
fn timestamps_take_an_aof_back_to_before_a_flush() {
    let server = Server::start(&["--appendonly", "yes", "--aof-timestamp-enabled", "yes"]);
    let mut client = server.client();
    let second = || server.client().run("TIME").as_items().unwrap()[0].clone();
    client.run("SET key kept");
    let before = second();
    wait_until("the second has passed", || second() != before);
    client.run("FLUSHALL");
    let dir = copy_aof(&server);
    let rewind = |second: &str| {
        let mut command = Command::new(shardine_binary());
        command.args(["check-aof", "--truncate-to-timestamp", second]);
        command.arg(dir.path().join("appendonlydir/appendonly.aof.manifest"));
        command.output().unwrap().status.success()
    };
    assert!(!rewind("1"));
    assert!(rewind(before.as_str().unwrap()));
    assert_eq!(
        launch(dir.path()).start().unwrap().client().run("GET key"),
        Value::bulk("kept")
    );
}

#[test]
fn old_files_are_kept_while_that_is_asked_for() {
    let server = Server::start(&["--appendonly", "yes", "--aof-disable-auto-gc", "yes"]);
    let mut client = server.client();
    client.run("BGREWRITEAOF");
    wait_until("it is done", || {
        crate::server::info_number(&mut client, "aof_rewrite_in_progress") == 0
    });
    let old = server.dir().join("appendonlydir/appendonly.aof.1.base.rdb");
    assert!(old.exists());
    client.run("CONFIG SET aof-disable-auto-gc no");
    assert!(!old.exists());
}
