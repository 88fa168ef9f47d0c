//! Promotions, demotions and handovers.

use std::io::BufReader;
use std::net::TcpListener;
use std::thread;

use rustix::process::Signal;
use support::{Launch, Value, wait_until};

use super::mock::{MockPrimary, file_with_key};
use super::{assert_fails, field, follow, replica_of, start, syncs, until_caught_up, until_field};
use crate::server::words;

#[test]
fn after_a_promotion_the_others_resume_from_the_new_primary() {
    let (primary, mut old) = start(&[]);
    let (promoted, mut new) = replica_of(&primary, &[]);
    let (_other, mut other) = replica_of(&primary, &[]);
    old.pipeline(&["SELECT 2", "SET before 1", "WAIT 2 0"].map(words));
    let mut waiter = primary.client();
    waiter.send(&["BLPOP", "jobs", "0"]);
    until_field(&mut old, "blocked_clients", "1");
    until_caught_up(&mut old, &mut new);

    assert_eq!(new.run("REPLICAOF NO ONE"), Value::ok());
    assert_eq!(new.run("SET after 2"), Value::ok());
    for client in [&mut old, &mut other] {
        follow(client, &promoted);
        until_caught_up(&mut new, client);
        assert_eq!(
            ["db0", "db2"].map(|db| field(client, db).starts_with("keys=1,")),
            [true; 2]
        );
    }
    assert_eq!(syncs(&mut new), [0, 2]);
    assert_fails(waiter.read(), "UNBLOCKED");
}

#[test]
fn failover_loses_no_acknowledged_write() {
    let (primary, mut operator) = start(&["--shards", "3", "--spread", "always"]);
    let (_heir, mut heir) = replica_of(&primary, &[]);
    until_field(&mut operator, "slave0", "online");
    let acknowledged: i64 = thread::scope(|scope| {
        let count = |mut client: support::Client| {
            move || std::iter::from_fn(|| client.run("INCR n").as_int()).count() as i64
        };
        let writers = [(); 4].map(|()| scope.spawn(count(primary.client())));
        until_field(&mut operator, "db0", "keys=1");
        assert_eq!(operator.run("FAILOVER"), Value::ok());
        writers
            .into_iter()
            .map(|writer| writer.join().unwrap())
            .sum()
    });
    until_field(&mut operator, "master_link_status", "up");
    assert_eq!(heir.run("INCR n").as_int(), Some(acknowledged + 1));
    assert_eq!(syncs(&mut heir), [0, 1]);
}

#[test]
fn a_handover_or_a_stop_that_waits_for_a_stalled_replica_can_be_given_up() {
    let (mut primary, mut client) = start(&["--shutdown-timeout", "1000"]);
    let (replica, mut reader) = replica_of(&primary, &[]);
    until_field(&mut client, "slave0", "online");
    replica.signal(Signal::STOP);
    client.run("SET key 1");
    assert_eq!(client.run("FAILOVER TIMEOUT 50"), Value::ok());
    assert_eq!(client.run("INCR key").as_int(), Some(2));
    let forced = format!("FAILOVER TO 127.0.0.1 {} TIMEOUT 1 FORCE", replica.port());
    assert_eq!(client.run(&forced), Value::ok());
    until_field(&mut client, "role", "slave");
    assert_eq!(client.run("FAILOVER ABORT"), Value::ok());
    assert_eq!(client.run("INCR key").as_int(), Some(3));

    replica.signal(Signal::CONT);
    reader.run("REPLICAOF NO ONE");
    follow(&mut reader, &primary);
    until_field(&mut client, "slave0", "online");
    replica.signal(Signal::STOP);
    client.run("INCR key");
    client.send(&["SHUTDOWN"]);
    let mut other = primary.client();
    support::wait_until("the stop is aborted", || {
        other.run("SHUTDOWN ABORT") == Value::ok()
    });
    assert_fails(client.read(), "ERR Errors trying to SHUTDOWN");
    client.send(&["SHUTDOWN"]);
    replica.signal(Signal::CONT);
    primary.wait_for_exit();
    assert_eq!(reader.run("GET key"), Value::bulk("4"));
}

#[test]
fn sentinels_transaction_changes_the_role_and_the_file() {
    let (primary, _) = start(&[]);
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("slaveof 127.0.0.1 {}\n", primary.port())).unwrap();
    let replica = Launch::shardine().file(file.path()).start().unwrap();
    let mut client = replica.client();
    for (target, role) in [
        ("NO ONE".to_owned(), "master"),
        (format!("127.0.0.1 {}", primary.port()), "slave"),
    ] {
        let lines = [
            "MULTI",
            &format!("SLAVEOF {target}"),
            "CONFIG REWRITE",
            "CLIENT KILL TYPE normal",
            "EXEC",
        ];
        assert!(
            !client.pipeline(&lines.map(words))[4]
                .as_items()
                .unwrap()
                .iter()
                .any(Value::is_error)
        );
        until_field(&mut client, "role", role);
        let names_primary = || {
            std::fs::read_to_string(&file)
                .unwrap()
                .contains(&format!("of 127.0.0.1 {}", primary.port()))
        };
        support::wait_until("the file is rewritten", || {
            names_primary() == (role == "slave")
        });
    }
}

