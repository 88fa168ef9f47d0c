//! Sentinels and model servers on a network that delays and splits, with disks that are slow and fail.
//! [`Audit`] checks every vote and promotion as it happens.

mod audit;
mod server;
mod world;

use fastrand::Rng;

use self::audit::Audit;
use self::world::{DOWN_AFTER, FAILOVER_TIMEOUT, World};
use crate::simulation::seeds;

/// Each seed is minutes of virtual time, so they have a share of the others' number.
const SHARE: u64 = 5;

fn for_each_seed(run: impl Fn(u64, &mut Rng) + std::panic::RefUnwindSafe) {
    let all = seeds(300);
    for seed in all.start..all.start + (all.end - all.start).div_ceil(SHARE) {
        let outcome = std::panic::catch_unwind(|| run(seed, &mut Rng::with_seed(seed)));
        assert!(
            outcome.is_ok(),
            "run it again with SHARDINE_SIM_SEED={seed}"
        );
    }
}

fn make_trouble(world: &mut World, rng: &mut Rng) {
    let node = rng.usize(..world.sides.len());
    match rng.u8(..12) {
        0 | 1 => world.sides.fill_with(|| rng.u8(..2)),
        2 => world.sides.fill(0),
        3 => _ = world.cuts.insert((node, rng.usize(..world.sides.len()))),
        4 => world.latency = rng.choice([1, 20, 300, 1500]).unwrap(),
        5 => world.disk_faults = rng.choice([0.0, 0.0, 0.5]).unwrap(),
        6 => world.stall(node, rng.u64(..4000)),
        7 => world.kill(node),
        8 => world.kill(world.primary_by(rng.usize(..world.sentinel_count()))),
        _ => (0..world.sides.len()).for_each(|node| world.revive(node)),
    }
}

#[test]
fn no_epoch_has_two_leaders_and_all_agree_once_healed() {
    let elections = std::sync::atomic::AtomicUsize::new(0);
    for_each_seed(|seed, rng| {
        let sentinels = rng.usize(2..=5);
        let mut world = World::new(seed, rng.usize(2..=4), sentinels, rng.usize(1..=sentinels));
        // A Sentinel that dies just after it has voted comes back at once, to be asked again.
        world.crashes = 0.2;
        for _ in 0..40 {
            make_trouble(&mut world, rng);
            world.run_for(rng.u64(..3 * DOWN_AFTER));
        }
        world.heal();
        // TILT is waited out, and then perhaps several attempts.
        let is_settled = world.run_until(30_000 + 20 * FAILOVER_TIMEOUT, |world| {
            world.is_settled() && {
                world.run_for(5 * DOWN_AFTER);
                world.is_settled()
            }
        });
        assert!(is_settled, "{}", world.history());
        elections.fetch_add(
            world.audit.leaders.len(),
            std::sync::atomic::Ordering::Relaxed,
        );
    });
    assert!(elections.into_inner() > 0, "nobody was ever elected");
}

#[test]
fn a_minority_never_promotes_whatever_its_quorum() {
    for_each_seed(|seed, rng| {
        let sentinels = rng.usize(2..=5);
        let mut world = World::new(seed, 3, sentinels, 1);
        // The replicas, and up to half of the Sentinels.
        world.sides[1..3 + sentinels / 2].fill(1);
        for _ in 0..5 {
            world.run_for(FAILOVER_TIMEOUT);
            world.kill(3);
            world.revive(3);
        }
        assert!(world.history().contains("+try-failover"));
        assert_eq!(world.audit.promotions, 0);
        world.heal();
        assert!(world.run_until(10 * FAILOVER_TIMEOUT, |world| world.is_settled()));
    });
}

#[test]
fn a_dead_primary_is_soon_replaced_by_the_best_replica_and_returns_as_one() {
    for_each_seed(|seed, rng| {
        let mut world = World::new(seed, 5, rng.usize(3..=5), 2);
        for (server, (priority, lag)) in [(0, 0), (100, 0), (10, 5000), (10, 10)]
            .into_iter()
            .enumerate()
        {
            world.servers[server + 1].priority = priority;
            world.servers[server + 1].lag = lag;
        }
        world.latency = rng.u64(1..20);
        world.run_for(rng.u64(100..2000));
        world.kill(0);
        let is_known =
            |world: &mut World| (0..world.sentinel_count()).all(|at| world.primary_by(at) == 4);
        assert!(
            world.run_until(DOWN_AFTER + 1500, is_known),
            "{}",
            world.history()
        );
        world.revive(0);
        assert!(
            world.run_until(15_000, |world| world.is_settled()),
            "{}",
            world.history()
        );
        assert_eq!(
            (world.servers[0].upstream, world.audit.promotions),
            (Some(4), 1)
        );
    });
}
