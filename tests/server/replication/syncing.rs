//! Full and partial syncs, while writes go on.

use support::{Value, while_writing};

use super::{QUICK, field, follow, replica_of, start, syncs, until_caught_up, until_field};
use crate::server::persistence::contents::Contents;
use crate::server::persistence::folder::Folder;
use crate::server::words;

#[test]
fn a_chain_ends_equal_after_a_sync_and_cut_links_with_or_without_the_disk() {
    for is_diskless in ["yes", "no"] {
        let mode = [
            "--repl-diskless-sync",
            is_diskless,
            "--repl-backlog-size",
            "64mb",
            "--spread",
            "always",
        ];
        let with_shards = |shards| [&mode[..], &["--shards", shards]].concat();
        let (primary, mut first) = start(&with_shards("3"));
        first.run("DEBUG POPULATE 5000 old 100");
        first.call(&["FUNCTION", "LOAD", "#!lua name=lib\nredis.register_function{function_name='f', callback=function() return 7 end, flags={'no-writes'}}"]);
        let ((_middle, mut second), (_last, mut third)) = while_writing(&primary, || {
            let (middle, mut second) = replica_of(&primary, &with_shards("5"));
            let last = replica_of(&middle, &with_shards("1"));
            for client in [&mut first, &mut second] {
                until_field(client, "slave0", "online");
                assert_eq!(client.run("CLIENT KILL TYPE replica").as_int(), Some(1));
                until_field(client, "sync_partial_ok", "1");
            }
            ((middle, second), last)
        });
        until_caught_up(&mut first, &mut third);
        assert_eq!([syncs(&mut first), syncs(&mut second)], [[1, 1]; 2]);
        for replica in [&mut second, &mut third] {
            Contents::of(replica).assert_same_as(&Contents::of(&mut first));
        }
        assert_eq!(third.run("FCALL_RO f 0").as_int(), Some(7));
    }
}

#[test]
fn one_snapshot_serves_the_replicas_that_wait_together() {
    let (primary, mut client) = start(&[
        "--repl-diskless-sync-delay",
        "1000",
        "--repl-diskless-sync-max-replicas",
        "2",
    ]);
    client.run("SET key value");
    let port = primary.port().to_string();
    for (_replica, mut reader) in [(); 2].map(|()| start(&["--replicaof", "127.0.0.1", &port])) {
        until_field(&mut reader, "master_link_status", "up");
        assert_eq!(reader.run("GET key"), Value::bulk("value"));
    }
    assert_eq!(primary.log().matches("Sending 1 keys").count(), 1);
}

#[test]
fn a_clean_restart_of_either_end_needs_no_full_sync() {
    let primary_folder = Folder::new();
    let replica_folder = Folder::new();
    let (mut primary, mut writer) = primary_folder.start(&QUICK);
    let (mut replica, mut reader) = replica_folder.start(&[]);
    follow(&mut reader, &primary);
    writer.pipeline(&["SELECT 3", "SET first 1", "WAIT 1 0"].map(words));
    reader.send(&["SHUTDOWN", "SAVE"]);
    replica.wait_for_exit();

    writer.run("SET second 2");
    let (_replica, mut reader) =
        replica_folder.start(&["--replicaof", "127.0.0.1", &primary.port().to_string()]);
    until_caught_up(&mut writer, &mut reader);
    assert_eq!(syncs(&mut writer), [1, 1]);
    writer.run("SET brief 1 PX 300");
    writer.send(&["SHUTDOWN", "SAVE"]);
    primary.wait_for_exit();

    let (primary, mut writer) = primary_folder.start(&QUICK);
    follow(&mut reader, &primary);
    until_field(&mut reader, "db3", "keys=2,");
    assert_eq!(syncs(&mut writer), [0, 1]);
    Contents::of(&mut reader).assert_same_as(&Contents::of(&mut writer));
}

#[test]
fn a_replica_with_an_aof_restarts_with_what_it_was_sent() {
    let (primary, mut writer) = start(&[]);
    writer.run("SET synced 1");
    let folder = Folder::new();
    let args = ["--appendonly", "yes"];
    let (replica, mut reader) = folder.start(&args);
    reader.run("SET own 1");
    follow(&mut reader, &primary);
    writer.run("SET streamed 2");
    assert_eq!(format!("{:?}", writer.run("WAITAOF 0 1 0")), "[:0, :1]");
    assert_eq!(field(&mut reader, "aof_rewrite_in_progress"), "0");
    drop(replica);
    Contents::of(&mut folder.start(&args).1).assert_same_as(&Contents::of(&mut writer));
}

#[test]
fn a_replica_logs_in_as_the_user_that_it_is_given() {
    let (primary, mut writer) = start(&[]);
    writer.run("ACL SETUSER link on >secret +psync +replconf");
    writer.run("CONFIG SET requirepass other");
    let port = primary.port().to_string();
    let (replica, mut reader) = start(&[
        "--replicaof",
        "127.0.0.1",
        &port,
        "--masteruser",
        "link",
        "--masterauth",
        "mistaken",
    ]);
    until_field(&mut reader, "shardine_link_error", "WRONGPASS");
    reader.run("CONFIG SET masterauth secret");
    until_field(&mut reader, "master_link_status", "up");
    assert!(!replica.log().contains("mistaken"));
}
