//! The machines and the network. Nodes are numbered: first the servers, then the Sentinels.

mod wires;

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use shardine::config::sentinel::{GroupOptions, GroupState, SentinelState};
use shardine::state::sentinel::{Input, ProcessInfo, Sentinel, SentinelOutput, TICK, Value};

use self::wires::{Wire, WireId};
use super::Audit;
use super::server::{PORT, Server, address_of, node_at};

pub const DOWN_AFTER: u64 = 2000;
pub const FAILOVER_TIMEOUT: u64 = 8000;

#[derive(Default)]
struct Process {
    sentinel: Option<Sentinel>,
    disk: SentinelState,
    /// A write, and when it ends.
    writing: Option<(u64, SentinelState)>,
    inputs: Vec<Input>,
    advanced_at: u64,
    stalled_until: u64,
}

#[derive(Default)]
pub struct World {
    pub servers: Vec<Server>,
    /// Nodes reach those on their own side, unless the pair is cut.
    pub sides: Vec<u8>,
    pub cuts: BTreeSet<(usize, usize)>,
    pub latency: u64,
    /// The chance that a write fails.
    pub disk_faults: f64,
    /// The chance that a Sentinel restarts as it gives a vote.
    pub crashes: f64,
    pub audit: Audit,
    processes: Vec<Process>,
    wires: BTreeMap<WireId, Wire>,
    events: Vec<String>,
    now: u64,
    rng: Rng,
}

impl World {
    /// Node 0 is the primary. It returns once the Sentinels have found everybody.
    pub fn new(seed: u64, servers: usize, sentinels: usize, quorum: usize) -> Self {
        let options = GroupOptions {
            quorum,
            down_after: DOWN_AFTER,
            failover_timeout: FAILOVER_TIMEOUT,
            ..GroupOptions::default()
        };
        let mut world = Self {
            servers: vec![Server::default(); servers],
            sides: vec![0; servers + sentinels],
            rng: Rng::with_seed(!seed),
            ..Self::default()
        };
        for (node, server) in world.servers.iter_mut().enumerate() {
            server.priority = 100;
            server.upstream = (node > 0).then_some(0);
        }
        world.processes.resize_with(sentinels, Process::default);
        for (index, Process { disk, .. }) in world.processes.iter_mut().enumerate() {
            disk.id = format!("{index}").repeat(40);
            disk.groups
                .insert("m".into(), GroupState::new(address_of(0), options.clone()));
        }
        world.heal();
        let knows_all = |process: &Process| {
            let group = &process.disk.groups["m"];
            (group.replicas.len() + 1, group.sentinels.len() + 1) == (servers, sentinels)
        };
        assert!(world.run_until(30_000, |world| world.processes.iter().all(knows_all)));
        world.run_for(1000);
        world
    }

    pub fn sentinel_count(&self) -> usize {
        self.processes.len()
    }

    pub fn history(&self) -> String {
        let upstreams: Vec<_> = self.servers.iter().map(|server| server.upstream).collect();
        format!("{}\nat {}: {upstreams:?}", self.events.join("\n"), self.now)
    }

    /// By what a Sentinel has on its disk.
    pub fn primary_by(&self, sentinel: usize) -> usize {
        node_at(&self.processes[sentinel].disk.groups["m"].primary.host)
    }

    pub fn is_settled(&self) -> bool {
        let primary = self.primary_by(0);
        let conforms = |(node, server): (usize, &Server)| {
            server.upstream == (node != primary).then_some(primary)
        };
        (0..self.sentinel_count()).all(|at| self.primary_by(at) == primary)
            && self.servers.iter().enumerate().all(conforms)
    }

    pub fn heal(&mut self) {
        self.sides.fill(0);
        self.cuts.clear();
        self.latency = 2;
        self.disk_faults = 0.0;
        self.crashes = 0.0;
        (0..self.sides.len()).for_each(|node| self.revive(node));
    }

    fn process(&mut self, node: usize) -> Option<&mut Process> {
        self.processes
            .get_mut(node.checked_sub(self.servers.len())?)
    }

    pub fn stall(&mut self, node: usize, millis: u64) {
        let until = self.now + millis;
        self.process(node)
            .into_iter()
            .for_each(|process| process.stalled_until = until);
    }

    /// Of a Sentinel, only the disk is left. A write that was under way may have reached it.
    pub fn kill(&mut self, node: usize) {
        let is_written = self.rng.bool();
        if let Some(process) = self.process(node) {
            let Process { disk, writing, .. } = std::mem::take(process);
            process.disk = writing
                .filter(|_| is_written)
                .map_or(disk, |(_, state)| state);
        } else {
            self.servers[node].is_up = false;
            self.servers[node].linked_at = None;
        }
        self.wires.retain(|&(owner, _), _| owner != node);
        for wire in self.wires.values_mut().filter(|wire| wire.target == node) {
            wire.is_broken = true;
            wire.ticket = None;
        }
    }

