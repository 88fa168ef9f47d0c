//! Fails each file operation of a server's life in turn, and crashes it before every operation of
//! each such life. Whatever is left must load, and hold every write that was said to be safe.

mod disk;
mod server;
#[path = "../support/mod.rs"]
mod support;

use std::collections::BTreeSet;

use disk::{Image, MemoryDisk};
use server::Server;
use support::Value;

/// One transaction across shards, tried until it is accepted. Returns how many there have been.
fn write(server: &mut Server) -> i64 {
    let mut count = None;
    server.serve_until(|server| {
        let reply = server.run(&[
            "MULTI",
            "INCR count",
            "RPUSH list item",
            "APPEND text x",
            "EXEC",
        ]);
        count = reply.as_items().and_then(|replies| replies[0].as_int());
        count.is_some()
    });
    count.unwrap()
}

fn count_writes(server: &mut Server) -> i64 {
    let counts = ["LLEN list", "STRLEN text"].map(|command| server.run(&[command]).as_int());
    let count = server
        .run(&["GET count"])
        .as_str()
        .map_or(0, |count| count.parse().unwrap());
    assert_eq!(counts, [Some(count); 2], "a transaction is torn");
    count
}

/// A start that meets the fault may fail, and then the next must not.
fn start(disk: &MemoryDisk, appendonly: bool) -> Server {
    let mut server = Server::start(disk, appendonly)
        .or_else(|_| Server::start(disk, appendonly))
        .unwrap();
    assert!(count_writes(&mut server) >= disk.state().acknowledged);
    server
}

fn fail_each_operation(appendonly: bool, life: fn(&MemoryDisk)) {
    let mut crashes = BTreeSet::new();
    for failing in 1.. {
        let disk = MemoryDisk::new(&Image::new(), Some(failing));
        life(&disk);
        let mut state = disk.state();
        state.note_crashes();
        for crash in std::mem::take(&mut state.crashes) {
            let (image, acknowledged) = &crash;
            if !crashes.contains(&crash) {
                let started = Server::start(&MemoryDisk::new(image, None), appendonly);
                let found = started.map(|mut server| count_writes(&mut server));
                assert!(
                    found.as_ref().is_ok_and(|found| found >= acknowledged),
                    "operation {failing} failed; {acknowledged} were safe, and {:?} gave {found:?}",
                    image.keys(),
                );
                crashes.insert(crash);
            }
        }
        if state.operations < failing {
            assert!(failing > 20, "a life has many operations");
            return;
        }
    }
}

#[test]
fn the_aof_is_whole_whichever_operation_fails() {
    fail_each_operation(true, |disk| {
        let acknowledge = |server: &mut Server| {
            let count = write(server);
            disk.state().acknowledged = count;
        };
        let mut server = start(disk, true);
        acknowledge(&mut server);
        server.run(&["CONFIG SET save ''"]);
        server.run(&["BGREWRITEAOF"]);
        acknowledge(&mut server);
        server.await_field("aof_rewrite_in_progress", "0");
        acknowledge(&mut server);
        drop(server);

        let mut server = start(disk, true);
        server.run(&["CONFIG SET appendonly no"]);
        write(&mut server);
        server.serve_until(|server| server.run(&["CONFIG SET appendonly yes"]) == Value::ok());
        let count = write(&mut server);
        assert_eq!(
            server.run(&["WAITAOF 1 0 0"]).as_items().unwrap()[0].as_int(),
            Some(1)
        );
        disk.state().acknowledged = count;
        acknowledge(&mut server);
    });
}

#[test]
fn the_rdb_is_whole_whichever_operation_fails() {
    fail_each_operation(false, |disk| {
        for _ in 0..2 {
            let mut server = start(disk, false);
            let count = write(&mut server);
            if server.run(&["SAVE"]) == Value::ok() {
                disk.state().acknowledged = count;
            }
            let count = write(&mut server);
            server.run(&["BGSAVE"]);
            server.await_field("rdb_changes_since_last_save", "0");
            disk.state().acknowledged = count;
        }
    });
}
