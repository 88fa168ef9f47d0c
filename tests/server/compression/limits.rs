//! What `compression adaptive` does as memory runs short.

use std::thread;

use support::{Server, Value, wait_until};

use super::{MB, assert_has_records, await_compressed, memory_usage, record, write_records};
use crate::server::{assert_error, info_number, spread_server};

/// About how many plain records fit in the limit of these tests.
const PLAIN_CAPACITY: usize = 7000;

fn limited(policy: &str, shards: usize) -> Server {
    let server = spread_server(shards);
    let limit = info_number(&mut server.client(), "used_memory") + 4 * MB;
    let line = format!("CONFIG SET maxmemory {limit} maxmemory-policy {policy}");
    assert_eq!(server.client().run(&line), Value::ok());
    server
}

#[test]
fn nothing_is_compressed_while_memory_is_plentiful() {
    let server = limited("allkeys-lru", 2);
    let client = &mut server.client();
    write_records(client, "key", 1, 0..PLAIN_CAPACITY * 3 / 4);
    assert_eq!(info_number(client, "total_compressions"), 0);
    assert_eq!(info_number(client, "compression_dictionary_bytes"), 0);
}

#[test]
fn three_times_the_values_fit_before_any_is_evicted_or_refused() {
    let count = 3 * PLAIN_CAPACITY;
    for (policy, shards) in [
        ("noeviction", 5),
        ("allkeys-lru", 2),
        ("allkeys-lfu", 1),
        ("volatile-lru", 2),
    ] {
        let server = limited(policy, shards);
        let client = &mut server.client();
        assert_eq!(write_records(client, "key", 1, 0..count), count, "{policy}");
        assert_has_records(client, "key", 1, 0..count);
        assert_eq!(info_number(client, "evicted_keys"), 0, "{policy}");
        assert!(info_number(client, "used_memory") <= info_number(client, "maxmemory"));
    }
}

#[test]
fn writes_are_refused_once_all_is_compressed_and_reads_take_no_more_memory() {
    let server = limited("noeviction", 2);
    let limit = info_number(&mut server.client(), "maxmemory");
    thread::scope(|scope| {
        for prefix in ["a", "b"] {
            let mut client = server.client();
            scope.spawn(move || write_records(&mut client, prefix, 1, 0..4 * PLAIN_CAPACITY));
        }
    });
    let client = &mut server.client();
    let mut number = 0;
    while write_records(client, "last", 1, number..number + 1) == 1 {
        number += 1;
    }
    assert_error(
        client.call(&["SET", "more", &record(1, 0).repeat(100)]),
        "OOM",
    );
    assert_eq!(info_number(client, "compression_plain_values"), 0);
    (0..5).for_each(|_| assert_has_records(client, "a", 1, 0..20));
    assert!(info_number(client, "used_memory") < limit + limit / 50);
}

#[test]
fn a_script_and_a_large_command_get_their_room_from_compression_too() {
    let server = limited("noeviction", 2);
    let client = &mut server.client();
    write_records(client, "key", 1, 0..PLAIN_CAPACITY * 3 / 4);
    assert_eq!(
        client.run("SETRANGE large 2000000 x"),
        Value::Int(2_000_001)
    );
    let script = "for i = 1, 3000 do redis.call('SET', 'more:' .. i, ARGV[1]) end return 1";
    assert_eq!(
        client.call(&["EVAL", script, "0", &record(1, 1)]),
        Value::Int(1)
    );
    wait_until("memory is within its limit again", || {
        info_number(client, "used_memory") <= info_number(client, "maxmemory")
    });
}

#[test]
fn lowering_the_limit_compresses_values_rather_than_evict_them() {
    let server = Server::start(&["--maxmemory-policy", "allkeys-lru"]);
    let client = &mut server.client();
    write_records(client, "key", 1, 0..3 * PLAIN_CAPACITY);
    let limit = info_number(client, "used_memory") / 2;
    client.run(&format!("CONFIG SET maxmemory {limit}"));
    wait_until("memory is within the limit", || {
        info_number(client, "used_memory") <= limit
    });
    assert_eq!(info_number(client, "evicted_keys"), 0);
}

#[test]
fn hot_values_are_plain_at_the_limit_until_they_cool() {
    let server = limited("allkeys-lru", 2);
    let client = &mut server.client();
    let mut written = 0;
    let mut write_more = |client: &mut _| {
        write_records(client, "key", 1, written..written + 500);
        written += 500;
    };
    write_records(client, "hot", 1, 0..10);
    while info_number(client, "evicted_keys") == 0 {
        write_more(client);
        assert_has_records(client, "hot", 1, 0..10);
    }
    let is_plain = |client: &mut _, number| memory_usage(client, &format!("hot:{number}")) > 400;
    wait_until("the hot values are plain", || {
        assert_has_records(client, "hot", 1, 0..10);
        (0..10).all(|number| is_plain(client, number))
    });
    wait_until("they have cooled", || {
        !(0..10).any(|number| is_plain(client, number))
    });
}

#[test]
fn with_compression_off_no_more_is_compressed_and_reads_make_values_plain() {
    let server = Server::start(&["--compression", "always"]);
    let client = &mut server.client();
    write_records(client, "key", 1, 0..200);
    await_compressed(client, 200);
    client.run("CONFIG SET compression no");
    write_records(client, "new", 1, 0..200);
    wait_until("the values are plain", || {
        (0..200).for_each(|number| {
            (0..2).for_each(|_| assert_has_records(client, "key", 1, number..number + 1))
        });
        info_number(client, "compressed_values") == 0
    });
    wait_until("the dictionaries are freed", || {
        info_number(client, "compression_dictionary_bytes") == 0
    });
}

#[test]
fn a_run_of_changes_that_make_values_plain_stays_near_the_limit() {
    let server = limited("noeviction", 2);
    let client = &mut server.client();
    let keys: Vec<String> = (0..2500).map(|number| format!("list:{number}")).collect();
    for (number, key) in keys.iter().enumerate() {
        let element = record(1, number).repeat(10);
        assert_eq!(
            client.call(&["RPUSH", key, "first", &element]),
            Value::Int(2)
        );
    }
    let mut pops: Vec<_> = keys.iter().map(|key| ["LPOP", key]).collect();
    pops.push(["INFO", "memory"]);
    let info = client.pipeline(&pops).pop().unwrap();
    let limit = info.info_number("maxmemory").unwrap();
    assert!(info.info_number("used_memory_peak").unwrap() < limit + limit / 20);
}

#[test]
fn new_dictionaries_for_old_values_take_no_more_memory() {
    let server = limited("noeviction", 2);
    let client = &mut server.client();
    write_records(client, "key", 1, 0..3 * PLAIN_CAPACITY);
    let compressions = info_number(client, "total_compressions");
    client.run("CONFIG SET compression-dictionary-lifetime 2");
    wait_until("every value has been compressed again", || {
        info_number(client, "total_compressions") > compressions + 3 * PLAIN_CAPACITY as u64
    });
    assert!(info_number(client, "used_memory_peak") < info_number(client, "maxmemory") * 21 / 20);
    assert_has_records(client, "key", 1, 0..3 * PLAIN_CAPACITY);
}
