//! The primary and its replica, and what is done to them during the run: snapshots, cut links, and
//! changes of the eviction policy.

use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use fastrand::Rng;
use support::{Client, Launch, Server, Value, wait_until};

use crate::soak::models::{CACHE, KINDS, text};
use crate::soak::owner::new_key;
use crate::soak::run::{Run, far_deadline};

const PRIMARY: &str = "--spread always --shards 4 --maxmemory 48mb --maxmemory-policy volatile-lru \
    --appendonly yes --auto-aof-rewrite-min-size 4mb --auto-aof-rewrite-percentage 40 \
    --repl-backlog-size 16mb --repl-diskless-sync-delay 0";
const REPLICA: &str = "--spread always --shards 3";
const POLICIES: [&str; 4] = ["random", "lfu", "ttl", "lru"];

/// The steps repeat after four, so every minute of a long run is alike.
const LONGEST_STEP: Duration = Duration::from_secs(15);

pub struct Pair {
    pub primary: Server,
    pub replica: Server,
    syncs_caused: AtomicU64,
}

pub fn launch(binary: &Path, args: &str) -> Launch {
    Launch::new(binary).args(&args.split_whitespace().collect::<Vec<_>>())
}

#[track_caller]
pub fn figure(client: &mut Client, name: &str) -> u64 {
    let number = client.run("INFO").info_number(name);
    number.expect("INFO should have the figure")
}

#[track_caller]
pub fn order(client: &mut Client, line: &str) {
    let reply = client.run(line);
    assert!(!reply.is_error(), "`{line}` gave {reply:?}");
}

impl Pair {
    /// Dictionaries are replaced every second, so that many change under each snapshot.
    pub fn start(binary: &Path, compression: &str) -> Self {
        let compression = [
            "--compression",
            compression,
            "--compression-dictionary-lifetime",
            "2",
        ];
        let start = |args| launch(binary, args).args(&compression).start().unwrap();
        let primary = start(PRIMARY);
        let replica = start(REPLICA);
        let pair = Self {
            primary,
            replica,
            syncs_caused: AtomicU64::new(0),
        };
        pair.primary.client().call_once_loaded(&["DBSIZE"]).unwrap();
        pair.resync("sync_full", || pair.follow());
        pair
    }

    /// Fills the primary, so that even a short run evicts throughout.
    pub fn fill(&self, length: Duration, rng: &mut Rng) {
        let mut client = self.primary.client();
        while figure(&mut client, "evicted_keys") == 0 {
            let sets = [(); 100].map(|()| {
                let key = new_key(&CACHE, 1000, rng);
                let value = text(rng, 8000);
                let deadline = far_deadline(length, rng).to_string();
                ["SET".into(), key, value, "PXAT".into(), deadline]
            });
            assert_eq!(client.pipeline(&sets), vec![Value::ok(); sets.len()]);
        }
    }

    /// Makes each kind of key a group, and gives two of them budgets.
    pub fn declare_groups(&self) {
        let mut groups = format!("prefix {}: ceiling 40mb", CACHE.name);
        groups.extend(KINDS.iter().map(|kind| format!(" prefix {}:", kind.name)));
        groups.push_str(" floor 1mb");
        for server in [&self.primary, &self.replica] {
            let reply = server
                .client()
                .call(&["CONFIG", "SET", "cache-group", &groups]);
            assert_eq!(reply, Value::ok());
        }
    }

    /// Takes a step at regular times until the run ends. On a machine too slow for one of each within
    /// the run, the rest come after it.
    pub fn disturb(&self, run: &Run) {
        let ticks = run.ticks_every(LONGEST_STEP.min(run.length / 4));
        let taken = ticks.map(|step| self.take_step(step)).count();
        (taken..4).for_each(|step| self.take_step(step));
    }

    fn take_step(&self, step: usize) {
        let mut primary = self.primary.client();
        let policy = POLICIES[step % POLICIES.len()];
        let change = format!("CONFIG SET maxmemory-policy volatile-{policy}");
        order(&mut primary, &change);
        match step % 4 {
            0 => self.resync("sync_partial_ok", || {
                assert_eq!(primary.run("CLIENT KILL TYPE replica"), Value::Int(1));
            }),
            2 => self.resync("sync_full", || self.stray()),
            _ => save(&mut primary),
        }
    }

    fn follow(&self) {
        let line = format!("REPLICAOF 127.0.0.1 {}", self.primary.port());
        order(&mut self.replica.client(), &line);
    }

    /// Gives the replica a history of its own, from which only a full sync brings it back.
    fn stray(&self) {
        order(&mut self.replica.client(), "REPLICAOF NO ONE");
        order(&mut self.replica.client(), "SET stray 1");
        self.follow();
    }

    /// Has `cause` bring about a sync of the kind that `counter` counts, and waits for its end.
    fn resync(&self, counter: &str, cause: impl FnOnce()) {
        let mut primary = self.primary.client();
        let before = figure(&mut primary, counter);
        self.assert_no_other_sync();
        self.syncs_caused.fetch_add(1, Relaxed);
        cause();
        wait_until(&format!("{counter} rises"), || {
            figure(&mut primary, counter) > before
        });
        wait_until("the replica is back", || {
            primary.run("WAIT 1 100") == Value::Int(1)
        });
    }

    /// A replica that fails to apply the stream mends itself with a full sync, which would hide the fault.
    fn assert_no_other_sync(&self) {
        let mut primary = self.primary.client();
        let syncs = figure(&mut primary, "sync_full") + figure(&mut primary, "sync_partial_ok");
        let caused = self.syncs_caused.load(Relaxed);
        assert_eq!(syncs, caused, "the link broke by itself");
    }

    /// Ends eviction and rewrites, and waits until the files and the replica have everything.
    pub fn settle(&self) {
        let mut primary = self.primary.client();
        let calm = "CONFIG SET maxmemory 0 auto-aof-rewrite-percentage 0";
        order(&mut primary, calm);
        // Each new dictionary changes the sizes of the values.
        for server in [&self.primary, &self.replica] {
            let lasting = "CONFIG SET compression-dictionary-lifetime 86400";
            order(&mut server.client(), lasting);
        }
        wait_until("the files are at rest", || {
            let activities = ["aof_rewrite_in_progress", "rdb_bgsave_in_progress"];
            activities.map(|name| figure(&mut primary, name)) == [0, 0]
        });
        let info = primary.run("INFO persistence");
        for status in ["rdb_last_bgsave_status", "aof_last_bgrewrite_status"] {
            assert_eq!(info.info_field(status), Some("ok"), "{status}");
        }
        assert_eq!(primary.run("WAIT 1 0"), Value::Int(1));
        self.assert_no_other_sync();
    }
}

/// BGSAVE is refused while the AOF is being rewritten.
fn save(primary: &mut Client) {
    wait_until("a snapshot starts", || match primary.run("BGSAVE") {
        Value::Error(text) if text.contains("in progress") || text.contains("is active") => false,
        reply => {
            assert_eq!(reply, Value::simple("Background saving started"));
            true
        }
    });
}
