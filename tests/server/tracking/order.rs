//! Where invalidations fall among replies, and that a cache which obeys them is never stale.

use std::collections::HashMap;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI64};
use std::thread;

use fastrand::Rng;
use support::{Client, Value, poll};

use super::{exchange, invalidated, invalidation, keys_of, tracker};
use crate::server::{SHARD_COUNTS, info_number, spread_server, words};

const KEYS: usize = 12;
const ROUNDS: usize = 600;

#[test]
fn an_invalidation_follows_the_whole_reply_of_the_write() {
    for shards in SHARD_COUNTS {
        let server = spread_server(shards);
        let mut client = tracker(&server, "");
        for write in [
            "MSET a 1 b 1 c 1",
            "DEL a b c",
            "MULTI; INCR a; GET b; EXEC",
        ] {
            client.run("GET a");
            let replies = exchange(&mut client, &format!("{write}; PING"));
            let after = &replies[write.split(';').count()..];
            assert_eq!(after, [invalidation(&["a"]), Value::simple("PONG")]);
        }
    }
}

#[test]
fn a_pipelines_invalidations_come_in_order_from_all_shards() {
    let server = spread_server(5);
    let mut client = tracker(&server, "");
    let keys: Vec<_> = (0..200).map(|number| format!("key:{number}")).collect();
    let commands: Vec<_> = keys
        .iter()
        .map(|key| format!("GET {key}; INCR {key}"))
        .collect();
    let each = |key: &String| [Value::Null, Value::Int(1), invalidation(&[key])];
    let expected: Vec<_> = keys.iter().flat_map(each).collect();
    assert_eq!(exchange(&mut client, &commands.join(";")), expected);
}

#[test]
fn a_read_that_waited_is_tracked_from_its_reply() {
    let server = spread_server(5);
    let mut reader = tracker(&server, "OPTIN");
    let mut writer = server.client();
    reader.run("CLIENT CACHING YES");
    reader.send(&words("XREAD BLOCK 0 STREAMS events $"));
    poll(|| (info_number(&mut writer, "blocked_clients") == 1).then_some(())).unwrap();
    writer.run("XADD events * n 1");
    assert_eq!(reader.read(), invalidation(&["events"]));
    assert!(matches!(reader.read(), Value::Map(_)));
    writer.run("XADD events * n 2");
    assert_eq!(invalidated(&mut reader), ["events"]);
}

/// Counters, cached as a client library would.
struct Cache {
    client: Client,
    values: HashMap<String, i64>,
}

impl Cache {
    /// The next reply, once the invalidations before it have been obeyed.
    fn reply(&mut self) -> Value {
        loop {
            match self.client.read() {
                push @ Value::Push(_) => {
                    for key in keys_of(&push) {
                        self.values.remove(&key);
                    }
                }
                reply => return reply,
            }
        }
    }

    /// Reads two keys in one pipeline, by a choice of routes, after a write of its own.
    fn fetch(&mut self, rng: &mut Rng) {
        let [first, second, own] = [(); 3].map(|()| rng.usize(..KEYS).to_string());
        let reads = match rng.bool() {
            true => format!("MGET {first} {second}"),
            false => format!("MULTI; GET {first}; GET {second}; EXEC"),
        };
        // With NOLOOP, forgetting what it writes is up to the client.
        self.values.remove(&own);
        let commands = format!("INCR {own}; {reads}");
        let lines: Vec<_> = commands.split(';').map(words).collect();
        self.client.try_send_all(&lines).unwrap();
        let last = lines.iter().map(|_| self.reply()).last().unwrap();
        for (key, value) in [first, second].into_iter().zip(last.as_items().unwrap()) {
            let count = value.as_str().map_or(0, |text| text.parse().unwrap());
            self.values.insert(key, count);
        }
    }

    /// Once a PING has been answered, no value is older than a write acknowledged before it.
    fn check(&mut self, acknowledged: &[AtomicI64]) -> usize {
        let floors: Vec<_> = acknowledged
            .iter()
            .map(|count| count.load(SeqCst))
            .collect();
        self.client.send(&["PING"]);
        assert_eq!(self.reply(), Value::simple("PONG"));
        for (key, &count) in &self.values {
            let floor = floors[key.parse::<usize>().unwrap()];
            assert!(count >= floor, "{key} is cached as {count}, after {floor}");
        }
        self.values.len()
    }
}

#[test]
fn a_cache_never_keeps_a_stale_value_while_others_write() {
    for (shards, most_keys) in SHARD_COUNTS.into_iter().zip([0, 0, KEYS / 2, 0]) {
        let server = spread_server(shards);
        let limit = format!("CONFIG SET tracking-table-max-keys {most_keys}");
        assert_eq!(server.client().run(&limit), Value::ok());
        let acknowledged = &[(); KEYS].map(|()| AtomicI64::new(0));
        let is_done = &AtomicBool::new(false);
        thread::scope(|scope| {
            for seed in 0..2 {
                let mut writer = server.client();
                let mut rng = Rng::with_seed(seed);
                scope.spawn(move || {
                    while !is_done.load(SeqCst) {
                        let key = rng.usize(..KEYS);
                        let count = writer.run(&format!("INCR {key}")).as_int().unwrap();
                        acknowledged[key].fetch_max(count, SeqCst);
                    }
                });
            }
            let readers = [(2, ""), (3, "NOLOOP"), (4, "BCAST")].map(|(seed, mode)| {
                let client = tracker(&server, mode);
                let values = HashMap::new();
                let mut cache = Cache { client, values };
                let mut rng = Rng::with_seed(seed);
                let round = move |_| {
                    cache.fetch(&mut rng);
                    cache.check(acknowledged)
                };
                scope.spawn(|| (0..ROUNDS).map(round).sum::<usize>())
            });
            let cached = readers.map(|reader| reader.join());
            is_done.store(true, SeqCst);
            assert!(cached.into_iter().all(|values| values.unwrap() > 0));
        });
    }
}
