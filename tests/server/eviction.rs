//! `maxmemory`, its policies, and memory that is given back.

use std::ops::Range;
use std::thread;

use support::{Client, Launch, Server, Value, wait_until};

use crate::server::{assert_error, fill, info_number, spread_server, words};

const MB: u64 = 1 << 20;

/// Leaves the server this many bytes more than it uses, and returns the limit.
pub fn limit(client: &mut Client, policy: &str, room: u64) -> u64 {
    let maxmemory = info_number(client, "used_memory") + room;
    let command = format!("CONFIG SET maxmemory-policy {policy} maxmemory {maxmemory}");
    assert_eq!(client.run(&command), Value::ok());
    maxmemory
}

/// The new server uses the old one's folder, which must outlive it.
fn restart(old: &Server, args: &[&str]) -> Server {
    assert!(old.client().try_call(&["SHUTDOWN"]).is_err());
    Launch::shardine()
        .dir(old.dir())
        .args(args)
        .start()
        .unwrap()
}

pub fn each(client: &mut Client, command: &str, prefix: &str, numbers: Range<usize>) -> Vec<Value> {
    let commands: Vec<_> = numbers
        .map(|number| words(&format!("{command} {prefix}:{number}")))
        .collect();
    client.pipeline(&commands)
}

pub fn surviving(client: &mut Client, prefix: &str, numbers: Range<usize>) -> usize {
    let replies = each(client, "EXISTS", prefix, numbers);
    replies
        .iter()
        .filter(|&reply| *reply == Value::Int(1))
        .count()
}

#[test]
fn memory_stays_at_the_limit_under_every_policy_however_the_keys_fall() {
    let scopes = ["allkeys", "volatile"].into_iter();
    let policies = scopes
        .flat_map(|scope| ["lru", "lfu", "lrm", "random"].map(|order| format!("{scope}-{order}")));
    for policy in policies.chain(["volatile-ttl".into(), "allkeys-adaptive".into()]) {
        for tag in ["", "{one}"] {
            let server = spread_server(5);
            let maxmemory = limit(&mut server.client(), &policy, 2 * MB);
            fill(
                &mut server.client(),
                &format!("{tag}first"),
                0..50_000,
                "EX 1000",
            );
            thread::scope(|scope| {
                for writer in 0..2 {
                    let mut client = server.client();
                    let policy = &policy;
                    scope.spawn(move || {
                        for round in 0..15 {
                            fill(
                                &mut client,
                                &format!("{tag}{writer}:{round}"),
                                0..1000,
                                "EX 1000",
                            );
                            let used = info_number(&mut client, "used_memory");
                            assert!(
                                used.abs_diff(maxmemory) < maxmemory / 20,
                                "{policy} {tag}: {used}"
                            );
                        }
                    });
                }
            });
        }
    }
}

#[test]
fn keys_in_use_outlive_a_flood_though_it_lands_on_their_shard_or_another() {
    for policy in ["allkeys-lru", "allkeys-lfu", "allkeys-adaptive"] {
        for (hot, cold) in [
            ("hot", "cold"),
            ("{a}hot", "{a}cold"),
            ("hot", "{a}cold"),
            ("{a}hot", "cold"),
        ] {
            let server = spread_server(4);
            let mut client = server.client();
            limit(&mut client, policy, MB);
            fill(&mut client, hot, 0..500, "");
            for round in 0..60 {
                each(&mut client, "GET", hot, 0..500);
                fill(&mut client, cold, round * 1000..(round + 1) * 1000, "");
            }
            assert!(info_number(&mut client, "evicted_keys") > 20_000);
            let left = surviving(&mut client, hot, 0..500);
            assert!(left >= 490, "{policy} kept {left} of {hot} among {cold}");
        }
    }
}

#[test]
fn a_scan_longer_than_the_cache_spares_what_the_adaptive_policy_has_seen_used() {
    let server = spread_server(2);
    let mut client = server.client();
    limit(&mut client, "allkeys-adaptive", MB);
    fill(&mut client, "cold", 0..40_000, "");
    fill(&mut client, "hot", 0..2000, "");
    (0..8).for_each(|_| _ = each(&mut client, "GET", "hot", 0..2000));
    fill(&mut client, "scan", 0..60_000, "");
    assert!(surviving(&mut client, "hot", 0..2000) > 1900);
}

