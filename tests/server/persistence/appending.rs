//! The AOF: switching it on and off, rewriting it, waiting for it, and the files it starts from.

use std::fs;

use support::{Value, encode_command, wait_until};

use super::contents::{Contents, write_every_type};
use super::folder::{Folder, length_of, name_of};
use super::ledger::Ledger;
use super::{LOGGED, finish_background_work, run_all, status, wait_for_status};
use crate::server::{assert_error, fill, words};

fn acknowledgements(local: i64) -> Value {
    Value::Array(vec![Value::Int(local), Value::Int(0)])
}

#[test]
fn every_type_comes_back_from_the_log_and_from_its_rewrite() {
    let folder = Folder::new();
    let (server, mut client) = folder.start(LOGGED);
    write_every_type(&mut client, 700);
    run_all(&mut client, &["SELECT 2"]);
    write_every_type(&mut client, 3);
    let logged = Contents::of(&mut client);
    drop(server);

    let (server, mut client) = folder.start(LOGGED);
    Contents::of(&mut client).assert_same_as(&logged);
    run_all(
        &mut client,
        &[
            "SELECT 2",
            "RPUSH list before",
            "BGREWRITEAOF",
            "RPUSH list during",
        ],
    );
    finish_background_work(&mut client);
    run_all(&mut client, &["RPUSH list after"]);
    let rewritten = Contents::of(&mut client);
    drop(server);

    let (_server, mut client) = folder.start(LOGGED);
    Contents::of(&mut client).assert_same_as(&rewritten);
}

#[test]
fn a_rewrite_replaces_the_old_files_with_a_base_and_an_empty_increment() {
    let folder = Folder::new();
    let (_server, mut client) = folder.start(LOGGED);
    run_all(&mut client, &["INCR counter"; 2000]);
    run_all(&mut client, &["BGREWRITEAOF"]);
    finish_background_work(&mut client);

    let files = folder.aof_files();
    let names: Vec<_> = files.iter().map(|file| name_of(file)).collect();
    assert_eq!(
        names,
        ["appendonly.aof.2.base.rdb", "appendonly.aof.2.incr.aof"]
    );
    wait_until("the old files are gone", || {
        folder
            .files()
            .keys()
            .all(|file| files.contains(file) || *file == folder.manifest())
    });
    let size: usize = files.iter().map(|file| length_of(file)).sum();
    assert!(size < 500, "{size}");
    assert_eq!(status(&mut client, "aof_current_size"), size.to_string());
}

#[test]
fn a_rewrite_starts_by_itself_only_past_the_least_size() {
    let folder = Folder::new();
    let (_server, mut client) =
        folder.start(&[LOGGED, &["--auto-aof-rewrite-min-size", "100kb"]].concat());
    let manifest = || fs::read(folder.manifest()).unwrap();
    let first = manifest();
    fill(&mut client, "key", 0..1000, "");
    assert_eq!(client.run("BLPOP nothing 0.3"), Value::NullArray);
    assert_eq!(manifest(), first);
    fill(&mut client, "key", 0..2000, "");
    wait_until("a rewrite begins", || manifest() != first);
}

#[test]
fn the_log_is_switched_on_and_off_under_load() {
    let folder = Folder::new();
    let (mut server, mut client) = folder.start(&["--appendfsync", "always"]);
    let mut ledger = Ledger::open(&mut client, 4);
    fill(&mut client, "key", 0..20_000, "");
    let switchings: [&[&str]; _] = [&["yes"], &["no", "yes"], &["no", "yes", "no", "yes"]];
    for settings in switchings {
        ledger.write_until_killed(server, |_, progress| {
            for setting in settings {
                progress.wait_for_more(50);
                run_all(&mut client, &[format!("CONFIG SET appendonly {setting}")]);
                let enabled = u8::from(*setting == "yes").to_string();
                assert_eq!(status(&mut client, "aof_enabled"), enabled);
            }
            finish_background_work(&mut client);
            progress.wait_for_more(50);
        });
        (server, client) = folder.start(LOGGED);
        ledger.audit(&mut client);
        assert_eq!(client.run("EXISTS key:0 key:19999"), Value::Int(2));
    }
}

#[test]
fn a_log_that_is_switched_off_keeps_what_came_before_and_nothing_after() {
    let folder = Folder::new();
    let (server, mut client) = folder.start(&["--appendonly", "yes"]);
    run_all(
        &mut client,
        &["SET before 1", "CONFIG SET appendonly no", "SET after 1"],
    );
    drop(server);
    let (_server, mut client) = folder.start(LOGGED);
    assert_eq!(client.run("KEYS *"), Value::bulks(&["before"]));
}

#[test]
fn waitaof_replies_once_the_write_is_synced() {
    for fsync in ["always", "everysec"] {
        let folder = Folder::new();
        let (_server, mut client) = folder.start(&["--appendonly", "yes", "--appendfsync", fsync]);
        let replies = run_all(&mut client, &["SET a 1", "WAITAOF 1 0 0", "WAITAOF 1 1 20"]);
        assert_eq!(replies[1..], [acknowledgements(1), acknowledgements(1)]);
    }
}

