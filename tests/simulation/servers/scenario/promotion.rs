//! A replica takes the primary's place, by REPLICAOF NO ONE or by FAILOVER, and the others follow it.
//!
//! The heir has no clients and evicts nothing until it has been read, so that what it was promoted with is known.

use shardine::state::replication::Failover;
use support::Value;

use super::{Scenario, is_refusal};
use crate::faults::disk::Crash;
use crate::simulation::servers::audit::{Guarantee, Heir, Sighting};
use crate::simulation::servers::contents::Contents;
use crate::simulation::servers::coverage::Event;
use crate::simulation::servers::fibers::{below, one_in, pick, sleep, tick, wait_until};
use crate::simulation::servers::model::dismissal;
use crate::simulation::servers::node::{HOST, Node};

impl Scenario {
    pub(super) fn promote(&mut self) {
        let heir = below(self.nodes.len());
        if heir == self.primary || self.nodes.iter().any(|node| node.may_stop.get()) {
            return;
        }
        self.nodes[heir].disk_notes().fails_one_in = None;
        self.nodes[heir].limit_memory(None);
        if one_in(3) {
            // This holds its stream, so that it falls behind.
            self.nodes[heir].demand(&["CLIENT", "PAUSE", "30", "WRITE"]);
        }
        self.send_burst();
        if one_in(2) {
            let replicas = (self.nodes.len() - 1).to_string();
            self.send(vec![["WAIT", &replicas, "20"].map(String::from).into()]);
            sleep(below(pick([300, 20_000])));
            self.send_burst();
        }
        let had_aof = self.nodes[heir].has_whole_aof();
        let promoted_at = match one_in(2) {
            true => self.fail_over(heir),
            false => self.force_promotion(heir),
        };
        if promoted_at.is_some() {
            self.primary = heir;
            self.promoted_at = promoted_at;
            let node = &self.nodes[heir];
            self.lacked_aof = node.site.fsync.is_some() && !(had_aof && node.has_whole_aof());
            Event::PromotionBeforeRewrite.add(self.lacked_aof);
        }
        self.nodes[heir].limit_memory(Some(2000));
        if promoted_at.is_some() {
            // Its stream may now grow past the offsets of replicas that have writes which it lacks.
            (0..below(4)).for_each(|_| self.send_burst());
            self.gather_replicas();
            self.network.part(false);
            if self.lacked_aof {
                self.send_burst();
                self.restart(heir, Some(Crash::Kill));
            }
        }
    }

    /// As a Sentinel does it. The old primary takes writes for a while longer, which are lost.
    fn force_promotion(&mut self, index: usize) -> Option<u64> {
        let node = &self.nodes[index];
        let reply = node.demand(&["REPLICAOF", "NO", "ONE"]);
        if is_refusal(&reply, "LOADING") {
            return None;
        }
        assert_eq!(reply, Value::ok());
        // A replica loses its history when a full sync empties it, and may lose writes when it restarts.
        let guarantee = match node.engine().server.replication.state().history.previous() {
            Some(_) => Guarantee::Awaited {
                since: node.started_at,
                replicas: self.nodes.len() - 1,
            },
            None => Guarantee::Nothing,
        };
        let port = node.site.port;
        let heir = self.read_heir(index, guarantee);
        let promoted_at = tick();
        self.send_burst();

        let old = &mut self.nodes[self.primary];
        if one_in(3) {
            let crash = pick(Crash::ALL);
            let image = old.crash(crash);
            old.site.primary = Some(port);
            self.end_life(Some((&image, Some(crash))), Some(heir));
            self.start(self.primary, &image);
            Event::PromotionAfterCrash.note();
        } else {
            // The model could not follow its clients' reads once it had the heir's data.
            self.network.part(true);
            prepare_demotion(old);
            assert_eq!(
                old.demand(&["REPLICAOF", HOST, &port.to_string()]),
                Value::ok()
            );
            self.end_demoted_life(heir);
            Event::PromotionAndDemotion.note();
        }
        Some(promoted_at)
    }