    pub fn revive(&mut self, node: usize) {
        let now = self.now;
        let surroundings = ProcessInfo {
            port: PORT,
            password: Vec::new(),
            log_level: Vec::new(),
            is_log_level: |_| false,
            is_executable: |_| false,
            seed: self.rng.u64(..),
        };
        if let Some(Process { sentinel, disk, .. }) = self.process(node) {
            sentinel.get_or_insert_with(|| Sentinel::new(disk.clone(), surroundings, now));
        } else if !std::mem::replace(&mut self.servers[node].is_up, true) {
            self.servers[node].starts += 1;
        }
    }

    pub fn run_for(&mut self, millis: u64) {
        self.run_until(millis, |_| false);
    }

    pub fn run_until(&mut self, millis: u64, mut is_done: impl FnMut(&mut Self) -> bool) -> bool {
        let end = self.now + millis;
        while self.now < end {
            self.now += self.rng.u64(1..TICK / 2);
            self.replicate();
            for id in Vec::from_iter(self.wires.keys().copied()) {
                self.carry(id);
            }
            (self.servers.len()..self.sides.len()).for_each(|node| self.step(node));
            if is_done(self) {
                return true;
            }
        }
        false
    }

    fn reaches(&self, first: usize, second: usize) -> bool {
        let is_cut = self.cuts.contains(&(first, second)) || self.cuts.contains(&(second, first));
        self.sides[first] == self.sides[second] && !is_cut
    }

    fn arrival(&mut self) -> u64 {
        self.now + self.rng.u64(..=self.latency)
    }

    fn replicate(&mut self) {
        for node in 0..self.servers.len() {
            let source = self.servers[node].upstream.filter(|&upstream| {
                let source = &self.servers[upstream];
                source.is_up && source.upstream.is_none() && self.reaches(node, upstream)
            });
            let server = &mut self.servers[node];
            server.is_linked = server.is_up && source.is_some();
            if server.is_linked {
                server.linked_at = Some(self.now);
                server.offset = self.now.saturating_sub(server.lag);
            }
        }
    }

    fn step(&mut self, node: usize) {
        let now = self.now;
        let is_written = self.rng.f64() >= self.disk_faults;
        let process = self.process(node).unwrap();
        if let Some((_, state)) = process.writing.take_if(|(due, _)| *due <= now) {
            if is_written {
                process.disk = state;
            }
            process.inputs.push(Input::Persisted(is_written));
        }
        let is_idle = process.inputs.is_empty() && now < process.advanced_at + TICK;
        let (Some(sentinel), false) = (
            &mut process.sentinel,
            is_idle || now < process.stalled_until,
        ) else {
            return;
        };
        process.advanced_at = now;
        process
            .inputs
            .drain(..)
            .for_each(|input| sentinel.handle(now, input));
        let mut has_voted = false;
        for output in sentinel.advance(now) {
            has_voted |=
                matches!(&output, SentinelOutput::Answer(_, answer) if vote_in(answer).is_some());
            self.perform(node, output);
        }
        if has_voted && self.rng.f64() < self.crashes {
            self.kill(node);
            self.revive(node);
        }
    }

    fn perform(&mut self, node: usize, output: SentinelOutput) {
        let due = self.arrival();
        let sentinels = self.sentinel_count();
        let Process { disk, writing, .. } = &mut self.processes[node - self.servers.len()];
        match output {
            SentinelOutput::Connect(link, address) => {
                let wire = self.wires.entry((node, link)).or_default();
                wire.target = node_at(&address.host);
                wire.dialled_at = Some(self.now);
            }
            SentinelOutput::Close(link) => _ = self.wires.remove(&(node, link)),
            SentinelOutput::Send(link, words) => {
                let texts: Vec<_> = words
                    .iter()
                    .map(|word| str::from_utf8(word).unwrap())
                    .collect();
                match texts[..] {
                    ["SLAVEOF", "NO", "ONE"] => self.audit.note_promotion(&disk.id, sentinels),
                    ["SENTINEL", .., epoch, candidate] if candidate != "*" => {
                        self.audit
                            .note_vote(disk, epoch.parse().unwrap(), candidate);
                    }
                    _ => {}
                }
                if let Some(wire) = self.wires.get_mut(&(node, link)) {
                    wire.requests.push_back((due, words));
                }
            }
            SentinelOutput::Answer(ticket, answer) => {
                if let Some((epoch, candidate)) = vote_in(&answer) {
                    self.audit.note_vote(disk, epoch, candidate);
                }
                if let Some(wire) = self
                    .wires
                    .values_mut()
                    .find(|wire| wire.ticket == Some(ticket))
                {
                    wire.ticket = None;
                    wire.replies.push_back((due, answer));
                }
            }
            SentinelOutput::Persist(state) => assert!(writing.replace((due, *state)).is_none()),
            SentinelOutput::Event(_, name, text) => {
                self.audit.note_event(&disk.id, name, &text);
                self.events
                    .push(format!("{} node {node}: {name} {text}", self.now));
            }
            SentinelOutput::Log(..) => {}
            other => panic!("nothing calls for {other:?}"),
        }
    }
}

fn vote_in(answer: &Value) -> Option<(u64, &str)> {
    match answer {
        Value::Array(items) => match &items[..] {
            [_, Value::Bulk(leader), Value::Int(epoch)] if leader != b"*" => {
                Some((*epoch as u64, str::from_utf8(leader).unwrap()))
            }
            _ => None,
        },
        _ => None,
    }
}
