//! Our Sentinels and Redis's share a quorum and a file, and each manages the other's servers:
//! `cargo test peers::sentinels -- --ignored`, with redis-server on the PATH or in SHARDINE_REDIS.

use support::{Peer, Value, shardine_binary, wait_until};

use crate::server::sentinel::fleet::{Fleet, Node, field};

/// A letter for each: `s` for shardine, and `r` for Redis.
fn fleet(servers: &[u8; 3], sentinels: &[u8; 3]) -> Fleet {
    let ours = shardine_binary();
    let theirs = Peer::Redis.locate().unwrap();
    let make = |letter| (if letter == b's' { &*ours } else { &*theirs }, "");
    Fleet::start(servers.map(make), sentinels.map(make))
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn our_sentinels_replace_a_redis_primary() {
    fleet(b"rrr", b"sss").survive_a_failover();
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn redis_sentinels_replace_our_primary() {
    fleet(b"sss", b"rrr").survive_a_failover();
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn mixed_sentinels_replace_either_primary() {
    fleet(b"sss", b"ssr").survive_a_failover();
    fleet(b"rrr", b"srr").survive_a_failover();
}

/// Only the one with a quorum of 2 can stand, and it needs the vote of the other make.
#[test]
#[ignore = "needs Redis and Valkey"]
fn each_make_is_elected_by_the_other() {
    for sentinels in [b"srr", b"rss"] {
        let mut fleet = fleet(b"srs", sentinels);
        for voter in &fleet.sentinels[1..] {
            assert_eq!(voter.ask("SENTINEL SET m quorum 9"), Value::ok());
        }
        fleet.survive_a_failover();
        assert!(
            fleet.sentinels[0]
                .process
                .as_ref()
                .unwrap()
                .log()
                .contains("+elected-leader")
        );
    }
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn each_reads_the_others_file_and_describes_members_alike() {
    let ours = shardine_binary();
    let theirs = Peer::Redis.locate().unwrap();
    let mut fleet = fleet(b"sss", b"srr");
    assert_eq!(fleet.sentinels[0].ask("SENTINEL FAILOVER m"), Value::ok());
    let port = fleet.await_new_primary().port;
    let view = |sentinel: &Node| {
        let counts = || ["replicas", "sentinels"].map(|kind| sentinel.count(kind));
        wait_until("it sees everybody", || counts() == [2, 2]);
        let master = sentinel.ask("SENTINEL MASTER m");
        assert_eq!(field(&master, "port"), port.to_string());
        let names = ["masters", "replicas m", "sentinels m"].map(|kind| {
            let members = sentinel.ask(&format!("SENTINEL {kind}"));
            let fields = members.as_items().unwrap()[0].as_items().unwrap();
            Vec::from_iter(fields.iter().step_by(2).cloned())
        });
        let values = ["config-epoch", "parallel-syncs"].map(|name| field(&master, name).to_owned());
        (
            names,
            values,
            sentinel.ask("SENTINEL MYID"),
            sentinel.ask("SENTINEL CONFIG GET *"),
        )
    };
    for (sentinel, other) in fleet.sentinels.iter_mut().zip([theirs, ours]) {
        wait_until("the failover has ended", || {
            field(&sentinel.ask("SENTINEL MASTER m"), "port") == port.to_string()
        });
        for line in [
            "SENTINEL SET m parallel-syncs 4 rename-command keys other",
            "SENTINEL CONFIG SET announce-ip 127.0.0.1 sentinel-user some\"body",
        ] {
            assert_eq!(sentinel.ask(line), Value::ok());
        }
        let before = view(sentinel);
        sentinel.kill();
        assert_eq!(view(&Node::sentinel(&other, &sentinel.text())), before);
        sentinel.start();
    }
}
