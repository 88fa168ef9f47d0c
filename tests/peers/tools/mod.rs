//! Redis's own tools work against shardine: `cargo test peers::tools -- --ignored`, with redis-benchmark,
//! redis-cli, redis-server and valkey-server on the PATH.

mod cluster;
mod command_table;
mod directives;
mod slot_moves;

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use support::{
    Authority, Launch, Peer, Secured, Server, Value, deny_io_uring, die_with_this_thread,
    find_on_path,
};

use crate::server::persistence::large_results::assert_stores_replay_on;

const DEFAULT_TESTS: usize = 21;

fn tool(name: &str, server: &Server, args: &[&str]) -> Command {
    let mut command = Command::new(find_on_path(name).expect("the tool should be on the PATH"));
    command.args(["-h", "127.0.0.1", "-p", &server.port().to_string()]);
    command.args(args);
    die_with_this_thread(&mut command);
    command
}

/// What redis-cli prints, once it has ended without a complaint.
fn cli(server: &Server, args: &[&str], input: &[u8]) -> String {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(input).unwrap();
    let mut command = tool("redis-cli", server, args);
    let output = command.stdin(file.reopen().unwrap()).output().unwrap();
    assert!(
        output.status.success() && output.stderr.is_empty(),
        "{output:?}"
    );
    String::from_utf8(output.stdout).unwrap()
}

