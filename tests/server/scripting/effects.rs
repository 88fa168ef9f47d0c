//! What a script does to the data, as other clients and the files see it.

use std::thread;

use support::{Server, Value, aof_records, wait_until};

use super::{assert_fails, eval, library};
use crate::server::persistence::folder::Folder;
use crate::server::spread_server;

#[test]
fn transfers_between_undeclared_keys_are_atomic_across_shards() {
    let server = spread_server(5);
    let transfer = "redis.call('DECRBY', 'account:' .. ARGV[1], 7) redis.call('INCRBY', 'account:' .. ARGV[2], 7)";
    let mut audit = vec!["MGET".to_owned()];
    audit.extend((0..8).map(|account| format!("account:{account}")));
    thread::scope(|scope| {
        for seed in 0..4 {
            let mut client = server.client();
            let mut rng = fastrand::Rng::with_seed(seed);
            let audit = &audit;
            scope.spawn(move || {
                for _ in 0..500 {
                    let [from, to] = [(); 2].map(|()| rng.u8(..8).to_string());
                    assert!(client.call(&["EVAL", transfer, "0", &from, &to]).is_null());
                    let balances = client.call(audit);
                    let numbers = balances
                        .as_items()
                        .unwrap()
                        .iter()
                        .filter_map(Value::as_str);
                    assert_eq!(
                        numbers
                            .map(|text| text.parse::<i64>().unwrap())
                            .sum::<i64>(),
                        0
                    );
                }
            });
        }
    });
}

#[test]
fn a_waiter_is_served_after_the_whole_script() {
    let server = spread_server(3);
    let mut waiter = server.client();
    let mut client = server.client();
    waiter.send(&["BLPOP", "jobs", "0"]);
    wait_until("it waits", || {
        client.run("INFO").info_number("blocked_clients") == Some(1)
    });
    let script =
        "redis.call('LPUSH', 'jobs', 'first') return redis.call('LPUSH', 'jobs', 'second')";
    assert_eq!(eval(&mut client, script).as_int(), Some(2));
    assert_eq!(waiter.read(), Value::bulks(&["jobs", "second"]));
}

#[test]
fn effects_are_logged_as_one_unit_even_if_the_script_fails() {
    let server = Server::start(&["--appendonly", "yes", "--shards", "3"]);
    let script = "redis.call('SADD', 's', 'm') redis.call('SPOP', 's')
        redis.set_repl(redis.REPL_NONE) redis.call('SET', 'unlogged', 1) redis.set_repl(redis.REPL_ALL)
        redis.call('SELECT', 2) redis.call('INCR', 'n') error('late')";
    let mut client = server.client();
    assert_fails(eval(&mut client, script), "late");
    assert_eq!(client.run("GET unlogged"), Value::bulk("1"));
    let lines: Vec<_> = aof_records(&server)
        .iter()
        .map(|words| String::from_utf8(words.join(&b' ')).unwrap())
        .collect();
    assert_eq!(
        lines,
        [
            "SELECT 0", "MULTI", "SADD s m", "SREM s m", "SELECT 2", "INCR n", "EXEC"
        ]
    );
}

#[test]
fn libraries_survive_a_restart_from_either_file() {
    for (appendonly, last) in [("no", "SAVE"), ("yes", "PING")] {
        let folder = Folder::new();
        let args = ["--appendonly", appendonly];
        let (server, mut client) = folder.start(&args);
        for name in ["restored", "deleted", "replaced"] {
            client.call(&["FUNCTION", "LOAD", &library(name, "return 1")]);
        }
        let dump = client.run("FUNCTION DUMP");
        client.run("FUNCTION FLUSH");
        assert_eq!(
            client.call(&[b"FUNCTION", &b"RESTORE"[..], dump.as_bytes().unwrap()]),
            Value::ok()
        );
        client.run("FUNCTION DELETE deleted");
        client.call(&[
            "FUNCTION",
            "LOAD",
            "REPLACE",
            &library("replaced", "return 2"),
        ]);
        assert_fails(
            client.call(&["FUNCTION", "LOAD", "REPLACE", &library("replaced", "+")]),
            "compiling",
        );
        client.run(last);
        drop(server);

        let (_server, mut client) = folder.start(&args);
        assert_eq!(client.run("FCALL restored 0").as_int(), Some(1));
        assert_eq!(client.run("FCALL replaced 0").as_int(), Some(2));
        assert_fails(client.run("FCALL deleted 0"), "Function not found");
    }
}

#[test]
fn memory_refuses_a_script_only_before_its_first_write() {
    let server = Server::start(&["--maxmemory", "1"]);
    let mut client = server.client();
    assert_fails(eval(&mut client, "redis.call('SET', 'a', 1)"), "OOM");
    assert_fails(eval(&mut client, "#!lua\nreturn 1"), "OOM");
    assert_eq!(
        eval(
            &mut client,
            "#!lua flags=allow-oom\nreturn redis.call('SET', 'a', 1)"
        ),
        Value::ok()
    );
    assert_eq!(
        eval(
            &mut client,
            "redis.call('DEL', 'a') return redis.call('SET', 'b', 1)"
        ),
        Value::ok()
    );
}

#[test]
fn a_script_has_the_rights_of_the_user_who_sent_it() {
    let server = Server::start(&[]);
    let mut client = server.client();
    client.run("ACL SETUSER narrow on nopass +@all ~own:*");
    let read = vec!["EVAL", "return redis.call('GET', 'secret')", "0"];
    let replies = client.pipeline(&[
        vec!["AUTH", "narrow", "any"],
        read.clone(),
        vec!["AUTH", "default", "any"],
        read,
    ]);
    assert_fails(replies[1].clone(), "ACL failure in script");
    assert!(replies[3].is_null());
}

#[test]
fn keys_that_a_script_reads_are_tracked() {
    let server = spread_server(3);
    let mut client = server.client();
    client.run("HELLO 3");
    client.run("CLIENT TRACKING ON");
    assert!(eval(&mut client, "return redis.call('GET', 'cached')").is_null());
    server.client().run("SET cached 1");
    assert_eq!(
        client.read().as_items().unwrap()[1],
        Value::bulks(&["cached"])
    );
}
