//! Whether the cluster is up, as this node sees it. The node must be in touch with a majority of the voters.
//! With `cluster-require-full-coverage`, every slot must also have a working owner.

use super::View;
use crate::primitives::time::Millis;
use crate::state::cluster::{NodeFlags, SLOTS};

const QUIET_AFTER_START: Millis = 2000;
const MIN_QUIET: Millis = 500;
const MAX_QUIET: Millis = 5000;

#[derive(Clone, Copy, Default)]
pub struct SlotCensus {
    pub assigned_slots: usize,
    pub suspected_slots: usize,
    pub failed_slots: usize,
    pub voters: usize,
    pub failing_voters: usize,
}

impl SlotCensus {
    pub fn working_slots(&self) -> usize {
        self.assigned_slots - self.suspected_slots - self.failed_slots
    }
}

impl View {
    pub fn is_up(&self) -> bool {
        self.is_up
    }

    pub fn census(&self) -> SlotCensus {
        let mut census = SlotCensus::default();
        for node in self.nodes().filter(|node| !node.slots.is_empty()) {
            let slots = node.slots.len();
            census.assigned_slots += slots;
            census.voters += 1;
            census.failing_voters += usize::from(node.is(NodeFlags::FAILING));
            if node.is(NodeFlags::FAILED) {
                census.failed_slots += slots;
            } else if node.is(NodeFlags::SUSPECTED) {
                census.suspected_slots += slots;
            }
        }
        census
    }

    /// Keeps a primary from serving until other nodes can tell it that it has been replaced. This is called
    /// again after loading, which may take long.
    pub fn stay_quiet_after_start(&mut self) {
        if self.nodes.len() > 1 {
            self.quiet_until = self.now + QUIET_AFTER_START;
        }
    }

    pub(super) fn review_health(&mut self) {
        let census = self.census();
        let has_majority = census.voters - census.failing_voters > census.voters / 2;
        if !has_majority && census.voters > 0 {
            self.quiet_until = self.now + self.timeout().clamp(MIN_QUIET, MAX_QUIET);
        }
        let is_covered = census.assigned_slots == usize::from(SLOTS) && census.failed_slots == 0;
        let is_quiet = !self.is_up && self.myself().is_primary() && self.now < self.quiet_until;
        let is_up =
            has_majority && !is_quiet && (is_covered || !self.settings.cluster.needs_full_coverage);
        if is_up != self.is_up {
            match is_up {
                true => tracing::info!("Cluster state changed: ok"),
                false => tracing::warn!("Cluster state changed: fail"),
            }
            self.is_up = is_up;
            self.output.must_reroute = true;
        }
    }
}