/// Three keys, of which `queue` is the largest and `popular` the most used.
fn stocked_server() -> Server {
    let server = Server::start(&[
        "--shards",
        "5",
        "--maxmemory-policy",
        "allkeys-lfu",
        "--lfu-log-factor",
        "0",
    ]);
    let mut client = server.client();
    client.run("MSET popular 1 plain 22");
    client.pipeline(&[["RPUSH", "queue", &"x".repeat(1000)]; 3]);
    client.pipeline(&[["GET", "popular"]; 100]);
    server
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn redis_cli_scans_every_key() {
    let listing = cli(&stocked_server(), &["--scan"], b"");
    let mut keys: Vec<_> = listing.lines().collect();
    keys.sort_unstable();
    assert_eq!(keys, ["plain", "popular", "queue"]);
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn redis_cli_finds_big_heavy_and_hot_keys() {
    let server = stocked_server();
    let bytes = server.client().run("MEMORY USAGE queue").as_int().unwrap();
    for (option, finding) in [
        ("--bigkeys", "\"queue\" has 3 items"),
        ("--memkeys", &format!("\"queue\" has {bytes} bytes")),
    ] {
        let report = cli(&server, &[option], b"");
        assert!(report.contains(finding), "{report}");
    }
    let report = cli(&server, &["--hotkeys"], b"");
    let hottest = report
        .lines()
        .find(|line| line.starts_with("hot key found"));
    assert!(
        hottest.is_some_and(|line| line.contains("popular")),
        "{report}"
    );
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn redis_cli_pipes_commands_in() {
    let server = Server::start(&[]);
    let report = cli(&server, &["--pipe"], &b"INCR count\r\n".repeat(10_000));
    assert!(report.contains("errors: 0, replies: 10000"), "{report}");
    assert_eq!(server.client().run("GET count"), Value::bulk("10000"));
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn redis_cli_fetches_a_snapshot_that_loads() {
    let server = stocked_server();
    let dir = tempfile::tempdir().unwrap();
    server.client().run("BF.ADD filter item");
    let file = dir.path().join("dump.rdb");
    let output = tool("redis-cli", &server, &["--rdb", file.to_str().unwrap()])
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");

    let copy = Launch::shardine().dir(dir.path()).start().unwrap();
    assert_eq!(
        copy.client().call_once_loaded(&["DBSIZE"]).unwrap(),
        Value::Int(4)
    );
    assert_eq!(copy.client().run("LLEN queue"), Value::Int(3));
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn redis_cli_measures_latency() {
    let report = cli(&Server::start(&[]), &["--latency", "-i", "0.1"], b"");
    let figures: Vec<f64> = report.split_whitespace().flat_map(str::parse).collect();
    assert!(
        matches!(figures[..], [_least, _most, _mean, samples] if samples > 0.0),
        "{report}"
    );
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn redis_cli_shows_running_statistics() {
    let server = stocked_server();
    let mut command = tool("redis-cli", &server, &["--stat", "-i", "0.01"]);
    let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
    let first_row = BufReader::new(child.stdout.as_mut().unwrap())
        .lines()
        .nth(2);
    child.kill().unwrap();
    child.wait().unwrap();
    let row = first_row.unwrap().unwrap();
    assert_eq!(row.split_whitespace().next(), Some("3"), "{row}");
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn redis_cli_takes_its_hints_from_the_server() {
    let server = Server::start(&[]);
    let hint = cli(&server, &["--test_hint", "cl.throttle key "], b"");
    assert!(hint.starts_with("max"), "{hint}");
}

fn finishes_the_default_run(server: &Server, args: &[&str]) {
    let mut command = tool("redis-benchmark", server, args);
    let output = command.args(["-n", "2000", "--csv"]).output().unwrap();

    let table = String::from_utf8_lossy(&output.stdout);
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    assert!(output.status.success(), "{}:\n{table}", output.status);
    assert!(table.lines().all(|row| row.starts_with('"')), "{table}");
    assert_eq!(table.lines().skip(1).count(), DEFAULT_TESTS, "{table}");
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn redis_benchmark_finishes_its_default_run() {
    finishes_the_default_run(&Server::start(&[]), &[]);
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn redis_benchmark_finishes_its_default_run_with_io_uring_denied() {
    let launch = Launch::shardine().prepare(deny_io_uring);
    finishes_the_default_run(&launch.start().unwrap(), &[]);
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn both_tools_speak_tls_with_and_without_a_certificate() {
    let authority = Authority::new("authority");
    let identity = authority.issue("client");
    let anonymous = ["--tls", "--cacert", &authority.file];
    let certified = [
        &anonymous[..],
        &["--cert", &identity.certificate, "--key", &identity.key],
    ]
    .concat();
    for (demand, args) in [("no", &anonymous[..]), ("yes", &certified)] {
        let launch = Secured::launch(&authority, 0).tls_only();
        let server = launch
            .args(&["--tls-auth-clients", demand])
            .start()
            .unwrap();
        assert_eq!(cli(&server, args, b"SET key 1\nINCR key\n"), "OK\n2\n");
        finishes_the_default_run(&server, &[args, &["-c", "5"]].concat());

        let output = tool("redis-cli", &server, &anonymous)
            .arg("PING")
            .output()
            .unwrap();
        assert_eq!(output.stdout == b"PONG\n", demand == "no", "{output:?}");
    }
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn redis_and_valkey_compute_large_results_from_our_log() {
    for peer in [Peer::Redis, Peer::Valkey] {
        assert_stores_replay_on(Launch::new(peer.locate().unwrap()));
    }
}

#[test]
#[ignore = "needs redis-cli"]
fn redis_cli_finds_hot_keys_under_the_adaptive_policy() {
    let server = Server::start(&["--maxmemory-policy", "allkeys-adaptive"]);
    let mut client = server.client();
    client.run("MSET popular 1 ignored 1");
    client.pipeline(&[["GET", "popular"]; 200]);
    let report = cli(&server, &["--hotkeys"], b"");
    assert!(
        report.contains("keyname: \"popular\"") && !report.contains("ignored"),
        "{report}"
    );
}

#[test]
#[ignore = "needs redis-cli"]
fn redis_cli_fetches_the_functions_without_the_keys() {
    let server = Server::start(&[]);
    let library = "#!lua name=lib\nredis.register_function('one', function() return 1 end)";
    server.client().call(&["FUNCTION", "LOAD", library]);
    server.client().run("SET key value");
    let dir = tempfile::TempDir::new().unwrap();
    let file = dir.path().join("dump.rdb");
    let output = tool(
        "redis-cli",
        &server,
        &["--functions-rdb", file.to_str().unwrap()],
    )
    .output();
    assert!(output.unwrap().status.success());
    let copy = Launch::shardine().dir(dir.path()).start().unwrap();
    assert_eq!(copy.client().run("FCALL one 0"), Value::Int(1));
    assert_eq!(copy.client().run("DBSIZE"), Value::Int(0));
}

#[test]
#[ignore = "needs redis-cli and Redis"]
fn redis_cli_gives_the_hints_that_it_gives_with_redis() {
    let own = Server::start(&[]);
    let redis = Launch::new(Peer::Redis.locate().unwrap()).start().unwrap();
    for typed in [
        "SET a b ",
        "SET a b PX soon ",
        "MIGRATE ",
        "SPOP a few ",
        "GEOADD a east ",
        "GETEX a EX 5 ",
    ] {
        let hints = [&own, &redis].map(|server| cli(server, &["--test_hint", typed], b""));
        assert_eq!(hints[0], hints[1], "{typed}");
    }
}

#[test]
#[ignore = "needs redis-cli"]
fn redis_cli_follows_the_stream_without_a_snapshot_of_the_keys() {
    let server = Server::start(&["--repl-diskless-sync", "no"]);
    let mut client = server.client();
    client.run("SET earlier 1");
    let mut follower = tool("redis-cli", &server, &["--replica"]);
    let mut follower = follower
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    support::wait_until("it follows", || server.log().contains("Sending 0 keys"));
    client.run("SET later 1");
    let mut lines = BufReader::new(follower.stdout.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().contains("later")));
    follower.kill().and_then(|()| follower.wait()).unwrap();
}
