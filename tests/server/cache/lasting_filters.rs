//! `allkeys-adaptive` never evicts a Bloom filter that has no deadline.

use support::{Metered, Server, Value, wait_until};

use super::number;
use crate::server::{assert_error, info_number, words};

const LIMITED: &[&str] = &[
    "--shards",
    "3",
    "--maxmemory",
    "2mb",
    "--maxmemory-policy",
    "allkeys-adaptive",
    "--compression",
    "no",
];

#[test]
fn only_a_filter_with_a_deadline_is_evicted() {
    let server = Server::start(LIMITED);
    let mut client = server.client();
    for filter in ["lasting", "persisted", "expiring"] {
        client.run(&format!("BF.ADD {filter} item"));
    }
    client.pipeline(
        &[
            "EXPIRE persisted 1000",
            "PERSIST persisted",
            "EXPIRE expiring 1000",
        ]
        .map(words),
    );
    let value = "x".repeat(2000);
    let mut keys = 0..;
    wait_until("the cache has turned over several times", || {
        let sets = keys
            .by_ref()
            .take(500)
            .map(|n| words(&format!("SET key:{n} {value}")));
        assert!(
            !client
                .pipeline(&sets.collect::<Vec<_>>())
                .iter()
                .any(Value::is_error)
        );
        keys.start > 8000 && client.run("TYPE expiring") == Value::simple("none")
    });
    assert_eq!(number(&mut client, "BF.EXISTS lasting item"), 1);
    assert_eq!(number(&mut client, "BF.EXISTS persisted item"), 1);
}

#[test]
fn with_only_filters_left_writes_are_refused_and_eviction_stops() {
    let metered = Metered::start(LIMITED);
    let mut client = metered.server.client();
    for filter in 0..8 {
        assert_eq!(
            client.run(&format!("BF.RESERVE filter:{filter} 0.01 100000")),
            Value::ok()
        );
    }
    client.run("MSET a 1 b 2 c 3");
    client.run("CONFIG SET maxmemory 500kb");
    wait_until("the other keys have gone", || {
        number(&mut client, "DBSIZE") == 8
    });
    assert_error(client.run("SET key value"), "OOM");
    assert_eq!(info_number(&mut client, "evicted_keys"), 3);
    let steps = || metered.scrape().sum("shardine_shard_steps_total");
    wait_until("the shards are idle", || {
        let first = steps();
        (0..10).all(|_| steps() == first)
    });
}
