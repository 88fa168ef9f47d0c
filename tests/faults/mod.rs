//! Fails each file operation of a server's life in turn, and crashes it before every operation of
//! each such life. Whatever is left must load, and hold every write that was said to be safe.

pub mod disk;
pub mod server;

use std::collections::BTreeSet;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard};

use support::Value;

use disk::{Crash, Image, MemoryDisk};
use server::Server;

#[derive(Default)]
struct Notes {
    operations: usize,
    /// The last write that the client was told is safe.
    acknowledged: i64,
    crashes: BTreeSet<(Image, i64)>,
}

impl Notes {
    fn add_crashes(&mut self, disk: &MemoryDisk) {
        self.crashes
            .extend(Crash::ALL.map(|crash| (disk.left_by(crash, |_| 0), self.acknowledged)));
    }
}

/// A disk that fails one operation, and notes before each what a crash would leave.
struct Trial {
    disk: MemoryDisk,
    notes: Arc<Mutex<Notes>>,
}

impl Trial {
    /// Operations count from 1.
    fn failing_at(failing: usize) -> Self {
        let notes = Arc::<Mutex<Notes>>::default();
        let shared = Arc::clone(&notes);
        let disk = MemoryDisk::new(&Image::new(), move |disk, _| {
            let mut notes = shared.lock().unwrap();
            notes.add_crashes(disk);
            notes.operations += 1;
            match notes.operations == failing {
                true => Err(io::Error::other("an injected fault")),
                false => Ok(()),
            }
        });
        Self { disk, notes }
    }

    fn notes(&self) -> MutexGuard<'_, Notes> {
        self.notes.lock().unwrap()
    }
}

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
fn start(trial: &Trial, appendonly: bool) -> Server {
    let mut server = Server::start(&trial.disk, appendonly)
        .or_else(|_| Server::start(&trial.disk, appendonly))
        .unwrap();
    assert!(count_writes(&mut server) >= trial.notes().acknowledged);
    server
}

fn fail_each_operation(appendonly: bool, life: fn(&Trial)) {
    let mut crashes = BTreeSet::new();
    for failing in 1.. {
        let trial = Trial::failing_at(failing);
        life(&trial);
        let mut notes = trial.notes();
        notes.add_crashes(&trial.disk);
        for crash in std::mem::take(&mut notes.crashes) {
            let (image, acknowledged) = &crash;
            if !crashes.contains(&crash) {
                let started = Server::start(&MemoryDisk::new(image, |_, _| Ok(())), appendonly);
                let found = started.map(|mut server| count_writes(&mut server));
                assert!(
                    found.as_ref().is_ok_and(|found| found >= acknowledged),
                    "operation {failing} failed; {acknowledged} were safe, and {:?} gave {found:?}",
                    image.keys(),
                );
                crashes.insert(crash);
            }
        }
        if notes.operations < failing {
            assert!(failing > 20, "a life has many operations");
            return;
        }
    }
}

#[test]
fn the_aof_is_whole_whichever_operation_fails() {
    fail_each_operation(true, |trial| {
        let acknowledge = |server: &mut Server| {
            let count = write(server);
            trial.notes().acknowledged = count;
        };
        let mut server = start(trial, true);
        acknowledge(&mut server);
        server.run(&["CONFIG SET save ''"]);
        server.run(&["BGREWRITEAOF"]);
        acknowledge(&mut server);
        server.await_field("aof_rewrite_in_progress", "0");
        acknowledge(&mut server);
        drop(server);

        let mut server = start(trial, true);
        server.run(&["CONFIG SET appendonly no"]);
        write(&mut server);
        server.serve_until(|server| server.run(&["CONFIG SET appendonly yes"]) == Value::ok());
        let count = write(&mut server);
        assert_eq!(
            server.run(&["WAITAOF 1 0 0"]).as_items().unwrap()[0].as_int(),
            Some(1)
        );
        trial.notes().acknowledged = count;
        acknowledge(&mut server);
    });
}

#[test]
fn the_rdb_is_whole_whichever_operation_fails() {
    fail_each_operation(false, |trial| {
        for _ in 0..2 {
            let mut server = start(trial, false);
            let count = write(&mut server);
            if server.run(&["SAVE"]) == Value::ok() {
                trial.notes().acknowledged = count;
            }
            let count = write(&mut server);
            server.run(&["BGSAVE"]);
            server.await_field("rdb_changes_since_last_save", "0");
            trial.notes().acknowledged = count;
        }
    });
}
