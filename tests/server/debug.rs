//! The hooks that people's own test suites use.

use std::thread;

use support::{Launch, Server, Value, wait_until};

use crate::server::{assert_error, fill, info_number};

fn start(args: &[&str]) -> Server {
    Server::start(&[&["--enable-debug-command", "yes"], args].concat())
}

#[test]
fn a_reload_under_writes_loses_none() {
    let server = start(&["--appendonly", "yes", "--spread", "always"]);
    let mut client = server.client();
    let mut writer = server.client();
    let counted = thread::scope(|scope| {
        let writes = scope.spawn(|| (0..2000).map(|_| writer.run("INCR count")).last());
        while !writes.is_finished() {
            assert_eq!(client.run("DEBUG RELOAD"), Value::ok());
            assert_eq!(client.run("DEBUG LOADAOF"), Value::ok());
        }
        writes.join().unwrap()
    });
    assert_eq!(counted, Some(Value::Int(2000)));
}

#[test]
fn a_reload_without_a_save_goes_back_to_the_file_or_changes_nothing() {
    let server = start(&["--save", ""]);
    let mut client = server.client();
    client.run("SET key saved");
    for line in ["DEBUG RELOAD NOSAVE", "DEBUG LOADAOF"] {
        assert_error(client.run(line), "ERR Error trying to load");
    }
    client.run("SAVE");
    let digest = client.run("DEBUG DIGEST");
    client.run("SET key later");
    assert_ne!(client.run("DEBUG DIGEST"), digest);
    assert_eq!(client.run("DEBUG RELOAD NOSAVE"), Value::ok());
    assert_eq!(client.run("GET key"), Value::bulk("saved"));
    assert_eq!(client.run("DEBUG DIGEST"), digest);
}

#[test]
fn without_active_expiry_a_key_stays_until_it_is_met() {
    let server = start(&[]);
    let mut client = server.client();
    assert_eq!(client.run("DEBUG SET-ACTIVE-EXPIRE 0"), Value::ok());
    fill(&mut client, "key", 0..3, "PX 1");
    assert!(client.run("BLPOP nothing 0.2").is_null());
    assert_eq!(client.run("DBSIZE"), Value::Int(3));
    assert!(client.run("GET key:0").is_null());
    assert_eq!(client.run("DBSIZE"), Value::Int(2));
    client.run("DEBUG SET-ACTIVE-EXPIRE 1");
    wait_until("the rest go", || client.run("DBSIZE") == Value::Int(0));
}

#[test]
fn the_delays_hold_a_save_and_a_load_until_they_are_ended() {
    const AN_HOUR: &str = "2000000000";
    let server = Server::start(&["--save", ""]);
    let mut client = server.client();
    fill(&mut client, "key", 0..10, "");
    client.run("SAVE");
    client.call(&["CONFIG", "SET", "rdb-key-save-delay", AN_HOUR]);
    client.run("BGSAVE");
    assert!(client.run("BLPOP nothing 0.1").is_null());
    assert_eq!(info_number(&mut client, "rdb_bgsave_in_progress"), 1);
    client.send(&["SHUTDOWN", "NOSAVE"]);
    client.read_until_closed();

    let launch = Launch::shardine().dir(server.dir());
    let slow = launch
        .args(&["--key-load-delay", AN_HOUR, "--save", ""])
        .start()
        .unwrap();
    let mut client = slow.client();
    assert_error(client.run("DBSIZE"), "LOADING");
    assert_eq!(client.run("CONFIG SET key-load-delay 0"), Value::ok());
    assert_eq!(
        client.call_once_loaded(&["DBSIZE"]).unwrap(),
        Value::Int(10)
    );
}
