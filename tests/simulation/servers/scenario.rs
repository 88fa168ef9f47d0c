//! What befalls a primary and its replicas in one run, and then that all comes right once it is left alone.

use std::collections::VecDeque;

use std::sync::Arc;

use super::audit::{History, Life, Sighting, Snapshot};
use super::contents::Contents;
use super::fibers::{self, Machine, below, one_in, pick, sleep, wait_until};
use super::generator::{self, LONGEST_LIFE};
use super::model::Promise;
use super::network::{End, Switchboard};
use super::node::{Node, Site};
use crate::disk::{Crash, Image};
use crate::support::{Value, encode_command};

const EVENTS: usize = 300;
const PRIMARY: usize = 0;

pub struct Scenario {
    network: Arc<Switchboard>,
    nodes: Vec<Node>,
    /// For each node, where in the history its sightings go.
    watches: Vec<usize>,
    /// The primary's, each with the number of its transcript.
    clients: Vec<Option<(End, usize)>>,
    keys: usize,
    history: History,
}

impl Scenario {
    pub fn play() -> History {
        let mut scenario = Self::new();

        let calm = pick([4, 15, 100]);
        for _ in 0..EVENTS {
            match one_in(calm) {
                true => scenario.disturb(),
                false => scenario.work(),
            }
            sleep(below(if one_in(150) {
                1_500_000
            } else {
                pick([1, 100, 2000])
            }));
            scenario.restart_stopped();
        }
        scenario.heal();
        scenario.check_convergence();
        scenario.check_flush();
        scenario.history
    }

    fn new() -> Self {
        let network = Arc::<Switchboard>::default();
        let start = |index: usize| {
            let site = Site {
                port: index as u16 + 1,
                primary: (index != PRIMARY).then(|| below(index) as u16 + 1),
                fsync: pick([None, Some("everysec"), Some("always"), Some("always")]),
                machine: Machine::numbered(index + 1),
                network: Arc::clone(&network),
            };
            Node::start(site, &Image::new())
        };
        let nodes: Vec<_> = (0..pick([1, 2, 2, 3])).map(start).collect();
        Self {
            watches: (0..nodes.len()).collect(),
            history: History {
                lives: Vec::new(),
                sightings: nodes.iter().map(|_| VecDeque::new()).collect(),
            },
            clients: (0..=below(8)).map(|_| None).collect(),
            keys: pick([3, 12, 200]),
            nodes,
            network,
        }
    }

    fn work(&mut self) {
        let node = &self.nodes[below(self.nodes.len())];
        match below(60) {
            0 => _ = node.tell(&["BGSAVE"]),
            1 => _ = node.tell(&["BGREWRITEAOF"]),
            2 | 3 => self.read_replica(below(self.nodes.len())),
            4 => *fibers::rng().choice(&mut self.clients).unwrap() = None,
            _ => self.send_pipeline(),
        }
    }

    fn disturb(&mut self) {
        let index = pick([PRIMARY, below(self.nodes.len())]);
        let node = &self.nodes[index];
        match below(17) {
            0..4 => {
                let step = below(pick([3000, 40_000, 3_000_000])) as i64;
                node.site
                    .machine
                    .skew
                    .update(|skew| skew + pick([step, step, -step]));
            }
            4..6 => node.disk_notes().fails_one_in = Some(pick([1, 3, 20])),
            6..9 => self
                .nodes
                .iter()
                .for_each(|node| node.disk_notes().fails_one_in = None),
            9 => self.network.cut(),
            10 | 11 => self.network.part(one_in(2)),
            12 => _ = node.tell(&["SHUTDOWN"]),
            16 => _ = node.tell(&["CLIENT", "PAUSE", pick(["3", "30"]), "WRITE"]),
            13 => *fibers::rng().choice(&mut self.clients).unwrap() = None,
            _ => self.restart(index, Some(pick(Crash::ALL))),
        }
    }

    fn send_pipeline(&mut self) {
        let (primary, mut bytes) = (&self.nodes[PRIMARY], Vec::new());
        let client = fibers::rng().choice(&mut self.clients).unwrap();
        let (end, transcript) = client.get_or_insert_with(|| primary.connect());
        for command in (0..=below(pick([1, 1, 4, 30])))
            .flat_map(|_| generator::commands(&mut fibers::rng(), self.keys))
        {
            match one_in(10) && command[0] != "EVAL" {
                true => bytes.extend((command.join(" ") + "\r\n").bytes()),
                false => encode_command(&mut bytes, &command),
            }
            primary.crew.record.borrow_mut().transcripts[*transcript]
                .untaken
                .push_back(command);
        }
        end.put(&bytes);
    }

    /// One that is syncing may be empty, or say that it is loading.
    fn read_replica(&mut self, index: usize) {
        let node = &self.nodes[index];
        let reply = (index != PRIMARY)
            .then(|| node.ask(&Contents::command()))
            .flatten();
        let is_loading =
            |reply: &Value| matches!(reply, Value::Error(text) if text.starts_with("LOADING"));
        if let Some(reply) =
            reply.filter(|reply| !is_loading(reply) && reply.as_items() != Some(&[]))
        {
            let sighting = Sighting(
                Contents::from_reply(&reply),
                node.site.machine.latest() / 1000,
            );
            self.history.sightings[self.watches[index]].push_back(sighting);
        }
    }

