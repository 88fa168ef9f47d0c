//! Runs the steps of `docs/replication.md` and `docs/upgrading.md`.

use std::collections::HashMap;

use support::{Launch, Server, Value, wait_until};

use super::Kind::{Redis, Shardine, Valkey};
use super::{field, syncs};

const PAGES: [&str; 2] = [
    include_str!("../../../docs/replication.md"),
    include_str!("../../../docs/upgrading.md"),
];

/// The `steps` blocks under a heading, in order.
fn steps(heading: &str) -> Vec<&'static str> {
    let mut sections = PAGES.iter().flat_map(|page| page.split("\n## "));
    let section = sections
        .find(|section| section.starts_with(heading))
        .unwrap();
    let blocks = section
        .split("```")
        .filter_map(|block| block.strip_prefix("steps\n"));
    let lines: Vec<_> = blocks.flat_map(str::lines).collect();
    assert!(!lines.is_empty(), "`{heading}` has no steps");
    lines
}

fn text_of(reply: &Value) -> String {
    match reply {
        Value::Int(number) => number.to_string(),
        Value::Error(text) => text.clone(),
        other => other.as_str().unwrap_or("nil").into(),
    }
}

/// Each line is `port> command => reply`. `until` before the reply repeats the command until it has that line.
fn take_steps(heading: &str, servers: [&Server; 2]) {
    let servers = HashMap::from([("6379", servers[0]), ("6380", servers[1])]);
    let mut clients = HashMap::new();
    for line in steps(heading) {
        let (port, step) = line.split_once("> ").unwrap();
        let (command, expected) = step.split_once("=> ").unwrap();
        let real = |word: &str| {
            servers
                .get(word)
                .map_or(word.into(), |server| server.port().to_string())
        };
        let words: Vec<String> = command.split_whitespace().map(real).collect();
        let client = clients
            .entry(port)
            .or_insert_with(|| servers[port].client());
        let mut reply = || text_of(&client.call(&words));
        match expected.strip_prefix("until ") {
            Some(awaited) => wait_until(line, || reply().lines().any(|line| line == awaited)),
            None => assert_eq!(reply().split(' ').next(), Some(expected), "{line}"),
        }
    }
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn the_move_from_a_peer_and_back_copies_the_data_once() {
    for kind in [Redis, Valkey] {
        let old = kind.start("", &[]);
        let new = Shardine.start("3", &[]);
        take_steps("Moving from Redis", [&old, &new]);
        assert_eq!([syncs(&old), syncs(&new)], [[1, 1], [0, 1]]);
    }
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn a_failover_by_hand_needs_no_second_copy() {
    let first = Shardine.start("2", &[]);
    let second = Shardine.start("3", &[]);
    take_steps("Failover", [&first, &second]);
    assert_eq!([syncs(&first), syncs(&second)], [[1, 1], [0, 1]]);
}

#[test]
fn a_rolling_upgrade_keeps_a_cache_that_has_no_persistence() {
    let dir = tempfile::tempdir().unwrap();
    let launch = |name: &str, lines: String| {
        let file = dir.path().join(name);
        std::fs::write(&file, lines + "save ''\nrepl-diskless-sync-delay 0\n").unwrap();
        Launch::shardine().file(&file)
    };
    let until_synced = |server: &Server| {
        wait_until("the link is up", || {
            field(server, "master_link_status") == "up"
        });
    };
    let old = launch("old.conf", String::new());
    let primary = old.start().unwrap();
    primary.client().run("SET greeting hello");
    let new = launch(
        "new.conf",
        format!("replicaof 127.0.0.1 {}\n", primary.port()),
    );
    let replica = new.start().unwrap();
    until_synced(&replica);

    take_steps("A primary with replicas", [&primary, &replica]);
    drop(primary);
    let restarted = old.start().unwrap();
    until_synced(&restarted);
    for server in [&restarted, &replica] {
        assert_eq!(server.client().run("GET greeting"), Value::bulk("hello"));
    }
}
