//! Writes to files that fail, and then work again. A limit on the size of files stands for the disk.

use std::io::ErrorKind;

use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, prlimit};
use support::{Client, Secured, Server, Value, wait_until};

use super::folder::{Folder, length_of};
use super::stopping::Stop;
use super::{LOGGED, WITH_RULE, finish_background_work, run_all, status, wait_for_status};
use crate::server::{assert_error, fill};

/// More than the server's own log needs, and less than [`KEYS`] do.
const ROOM: usize = 64 * 1024;
const KEYS: usize = 10_000;

fn limit_files(server: &Server, bytes: Option<usize>) {
    let ours = getrlimit(Resource::Fsize);
    let limit = Rlimit {
        current: bytes.map(|bytes| bytes as u64).or(ours.current),
        ..ours
    };
    let pid = Pid::from_raw(server.pid() as i32).unwrap();
    prlimit(Some(pid), Resource::Fsize, limit).unwrap();
}

/// A server that has saved one key, and holds more than it has room to save.
fn overgrown(folder: &Folder, args: &[&str]) -> (Server, Client) {
    let (server, mut client) = folder.start(args);
    run_all(&mut client, &["SET saved 1", "SAVE"]);
    fill(&mut client, "key", 0..KEYS, "");
    limit_files(&server, Some(ROOM));
    (server, client)
}

fn fail_a_snapshot(client: &mut Client) {
    run_all(client, &["BGSAVE"]);
    wait_for_status(client, "rdb_last_bgsave_status", "err");
}

#[track_caller]
fn assert_loads(folder: &Folder, args: &[&str], keys: usize) {
    let (_server, mut client) = folder.start(args);
    assert_eq!(client.run("DBSIZE"), Value::Int(keys as i64));
}

#[test]
fn a_failed_save_leaves_the_last_file_whole_and_writes_resume_by_themselves() {
    let folder = Folder::new();
    let (server, mut client) = overgrown(&folder, WITH_RULE);
    let good = folder.files();
    assert_error(client.run("SAVE"), "ERR");
    fail_a_snapshot(&mut client);
    wait_until("only the last good file is left", || folder.files() == good);
    assert_error(client.run("SET refused 1"), "MISCONF");
    assert_error(client.run("PING"), "MISCONF");
    assert_eq!(client.run("GET saved"), Value::bulk("1"));

    limit_files(&server, None);
    assert_eq!(client.call(&["CONFIG", "SET", "save", "1 1"]), Value::ok());
    wait_until("writes resume", || client.run("SET saved 2") == Value::ok());
    assert_eq!(status(&mut client, "rdb_last_bgsave_status"), "ok");
    drop(server);
    assert_loads(&folder, &[], KEYS + 1);
}

#[test]
fn writes_go_on_after_a_failed_save_without_rules_or_if_so_configured() {
    let heedless = [WITH_RULE, &["--stop-writes-on-bgsave-error", "no"]].concat();
    for args in [&[], &heedless[..]] {
        let folder = Folder::new();
        let (_server, mut client) = overgrown(&folder, args);
        fail_a_snapshot(&mut client);
        assert_eq!(client.run("SET accepted 1"), Value::ok());
    }
}

#[test]
fn a_shutdown_whose_save_fails_does_not_exit() {
    let folder = Folder::new();
    let (mut server, mut client) = overgrown(&folder, WITH_RULE);
    assert_error(client.run("SHUTDOWN"), "ERR Errors trying to SHUTDOWN");
    let failures = |server: &Server| server.log().matches("too large").count();
    let before = failures(&server);
    server.signal(Signal::TERM);
    wait_until("the signal's save fails", || failures(&server) > before);
    assert_eq!(client.run("GET saved"), Value::bulk("1"));

    limit_files(&server, None);
    Stop::Command("SHUTDOWN").end(&mut server);
    assert_loads(&folder, &[], KEYS + 1);
}

