//! When a key keeps its tags and when it loses them, here and wherever it is copied to.

use support::{Client, ClusterNode, Server, Value, form_cluster, wait_until};

use super::{MANY, data_bytes, fill_tagged, invalidate_and_pause, lease, number, run_all};
use crate::server::persistence::folder::Folder;
use crate::server::{assert_error, fill, info_number, spread_server, words};

/// How `KEY` is made, what is done to it once it has tags, and whether it has them after that.
const CHANGES: &[(&str, &str, bool)] = &[
    (
        "SET KEY 1",
        "INCR KEY; APPEND KEY 0; SETRANGE KEY 2000 x",
        true,
    ),
    ("SET KEY 1", "INCRBYFLOAT KEY 0.5", true),
    (
        "SET KEY 1",
        "EXPIRE KEY 999; GETEX KEY PERSIST; SET KEY 2 NX",
        true,
    ),
    ("SET KEY 1", "RENAME KEY KEY-2; RENAME KEY-2 KEY", true),
    ("SET KEY 1", "COPY KEY KEY-2; DEL KEY; COPY KEY-2 KEY", true),
    (
        "SET KEY 1",
        "MOVE KEY 1; SELECT 1; MOVE KEY 0; SELECT 0",
        true,
    ),
    ("SETRANGE KEY 2000000 x", "SETBIT KEY 1 1", true),
    ("RPUSH KEY a", "LMOVE KEY KEY LEFT RIGHT; LPUSH KEY b", true),
    (
        "HSET KEY a 1",
        "HINCRBYFLOAT KEY a 1.5; HSETEX KEY EX 999 FIELDS 1 a 2",
        true,
    ),
    (
        "PFADD KEY a",
        "PFADD KEY-2 b; PFMERGE KEY KEY-2; PFCOUNT KEY",
        true,
    ),
    ("SADD KEY a b", "SPOP KEY", true),
    ("XADD KEY * a b", "XADD KEY MAXLEN 1 * c d", true),
    ("SET KEY 1", "SET KEY 2", false),
    ("SET KEY 1", "SET KEY 2 KEEPTTL", false),
    ("SET KEY 1", "MSET KEY 2 KEY-2 2", false),
    ("SET KEY 1", "GETSET KEY 2", false),
    ("SET KEY 1", "SET KEY-2 2; RENAME KEY-2 KEY", false),
    ("SET KEY 1", "BITOP NOT KEY KEY", false),
    ("SET KEY 1", "DEL KEY; INCR KEY", false),
    ("SADD KEY a", "SUNIONSTORE KEY KEY", false),
    ("ZADD KEY 1 a", "ZUNIONSTORE KEY 1 KEY", false),
    ("RPUSH KEY 1", "SORT KEY STORE KEY", false),
    ("RPUSH KEY a", "LPOP KEY; RPUSH KEY a", false),
];

#[track_caller]
fn assert_has_tags_after_changes(client: &mut Client) {
    for (at, (_, change, keeps)) in CHANGES.iter().enumerate() {
        let tags: &[&str] = if *keeps { &["a", "b"] } else { &[] };
        assert_eq!(
            client.run(&format!("CACHE.TAGS k{at}")),
            Value::bulks(tags),
            "{change}"
        );
    }
}

#[test]
fn tags_stay_until_the_key_is_overwritten_on_replicas_and_in_files_too() {
    let folder = Folder::new();
    let args = ["--appendonly", "yes", "--repl-diskless-sync-delay", "0"];
    let (primary, mut client) = folder.start(&args);
    let port = primary.port().to_string();
    let replicate = |client: &mut Client, count: usize| {
        let replica = Server::start(&["--shards", "5", "--replicaof", "127.0.0.1", &port]);
        run_all(client, &format!("SET marker 1; WAIT {count} 0"));
        replica
    };
    let early = replicate(&mut client, 1);
    for (at, (make, change, _)) in CHANGES.iter().enumerate() {
        let lines = format!("{make}; CACHE.TAG KEY b a; {change}");
        run_all(&mut client, &lines.replace("KEY", &format!("k{at}")));
    }
    let late = replicate(&mut client, 2);
    for server in [&primary, &early, &late] {
        assert_has_tags_after_changes(&mut server.client());
    }
    run_all(&mut client, "SAVE");
    drop(primary);
    for appendonly in ["yes", "no"] {
        let (_server, mut client) = folder.start(&["--appendonly", appendonly, "--shards", "2"]);
        assert_has_tags_after_changes(&mut client);
        run_all(&mut client, "CACHE.INVALIDATE TAG a");
        assert_eq!(number(&mut client, "EXISTS k0 k6 k12"), 1);
    }
}

#[test]
fn a_payload_and_a_fill_carry_tags_into_a_log_that_renames_their_commands() {
    let folder = Folder::new();
    let args = [
        "--appendonly",
        "yes",
        "--rename-command",
        "cache.tag",
        "label",
    ];
    let (server, mut client) = folder.start(&args);
    let token = lease(&mut client, "filled");
    client.call(&["CACHE.SET", "filled", &token, "v", "TAGS", "\r\n", "EX"]);
    let payload = client.run("DUMP filled");
    client.call(&[
        b"RESTORE",
        &b"restored"[..],
        b"0",
        payload.as_bytes().unwrap(),
    ]);
    run_all(&mut client, "SET labelled v");
    client.call(&["LABEL", "labelled", "\r\n", "EX"]);
    drop(server);
    for args in [&args[..], &args[..2]] {
        let (_server, mut client) = folder.start(args);
        for key in ["filled", "restored", "labelled"] {
            assert_eq!(
                client.call(&["CACHE.TAGS", key]),
                Value::bulks(&["\r\n", "EX"])
            );
        }
    }
}

