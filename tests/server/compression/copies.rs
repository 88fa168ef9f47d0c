//! Files and replicas get plain values, and data that fits only when it is compressed still loads.

use support::{Client, Launch, Server, Value, wait_until};

use super::{MB, assert_has_records, write_records};
use crate::server::info_number;

const COUNT: usize = 24_000;
const LIMITED: [&str; 4] = ["--shards", "2", "--maxmemory", "5mb"];

#[track_caller]
fn assert_holds_all_within_the_limit(client: &mut Client) {
    assert_eq!(
        client.call_once_loaded(&["DBSIZE"]).unwrap(),
        Value::Int(COUNT as i64)
    );
    assert!(info_number(client, "used_memory_peak") <= 5 * MB + MB / 2);
    assert_has_records(client, "key", 1, 0..COUNT);
}

#[test]
fn a_restart_loads_within_the_limit_from_either_file() {
    for (settings, save) in [
        (["--save", "3600 1"], "SAVE"),
        (["--appendonly", "yes"], "PING"),
    ] {
        let server = Server::start(&[&LIMITED[..], &settings].concat());
        let client = &mut server.client();
        client.call_once_loaded(&["DBSIZE"]).unwrap();
        assert_eq!(write_records(client, "key", 1, 0..COUNT), COUNT);
        assert!(!client.run(save).is_error());
        assert!(client.try_call(&["SHUTDOWN"]).is_err());
        let launch = Launch::shardine().dir(server.dir()).args(&settings);
        let restarted = launch.args(&LIMITED).start().unwrap();
        assert_holds_all_within_the_limit(&mut restarted.client());
    }
}

#[test]
fn a_replica_keeps_within_its_limit_in_a_full_sync_and_in_the_stream() {
    let primary = Server::start(&["--repl-diskless-sync-delay", "0", "--compression", "always"]);
    let client = &mut primary.client();
    write_records(client, "key", 1, 0..COUNT / 2);
    let replicas = [&LIMITED[..], &["--compression", "no"]].map(|settings| {
        let replica = Server::start(settings);
        replica
            .client()
            .run(&format!("REPLICAOF 127.0.0.1 {}", primary.port()));
        replica
    });
    let await_replicas = |client: &mut Client| {
        wait_until("the replicas have caught up", || {
            client.run("WAIT 2 100") == Value::Int(2)
        });
    };
    await_replicas(client);
    write_records(client, "key", 1, COUNT / 2..COUNT);
    await_replicas(client);
    assert_holds_all_within_the_limit(&mut replicas[0].client());
    assert_has_records(&mut replicas[1].client(), "key", 1, 0..COUNT);
    assert_eq!(
        info_number(&mut replicas[1].client(), "compressed_values"),
        0
    );
}

#[test]
fn a_snapshot_is_the_state_at_its_cut_while_dictionaries_change_under_it() {
    const KEYS: usize = 6000;
    let settings =
        "--compression always --compression-dictionary-lifetime 1 --rdb-key-save-delay 300";
    let server = Server::start(&settings.split(' ').collect::<Vec<_>>());
    let client = &mut server.client();
    write_records(client, "key", 1, 0..KEYS);
    client.run("BGSAVE");
    let trainings = info_number(client, "compression_trainings");
    let mut kind = 1;
    while info_number(client, "rdb_bgsave_in_progress") == 1 {
        kind += 1;
        write_records(client, "key", kind, 0..KEYS / 3);
    }
    assert!(info_number(client, "compression_trainings") > trainings);
    assert_has_records(client, "key", kind, 0..KEYS / 3);
    assert!(client.try_call(&["SHUTDOWN", "NOSAVE"]).is_err());
    let restarted = Launch::shardine().dir(server.dir()).start().unwrap();
    let client = &mut restarted.client();
    client.call_once_loaded(&["DBSIZE"]).unwrap();
    assert_has_records(client, "key", 1, 0..KEYS);
}
