//! A slow command holds up only the clients that need its shard. The slow command here runs until it is killed.

use support::{Client, Metered, Value, wait_until};

use super::key_on_each_shard;
use crate::server::{info_number, words};

const ENDLESS: &str = "redis.call('get', KEYS[1]) while true do end";

struct Stalled {
    metered: Metered,
    /// The first is on the shard that the script holds.
    keys: Vec<String>,
    runner: Client,
    bystanders: Vec<Client>,
}

impl Stalled {
    /// The bystanders send `beside` at the moment that the script is sent, so some are likely to share its turn.
    fn start(args: &[&str], beside: impl Fn(&[String]) -> String) -> Self {
        let metered =
            Metered::start(&[&["--shards", "4", "--busy-reply-threshold", "0"], args].concat());
        let mut runner = metered.server.client();
        assert!(
            info_number(&mut runner, "shardine_workers") > 1,
            "this test needs two cores"
        );
        let keys = key_on_each_shard(&metered, &mut runner);
        runner.call(&["SCRIPT", "LOAD", ENDLESS]);
        let mut bystanders: Vec<_> = (0..6).map(|_| metered.server.client()).collect();
        (bystanders.iter_mut()).for_each(|client| _ = client.run("PING"));
        runner.send(&["EVAL", ENDLESS, "1", &keys[0]]);
        (bystanders.iter_mut()).for_each(|client| client.send(&words(&beside(&keys))));
        assert!(
            bystanders
                .iter_mut()
                .all(|client| !client.read().is_error())
        );
        wait_until("the script is a stall", || {
            metered.scrape().sum("shardine_stalls_total") > 0.0
        });
        Self {
            metered,
            keys,
            runner,
            bystanders,
        }
    }

    fn end(&mut self) {
        assert_eq!(self.metered.server.client().run("SCRIPT KILL"), Value::ok());
        assert!(self.runner.read().is_error());
    }
}

fn others_are_served(args: &[&str]) {
    let mut stalled = Stalled::start(args, |keys| format!("INCR {}", keys[1]));
    let keys = stalled.keys.clone();
    let mut held = stalled.metered.server.client();
    held.send(&["INCR", &keys[0]]);
    let mut counter = stalled.metered.server.client();
    counter.send(&["DBSIZE"]);
    let mut subscriber = stalled.metered.server.client();
    for (client, expected) in stalled
        .bystanders
        .iter_mut()
        .chain([&mut subscriber])
        .zip(8..)
    {
        assert_eq!(client.run("PING"), Value::simple("PONG"));
        assert_eq!(client.call(&["INCR", &keys[1]]), Value::Int(expected));
        assert_eq!(
            client.call(&["COPY", &keys[2], &keys[3], "REPLACE"]),
            Value::Int(1)
        );
        assert_eq!(client.run("PUBLISH news 1"), Value::Int(0));
        assert!(!client.run("CLIENT LIST").is_error());
    }
    stalled.end();
    assert_eq!(held.read(), Value::Int(2));
    assert!(counter.read().as_int() >= Some(4));
}

#[test]
fn other_shards_and_new_connections_are_served() {
    others_are_served(&[]);
    others_are_served(&["--spread", "always"]);
}

#[test]
fn writes_to_other_shards_are_logged_and_acknowledged() {
    others_are_served(&["--appendonly", "yes", "--notify-keyspace-events", "KEA"]);
}

#[test]
fn a_command_that_waits_for_the_shard_runs_though_its_client_has_left() {
    let mut stalled = Stalled::start(&[], |_| "PING".into());
    let mut leaver = stalled.metered.server.client();
    leaver.send(&["SET", &stalled.keys[0], "sent"]);
    // A command that is held for memory would by now count as given up.
    std::thread::sleep(std::time::Duration::from_millis(300));
    drop(leaver);
    stalled.end();
    wait_until("the command has run", || {
        stalled.runner.call(&["GET", &stalled.keys[0]]) == Value::bulk("sent")
    });
}

#[test]
fn a_client_that_waits_for_the_shard_gets_busy_once_the_script_is_past_the_threshold() {
    let metered = Metered::start(&["--shards", "4", "--busy-reply-threshold", "1000"]);
    let [mut runner, mut waiter] = [(); 2].map(|()| metered.server.client());
    runner.call(&["SCRIPT", "LOAD", ENDLESS]);
    runner.send(&["EVAL", ENDLESS, "1", "key"]);
    wait_until("the script is a stall", || {
        metered.scrape().sum("shardine_stalls_total") > 0.0
    });
    assert!(matches!(waiter.run("GET key"), Value::Error(text) if text.starts_with("BUSY")));
    assert_eq!(waiter.run("SCRIPT KILL"), Value::ok());
    assert!(runner.read().is_error());
}
