//! Without io_uring the server says so once, and does the same work on plain threads. With it, an idle
//! server does not look like one that waits for a disk.

use std::process::Command;

use support::{
    Launch, Value, deny_entering_io_uring, deny_io_uring, limit_locked_memory, wait_until,
};

use crate::server::{fill, info_number};

fn serves_on_plain_threads(confine: fn(&mut Command)) {
    let launch = Launch::shardine().args(&["--spread", "always", "--shards", "5"]);
    let server = launch.prepare(confine).start().unwrap();
    let mut writer = server.client();
    let mut reader = server.client();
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

#[test]
fn plain_threads_serve_when_only_entering_a_ring_is_denied() {
    serves_on_plain_threads(deny_entering_io_uring);
}

/// The kernel counts the time that a thread sleeps in io_uring as I/O wait.
#[test]
fn an_idle_worker_sleeps_in_the_poller() {
    let server = crate::server::spread_server(2);
    let read = |thread: &std::path::Path, file| std::fs::read_to_string(thread.join(file)).unwrap();
    // A thread takes its name once it runs, which may be after another worker has answered.
    let worker = support::poll(|| {
        let threads = std::fs::read_dir(format!("/proc/{}/task", server.pid())).unwrap();
        let mut threads = threads.map(|thread| thread.unwrap().path());
        threads.find(|thread| {
            std::fs::read_to_string(thread.join("comm")).is_ok_and(|name| name == "worker-0\n")
        })
    });
    let worker = worker.expect("the worker should start");
    wait_until("the worker has gone to sleep for long", || {
        let call = read(&worker, "syscall");
        let words: Vec<_> = call.split(' ').collect();
        // The fourth argument of epoll's calls is the timeout in milliseconds.
        let timeout = words
            .get(4)
            .map(|word| u64::from_str_radix(&word[2..], 16).unwrap());
        words[0] != libc::SYS_io_uring_enter.to_string() && timeout > Some(100)
    });
}
