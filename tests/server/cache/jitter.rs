//! CACHE.SET's JITTER, and the directive `expire-jitter`.

use support::{Client, Server, Value};

use super::{lease, number};
use crate::server::{assert_error, words};

/// What keys have left of 1,000 seconds, read at the moment of the command. `KEY` stands for the key.
fn lifetimes(client: &mut Client, prefix: &str, command: &str) -> (i64, i64) {
    client.run("FLUSHALL");
    client.run("SET source value");
    let payload = client.run("DUMP source");
    let lifetime = |n| {
        let key = format!("{prefix}:{n}");
        let token = lease(client, &key);
        if !command.contains("TOKEN") {
            client.run(&format!("SET {key} old"));
        }
        let command = command.replace("KEY", &key).replace("TOKEN", &token);
        let arg = |word| match word {
            "PAYLOAD" => payload.as_bytes().unwrap(),
            _ => str::as_bytes(word),
        };
        client.run("MULTI");
        client.call(&command.split(' ').map(arg).collect::<Vec<_>>());
        let replies = client.pipeline(&[words(&format!("PTTL {key}")), words("EXEC")]);
        replies[1].as_items().unwrap()[1].as_int().unwrap()
    };
    let all: Vec<_> = (0..40).map(lifetime).collect();
    (*all.iter().min().unwrap(), *all.iter().max().unwrap())
}

#[track_caller]
fn assert_spread_over_a_fifth((least, most): (i64, i64), command: &str) {
    let is_within = least >= 1_000_000 && most <= 1_200_000;
    assert!(
        is_within && most - least > 100_000,
        "{command}: {least} to {most}"
    );
}

#[test]
fn the_directive_lengthens_every_relative_lifetime_of_matching_keys() {
    let server = Server::start(&[
        "--expire-jitter",
        "page:fixed*",
        "0",
        "--expire-jitter",
        "page:*",
        "20",
    ]);
    let mut client = server.client();
    for command in [
        "SET KEY v EX 1000",
        "SET KEY v PX 1000000",
        "SETEX KEY 1000 v",
        "PSETEX KEY 1000000 v",
        "MSETEX 2 other v KEY v EX 1000",
        "GETEX KEY EX 1000",
        "EXPIRE KEY 1000",
        "PEXPIRE KEY 1000000 NX",
        "RESTORE KEY 1000000 PAYLOAD REPLACE",
        "CACHE.SET KEY TOKEN v EX 1000",
    ] {
        assert_spread_over_a_fifth(lifetimes(&mut client, "page", command), command);
        for prefix in ["lock", "page:fixed"] {
            assert_eq!(
                lifetimes(&mut client, prefix, command),
                (1_000_000, 1_000_000)
            );
        }
    }
    for command in ["SET page:1 v EXAT 9000000000", "EXPIREAT page:1 9000000000"] {
        client.run(command);
        assert_eq!(number(&mut client, "PEXPIRETIME page:1"), 9_000_000_000_000);
    }
    client.run("PEXPIRE page:1 9223360000000000000");
    assert!(number(&mut client, "PEXPIRETIME page:1") > 0);
    client.run("EXPIRE page:1 0");
    assert_eq!(number(&mut client, "EXISTS page:1"), 0);
}

#[test]
fn the_option_takes_the_place_of_the_directive() {
    let server = Server::start(&["--expire-jitter", "*", "100"]);
    let command = "CACHE.SET KEY TOKEN v JITTER 20 EX 1000";
    assert_spread_over_a_fifth(lifetimes(&mut server.client(), "page", command), command);
}

#[test]
fn the_directive_is_off_by_default_and_live() {
    let server = Server::start(&[]);
    let mut client = server.client();
    let command = "SETEX KEY 1000 v";
    assert_eq!(lifetimes(&mut client, "b", command), (1_000_000, 1_000_000));
    let mut set = |value| client.call(&["CONFIG", "SET", "expire-jitter", value]);
    assert_eq!(set("a:* 5  b:* 20"), Value::ok());
    for bad in ["a:*", "a:* 101", "a:* -1", "a:* some"] {
        assert_error(set(bad), "ERR CONFIG SET failed");
    }
    let shown = Value::bulks(&["expire-jitter", "a:* 5 b:* 20"]);
    assert_eq!(client.run("CONFIG GET expire-jitter"), shown);
    assert_spread_over_a_fifth(lifetimes(&mut client, "b", command), command);
}
