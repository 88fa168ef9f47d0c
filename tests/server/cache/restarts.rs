//! What the RDB, the AOF and DUMP keep of the cache's commands.

use support::{Client, Value};

use super::bloom::ask;
use super::{lease, number};
use crate::server::persistence::folder::Folder;
use crate::server::words;

/// Every filter's bits, and each string with its deadline.
fn state(client: &mut Client) -> Vec<Value> {
    let keys = [
        "grown", "large", "empty", "fixed", "filled", "jittered", "bucket", "gone",
    ];
    let reads = |key| {
        [
            words(&format!("DUMP {key}")),
            words(&format!("PEXPIRETIME {key}")),
        ]
    };
    client.pipeline(keys.map(reads).as_flattened())
}

#[test]
fn values_and_chosen_deadlines_survive_a_restart_and_leases_do_not() {
    for appendonly in ["no", "yes"] {
        let args = ["--appendonly", appendonly, "--expire-jitter", "*", "50"];
        let folder = Folder::new();
        let (server, mut client) = folder.start(&args);
        ask(&mut client, "BF.MADD grown", 0..5000);
        ask(
            &mut client,
            "BF.INSERT large CAPACITY 200000 ERROR 1e-6 ITEMS",
            0..5000,
        );
        let filled = lease(&mut client, "filled");
        let held = lease(&mut client, "held");
        client.run("SET gone old EX 1000");
        let gone = super::get(&mut client, "gone REFRESH 9000000").token_for("refresh");
        for write in [
            "BF.RESERVE empty 0.01 10",
            "BF.INSERT fixed CAPACITY 2 NONSCALING ITEMS a b c",
            &format!("CACHE.SET filled {filled} value EX 1000 JITTER 50"),
            &format!("CACHE.RELEASE gone {gone} ABSENT 600000"),
            "SET jittered value EX 1000",
            "EXPIRE grown 1000",
            "CL.THROTTLE bucket 5 1 1000",
        ] {
            assert!(!client.run(write).is_error(), "{write}");
        }
        assert!(client.run("BF.ADD fixed d").is_error());
        let before = state(&mut client);
        if appendonly == "no" {
            client.run("SAVE");
        }
        drop(server);

        let (_server, mut client) = folder.start(&args);
        assert_eq!(state(&mut client), before, "appendonly {appendonly}");
        assert_eq!(number(&mut client, "DBSIZE"), 7);
        assert_eq!(
            number(&mut client, &format!("CACHE.SET held {held} stale")),
            0
        );
        lease(&mut client, "gone");

        client.call(&[
            b"RESTORE",
            &b"copy"[..],
            b"0",
            before[0].as_bytes().unwrap(),
        ]);
        ask(&mut client, "BF.MADD copy", 5000..10_000);
        assert!(!ask(&mut client, "BF.MEXISTS copy", 0..10_000).contains(&false));
    }
}
