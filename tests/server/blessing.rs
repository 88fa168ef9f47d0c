//! BLESS: what it keeps from eviction, and what keeps a blessing.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use support::{Client, Server, Value, wait_until};

use super::eviction::{limit, surviving};
use super::persistence::folder::Folder;
use super::transcripts::replay;
use super::{assert_error, fill, info_number, spread_server, words};

const MB: u64 = 1 << 20;

fn bless_all(client: &mut Client, prefix: &str, count: usize) {
    let command = |number| words(&format!("BLESS SET {prefix}:{number} NO-EVICT"));
    let replies = client.pipeline(&Vec::from_iter((0..count).map(command)));
    assert_eq!(replies, vec![Value::Int(1); count]);
}

fn blessed_keys(client: &mut Client, count: usize) -> BTreeSet<String> {
    let (mut keys, mut cursor) = (BTreeSet::new(), "0".to_string());
    loop {
        let page = client.run(&format!("BLESS SCAN {cursor} NO-EVICT COUNT {count}"));
        let [next, Value::Array(names)] = page.as_items().unwrap() else {
            panic!("{page:?}");
        };
        keys.extend(names.iter().map(|name| name.as_str().unwrap().to_string()));
        cursor = next.as_str().unwrap().to_string();
        if cursor == "0" {
            return keys;
        }
    }
}

#[test]
fn a_blessing_is_set_read_and_cleared() {
    replay(
        r#"
        BLESS SET k other => -ERR syntax error
        BLESS SET k NO-EVICT => -ERR no such key
        BLESS GET k => -ERR no such key
        SET k v => +OK
        BLESS GET k => []
        BLESS SET k no-evict => :1
        BLESS SET k NO-EVICT => :0
        BLESS GET k => ["NO-EVICT"]
        BLESS SCAN 0 NO-EVICT => ["0", ["k"]]
        BLESS SCAN 0 NO-EVICT COUNT 0 => -ERR syntax error
        BLESS SCAN x NO-EVICT => -ERR invalid cursor
        BLESS CLEAR k NO-EVICT => :1
        BLESS CLEAR k NO-EVICT => :0
        BLESS SCAN 0 NO-EVICT => ["0", []]
        "#,
    );
}

/// Runs random commands, and returns the keys that must be blessed after them.
fn churn(client: &mut Client, rng: &mut Rng) -> BTreeSet<String> {
    let mut model = BTreeMap::<String, bool>::new();
    client.run("RPUSH source 3 1 2");
    for _ in 0..1500 {
        let [key, other] = [0; 2].map(|_| format!("k{}", rng.u8(..40)));
        let own = model.get(&key).copied();
        let (command, after) = match rng.u8(..12) {
            0 | 1 => (format!("BLESS SET {key} NO-EVICT"), own.map(|_| true)),
            2 => (format!("BLESS CLEAR {key} NO-EVICT"), own.map(|_| false)),
            3 | 4 => {
                let value = "v".repeat(rng.usize(1..900));
                (format!("SET {key} {value}"), own.or(Some(false)))
            }
            5 => (
                format!("SORT source BY w* STORE {key}"),
                own.or(Some(false)),
            ),
            6 => (format!("EXPIRE {key} 9999"), own),
            7 => (format!("CACHE.TAG {key} tag"), own),
            8 => (
                format!("RPUSH {key} {}", "e".repeat(99)),
                own.or(Some(false)),
            ),
            9 => (format!("DEL {key}"), None),
            10 => (
                format!("COPY {other} {key} REPLACE"),
                model.get(&other).copied().or(own),
            ),
            _ => (
                format!("RENAME {other} {key}"),
                model.remove(&other).or(own),
            ),
        };
        client.run(&command);
        model.remove(&key);
        model.extend(after.map(|it| (key, it)));
    }
    model.into_iter().filter(|it| it.1).map(|it| it.0).collect()
}

