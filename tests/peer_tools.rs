//! Redis's own tools work against shardine: `cargo test --test peer-tools`, with redis-benchmark on
//! the PATH.

mod support;

use std::process::Command;

use support::{Launch, deny_io_uring, die_with_this_thread, find_on_path};

const DEFAULT_TESTS: usize = 21;

fn finishes_the_default_run(launch: Launch) {
    let program = find_on_path("redis-benchmark").expect("redis-benchmark should be on the PATH");
    let server = launch.start().unwrap();
    let mut command = Command::new(program);
    command.args(["-h", "127.0.0.1", "-p", &server.port().to_string()]);
    command.args(["-n", "2000", "--csv"]);
    die_with_this_thread(&mut command);
    let output = command.output().unwrap();

    let table = String::from_utf8_lossy(&output.stdout);
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    assert!(output.status.success(), "{}:\n{table}", output.status);
    assert!(table.lines().all(|row| row.starts_with('"')), "{table}");
    assert_eq!(table.lines().skip(1).count(), DEFAULT_TESTS, "{table}");
}

#[test]
fn redis_benchmark_finishes_its_default_run() {
    finishes_the_default_run(Launch::shardine());
}

#[test]
fn redis_benchmark_finishes_its_default_run_with_io_uring_denied() {
    finishes_the_default_run(Launch::shardine().prepare(deny_io_uring));
}
