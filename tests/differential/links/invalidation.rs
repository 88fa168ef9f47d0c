//! Redis and Valkey, which lack tags and CACHE.INVALIDATE, as replicas and as readers of files.

use std::fs;

use support::{Client, Server, Value, copy_aof, wait_until};

use super::Kind::{Redis, Shardine, Valkey};
use super::{field, follow, run_all, syncs, until_caught_up, until_field};

const FORMS: [&str; 2] = ["CACHE.INVALIDATE PREFIX old:", "CACHE.INVALIDATE TAG old"];

/// Makes far more keys than the command removes by itself.
fn fill(client: &mut Client, count: usize) {
    let script = "for n = 1, ARGV[1] do \
        redis.call('SADD', 'old:' .. n, n) redis.call('CACHE.TAG', 'old:' .. n, 'old') end";
    assert!(
        !client
            .call(&["EVAL", script, "0", &count.to_string()])
            .is_error()
    );
    run_all(
        client,
        &[
            "SET kept 1",
            "CACHE.TAG kept other",
            "CACHE.STALE kept 1000",
        ],
    );
}

fn digest(server: &Server) -> [Value; 2] {
    ["DEBUG DIGEST", "DBSIZE"].map(|line| server.client().run(line))
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn a_peer_ends_up_with_the_same_keys_as_a_replica_or_from_the_aof() {
    for (kind, form) in [Redis, Valkey]
        .into_iter()
        .flat_map(|it| FORMS.map(|form| (it, form)))
    {
        let primary = Shardine.start("3", &["--appendonly", "yes"]);
        let [direct, middle, indirect] = [kind, Shardine, kind].map(|it| it.start("2", &[]));
        let mut writer = primary.client();
        follow(&direct, primary.port());
        fill(&mut writer, 3000);
        follow(&middle, primary.port());
        follow(&indirect, middle.port());
        let uses = [
            "SADD old:1500 new",
            "SUNIONSTORE union old:1501 old:1500",
            "RENAMENX kept old:1502",
        ];
        run_all(
            &mut writer,
            &[&["MULTI", form], &uses[..], &["EXEC"]].concat(),
        );
        wait_until("all are removed", || {
            field(&primary, "pending_invalidations") == "0"
        });
        assert_eq!(writer.run("DBSIZE"), Value::Int(3));
        for replica in [&direct, &indirect] {
            until_caught_up(&primary, replica);
            assert_eq!(digest(replica), digest(&primary), "{kind:?}: {form}");
            assert!(!replica.log().contains("CRITICAL"));
        }
        assert_eq!([syncs(&primary), syncs(&middle)], [[2, 0], [1, 0]]);

        let folder = copy_aof(&primary);
        let reader = kind.start(
            "",
            &[
                "--appendonly",
                "yes",
                "--dir",
                folder.path().to_str().unwrap(),
            ],
        );
        assert_eq!(digest(&reader), digest(&primary), "{kind:?}: {form}");
    }
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn a_peer_loads_a_file_and_a_payload_that_have_tags() {
    let source = Shardine.start("3", &[]);
    let mut writer = source.client();
    fill(&mut writer, 3000);
    run_all(&mut writer, &["SAVE"]);
    for kind in [Redis, Valkey] {
        let folder = tempfile::tempdir().unwrap();
        fs::copy(
            source.dir().join("dump.rdb"),
            folder.path().join("dump.rdb"),
        )
        .unwrap();
        let reader = kind.start("", &["--dir", folder.path().to_str().unwrap()]);
        let migrate = format!(
            "MIGRATE 127.0.0.1 {} kept 0 60000 COPY REPLACE",
            reader.port()
        );
        assert_eq!(writer.run(&migrate), Value::ok());
        assert_eq!(digest(&reader), digest(&source), "{kind:?}");
    }
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn a_peer_takes_over_without_the_invalidated_keys() {
    for (kind, form) in [Redis, Valkey].into_iter().zip(FORMS) {
        let primary = Shardine.start("3", &[]);
        let heir = kind.start("", &[]);
        let mut writer = primary.client();
        fill(&mut writer, 20_000);
        follow(&heir, primary.port());
        writer.pipeline(&[Vec::from_iter(form.split(' ')), vec!["FAILOVER"]]);
        until_field(&heir, "role", "master");
        assert_eq!(heir.client().run("DBSIZE"), Value::Int(1), "{kind:?}");
    }
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn a_peer_gets_a_full_sync_if_its_primary_was_lost_before_it_had_sent_the_deletes() {
    let primary = Shardine.start("3", &[]);
    let [heir, sibling, peer] = [Shardine, Shardine, Redis].map(|it| it.start("2", &[]));
    let mut writer = primary.client();
    fill(&mut writer, 3000);
    for replica in [&heir, &sibling, &peer] {
        follow(replica, primary.port());
    }
    run_all(
        &mut writer,
        &["MULTI", FORMS[0], "CLIENT PAUSE 600000 WRITE", "EXEC"],
    );
    for replica in [&heir, &sibling, &peer] {
        until_caught_up(&primary, replica);
    }
    drop(primary);
    wait_until("the heir has removed the keys", || {
        field(&heir, "pending_invalidations") == "0"
    });
    run_all(&mut heir.client(), &["REPLICAOF NO ONE"]);
    for replica in [&sibling, &peer] {
        follow(replica, heir.port());
        until_caught_up(&heir, replica);
        assert_eq!(replica.client().run("KEYS *"), Value::bulks(&["kept"]));
    }
    assert_eq!(syncs(&heir), [1, 1]);
}
