//! Each pair of a primary and a replica, while writes go on.

use support::{Authority, Server, Value, free_port, wait_until, while_writing};

use super::Kind::{self, Redis, Shardine, Valkey};
use super::{field, follow, syncs, until_caught_up, until_field};
use crate::differential::compare::Compare;
use crate::differential::contents::{self, READERS};
use crate::differential::pair::Pair;

const LIBRARY: &str = "#!lua name=lib\nredis.register_function{function_name='f', callback=function() return 7 end, flags={'no-writes'}}";

#[derive(Clone, Copy, Debug)]
enum Way {
    Streamed,
    /// shardine's replica uses a file only when its old data leaves no room.
    ThroughFiles,
    Encrypted,
}

/// The server, and the port for its replicas.
fn start(kind: Kind, shards: &str, way: Way, authority: &Authority) -> (Server, u16) {
    let tls_port = free_port().unwrap();
    let mut line = String::from("--repl-backlog-size 64mb ");
    match way {
        Way::Streamed => line += "--repl-diskless-load swapdb",
        Way::ThroughFiles => line += "--repl-diskless-sync no",
        Way::Encrypted => {
            line += "--tls-replication yes";
            for (name, value) in authority.directives(tls_port) {
                line += &format!(" --{name} {value}");
            }
        }
    }
    let server = kind.start(shards, &line.split(' ').collect::<Vec<_>>());
    let port = if matches!(way, Way::Encrypted) {
        tls_port
    } else {
        server.port()
    };
    (server, port)
}

#[track_caller]
fn assert_equal(primary: &Server, replica: &Server) {
    let mut pair = Pair::connect(replica, primary);
    let readers = Vec::from_iter(READERS);
    if let Err(failure) = contents::compare(&mut pair, &readers, Compare::Exact) {
        panic!("{}", pair.explain(&failure));
    }
}

fn ends_equal(primary_kind: Kind, replica_kind: Kind) {
    let authority = Authority::new("authority");
    for way in [Way::Streamed, Way::ThroughFiles, Way::Encrypted] {
        eprintln!("{way:?}");
        let (primary, port) = start(primary_kind, "3", way, &authority);
        let (replica, _) = start(replica_kind, "5", way, &authority);
        let mut writer = primary.client();
        let mut reader = replica.client();
        writer.run("DEBUG POPULATE 200 old 20000");
        writer.run("HSETEX small EX 9000 FIELDS 1 f v");
        writer.call(&["HSET", "large", "lasting", &"v".repeat(100_000)]);
        writer.run("HSETEX large EX 9000 FIELDS 1 f v");
        writer.call(&["FUNCTION", "LOAD", LIBRARY]);
        reader.run("DEBUG POPULATE 10 stale");
        let needs_file = matches!((way, replica_kind), (Way::ThroughFiles, Shardine));
        if needs_file {
            reader.run("CONFIG SET maxmemory 1");
        }
        while_writing(&primary, || {
            until_field(&primary, "db1", "keys");
            follow(&replica, port);
            until_field(&primary, "slave0", "online");
            let offset = field(&replica, "slave_repl_offset");
            wait_until("the stream flows", || {
                field(&replica, "slave_repl_offset") != offset
            });
            assert_eq!(writer.run("CLIENT KILL TYPE replica"), Value::Int(1));
            until_field(&primary, "sync_partial_ok", "1");
        });
        until_caught_up(&primary, &replica);
        assert_eq!(
            writer.pipeline(&[["SET", "last", "1"], ["WAIT", "1", "0"]])[1],
            Value::Int(1)
        );
        assert_eq!(syncs(&primary), [1, 1]);
        assert_equal(&primary, &replica);
        assert_eq!(reader.run("FCALL_RO f 0"), Value::Int(7));
        assert_eq!(replica.log().contains("goes to a file first"), needs_file);
        assert!(!replica.log().contains("CRITICAL"));
    }
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn shardine_follows_redis() {
    ends_equal(Redis, Shardine);
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn shardine_follows_valkey() {
    ends_equal(Valkey, Shardine);
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn redis_follows_shardine() {
    ends_equal(Shardine, Redis);
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn valkey_follows_shardine() {
    ends_equal(Shardine, Valkey);
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn shardine_follows_shardine() {
    ends_equal(Shardine, Shardine);
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn replicas_of_each_kind_that_wait_together_each_get_their_format() {
    let primary = Shardine.start("2", &["--repl-diskless-sync-delay", "1000"]);
    primary.client().run("HSETEX hash EX 9000 FIELDS 1 f v");
    let port = primary.port().to_string();
    let replicas =
        [Valkey, Redis, Shardine].map(|kind| kind.start("3", &["--replicaof", "127.0.0.1", &port]));
    until_field(&primary, "connected_slaves", "3");
    primary
        .client()
        .run("CONFIG SET repl-diskless-sync-delay 0");
    for replica in &replicas {
        until_field(replica, "master_link_status", "up");
        assert_equal(&primary, replica);
    }
    assert_eq!(primary.log().matches("Sending 1 keys").count(), 2);
}
