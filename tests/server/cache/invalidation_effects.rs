//! Who learns of an invalidation: watchers, waiters, tracking clients and the holders of leases.

use support::{Client, Protocol, Server, Value};

use super::{
    Answer, BOTH_FORMS, MANY, fill_tagged, get, invalidate_and_pause, lease, number, run_all,
    until_removed,
};
use crate::server::blocking::blocked_in;
use crate::server::{assert_error, fill, spread_server, words};

/// Both forms remove this key of [`fill_tagged`] neither first nor last.
const KEY: &str = "old:2500";

#[test]
fn it_trips_watch_at_once_and_the_later_removal_does_not() {
    for form in BOTH_FORMS {
        let server = spread_server(3);
        let [mut client, mut before, mut after, mut other] = [(); 4].map(|()| server.client());
        fill_tagged(&mut client);
        run_all(&mut before, &format!("WATCH {KEY}"));
        run_all(&mut other, "WATCH old:missing");
        invalidate_and_pause(&mut client, form);
        assert!(run_all(&mut before, "MULTI; PING; EXEC").is_null());
        run_all(&mut after, &format!("WATCH {KEY}"));
        client.run("CLIENT UNPAUSE");
        until_removed(&mut client);
        for watcher in [&mut after, &mut other] {
            assert!(!run_all(watcher, "MULTI; PING; EXEC").is_null());
        }
    }
}

#[test]
fn a_reader_of_a_deleted_stream_is_woken() {
    for form in BOTH_FORMS {
        let server = spread_server(3);
        let mut client = server.client();
        run_all(
            &mut client,
            "XGROUP CREATE old:stream g $ MKSTREAM; CACHE.TAG old:stream old",
        );
        fill_tagged(&mut client);
        let read = "XREADGROUP GROUP g me BLOCK 0 STREAMS old:stream >";
        let mut reader = blocked_in(&server, &mut client, read);
        run_all(&mut client, form);
        assert!(reader.read().is_error());
    }
}

/// The keys of the invalidations that come before the reply to a PING. Null stands for all keys.
fn told(tracker: &mut Client) -> Vec<Value> {
    tracker.send(&["PING"]);
    let lists = std::iter::from_fn(|| match tracker.read() {
        Value::Push(mut parts) => parts.pop(),
        _ => None,
    });
    lists.collect()
}

#[test]
fn tracking_clients_are_told_before_the_keys_are_removed() {
    for form in BOTH_FORMS {
        for (options, other_reads) in [("", 1), ("", 2 * MANY), ("BCAST PREFIX old", 0)] {
            let server = spread_server(3);
            let mut client = server.client();
            fill_tagged(&mut client);
            let mut tracker = server.client().speaking(Protocol::Resp3);
            run_all(
                &mut tracker,
                &format!("CLIENT TRACKING ON {options}; GET {KEY}"),
            );
            let read = |number| words(&format!("GET kept:{number}"));
            tracker.pipeline(&(0..other_reads).map(read).collect::<Vec<_>>());
            invalidate_and_pause(&mut client, form);
            match other_reads {
                1 => assert_eq!(told(&mut tracker), [Value::bulks(&[KEY])]),
                _ => assert!(told(&mut tracker).contains(&Value::Null)),
            }
        }
    }
}

/// With so many claims, an invalidation does not look at each.
fn add_claims(client: &mut Client, count: usize) {
    let read = |number| words(&format!("CACHE.GET unrelated:{number} LEASE 600000"));
    client.pipeline(&(0..count).map(read).collect::<Vec<_>>());
}

