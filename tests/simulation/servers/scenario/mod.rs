//! What befalls a primary and its replicas in one run.

mod ending;
mod pause;
mod promotion;

use std::collections::VecDeque;
use std::sync::Arc;

use support::{Value, encode_command};

use super::audit::{Heir, History, Life, Remains, Sighting, Snapshot};
use super::contents::Contents;
use super::coverage::Event;
use super::fibers::{self, Machine, below, one_in, pick, sleep};
use super::generator::{self, Command};
use super::model::Durability;
use super::network::{End, Switchboard};
use super::node::{Node, Site, is_in_mid_walk};
use crate::faults::disk::{Crash, Image};

const EVENTS: usize = 300;
const POLICIES: [&str; 6] = [
    "allkeys-lru",
    "allkeys-lfu",
    "allkeys-random",
    "allkeys-adaptive",
    "volatile-lru",
    "volatile-ttl",
];

pub struct Scenario {
    network: Arc<Switchboard>,
    nodes: Vec<Node>,
    primary: usize,
    /// If the primary began its life as a replica, the tick at which it had been promoted.
    promoted_at: Option<u64>,
    /// It had yet to rewrite its AOF after a full sync when it was promoted.
    lacked_aof: bool,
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
        let policy = one_in(3).then(|| pick(POLICIES));
        let start = |index: usize| {
            let fsync = pick([None, Some("everysec"), Some("always"), Some("always")]);
            let site = Site {
                port: index as u16 + 1,
                primary: (index > 0).then(|| below(index) as u16 + 1),
                // The model learns of evictions from the log, so there must be one.
                fsync: fsync.or(policy.and(Some("everysec"))),
                policy,
                is_clustered: false,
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
            primary: 0,
            promoted_at: None,
            lacked_aof: false,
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
            // Memory grows in steps that are large beside this data, so the limit is kept near what is in use.
            5..11 if node.site.policy.is_some() && !node.may_stop.get() => {
                node.limit_memory(Some(pick([0, 200, 2000])));
            }
            _ => self.send_pipeline(),
        }
    }

    fn disturb(&mut self) {
        let index = pick([self.primary, below(self.nodes.len())]);
        let node = &self.nodes[index];
        match below(21) {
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
            12 => {
                node.may_stop.set(true);
                node.tell(&["SHUTDOWN"]);
            }
            17 | 18 => self.pause(),
            19 | 20 => self.promote(),
            16 => _ = node.tell(&["CLIENT", "PAUSE", pick(["3", "30"]), "WRITE"]),
            13 => *fibers::rng().choice(&mut self.clients).unwrap() = None,
            _ => self.restart(index, Some(pick(Crash::ALL))),
        }
    }

    fn send_pipeline(&mut self) {
        let commands = (0..=below(pick([1, 1, 4, 30])))
            .flat_map(|_| generator::commands(&mut fibers::rng(), self.keys));
        self.send(commands.collect());
    }

    /// Some pipelines in quick succession, so that turns are under way when this returns.
    fn send_burst(&mut self) {
        for _ in 0..below(5) {
            self.send_pipeline();
            sleep(below(pick([1, 30, 300])));
        }
    }

    fn send(&mut self, commands: Vec<Command>) {
        let primary = &self.nodes[self.primary];
        let mut bytes = Vec::new();
        let client = fibers::rng().choice(&mut self.clients).unwrap();
        let (end, transcript) = client.get_or_insert_with(|| primary.connect());
        for command in commands {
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

    /// One that is syncing may be empty, or say that it is loading. One that was a primary refuses to
    /// show what it then failed to log.
    fn read_replica(&mut self, index: usize) {
        if index == self.primary {
            return;
        }
        let node = &self.nodes[index];
        let removed_fields = || {
            let shards = node.engine().server.stats.shards.iter();
            shards
                .map(|shard| shard.expired_fields.total())
                .sum::<u64>()
        };
        let before = removed_fields();
        Event::ReplicaReadInMidWalk.add(is_in_mid_walk(node.engine()));
        let reply = node.ask(&Contents::command());
        assert_eq!(removed_fields(), before, "a replica removed expired fields");
        let shows_nothing = |reply: &Value| {
            is_refusal(reply, "LOADING")
                || (is_refusal(reply, "MISCONF") && node.disk_notes().has_failed)
                || reply.as_items() == Some(&[])
        };
        if let Some(reply) = reply.filter(|reply| !shows_nothing(reply)) {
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
        let engine = self.nodes[index].engine();
        Event::CrashInMidWalk.add(crash.is_some() && is_in_mid_walk(engine));
        let stale_values = (engine.server.stats).of_shards(|it| it.leases.stale_values.get());
        Event::StaleValueKept.add(stale_values > 0);
        let image = self.nodes[index].crash(crash.unwrap_or(Crash::PowerCut));
        if index == self.primary {
            self.end_life(Some((&image, crash)), None);
        }
        self.start(index, &image);
    }

    fn start(&mut self, index: usize, image: &Image) {
        self.watches[index] = self.history.sightings.len();
        self.history.sightings.push(VecDeque::new());
        self.nodes[index] = Node::start(self.nodes[index].site.clone(), image);
    }

    /// A primary that has crashed or stopped leaves files. One that has been demoted leaves only an heir.
    fn end_life(&mut self, files: Option<(&Image, Option<Crash>)>, heir: Option<Heir>) {
        self.clients.fill_with(|| None);
        let primary = &self.nodes[self.primary];
        let promoted_at = self.promoted_at.take();
        let mut record = primary.crew.record.take();
        let saved = std::mem::take(&mut primary.disk_notes().saved);
        let conditions = &mut record.conditions;
        conditions.has_disk_failed = primary.disk_notes().has_failed || self.lacked_aof;
        conditions.policy = primary.site.policy;

        let own = saved
            .iter()
            .filter(|saved| promoted_at.is_none_or(|at| at < saved.from));
        let snapshots = own.map(|saved| Snapshot {
            contents: Contents::of_files(&saved.image, false),
            from: saved.from,
            to: saved.to,
        });
        let lacked_aof = std::mem::take(&mut self.lacked_aof);
        let remains = files.map(|(image, crash)| {
            let durability = match (crash, primary.site.fsync) {
                (None, _) | (_, Some("always")) => Durability::Replies,
                (Some(Crash::Kill), Some(_)) if !lacked_aof => Durability::Replies,
                _ => Durability::Nothing,
            };
            let durability = match conditions.has_disk_failed {
                true => durability.min(Durability::Writes),
                false => durability,
            };
            let contents = Contents::of_files(image, primary.site.fsync.is_some());
            let sighting = promoted_at.map(|_| {
                let sighting = Sighting(contents.clone(), primary.site.machine.latest() / 1000);
                self.history.sightings.push([sighting].into());
                self.history.sightings.len() - 1
            });
            Remains {
                contents,
                durability,
                sighting,
            }
        });
        self.history.lives.push(Life {
            snapshots: snapshots.collect(),
            record,
            remains,
            heir,
        });
    }
}

fn is_refusal(reply: &Value, code: &str) -> bool {
    matches!(reply, Value::Error(text) if text.starts_with(code))
}
