//! Slow commands and large values neither starve background work nor bend time.

use std::time::{SystemTime, UNIX_EPOCH};

use support::{Server, Value};

use crate::server::{info_number, words};

#[test]
fn values_that_scripts_delete_are_freed_as_fast_as_they_are_made() {
    let server = Server::start(&["--shards", "1"]);
    let script = "for round = 1, 50 do
        for _ = 1, 20 do redis.call('RPUSH', 'scratch', ARGV[1]) end
        redis.call('DEL', 'scratch')
    end";
    let element = "x".repeat(10_000);
    let before = server.memory("VmHWM");
    // They delete 300 MB.
    let replies = (server.client()).pipeline(&[["EVAL", script, "0", &element]; 30]);
    assert!(replies.iter().all(Value::is_null));
    assert!(server.memory("VmHWM") < before + (64 << 20));
}

#[test]
fn a_snapshot_gets_more_than_one_slice_for_each_slow_command() {
    let server = Server::start(&[
        "--shards",
        "1",
        "--enable-debug-command",
        "yes",
        "--rdbcompression",
        "no",
    ]);
    let mut client = server.client();
    // That is over 600 slices.
    client.run("DEBUG POPULATE 4000 key 10000");
    let round = "DEBUG SLEEP 0.05\r\nINFO persistence\r\n";
    client.send_raw(format!("BGSAVE\r\n{}", round.repeat(150)).as_bytes());
    client.read();
    let mut reports = (0..150).map(|_| (client.read(), client.read()).1);
    assert!(reports.any(|info| info.info_number("rdb_bgsave_in_progress") == Some(0)));
}

#[test]
fn a_ttl_counts_from_when_its_command_runs() {
    let server = Server::start(&["--shards", "2"]);
    let mut client = server.client();
    let sent_at = SystemTime::now().duration_since(UNIX_EPOCH).unwrap();
    let slow = [
        "EVAL",
        "for _ = 1, 50000 do redis.call('GET', 'key') end",
        "0",
    ];
    client.pipeline(&[&slow[..], &["SET", "lock", "mine", "NX", "PX", "100000"]]);
    let stats = client.run("INFO commandstats");
    let figures = stats.info_field("cmdstat_eval").unwrap();
    let micros = figures
        .split(',')
        .find_map(|part| part.strip_prefix("usec="));
    let waited = micros.unwrap().parse::<i64>().unwrap() / 1000;
    let granted_at = client.run("PEXPIRETIME lock").as_int().unwrap() - 100_000;
    assert!(granted_at >= sent_at.as_millis() as i64 + waited * 9 / 10);
}

#[test]
fn a_ttl_that_is_already_over_deletes_at_once_after_a_slow_command() {
    let server = Server::start(&["--shards", "2"]);
    let mut client = server.client();
    let slow = "for _ = 1, 50000 do redis.call('GET', 'key') end";
    let endings: [&[&str]; 3] = [
        &["PEXPIRE", "key", "-1"],
        &["EXPIRE", "key", "0"],
        &["HEXPIRE", "key", "0", "FIELDS", "1", "field"],
    ];
    for ending in endings {
        let replies = client.pipeline(&[
            &["HSET", "key", "field", "value"][..],
            &["EVAL", slow, "0"],
            ending,
            &["EXISTS", "key"],
        ]);
        assert_eq!(replies[3].as_int(), Some(0), "{ending:?}");
    }
}

#[test]
fn a_deadline_just_after_a_scripts_time_has_not_passed() {
    let server = Server::start(&["--shards", "2"]);
    let slow = "for _ = 1, 5000 do redis.call('GET', 'other') end";
    let dated = "
        local time = redis.call('TIME')
        local soon = time[1] * 1000 + math.floor(time[2] / 1000) + 1
        redis.call('HSET', 'key', 'field', 'value')
        redis.call('HPEXPIREAT', 'key', soon, 'FIELDS', 1, 'field')
        redis.call('PEXPIREAT', 'key', soon)
        return redis.call('EXISTS', 'key')";
    let replies = (server.client()).pipeline(&[["EVAL", slow, "0"], ["EVAL", dated, "0"]]);
    assert_eq!(replies[1].as_int(), Some(1));
}

#[test]
fn expired_fields_that_may_not_be_removed_are_hidden_without_a_copy_of_the_hash() {
    let server = Server::start(&["--shards", "2"]);
    let mut client = server.client();
    let large = "x".repeat(100_000);
    for number in 0..600 {
        client.call(&["HSET", "hash", &format!("field:{number}"), &large]);
    }
    client.run("RPUSH names hash");
    let lines = [
        "MULTI",
        "HSETEX hash PX 50 FIELDS 1 brief 1",
        "CLIENT PAUSE 60000 WRITE",
        "EXEC",
    ];
    client.pipeline(&lines.map(words));
    let before = server.memory("VmHWM");
    support::wait_until("the field has expired", || {
        client.run("HGET hash brief").is_null()
    });
    assert_eq!(client.run("HLEN hash"), Value::Int(600));
    assert_eq!(client.run("HKEYS hash").as_items().unwrap().len(), 600);
    assert_eq!(
        client.run("HRANDFIELD hash 1000").as_items().unwrap().len(),
        600
    );
    assert_eq!(
        client.run("HTTL hash FIELDS 1 brief").as_items(),
        Some(&[Value::Int(-2)][..])
    );
    assert!(
        client
            .run("SORT_RO names BY nosort GET *->brief")
            .as_items()
            .unwrap()[0]
            .is_null()
    );
    assert!(server.memory("VmHWM") < before + (30 << 20));
    assert_eq!(info_number(&mut client, "expired_subkeys"), 0);
}
