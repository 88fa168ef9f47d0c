//! A large read lets its shard go at once, and still gives the state at its position.

use std::collections::BTreeSet;

use support::{Client, Value};

use crate::server::{fill, spread_server, words};

/// Enough for a reply to be encoded in slices.
const ITEMS: usize = 20_000;

/// A script's commands are never sliced, so it shows what the reply must be.
fn unsliced(client: &mut Client, read: &str) -> Value {
    client.call(
        &[
            words("EVAL return(redis.call(unpack(ARGV))) 0"),
            words(read),
        ]
        .concat(),
    )
}

#[test]
fn a_collection_is_sent_as_it_was_though_it_changes_before_the_client_reads() {
    let server = spread_server(5);
    let mut client = server.client();
    for (add, reads) in [
        ("SADD key m#", &["SMEMBERS key"][..]),
        ("HSET key f# v#", &["HGETALL key", "HKEYS key", "HVALS key"]),
        ("RPUSH key e#", &["LRANGE key 0 -1", "LRANGE key 100 -100"]),
        (
            "ZADD key # m#",
            &[
                "ZRANGE key 0 -1 WITHSCORES",
                "ZRANGE key +inf 7 BYSCORE REV",
            ],
        ),
        (
            "XADD key 1-# f v#",
            &["XRANGE key - +", "XREVRANGE key + - COUNT 19000"],
        ),
    ] {
        let add = |number: usize| words(&add.replace('#', &number.to_string()));
        client.pipeline(&(1..=ITEMS).map(add).collect::<Vec<_>>());
        let reads: Vec<_> = reads.iter().copied().chain(["DUMP key"]).collect();
        let mut expected: Vec<_> = reads
            .iter()
            .map(|read| unsliced(&mut client, read))
            .collect();
        let mut commands: Vec<_> = reads.iter().copied().map(words).collect();
        commands.extend([add(ITEMS + 1), words("DEL key")]);
        let mut replies =
            client.pipeline(&[vec![words("MULTI")], commands, vec![words("EXEC")]].concat());
        let replies = replies.pop().unwrap();
        expected.push(Value::Int(1));
        let mut replies = replies.as_items().unwrap().to_vec();
        replies.remove(reads.len());
        assert!(replies == expected, "{reads:?}");
    }
}

#[test]
fn keys_and_key_sizes_are_those_at_their_position() {
    let server = spread_server(5);
    let mut client = server.client();
    let names = |reply: &Value| -> BTreeSet<_> {
        let names = reply.as_items().unwrap().iter();
        names
            .map(|name| name.as_str().unwrap().to_owned())
            .collect()
    };
    for change in [
        "SET key:new 1",
        "DEL key:1 key:2",
        "RENAME key:3 key:moved",
        "FLUSHALL",
        "SWAPDB 0 1",
    ] {
        client.run("FLUSHALL");
        fill(&mut client, "key", 0..ITEMS, "");
        let commands = [
            "MULTI",
            "KEYS *",
            "KEYS key:1?",
            "KEYS none",
            "INFO keysizes",
            change,
            "EXEC",
        ];
        let replies = client.pipeline(&commands.map(words)).pop().unwrap();
        let [all, few, none, sizes, _] = replies.as_items().unwrap() else {
            panic!("{change}")
        };
        assert_eq!(all.as_items().unwrap().len(), ITEMS, "{change}");
        assert!(
            names(all) == (0..ITEMS).map(|number| format!("key:{number}")).collect(),
            "{change}"
        );
        assert_eq!((names(few).len(), names(none).len()), (10, 0), "{change}");
        assert_eq!(
            sizes.info_field("db0_distrib_strings_sizes"),
            Some(&*format!("4={ITEMS}"))
        );
    }
}

#[test]
fn walks_and_a_snapshot_run_together_and_a_client_may_leave_in_the_middle() {
    let server = spread_server(2);
    let [mut client, mut leaver] = [(); 2].map(|()| server.client());
    fill(&mut client, "key", 0..ITEMS, "");
    leaver.send(&["KEYS", "*"]);
    drop(leaver);
    let commands: Vec<_> = ["MULTI", "BGSAVE"]
        .into_iter()
        .chain(["KEYS *"; 20])
        .chain(["FLUSHDB", "EXEC"])
        .collect();
    let replies = client
        .pipeline(&commands.into_iter().map(words).collect::<Vec<_>>())
        .pop()
        .unwrap();
    let lists = replies
        .as_items()
        .unwrap()
        .iter()
        .filter_map(Value::as_items);
    assert_eq!(lists.map(<[_]>::len).collect::<Vec<_>>(), [ITEMS; 20]);
    assert_eq!(client.run("DBSIZE"), Value::Int(0));
}
