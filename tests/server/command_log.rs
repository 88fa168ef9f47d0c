//! COMMANDLOG's logs of large requests and replies, for each way in which the server makes a reply.

use support::{Client, Server, Value, encode_command};

use crate::server::blocking::wait_for_blocked;
use crate::server::{SHARD_COUNTS, fill, spread_server, words};

/// Empties a log, and returns each entry's size and first word, oldest first.
fn take(client: &mut Client, log: &str) -> Vec<(usize, String)> {
    let entries = client.run(&format!("COMMANDLOG GET -1 {log}"));
    let entry = |entry: &Value| {
        let parts = entry.as_items().unwrap();
        let name = parts[3].as_items().unwrap()[0].as_str().unwrap();
        (parts[2].as_int().unwrap() as usize, name.to_owned())
    };
    assert_eq!(client.run(&format!("COMMANDLOG RESET {log}")), Value::ok());
    let entries = entries.as_items().unwrap().iter().rev().map(entry);
    entries.filter(|(_, name)| name != "COMMANDLOG").collect()
}

/// The size of a reply of strings and arrays in RESP2.
fn encoded_len(reply: &Value) -> usize {
    let line = |number: usize| number.to_string().len() + 3;
    match reply {
        Value::Bulk(bytes) => line(bytes.len()) + bytes.len() + 2,
        Value::Array(items) => line(items.len()) + items.iter().map(encoded_len).sum::<usize>(),
        other => panic!("{other:?}"),
    }
}

fn set_threshold(client: &mut Client, of: &str, bytes: impl std::fmt::Display) {
    let line = format!("CONFIG SET commandlog-{of}-larger-than {bytes}");
    assert_eq!(client.run(&line), Value::ok());
}

#[test]
fn a_reply_is_logged_with_its_exact_size_if_that_reaches_the_threshold() {
    for shards in SHARD_COUNTS {
        let server = spread_server(shards);
        let (mut client, mut operator) = (server.client(), server.client());
        fill(&mut client, "key", 0..17_000, "");
        client.call(&[
            "MSET",
            "short",
            &"s".repeat(3000),
            "long",
            &"l".repeat(90_000),
        ]);
        client.run(&format!("RPUSH list {}", "element ".repeat(20_000)));
        let echo = format!("ECHO {}", "e".repeat(2000));
        for line in [
            "GET short",
            // A borrowed string, pieces, two bodies that are encoded later, a script, and no shard.
            "GET long",
            "MGET short long key:1 short",
            "LRANGE list 0 -1",
            "KEYS *",
            "EVAL return(redis.call('get','long')) 0",
            &echo,
        ] {
            let size = encoded_len(&client.run(line));
            let entry = (size, words(line).remove(0));
            for (threshold, expected) in [(size, vec![entry]), (size + 1, vec![])] {
                set_threshold(&mut operator, "reply", threshold);
                client.run(line);
                assert_eq!(take(&mut operator, "large-reply"), expected, "{line:.20}");
            }
            set_threshold(&mut operator, "reply", -1);
        }

        set_threshold(&mut operator, "reply", 500);
        let size = encoded_len(&client.run("INFO"));
        assert_eq!(take(&mut operator, "large-reply"), [(size, "INFO".into())]);
        client.run(&format!("EXISTS {}", "short ".repeat(1000)));
        assert_eq!(take(&mut operator, "large-reply"), []);
    }
}

#[test]
fn a_request_is_logged_with_its_encoded_size_however_it_arrives() {
    for shards in SHARD_COUNTS {
        let server = spread_server(shards);
        let (mut client, mut operator) = (server.client(), server.client());
        let value = "v".repeat(900);
        for line in [
            format!("SET key {value}"),
            format!("MSET {}", "a 1 b 2 ".repeat(100)),
            format!("SADD set {}", "m ".repeat(500)),
            format!("ECHO {value}"),
        ] {
            let mut request = Vec::new();
            encode_command(&mut request, &words(&line));
            let entry = (request.len(), words(&line).remove(0));
            for (threshold, times) in [(request.len(), 3), (request.len() + 1, 0)] {
                set_threshold(&mut operator, "request", threshold);
                client.run(&line);
                client.send_raw(format!("{line}\r\n").as_bytes());
                client.read();
                for part in ["MULTI", &line, "EXEC"] {
                    client.run(part);
                }
                let expected = vec![entry.clone(); times];
                assert_eq!(take(&mut operator, "large-request"), expected, "{line:.20}");
            }
        }
    }
}

#[test]
fn by_default_only_commands_of_a_megabyte_are_logged_and_a_blocked_one_when_it_ends() {
    let server = Server::start(&["--commandlog-large-reply-max-len", "2"]);
    let (mut client, mut waiter) = (server.client(), server.client());
    let medium = "m".repeat(40_000);
    client.pipeline(&vec![["SET", "key", &medium]; 64]);
    client.pipeline(&[["GET", "key"]; 64]);
    waiter.send(&words("BLPOP list 0"));
    wait_for_blocked(&mut client, 1);
    let large = "l".repeat(1 << 20);
    client.call(&["RPUSH", "list", &large, &large]);
    let size = encoded_len(&waiter.read());
    assert_eq!(take(&mut client, "large-reply"), [(size, "BLPOP".into())]);
    assert!(matches!(&take(&mut client, "large-request")[..], [(_, name)] if name == "RPUSH"));

    client.pipeline(&[["LINDEX", "list", "0"]; 3]);
    assert_eq!(client.run("COMMANDLOG LEN large-reply"), Value::Int(2));
    assert_eq!(client.run("COMMANDLOG LEN large-request"), Value::Int(0));
}

#[test]
fn the_slow_log_has_two_names_and_no_log_shows_a_password() {
    let everything = "--slowlog-log-slower-than 0 --commandlog-request-larger-than 0 --commandlog-reply-larger-than 0";
    let server = Server::start(&everything.split(' ').collect::<Vec<_>>());
    let mut client = server.client();
    client.run("AUTH nobody hunter2");
    client.run("CONFIG SET slowlog-log-slower-than -1");
    assert_eq!(
        client.run("COMMANDLOG GET -1 slow"),
        client.run("SLOWLOG GET")
    );
    for log in ["slow", "large-request", "large-reply"] {
        let entries = format!("{:?}", client.run(&format!("COMMANDLOG GET -1 {log}")));
        assert!(
            entries.contains("(redacted)") && !entries.contains("hunter2"),
            "{entries}"
        );
    }
}
