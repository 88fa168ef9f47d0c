//! Without io_uring the server says so once, and does the same work on plain threads.

use std::process::Command;

use crate::support::{Launch, Value, deny_io_uring, limit_locked_memory, wait_until};
use crate::{fill, info_number};

fn serves_on_plain_threads(confine: fn(&mut Command)) {
    let launch = Launch::shardine().args(&["--spread", "always", "--shards", "5"]);
    let server = launch.prepare(confine).start().unwrap();
    let (mut writer, mut reader) = (server.client(), server.client());
    assert_eq!(writer.run("MSET a 1 b 2 c 3"), Value::ok());
    assert_eq!(reader.run("MGET a b c"), Value::bulks(&["1", "2", "3"]));
    fill(&mut writer, "brief", 0..100, "PX 20");
    wait_until("the brief keys are gone", || {
        info_number(&mut reader, "expired_keys") == 100
    });

    let info = reader.run("INFO server");
    assert_eq!(info.info_field("shardine_runtime"), Some("threads"));
    let log = server.log();
    let mentions = log.lines().filter(|line| line.contains("io_uring"));
    assert_eq!(mentions.count(), 1, "{log}");
    assert!(!log.contains("ERROR") && !log.contains("panic"), "{log}");
}

#[test]
fn plain_threads_serve_when_seccomp_denies_io_uring() {
    serves_on_plain_threads(deny_io_uring);
}

#[test]
fn plain_threads_serve_when_little_memory_may_be_locked() {
    serves_on_plain_threads(limit_locked_memory);
}
