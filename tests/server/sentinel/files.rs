//! A Sentinel's file.

use std::fs;

use support::{Launch, Value, limit_file_size, shardine_binary};

use super::fleet::{Node, field};
use super::watched;
use crate::server::assert_error;

fn vote(sentinel: &Node, port: u16, candidate: &str) -> Value {
    let candidate = candidate.repeat(40);
    sentinel.ask(&format!(
        "SENTINEL IS-MASTER-DOWN-BY-ADDR 127.0.0.1 {port} 5 {candidate}"
    ))
}

#[test]
fn changes_and_votes_outlast_a_kill_and_the_users_lines_stay() {
    let own = "# A remark\nSENTINEL   parallel-syncs m 1\nacllog-max-len 128";
    let (server, mut sentinel) = watched(own);
    let id = sentinel.ask("SENTINEL MYID");
    for line in [
        "ACL SETUSER app on nopass +ping",
        "SENTINEL SET m quorum 3 failover-timeout 77 rename-command slaveof other",
        "SENTINEL CONFIG SET loglevel warning announce-port 9",
    ] {
        assert_eq!(sentinel.ask(line), Value::ok());
    }
    assert_eq!(
        vote(&sentinel, server.port, "b").as_items().unwrap()[1],
        Value::bulk("b".repeat(40))
    );
    sentinel.kill();
    sentinel.start();

    let none = vec![Value::Int(0), Value::bulk("*"), Value::Int(5)];
    assert_eq!(vote(&sentinel, server.port, "c"), Value::Array(none));
    assert_eq!(sentinel.ask("SENTINEL MYID"), id);
    let master = sentinel.ask("SENTINEL MASTER m");
    assert_eq!(
        ["quorum", "failover-timeout"].map(|name| field(&master, name)),
        ["3", "77"]
    );
    let options = Value::bulks(&["announce-port", "9", "loglevel", "warning"]);
    assert_eq!(sentinel.ask("SENTINEL CONFIG GET *port loglevel"), options);
    assert_eq!(sentinel.ask("ACL USERS"), Value::bulks(&["app", "default"]));
    assert!(sentinel.text().contains(own), "{}", sentinel.text());
}

#[test]
fn no_vote_is_given_while_the_file_cannot_be_written() {
    let (server, sentinel) = watched("");
    assert_eq!(sentinel.answer(), Some(server.port));
    fs::remove_file(&sentinel.file).unwrap();
    fs::create_dir(&sentinel.file).unwrap();
    assert_error(vote(&sentinel, server.port, "b"), "ERR Failed to save");
    assert_eq!(sentinel.answer(), Some(server.port));
    fs::remove_dir(&sentinel.file).unwrap();
    assert!(!vote(&sentinel, server.port, "b").is_error());
    assert!(sentinel.text().contains("sentinel leader-epoch m 5\n"));
}

#[test]
fn it_does_not_start_on_what_it_could_not_keep_to() {
    let sentinel = || Launch::shardine().args(&["--sentinel"]);
    assert!(sentinel().refusal().contains("needs a file"));

    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("s.conf");
    let included = folder.path().join("other.conf");
    let watch = "sentinel monitor m 127.0.0.1 0 1";
    fs::write(&included, watch).unwrap();
    for (text, cause) in [
        (
            format!("{watch}\nsentinel notification-script m missing"),
            "cannot run the script",
        ),
        (
            format!("include {included:?}"),
            "cannot be in an included file",
        ),
        ("appendonly yes".into(), "has no data"),
    ] {
        fs::write(&file, text).unwrap();
        let log = sentinel().file(&file).refusal();
        assert!(log.contains(cause), "{log}");
    }
    // Permissions would not stop root.
    fs::write(&file, "#".repeat(10_000)).unwrap();
    let log = sentinel()
        .file(&file)
        .prepare(|command| limit_file_size(command, 5000))
        .refusal();
    assert!(
        log.contains("cannot start as a Sentinel: cannot replace"),
        "{log}"
    );
    assert_eq!(fs::read(&file).unwrap().len(), 10_000);
    assert!(
        Launch::shardine()
            .file(&included)
            .refusal()
            .contains("start it with --sentinel")
    );
}

#[test]
fn a_servers_snapshot_in_its_folder_is_neither_read_nor_replaced() {
    let mut sentinel = Node::sentinel(&shardine_binary(), "save 1 0");
    sentinel.kill();
    let snapshot = sentinel.file.with_file_name("dump.rdb");
    fs::write(&snapshot, "not for a Sentinel").unwrap();
    sentinel.start();
    sentinel.ask("SHUTDOWN SAVE");
    assert!(sentinel.process.as_mut().unwrap().wait_for_exit().success());
    assert_eq!(fs::read(snapshot).unwrap(), b"not for a Sentinel");
}