#[test]
fn a_prefix_voids_the_leases_and_marks_under_it() {
    for other_claims in [0, 1000] {
        let server = spread_server(2);
        let mut client = server.client();
        add_claims(&mut client, other_claims);
        let [slow, awaited, absent, failed, outside] =
            ["a:slow", "a:awaited", "a:absent", "a:failed", "b:1"]
                .map(|key| lease(&mut client, key));
        run_all(
            &mut client,
            &format!("CACHE.RELEASE a:absent {absent} ABSENT 600000"),
        );
        run_all(
            &mut client,
            &format!("CACHE.RELEASE a:failed {failed} BACKOFF 600000"),
        );
        let mut waiter = blocked_in(&server, &mut client, "CACHE.GET a:awaited WAIT 600000");
        run_all(
            &mut client,
            "SELECT 1; CACHE.INVALIDATE PREFIX b:; SELECT 0; CACHE.INVALIDATE PREFIX a:",
        );

        let next = Answer::of(waiter.read()).token_for("miss");
        for (command, expected) in [
            (format!("CACHE.EXTEND a:slow {slow} 1000"), 0),
            (format!("CACHE.SET a:slow {slow} old"), 0),
            (format!("CACHE.SET a:awaited {awaited} old"), 0),
            (format!("CACHE.SET a:awaited {next} new"), 1),
            (format!("CACHE.SET b:1 {outside} new"), 1),
        ] {
            assert_eq!(number(&mut client, &command), expected, "{command}");
        }
        lease(&mut client, "a:absent");
        lease(&mut client, "a:failed");
    }
}

#[test]
fn a_tag_voids_the_fills_and_marks_that_name_it_and_the_refreshes_of_its_keys() {
    for other_claims in [0, 1000] {
        let server = spread_server(2);
        let mut client = server.client();
        add_claims(&mut client, other_claims);
        run_all(&mut client, "SET ageing old EX 100; CACHE.TAG ageing t");
        let ageing = get(&mut client, "ageing REFRESH 600000").token_for("refresh");
        let [late, other, untagged, absent, late_absent, plain_absent] = [
            "late",
            "other",
            "untagged",
            "absent",
            "late-absent",
            "plain-absent",
        ]
        .map(|key| lease(&mut client, key));
        run_all(
            &mut client,
            &format!("CACHE.RELEASE absent {absent} ABSENT 600000 TAGS u t"),
        );
        run_all(
            &mut client,
            &format!("CACHE.RELEASE plain-absent {plain_absent} ABSENT 600000"),
        );
        assert_eq!(get(&mut client, "absent").status, "absent");
        run_all(&mut client, "CACHE.INVALIDATE TAG t");

        let newer = lease(&mut client, "newer");
        for (command, expected) in [
            (format!("CACHE.SET ageing {ageing} old"), 0),
            (format!("CACHE.SET late {late} old TAGS u t"), 0),
            (
                format!("CACHE.RELEASE late-absent {late_absent} ABSENT 600000 TAGS t"),
                0,
            ),
            (format!("CACHE.SET other {other} new TAGS u"), 1),
            (format!("CACHE.SET untagged {untagged} new"), 1),
            (format!("CACHE.SET newer {newer} new TAGS t"), 1),
        ] {
            assert_eq!(number(&mut client, &command), expected, "{command}");
        }
        for key in ["ageing", "late", "absent", "late-absent"] {
            lease(&mut client, key);
        }
        assert_eq!(get(&mut client, "plain-absent").status, "absent");
    }
}

#[test]
fn the_later_removal_of_a_key_leaves_its_new_lease_valid() {
    let server = Server::start(&[]);
    let mut client = server.client();
    fill(&mut client, "old", 0..MANY, "");
    invalidate_and_pause(&mut client, BOTH_FORMS[0]);
    let token = lease(&mut client, "old:4999");
    client.run("CLIENT UNPAUSE");
    until_removed(&mut client);
    for bad in ["TAGS", "STALE 1", "EX 9 STALE 0"] {
        assert_error(
            client.run(&format!("CACHE.SET old:4999 {token} new {bad}")),
            "ERR",
        );
    }
    assert_eq!(
        number(&mut client, &format!("CACHE.SET old:4999 {token} new")),
        1
    );
}