#[test]
fn under_lrm_reading_does_not_save_a_key() {
    let server = spread_server(2);
    let mut client = server.client();
    limit(&mut client, "allkeys-lrm", MB);
    fill(&mut client, "read", 0..500, "");
    for round in 0..100 {
        each(&mut client, "GET", "read", 0..500);
        fill(&mut client, "written", 0..500, "");
        fill(&mut client, "cold", round * 1000..(round + 1) * 1000, "");
    }
    assert_eq!(surviving(&mut client, "read", 0..500), 0);
    assert_eq!(surviving(&mut client, "written", 0..500), 500);
}

#[test]
fn volatile_policies_spare_lasting_keys_and_then_refuse() {
    for order in ["lru", "lfu", "lrm", "random", "ttl"] {
        let server = spread_server(3);
        let mut client = server.client();
        fill(&mut client, "timed", 0..3000, "EX 1000");
        limit(&mut client, &format!("volatile-{order}"), 100_000);
        let set = |number| words(&format!("SET lasting:{number} value"));
        let replies = client.pipeline(&(0..20_000).map(set).collect::<Vec<_>>());
        let stored = replies
            .iter()
            .filter(|&reply| *reply == Value::ok())
            .count();
        assert_error(replies[replies.len() - 1].clone(), "OOM");
        assert_eq!(
            surviving(&mut client, "lasting", 0..20_000),
            stored,
            "{order}"
        );
        // The wheel may have given a little back since the first refusal.
        assert!(surviving(&mut client, "timed", 0..3000) < 30, "{order}");
    }
}

#[test]
fn volatile_ttl_takes_the_nearest_deadlines() {
    let server = spread_server(3);
    let mut client = server.client();
    fill(&mut client, "late", 0..3000, "EX 100000");
    fill(&mut client, "soon", 0..3000, "EX 1000");
    limit(&mut client, "volatile-ttl", 0);
    fill(&mut client, "lasting", 0..1400, "");
    assert!(surviving(&mut client, "soon", 0..3000) < 2000);
    assert_eq!(surviving(&mut client, "late", 0..3000), 3000);
}

#[test]
fn a_write_that_cannot_fit_changes_nothing() {
    for policy in ["noeviction", "allkeys-lru"] {
        let server = spread_server(3);
        let mut client = server.client();
        fill(&mut client, "key", 0..1000, "");
        limit(&mut client, policy, MB);
        assert_error(client.call(&["SET", "key:0", &"x".repeat(2 << 20)]), "OOM");
        for command in [
            "SETRANGE key:0 9000000 x",
            "SETBIT key:0 90000000 1",
            "BITFIELD key:0 SET u8 90000000 1",
        ] {
            assert_error(client.run(command), "OOM");
        }
        assert_eq!(client.run("GET key:0"), Value::bulk("value"));
        assert_eq!(client.run("DBSIZE"), Value::Int(1000));
    }
}

#[test]
fn at_the_limit_a_pipeline_may_delete_and_then_write_and_may_overwrite_for_ever() {
    let server = spread_server(3);
    let mut client = server.client();
    client.run("CONFIG SET compression no");
    client.run("SETRANGE large 100000 x");
    limit(&mut client, "noeviction", 0);
    let replies = client.pipeline(&["SET a b", "STRLEN large", "DEL large", "SET a b"].map(words));
    assert_error(replies[0].clone(), "OOM");
    assert_eq!(
        replies[1..],
        [Value::Int(100_001), Value::Int(1), Value::ok()]
    );

    limit(&mut client, "noeviction", 500);
    client.send_raw("SET a \"b c\"\r\n".repeat(2000).as_bytes());
    assert!((0..2000).all(|_| client.read() == Value::ok()));
    assert_eq!(client.run("GET a"), Value::bulk("b c"));
}

