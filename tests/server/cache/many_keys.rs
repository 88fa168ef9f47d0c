//! CACHE.MGET.

use support::{Client, Value};

use super::{Answer, lease, number};
use crate::server::{SHARD_COUNTS, assert_error, info_number, spread_server};

fn get_many(client: &mut Client, args: &str) -> Vec<Value> {
    let reply = client.run(&format!("CACHE.MGET {args}"));
    reply
        .as_items()
        .unwrap_or_else(|| panic!("{reply:?}"))
        .to_vec()
}

#[test]
fn each_key_gets_the_answer_that_it_would_get_alone() {
    for shards in SHARD_COUNTS {
        let server = spread_server(shards);
        let mut client = server.client();
        for line in ["SET fresh 1", "SET ageing 2 EX 100", "RPUSH list x"] {
            client.run(line);
        }
        lease(&mut client, "held LEASE 600000");
        for (key, mark) in [("none", "ABSENT"), ("sick", "BACKOFF")] {
            let token = lease(&mut client, key);
            client.run(&format!("CACHE.RELEASE {key} {token} {mark} 600000"));
        }
        let keys = "list fresh ageing new new held none sick";
        let mut replies = get_many(
            &mut client,
            &format!("8 {keys} REFRESH 600000 LEASE 600000 BACKOFF"),
        );
        assert_error(replies.remove(0), "WRONGTYPE");
        let answers: Vec<_> = replies.into_iter().map(Answer::of).collect();
        let shown: Vec<_> = (answers.iter())
            .map(|it| (&*it.status, it.value.as_deref(), it.token.is_some()))
            .collect();
        let without = |status| (status, None, false);
        let expected = [
            ("hit", Some("1"), false),
            ("refresh", Some("2"), true),
            ("miss", None, true),
            without("busy"),
            without("busy"),
            without("absent"),
            without("backoff"),
        ];
        assert_eq!(shown, expected);
        for (key, answer) in [("ageing", &answers[1]), ("new", &answers[2])] {
            let token = answer.token.as_ref().unwrap();
            assert_eq!(
                number(&mut client, &format!("CACHE.SET {key} {token} v")),
                1
            );
        }
    }
}

#[test]
fn bad_arguments_and_callers_that_cannot_fill_get_no_lease() {
    let server = spread_server(3);
    let mut client = server.client();
    for bad in [
        "0 a",
        "x a",
        "3 a b",
        "1 a b",
        "2 a b LEASE 0",
        "2 a b WAIT 10",
        "-1 a",
    ] {
        assert_error(client.run(&format!("CACHE.MGET {bad}")), "ERR");
    }
    client.call(&[
        "EVAL_RO",
        "return redis.call('CACHE.MGET', 2, 'a', 'b')",
        "0",
    ]);
    client.run("ACL SETUSER reader on nopass ~a %R~b +@all");
    client.run("AUTH reader any");
    assert_error(client.run("CACHE.MGET 2 a c"), "NOPERM");
    assert_eq!(
        Answer::of(get_many(&mut client, "2 a b").remove(0)).status,
        "miss"
    );
    assert_eq!(info_number(&mut client, "leases_granted"), 0);
    Answer::of(get_many(&mut client, "1 a LEASE 100").remove(0)).token_for("miss");
}
