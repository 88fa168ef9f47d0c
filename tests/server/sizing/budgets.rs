//! Floors, ceilings, and groups that are never evicted.

use std::thread;

use support::{Client, Server, Value, wait_until};

use super::{declare, existing, figure, for_each, write};
use crate::server::{assert_error, info_number, words};

const MB: usize = 1 << 20;
const AT_CEILING: &str = "OOM command not allowed when the key group 'lock:' is at its ceiling.";
const RESERVED: &str = "OOM command not allowed when the rest of 'maxmemory' is reserved";

fn server(settings: &str, groups: &str) -> (Server, Client) {
    let settings = words(&format!(
        "--spread always --shards 3 --compression no {settings}"
    ));
    let settings: Vec<_> = settings.iter().map(String::as_str).collect();
    let server = Server::start(&[&settings[..], &["--cache-group", groups]].concat());
    let client = server.client();
    (server, client)
}

/// Writes until a write is refused, and returns how many were not.
#[track_caller]
fn fill_up(client: &mut Client, prefix: &str, refusal: &str) -> usize {
    let replies = for_each(
        client,
        &format!("SET {prefix}# {}", "v".repeat(200)),
        0..25_000,
    );
    let written = replies.iter().take_while(|it| !it.is_error()).count();
    assert_error(replies[written].clone(), refusal);
    written
}

#[test]
fn a_flood_evicts_nothing_below_a_floor_or_from_a_group_that_is_never_evicted() {
    for policy in [
        "allkeys-lru",
        "allkeys-lfu",
        "allkeys-adaptive",
        "allkeys-random",
        "volatile-ttl",
        "volatile-lru",
    ] {
        let (server, mut client) = server(
            &format!("--maxmemory 4mb --maxmemory-policy {policy}"),
            "prefix session: floor 2mb prefix lock: evict no",
        );
        for prefix in ["session:", "lock:", "plain:"] {
            write(&mut client, prefix, 0..3000, 200, "EX 1000");
        }
        thread::scope(|scope| {
            for prefix in ["flood:", "{one-shard}"] {
                let mut flooder = server.client();
                scope.spawn(move || write(&mut flooder, prefix, 0..15_000, 500, "EX 2000"));
            }
        });
        assert_eq!(existing(&mut client, "session:", 0..3000), 3000, "{policy}");
        assert_eq!(existing(&mut client, "lock:", 0..3000), 3000, "{policy}");
        assert!(existing(&mut client, "plain:", 0..3000) < 1500, "{policy}");
        wait_until("memory is at its limit", || {
            info_number(&mut client, "used_memory") <= 4 * MB as u64
        });
    }
}

#[test]
fn a_group_above_its_floor_loses_only_what_is_above() {
    let (_server, mut client) = server(
        "--maxmemory 4mb --maxmemory-policy allkeys-lru",
        "prefix session: floor 1mb",
    );
    write(&mut client, "session:", 0..12_000, 200, "");
    write(&mut client, "flood:", 0..30_000, 500, "");
    let bytes = figure(&mut client, "session:", "bytes");
    assert!(bytes.abs_diff(MB) < 1000, "{bytes}");
    assert_eq!(
        figure(&mut client, "session:", "keys") + figure(&mut client, "session:", "evictions"),
        12_000
    );
}

#[test]
fn floors_that_add_up_to_all_the_memory_still_take_writes() {
    let groups = "prefix a: floor 2mb prefix b: floor 2mb";
    let (_server, mut client) = server("--maxmemory 4mb --maxmemory-policy allkeys-lru", groups);
    for prefix in ["a:", "b:", "other:", "a:"] {
        write(&mut client, prefix, 0..12_000, 400, "");
    }
    assert!(figure(&mut client, "b:", "bytes") > MB * 7 / 4);
    assert!(
        client
            .run("CACHE.DOCTOR")
            .as_str()
            .unwrap()
            .contains("only 90% of its floor")
    );
}

#[test]
fn keys_that_cannot_be_evicted_leave_room_for_a_floor() {
    for policy in ["noeviction", "volatile-lru"] {
        let settings = format!("--maxmemory 4mb --maxmemory-policy {policy}");
        let (_server, mut client) = server(&settings, "prefix session: floor 2mb");
        assert!(fill_up(&mut client, "other:", RESERVED) > 7000);
        write(&mut client, "session:", 0..8500, 200, "");
    }
}