#[test]
fn commands_that_grow_far_beyond_their_size_are_kept_near_the_limit() {
    let server = spread_server(3);
    let mut client = server.client();
    let maxmemory = limit(&mut client, "allkeys-lru", 8 * MB);
    let mut commands: Vec<_> = (0..300)
        .map(|number| words(&format!("SETRANGE {number} 200000 x")))
        .collect();
    commands.push(words("INFO memory"));
    let replies = client.pipeline(&commands);
    assert!(!replies.iter().any(Value::is_error));
    assert!(replies[300].info_number("used_memory") < Some(maxmemory * 3 / 2));
    wait_until("memory is within the limit", || {
        info_number(&mut client, "used_memory") <= maxmemory
    });
}

#[test]
fn a_lower_limit_evicts_with_no_write_and_the_evictions_are_announced_and_logged() {
    let server = Server::start(&["--appendonly", "yes", "--notify-keyspace-events", "Ee"]);
    let mut client = server.client();
    let mut listener = server.client();
    fill(&mut client, "key", 0..20_000, "");
    listener.run("SUBSCRIBE __keyevent@0__:evicted");
    let maxmemory = info_number(&mut client, "used_memory") / 2;
    client.run(&format!(
        "CONFIG SET maxmemory-policy allkeys-random maxmemory {maxmemory}"
    ));
    wait_until("memory is within the limit", || {
        info_number(&mut client, "used_memory") <= maxmemory
    });
    let evicted = info_number(&mut client, "evicted_keys");
    for _ in 0..evicted {
        assert!(
            listener.read().as_items().unwrap()[2]
                .as_str()
                .unwrap()
                .starts_with("key:")
        );
    }
    let server = restart(&server, &["--appendonly", "yes"]);
    let keys = server.client().call_once_loaded(&["DBSIZE"]).unwrap();
    assert_eq!(keys, Value::Int(20_000 - evicted as i64));
}

#[test]
fn the_lfu_counter_survives_overwriting_and_a_restart() {
    let settings = [
        "--maxmemory-policy",
        "allkeys-lfu",
        "--lfu-log-factor",
        "0",
        "--lfu-decay-time",
        "0",
    ];
    let server = Server::start(&settings);
    let mut client = server.client();
    client.run("SET key value");
    assert_eq!(client.run("OBJECT FREQ key"), Value::Int(5));
    client.pipeline(&["GET key", "SET key a-much-longer-value", "EXPIRE key 1000"].map(words));
    assert_error(
        client.run("OBJECT IDLETIME key"),
        "ERR An LFU maxmemory policy is selected",
    );
    client.run("SAVE");
    let server = restart(&server, &settings);
    assert_eq!(server.client().run("OBJECT FREQ key"), Value::Int(8));
}

#[test]
fn memory_goes_back_to_the_system_and_the_keys_that_moved_are_whole() {
    const KEYS: usize = 400_000;
    let server = spread_server(2);
    let mut client = server.client();
    let idle = info_number(&mut client, "used_memory_rss");
    let value = |number: usize| {
        format!(
            "{number:0width$}",
            width = if number.is_multiple_of(7) { 700 } else { 100 }
        )
    };
    for start in (0..KEYS).step_by(10_000) {
        let set = |number| words(&format!("SET {number} {} EX 1000", value(number)));
        client.pipeline(&(start..start + 10_000).map(set).collect::<Vec<_>>());
    }
    let full = info_number(&mut client, "used_memory");
    let doomed = (0..KEYS)
        .filter(|number| number % 10 != 0)
        .map(|number| number.to_string());
    client.call(
        &["DEL".to_owned()]
            .into_iter()
            .chain(doomed)
            .collect::<Vec<_>>(),
    );
    wait_until("memory is given back", || {
        info_number(&mut client, "used_memory_rss") < idle + full / 2
    });

    let kept = || (0..KEYS).step_by(10);
    let reads: Vec<_> = kept()
        .map(|number| words(&format!("GETEX {number} PX 1")))
        .collect();
    assert!(
        client
            .pipeline(&reads)
            .into_iter()
            .eq(kept().map(|number| Value::bulk(value(number))))
    );
    wait_until("the wheel has found them all", || {
        client.run("DBSIZE") == Value::Int(0)
    });
}
