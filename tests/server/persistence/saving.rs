//! SAVE, BGSAVE and `save` rules, and what a start makes of their file.

use support::{Client, Value, poll, wait_until};

use super::contents::{Contents, write_every_type};
use super::folder::{Folder, length_of};
use super::{
    LOGGED, WITH_RULE, finish_background_work, run_all, server_seconds, status, wait_for_status,
};
use crate::server::{assert_error, fill, words};

/// Enough that a snapshot usually outlasts the next few commands of its pipeline.
const MANY: usize = 100_000;

fn last_save(client: &mut Client) -> i64 {
    client.run("LASTSAVE").as_int().unwrap()
}

#[test]
fn a_saved_file_loads_into_any_number_of_shards() {
    for (command, reply) in [("SAVE", "OK"), ("BGSAVE", "Background saving started")] {
        let folder = Folder::new();
        let (server, mut client) = folder.start(&[]);
        write_every_type(&mut client, 700);
        run_all(&mut client, &["SELECT 2"]);
        write_every_type(&mut client, 3);
        let saved = Contents::of(&mut client);
        assert_eq!(client.run(command), Value::simple(reply));
        finish_background_work(&mut client);
        run_all(&mut client, &["SET unsaved value"]);
        drop(server);

        assert!(folder.files().into_keys().eq([folder.rdb()]));
        for shards in ["1", "2", "64"] {
            let (_server, mut client) = folder.start(&["--shards", shards]);
            Contents::of(&mut client).assert_same_as(&saved);
            assert_eq!(status(&mut client, "rdb_last_load_keys_loaded"), "719");
            assert_eq!(status(&mut client, "rdb_changes_since_last_save"), "0");
        }
    }
}

#[test]
fn a_save_moves_lastsave_and_leaves_only_later_changes_counted() {
    let folder = Folder::new();
    let (_server, mut client) = folder.start(&[]);
    let started = last_save(&mut client);
    assert!((server_seconds(&mut client) - started).abs() < 30);
    run_all(
        &mut client,
        &["SET a 1", "MSET b 2 c 3", "GET a", "DEL missing"],
    );
    assert_eq!(status(&mut client, "rdb_changes_since_last_save"), "3");

    wait_until("the next second", || server_seconds(&mut client) > started);
    run_all(&mut client, &["BGSAVE", "SET d 4"]);
    finish_background_work(&mut client);
    let saved = last_save(&mut client);
    assert!(saved > started);
    assert_eq!(status(&mut client, "rdb_last_save_time"), saved.to_string());
    assert_eq!(status(&mut client, "rdb_changes_since_last_save"), "1");
    assert_eq!(status(&mut client, "rdb_saves"), "1");
}

/// The replies to commands that follow `job` while it runs, with all background work then finished.
/// The job is run again if it ends too soon.
fn during(client: &mut Client, job: &str, running: &str, lines: &[&str]) -> Vec<Value> {
    let lines = [&[job, "INFO persistence"], lines, &["INFO persistence"]].concat();
    let commands: Vec<_> = lines.into_iter().map(words).collect();
    let attempt = || {
        let replies = client.pipeline(&commands);
        finish_background_work(client);
        let [_, before, between @ .., after] = &replies[..] else {
            unreachable!("each command has a reply");
        };
        let same = |field| before.info_number(field) == after.info_number(field);
        let is_same_job = [running, "rdb_saves", "aof_rewrites"].into_iter().all(same);
        (is_same_job && after.info_number(running) == Some(1)).then(|| between.to_vec())
    };
    poll(attempt).expect("the job should outlast a few commands")
}

#[test]
fn one_snapshot_runs_at_a_time_and_a_rewrite_waits_for_it() {
    let folder = Folder::new();
    let (_server, mut client) = folder.start(&["--appendonly", "yes"]);
    fill(&mut client, "key", 0..MANY, "");
    let mut during_save = |lines| during(&mut client, "BGSAVE", "rdb_bgsave_in_progress", lines);
    for reply in during_save(&["BGSAVE", "BGSAVE SCHEDULE", "SAVE"]) {
        assert_eq!(
            reply,
            Value::error("ERR Background save already in progress")
        );
    }
    let scheduled = Value::simple("Background append only file rewriting scheduled");
    assert_eq!(during_save(&["BGREWRITEAOF"]), [scheduled]);
    assert!(length_of(&folder.aof_files()[0]) > MANY);
}

