//! A server that is killed at any moment loses no acknowledged write and tears no transaction.

use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;
use support::{Client, wait_until};

use super::contents::{Contents, write_every_type};
use super::folder::Folder;
use super::ledger::{Ledger, Progress};
use super::{run_all, status};

const KILLS: usize = 110;
const SHARD_COUNTS: [&str; 5] = ["1", "2", "3", "7", "16"];

#[test]
fn kills_lose_nothing_under_appendfsync_always() {
    kill_repeatedly("always", 1);
}

#[test]
fn kills_lose_nothing_under_appendfsync_everysec() {
    kill_repeatedly("everysec", 2);
}

fn kill_repeatedly(fsync: &str, seed: u64) {
    let args = |life: usize| {
        [
            ["--appendonly", "yes"],
            ["--appendfsync", fsync],
            ["--auto-aof-rewrite-min-size", "1kb"],
            ["--auto-aof-rewrite-percentage", "50"],
            ["--shards", SHARD_COUNTS[life % SHARD_COUNTS.len()]],
        ]
        .concat()
    };
    let mut random = Rng::with_seed(seed);
    let folder = Folder::new();
    let (mut server, mut client) = folder.start(&args(0));
    let mut ledger = Ledger::open(&mut client, seed);
    // Data at rest makes a rewrite long enough to be interrupted, and must outlive them all.
    run_all(&mut client, &["SELECT 1"]);
    write_every_type(&mut client, 500);
    let at_rest = Contents::of_databases(&mut client, 1..2);

    for life in 1..=KILLS {
        ledger.write_until_killed(server, |_, progress| {
            live_a_while(&mut client, progress, &mut random);
        });
        if random.u8(..8) == 0 {
            let _killed_while_loading = folder.launch(&args(life + 1)).start().unwrap();
        }
        (server, client) = folder.start(&args(life));
        ledger.audit(&mut client);
    }
    Contents::of_databases(&mut client, 1..2).assert_same_as(&at_rest);
}

/// Returns at a random moment: with no rewrite asked for, in one that was, or in an automatic one.
fn live_a_while(client: &mut Client, progress: &Progress, random: &mut Rng) {
    progress.wait_for_more(random.usize(1..150));
    match random.u8(..10) {
        0 => wait_until("a rewrite starts by itself", || {
            status(client, "aof_rewrites") != "0"
        }),
        // It is refused if an automatic one has begun, which serves as well.
        1..7 => drop(client.run("BGREWRITEAOF")),
        _ => {}
    }
    let longest = random.choice([500, 5_000, 25_000]).unwrap();
    sleep(Duration::from_micros(random.u64(..longest)));
}
