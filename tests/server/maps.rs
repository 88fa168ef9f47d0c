//! What comparing hashes, sets and sorted sets with Redis cannot show: the passing of time, chance,
//! and counts that Redis would try to honour.

use std::collections::BTreeMap;

use support::{Client, Value, wait_until};

use crate::server::{assert_error, assert_serves, spread_server};

/// Each type's command to pick at random, and the key that `fill_each_type` gives it.
const PICKERS: [&str; 3] = ["SRANDMEMBER set", "HRANDFIELD hash", "ZRANDMEMBER zset"];

fn fill_each_type(client: &mut Client, members: usize) {
    for number in 0..members {
        client.run(&format!("SADD set m{number}"));
        client.run(&format!("HSET hash m{number} value"));
        client.run(&format!("ZADD zset {number} m{number}"));
    }
}

#[test]
fn a_hash_goes_unread_when_its_last_field_expires() {
    let server = spread_server(5);
    let mut client = server.client();
    for (key, value) in [("packed", "v".repeat(8)), ("large", "v".repeat(100))] {
        client.run(&format!("HSETEX {key} PX 20 FIELDS 1 early {value}"));
        client.run(&format!("HSETEX {key} PX 60 FIELDS 1 late {value}"));
        client.run(&format!(
            "HSETEX lasting:{key} PX 20 FIELDS 1 early {value}"
        ));
        client.run(&format!("HSET lasting:{key} kept {value}"));
    }
    wait_until("only the lasting hashes remain", || {
        client.run("DBSIZE") == Value::Int(2)
    });
    for key in ["lasting:packed", "lasting:large"] {
        let fields = client.run(&format!("HKEYS {key}"));
        assert_eq!(fields, Value::Array(vec![Value::bulk("kept")]));
    }
}

#[test]
fn samples_are_distinct_and_fair() {
    for (members, count) in [(40, 5), (40, 30), (600, 60), (600, 400)] {
        let server = spread_server(2);
        let mut client = server.client();
        fill_each_type(&mut client, members);
        let rounds = 200 * members / count;
        for picker in PICKERS {
            let mut picks = BTreeMap::new();
            for _ in 0..rounds {
                let reply = client.run(&format!("{picker} {count}"));
                let mut sample = reply.as_items().expect("a sample is an array").to_vec();
                sample.sort();
                sample.dedup();
                assert_eq!(sample.len(), count);
                for member in sample {
                    *picks.entry(member).or_insert(0) += 1;
                }
            }
            // Each member is expected 200 times; these bounds are seven deviations away.
            assert_eq!(picks.len(), members);
            assert!(
                picks.values().all(|times| (100..310).contains(times)),
                "{picker}"
            );
        }
    }
}

#[test]
fn a_sample_too_large_to_send_is_refused() {
    let server = spread_server(2);
    let mut client = server.client();
    fill_each_type(&mut client, 1);
    for picker in PICKERS {
        for count in [-100_000_000, -i64::MAX, i64::MIN] {
            let reply = client.run(&format!("{picker} {count}"));
            assert_error(reply, "ERR value is out of range");
        }
    }
    assert_serves(&mut client);
}