    fn fail_over(&mut self, index: usize) -> Option<u64> {
        self.network.part(false);
        let old = &self.nodes[self.primary];
        let node = &self.nodes[index];
        // The old primary's clients must not find a key gone that has expired only by the heir's clock.
        let lag = node
            .site
            .machine
            .latest()
            .saturating_sub(old.site.machine.clock());
        old.site.machine.skew.update(|skew| skew + lag as i64);
        prepare_demotion(old);
        let port = node.site.port.to_string();
        if old.demand(&["FAILOVER", "TO", HOST, &port, "TIMEOUT", "100"]) != Value::ok() {
            return None;
        }
        self.send_burst();
        let state = |index: usize| self.nodes[index].engine().server.replication.state();
        wait_until("FAILOVER has ended", || {
            state(self.primary).failover == Failover::None
        });
        let is_demoted = state(self.primary).upstream.is_some();
        let is_promoted = state(index).upstream.is_none();
        assert_eq!(is_demoted, is_promoted, "FAILOVER must leave one primary");
        if !is_promoted {
            // Some may have been dismissed before it was given up.
            self.clients.fill_with(|| None);
            return None;
        }
        let heir = self.read_heir(index, Guarantee::All);
        let promoted_at = tick();
        self.end_demoted_life(heir);
        Event::Failover.note();
        Some(promoted_at)
    }

    /// What it holds must be a state that a primary had, no earlier than any that it has shown.
    fn read_heir(&mut self, index: usize, guarantee: Guarantee) -> Heir {
        let node = &self.nodes[index];
        let mut reply = Value::Null;
        wait_until("the heir's disk works", || {
            reply = node.demand(&Contents::command());
            !reply.is_error()
        });
        let contents = Contents::from_reply(&reply);
        let now = node.site.machine.latest() / 1000;
        if !contents.0.is_empty() {
            self.history.sightings[self.watches[index]].push_back(Sighting(contents.clone(), now));
        }
        Heir {
            held: Sighting(contents, now),
            guarantee,
        }
    }

    fn end_demoted_life(&mut self, heir: Heir) {
        let crew = &self.nodes[self.primary].crew;
        crew.record.borrow_mut().conditions.demoted_at = Some(tick());
        self.send_burst();
        let old = &self.nodes[self.primary];
        wait_until("no client is blocked", || {
            old.engine().server.clients.blocked() == 0
        });
        sleep(below(10_000));
        wait_until("the dismissed clients have been closed", || {
            let record = old.crew.record.borrow();
            let mut open = record.transcripts.iter().filter(|it| it.left_at.is_none());
            open.all(|transcript| !transcript.replies.contains(&dismissal()))
        });
        self.clients.fill_with(|| None);
        wait_until("the clients have left", || old.crew.unfinished.get() == 0);
        let asked_at = old.crew.record.borrow().conditions.demotion_asked_at;
        old.disk_notes()
            .saved
            .retain(|saved| Some(saved.to) < asked_at);
        self.end_life(None, Some(heir));
    }

    fn gather_replicas(&mut self) {
        let port = self.nodes[self.primary].site.port;
        for node in &mut self.nodes {
            node.site.primary = (node.site.port != port).then_some(port);
            if node.site.primary.is_some() {
                wait_until("a replica follows the heir", || {
                    !node
                        .demand(&["REPLICAOF", HOST, &port.to_string()])
                        .is_error()
                });
            }
        }
    }
}

/// A reply that races with a failure of the AOF is withheld until the disk works again, so it is made to work.
fn prepare_demotion(node: &Node) {
    node.disk_notes().fails_one_in = None;
    let conditions = &mut node.crew.record.borrow_mut().conditions;
    conditions.demotion_asked_at.get_or_insert_with(tick);
}
