//! Leases while the database behind the cache is slow or failing.

use support::{Server, Value, wait_until};

use super::{Answer, get, lease, number};
use crate::server::blocking::blocked_in;
use crate::server::{assert_error, info_number, spread_server, words};

const LONG: &str = "600000";

#[test]
fn a_backoff_ends_every_wait_and_gives_no_lease_until_it_is_over() {
    let server = spread_server(3);
    let mut loader = server.client();
    let token = lease(&mut loader, &format!("k LEASE {LONG}"));
    let options = ["", "BACKOFF"].into_iter().cycle().take(100);
    let mut wait = |option| {
        blocked_in(
            &server,
            &mut loader,
            &format!("CACHE.GET k WAIT {LONG} {option}"),
        )
    };
    let waiters: Vec<_> = options.map(|option| (wait(option), option)).collect();
    assert_eq!(
        number(
            &mut loader,
            &format!("CACHE.RELEASE k {token} BACKOFF {LONG}")
        ),
        1
    );
    for (mut waiter, option) in waiters {
        let status = if option.is_empty() { "busy" } else { "backoff" };
        let waited = Answer::of(waiter.read());
        for answer in [waited, get(&mut waiter, &format!("k WAIT {LONG} {option}"))] {
            assert_eq!((&*answer.status, answer.token), (status, None));
        }
    }
    assert_eq!(info_number(&mut loader, "leases_granted"), 1);
    assert_eq!(info_number(&mut loader, "backoff_marks"), 1);
    assert_eq!(number(&mut loader, &format!("CACHE.SET k {token} late")), 0);

    // A write shows that the database works again.
    loader.run("DEL k");
    let token = lease(&mut loader, "k");
    loader.run(&format!("CACHE.RELEASE k {token} BACKOFF 20"));
    wait_until("the backoff is over", || {
        get(&mut loader, "k").token.is_some()
    });
    assert_eq!(info_number(&mut loader, "backoff_marks"), 0);
}

#[test]
fn a_failed_refresh_keeps_the_value_and_is_not_tried_again_at_once() {
    let server = Server::start(&[]);
    let mut client = server.client();
    client.run("SET k old EX 500");
    let read = format!("k REFRESH {LONG} BACKOFF");
    let token = get(&mut client, &read).token_for("refresh");
    assert_eq!(
        number(&mut client, &format!("CACHE.RELEASE k 1 BACKOFF {LONG}")),
        0
    );
    for bad in ["BACKOFF", "BACKOFF 0", "BACKOFF x", "BACKOFF 1 ABSENT 1"] {
        assert_error(client.run(&format!("CACHE.RELEASE k {token} {bad}")), "ERR");
    }
    assert_eq!(
        number(
            &mut client,
            &format!("CACHE.RELEASE k {token} BACKOFF {LONG}")
        ),
        1
    );
    let answer = get(&mut client, &read);
    assert_eq!(
        (&*answer.status, answer.value.as_deref(), answer.token),
        ("hit", Some("old"), None)
    );
}

#[test]
fn only_a_valid_lease_is_extended_and_its_waiters_go_on_waiting() {
    let server = spread_server(2);
    let mut client = server.client();
    let tokens = ["k", "other"].map(|key| lease(&mut client, &format!("{key} LEASE {LONG}")));
    let [token, other] = &tokens;
    let mut waiter = blocked_in(&server, &mut client, &format!("CACHE.GET k WAIT {LONG}"));
    let replies = client.pipeline(
        &[
            "MULTI".into(),
            format!("CACHE.EXTEND k {token} 5"),
            format!("CACHE.EXTEND other {other} 10"),
            format!("CACHE.EXTEND k {token} {LONG}"),
            "EXEC".into(),
        ]
        .map(|line| words(&line)),
    );
    assert_eq!(replies[4], Value::Array(vec![Value::Int(1); 3]));
    wait_until("the shorter lease has lapsed", || {
        info_number(&mut client, "leases_active") == 1
    });
    for refused in [
        format!("other {other}"),
        format!("k {other}"),
        "k token".into(),
    ] {
        assert_eq!(
            number(&mut client, &format!("CACHE.EXTEND {refused} {LONG}")),
            0
        );
    }
    assert_error(
        client.run(&format!("CACHE.EXTEND k {token} 0")),
        "ERR invalid expire time",
    );
    assert_eq!(number(&mut client, &format!("CACHE.SET k {token} new")), 1);
    assert_eq!(Answer::of(waiter.read()).value.as_deref(), Some("new"));

    let token = lease(&mut client, "written");
    client.run("DEL written");
    assert_eq!(
        number(&mut client, &format!("CACHE.EXTEND written {token} {LONG}")),
        0
    );
}

#[test]
fn a_fill_that_there_is_no_memory_for_releases_its_lease() {
    let value = "v".repeat(10_000);
    for settings in ["maxmemory 1", "cache-group prefix k ceiling 1000"] {
        let server = spread_server(3);
        let mut client = server.client();
        let (directive, setting) = settings.split_once(' ').unwrap();
        for way in ["alone", "script", "queued", "exec"] {
            client.call(&["CONFIG", "SET", "maxmemory", "0", "cache-group", ""]);
            client.run("DEL k");
            let token = lease(&mut client, &format!("k LEASE {LONG}"));
            let mut waiter = blocked_in(&server, &mut client, &format!("CACHE.GET k WAIT {LONG}"));
            let fill = ["CACHE.SET", "k", &token, &value];
            let mut loader = server.client();
            if matches!(way, "queued" | "exec") {
                loader.run("MULTI");
            }
            if way == "exec" {
                loader.call(&fill);
            }
            assert_eq!(
                client.call(&["CONFIG", "SET", directive, setting]),
                Value::ok()
            );
            let script = "return redis.call('CACHE.SET', KEYS[1], ARGV[1], ARGV[2])";
            let reply = match way {
                "script" => loader.call(&["EVAL", script, "1", "k", &token, &value]),
                "exec" => loader.run("EXEC"),
                _ => loader.call(&fill),
            };
            assert!(
                matches!(&reply, Value::Error(text) if text.contains("OOM")),
                "{way}: {reply:?}"
            );
            assert_eq!(Answer::of(waiter.read()).status, "miss", "{way}");
        }
    }
}
