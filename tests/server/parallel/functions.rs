//! Functions that are proven to use only their keys, and to keep no state.

use std::sync::Arc;
use std::task::Waker;

use shardine::engine::{Lanes, Poster};
use support::{
    Metered, Value, encode_command, exchange, never_waits, new_engine, new_session, wait_until,
};

use super::key_on_each_shard;
use crate::server::{info_number, spread_server};

/// A library with the one function `f`. `own_code` runs when it is loaded.
fn library(own_code: &str, body: &str) -> String {
    format!(
        "#!lua name=library\n{own_code}\nredis.register_function('f', function(keys) {body} end)"
    )
}

#[test]
fn every_shard_runs_the_library_that_was_loaded_last() {
    let server = spread_server(16);
    let mut client = server.client();
    for version in 1..=2 {
        let body = format!("redis.call('incr', keys[1]) return {version}");
        client.call(&["FUNCTION", "LOAD", "REPLACE", &library("", &body)]);
        for key in 0..50 {
            assert_eq!(client.run(&format!("FCALL F 1 {key}")), Value::Int(version));
        }
    }
    assert_eq!(info_number(&mut client, "shardine_parallel_scripts"), 100);
    client.run("FUNCTION DELETE library");
    assert_eq!(
        client.run("FCALL f 1 key"),
        Value::error("ERR Function not found")
    );
}

#[test]
fn a_library_that_keeps_state_has_one_state_and_explain_says_so() {
    let server = spread_server(16);
    let mut client = server.client();
    let counting = library("local calls = 0", "calls = calls + 1 return calls");
    client.call(&["FUNCTION", "LOAD", &counting]);
    for calls in 1..=50 {
        assert_eq!(client.run(&format!("FCALL f 1 {calls}")), Value::Int(calls));
    }
    for command in ["SCRIPT.EXPLAIN", "SCRIPT.EXPLAIN f"] {
        let listed = client.run(command);
        let entry = &listed.as_items().unwrap()[0];
        let reason = "line 3: it changes a variable that lasts between calls";
        assert_eq!(entry.field("library"), Some(&Value::bulk("library")));
        assert_eq!(entry.field("reason"), Some(&Value::bulk(reason)));
        assert_eq!(entry.field("serial_runs"), Some(&Value::Int(50)));
    }
}

#[test]
fn a_function_gets_all_shards_if_its_library_is_replaced_before_it_runs() {
    let engine = new_engine(16, vec![Waker::noop().clone(); 2], 0);
    let [mut calling, mut loading] = [0, 1].map(|index| Poster::new(Arc::clone(&engine), index));
    let [mut caller, mut loader] = [(); 2].map(|()| new_session(&engine.server));
    let mut load = |body| {
        let mut input = Vec::new();
        encode_command(
            &mut input,
            &["FUNCTION", "LOAD", "REPLACE", &library("", body)],
        );
        let replies = exchange(&mut loading, &mut loader, &input, 1);
        assert_eq!(replies, [Value::bulk("library")]);
    };
    load("return redis.call('exists', keys[1])");
    caller.input().extend_from_slice(b"FCALL f 1 key\r\n");
    let share = caller.gather(&mut calling, 1);
    load("for key = 1, 50 do redis.call('incr', key) end return redis.call('dbsize')");
    calling.run_turn(Lanes::Split, || 1, never_waits);
    let mut reply = Vec::new();
    caller.collect(share, &mut calling, &mut reply);
    assert_eq!(reply.escape_ascii().to_string(), r":50\r\n");
}

#[test]
fn a_function_on_any_shard_is_shown_and_killed_while_others_are_served() {
    let metered = Metered::start(&["--spread", "always", "--shards", "4"]);
    let mut runner = metered.server.client();
    let keys = key_on_each_shard(&metered, &mut runner);
    runner.call(&["FUNCTION", "LOAD", &library("", "while true do end")]);
    runner.send(&["FCALL", "f", "1", &keys[3]]);
    wait_until("the function is a stall", || {
        metered.scrape().sum("shardine_stalls_total") >= 1.0
    });
    let mut operator = metered.server.client();
    assert_eq!(operator.call(&["INCR", &keys[0]]), Value::Int(2));
    let stats = operator.run("FUNCTION STATS");
    let running = stats.field("running_script").unwrap();
    assert_eq!(running.field("name"), Some(&Value::bulk("f")));
    assert_eq!(operator.run("FUNCTION KILL"), Value::ok());
    assert!(runner.read().is_error());
}
