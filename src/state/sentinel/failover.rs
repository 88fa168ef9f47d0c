//! A failover that this Sentinel leads: choosing a replica, promoting it, and repointing the others.

use std::cmp::Reverse;

use super::context::SentinelContext;
use super::election::VoteCount;
use super::group::{Group, PRIMARY};
use super::ledger::Version;
use super::member::{Member, Role};
use crate::primitives::time::Millis;

/// The highest epoch that a RESP integer can hold.
const LAST_EPOCH: u64 = i64::MAX as u64;

#[derive(Clone, Copy)]
pub struct Failover {
    pub epoch: u64,
    pub stage: FailoverStage,
    pub stage_since: Millis,
    /// Whether SENTINEL FAILOVER started it. Such a failover needs no votes.
    pub is_forced: bool,
    /// The version of the state that holds this Sentinel's own vote. The failover waits until that is on disk.
    pub version: Version,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FailoverStage {
    Election,
    Selection,
    Promotion,
    Repointing,
}

impl FailoverStage {
    pub fn name(self) -> &'static str {
        match self {
            Self::Election => "wait_start",
            Self::Selection => "select_slave",
            Self::Promotion => "wait_promotion",
            Self::Repointing => "reconf_slaves",
        }
    }
}

/// How far a replica has got in a failover.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Repointing {
    NotAsked,
    /// This is the replica to be promoted.
    Chosen,
    Asked(Millis),
    Syncing,
    Done,
}

impl Group {
    fn chosen(&self) -> Option<usize> {
        let mut members = self.members.iter();
        members.position(|member| member.repointing == Repointing::Chosen)
    }

    /// The index of the server that clients should write to.
    pub fn acting_primary(&self) -> usize {
        let is_promoted = self.stage() == Some(FailoverStage::Repointing);
        self.chosen().filter(|_| is_promoted).unwrap_or(PRIMARY)
    }

    fn stage(&self) -> Option<FailoverStage> {
        self.failover.map(|failover| failover.stage)
    }

    fn enter(&mut self, stage: FailoverStage, now: Millis) {
        if let Some(failover) = &mut self.failover {
            failover.stage = stage;
            failover.stage_since = now;
        }
    }

    /// Returns false only if the epochs have run out.
    pub fn begin_failover(&mut self, is_forced: bool, context: &mut SentinelContext) -> bool {
        if context.epoch == LAST_EPOCH {
            self.warn("-failover-abort-no-epoch-left", PRIMARY, context);
            self.may_stand_at = context.now + 60_000;
            return false;
        }
        let epoch = context.epoch + 1;
        self.learn_epoch(epoch, context);
        self.warn("+try-failover", PRIMARY, context);
        self.vote_for(&context.id.clone(), epoch, context);
        self.failover = Some(Failover {
            epoch,
            stage: FailoverStage::Election,
            stage_since: context.now,
            is_forced,
            version: context.ledger.note_change(),
        });
        self.members
            .iter_mut()
            .for_each(|member| member.opinion.asked_at = None);
        self.want_reports();
        true
    }

    pub fn drop_failover(&mut self) {
        self.failover = None;
        for member in &mut self.members {
            member.repointing = Repointing::NotAsked;
        }
    }

    fn abort(&mut self, event: &'static str, context: &mut SentinelContext) {
        self.warn(event, PRIMARY, context);
        self.drop_failover();
    }

    pub fn advance_failover(&mut self, context: &mut SentinelContext) {
        let Some(failover) = self.failover else {
            if self.agreed_down_since.is_some() && context.now >= self.may_stand_at {
                self.begin_failover(false, context);
            }
            return;
        };
        let is_late = context.age(failover.stage_since) > self.options.failover_timeout;
        match failover.stage {
            FailoverStage::Election => self.await_election(failover, context),
            FailoverStage::Selection => self.select(failover, context),
            FailoverStage::Promotion if is_late => {
                self.abort("-failover-abort-slave-timeout", context)
            }
            FailoverStage::Promotion => {}
            FailoverStage::Repointing => self.repoint(is_late, context),
        }
    }

    fn await_election(&mut self, failover: Failover, context: &mut SentinelContext) {
        let timeout = context
            .periods
            .election_timeout
            .min(self.options.failover_timeout);
        let tally = match context.ledger.has_saved(failover.version) {
            _ if context.age(failover.stage_since) > timeout => VoteCount::Lost,
            false => VoteCount::Open,
            true if failover.is_forced => VoteCount::Won,
            true => self.tally(failover.epoch, context),
        };
        match tally {
            VoteCount::Open => {}
            VoteCount::Lost => self.abort("-failover-abort-not-elected", context),
            VoteCount::Split => {
                self.abort("-failover-abort-not-elected", context);
                self.may_stand_at = context.now + self.stagger(context);
            }
            VoteCount::Won => {
                self.warn("+elected-leader", PRIMARY, context);
                self.warn("+failover-state-select-slave", PRIMARY, context);
                self.enter(FailoverStage::Selection, context.now);
                self.advance_failover(context);
            }
        }
    }