#[test]
fn a_group_at_its_ceiling_evicts_only_its_own_coldest_keys() {
    let (_server, mut client) = server(
        "--maxmemory-policy allkeys-lru",
        "prefix report: ceiling 1mb",
    );
    write(&mut client, "plain:", 0..20_000, 10, "");
    write(&mut client, "report:hot:", 0..200, 200, "");
    for round in 0..40 {
        write(
            &mut client,
            "report:",
            round * 500..(round + 1) * 500,
            200,
            "",
        );
        assert!(figure(&mut client, "report:", "bytes") <= MB + MB / 16);
        for_each(&mut client, "GET report:hot:#", 0..200);
    }
    assert!(existing(&mut client, "report:hot:", 0..200) >= 190);
    assert!(figure(&mut client, "report:", "bytes") > MB - MB / 16);
    assert_eq!(existing(&mut client, "plain:", 0..20_000), 20_000);

    // A value that could never fit is refused, and evicts nothing.
    let keys = figure(&mut client, "report:", "keys");
    assert_error(
        client.call(&["SET", "report:huge", &"v".repeat(2 * MB)]),
        "OOM",
    );
    assert_error(client.run("SETRANGE report:huge 5000000 x"), "OOM");
    assert_eq!(figure(&mut client, "report:", "keys"), keys);

    declare(&mut client, "prefix report: ceiling 100kb");
    wait_until("the lower ceiling holds", || {
        figure(&mut client, "report:", "bytes") <= 100 << 10
    });
    assert!(figure(&mut client, "report:", "bytes") > 80 << 10);
}

#[test]
fn a_group_that_cannot_evict_refuses_its_own_writes_at_its_ceiling() {
    for (policy, rule) in [
        ("allkeys-lru", "evict no"),
        ("noeviction", ""),
        ("volatile-lru", ""),
    ] {
        let settings = format!("--maxmemory 100mb --maxmemory-policy {policy}");
        let (_server, mut client) = server(&settings, &format!("prefix lock: ceiling 1mb {rule}"));
        let written = fill_up(&mut client, "lock:", AT_CEILING);
        assert!((MB - 1000..=MB).contains(&figure(&mut client, "lock:", "bytes")));
        assert_eq!(
            figure(&mut client, "lock:", "refused-writes"),
            25_000 - written
        );
        client.call(&["RPUSH", "source", &"v".repeat(50_000)]);
        let value = "v".repeat(300);
        let script = "return redis.call('SET', KEYS[1], ARGV[1])";
        for command in [
            &["RPUSH", "lock:list", &value][..],
            &["MSET", "plain", "1", "lock:new", &value],
            &["COPY", "source", "lock:copy"],
            &["EVAL", script, "1", "lock:new", &value],
        ] {
            assert_error(client.call(command), AT_CEILING);
        }
        client.run("MULTI");
        assert_error(client.call(&["SET", "lock:new", &value]), AT_CEILING);
        assert_error(client.run("EXEC"), "EXECABORT");
        assert_eq!(
            client.run("EXISTS plain lock:new lock:list lock:copy"),
            Value::Int(0)
        );
        assert_eq!(existing(&mut client, "lock:", 0..written), written);

        // Others are served, and a pipeline that frees room may use it.
        write(&mut client, "plain:", 0..5000, 500, "");
        assert_eq!(client.run("COPY lock:0 elsewhere"), Value::Int(1));
        let replies = client.pipeline(&[
            words("DEL lock:0 lock:1 lock:2"),
            words(&format!("SET lock:new {value}")),
        ]);
        assert_eq!(replies, [Value::Int(3), Value::ok()]);
    }
}

#[test]
fn a_group_that_is_never_evicted_and_has_no_ceiling_may_fill_the_memory() {
    let (_server, mut client) = server(
        "--maxmemory 2mb --maxmemory-policy allkeys-lru",
        "prefix lock: evict no",
    );
    write(&mut client, "plain:", 0..2000, 200, "");
    let written = fill_up(
        &mut client,
        "lock:",
        "OOM command not allowed when used memory",
    );
    assert!(written > 8000, "{written}");
    assert_eq!(existing(&mut client, "lock:", 0..written), written);
    assert!(
        client
            .run("CACHE.DOCTOR")
            .as_str()
            .unwrap()
            .contains("writes are refused")
    );
}

#[test]
fn a_replica_gets_its_primarys_evictions_and_ignores_its_own_ceiling() {
    let settings = "--maxmemory-policy allkeys-lru --repl-diskless-sync-delay 0";
    let (primary, mut client) = server(settings, "prefix a: ceiling 200kb");
    let (_replica, mut reader) = server(settings, "prefix a: ceiling 10kb");
    reader.run(&format!("REPLICAOF 127.0.0.1 {}", primary.port()));
    wait_until("it is online", || client.run("WAIT 1 10") == Value::Int(1));
    write(&mut client, "a:", 0..5000, 200, "");
    wait_until("both have the same keys", || {
        let keys = figure(&mut client, "a:", "keys");
        (800..1000).contains(&keys) && figure(&mut reader, "a:", "keys") == keys
    });
}