#[test]
fn bgsave_during_a_rewrite_is_refused_unless_it_is_scheduled() {
    let folder = Folder::new();
    let (_server, mut client) = folder.start(LOGGED);
    fill(&mut client, "key", 0..MANY, "");
    let lines = ["BGREWRITEAOF", "BGSAVE", "BGSAVE SCHEDULE"];
    let replies = during(
        &mut client,
        "BGREWRITEAOF",
        "aof_rewrite_in_progress",
        &lines,
    );
    let [again, refused, scheduled] = replies.try_into().unwrap();
    assert_error(
        again,
        "ERR Background append only file rewriting already in progress",
    );
    assert_error(refused, "ERR Another child process is active");
    assert_eq!(scheduled, Value::simple("Background saving scheduled"));
    wait_until("the file appears", || folder.rdb().exists());
}

#[test]
fn a_transaction_is_never_half_saved() {
    let folder = Folder::new();
    let (server, mut client) = folder.start(&[]);
    assert_error(client.run("BGSAVE SOON"), "ERR syntax error");
    run_all(&mut client, &["MULTI"]);
    assert_error(
        client.run("SAVE"),
        "ERR Command not allowed inside a transaction",
    );
    let replies = run_all(
        &mut client,
        &["DISCARD", "MULTI", "SET a 1", "BGSAVE", "SET b 2", "EXEC"],
    );
    assert_eq!(
        replies[5].as_items().unwrap()[1],
        Value::simple("Background saving scheduled")
    );
    wait_until("the file appears", || folder.rdb().exists());
    finish_background_work(&mut client);
    drop(server);
    let (_server, mut client) = folder.start(&[]);
    assert_eq!(client.run("MGET a b"), Value::bulks(&["1", "2"]));
}

#[test]
fn a_rule_saves_once_its_time_and_its_changes_are_both_reached() {
    let folder = Folder::new();
    let (server, mut client) = folder.start(&["--save", "3600 1 1 3"]);
    let started = last_save(&mut client);
    run_all(&mut client, &["SET a 1", "SET b 2"]);
    wait_until("the rule's time is past", || {
        server_seconds(&mut client) > started + 2
    });
    assert!(!folder.rdb().exists());
    run_all(&mut client, &["SET c 3"]);
    wait_for_status(&mut client, "rdb_changes_since_last_save", "0");
    drop(server);
    let (_server, mut client) = folder.start(&[]);
    assert_eq!(client.run("DBSIZE"), Value::Int(3));
}

#[test]
fn flushall_empties_the_file_only_where_there_are_rules() {
    let cases = [
        (WITH_RULE, "FLUSHALL", 0),
        (WITH_RULE, "FLUSHALL ASYNC", 0),
        (WITH_RULE, "FLUSHDB", 1),
        (&[], "FLUSHALL", 1),
    ];
    for (args, flush, kept) in cases {
        let folder = Folder::new();
        let (server, mut client) = folder.start(args);
        run_all(&mut client, &["SET a 1", "SAVE", flush]);
        drop(server);
        let (_server, mut client) = folder.start(&[]);
        assert_eq!(client.run("DBSIZE"), Value::Int(kept), "{args:?} {flush}");
    }
}

#[test]
fn a_snapshot_that_flushall_interrupts_does_not_bring_the_keys_back() {
    let folder = Folder::new();
    let (server, mut client) = folder.start(WITH_RULE);
    fill(&mut client, "key", 0..MANY, "");
    run_all(&mut client, &["BGSAVE", "FLUSHALL"]);
    finish_background_work(&mut client);
    drop(server);
    let (_server, mut client) = folder.start(&[]);
    assert_eq!(client.run("DBSIZE"), Value::Int(0));
}

#[test]
fn a_cancelled_save_leaves_the_old_file_and_is_no_failure() {
    let folder = Folder::new();
    let (server, mut client) = folder.start(&[]);
    let idle = "ERR Background saving is currently not in progress";
    assert_error(client.run("BGSAVE CANCEL"), idle);
    fill(&mut client, "key", 0..MANY, "");
    // A save that ends before it can be cancelled is tried again.
    let mut saved = Value::NullBulk;
    wait_until("a save is cancelled", || {
        let lines = ["INCR attempt", "GET attempt", "BGSAVE", "BGSAVE CANCEL"];
        let replies = client.pipeline(&lines.map(words));
        let is_cancelled = replies[3] == Value::simple("Background saving cancelled");
        if !is_cancelled {
            saved = replies[1].clone();
        }
        is_cancelled
    });
    assert_eq!(status(&mut client, "rdb_bgsave_in_progress"), "0");
    assert_eq!(status(&mut client, "rdb_last_bgsave_status"), "ok");
    drop(server);
    assert_eq!(folder.start(&[]).1.run("GET attempt"), saved);
}