#[test]
fn waitaof_never_claims_a_sync_that_did_not_happen() {
    let folder = Folder::new();
    let (_server, mut client) = folder.start(&["--appendonly", "yes", "--appendfsync", "no"]);
    assert_eq!(
        run_all(&mut client, &["SET a 1", "WAITAOF 1 0 50"])[1],
        acknowledgements(0)
    );
    let replies = run_all(&mut client, &["MULTI", "SET a 2", "WAITAOF 1 0 0", "EXEC"]);
    assert_eq!(
        replies[3],
        Value::Array(vec![Value::ok(), acknowledgements(0)])
    );

    run_all(&mut client, &["CONFIG SET appendonly no"]);
    assert_error(
        client.run("WAITAOF 1 0 0"),
        "ERR WAITAOF cannot be used when numlocal is set",
    );
    assert_eq!(client.run("WAITAOF 0 0 0"), acknowledgements(0));
}

#[test]
fn a_folder_with_only_an_rdb_keeps_its_data_when_the_log_is_turned_on() {
    let folder = Folder::new();
    let (server, mut client) = folder.start(&[]);
    run_all(&mut client, &["SET saved 1", "SAVE"]);
    drop(server);
    let (server, mut client) = folder.start(LOGGED);
    run_all(&mut client, &["INCR saved"]);
    drop(server);

    // The log is now the newer, and does not need the RDB.
    let loaded = || {
        let (_server, mut client) = folder.start(LOGGED);
        client.run("GET saved")
    };
    assert_eq!(loaded(), Value::bulk("2"));
    fs::remove_file(folder.rdb()).unwrap();
    assert_eq!(loaded(), Value::bulk("2"));
}

#[test]
fn an_old_single_file_is_loaded_and_carried_on() {
    let folder = Folder::new();
    let (server, mut client) = folder.start(&[]);
    run_all(&mut client, &["SET count 10", "SAVE"]);
    drop(server);
    let preamble = fs::read(folder.rdb()).unwrap();

    for (mut file, count) in [(Vec::new(), 2), (preamble, 12)] {
        for line in [
            "SELECT 0",
            "INCR count",
            "MULTI",
            "INCR count",
            "RPUSH list a b",
            "EXEC",
        ] {
            encode_command(&mut file, &words(line));
        }
        let folder = Folder::new();
        fs::write(folder.path("appendonly.aof"), file).unwrap();
        for starts in 1..=2 {
            let (_server, mut client) = folder.start(LOGGED);
            assert_eq!(client.run("INCR count"), Value::Int(count + starts));
            assert_eq!(client.run("LRANGE list 0 -1"), Value::bulks(&["a", "b"]));
        }
    }
}

#[test]
fn an_aof_that_cannot_begin_stays_off() {
    let folder = Folder::new();
    std::fs::write(folder.path("appendonlydir"), "in the way").unwrap();
    let (_server, mut client) = folder.start(&[]);
    crate::server::assert_error(
        client.run("CONFIG SET appendonly yes"),
        "ERR CONFIG SET failed",
    );
    assert_eq!(
        client.run("CONFIG GET appendonly"),
        Value::bulks(&["appendonly", "no"])
    );
}

#[test]
fn a_new_increment_does_not_take_the_name_of_one_that_is_to_be_deleted() {
    let folder = Folder::new();
    drop(folder.start(super::LOGGED));
    let manifest = std::fs::read_to_string(folder.manifest()).unwrap();
    std::fs::write(folder.manifest(), manifest.replace("type i", "type h")).unwrap();
    for count in 1..=2 {
        let (_server, mut client) = folder.start(super::LOGGED);
        assert_eq!(client.run("INCR starts"), Value::Int(count));
    }
}

#[test]
fn an_rdb_saved_after_the_aof_was_turned_off_is_loaded_in_its_place() {
    let folder = Folder::new();
    let (server, mut client) = folder.start(LOGGED);
    run_all(
        &mut client,
        &[
            "SET key logged",
            "CONFIG SET appendonly no",
            "SET key saved",
            "SAVE",
        ],
    );
    drop(server);
    for (found, next) in [("saved", "SET key logged-again"), ("logged-again", "PING")] {
        let (_server, mut client) = folder.start(LOGGED);
        assert_eq!(
            run_all(&mut client, &["GET key", next])[0],
            Value::bulk(found)
        );
    }
}

#[test]
fn growth_from_before_a_restart_counts_towards_the_next_rewrite() {
    let folder = Folder::new();
    let (server, mut client) = folder.start(LOGGED);
    run_all(&mut client, &["INCR count"; 100]);
    drop(server);
    let eager = [LOGGED, &["--auto-aof-rewrite-min-size", "1kb"]].concat();
    let (_server, mut client) = folder.start(&eager);
    wait_for_status(&mut client, "aof_rewrites", "1");
}
