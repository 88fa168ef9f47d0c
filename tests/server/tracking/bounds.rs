//! The table stays within its bounds, is counted as memory, and forgets clients that have gone.

use std::ops::Range;

use support::{Client, Value, poll};

use super::{exchange, invalidated, keys_of, tracker};
use crate::server::{info_number, spread_server};

/// Returns how many keys were invalidated meanwhile.
fn read_all(client: &mut Client, prefix: &str, numbers: Range<usize>) -> usize {
    let reads: Vec<_> = numbers.map(|n| format!("GET {prefix}:{n}")).collect();
    let replies = exchange(client, &reads.join(";"));
    replies.iter().filter(|reply| !reply.is_null()).count()
}

#[track_caller]
fn wait_for(client: &mut Client, field: &str, is_met: impl Fn(u64) -> bool) {
    poll(|| is_met(info_number(client, field)).then_some(())).expect(field);
}

#[test]
fn each_key_over_the_limit_is_invalidated_whichever_shards_hold_them() {
    let server = spread_server(5);
    let mut reader = tracker(&server, "");
    let mut operator = server.client();
    operator.run("CONFIG SET tracking-table-max-keys 1000");
    assert_eq!(read_all(&mut reader, "{crowded}", 0..1000), 0);

    let mut dropped = read_all(&mut reader, "spread", 0..3000);
    wait_for(&mut operator, "tracking_total_keys", |keys| keys == 1000);
    dropped += invalidated(&mut reader).len();
    assert_eq!(dropped, 3000);

    operator.run("CONFIG SET tracking-table-max-keys 1");
    (0..999).for_each(|_| assert_eq!(keys_of(&reader.read()).len(), 1));
    assert_eq!(info_number(&mut operator, "tracking_total_keys"), 1);
}

#[test]
fn long_names_are_bounded_by_their_bytes() {
    let name = "k".repeat(100_000);
    for limit in ["tracking-table-max-keys 1000", "maxmemory 4mb"] {
        let server = spread_server(5);
        let mut reader = tracker(&server, "");
        let mut operator = server.client();
        assert_eq!(operator.run(&format!("CONFIG SET {limit}")), Value::ok());
        let dropped = read_all(&mut reader, &name, 0..100);
        wait_for(&mut operator, "tracking_total_keys", |keys| keys <= 10);
        let kept = info_number(&mut operator, "tracking_total_keys") as usize;
        assert_eq!(dropped + invalidated(&mut reader).len() + kept, 100);
    }
}

#[test]
fn clients_that_leave_or_stop_give_back_their_memory() {
    let server = spread_server(5);
    let mut operator = server.client();
    let before = info_number(&mut operator, "used_memory");
    let [mut leaving, mut stopping] = [(); 2].map(|()| tracker(&server, ""));
    read_all(&mut leaving, "key", 0..20_000);
    read_all(&mut stopping, "key", 0..1000);
    assert_eq!(info_number(&mut operator, "tracking_total_items"), 21_000);
    assert!(info_number(&mut operator, "used_memory") > before + 20_000 * 64);

    drop(leaving);
    wait_for(&mut operator, "tracking_total_items", |items| items == 1000);
    operator.run("SET key:7 1");
    assert_eq!(invalidated(&mut stopping), ["key:7"]);
    operator.run("FLUSHALL");
    read_all(&mut stopping, "key", 0..1000);
    stopping.run("CLIENT TRACKING OFF");
    wait_for(&mut operator, "used_memory", |used| used == before);
}
