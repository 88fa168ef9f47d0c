//! What a Redis or Valkey replica is sent, and when it is dropped instead.

use std::thread;

use support::Value;

use super::mock::{MockReplica, REDIS_7, REDIS_8, VALKEY_9};
use super::{field, replica_of, start, until_logged};
use crate::server::words;

#[test]
fn a_replica_that_would_skip_a_command_is_dropped_before_wait_counts_it() {
    for (greeting, command, name) in [
        (REDIS_8, "BF.ADD unfit order", "BF.LOADCHUNK"),
        (VALKEY_9, "CF.RESERVE unfit 10", "CF.RESERVE"),
        (VALKEY_9, "XCFGSET unfit IDMP-MAXSIZE 5", "XCFGSET"),
        (REDIS_8, "SADDEX unfit EX 100 MEMBERS 1 m", "SPEXPIREAT"),
        (REDIS_7, "HSETEX unfit EX 100 FIELDS 1 f v", "HPEXPIREAT"),
    ] {
        let (primary, mut writer) = start(&[]);
        if name == "XCFGSET" {
            writer.run("XADD unfit * a b");
        }
        let mut replica = MockReplica::attach(&primary, greeting);
        let place = ["master_replid", "master_repl_offset"].map(|name| field(&mut writer, name));
        let lines = ["MULTI", "SET order paid", command, "EXEC", "WAIT 1 1"];
        assert_eq!(
            writer.pipeline(&lines.map(words))[4],
            Value::Int(0),
            "{command}"
        );
        let sent = replica.link.read_until_closed();
        assert!(!String::from_utf8_lossy(&sent).contains("order"));
        until_logged(
            &primary,
            &format!("not known to run '{name}' on the key 'unfit'"),
        );

        // Nor may it fetch the command from the backlog.
        let from = format!("{} {}", place[0], place[1].parse::<u64>().unwrap() + 1);
        let _link = MockReplica::greet(&primary, greeting, &from);
        until_logged(&primary, "needs a full sync: it is not known to run");
    }
}

#[test]
fn an_operator_can_vouch_for_a_replica() {
    let (primary, mut writer) = start(&["--repl-assume-modules", "bf"]);
    writer.run("CONFIG SET repl-assume-redis-version 7.4");
    let mut replica = MockReplica::attach(&primary, REDIS_7);
    let lines = [
        "CF.ADD seen order",
        "HSETEX h EX 100 FIELDS 1 f v",
        "SET end 1",
        "WAIT 1 0",
    ];
    assert_eq!(writer.pipeline(&lines.map(words))[3], Value::Int(1));
    assert_eq!(replica.commands()[0], "CF.ADD seen order");
}

#[test]
fn valkey_gets_the_entry_of_an_idempotent_xadd_and_nothing_that_it_lacks() {
    let (primary, mut writer) = start(&[]);
    let mut replica = MockReplica::attach(&primary, VALKEY_9);
    let id = writer.run("XADD s IDMP producer one * a b");
    writer.run("SET end 1");
    let commands = replica.commands();
    assert_eq!(commands[1], format!("XADD s {} a b", id.as_str().unwrap()));
    assert!(commands[2].starts_with("PING -"), "{commands:?}");
}

#[test]
fn the_cache_commands_reach_any_replica_as_plain_ones_and_leases_do_not() {
    let (primary, mut writer) = start(&[]);
    let mut replica = MockReplica::attach(&primary, REDIS_7);
    let lease = writer.run("CACHE.GET page");
    let token = lease
        .as_items()
        .unwrap()
        .iter()
        .filter_map(Value::as_str)
        .next_back()
        .unwrap();
    assert!(
        !writer
            .run(&format!("CACHE.SET page {token} html EX 100"))
            .is_error()
    );
    let lines = [
        "CACHE.GET other",
        "CL.THROTTLE user 5 10 60",
        "CACHE.FORECAST",
        "CACHE.GROUPS",
        "SET end 1",
    ];
    assert!(
        !writer
            .pipeline(&lines.map(words))
            .iter()
            .any(Value::is_error)
    );
    let commands = replica.commands();
    let starts: Vec<_> = commands.iter().map(|line| &line[..8]).collect();
    assert_eq!(starts, ["SET page", "SET user"]);
}

#[test]
fn our_own_replica_gets_filters() {
    let (primary, mut writer) = start(&[]);
    writer.run("BF.ADD early item");
    let (_replica, mut reader) = replica_of(&primary, &[]);
    writer.pipeline(&["BF.ADD late item", "WAIT 1 0"].map(words));
    assert_eq!(reader.run("EXISTS early late"), Value::Int(2));
}

#[test]
fn a_streamed_snapshot_gives_its_true_version() {
    for (command, header) in [
        ("SET k v", "REDIS0011"),
        ("HSETEX h EX 100 FIELDS 1 f v", "REDIS0012"),
        ("XADD s IDMP producer one * a b", "REDIS0013"),
    ] {
        let (primary, mut writer) = start(&[]);
        writer.run(command);
        let replica = MockReplica::attach(&primary, REDIS_8);
        assert_eq!(&replica.snapshot[..9], header.as_bytes());
        assert!(!primary.log().contains("Redis 7.2 or later"));
    }
}

#[test]
fn the_log_warns_of_a_replica_that_may_be_too_old() {
    for (greeting, sign) in [
        ("capa eof", "is older than Redis 4.0"),
        (REDIS_7, "older than Redis 8.0"),
    ] {
        let (primary, _) = start(&[]);
        let _link = MockReplica::greet(&primary, greeting, "? -1");
        until_logged(&primary, &format!("{sign}. Only Redis 7.2 or later"));
    }
}

#[test]
fn a_redis_that_may_be_too_old_does_not_give_up_our_data_for_a_snapshot() {
    let (primary, mut writer) = start(&[]);
    let _first = MockReplica::attach(&primary, REDIS_7);
    writer.run("HSETEX timed EX 9000 FIELDS 1 f v");
    let from = format!("{} 1", field(&mut writer, "master_replid"));
    let answer = MockReplica::greet(&primary, REDIS_7, &from).read_until_closed();
    assert_eq!(answer.trim_ascii(), b"");
    until_logged(
        &primary,
        "at the key 'timed', it is not known to hold deadlines of hash fields",
    );

    writer.run("CONFIG SET repl-assume-redis-version 7.4");
    let mut link = MockReplica::greet(&primary, REDIS_7, &from);
    assert!(link.read().as_str().unwrap().starts_with("CONTINUE"));
}

#[test]
fn data_that_comes_and_goes_never_arrives_under_too_low_a_version() {
    let (primary, mut writer) = start(&["--rdbcompression", "no"]);
    let fetch = || {
        let bytes = MockReplica::greet(&primary, "capa eof rdb-only 1", "? -1").read_until_closed();
        String::from_utf8_lossy(&bytes).into_owned()
    };
    thread::scope(|scope| {
        let fetcher = scope.spawn(|| {
            let holding = std::iter::repeat_with(fetch).filter(|file| file.contains("fleeting"));
            holding
                .take(20)
                .for_each(|file| assert!(file.contains("REDIS0012")));
        });
        while !fetcher.is_finished() {
            writer.run("HSETEX fleeting EX 100 FIELDS 1 f v");
            writer.run("DEL fleeting");
        }
    });
}