#[test]
fn a_handover_waits_until_the_heir_has_the_last_byte_of_the_stream() {
    let (primary, mut writer) = start(&[
        "--repl-diskless-sync",
        "no",
        "--repl-ping-replica-period",
        "1000",
    ]);
    let heir = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut link = primary.client();
    link.run(&format!(
        "REPLCONF listening-port {}",
        heir.local_addr().unwrap().port()
    ));
    link.send(&["PSYNC", "?", "-1"]);
    until_field(&mut writer, "slave0", "online");
    writer.run("SET key value");
    let written = field(&mut writer, "master_repl_offset");
    assert_eq!(writer.run("FAILOVER"), Value::ok());
    wait_until("it asks how far the heir is", || {
        field(&mut writer, "master_repl_offset") != written
    });

    link.send(&["REPLCONF", "ACK", &written]);
    until_field(&mut writer, "slave0", &format!("offset={written},"));
    // The control thread answers the second only after it has acted on all that came before the first.
    (0..2).for_each(|_| _ = writer.run("SAVE"));
    assert_eq!(
        field(&mut writer, "master_failover_state"),
        "waiting-for-sync"
    );
    link.send(&["REPLCONF", "ACK", &field(&mut writer, "master_repl_offset")]);
    until_field(&mut writer, "role", "slave");
}

#[test]
fn a_lease_does_not_outlast_a_demotion_or_the_primarys_write() {
    let lease = |client: &mut support::Client, key: &str| {
        let reply = client.run(&format!("CACHE.GET {key} LEASE 50000"));
        let token = reply.as_items().unwrap()[2].as_str().unwrap();
        format!("CACHE.SET {key} {token} stale")
    };
    let (primary, mut writer) = start(&[]);
    let (replica, mut client) = replica_of(&primary, &["--replica-read-only", "no"]);
    let fill = lease(&mut client, "page");
    writer.pipeline(&["SET page new", "WAIT 1 0"].map(words));
    client.run(&fill);
    assert_eq!(client.run("GET page"), Value::bulk("new"));

    // The handover needs no full sync, which would end every lease anyway.
    let fill = lease(&mut writer, "other");
    assert_eq!(writer.run("FAILOVER"), Value::ok());
    until_field(&mut writer, "master_port", &replica.port().to_string());
    until_field(&mut writer, "master_link_status", "up");
    writer.run("REPLICAOF NO ONE");
    assert!(!writer.run(&fill).is_error());
    assert!(writer.run("GET other").is_null());
}

#[test]
fn a_replica_counts_its_attempts_and_its_time_without_a_primary() {
    let (primary, _operator) = start(&[]);
    let (_replica, mut replica) = replica_of(&primary, &[]);
    let attempts = |client: &mut support::Client| {
        ["master_current_sync_attempts", "master_total_sync_attempts"]
            .map(|name| field(client, name))
    };
    assert_eq!(attempts(&mut replica), ["1", "1"]);
    replica.run("CLIENT KILL TYPE master");
    until_field(&mut replica, "master_total_sync_attempts", "2");
    until_field(&mut replica, "master_link_status", "up");
    assert_eq!(attempts(&mut replica), ["1", "2"]);

    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = silent.local_addr().unwrap().port();
    assert_eq!(
        replica.run(&format!("REPLICAOF 127.0.0.1 {port}")),
        Value::ok()
    );
    wait_until("the break is counted", || {
        field(&mut replica, "total_disconnect_time_sec") != "0"
    });
    follow(&mut replica, &primary);
    until_field(&mut replica, "master_link_status", "up");
    assert_ne!(field(&mut replica, "total_disconnect_time_sec"), "0");
}

#[test]
fn an_old_primary_is_never_told_the_offset_of_the_new_one() {
    let (primary, mut writer) = start(&[]);
    let (_other, _) = replica_of(&primary, &[]);
    writer.run(&format!("SET far {}", "x".repeat(1000)));
    let file = file_with_key("old");
    let (_replica, mut replica) = start(&["--appendonly", "yes"]);
    for _ in 0..5 {
        let old = MockPrimary::for_replica(&mut replica);
        let mut link = BufReader::new(old.send_file(&file, file.len()));
        until_field(&mut replica, "master_link_status", "up");
        follow(&mut replica, &primary);
        let requests = std::iter::from_fn(|| Value::read_from(&mut link).ok());
        let offsets = requests.filter_map(|request| Some(request.as_items()?.get(2)?.clone()));
        let mut offsets: Vec<_> = offsets.collect();
        offsets.dedup();
        assert_eq!(offsets, [Value::bulk("100")]);
        until_caught_up(&mut writer, &mut replica);
    }
}