#[test]
fn tags_move_with_a_slot_and_invalidated_keys_do_not() {
    let mut nodes = [(); 2].map(|()| ClusterNode::start(&[]));
    form_cluster(&mut nodes, 2);
    let [source, target] = &mut nodes;
    // The hash tag `b` is in slot 3300.
    let mut client = source.server.client();
    fill(&mut client, "{b}old", 0..MANY, "");
    run_all(&mut client, "SET {b}kept 1; CACHE.TAG {b}kept t");
    invalidate_and_pause(&mut client, "CACHE.INVALIDATE PREFIX {b}old");
    assert_eq!(number(&mut client, "CLUSTER COUNTKEYSINSLOT 3300"), 1);
    assert_eq!(
        client.run("CLUSTER GETKEYSINSLOT 3300 9"),
        Value::bulks(&["{b}kept"])
    );
    client.run("CLIENT UNPAUSE");

    target.ok(&format!("CLUSTER SETSLOT 3300 IMPORTING {}", source.id));
    source.ok(&format!("CLUSTER SETSLOT 3300 MIGRATING {}", target.id));
    source.ok(&format!(
        "MIGRATE 127.0.0.1 {} {{b}}kept 0 60000",
        target.server.port()
    ));
    target.ok(&format!("CLUSTER SETSLOT 3300 NODE {}", target.id));
    assert_eq!(target.run("CACHE.TAGS {b}kept"), Value::bulks(&["t"]));
    target.ok("CACHE.INVALIDATE TAG t");
    assert_eq!(target.run("DBSIZE"), Value::Int(0));
}

#[test]
fn tags_count_in_memory_and_leave_nothing_behind() {
    let server = spread_server(3);
    let mut client = server.client();
    for ending in [
        "FLUSHALL",
        "PEXPIRE",
        "SET",
        "CONFIG SET maxmemory-policy allkeys-lru maxmemory 1",
    ] {
        fill(&mut client, "old", 0..MANY, "");
        let (used, usage) = (
            data_bytes(&mut client),
            number(&mut client, "MEMORY USAGE old:1"),
        );
        fill_tagged(&mut client);
        let bytes = info_number(&mut client, "tag_bytes");
        assert!(
            (12 * MANY as u64..=16 * MANY as u64).contains(&bytes),
            "{bytes}"
        );
        assert!(data_bytes(&mut client) > used + bytes / 2);
        assert!(number(&mut client, "MEMORY USAGE old:1") > usage);
        let on_each = |number| format!("{ending} old:{number} 1");
        match ending {
            "PEXPIRE" | "SET" => run_all(
                &mut client,
                &Vec::from_iter((0..MANY).map(on_each)).join(";"),
            ),
            _ => run_all(&mut client, ending),
        };
        wait_until("the tags have gone", || {
            info_number(&mut client, "tag_bytes") == 0
        });
    }
}

#[test]
fn tags_past_their_limits_change_nothing() {
    let server = Server::start(&[]);
    let mut client = server.client();
    assert_eq!(number(&mut client, "CACHE.TAG k missing"), 0);
    assert_eq!(client.run("CACHE.TAGS k"), Value::Array(Vec::new()));
    client.run("SET k v");
    let tags = |count: usize| String::from_iter((0..count).map(|tag| format!(" {tag}")));
    assert_error(
        client.run(&format!("CACHE.TAG k{}", tags(129))),
        "ERR a key may have at most 128",
    );
    assert_eq!(
        number(&mut client, &format!("CACHE.TAG k 1{}", tags(126))),
        126
    );
    assert_error(
        client.run("CACHE.TAG k a b c"),
        "ERR a key may have at most 128",
    );
    for bad in [String::new(), "t".repeat(1025)] {
        assert_error(
            client.call(&["CACHE.TAG", "k", "a", &bad]),
            "ERR a tag must have",
        );
    }
    let longest = "t".repeat(1024);
    assert_eq!(
        number(&mut client, &format!("CACHE.TAG k 1 2 3 a a {longest}")),
        2
    );
    assert_eq!(client.run("CACHE.TAGS k").as_items().unwrap().len(), 128);
    client.call(&words(&format!("CACHE.INVALIDATE TAG {longest}")));
    assert_eq!(number(&mut client, "EXISTS k"), 0);
}

#[test]
fn a_hash_whose_fields_have_all_expired_has_no_tags_even_while_it_cannot_be_deleted() {
    let server = Server::start(&[]);
    let mut client = server.client();
    client.pipeline(&[
        words("HSETEX hash PX 50 FIELDS 1 a 1"),
        words("CACHE.TAG hash tag"),
        words("CLIENT PAUSE 100000 WRITE"),
    ]);
    wait_until("the field has expired", || {
        client.run("HLEN hash").as_int() == Some(0)
    });
    assert_eq!(client.run("CACHE.TAGS hash").as_items().unwrap(), []);
}