#[test]
fn blessings_follow_a_model_and_reach_files_and_replicas() {
    for (seed, appendonly) in [(1, "no"), (2, "yes")] {
        let (folder, args) = (Folder::new(), ["--appendonly", appendonly]);
        let (server, mut client) = folder.start(&args);
        let replica = Server::start(&["--replicaof", "127.0.0.1", &server.port().to_string()]);
        wait_until("the replica follows", || {
            client.run("WAIT 1 10") == Value::Int(1)
        });
        let expected = churn(&mut client, &mut Rng::with_seed(seed));
        assert_eq!(blessed_keys(&mut client, 2), expected);
        assert_eq!(
            info_number(&mut client, "blessed_keys"),
            expected.len() as u64
        );
        assert_eq!(client.run("WAIT 1 0"), Value::Int(1));
        assert_eq!(blessed_keys(&mut replica.client(), 1000), expected);
        if appendonly == "no" {
            client.run("SAVE");
        }
        drop(server);
        assert_eq!(blessed_keys(&mut folder.start(&args).1, 1000), expected);
    }
}

#[test]
fn a_payload_and_migrate_carry_the_blessing() {
    let [source, target] = [0; 2].map(|_| Server::start(&[]));
    let (client, other) = (&mut source.client(), &mut target.client());
    client.pipeline(&["SET k v", "CACHE.TAG k tag", "BLESS SET k NO-EVICT"].map(words));
    let payload = client.run("DUMP k");
    other.call(&[b"RESTORE", &b"copy"[..], b"0", payload.as_bytes().unwrap()]);
    client.run(&format!("MIGRATE 127.0.0.1 {} k 0 60000", target.port()));
    assert_eq!(blessed_keys(other, 10), ["copy".into(), "k".into()].into());
    assert_eq!(other.run("CACHE.TAGS copy"), Value::bulks(&["tag"]));
}

#[test]
fn no_policy_evicts_a_blessed_key() {
    for policy in [
        "allkeys-lru",
        "allkeys-random",
        "allkeys-adaptive",
        "volatile-ttl",
        "volatile-lfu",
    ] {
        let server = spread_server(3);
        let client = &mut server.client();
        fill(client, "kept", 0..10_000, "EX 1000");
        bless_all(client, "kept", 10_000);
        let maxmemory = limit(client, policy, MB / 2);
        fill(client, "other", 0..30_000, "EX 2000");
        assert_eq!(surviving(client, "kept", 0..10_000), 10_000, "{policy}");
        wait_until("memory is at the limit", || {
            info_number(client, "used_memory") < maxmemory + maxmemory / 20
        });
    }
}

#[test]
fn blessed_keys_may_pass_the_limit_by_a_quarter() {
    let server = spread_server(2);
    let client = &mut server.client();
    client.pipeline(&["SETRANGE big 9000000 x", "BLESS SET big NO-EVICT"].map(words));
    let used = limit(client, "allkeys-lru", 0);
    client.run(&format!("CONFIG SET maxmemory {}", used * 9 / 10));
    assert_eq!(client.run("SET k v"), Value::ok());
    client.run(&format!("CONFIG SET maxmemory {}", used * 7 / 10));
    assert_error(client.run("SET k v"), "OOM");
    assert_eq!(client.run("BLESS CLEAR big NO-EVICT"), Value::Int(1));
    wait_until("it is evicted", || {
        client.run("EXISTS big") == Value::Int(0)
    });
}

#[test]
fn a_blessed_key_still_expires() {
    let server = Server::start(&[]);
    let client = &mut server.client();
    let commands = [
        "SET k v",
        "CACHE.STALE k 9999999",
        "BLESS SET k NO-EVICT",
        "PEXPIRE k 1",
    ];
    client.pipeline(&commands.map(words));
    wait_until("it expires", || info_number(client, "blessed_keys") == 0);
    assert_eq!(client.run("EXISTS k"), Value::Int(0));
}
