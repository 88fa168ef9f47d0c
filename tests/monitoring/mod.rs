//! The metrics page, the dashboards and the alerts, against the tools that read them:
//! `cargo test monitoring:: -- --ignored`, with prometheus, promtool and prometheus-redis-exporter on the PATH.

mod alerts;
mod dashboards;
mod exporter;
mod prometheus;
mod tool;

use std::fs;
use std::path::{Path, PathBuf};

use support::{
    Client, ClusterNode, Launch, Metered, Server, Value, form_cluster, free_port, wait_until,
};
use tempfile::TempDir;

fn grafana_folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("grafana")
}

/// A server with something to show under every name, and the clients that keep it so.
fn used_server() -> (Metered, [Client; 3]) {
    let options = "--shards 3 --spread always --maxmemory 1gb --appendonly yes \
                   --enable-debug-command yes --latency-monitor-threshold 10";
    let metered = Metered::start(&options.split_whitespace().collect::<Vec<_>>());
    let [mut client, mut subscriber, mut waiter] = [(); 3].map(|()| metered.server.client());
    subscriber.run("SUBSCRIBE news");
    subscriber.run("PSUBSCRIBE new*");
    waiter.send(&["BLPOP", "nothing", "1000"]);
    for line in [
        "SELECT 3",
        "SADD set a b",
        "SAVE",
        "SELECT 0",
        "DEBUG SLEEP 0.02",
        "DEBUG SLEEP 0.02",
    ] {
        assert!(!client.run(line).is_error(), "{line}");
    }
    round_of_work(&mut client, 0);
    wait_until("the waiter waits", || {
        metered.scrape().sum("redis_blocked_clients") == 1.0
    });
    (metered, [client, subscriber, waiter])
}

/// A replica that has a replica, and so every figure of replication. The others are its primary and that replica.
fn middle_of_a_chain() -> (Metered, [Server; 2]) {
    let quick = ["--repl-diskless-sync-delay", "0"];
    let first = Server::start(&quick);
    let middle = Metered::start(&[&quick[..], &["--appendonly", "yes"]].concat());
    let last = Server::start(&[]);
    first.client().run("SET key value");
    for (primary, replica) in [(&first, &middle.server), (&middle.server, &last)] {
        replica
            .client()
            .run(&format!("REPLICAOF 127.0.0.1 {}", primary.port()));
        wait_until("the replica is online", || {
            let info = primary.client().run("INFO replication");
            info.info_field("slave0")
                .is_some_and(|line| line.contains("online"))
        });
    }
    assert!(middle.server.client().run("DEL key").is_error());
    (middle, [first, last])
}

/// One of two primaries, with the other and its own folder.
fn cluster_node() -> (Metered, (ClusterNode, TempDir)) {
    let port = free_port().unwrap();
    let mut nodes = [
        &["--appendonly", "yes", "--metrics-port", &port.to_string()][..],
        &[],
    ]
    .map(ClusterNode::start);
    form_cluster(&mut nodes, 2);
    let [mut node, other] = nodes;
    node.ok("SET b 1");
    assert!(node.run("GET a").is_error());
    let ClusterNode { server, dir, .. } = node;
    (Metered { server, port }, (other, dir))
}

/// A Sentinel that monitors `primary`, and the folder of its file.
fn sentinel_of(primary: &Server) -> (Metered, TempDir) {
    let dir = tempfile::tempdir().unwrap();
    let file = dir.path().join("sentinel.conf");
    let text = format!("sentinel monitor main 127.0.0.1 {} 1\n", primary.port());
    fs::write(&file, text).unwrap();
    let launch = Launch::shardine().args(&["--sentinel"]).file(&file);
    (Metered::launch(launch), dir)
}

/// A cache with key groups, and a client that is logged in as a user of its own.
fn cache_with_groups() -> (Metered, Client) {
    let options = "--maxmemory 1gb --maxmemory-policy allkeys-lru --compression no";
    let metered = Metered::start(&options.split(' ').collect::<Vec<_>>());
    let mut client = metered.server.client();
    let groups =
        "prefix session: floor 1mb prefix lock: ceiling 1mb evict no prefix report: ceiling 1mb";
    assert_eq!(
        client.call(&["CONFIG", "SET", "cache-group", groups]),
        Value::ok()
    );
    for line in ["ACL SETUSER app on >secret ~* +@all", "AUTH app secret"] {
        assert_eq!(client.run(line), Value::simple("OK"), "{line}");
    }
    (metered, client)
}

/// Hits and misses in a group. After a few rounds, `report:` is full and evicts, and `lock:` refuses writes.
fn round_of_caching(client: &mut Client, round: usize) {
    let large = "x".repeat(16 << 10);
    let sessions = (0..50).flat_map(|key| {
        [
            format!("SET session:{key} {round} EX 1000"),
            format!("MGET session:{key} session:{round}:{key}"),
        ]
    });
    let fillers = (0..8).flat_map(|key| {
        ["report", "lock"].map(|group| format!("SET {group}:{round}:{key} {large}"))
    });
    let earlier = format!("GET report:{}:0", round / 2);
    pipeline(client, sessions.chain(fillers).chain([earlier]));
}

fn pipeline(client: &mut Client, lines: impl Iterator<Item = String>) -> Vec<Value> {
    let commands: Vec<Vec<_>> = lines
        .map(|line| line.split(' ').map(str::to_owned).collect())
        .collect();
    client.pipeline(&commands)
}

/// Hits, misses, a lease, a command that spans shards, one that fails and one that is rejected.
fn round_of_work(client: &mut Client, round: usize) {
    let lines = (0..20).flat_map(|key| {
        [
            format!("SET key:{key} {round} EX 1000"),
            format!("MGET key:{key} missing:{key}"),
            format!("GET key:{key}"),
            format!("RENAME key:{key} moved:{key}"),
        ]
    });
    let lines = lines.chain([
        format!("CACHE.GET cold:{round}"),
        "LPOP moved:0".into(),
        "GET".into(),
    ]);
    let replies = pipeline(client, lines);
    assert_eq!(replies.into_iter().filter(Value::is_error).count(), 2);
}
