//! Hashes that share their field names, and resident memory under `maxmemory`.

use fastrand::Rng;
use support::{Server, Value};

use super::{MB, memory_usage};
use crate::server::{info_number, words};

#[test]
fn hashes_with_the_same_names_store_them_once_however_they_are_written() {
    let server = Server::start(&["--shards", "2", "--enable-debug-command", "yes"]);
    let client = &mut server.client();
    let pair = |field| format!("the-name-of-field-number-{field} value-{field}");
    let all: Vec<String> = (0..10).map(pair).collect();
    for number in 0..400 {
        client.run(&format!("HSET whole:{number} {}", all.join(" ")));
        let singly = all
            .iter()
            .rev()
            .map(|pair| words(&format!("HSET singly:{number} {pair}")));
        client.pipeline(&singly.collect::<Vec<_>>());
        client.run(&format!(
            "HSET own:{number} {}",
            all.join(" ").replace("the", &format!("{number:03}"))
        ));
    }
    for _ in 0..2 {
        for prefix in ["whole", "singly"] {
            let sizes =
                (300..400).map(|number| memory_usage(client, &format!("{prefix}:{number}")));
            assert!(sizes.filter(|&bytes| bytes < 200).count() > 60, "{prefix}");
        }
        assert!(memory_usage(client, "own:399") > 400);
        assert_eq!(
            client.run("HGETALL whole:399"),
            Value::bulks(&words(&all.join(" ")))
        );
        assert_eq!(client.run("DEBUG RELOAD"), Value::ok());
    }
}

#[test]
fn resident_memory_stays_near_the_limit_while_values_change_their_size() {
    const LIMIT: u64 = 128 * MB;
    let limit = LIMIT.to_string();
    let server = Server::start(&[
        "--shards",
        "2",
        "--maxmemory",
        &limit,
        "--maxmemory-policy",
        "allkeys-random",
    ]);
    let client = &mut server.client();
    let idle = server.memory("VmRSS") as u64;
    let mut rng = Rng::with_seed(1);
    for size in [3000, 20_000] {
        let value: Vec<u8> = (0..size).map(|_| rng.u8(..)).collect();
        for batch in 0..LIMIT * 5 / 4 / size / 20 {
            let keys: Vec<_> = (0..20)
                .map(|number| format!("{size}:{batch}:{number}"))
                .collect();
            let sets: Vec<_> = keys
                .iter()
                .map(|key| [b"SET", key.as_bytes(), &value])
                .collect();
            assert_eq!(client.pipeline(&sets), vec![Value::ok(); 20]);
        }
    }
    let peak = server.memory("VmHWM") as u64 - idle;
    // Left to the allocator, the peak would be twice the limit. The load test measures how near it comes.
    assert!(peak < LIMIT * 16 / 10, "{} MB", peak / MB);
    assert!(info_number(client, "used_memory") > LIMIT * 95 / 100);
}