#[test]
fn a_forced_shutdown_exits_though_its_save_fails() {
    let folder = Folder::new();
    let (mut server, _) = overgrown(&folder, WITH_RULE);
    Stop::Command("SHUTDOWN FORCE").end(&mut server);
    assert_loads(&folder, &[], 1);
}

/// A server whose log has no room for the INCR that the returned connection has sent.
fn stuck_on_a_write(folder: &Folder, args: &[&str]) -> (Server, Client) {
    let (server, mut writer) = folder.start(args);
    fill(&mut writer, "key", 0..KEYS, "");
    limit_files(&server, Some(length_of(&folder.incremental()) + 10));
    writer.send(&["INCR", "withheld"]);

    let mut other = server.client();
    wait_for_status(&mut other, "aof_last_write_status", "err");
    assert_error(other.run("SET refused 1"), "MISCONF");
    writer.stream().set_nonblocking(true).unwrap();
    let reply = writer.stream().peek(&mut [0]).map_err(|error| error.kind());
    assert_eq!(reply, Err(ErrorKind::WouldBlock), "the write was answered");
    writer.stream().set_nonblocking(false).unwrap();
    (server, writer)
}

#[test]
fn a_write_that_cannot_be_logged_is_answered_once_it_is() {
    for args in [LOGGED, &["--appendonly", "yes"]] {
        let folder = Folder::new();
        let (server, mut writer) = stuck_on_a_write(&folder, args);
        limit_files(&server, None);
        assert_eq!(writer.read(), Value::Int(1));
        wait_for_status(&mut writer, "aof_last_write_status", "ok");
        assert_eq!(writer.run("INCR withheld"), Value::Int(2));
        drop(server);

        let (_server, mut client) = folder.start(args);
        assert_eq!(client.run("GET withheld"), Value::bulk("2"));
        assert_eq!(client.run("DBSIZE"), Value::Int(KEYS as i64 + 1));
    }
}

#[test]
fn a_reply_over_tls_waits_for_the_log_too() {
    let secured = Secured::start(LOGGED);
    let mut writer = secured.client();
    let mut other = secured.client();
    fill(&mut writer, "key", 0..KEYS, "");
    limit_files(&secured.server, Some(ROOM));
    writer.send(&["INCR", "withheld"]);
    wait_for_status(&mut other, "aof_last_write_status", "err");
    writer.stream().set_nonblocking(true).unwrap();
    let reply = writer.try_read().map_err(|error| error.kind());
    assert_eq!(reply, Err(ErrorKind::WouldBlock), "the write was answered");
    writer.stream().set_nonblocking(false).unwrap();
    limit_files(&secured.server, None);
    assert_eq!(writer.read(), Value::Int(1));
}

#[test]
fn a_kill_while_the_log_is_stuck_loses_only_what_was_not_answered() {
    let folder = Folder::new();
    drop(stuck_on_a_write(&folder, LOGGED));
    assert_loads(&folder, LOGGED, KEYS);
}

#[test]
fn a_failed_rewrite_leaves_the_log_whole_and_in_use() {
    let folder = Folder::new();
    let (server, mut client) = folder.start(LOGGED);
    fill(&mut client, "key", 0..KEYS, "");
    run_all(&mut client, &["BGREWRITEAOF"]);
    finish_background_work(&mut client);

    limit_files(&server, Some(ROOM));
    run_all(
        &mut client,
        &["SET before 1", "BGREWRITEAOF", "SET during 1"],
    );
    wait_for_status(&mut client, "aof_last_bgrewrite_status", "err");
    run_all(&mut client, &["SET after 1"]);
    drop(server);
    assert_loads(&folder, LOGGED, KEYS + 3);
}

