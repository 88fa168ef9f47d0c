//! A paced load of all types on a primary with compression, eviction, expiry, the AOF, snapshots and a replica.
//! No reply may be wrong, memory must stay flat, and the replica and the AOF must end equal to the primary.
//!
//! | Variable | Meaning | Default |
//! |---|---|---|
//! | `SHARDINE_SOAK_SECONDS` | How long the load lasts | 10 |
//! | `SHARDINE_SOAK_SEED` | Chooses the commands. Their timing differs from run to run | 1 |
//! | `SHARDINE_SOAK_SERVER` | The binary | The one that cargo built |
//!
//! `--nocapture` shows the figures.

mod ending;
mod memory;
mod messenger;
mod mirror;
mod models;
mod owner;
mod pair;
mod run;

use std::path::PathBuf;
use std::time::Duration;
use std::{env, thread};

use fastrand::Rng;
use support::{assert_groups_match_a_scan, copy_aof, shardine_binary};

use memory::Series;
use mirror::Mirror;
use owner::Owner;
use pair::{Pair, figure, launch};
use run::Run;

const OWNERS: usize = 4;

/// Figures of the primary, each with the least that shows that the run brought it about.
const EVENTS: [(&str, u64); 11] = [
    ("total_commands_processed", 1),
    ("total_connections_received", 1),
    ("evicted_keys", 1),
    ("total_decompressions", 1),
    ("compression_trainings", 2),
    ("expired_keys", 1),
    ("expired_subkeys", 1),
    ("rdb_saves", 1),
    ("aof_rewrites", 2),
    ("sync_full", 2),
    ("sync_partial_ok", 1),
];

fn number_from(variable: &str, default: u64) -> u64 {
    env::var(variable).map_or(default, |text| text.parse().expect(variable))
}

fn apply_load(run: &Run, pair: &Pair, rng: &mut Rng) -> (Vec<Mirror>, Series) {
    thread::scope(|scope| {
        let owners = [(); OWNERS].map(|()| {
            let owner = Owner::new(run, rng.fork());
            scope.spawn(|| run.watch(|| owner.work(pair)))
        });
        let rng = rng.fork();
        let messenger = scope.spawn(|| run.watch(|| messenger::work(run, &pair.primary, rng)));
        scope.spawn(|| run.watch(|| pair.disturb(run)));
        let series = run.watch(|| memory::sample(run, pair));

        let estates = owners.map(|owner| owner.join().expect("an owner failed"));
        let rounds = messenger.join().expect("the messenger failed");
        let replies: u64 = estates.iter().map(|it| it.mirror.replies_checked).sum();
        let audits: usize = estates.iter().map(|it| it.keys_checked_on_replica).sum();
        println!("Checked {replies} replies, {rounds} hand-offs, and {audits} keys on the replica");
        (estates.map(|estate| estate.mirror).into(), series)
    })
}

#[test]
#[ignore = "lasts as long as it is told to"]
fn replies_stay_right_memory_stays_flat_and_copies_end_equal() {
    soak("adaptive");
}

#[test]
#[ignore = "lasts as long as it is told to"]
fn the_same_holds_while_every_value_is_compressed() {
    soak("always");
}

fn soak(compression: &str) {
    let length = Duration::from_secs(number_from("SHARDINE_SOAK_SECONDS", 10));
    let seed = number_from("SHARDINE_SOAK_SEED", 1);
    let binary = env::var_os("SHARDINE_SOAK_SERVER").map_or_else(shardine_binary, PathBuf::from);
    println!("Soaking for {length:?} with SHARDINE_SOAK_SEED={seed}");

    let mut rng = Rng::with_seed(seed);
    let pair = Pair::start(&binary, compression);
    let primary = &pair.primary;
    let replica = &pair.replica;
    let at_start = [primary, replica].map(|server| figure(&mut server.client(), "used_memory"));
    pair.fill(length, &mut rng);
    pair.declare_groups();
    let (mut mirrors, series) = apply_load(&Run::starting_now(length), &pair, &mut rng);
    series.print(length);

    pair.settle();
    for (name, least) in EVENTS {
        let count = figure(&mut primary.client(), name);
        println!("{name}: {count}");
        assert!(count >= least, "the run should bring about more {name}");
    }
    println!("Encodings: {:?}", ending::encodings(primary));

    for server in [primary, replica] {
        let keys = assert_groups_match_a_scan(&mut server.client());
        println!("The groups' figures are those of a scan of their {keys} keys");
        assert!(keys > 0);
    }

    ending::assert_snapshot_is_sound(&binary, primary);
    let copy = copy_aof(primary);
    let restarted = launch(&binary, "--appendonly yes --shards 2").dir(copy.path());
    ending::assert_matches_mirrors(primary, &mut mirrors);
    ending::assert_equal(primary, replica, "the replica");
    let keys = ending::assert_equal(primary, &restarted.start().unwrap(), "its AOF");
    println!("The primary, the replica and the AOF have the same {keys} keys");

    ending::delete_everything(primary);
    for (server, at_start) in [primary, replica].into_iter().zip(at_start) {
        let used = ending::assert_memory_returns(server, at_start);
        println!("With no keys: {used} bytes used, and {at_start} at the start");
    }
    series.assert_flat(length);
}
