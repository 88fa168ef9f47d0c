//! What directives keep from clients: renamed commands, DEBUG, and databases.

use support::{Launch, Server, Value};
use tempfile::TempDir;

use crate::server::assert_error;

/// Starts a server with an AOF in `dir`. `''` stands for an empty word.
fn logged(dir: &TempDir, args: &str) -> Launch {
    let args: Vec<_> = args
        .split_whitespace()
        .map(|word| word.trim_matches('\''))
        .collect();
    Launch::shardine()
        .dir(dir.path())
        .args(&["--appendonly", "yes"])
        .args(&args)
}

#[test]
fn a_renamed_command_answers_only_to_its_new_name() {
    let dir = TempDir::new().unwrap();
    let renames = "--rename-command FLUSHALL '' --rename-command get G --rename-command eval '' \
                   --rename-command config a-very-long-1 --rename-command subscribe listen";
    let server = logged(&dir, renames).start().unwrap();
    let mut client = server.client();
    for gone in [
        "FLUSHALL",
        "GET key",
        "CONFIG GET port",
        "x key",
        "a-very-wrng-1 HELP",
    ] {
        assert_error(client.run(gone), "ERR unknown command");
    }
    assert_error(client.call(&[""]), "ERR unknown command");
    assert_eq!(client.run("SET key value"), Value::ok());
    assert_eq!(client.run("g key"), Value::bulk("value"));
    assert_eq!(
        client.run("A-VERY-LONG-1 GET hz"),
        Value::bulks(&["hz", "10"])
    );
    assert!(!client.run("a-very-long-1 HELP").is_error());
    assert_eq!(
        client.run("COMMAND LIST FILTERBY PATTERN flush*"),
        Value::bulks(&["flushdb"])
    );
    assert_eq!(
        client.run("LISTEN news").as_items().unwrap()[0],
        Value::bulk("subscribe")
    );
}

#[test]
fn the_aof_has_the_real_names() {
    let dir = TempDir::new().unwrap();
    let swapped = "--rename-command rpush x --rename-command lpush rpush --rename-command x lpush";
    let server = logged(&dir, swapped).start().unwrap();
    assert_eq!(server.client().run("RPUSH list c b a"), Value::Int(3));
    drop(server);
    for renames in ["", swapped, "--rename-command lpush ''"] {
        let server = logged(&dir, renames).start().unwrap();
        assert_eq!(
            server.client().run("LRANGE list 0 -1"),
            Value::bulks(&["a", "b", "c"])
        );
    }
}

#[test]
fn debug_is_off_and_files_stay_put_by_default() {
    let server = Server::start(&[]);
    let mut client = server.client();
    assert_error(client.run("DEBUG SLEEP 0"), "ERR DEBUG command not allowed");
    for change in [
        "enable-debug-command yes",
        "dir elsewhere",
        "dbfilename other",
        "logfile other",
        "pidfile other",
    ] {
        assert_error(
            client.run(&format!("CONFIG SET {change}")),
            "ERR CONFIG SET failed",
        );
    }
}

#[test]
fn debug_populates_durably_and_describes_values() {
    let dir = TempDir::new().unwrap();
    let launch = logged(&dir, "--enable-debug-command local --shards 3");
    let server = launch.start().unwrap();
    let mut client = server.client();
    for line in [
        "SET key:1 mine",
        "DEBUG POPULATE 100",
        "DEBUG POPULATE 1 k 9",
        "DEBUG SLEEP 0.001",
    ] {
        assert_eq!(client.run(line), Value::ok());
    }
    let described = format!("{:?}", client.run("DEBUG OBJECT k:0"));
    assert!(
        described.contains("encoding:embstr serializedlength:10 "),
        "{described}"
    );
    for line in [
        "OBJECT absent",
        "JMAP",
        "SLEEP -1",
        "SLEEP inf",
        "POPULATE -1",
        "POPULATE 1 k 99999999999",
    ] {
        assert_error(client.run(&format!("DEBUG {line}")), "ERR");
    }
    assert_error(client.run("DEBUG POPULATE 1000000000000000"), "OOM");
    drop(server);
    let server = launch.start().unwrap();
    let values = server.client().run("MGET key:1 key:99 k:0");
    assert_eq!(values, Value::bulks(&["mine", "value:99", "value:0\0\0"]));
}

#[test]
fn nothing_reaches_beyond_the_number_of_databases() {
    let dir = TempDir::new().unwrap();
    let server = logged(&dir, "--databases 4").start().unwrap();
    let mut client = server.client();
    assert_eq!(client.run("SET key value"), Value::ok());
    for line in [
        "SELECT 4",
        "MOVE key 4",
        "COPY key other DB 4",
        "SWAPDB 0 4",
    ] {
        assert_error(client.run(line), "ERR DB index is out of range");
    }
    for line in ["SELECT 3", "SET key value", "SAVE"] {
        assert_eq!(client.run(line), Value::ok());
    }
    drop(server);
    for args in ["--databases 3", "--databases 3 --appendonly no"] {
        let log = logged(&dir, args).refusal();
        assert!(
            log.contains("keys in database 3, but databases is 3"),
            "{log}"
        );
    }
}
