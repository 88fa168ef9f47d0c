//! Links whose two ends differ in their commands and types.

use support::{ClusterNode, Peer, Value, form_cluster, wait_until};

use super::Kind::{Redis, Shardine, Valkey};
use super::{follow, run_all, syncs, until_caught_up};

#[test]
#[ignore = "needs Redis and Valkey"]
fn a_peer_is_dropped_with_its_data_rather_than_sent_what_it_cannot_hold() {
    for (kind, command, data) in [
        (Redis, "BF.ADD unfit item", "Bloom filters"),
        (Valkey, "BF.ADD unfit item", "Bloom filters"),
        (Valkey, "ARSET unfit 7 item", "arrays"),
        (Valkey, "XNACK unfit group FAIL IDS 1 1-1", "what XADD IDMP"),
    ] {
        let primary = Shardine.start("2", &[]);
        let replica = kind.start("", &[]);
        let mut writer = primary.client();
        if command.starts_with('X') {
            let read = "XREADGROUP GROUP group reader STREAMS unfit >";
            run_all(
                &mut writer,
                &["XADD unfit 1-1 a b", "XGROUP CREATE unfit group 0", read],
            );
        }
        follow(&replica, primary.port());
        assert_eq!(
            run_all(&mut writer, &["SET own 1", "WAIT 1 0"]),
            Value::Int(1)
        );
        let lines = ["MULTI", "SET order paid", command, "EXEC", "WAIT 1 500"];
        assert_eq!(run_all(&mut writer, &lines), Value::Int(0));
        wait_until("the sync is given up", || {
            primary.log().contains(&format!("it cannot hold {data}"))
        });
        assert_eq!(replica.client().run("GET own"), Value::bulk("1"));

        assert_eq!(
            run_all(&mut writer, &["DEL unfit", "WAIT 1 0"]),
            Value::Int(1)
        );
        assert_eq!(replica.client().run("GET order"), Value::bulk("paid"));
        assert!(!replica.log().contains("CRITICAL"));
    }
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn a_peer_gets_the_entries_of_idempotent_adds() {
    for kind in [Redis, Valkey] {
        let primary = Shardine.start("2", &[]);
        let replica = kind.start("", &[]);
        let mut writer = primary.client();
        writer.run("XADD stream IDMP producer first * a b");
        follow(&replica, primary.port());
        let lines = ["XADD stream IDMP producer second * a b", "WAIT 1 0"];
        assert_eq!(run_all(&mut writer, &lines), Value::Int(1));
        assert_eq!(replica.client().run("XLEN stream"), Value::Int(2));
        assert_eq!(syncs(&primary), [1, 0]);
    }
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn renamed_commands_work_in_each_direction() {
    let names = "--rename-command FLUSHDB wipe --rename-command DEL drop";
    let names: Vec<_> = names.split(' ').collect();
    for (from, to) in [
        (Shardine, Redis),
        (Shardine, Valkey),
        (Redis, Shardine),
        (Valkey, Shardine),
    ] {
        let primary = from.start("2", &names);
        let replica = to.start("2", &names);
        follow(&replica, primary.port());
        let lines = [
            "SET old 1",
            "wipe",
            "MSET a 1 b 1 kept 1",
            "drop a",
            "GETDEL b",
            "WAIT 1 0",
        ];
        assert_eq!(run_all(&mut primary.client(), &lines), Value::Int(1));
        assert_eq!(replica.client().run("KEYS *"), Value::bulks(&["kept"]));
        assert_eq!(syncs(&primary), [1, 0]);
    }
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn vector_sets_come_from_redis_by_a_full_sync_and_in_its_stream() {
    let primary = Redis.start("", &[]);
    let mut writer = primary.client();
    writer.run("VADD v VALUES 2 1 0 a");
    let replica = Shardine.start("2", &[]);
    follow(&replica, primary.port());
    run_all(
        &mut writer,
        &[
            "VADD v VALUES 2 1 1 b CAS",
            "VADD v VALUES 2 0 1 c",
            "VSETATTR v c {}",
        ],
    );
    until_caught_up(&primary, &replica);
    let query = "VSIM v ELE a WITHATTRIBS";
    assert_eq!(replica.client().run(query), writer.run(query));
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn a_slot_move_between_peers_does_not_stop_their_replicas() {
    for peer in [Peer::Redis, Peer::Valkey] {
        let mut nodes = [(); 2].map(|()| ClusterNode::of(peer.locate().unwrap(), &[]));
        form_cluster(&mut nodes, 2);
        let replicas = nodes.each_ref().map(|node| {
            let replica = Shardine.start("2", &[]);
            follow(&replica, node.server.port());
            replica
        });
        // The slots of b and c are 3300 and 7365.
        let [source, target] = &mut nodes;
        run_all(&mut source.client, &["RPUSH b 1 2", "SET c stays"]);
        let begun = match peer {
            Peer::Redis => target.run("CLUSTER MIGRATION IMPORT 3000 4000"),
            Peer::Valkey => source.run(&format!(
                "CLUSTER MIGRATESLOTS SLOTSRANGE 3000 4000 NODE {}",
                target.id
            )),
        };
        assert!(!begun.is_error(), "{begun:?}");
        for ((node, replica), key) in nodes.iter().zip(&replicas).zip(["c", "b"]) {
            wait_until("the slot has moved", || {
                replica.client().run("KEYS *") == Value::bulks(&[key])
            });
            until_caught_up(&node.server, replica);
            assert_eq!(syncs(&node.server), [1, 0]);
        }
    }
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn arrays_go_both_ways_by_a_full_sync_and_in_the_stream() {
    for (from, to) in [(Shardine, Redis), (Redis, Shardine)] {
        let (primary, replica) = (from.start("2", &[]), to.start("2", &[]));
        let mut writer = primary.client();
        let early = [
            "ARSET mixed 3 1 -2305843009213693953 2.5 1.0 0.1 ab a-longer-element",
            "ARRING ring 3 a b c d",
            "EXPIRE ring 9000",
        ];
        run_all(&mut writer, &early);
        follow(&replica, primary.port());
        let late = [
            "ARRING ring 5 e",
            "ARDELRANGE mixed 3 0",
            "ARSEEK mixed 40",
            "ARINSERT mixed z",
        ];
        run_all(&mut writer, &late);
        until_caught_up(&primary, &replica);
        for query in [
            "DEBUG DIGEST",
            "ARLASTITEMS ring 9",
            "ARNEXT mixed",
            "AROP mixed 5 99 SUM",
        ] {
            assert_eq!(replica.client().run(query), writer.run(query), "{query}");
        }
        assert_eq!(syncs(&primary), [1, 0]);
    }
}
