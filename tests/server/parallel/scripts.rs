//! Scripts that are proven to use only their keys.

use support::{Metered, Server, Value, wait_until};

use super::key_on_each_shard;
use crate::server::{info_number, spread_server, words};

const DECLARED: &str = "return redis.call('incr', KEYS[1])";
const UNDECLARED: &str = "local key = ARGV[1]\nreturn redis.call('incr', key)";

#[test]
fn info_counts_both_kinds_and_explain_says_why_a_script_takes_all_shards() {
    let server = spread_server(4);
    let mut client = server.client();
    let [declared, undeclared] =
        [DECLARED, UNDECLARED].map(|source| client.call(&["SCRIPT", "LOAD", source]));
    for _ in 0..3 {
        client.call(&["EVAL", DECLARED, "1", "a"]);
    }
    client.call(&["EVAL", UNDECLARED, "0", "a"]);
    assert_eq!(info_number(&mut client, "shardine_parallel_scripts"), 3);
    assert_eq!(info_number(&mut client, "shardine_serial_scripts"), 1);

    let listed = client.run("SCRIPT.EXPLAIN");
    let [entry] = listed.as_items().unwrap() else {
        panic!("{listed:?}")
    };
    assert_eq!(entry.field("sha1"), Some(&undeclared));
    assert_eq!(entry.field("serial_runs"), Some(&Value::Int(1)));
    let reason = "line 2: it gives INCR a key that may not be an element of KEYS";
    assert_eq!(entry.field("reason"), Some(&Value::bulk(reason)));
    let explained = client.call(&["SCRIPT.EXPLAIN", declared.as_str().unwrap()]);
    assert_eq!(
        explained.as_items().unwrap()[0].field("shards"),
        Some(&Value::bulk("keys"))
    );
    assert!(client.run("SCRIPT.EXPLAIN nothing").is_error());
}

#[test]
fn a_pipeline_finds_the_script_cache_as_its_earlier_commands_leave_it() {
    let server = spread_server(64);
    let mut client = server.client();
    let digest = client.call(&["SCRIPT", "LOAD", DECLARED]);
    let by_digest =
        |key: usize| words(&format!("EVALSHA {} 1 key:{key}", digest.as_str().unwrap()));
    let by_source = ["EVAL", DECLARED, "1", "other"].map(String::from).to_vec();
    for _ in 0..20 {
        let commands = [
            by_digest(0),
            words("SCRIPT FLUSH"),
            by_digest(1),
            by_source.clone(),
        ];
        let commands: Vec<_> = commands.into_iter().chain((2..20).map(by_digest)).collect();
        let failed: Vec<_> = (0..)
            .zip(client.pipeline(&commands))
            .filter(|(_, it)| it.is_error())
            .collect();
        assert!(
            matches!(&failed[..], [(2, Value::Error(text))] if text.starts_with("NOSCRIPT")),
            "{failed:?}"
        );
    }
}

#[test]
fn two_scripts_run_at_once_and_are_killed_one_at_a_time() {
    const ENDLESS: &str = "redis.call('get', KEYS[1]) while true do end";
    let metered = Metered::start(&[
        "--spread",
        "always",
        "--shards",
        "4",
        "--busy-reply-threshold",
        "500",
    ]);
    let mut runners = [(); 2].map(|()| metered.server.client());
    let keys = key_on_each_shard(&metered, &mut runners[0]);
    runners[0].call(&["SCRIPT", "LOAD", ENDLESS]);
    for ((runner, key), stalls) in runners.iter_mut().zip(&keys).zip([1.0, 2.0]) {
        runner.send(&["EVAL", ENDLESS, "1", key]);
        wait_until("the script is a stall", || {
            metered.scrape().sum("shardine_stalls_total") >= stalls
        });
    }
    let mut operator = metered.server.client();
    for runner in &mut runners {
        assert_eq!(operator.run("SCRIPT KILL"), Value::ok());
        assert!(runner.read().is_error());
    }
}

#[test]
fn a_parallel_script_may_use_more_than_its_share_of_memory_up_to_the_limit() {
    const HUNGRY: &str =
        "local text = string.rep('x', ARGV[1]) return redis.call('exists', KEYS[1]) + #text";
    let server = Server::start(&[
        "--spread",
        "always",
        "--shards",
        "64",
        "--lua-memory-limit",
        "64mb",
    ]);
    let mut client = server.client();
    client.call(&["SCRIPT", "LOAD", HUNGRY]);
    for key in 0..32 {
        assert_eq!(
            client.call(&["EVAL", HUNGRY, "1", &key.to_string(), "10000000"]),
            Value::Int(10_000_000)
        );
    }
    assert!(
        client
            .call(&["EVAL", HUNGRY, "1", "key", "100000000"])
            .is_error()
    );
    assert!(info_number(&mut client, "used_memory_vm_eval") < 16 << 20);
}

#[test]
fn a_script_serves_a_client_that_waits_on_keys_of_other_shards_too() {
    const PUSH: &str = "return redis.call('rpush', KEYS[1], 'job')";
    let server = spread_server(64);
    let [mut waiter, mut client] = [(); 2].map(|()| server.client());
    client.call(&["SCRIPT", "LOAD", PUSH]);
    waiter.send(&words("BLMOVE queue working LEFT RIGHT 0"));
    wait_until("it waits", || {
        info_number(&mut client, "blocked_clients") == 1
    });
    let replies = client.pipeline(&[vec!["EVAL", PUSH, "1", "queue"], vec!["LLEN", "working"]]);
    assert_eq!(replies, [Value::Int(1), Value::Int(1)]);
    assert_eq!(waiter.read(), Value::bulk("job"));
}

#[test]
fn a_script_publishes_at_its_position_whichever_shard_has_its_key() {
    const PUBLISH: &str = "for _ = 1, 1000000 do end return redis.call('publish', KEYS[1], 'hi')";
    let metered = Metered::start(&["--spread", "always", "--shards", "16"]);
    let mut client = metered.server.client();
    client.call(&["SCRIPT", "LOAD", PUBLISH]);
    for key in key_on_each_shard(&metered, &mut client) {
        let commands = [&["EVAL", PUBLISH, "1", &key][..], &["SUBSCRIBE", &key]];
        let replies = metered.server.client().pipeline(&commands);
        assert_eq!(replies[0], Value::Int(0), "{key}");
    }
    assert_eq!(info_number(&mut client, "shardine_parallel_scripts"), 16);
}
