//! SCAN's promise holds across shards and while their tables grow.

use std::collections::BTreeSet;

use crate::server::{SHARD_COUNTS, fill, spread_server};

#[test]
fn scan_finds_every_lasting_key_while_the_tables_grow() {
    const LASTING: usize = 2000;
    const MOST_ADDED: usize = 30_000;
    for shards in SHARD_COUNTS {
        let server = spread_server(shards);
        let mut scanner = server.client();
        let mut writer = server.client();
        fill(&mut writer, "lasting", 0..LASTING, "");

        let mut cursor = "0".to_owned();
        let mut added = 0;
        let mut found = BTreeSet::new();
        loop {
            let reply = scanner.run(&format!("SCAN {cursor} MATCH lasting:* COUNT 50"));
            let [next, keys] = reply.as_items().unwrap() else {
                panic!("SCAN replied {reply:?}");
            };
            found.extend(keys.as_items().unwrap().iter().cloned());
            cursor = next.as_str().unwrap().to_owned();
            if cursor == "0" {
                break;
            }
            if added < MOST_ADDED {
                fill(&mut writer, "added", added..added + 500, "");
                added += 500;
            }
        }
        assert!(added > 4 * LASTING, "the tables hardly grew");
        assert_eq!(found.len(), LASTING, "with {shards} shards");
    }
}
