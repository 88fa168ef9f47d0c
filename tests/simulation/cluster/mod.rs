//! The cluster's state machine, on a simulated network.

use std::collections::BTreeSet;

use shardine::state::cluster::{Manner, Node, NodeFlags, NodeId, SLOTS, SlotChange, SlotSet, View};
use support::simulated_cluster::{Network, address};

const TIMEOUT: u64 = 3000;

/// Each node's primary and slots, as one node sees them.
fn layout(view: &View) -> Vec<(NodeId, Option<NodeId>, SlotSet)> {
    let describe = |node: &Node| (node.id, node.primary, node.slots.clone());
    let mut layout: Vec<_> = view.nodes().map(describe).collect();
    layout.sort_by_key(|entry| entry.0);
    layout
}

/// Every running node serves, and sees the same one owner for each slot, with an epoch of its own.
fn has_converged(network: &Network) -> bool {
    let first = network.views().next().unwrap();
    let owners = || first.nodes().filter(|node| node.is_voter());
    let epochs: BTreeSet<_> = owners().map(|node| node.config_epoch).collect();
    let agreed = layout(first);
    owners().map(|node| node.slots.len()).sum::<usize>() == usize::from(SLOTS)
        && epochs.len() == owners().count()
        && network
            .views()
            .all(|view| view.is_up() && layout(view) == agreed)
}

/// Gives the virtual time that it took.
#[track_caller]
fn run_until(network: &mut Network, what: &str, condition: impl Fn(&Network) -> bool) -> u64 {
    let start = network.now;
    while !condition(network) {
        assert!(
            network.now < start + 100 * TIMEOUT,
            "it never happened that {what}"
        );
        network.run_for(250);
    }
    network.now - start
}

fn formed(hosts: usize, primaries: usize, seed: u64) -> Network {
    let mut network = Network::new(hosts, TIMEOUT, seed);
    network.start_formed(primaries);
    run_until(&mut network, "it came up", has_converged);
    network
}

fn id(network: &Network, host: usize) -> NodeId {
    network.view(host).myself().id
}

/// Gives a slot to a primary, as the end of a resharding does.
fn move_slot(network: &mut Network, slot: u16, from: usize, to: usize) {
    let [source, target] = [from, to].map(|host| *id(network, host).as_bytes());
    let import = SlotChange::ImportFrom(&source);
    let migrate = SlotChange::MigrateTo(&target);
    let give = SlotChange::GiveTo(&target);
    for (host, change) in [(to, import), (from, migrate), (to, give), (from, give)] {
        network
            .operate(host, |view| view.set_slot(slot, change, false))
            .unwrap();
    }
}

fn cause_trouble(network: &mut Network) {
    let hosts = network.hosts.len();
    let mut rng = network.rng.fork();
    let mut chosen = |most| rng.choose_multiple(0..hosts, most);
    match network.rng.u8(..6) {
        0 | 1 => {
            let size = network.rng.usize(1..hosts / 2);
            let cut_off = chosen(size);
            let side = network.rng.u8(1..3);
            network.partition(|host| if cut_off.contains(&host) { side } else { 0 });
        }
        2 => network.partition(|_| 0),
        3 => network.most_delay = [5, 200, TIMEOUT / 2][network.rng.usize(..3)],
        4 => {
            for host in chosen(hosts / 10 + 1) {
                match network.is_running(host) {
                    true => network.kill(host, host % 2 == 0),
                    false => network.start(host),
                }
            }
        }
        _ => {
            for host in chosen(hosts / 10 + 1) {
                let manner =
                    [Manner::Agreed, Manner::Forced, Manner::Takeover][network.rng.usize(..3)];
                if network.is_running(host) {
                    _ = network.operate(host, |view| view.fail_over(manner));
                }
            }
        }
    }
}

fn converge_after_trouble(hosts: usize, primaries: usize, seed: u64) {
    println!("{hosts} nodes, seed {seed}");
    let mut network = formed(hosts, primaries, seed);
    for _ in 0..10 {
        cause_trouble(&mut network);
        let pause = network.rng.u64(..3 * TIMEOUT);
        network.run_for(pause);
    }
    network.most_delay = 5;
    network.partition(|_| 0);
    for host in 0..hosts {
        if !network.is_running(host) {
            network.start(host);
        }
    }
    run_until(&mut network, "they converged", has_converged);
    assert_eq!(network.view(0).census().voters, primaries);
}

/// `SHARDINE_CLUSTER_SEEDS=N` runs N times as many.
fn seeds(count: u64) -> std::ops::Range<u64> {
    let times = std::env::var("SHARDINE_CLUSTER_SEEDS").map_or(1, |text| text.parse().unwrap());
    0..count * times
}

#[test]
fn a_hundred_nodes_converge_after_partitions_delays_and_restarts() {
    seeds(1).for_each(|seed| converge_after_trouble(100, 34, seed));
}

#[test]
fn small_clusters_do_too() {
    seeds(50).for_each(|seed| converge_after_trouble(6 + seed as usize % 7, 3, seed));
}

