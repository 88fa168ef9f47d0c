//! The end of a run: once the servers are left alone, all must come right.

use support::Value;

use super::Scenario;
use crate::faults::disk::Crash;
use crate::simulation::servers::contents::Contents;
use crate::simulation::servers::fibers::{pick, sleep, wait_until};
use crate::simulation::servers::generator::LONGEST_LIFE;
use crate::simulation::servers::node::Node;

impl Scenario {
    /// Returns once every command has been answered, and every client has left.
    pub(super) fn heal(&mut self) {
        self.network.part(false);
        self.nodes
            .iter()
            .for_each(|node| node.disk_notes().fails_one_in = None);
        // No stop takes longer.
        sleep(3_000_000);
        self.restart_stopped();
        self.nodes
            .iter()
            .for_each(|node| node.engine().server.clients.pause.end());
        let primary = &self.nodes[self.primary];
        primary.limit_memory(None);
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
            primary.engine().server.clients.blocked() == 0
        });
        wait_until("the disk works", || {
            primary.engine().server.status.check_sound().is_ok()
        });
        sleep(100_000);
        self.clients.fill_with(|| None);
        wait_until("the clients have left", || {
            primary.crew.unfinished.get() == 0
        });
    }

    pub(super) fn check_convergence(&mut self) {
        let read = |node: &Node| Contents::from_reply(&node.ask(&Contents::command()).unwrap());
        let primary = &self.nodes[self.primary];
        let expected = read(&self.nodes[self.primary]);
        for replica in self.nodes.iter().filter(|node| node.site.primary.is_some()) {
            let mark = |node: &Node| {
                node.engine()
                    .server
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
            let stats = &node.engine().server.stats;
            let stored = || stats.of_shards(|shard| shard.databases.sum(|db| &db.keys)) as usize;
            wait_until("expired keys have gone unread", || {
                stored() == expected.lasting_keys()
            });
        }
        wait_until("the turns have ended", || {
            primary.crew.unfinished.get() == 0
        });
        let image = primary.disk.left_by(Crash::Kill, |_| 0);
        self.end_life(Some((&image, Some(Crash::Kill))), None);
    }

    pub(super) fn check_flush(&self) {
        let reply = self.nodes[self.primary].ask(&["FLUSHALL", pick(["SYNC", "ASYNC"])]);
        assert_eq!(reply, Some(Value::ok()));
        for node in &self.nodes {
            // This policy goes on remembering a few evicted keys, in two bytes each.
            let remembers = node.site.policy == Some("allkeys-adaptive");
            let start = node.empty_bytes..=node.empty_bytes + if remembers { 256 } else { 0 };
            wait_until("used memory is back at its start", || {
                start.contains(&node.engine().server.stats.used_memory())
            });
        }
    }
}