    /// Chooses the replica to promote, after waiting briefly for each replica's latest offset.
    fn select(&mut self, failover: Failover, context: &mut SentinelContext) {
        let since = self
            .primary()
            .health
            .down_since
            .unwrap_or(failover.stage_since);
        let is_stale =
            |replica: &Member| replica.is_usable() && replica.report.received_at < Some(since);
        if self.with_role(Role::Replica).any(is_stale)
            && context.age(failover.stage_since) < context.periods.ping
        {
            return;
        }
        let Some(best) = self.best_replica(context) else {
            return self.abort("-failover-abort-no-good-slave", context);
        };
        self.warn("+selected-slave", best, context);
        self.notice("+failover-state-send-slaveof-noone", best, context);
        self.members[best].repointing = Repointing::Chosen;
        self.order(best, None, context);
        self.notice("+failover-state-wait-promotion", best, context);
        self.enter(FailoverStage::Promotion, context.now);
    }

    /// Among the healthy replicas that were recently in touch with the primary, chooses by the lowest priority,
    /// then the highest offset, then the lowest run ID.
    pub fn best_replica(&self, context: &SentinelContext) -> Option<usize> {
        let periods = &context.periods;
        let down_since = self.primary().health.down_since;
        let (outage, validity) = match down_since {
            Some(since) => (context.age(since), 5 * periods.ping),
            None => (0, 3 * periods.info),
        };
        let longest_break = outage + 10 * self.options.down_after;
        let fit = self.places(Role::Replica).into_iter().filter(|&at| {
            let replica = &self.members[at];
            let report = &self.members[at].report;
            replica.is_usable()
                && !self.is_alias(at, PRIMARY)
                && context.age(replica.health.well_at) <= 5 * periods.ping
                && report.priority != 0
                && !context.is_due(report.received_at, validity)
                && report.link_down_for <= longest_break as i64
        });
        fit.min_by_key(|&at| {
            let Member { report, id, .. } = &self.members[at];
            (report.priority, Reverse(report.offset), id)
        })
    }

    /// Advances the failover after a replica's new INFO.
    pub fn follow_progress(&mut self, at: usize, context: &mut SentinelContext) {
        let (Some(failover), Some(chosen)) = (self.failover, self.chosen()) else {
            return;
        };
        if at == chosen {
            if failover.stage == FailoverStage::Promotion
                && self.members[at].report.role == Role::Primary
            {
                self.note_promotion(at, failover.epoch, context);
            }
            return;
        }
        if !self.follows(at, chosen, context) {
            return;
        }
        if let Repointing::Asked(_) = self.members[at].repointing {
            self.members[at].repointing = Repointing::Syncing;
            self.notice("+slave-reconf-inprog", at, context);
        }
        let replica = &mut self.members[at];
        if replica.repointing == Repointing::Syncing && replica.report.is_link_up {
            replica.repointing = Repointing::Done;
            self.notice("+slave-reconf-done", at, context);
        }
    }

    fn note_promotion(&mut self, chosen: usize, epoch: u64, context: &mut SentinelContext) {
        self.config_epoch = epoch;
        context.ledger.note_change();
        self.enter(FailoverStage::Repointing, context.now);
        self.warn("+promoted-slave", chosen, context);
        self.warn("+failover-state-reconf-slaves", PRIMARY, context);
        self.run_reconfig_script("leader", chosen, context);
        self.members
            .iter_mut()
            .for_each(|member| member.greeted_at = None);
        // Demote the old primary at once if it is up, because any write that it accepts from now on will be
        // lost.
        if self.primary().is_usable() {
            self.order(PRIMARY, Some(chosen), context);
        }
    }

    fn repoint(&mut self, is_late: bool, context: &mut SentinelContext) {
        let chosen = self.acting_primary();
        let is_lost = self.members[chosen].is_down();
        let is_underway = |member: &Member| {
            matches!(
                member.repointing,
                Repointing::Asked(_) | Repointing::Syncing
            ) && !member.is_down()
        };
        for at in self.places(Role::Replica) {
            let underway = self
                .members
                .iter()
                .filter(|member| is_underway(member))
                .count();
            let may_ask = !is_lost && (is_late || underway < self.options.parallel_syncs);
            let is_alias = self.is_alias(at, chosen);
            let replica = &mut self.members[at];
            match replica.repointing {
                _ if is_alias => replica.repointing = Repointing::Done,
                Repointing::Asked(since)
                    if context.age(since) > context.periods.repoint_timeout =>
                {
                    replica.repointing = Repointing::Done;
                    self.notice("-slave-reconf-sent-timeout", at, context);
                }
                Repointing::NotAsked if may_ask && replica.is_usable() => {
                    replica.repointing = Repointing::Asked(context.now);
                    self.order(at, Some(chosen), context);
                    let event = if is_late {
                        "+slave-reconf-sent-be"
                    } else {
                        "+slave-reconf-sent"
                    };
                    self.notice(event, at, context);
                }
                _ => {}
            }
        }
        let is_finished = self.with_role(Role::Replica).all(|replica| {
            matches!(replica.repointing, Repointing::Chosen | Repointing::Done) || replica.is_down()
        });
        if is_late && !is_finished {
            self.warn("+failover-end-for-timeout", PRIMARY, context);
        }
        // If the new primary is already down, end this failover so that another can begin.
        if is_finished || is_late || is_lost {
            self.warn("+failover-end", PRIMARY, context);
            self.switch_to(chosen, context);
        }
    }
}