#[test]
fn deadlines_run_on_while_the_server_is_down() {
    for args in [&[], LOGGED] {
        let folder = Folder::new();
        let (server, mut client) = folder.start(args);
        let deadlines = ["PEXPIRETIME long", "HPEXPIRETIME hash FIELDS 2 long plain"];
        run_all(
            &mut client,
            &[
                "SET long value EX 1000",
                "HSET hash long 1 short 2 plain 3",
                "HEXPIRE hash 1000 FIELDS 1 long",
                "HPEXPIRE hash 200 FIELDS 1 short",
                "SET short value PX 200",
                "SAVE",
            ],
        );
        let expected = run_all(&mut client, &deadlines);
        let saved = std::time::Instant::now();
        drop(server);
        wait_until("the short deadlines pass", || {
            saved.elapsed().as_millis() > 200
        });

        let (_server, mut client) = folder.start(args);
        assert_eq!(run_all(&mut client, &deadlines), expected);
        assert_eq!(client.run("EXISTS short"), Value::Int(0));
        assert_eq!(client.run("HEXISTS hash short"), Value::Int(0));
    }
}

#[test]
fn idle_times_are_kept() {
    let folder = Folder::new();
    let (server, mut client) = folder.start(&[]);
    let payload = run_all(&mut client, &["SET fresh value", "DUMP fresh"]).remove(1);
    let restore: [&[u8]; _] = [
        b"RESTORE",
        b"stale",
        b"0",
        payload.as_bytes().unwrap(),
        b"IDLETIME",
        b"5000",
    ];
    assert_eq!(client.call(&restore), Value::ok());
    run_all(&mut client, &["SAVE"]);
    drop(server);

    let (_server, mut client) = folder.start(&[]);
    let mut idle = |key| client.call(&["OBJECT", "IDLETIME", key]).as_int().unwrap();
    assert!((4990..5100).contains(&idle("stale")));
    assert!((0..100).contains(&idle("fresh")));
}

#[test]
fn dbfilename_names_the_file() {
    let folder = Folder::new();
    let named = ["--dbfilename", "other.rdb"];
    let (server, mut client) = folder.start(&named);
    run_all(&mut client, &["SET a 1", "SAVE"]);
    drop(server);
    assert!(folder.files().into_keys().eq([folder.path("other.rdb")]));
    for (args, keys) in [(&named[..], 1), (&[], 0)] {
        let (_server, mut client) = folder.start(args);
        assert_eq!(client.run("DBSIZE"), Value::Int(keys));
    }
}

#[test]
fn clients_are_told_to_wait_and_never_see_a_part_of_the_data() {
    let folder = Folder::new();
    let (server, mut client) = folder.start(&[]);
    fill(&mut client, "key", 0..3 * MANY, "");
    run_all(&mut client, &["SAVE"]);
    drop(server);

    // A start may be over before the first request comes.
    wait_until("a start is seen loading", || {
        let server = folder.launch(&[]).start().unwrap();
        let mut client = server.client();
        let [write, info] = client
            .pipeline(&["SET key:0 early", "INFO persistence"].map(words))
            .try_into()
            .unwrap();
        let count = client.call_once_loaded(&["DBSIZE"]).unwrap();
        assert_eq!(count, Value::Int(3 * MANY as i64));
        assert_eq!(status(&mut client, "loading"), "0");
        let was_loading = info.info_number("loading") == Some(1);
        if was_loading {
            assert_error(write, "LOADING");
            assert_eq!(client.run("GET key:0"), Value::bulk("value"));
        }
        was_loading
    });
}

#[test]
fn a_second_server_cannot_use_the_same_files() {
    for args in [WITH_RULE, LOGGED] {
        let folder = Folder::new();
        let (server, mut client) = folder.start(args);
        run_all(&mut client, &["SET a 1", "SAVE"]);
        let log = folder.refusal(args);
        assert!(log.contains("another"), "{log}");
        run_all(&mut client, &["SET b 2", "SAVE"]);
        drop(server);
        let (_server, mut client) = folder.start(args);
        assert_eq!(client.run("DBSIZE"), Value::Int(2));
    }
}