    fn restart_stopped(&mut self) {
        while let Some(index) = self.nodes.iter().position(|node| node.has_stopped.get()) {
            self.restart(index, None);
        }
    }

    /// After a crash, or after a stop that is followed by a power cut.
    fn restart(&mut self, index: usize, crash: Option<Crash>) {
        let image = self.nodes[index].crash(crash.unwrap_or(Crash::PowerCut));
        if index == PRIMARY {
            self.end_life(&image, crash);
        }
        self.watches[index] = self.history.sightings.len();
        self.history.sightings.push(VecDeque::new());
        self.nodes[index] = Node::start(self.nodes[index].site.clone(), &image);
    }

    fn end_life(&mut self, image: &Image, crash: Option<Crash>) {
        self.clients.fill_with(|| None);
        let primary = &self.nodes[PRIMARY];
        let notes = std::mem::take(&mut *primary.disk_notes());
        let promise = match (crash, primary.site.fsync) {
            (None, _) | (_, Some("always")) | (Some(Crash::Kill), Some(_)) if notes.has_failed => {
                Promise::Writes
            }
            (None, _) | (_, Some("always")) | (Some(Crash::Kill), Some(_)) => Promise::Replies,
            _ => Promise::Nothing,
        };
        let snapshots = notes.saved.iter().map(|saved| Snapshot {
            contents: Contents::of_files(&saved.image, false),
            from: saved.from,
            to: saved.to,
        });
        self.history.lives.push(Life {
            record: primary.crew.record.take(),
            has_disk_failed: notes.has_failed,
            snapshots: snapshots.collect(),
            left: Contents::of_files(image, primary.site.fsync.is_some()),
            promise,
        });
    }

    /// Returns once every command has been answered, and every client has left.
    fn heal(&mut self) {
        self.network.part(false);
        self.nodes
            .iter()
            .for_each(|node| node.disk_notes().fails_one_in = None);
        // No stop takes longer.
        sleep(3_000_000);
        self.restart_stopped();
        self.nodes
            .iter()
            .for_each(|node| node.engine().admin.clients.pause.end());
        let primary = &self.nodes[PRIMARY];
        for (_, index) in self.clients.iter().flatten() {
            while !primary.crew.record.borrow().transcripts[*index]
                .untaken
                .is_empty()
            {
                let left = || {
                    primary.crew.record.borrow().transcripts[*index]
                        .untaken
                        .len()
                };
                let before = left();
                wait_until("a client gets on", || left() < before);
            }
        }
        wait_until("no client is blocked", || {
            primary.engine().admin.clients.blocked() == 0
        });
        wait_until("the disk works", || {
            primary.engine().admin.storage.check_sound().is_ok()
        });
        sleep(100_000);
        self.clients.fill_with(|| None);
        wait_until("the clients have left", || {
            primary.crew.unfinished.get() == 0
        });
    }

    fn check_convergence(&mut self) {
        let read = |node: &Node| Contents::from_reply(&node.ask(&Contents::command()).unwrap());
        let (primary, expected) = (&self.nodes[PRIMARY], read(&self.nodes[PRIMARY]));
        for replica in &self.nodes[1..] {
            let mark = |node: &Node| {
                node.engine()
                    .admin
                    .replication
                    .state()
                    .history
                    .mark()
                    .map(|mark| (mark.id, mark.offset))
            };
            wait_until("a replica has caught up", || {
                mark(replica).is_some_and(|own| Some(own) == mark(primary))
            });
            let found = read(replica);
            let now = primary
                .site
                .machine
                .latest()
                .max(replica.site.machine.latest())
                / 1000;
            assert!(
                found.live_at(now).eq(expected.live_at(now)),
                "a replica holds {found:?}, not {expected:?}"
            );
        }
        primary
            .site
            .machine
            .skew
            .update(|skew| skew + 2000 * LONGEST_LIFE as i64);
        for node in &self.nodes {
            let databases = || {
                node.engine()
                    .admin
                    .stats
                    .shards
                    .iter()
                    .flat_map(|shard| &shard.databases)
            };
            let stored = || databases().map(|db| db.keys.get() as usize).sum::<usize>();
            wait_until("expired keys have gone unread", || {
                stored() == expected.live_at(u64::MAX).count()
            });
        }
        wait_until("the turns have ended", || {
            primary.crew.unfinished.get() == 0
        });
        self.end_life(&primary.disk.left_by(Crash::Kill, |_| 0), Some(Crash::Kill));
    }

    fn check_flush(&self) {
        let reply = self.nodes[PRIMARY].ask(&["FLUSHALL", pick(["SYNC", "ASYNC"])]);
        assert_eq!(reply, Some(Value::ok()));
        for node in &self.nodes {
            wait_until("used memory is back at its start", || {
                node.engine().admin.stats.used_memory() == node.empty_bytes
            });
        }
    }
}
