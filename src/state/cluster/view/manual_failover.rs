//! Manual failover. The primary pauses writes and announces its offset. The replica catches up to that offset
//! and then holds an election at once, so no write is lost.

use super::View;
use crate::primitives::time::Millis;
use crate::resp::Error;
use crate::state::cluster::wire::{Beat, Body, Header};
use crate::state::cluster::{NodeFlags, NodeId};

/// A replica gives up after this. Its primary waits twice as long, in case the replica succeeds at the last
/// instant.
const TIMEOUT: Millis = 5000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Manner {
    Agreed,
    /// FORCE: without the primary's agreement.
    Forced,
    /// TAKEOVER: without an election either.
    Takeover,
}

pub struct ManualFailover {
    ends_at: Millis,
    stage: Stage,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// On the primary, with the ID of the replica that takes over. Some writes may still be running.
    Pausing(NodeId),
    Paused(NodeId),
    /// This stage and the later ones are the replica's.
    Asked,
    CatchingUp(u64),
    Ready,
}

impl View {
    pub fn fail_over(&mut self, manner: Manner) -> Result<(), Error> {
        if self.myself().is_primary() {
            return Err(Error::new(
                "ERR You should send CLUSTER FAILOVER to a replica",
            ));
        }
        let unknown = Error::new("ERR I'm a replica but my master is unknown to me");
        let primary = self.primary_of(self.myself()).ok_or(unknown)?;
        let is_reachable = !primary.is(NodeFlags::FAILED) && self.link_to(primary).is_some();
        match manner {
            Manner::Agreed if !is_reachable => {
                return Err(Error::new(
                    "ERR Master is down or failed, please use CLUSTER FAILOVER FORCE",
                ));
            }
            Manner::Agreed => {
                self.send_to(primary.id, Body::StartManualFailover);
                self.begin_manual_failover(Stage::Asked, TIMEOUT);
            }
            Manner::Forced => self.begin_manual_failover(Stage::Ready, TIMEOUT),
            Manner::Takeover => {
                self.bump_epoch();
                self.replace_primary();
            }
        }
        Ok(())
    }

    /// Whether writes must wait. Call [`Self::note_writes_stopped`] when the last running write has ended.
    pub fn holds_writes(&self) -> bool {
        matches!(self.stage(), Some(Stage::Pausing(_) | Stage::Paused(_)))
    }

    pub fn awaits_last_write(&self) -> bool {
        matches!(self.stage(), Some(Stage::Pausing(_)))
    }

    /// Declares that the offset that the view was last given is final.
    pub fn note_writes_stopped(&mut self) {
        if let Some(Stage::Pausing(successor)) = self.stage() {
            self.set_stage(Stage::Paused(successor));
            self.advance_manual_failover();
        }
    }

    pub(super) fn is_paused(&self) -> bool {
        matches!(self.stage(), Some(Stage::Paused(_)))
    }

    pub(super) fn may_take_over(&self) -> bool {
        self.stage() == Some(Stage::Ready)
    }

    pub(super) fn on_manual_failover_request(&mut self, successor: NodeId) {
        let node = &self.nodes[&successor];
        if node.primary == Some(self.me) && self.myself().is_primary() {
            tracing::info!("Stopping writes, to hand over to {node}");
            self.begin_manual_failover(Stage::Pausing(successor), 2 * TIMEOUT);
            self.output.must_reroute = true;
        }
    }

    pub(super) fn on_primary_paused(&mut self, header: &Header) {
        if self.stage() == Some(Stage::Asked) && self.myself().primary == Some(header.sender) {
            self.set_stage(Stage::CatchingUp(header.offset));
            self.advance_manual_failover();
        }
    }

    pub(super) fn advance_manual_failover(&mut self) {
        if self
            .manual_failover
            .take_if(|it| it.ends_at < self.now)
            .is_some()
        {
            tracing::warn!("The manual failover has timed out");
            self.output.must_reroute = true;
        }
        let has_data = self.progress.is_linked;
        match self.stage() {
            Some(Stage::Paused(successor)) if self.peer(successor).is_some() => {
                self.ping(successor, Beat::Ping)
            }
            Some(Stage::CatchingUp(offset)) if has_data && self.progress.offset >= offset => {
                self.set_stage(Stage::Ready);
                self.election = None;
                self.run_election();
            }
            _ => {}
        }
    }

    fn begin_manual_failover(&mut self, stage: Stage, timeout: Millis) {
        let ends_at = self.now + timeout;
        self.manual_failover = Some(ManualFailover { ends_at, stage });
        self.election = None;
    }

    fn stage(&self) -> Option<Stage> {
        self.manual_failover
            .as_ref()
            .map(|manual_failover| manual_failover.stage)
    }

    fn set_stage(&mut self, stage: Stage) {
        if let Some(manual_failover) = &mut self.manual_failover {
            manual_failover.stage = stage;
        }
    }
}
