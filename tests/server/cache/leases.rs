//! CACHE.GET, CACHE.SET and CACHE.RELEASE.

use support::Metered;
use support::{Client, Server, Value, wait_until};

use super::{Answer, get, lease, number};
use crate::server::blocking::{blocked_in, wait_for_blocked};
use crate::server::transcripts::replay;
use crate::server::{SHARD_COUNTS, assert_error, info_number, spread_server, words};

const HOLD: &str = "k LEASE 600000";
const WAIT: &str = "CACHE.GET k LEASE 600000 WAIT 600000";

fn fills(client: &mut Client, token: &str, rest: &str) -> bool {
    number(client, &format!("CACHE.SET k {token} {rest}")) == 1
}

#[test]
fn two_hundred_clients_that_miss_one_key_cause_one_load() {
    for shards in SHARD_COUNTS {
        let server = spread_server(shards);
        let mut clients: Vec<_> = (0..200).map(|_| server.client()).collect();
        clients
            .iter_mut()
            .for_each(|client| client.send(&words(WAIT)));
        let mut observer = server.client();
        wait_for_blocked(&mut observer, 199);

        let has_reply = |client: &Client| {
            client.stream().set_nonblocking(true).unwrap();
            let has_reply = client.stream().peek(&mut [0]).is_ok();
            client.stream().set_nonblocking(false).unwrap();
            has_reply
        };
        wait_until("one has the lease", || clients.iter().any(has_reply));
        let mut loader = clients.swap_remove(clients.iter().position(has_reply).unwrap());
        let token = Answer::of(loader.read()).token_for("miss");
        assert!(fills(&mut loader, &token, "loaded"));
        for client in &mut clients {
            assert_eq!(format!("{:?}", client.read()), r#"[+hit, "loaded", $-1]"#);
        }
        assert_eq!(info_number(&mut observer, "leases_granted"), 1);
        assert_eq!(info_number(&mut observer, "lease_waits"), 199);
    }
}

#[test]
fn the_lease_of_a_loader_that_dies_passes_to_the_first_waiter() {
    let server = spread_server(5);
    let mut client = server.client();
    let token = lease(&mut client, HOLD);
    let mut loader = blocked_in(&server, &mut client, "CACHE.GET k LEASE 30 WAIT 600000");
    let mut first = blocked_in(&server, &mut client, WAIT);
    let mut second = blocked_in(&server, &mut client, WAIT);
    client.run(&format!("CACHE.RELEASE k {token}"));
    let lost = Answer::of(loader.read()).token_for("miss");
    drop(loader);

    let token = Answer::of(first.read()).token_for("miss");
    assert_eq!(info_number(&mut client, "blocked_clients"), 1);
    assert!(!fills(&mut client, &lost, "late"));
    assert!(fills(&mut client, &token, "loaded"));
    assert_eq!(Answer::of(second.read()).value.unwrap(), "loaded");
}

#[test]
fn a_write_between_the_miss_and_the_fill_voids_the_lease_and_the_mark() {
    let server = spread_server(5);
    let mut client = server.client();
    #[rustfmt::skip]
    let writes = [
        "DEL k", "UNLINK a k b", "GETDEL k", "DELEX k", "EXPIRE k 0", "SET k new", "MSET a 1 k 2",
        "INCR k", "RPUSH k a", "RENAME other k", "COPY other k", "SINTERSTORE k none", "FLUSHDB",
        "FLUSHALL ASYNC", "SWAPDB 0 1", "SWAPDB 1 0",
    ];
    for write in writes {
        for is_marked in [false, true] {
            client.pipeline(&["FLUSHALL", "SET other 1"].map(words));
            let token = lease(&mut client, HOLD);
            if is_marked {
                client.run(&format!("CACHE.RELEASE k {token} ABSENT 600000"));
                assert_eq!(get(&mut client, "k").status, "absent");
            }
            assert!(!client.run(write).is_error(), "{write}");
            assert!(!fills(&mut client, &token, "stale"), "{write}");
            assert_ne!(client.run("GET k"), Value::bulk("stale"));
            assert_eq!(info_number(&mut client, "absent_marks"), 0, "{write}");
        }
    }
    assert_eq!(
        info_number(&mut client, "leases_voided"),
        writes.len() as u64
    );
}

#[test]
fn reads_and_writes_elsewhere_leave_a_lease_alone() {
    let server = spread_server(1);
    let mut client = server.client();
    let token = lease(&mut client, HOLD);
    #[rustfmt::skip]
    let others = [
        "GET k", "EXPIRE k 60", "DEL other", "CACHE.RELEASE k 1", "SWAPDB 1 2", "SELECT 1", "DEL k",
        &format!("CACHE.RELEASE k {token}"), "FLUSHDB", "SELECT 0", &format!("CACHE.RELEASE j {token}"),
    ];
    client.pipeline(&others.map(words));
    assert!(fills(&mut client, &token, "loaded"));
    assert!(!fills(&mut client, &token, "again"));
}

#[test]
fn each_end_of_a_lease_serves_one_waiter_in_order() {
    let server = spread_server(5);
    let mut client = server.client();
    let mut token = lease(&mut client, HOLD);
    let mut waiters: Vec<_> = (0..5)
        .map(|_| blocked_in(&server, &mut client, WAIT))
        .collect();
    let ends = ["CACHE.RELEASE k TOKEN", "DEL k", "FLUSHALL"];
    for ((end, waiter), left) in ends.iter().zip(&mut waiters).zip([4, 3, 2]) {
        client.run(&end.replace("TOKEN", &token));
        token = Answer::of(waiter.read()).token_for("miss");
        assert_eq!(info_number(&mut client, "blocked_clients"), left);
    }
    client.run(&format!("CACHE.RELEASE k {token} ABSENT 600000"));
    for waiter in &mut waiters[3..] {
        assert_eq!(Answer::of(waiter.read()).status, "absent");
    }
    assert_eq!(info_number(&mut client, "keyspace_misses"), 6);
}

#[test]
fn one_caller_refreshes_an_ageing_key_even_after_it_expires() {
    let server = spread_server(2);
    let mut client = server.client();
    client.run("SET k old EX 100");
    assert_eq!(get(&mut client, "k REFRESH 1000").status, "hit");
    let answer = get(&mut client, "k REFRESH 200000");
    assert_eq!(answer.value.as_deref(), Some("old"));
    assert_eq!(get(&mut client, "k REFRESH 200000").status, "hit");
    assert!(fills(
        &mut client,
        &answer.token_for("refresh"),
        "new EX 100"
    ));

    let token = get(&mut client, "k REFRESH 200000").token_for("refresh");
    client.run(&format!("CACHE.RELEASE k {token} ABSENT 600000"));
    assert_eq!(get(&mut client, "k").status, "absent");

    let steps = ["MULTI", "SET k old PX 5", "CACHE.GET k REFRESH 10", "EXEC"];
    let replies = client.pipeline(&steps.map(words));
    let token = Answer::of(replies[3].as_items().unwrap()[1].clone()).token_for("refresh");
    wait_until("it expires", || get(&mut client, "k").status == "busy");
    assert!(fills(&mut client, &token, "new"));
}

#[test]
fn leases_and_marks_count_as_memory_and_lapse_unasked() {
    let metered = Metered::start(&["--shards", "2"]);
    let mut client = metered.server.client();
    let idle = info_number(&mut client, "used_memory");
    let token = lease(&mut client, HOLD);
    assert!(info_number(&mut client, "used_memory") > idle);
    assert_eq!(metered.scrape().sum("shardine_leases_active"), 1.0);
    client.run(&format!("CACHE.RELEASE k {token} ABSENT 20"));
    let misses = (0..2000).map(|n| words(&format!("CACHE.GET k{n} LEASE 20")));
    client.pipeline(&misses.collect::<Vec<_>>());
    wait_until("all have lapsed", || {
        info_number(&mut client, "used_memory") == idle
    });
    let page = metered.scrape();
    assert_eq!(page.sum("shardine_leases_granted_total"), 2001.0);
    assert_eq!(
        page.sum("shardine_leases_active") + page.sum("shardine_absent_marks"),
        0.0
    );
}

#[test]
fn past_the_bound_marks_go_first_and_a_dropped_lease_cannot_fill() {
    let server = spread_server(64);
    let mut client = server.client();
    let oldest = lease(&mut client, HOLD);
    let long = |n| format!("{{k}}{n:060000}");
    for n in 0..40 {
        let token = lease(&mut client, &long(n));
        client.run(&format!("CACHE.RELEASE {} {token} ABSENT 6000000", long(n)));
    }
    assert_eq!(info_number(&mut client, "absent_marks"), 17);
    assert_eq!(info_number(&mut client, "leases_voided"), 0);
    for n in 40..80 {
        lease(&mut client, &format!("{} LEASE 6000000", long(n)));
    }
    assert_eq!(info_number(&mut client, "leases_active"), 17);
    assert!(!fills(&mut client, &oldest, "stale"));
    assert_error(
        client.run(&format!("CACHE.GET {}{0}", long(0))),
        "ERR a key of over",
    );
}

#[test]
fn a_flood_of_misses_takes_a_part_of_maxmemory_and_eviction_voids_no_lease() {
    let server = Server::start(&["--maxmemory", "8mb", "--maxmemory-policy", "allkeys-lru"]);
    let mut client = server.client();
    client.run("SET k old EX 1000");
    let token = get(&mut client, "k REFRESH 9000000 LEASE 9000000").token_for("refresh");
    let misses = (0..20_000).map(|n| words(&format!("CACHE.GET k{n} LEASE 300000")));
    client.pipeline(&misses.collect::<Vec<_>>());
    assert!((5000..8000).contains(&info_number(&mut client, "leases_active")));

    client.run("CONFIG SET maxmemory 1");
    wait_until("it is evicted", || number(&mut client, "DBSIZE") == 0);
    client.run("CONFIG SET maxmemory 0");
    assert!(fills(&mut client, &token, "new"));
}

#[test]
fn a_token_is_worthless_to_another_process() {
    let servers = [(); 2].map(|()| Server::start(&["--shards", "1"]));
    let [token, _] = servers
        .each_ref()
        .map(|server| lease(&mut server.client(), HOLD));
    assert!(!fills(&mut servers[1].client(), &token, "stale"));
}

#[test]
fn a_wait_ends_in_busy_and_a_transaction_does_not_wait() {
    replay(
        r#"
        CACHE.GET k LEASE 600000 => [+miss, $-1, "...
        CACHE.GET k => [+busy, $-1, $-1]
        CACHE.GET k WAIT 0 => [+busy, $-1, $-1]
        CACHE.GET k wait 5 => [+busy, $-1, $-1]
        MULTI => +OK
        CACHE.GET k WAIT 600000 => +QUEUED
        DEL k => +QUEUED
        CACHE.GET k WAIT 600000 => +QUEUED
        EXEC => [[+busy, $-1, $-1], :0, [+miss, $-1, "...
        HELLO 3 => {...
        CACHE.GET k WAIT 5 => [+busy, _, _]
        "#,
    );
}

#[test]
fn bad_arguments_are_refused_and_take_no_lease() {
    replay(
        r#"
        CACHE.GET k LEASE 0 => -ERR invalid expire time in 'cache.get' command
        CACHE.GET k WAIT -1 => -ERR invalid expire time...
        CACHE.GET k REFRESH 9223372036854775807 => -ERR invalid expire time...
        CACHE.GET k LEASE soon => -ERR value is not an integer...
        CACHE.GET k WAIT => -ERR syntax error
        CACHE.GET k NOW => -ERR syntax error
        CACHE.GET k => [+miss...
        CACHE.SET k junk v => :0
        CACHE.SET k 1 v EX 0 => -ERR invalid expire time in 'cache.set' command
        CACHE.SET k 1 v EX 1 PX 1 => -ERR syntax error
        CACHE.SET k 1 v JITTER 10 => -ERR JITTER needs EX or PX
        CACHE.SET k 1 v EX 1 JITTER 101 => -ERR value is out of range...
        CACHE.RELEASE k 1 ABSENT => -ERR syntax error
        CACHE.RELEASE k 1 ABSENT 0 => -ERR invalid expire time...
        RPUSH list a => :1
        EXPIRE list 100 => :1
        CACHE.GET list => -WRONGTYPE...
        CACHE.GET list REFRESH 200000 => -WRONGTYPE...
        "#,
    );
}
