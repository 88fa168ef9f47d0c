//! Values that CACHE.GET goes on serving after they have expired.

use std::thread;

use support::{Client, ClusterNode, Server, Value, form_cluster, wait_until};

use super::{get, lease, number, run_all};
use crate::server::persistence::folder::Folder;
use crate::server::{info_number, spread_server};

/// Stores `k` with the tag `t`, and returns once it has expired.
fn make_stale(client: &mut Client, grace: u64) {
    client.run("DEL k");
    let token = lease(client, "k");
    run_all(
        client,
        &format!("CACHE.SET k {token} old PX 1 STALE {grace} TAGS t"),
    );
    wait_until("the key has expired", || number(client, "EXISTS k") == 0);
}

#[test]
fn only_a_caller_that_asks_sees_a_stale_value_and_one_of_them_reloads_it() {
    for appendonly in ["no", "yes"] {
        let server = Server::start(&["--appendonly", appendonly]);
        let mut client = server.client();
        make_stale(&mut client, 600_000);
        let first = get(&mut client, "k STALE");
        let second = get(&mut client, "k STALE WAIT 600000");
        assert_eq!(
            (&*second.status, second.value.as_deref(), second.token),
            ("stale", Some("old"), None)
        );
        assert_eq!(get(&mut client, "k").status, "busy");
        wait_until("it is kept aside", || {
            info_number(&mut client, "stale_values") == 1
        });
        for read in ["GET k", "RANDOMKEY"] {
            assert!(client.run(read).is_null(), "{read}");
        }
        assert_eq!(client.run("KEYS *"), Value::Array(Vec::new()));
        assert_eq!(
            ["DBSIZE", "TTL k"].map(|read| number(&mut client, read)),
            [0, -2]
        );
        assert_eq!(
            ["expired_keys", "stale_reads"].map(|it| info_number(&mut client, it)),
            [1, 2]
        );

        run_all(
            &mut client,
            &format!("CACHE.SET k {} new", first.token_for("stale")),
        );
        assert_eq!(get(&mut client, "k STALE").status, "hit");
        assert_eq!(
            ["stale_values", "tag_bytes"].map(|it| info_number(&mut client, it)),
            [0, 0]
        );
    }
}

#[test]
fn whatever_would_have_deleted_the_key_drops_its_stale_value() {
    let server = spread_server(3);
    let mut client = server.client();
    let elsewhere = Server::start(&[]);
    for ending in [
        "DEL k",
        "UNLINK k other",
        "GETDEL k",
        "DELEX k IFEQ old",
        "EXPIRE k 0",
        "RPUSH k a; LPOP k",
        "CACHE.INVALIDATE TAG t",
        "CACHE.INVALIDATE PREFIX k",
        "FLUSHDB",
        "CONFIG SET maxmemory-policy volatile-lru maxmemory 1",
        &format!("REPLICAOF 127.0.0.1 {}", elsewhere.port()),
    ] {
        client.run("CONFIG SET maxmemory 0");
        make_stale(&mut client, 600_000);
        assert_eq!(info_number(&mut client, "stale_values"), 1);
        run_all(&mut client, ending);
        wait_until(ending, || info_number(&mut client, "stale_values") == 0);
        assert_eq!(get(&mut client, "k STALE").status, "miss", "{ending}");
    }
}

#[test]
fn a_stale_value_does_not_come_back_with_its_slot() {
    let mut nodes = [(); 2].map(|()| ClusterNode::start(&[]));
    form_cluster(&mut nodes, 2);
    // `k` is in slot 7629, which is the first node's.
    let mut client = nodes[0].server.client();
    make_stale(&mut client, 600_000);
    assert_eq!(get(&mut client, "k STALE").status, "stale");
    run_all(
        &mut client,
        &format!("CLUSTER SETSLOT 7629 NODE {}", nodes[1].id),
    );
    assert_eq!(info_number(&mut client, "stale_values"), 0);
}

#[test]
fn a_stale_value_goes_unread_when_its_grace_period_ends() {
    let server = Server::start(&[]);
    let mut client = server.client();
    make_stale(&mut client, 50);
    wait_until("it has gone", || info_number(&mut client, "tag_bytes") == 0);
    assert_eq!(get(&mut client, "k STALE").status, "miss");
    assert_eq!(info_number(&mut client, "expired_keys"), 1);
}

#[test]
fn a_grace_period_is_saved_and_a_stale_value_is_not() {
    for appendonly in ["no", "yes"] {
        let folder = Folder::new();
        let (server, mut client) = folder.start(&["--appendonly", appendonly]);
        make_stale(&mut client, 600_000);
        wait_until("it is kept aside", || {
            info_number(&mut client, "stale_values") == 1
        });
        assert_eq!(number(&mut client, "CACHE.STALE k 5"), 0);
        run_all(
            &mut client,
            "SET fresh v; CACHE.STALE fresh 1; CACHE.STALE fresh 600000; SAVE",
        );
        drop(server);

        let (_server, mut client) = folder.start(&["--appendonly", appendonly]);
        assert_eq!(get(&mut client, "k STALE").status, "miss");
        client.run("PEXPIRE fresh 1");
        wait_until("it is stale", || {
            get(&mut client, "fresh STALE").status == "stale"
        });
    }
}

#[test]
fn a_hundred_clients_cause_one_failing_load_for_each_backoff_and_get_stale_values() {
    let server = spread_server(3);
    let mut admin = server.client();
    make_stale(&mut admin, 600_000);
    let server_micros = |client: &mut Client| {
        let time = client.run("TIME");
        let parts = time.as_items().unwrap().iter().filter_map(Value::as_str);
        parts.fold(0, |sum, part| {
            sum * 1_000_000 + part.parse::<u64>().unwrap()
        })
    };
    let address = server.address();
    let read_and_fail = || {
        let mut client = Client::connect(address).unwrap();
        let mut loads = Vec::new();
        for _ in 0..40 {
            let answer = get(&mut client, "k LEASE 600000 WAIT 600000 STALE BACKOFF");
            assert_eq!(
                (&*answer.status, answer.value.as_deref()),
                ("stale", Some("old"))
            );
            if let Some(token) = answer.token {
                loads.push(server_micros(&mut client));
                run_all(&mut client, &format!("CACHE.RELEASE k {token} BACKOFF 20"));
            }
        }
        loads
    };
    let mut loads: Vec<u64> = thread::scope(|scope| {
        let clients = Vec::from_iter((0..100).map(|_| scope.spawn(read_and_fail)));
        clients
            .into_iter()
            .flat_map(|it| it.join().unwrap())
            .collect()
    });
    loads.sort_unstable();
    assert!(
        loads.windows(2).all(|pair| pair[1] - pair[0] >= 19_000),
        "{loads:?}"
    );
    assert_eq!(
        info_number(&mut admin, "leases_granted"),
        1 + loads.len() as u64
    );
    assert_eq!(info_number(&mut admin, "stale_reads"), 4000);
}
