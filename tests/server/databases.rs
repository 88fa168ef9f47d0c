//! More databases than the default.

use support::{Launch, Server, Value, wait_until};

use crate::server::{assert_error, fill, info_number};

const USED: [usize; 5] = [0, 15, 16, 256, 65_535];

fn keyspace(server: &Server) -> Vec<String> {
    let info = server.client().call_once_loaded(&["DBSIZE"]);
    assert!(!info.unwrap().is_error());
    let info = server.client().run("INFO keyspace");
    let lines = info.as_str().unwrap().lines().skip(1);
    lines
        .map(|line| line.split(",avg").next().unwrap().into())
        .collect()
}

#[test]
fn further_databases_are_saved_logged_and_replicated() {
    let options = [
        "--databases",
        "100000",
        "--shards",
        "3",
        "--repl-diskless-sync-delay",
        "0",
    ];
    let primary = Server::start(&[&options[..], &["--appendonly", "yes"]].concat());
    let mut client = primary.client();
    for db in USED {
        assert_eq!(client.run(&format!("SELECT {db}")), Value::ok());
        fill(&mut client, "key", 0..db % 7 + 1, "EX 1000");
    }
    assert_error(client.run("SELECT 65536"), "ERR DB index is out of range");
    let port = primary.port().to_string();
    let replica = Server::start(&[&options[..], &["--replicaof", "127.0.0.1", &port]].concat());
    wait_until("the replica is in sync", || {
        client.run("WAIT 1 10") == Value::Int(1)
    });
    for line in [
        "MOVE key:0 300",
        "SWAPDB 16 999",
        "SWAPDB 0 256",
        "SAVE",
        "WAIT 1 0",
    ] {
        assert!(!client.run(line).is_error(), "{line}");
    }
    let expected = [(0, 5), (15, 2), (256, 1), (300, 1), (999, 3), (65_535, 1)];
    let expected = expected.map(|(db, keys)| format!("db{db}:keys={keys},expires={keys}"));
    assert_eq!(keyspace(&primary), expected);
    assert_eq!(keyspace(&replica), expected);
    let from_rdb = Launch::shardine()
        .dir(primary.dir())
        .args(&options)
        .args(&["--save", ""]);
    assert_eq!(keyspace(&from_rdb.start().unwrap()), expected);
    let copy = support::copy_aof(&primary);
    let from_aof = Launch::shardine().dir(copy.path()).args(&options);
    assert_eq!(
        keyspace(&from_aof.args(&["--appendonly", "yes"]).start().unwrap()),
        expected
    );

    assert_eq!(client.run("FLUSHALL"), Value::ok());
    assert!(keyspace(&primary).is_empty());
}

#[test]
fn keys_of_a_further_database_expire_are_evicted_and_are_scanned() {
    let server = Server::start(&["--databases", "50", "--maxmemory-policy", "allkeys-lru"]);
    let mut client = server.client();
    client.run("SELECT 49");
    fill(&mut client, "brief", 0..100, "PX 1");
    wait_until("they expire", || {
        info_number(&mut client, "expired_keys") == 100
    });
    fill(&mut client, "few", 0..5, "");
    let page = client.run("SCAN 0");
    assert_eq!(page.as_items().unwrap()[1].as_items().unwrap().len(), 5);
    let limit = info_number(&mut client, "used_memory") + 500_000;
    client.run(&format!("CONFIG SET maxmemory {limit}"));
    fill(&mut client, "many", 0..30_000, "");
    assert!(info_number(&mut client, "evicted_keys") > 10_000);
}