#[test]
fn a_hundred_strangers_that_meet_in_a_chain_all_learn_of_each_other_and_part_their_epochs() {
    let mut network = Network::new(100, TIMEOUT, 1);
    network.keeps_files = false;
    for host in 0..100 {
        network.start(host);
        let slots = (0..SLOTS)
            .filter(|slot| usize::from(slot / 164) == host)
            .collect();
        network
            .operate(host, |view| view.add_slots(&slots))
            .unwrap();
        network
            .operate(host, |view| view.meet(address((host + 1) % 100)))
            .unwrap();
    }
    run_until(&mut network, "they converged", has_converged);
    assert_eq!(network.view(0).nodes().len(), 100);
}

#[test]
fn the_replica_with_the_most_of_the_stream_takes_over() {
    for seed in seeds(20) {
        let mut network = formed(12, 3, seed);
        let best = [3, 6, 9][seed as usize % 3];
        network.hosts[best].progress.offset = 1;
        network.run_for(TIMEOUT);
        network.kill(0, false);
        let has_heir = |network: &Network| {
            [3, 6, 9]
                .iter()
                .any(|&host| network.view(host).myself().is_voter())
        };
        assert!(run_until(&mut network, "a replica took over", has_heir) <= 2 * TIMEOUT);
        assert!(network.view(best).myself().is_voter(), "seed {seed}");
    }
}

#[test]
fn a_replica_that_has_not_had_the_data_waits_for_an_operator() {
    let mut network = formed(6, 3, 1);
    network.kill(0, false);
    network.kill(3, false);
    network.start(3);
    network.run_for(10 * TIMEOUT);
    assert!(!network.view(3).myself().is_primary() && !network.view(1).is_up());
    network
        .operate(3, |view| view.fail_over(Manner::Forced))
        .unwrap();
    run_until(&mut network, "they converged", has_converged);
}

#[test]
fn the_minority_stops_and_never_serves_its_old_slots_again() {
    for seed in seeds(20) {
        let mut network = formed(6, 3, seed);
        network.partition(|host| u8::from(host == 0));
        let took = run_until(&mut network, "it stopped", |network| {
            !network.view(0).is_up()
        });
        // The last ping may go out half a timeout after the cut.
        assert!(
            (TIMEOUT - 250..=TIMEOUT * 3 / 2 + 500).contains(&took),
            "seed {seed}: {took}"
        );
        run_until(&mut network, "it was replaced", |network| {
            network.view(3).myself().is_voter()
        });
        network.partition(|_| 0);
        run_until(&mut network, "they converged", |network| {
            assert!(!(network.view(0).is_up() && network.view(0).myself().is_voter()));
            has_converged(network)
        });
    }
}

#[test]
fn a_spare_replica_moves_to_a_primary_that_has_lost_its_own() {
    let mut network = formed(7, 3, 1);
    let orphan = id(&network, 1);
    network.kill(4, false);
    let movers = |network: &Network| {
        let has_moved = |&&host: &&usize| network.view(host).myself().primary == Some(orphan);
        [3, 5, 6].iter().filter(has_moved).count()
    };
    run_until(&mut network, "one moved", |network| movers(network) > 0);
    network.run_for(10 * TIMEOUT);
    assert_eq!(movers(&network), 1);
    assert_eq!(network.view(5).myself().primary, Some(id(&network, 2)));
}

#[test]
fn a_moved_slot_stays_moved_when_its_last_owner_takes_a_higher_epoch() {
    for seed in seeds(20) {
        let mut network = formed(6, 3, seed);
        network.partition(|host| u8::from(host == 1));
        move_slot(&mut network, 7, 0, 1);
        for host in [0, 2, 0] {
            network.operate(host, View::bump_epoch);
            network.run_for(TIMEOUT * 2 / 3);
        }
        network.partition(|_| 0);
        run_until(&mut network, "they converged", has_converged);
        let shard = network.view(1).myself().shard;
        assert_eq!(
            network.view(2).owner_of(7).unwrap().shard,
            shard,
            "seed {seed}"
        );
    }
}

#[test]
fn a_forgotten_node_stays_out_although_it_goes_on_pinging() {
    let mut network = formed(7, 3, 1);
    let gone = id(&network, 6);
    network
        .operate(1, |view| view.forget(gone.as_bytes()))
        .unwrap();
    network.run_for(120_000);
    assert!((0..6).all(|host| network.view(host).node(gone).is_none()));
}

#[test]
fn a_handshake_that_gets_no_answer_is_given_up() {
    let mut network = Network::new(2, TIMEOUT, 1);
    network.start(0);
    network.operate(0, |view| view.meet(address(1))).unwrap();
    assert!(
        network
            .view(0)
            .nodes()
            .any(|node| node.is(NodeFlags::HANDSHAKE))
    );
    network.run_for(2 * TIMEOUT);
    assert_eq!(network.view(0).nodes().len(), 1);
}
