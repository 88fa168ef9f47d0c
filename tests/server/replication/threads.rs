//! A server that can start no more threads, as at a container's limit on processes.

use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, prlimit};
use support::{Client, Launch, Server, Value, deny_io_uring};

use super::{launch, name_primary, until_field, until_logged};

/// The limit on processes does not hold root. So threads get large stacks, for which the limit on
/// address space then leaves no room.
const STACK_BYTES: u64 = 1 << 30;

fn start_with_large_stacks(args: &[&str]) -> (Server, Client) {
    let launcher = Launch::shardine().prepare(|command| {
        command.env("RUST_MIN_STACK", STACK_BYTES.to_string());
        // glommio starts and ends threads of its own, and a stack that one of them left would be used again.
        deny_io_uring(command);
    });
    launch(launcher, args)
}

fn limit_address_space(server: &Server, current: Option<u64>) {
    let limit = Rlimit {
        current,
        ..getrlimit(Resource::As)
    };
    prlimit(Pid::from_raw(server.pid() as i32), Resource::As, limit).unwrap();
}

fn deny_threads(server: &Server) {
    let sizes = std::fs::read_to_string(format!("/proc/{}/statm", server.pid())).unwrap();
    let pages: u64 = sizes.split(' ').next().unwrap().parse().unwrap();
    limit_address_space(
        server,
        Some(pages * rustix::param::page_size() as u64 + STACK_BYTES / 8),
    );
}

fn allow_threads(server: &Server) {
    limit_address_space(server, getrlimit(Resource::As).current);
}

#[test]
fn saves_and_rewrites_need_no_new_thread_and_sigterm_still_saves() {
    let (mut server, mut client) = start_with_large_stacks(&["--save", "3600 1"]);
    deny_threads(&server);
    client.run("SET key 1");
    client.run("BGSAVE");
    until_field(&mut client, "rdb_changes_since_last_save", "0");
    assert!(server.log().contains("Cannot start the snapshot thread"));
    client.run("BGREWRITEAOF");
    until_logged(&server, "AOF rewrite finished successfully");

    client.run("SET key 2");
    server.signal(Signal::TERM);
    assert!(server.wait_for_exit().success());
    let (_server, mut client) = launch(Launch::shardine().dir(server.dir()), &[]);
    assert_eq!(client.run("GET key"), Value::bulk("2"));
}

#[test]
fn a_sync_that_lacks_a_thread_at_either_end_is_made_once_there_is_one() {
    let (primary, mut writer) = start_with_large_stacks(&[]);
    let (replica, mut reader) = start_with_large_stacks(&[]);
    writer.run("SET key 1");
    deny_threads(&primary);
    deny_threads(&replica);
    name_primary(&mut reader, &primary);
    until_field(&mut reader, "shardine_link_error", "cannot start a thread");
    allow_threads(&replica);
    until_logged(&primary, "has failed: cannot start a thread");
    // The link has its thread now, and must load the snapshot with no other.
    deny_threads(&replica);
    allow_threads(&primary);
    until_field(&mut reader, "master_link_status", "up");
    assert_eq!(reader.run("GET key"), Value::bulk("1"));
}
