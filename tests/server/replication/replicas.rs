//! What a replica's own clients see.

use support::{Value, aof_records, wait_until};

use super::{assert_fails, field, replica_of, start, until_caught_up, until_field};
use crate::server::words;

#[test]
fn it_refuses_writes_and_shows_only_whole_transactions() {
    let (primary, mut writer) = start(&["--shards", "2"]);
    let (_replica, mut reader) = replica_of(&primary, &["--shards", "7", "--spread", "always"]);
    for line in [
        "SET a 1",
        "EVAL redis.call('SET','a',1) 0",
        "BLPOP a 0",
        "FUNCTION FLUSH",
    ] {
        assert_fails(reader.run(line), "READONLY");
    }
    let round = ["MULTI", "INCR a", "INCR b", "INCR c", "EXEC"].map(words);
    for _ in 0..100 {
        writer.pipeline(&[&round[..]; 20].concat());
        let seen = reader.run("MGET a b c");
        assert!(
            seen.as_items()
                .unwrap()
                .windows(2)
                .all(|pair| pair[0] == pair[1]),
            "{seen:?}"
        );
    }
    assert_eq!(writer.run("WAIT 1 0").as_int(), Some(1));
    assert_eq!(reader.run("GET c"), Value::bulk("2000"));
    assert_eq!(writer.run("WAIT 2 20").as_int(), Some(1));
}

#[test]
fn it_hides_what_has_expired_and_leaves_deleting_to_its_primary() {
    let (primary, mut writer) = start(&[]);
    let (_replica, mut reader) = replica_of(&primary, &[]);
    let lines = [
        "SET key v PX 200",
        "HSET hash brief 1 lasting 2",
        "HPEXPIRE hash 200 FIELDS 1 brief",
        "CLIENT PAUSE 100000 WRITE",
    ];
    writer.pipeline(&[&[words("MULTI")], &lines.map(words)[..], &[words("EXEC")]].concat());
    until_caught_up(&mut writer, &mut reader);
    wait_until("the key is hidden", || reader.run("GET key").is_null());
    for client in [&mut reader, &mut writer] {
        let replies = client.pipeline(
            &[
                "EXISTS key",
                "KEYS k*",
                "HGETALL hash",
                "DBSIZE",
                "RANDOMKEY",
            ]
            .map(words),
        );
        assert_eq!(replies[..2], [Value::Int(0), Value::bulks(&[""; 0])]);
        assert_eq!(
            replies[2..],
            [
                Value::bulks(&["lasting", "2"]),
                Value::Int(2),
                Value::bulk("hash")
            ]
        );
    }
    writer.run("CLIENT UNPAUSE");
    wait_until("the key is deleted", || {
        reader.run("DBSIZE").as_int() == Some(1)
    });
    assert_eq!(field(&mut reader, "expired_keys"), "0");
}

#[test]
fn it_evicts_only_if_it_is_told_to() {
    let (primary, mut writer) = start(&[]);
    let (_replica, mut reader) = replica_of(
        &primary,
        &[
            "--maxmemory",
            "1mb",
            "--maxmemory-policy",
            "allkeys-lru",
            "--compression",
            "no",
        ],
    );
    writer.run("DEBUG POPULATE 5000 key 400");
    until_caught_up(&mut writer, &mut reader);
    assert_eq!(reader.run("DBSIZE").as_int(), Some(5000));
    reader.run("CONFIG SET replica-ignore-maxmemory no");
    wait_until("keys are evicted", || {
        reader.run("DBSIZE").as_int() < Some(3000)
    });
}

#[test]
fn messages_reach_its_subscribers_and_stay_out_of_the_aof() {
    let (primary, mut writer) = start(&["--appendonly", "yes"]);
    let (_replica, mut reader) = replica_of(&primary, &[]);
    reader.run("SUBSCRIBE news");
    writer.pipeline(
        &[
            "PUBLISH news plain",
            "SET key 1",
            "EVAL redis.call('PUBLISH','news','scripted') 0",
        ]
        .map(words),
    );
    for text in ["plain", "scripted"] {
        assert_eq!(reader.read(), Value::bulks(&["message", "news", text]));
    }
    let names: Vec<_> = aof_records(&primary)
        .into_iter()
        .map(|mut words| words.remove(0))
        .collect();
    assert_eq!(names, [&b"SELECT"[..], b"SET"]);
}

#[test]
fn each_end_can_refuse_to_go_on_without_the_other() {
    let (primary, mut writer) = start(&["--min-replicas-to-write", "1"]);
    assert_fails(writer.run("SET key 1"), "NOREPLICAS");
    let (_replica, mut reader) = replica_of(&primary, &["--replica-serve-stale-data", "no"]);
    wait_until("the primary takes writes", || {
        writer.run("SET key 1") == Value::ok()
    });
    drop(primary);
    until_field(&mut reader, "master_link_status", "down");
    assert_fails(reader.run("GET key"), "MASTERDOWN");
}

#[test]
fn a_writable_replica_frees_the_expired_keys_of_its_own_clients() {
    let (primary, mut writer) = start(&[]);
    let (_replica, mut local) = replica_of(&primary, &["--replica-read-only", "no"]);
    writer.run("SET shared 1 PX 500");
    until_caught_up(&mut writer, &mut local);
    // The primary's key must wait for the primary.
    writer.run("CLIENT PAUSE 60000 WRITE");
    crate::server::fill(&mut local, "local", 0..100, "PX 1000");
    local.run("HSETEX fields PX 1000 FIELDS 1 field 1");
    wait_until("only the primary's key may be left", || {
        local.run("DBSIZE") == writer.run("DBSIZE")
    });
}
