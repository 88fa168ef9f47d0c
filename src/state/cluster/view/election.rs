//! Elections: a failed primary's replica asks the voters for a new epoch, and each gives one vote in
//! an epoch.

use super::View;
use crate::primitives::time::Millis;
use crate::state::cluster::wire::{Body, Header, Marks};
use crate::state::cluster::{Node, NodeFlags, NodeId};

/// A replica waits this much longer for each other replica of its primary that has a higher offset.
const RANK_DELAY: Millis = 1000;
/// The wait for news of the failure to spread. A random delay of up to the same length is added.
const MAX_BASE_DELAY: Millis = 500;

pub struct Election {
    starts_at: Millis,
    rank: u64,
    /// `None` until the votes have been requested.
    epoch: Option<u64>,
    voters: Vec<NodeId>,
}

impl View {
    pub(super) fn run_election(&mut self) {
        if !self.is_candidate() {
            // An election that has begun is remembered, so that the next does not come too soon.
            self.election.take_if(|election| election.epoch.is_none());
            return;
        }
        let duration = (2 * self.timeout()).max(2000);
        let now = self.now;
        let rank = if self.may_take_over() { 0 } else { self.rank() };
        let is_current = |election: &Election| now <= election.starts_at + 2 * duration;
        if !self.election.as_ref().is_some_and(is_current) {
            self.schedule_election(rank);
        }
        let quorum = self.quorum();
        let election = self.election.as_mut().expect("one has been scheduled");
        match election.epoch {
            None if rank > election.rank => {
                election.starts_at += (rank - election.rank) * RANK_DELAY;
                election.rank = rank;
            }
            _ if now < election.starts_at || now > election.starts_at + duration => {}
            None => {
                self.current_epoch = self.current_epoch.saturating_add(1);
                election.epoch = Some(self.current_epoch);
                tracing::info!("Asking for votes in epoch {}", self.current_epoch);
                self.output.must_save = true;
                self.broadcast(Body::VoteRequest, |_| true);
            }
            Some(epoch) if election.voters.len() >= quorum => {
                let me = self.myself_mut();
                me.config_epoch = me.config_epoch.max(epoch);
                self.replace_primary();
            }
            Some(_) => {}
        }
    }

    fn is_candidate(&self) -> bool {
        let primary = self.primary_of(self.myself());
        let Some(primary) = primary.filter(|primary| primary.is_voter()) else {
            return false;
        };
        let is_needed = primary.is(NodeFlags::FAILED) && !self.settings.cluster.never_fails_over;
        self.may_take_over() || (is_needed && self.has_recent_data())
    }

    fn has_recent_data(&self) -> bool {
        let factor = self.settings.cluster.validity_factor;
        // One timeout passes before any failure is known.
        let most_age = self.timeout().saturating_mul(factor + 1);
        let most_age = most_age.saturating_add(self.settings.replication_ping_period);
        let in_touch_at = self.progress.in_touch_at;
        factor == 0 || in_touch_at.is_some_and(|at| self.since(at) <= most_age)
    }

    fn rank(&self) -> u64 {
        let me = self.myself();
        let is_ahead = |node: &&Node| {
            node.primary == me.primary
                && node.offset > me.offset
                && !node.is(NodeFlags::NO_FAILOVER)
        };
        self.nodes().filter(is_ahead).count() as u64
    }

    fn schedule_election(&mut self, rank: u64) {
        let base = MAX_BASE_DELAY.min(self.timeout() / 8);
        let delay = match self.may_take_over() {
            true => 0,
            false => base + self.rng.u64(..=base) + rank * RANK_DELAY,
        };
        self.election = Some(Election {
            starts_at: self.now + delay,
            rank,
            epoch: None,
            voters: Vec::new(),
        });
        // The primary's other replicas need this node's offset to rank themselves.
        let primary = self.myself().primary;
        self.announce(|node| node.primary == primary);
    }

    pub(super) fn replace_primary(&mut self) {
        let slots = self.primary_or_self(self.myself()).slots.clone();
        self.make_primary(self.me);
        self.assign(&slots, Some(self.me));
        self.election = None;
        self.manual_failover = None;
        self.quiet_until = 0;
        let epoch = self.myself().config_epoch;
        tracing::info!("This node has taken over from its primary, in epoch {epoch}");
        self.review_health();
        self.announce(|_| true);
    }

    pub(super) fn on_vote(&mut self, header: &Header) {
        let is_voter = self.nodes[&header.sender].is_voter();
        if let Some(election) = &mut self.election
            && is_voter
            && election
                .epoch
                .is_some_and(|epoch| header.current_epoch >= epoch)
            && !election.voters.contains(&header.sender)
        {
            election.voters.push(header.sender);
            self.run_election();
        }
    }

    pub(super) fn on_vote_request(&mut self, header: &Header) {
        if !self.myself().is_voter() {
            return;
        }
        let candidate = &self.nodes[&header.sender];
        let epoch = header.current_epoch;
        match self.check_candidate(candidate, header) {
            Err(reason) => tracing::info!("No vote for {candidate} in epoch {epoch}: {reason}"),
            Ok(primary) => {
                tracing::info!("Voting for {candidate} in epoch {epoch}");
                self.nodes[&primary].voted_at = self.now;
                self.last_vote_epoch = epoch;
                self.output.must_save = true;
                self.send_to(header.sender, Body::Vote);
            }
        }
    }

    /// Checks whether a candidate may have this node's vote, and returns the primary that it would replace.
    fn check_candidate(&self, candidate: &Node, header: &Header) -> Result<NodeId, &'static str> {
        let primary = self
            .primary_of(candidate)
            .ok_or("it is no known node's replica")?;
        let has_newer_claim = |node: &Node| {
            let slots = node.slots.without(&self.disowned);
            node.config_epoch > header.config_epoch && !slots.within(&header.slots).is_empty()
        };
        if header.current_epoch < self.current_epoch {
            Err("the epoch has passed")
        } else if self.last_vote_epoch >= self.current_epoch {
            Err("this node has voted in it")
        } else if !primary.is(NodeFlags::FAILED) && !header.marks.contains(Marks::FORCED) {
            Err("its primary has not failed")
        } else if self.since(primary.voted_at) < 2 * self.timeout() {
            Err("this node has just voted to replace that primary")
        } else if self.nodes().any(has_newer_claim) {
            Err("there is a newer claim on its slots")
        } else {
            Ok(primary.id)
        }
    }
}
