//! Replica migration: a primary that has lost all its replicas gets one from a shard with the most.

use std::collections::BTreeMap;

use super::View;
use crate::primitives::time::Millis;
use crate::state::cluster::NodeFlags;

/// After a failover, the other replicas need some time to follow the new primary.
const DELAY: Millis = 5000;

impl View {
    pub(super) fn adopt_orphan(&mut self) {
        let Some(own_primary) = self.myself().primary else {
            return;
        };
        let mut counts = BTreeMap::new();
        let working = || self.nodes().filter(|node| !node.is(NodeFlags::FAILING));
        for primary in working().filter_map(|node| self.primary_of(node)) {
            if primary.is_primary() && !primary.is(NodeFlags::FAILED) {
                *counts.entry(primary.id).or_insert(0) += 1;
            }
        }
        let most = counts.values().max();
        let spares = working().filter(|node| node.primary.and_then(|id| counts.get(&id)) == most);
        let settings = &self.settings.cluster;
        // Every replica works out the same choice, so only one moves.
        let is_chosen = spares.map(|node| node.id).min() == Some(self.me)
            && counts.get(&own_primary) > Some(&settings.migration_barrier)
            && settings.allows_replica_migration
            && self.is_up;
        let mut orphans = Vec::new();
        for node in self.nodes.values_mut() {
            let is_orphan = node.is_voter()
                && node.is(NodeFlags::WANTS_REPLICAS)
                && !node.is(NodeFlags::FAILED)
                && !counts.contains_key(&node.id);
            match node.orphaned_at {
                _ if !is_orphan => node.orphaned_at = 0,
                0 => node.orphaned_at = self.now,
                since if since + DELAY < self.now => orphans.push(node.id),
                _ => {}
            }
        }
        if let Some(orphan) = orphans.into_iter().min().filter(|_| is_chosen) {
            self.follow(orphan);
        }
    }
}
