//! MULTI, EXEC and WATCH, with clients on different workers.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use support::{Client, Value, wait_until};

use crate::server::order::race;
use crate::server::{SHARD_COUNTS, info_number, spread_server, words};

/// Runs the commands in a transaction, and returns EXEC's reply.
fn exec(client: &mut Client, commands: &[&str]) -> Value {
    let lines = ["MULTI"].iter().chain(commands).chain(&["EXEC"]);
    let replies = client.pipeline(&lines.map(|line| words(line)).collect::<Vec<_>>());
    replies.into_iter().next_back().unwrap()
}

fn number(reply: &Value) -> i64 {
    reply.as_str().map_or(0, |text| text.parse().unwrap())
}

#[test]
fn a_thousand_attempts_on_a_stock_of_twenty_never_oversell() {
    for shards in SHARD_COUNTS {
        let server = spread_server(shards);
        let mut shop = server.client();
        shop.run("SET stock 20");
        let sold = AtomicUsize::new(0);
        let attempt = |client: &mut Client, buyer| {
            client.run("WATCH stock");
            if number(&client.run("GET stock")) <= 0 {
                client.run("UNWATCH");
            } else if !exec(client, &["DECR stock", &format!("RPUSH orders {buyer}")]).is_null() {
                sold.fetch_add(1, Relaxed);
            }
        };
        thread::scope(|scope| {
            for buyer in 0..20 {
                let mut client = server.client();
                let attempt = &attempt;
                scope.spawn(move || (0..50).for_each(|_| attempt(&mut client, buyer)));
            }
        });
        assert_eq!(sold.into_inner(), 20);
        assert_eq!(shop.run("GET stock"), Value::bulk("0"));
        assert_eq!(shop.run("LLEN orders"), Value::Int(20));
    }
}

#[test]
fn transfers_keep_their_sum_as_every_reader_sees_it() {
    const ACCOUNTS: usize = 8;
    let transfer = |client: &mut Client, writer: usize, round: usize| {
        let from = (writer + round) % ACCOUNTS;
        let to = (round * 3 + 1) % ACCOUNTS;
        exec(
            client,
            &[
                &format!("DECRBY account:{from} {round}"),
                &format!("INCRBY account:{to} {round}"),
            ],
        );
    };
    let audit = |client: &mut Client| {
        let names: Vec<_> = (0..ACCOUNTS)
            .map(|account| format!("account:{account}"))
            .collect();
        let reads: Vec<_> = names.iter().map(|name| format!("GET {name}")).collect();
        let in_transaction = exec(
            client,
            &reads.iter().map(String::as_str).collect::<Vec<_>>(),
        );
        for balances in [
            client.run(&format!("MGET {}", names.join(" "))),
            in_transaction,
        ] {
            assert_eq!(
                balances.as_items().unwrap().iter().map(number).sum::<i64>(),
                0
            );
        }
    };
    for shards in SHARD_COUNTS {
        race(&spread_server(shards), 3, transfer, audit);
    }
}

#[test]
fn watch_fires_on_changes_from_any_database_and_on_nothing_else() {
    let server = spread_server(5);
    let mut watcher = server.client();
    let mut other = server.client();
    let changes = [
        "SET watched 1",
        "DEL watched",
        "EXPIRE watched 100",
        "FLUSHALL",
        "FLUSHDB ASYNC",
        "SWAPDB 0 1",
        "MOVE watched 2",
    ];
    let non_changes = [
        "GET watched",
        "SETNX watched 2",
        "PERSIST watched",
        "LPUSH watched x",
        "SWAPDB 1 2",
        "SET unwatched 1",
    ];
    for (commands, fires) in [(&changes[..], true), (&non_changes, false)] {
        for command in commands {
            other.run("SET watched 1");
            watcher.run("WATCH watched missing");
            other.run(command);
            assert_eq!(exec(&mut watcher, &["PING"]).is_null(), fires, "{command}");
        }
    }
    watcher.pipeline(&[words("SET watched 1 PX 20"), words("WATCH watched")]);
    wait_until("the key expires", || other.run("DBSIZE") == Value::Int(1));
    assert!(exec(&mut watcher, &[]).is_null());
}

#[test]
fn an_aborted_transaction_runs_nothing_and_the_pipeline_goes_on() {
    let server = spread_server(5);
    let mut client = server.client();
    client.run("WATCH a");
    client.run("SET a 1");
    let aborted = exec(
        &mut client,
        &["MGET a b c", "SELECT 3", "DEL a b c", "MSET a 1 b"],
    );
    assert_eq!(aborted, Value::NullArray);
    assert_eq!(client.run("GET a"), Value::bulk("1"));
    let done = exec(
        &mut client,
        &["DEL a b c", "SELECT 3", "MSET a 2 b", "SET a 3", "MGET a b"],
    );
    let items = done.as_items().unwrap();
    assert!(items[0] == Value::Int(1) && items[2].is_error());
    assert_eq!(
        items[4],
        Value::Array(vec![Value::bulk("3"), Value::NullBulk])
    );
    assert_eq!(client.run("GET a"), Value::bulk("3"));
}

#[test]
fn queued_commands_count_towards_the_input_limit() {
    let server = spread_server(2);
    let mut hoarder = server.client();
    let mut other = server.client();
    other.run("CONFIG SET client-query-buffer-limit 1mb");
    hoarder.run("MULTI");
    let value = "v".repeat(100_000);
    let is_queued = |_: &usize| {
        hoarder
            .try_call(&["SET", "key", &value])
            .is_ok_and(|reply| !reply.is_error())
    };
    assert_eq!((0..100).take_while(is_queued).count(), 10);
    wait_until("it is closed", || {
        info_number(&mut other, "connected_clients") == 1
    });
    assert_eq!(other.run("DBSIZE"), Value::Int(0));
}

#[test]
fn a_watched_key_that_expires_has_changed_even_while_it_may_not_be_removed() {
    let server = spread_server(3);
    let mut client = server.client();
    client.send_raw(b"SET key value PX 200\r\nWATCH key\r\nCLIENT PAUSE 60000 WRITE\r\n");
    (0..3).for_each(|_| assert_eq!(client.read(), Value::ok()));
    wait_until("it has expired", || client.run("GET key").is_null());
    client.run("MULTI");
    assert_eq!(client.run("EXEC"), Value::NullArray);
}