#[test]
fn while_the_aof_fails_blocking_reads_are_answered_and_writers_that_leave_are_let_go() {
    let folder = Folder::new();
    let (server, mut client) = folder.start(LOGGED);
    run_all(&mut client, &["XADD stream 1-1 a b"]);
    limit_files(&server, Some(ROOM));
    let mut writer = server.client();
    writer.send(&["SET", "large", &"x".repeat(ROOM)]);
    wait_for_status(&mut client, "aof_last_write_status", "err");
    assert!(
        client
            .run("XREAD BLOCK 100 STREAMS stream 0")
            .as_items()
            .is_some()
    );
    drop(writer);
    wait_until("the writer is gone", || {
        crate::server::info_number(&mut client, "connected_clients") == 1
    });
}

#[test]
fn a_replica_promoted_before_its_aof_is_rewritten_acknowledges_no_write_that_it_could_lose() {
    let primarys_folder = Folder::new();
    let folder = Folder::new();
    let (primary, mut writer) = primarys_folder.start(&["--repl-diskless-sync-delay", "0"]);
    fill(&mut writer, "key", 0..KEYS, "");
    let (replica, mut client) = folder.start(LOGGED);
    limit_files(&replica, Some(ROOM));
    run_all(
        &mut client,
        &[&format!("REPLICAOF 127.0.0.1 {}", primary.port())],
    );
    wait_until("it has synced", || {
        client
            .run("INFO replication")
            .info_field("master_link_status")
            == Some("up")
    });
    run_all(&mut client, &["REPLICAOF NO ONE"]);
    assert_error(client.run("SET early 1"), "MISCONF");

    limit_files(&replica, None);
    wait_until("writes begin", || client.run("SET late 1") == Value::ok());
    drop(replica);
    assert_loads(&folder, LOGGED, KEYS + 1);
}

#[test]
fn client_pause_is_answered_while_the_aof_fails() {
    let folder = Folder::new();
    let (server, _writer) = stuck_on_a_write(&folder, LOGGED);
    assert_eq!(server.client().run("CLIENT PAUSE 10 WRITE"), Value::ok());
}

#[test]
fn no_client_is_shown_a_write_that_the_aof_has_not_taken() {
    for args in [LOGGED, &["--appendonly", "yes"]] {
        let folder = Folder::new();
        let (server, mut writer) = stuck_on_a_write(&folder, args);
        let mut reader = server.client();
        for line in [
            "GET withheld",
            "MGET key:1 withheld",
            "EXISTS withheld",
            "KEYS w*",
            "DBSIZE",
        ] {
            assert_error(reader.run(line), "MISCONF");
        }
        let script = ["EVAL", "return redis.call('GET', 'withheld')", "0"];
        assert_error(reader.call(&script), "MISCONF");
        assert_eq!(reader.run("GET key:1"), Value::bulk("value"));

        limit_files(&server, None);
        assert_eq!(writer.read(), Value::Int(1));
        assert_eq!(reader.run("GET withheld"), Value::bulk("1"));
    }
}

#[test]
fn a_waiter_and_a_subscriber_learn_of_a_write_only_once_the_aof_has_taken_it() {
    let folder = Folder::new();
    let (server, mut writer) =
        folder.start(&[LOGGED, &["--notify-keyspace-events", "Kt"]].concat());
    fill(&mut writer, "key", 0..KEYS, "");
    let [mut waiter, mut subscriber, mut other] = [(); 3].map(|()| server.client());
    subscriber.run("SUBSCRIBE __keyspace@0__:stream");
    waiter.send(&crate::server::words("XREAD BLOCK 0 STREAMS stream $"));
    wait_until("it waits", || {
        crate::server::info_number(&mut other, "blocked_clients") == 1
    });
    limit_files(&server, Some(ROOM));
    writer.send(&crate::server::words("XADD stream 1-1 a b"));
    wait_for_status(&mut other, "aof_last_write_status", "err");
    wait_until("all three have output that is kept back", || {
        let list = other.run("CLIENT LIST");
        list.as_str().unwrap().matches(" events=rw ").count() == 3
    });
    limit_files(&server, None);
    assert!(waiter.read().as_items().is_some());
    assert_eq!(
        subscriber.read().as_items().unwrap()[2],
        Value::bulk("xadd")
    );
}
