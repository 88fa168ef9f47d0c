//! Plain reads stay out of rendezvous, whatever runs beside them.

use fastrand::Rng;
use support::{Client, Metered, Value, wait_until};

use crate::server::{fill, info_number, words};

const KEYS: usize = 2000;
const RELEASE: &str =
    "if redis.call('get', KEYS[1]) == ARGV[1] then return redis.call('del', KEYS[1]) end";

/// Sends GETs with 1% of other operations among them, and checks how many steps ran in a rendezvous. In an
/// operation, `#` is a random number, `$` the digest of [`RELEASE`], and a semicolon ends a command.
fn check_mix(prepare: impl FnOnce(&mut Client), operation: &str) {
    let metered = Metered::start(&["--spread", "always", "--shards", "16"]);
    let mut client = metered.server.client();
    fill(&mut client, "key", 0..KEYS, "");
    let digest = client.call(&["SCRIPT", "LOAD", RELEASE]);
    let mut other = metered.server.client();
    prepare(&mut other);
    assert!(
        info_number(&mut client, "shardine_workers") > 1,
        "this test needs two cores"
    );

    let mut rng = Rng::with_seed(1);
    let mut commands = Vec::new();
    let mut gets = 0.0;
    for _ in 0..20_000 {
        let is_get = rng.usize(..100) > 0;
        gets += f64::from(u8::from(is_get));
        for command in if is_get { "GET key:#" } else { operation }.split(';') {
            let command = command.replace('#', &rng.usize(..KEYS).to_string());
            commands.push(words(&command.replace('$', digest.as_str().unwrap())));
        }
    }
    let shared_steps = || {
        metered
            .scrape()
            .sum("shardine_worker_rendezvous_steps_total")
    };
    let before = shared_steps();
    assert!(!client.pipeline(&commands).iter().any(Value::is_error));
    let share = (shared_steps() - before) / gets;
    assert!(share < 0.05, "{share} of the steps ran in a rendezvous");
}

fn block_in(command: &str) -> impl FnOnce(&mut Client) {
    move |client| {
        let mut observer = Client::connect(client.stream().peer_addr().unwrap()).unwrap();
        client.send(&words(command));
        wait_until("the client is blocked", || {
            info_number(&mut observer, "blocked_clients") == 1
        });
    }
}

#[test]
fn beside_a_client_that_waits_on_several_keys() {
    check_mix(block_in("BRPOP a b c d e f 0"), "SET key:# 1");
    check_mix(block_in("BLMOVE a b LEFT RIGHT 0"), "SET key:# 1");
}

#[test]
fn beside_writes_to_a_key_that_a_client_waits_on_with_others() {
    check_mix(block_in("BRPOP a b c d 0"), "DEL a");
}

#[test]
fn with_keyspace_events_whether_or_not_a_client_listens() {
    let turn_on = |client: &mut Client| {
        assert_eq!(
            client.run("CONFIG SET notify-keyspace-events KEA"),
            Value::ok()
        )
    };
    check_mix(turn_on, "SET key:# 1");
    check_mix(
        |client| {
            turn_on(client);
            client.run("PSUBSCRIBE *");
        },
        "SET key:# 1",
    );
}

#[test]
fn with_messages_and_a_tracking_client() {
    check_mix(|client| _ = client.run("SUBSCRIBE news"), "PUBLISH news #");
    check_mix(
        |client| _ = client.run("CLIENT TRACKING ON BCAST"),
        "SET key:# 1",
    );
}

#[test]
fn with_a_script_or_a_function_that_releases_a_lock() {
    check_mix(|_| {}, "EVALSHA $ 1 key:# token");
    let library = format!(
        "#!lua name=locks\nredis.register_function('release', function(KEYS, ARGV) {RELEASE} end)"
    );
    check_mix(
        |client| _ = client.call(&["FUNCTION", "LOAD", &library]),
        "FCALL release 1 key:# token",
    );
}

#[test]
fn with_reads_of_the_whole_server() {
    for command in [
        "SCAN #",
        "DBSIZE",
        "INFO keyspace",
        "CLIENT LIST",
        "WAIT 0 0",
    ] {
        check_mix(|_| {}, command);
    }
}

#[test]
fn with_transactions() {
    check_mix(|_| {}, "MULTI;APPEND key:# 1;PING;EXEC");
    check_mix(|_| {}, "MULTI;GET key:#;GET key:#;EXEC");
}
