//! What INFO, MEMORY and CLIENT LIST say of a known state.

use rustix::process::Signal;
use support::{Client, Server, Value, poll};

use crate::server::{assert_serves, fill, info_number, spread_server};

fn titles(client: &mut Client, command: &str) -> Vec<String> {
    let info = client.run(command);
    let lines = info.as_str().unwrap().lines();
    lines
        .filter_map(|line| Some(line.strip_prefix("# ")?.to_owned()))
        .collect()
}

#[test]
fn info_gives_each_section_that_is_asked_for_once_and_in_order() {
    let server = Server::start(&[]);
    let client = &mut server.client();
    assert_eq!(
        titles(client, "INFO cpu junk SERVER cpu"),
        ["Server", "CPU"]
    );
    assert!(titles(client, "INFO junk").is_empty());
    assert_eq!(titles(client, "INFO cpu default"), titles(client, "INFO"));
    assert!(!titles(client, "INFO").contains(&"Commandstats".into()));
    assert!(titles(client, "INFO all").contains(&"Commandstats".into()));
    assert_eq!(
        titles(client, "INFO all"),
        titles(client, "INFO everything")
    );
}

#[test]
fn info_counts_watched_keys_and_clients_that_may_time_out() {
    let server = spread_server(5);
    let [mut client, mut watcher, mut patient, mut hasty] = [(); 4].map(|()| server.client());
    client.run("WATCH a b");
    watcher.run("WATCH b c");
    patient.send(&["BLPOP", "list", "0"]);
    hasty.send(&["BLPOP", "list", "1000"]);
    poll(|| (info_number(&mut client, "blocked_clients") == 2).then_some(())).unwrap();
    assert_eq!(info_number(&mut client, "total_watched_keys"), 3);
    assert_eq!(info_number(&mut client, "clients_in_timeout_table"), 1);
}

#[test]
fn info_shows_traffic_as_calls_and_as_rates() {
    let server = Server::start(&[]);
    let client = &mut server.client();
    for field in ["total_reads_processed", "total_writes_processed"] {
        let before = info_number(client, field);
        assert_serves(client);
        assert_eq!(info_number(client, field), before + 2, "{field}");
    }
    for field in ["instantaneous_input_kbps", "instantaneous_output_kbps"] {
        let is_moving = poll(|| (client.run("INFO").info_field(field)? != "0.00").then_some(()));
        assert!(is_moving.is_some(), "{field}");
    }
}

#[test]
fn memory_stats_divides_used_memory_between_data_and_overhead() {
    let server = spread_server(5);
    let client = &mut server.client();
    fill(client, "short", 0..100, "EX 1000");
    client.run("SELECT 3");
    client.run("SETRANGE long 1000000 x");
    let stats = client.run("MEMORY STATS");
    let figure = |name| stats.field(name).and_then(Value::as_int).unwrap();
    assert_eq!(figure("keys.count"), 101);
    assert!(figure("dataset.bytes") > 1_000_000);
    assert_eq!(
        figure("dataset.bytes") + figure("overhead.total"),
        figure("total.allocated")
    );
    assert_eq!(
        info_number(client, "used_memory_dataset") as i64,
        figure("dataset.bytes")
    );
    let wheel = |db| {
        stats
            .field(db)?
            .field("overhead.hashtable.expires")?
            .as_int()
    };
    assert!(wheel("db.0") > Some(0));
    assert_eq!((wheel("db.1"), wheel("db.3")), (None, Some(0)));
    assert!(info_number(client, "total_system_memory") > info_number(client, "used_memory_rss"));
}

#[test]
fn what_multi_has_queued_counts_as_the_clients_memory() {
    let server = Server::start(&[]);
    let [mut client, mut queuer] = [(); 2].map(|()| server.client());
    queuer.run("MULTI");
    queuer.run("SET key value");
    let list = client.run("CLIENT LIST");
    assert!(
        list.as_str()
            .unwrap()
            .contains(" multi-mem=11 rbs=0 rbp=0 obl=0 oll=0 omem=0 tot-mem=35 "),
        "{list:?}"
    );
    let own_request = "*1\r\n$4\r\nINFO\r\n".len() as u64;
    assert_eq!(
        info_number(&mut client, "mem_clients_normal"),
        own_request + 35
    );
    queuer.run("EXEC");
    assert_eq!(info_number(&mut client, "mem_clients_normal"), own_request);
}

#[test]
fn sighup_is_ignored() {
    let mut server = Server::start(&[]);
    server.signal(Signal::HUP);
    assert_serves(&mut server.client());
    server.signal(Signal::TERM);
    assert!(server.wait_for_exit().success());
}

#[test]
fn a_blocked_command_enters_the_slow_log_once_when_it_ends() {
    let server = spread_server(5);
    let [mut client, mut waiter] = [(); 2].map(|()| server.client());
    let entries = |client: &mut Client| {
        format!("{:?}", client.run("SLOWLOG GET -1"))
            .matches("BLPOP")
            .count()
    };
    client.run("CONFIG SET slowlog-log-slower-than 0");
    waiter.send(&["BLPOP", "list", "0"]);
    poll(|| (info_number(&mut client, "blocked_clients") == 1).then_some(())).unwrap();
    assert_eq!(entries(&mut client), 0);
    client.run("RPUSH list a b");
    waiter.read();
    assert_eq!(entries(&mut client), 1);
    waiter.run("BLPOP list 0");
    waiter.run("BLPOP list 0.001");
    assert_eq!(entries(&mut client), 3);
}

#[test]
fn info_counts_sizes_by_powers_of_two_when_keysizes_is_named() {
    let server = spread_server(3);
    let mut client = server.client();
    client.call(&["SET", "empty", ""]);
    let commands =
        "MSET a 12 b 123 c 1234; SETRANGE d 3000 x; XADD x * a b; SELECT 2; RPUSH l a b c d";
    commands.split(';').for_each(|line| _ = client.run(line));
    let expected = "# Keysizes\r\ndb0_distrib_strings_sizes:0=1,2=2,4=1,2K=1\r\ndb2_distrib_lists_items:4=1\r\n";
    assert_eq!(client.run("INFO keysizes").as_str(), Some(expected));
    assert!(
        !client
            .run("INFO all")
            .as_str()
            .unwrap()
            .contains("Keysizes")
    );
}
