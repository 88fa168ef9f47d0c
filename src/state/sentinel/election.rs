//! Agreeing that the primary is down, and electing the Sentinel that leads the failover. A Sentinel votes once
//! in an epoch, and a leader needs a majority of all known Sentinels, so no epoch has two leaders.

use super::context::SentinelContext;
use super::failover::FailoverStage;
use super::group::{Group, PRIMARY};
use super::link::Expected;
use super::member::Role;
use super::{Level, Value};
use crate::config::sentinel::parse_id;
use crate::primitives::time::Millis;

/// Sentinels notice a dead primary at the same time. Each waits a random time of up to this before it asks for
/// votes, so that one is usually first.
const STAGGER: Millis = 300;

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Vote {
    /// `None` after a restart, because the file keeps only the epoch.
    pub leader: Option<String>,
    pub epoch: u64,
}

pub enum VoteCount {
    Won,
    Open,
    /// All who can be reached have voted, and nobody has won.
    Split,
    /// Another has won, or a later election has begun.
    Lost,
}

impl Group {
    pub fn learn_epoch(&self, epoch: u64, context: &mut SentinelContext) {
        if epoch > context.epoch {
            context.epoch = epoch;
            context.ledger.note_change();
            self.announce(Level::Warning, "+new-epoch", epoch.to_string(), context);
        }
    }

    /// Does nothing if this Sentinel has voted in that epoch or a later one.
    pub fn vote_for(&mut self, candidate: &str, epoch: u64, context: &mut SentinelContext) {
        self.learn_epoch(epoch, context);
        if epoch <= self.vote.epoch.max(self.config_epoch) {
            return;
        }
        let leader = Some(candidate.into());
        self.vote = Vote { leader, epoch };
        context.ledger.note_change();
        self.announce(
            Level::Warning,
            "+vote-for-leader",
            format!("{candidate} {epoch}"),
            context,
        );
        // Give the candidate time to finish its failover.
        self.may_stand_at = context.now + 2 * self.options.failover_timeout + self.stagger(context);
    }

    pub fn stagger(&self, context: &mut SentinelContext) -> Millis {
        match self.voters() {
            1 => 0,
            _ => context.rng.u64(..STAGGER),
        }
    }

    pub fn voters(&self) -> usize {
        self.with_role(Role::Sentinel).count() + 1
    }

    pub fn majority(&self) -> usize {
        self.voters() / 2 + 1
    }

    /// Decides whether a quorum agrees that the primary is down, which Redis calls ODOWN.
    pub fn judge_together(&mut self, context: &mut SentinelContext) {
        let validity = 5 * context.periods.ask;
        let mut agreeing = 1;
        for member in &mut self.members {
            let agreed_at = &mut member.opinion.agreed_at;
            agreed_at.take_if(|at| context.age(*at) > validity);
            agreeing += usize::from(agreed_at.is_some());
        }
        let quorum = self.options.quorum;
        let is_down = self.primary().is_down() && agreeing >= quorum;
        if is_down == self.agreed_down_since.is_some() {
            return;
        }
        self.agreed_down_since = is_down.then_some(context.now);
        if is_down {
            let text = format!(
                "{} #quorum {agreeing}/{quorum}",
                self.describe(PRIMARY, context)
            );
            self.announce(Level::Warning, "+odown", text, context);
            self.may_stand_at = self.may_stand_at.max(context.now + self.stagger(context));
        } else {
            self.warn("-odown", PRIMARY, context);
        }
    }

    /// Asks the others whether the primary is down, and as a candidate also for their votes.
    pub fn ask_others(&mut self, context: &mut SentinelContext) {
        let Some(down_since) = self.primary().health.down_since else {
            return;
        };
        let (candidate, epoch) = match &self.failover {
            // A candidate asks for votes only after its own vote is on disk.
            Some(failover) if !context.ledger.has_saved(failover.version) => return,
            Some(failover) if failover.stage == FailoverStage::Election => {
                (context.id.clone(), failover.epoch)
            }
            _ => ("*".into(), context.epoch),
        };
        // Ask more often at first. The others will notice within about one ping, and any delay adds to the
        // outage.
        let period = match context.periods.ask {
            usual if context.age(down_since) < 2 * usual && self.agreed_down_since.is_none() => {
                usual / 10
            }
            usual => usual,
        };
        let primary = context.shown(&self.primary().address);
        let port = primary.port.to_string();
        let epoch = epoch.to_string();
        let question = [
            "is-master-down-by-addr",
            &primary.host,
            &port,
            &epoch,
            &candidate,
        ];
        let question = question.map(str::as_bytes);
        let reply = Expected::Opinion(self.config_epoch);
        for at in self.places(Role::Sentinel) {
            let other = &mut self.members[at];
            if !other.link.awaits(reply) && context.is_due(other.opinion.asked_at, period) {
                other.opinion.asked_at = Some(context.now);
                self.send(at, ("SENTINEL", &question), reply, context);
            }
        }
    }

    pub fn take_opinion(&mut self, at: usize, reply: &[Value], context: &mut SentinelContext) {
        let [
            Value::Int(is_down),
            Value::Bulk(leader),
            Value::Int(epoch @ 0..),
        ] = reply
        else {
            return;
        };
        let other = &mut self.members[at];
        other.opinion.agreed_at = (*is_down == 1).then_some(context.now);
        let Ok(leader) = parse_id(leader) else {
            return;
        };
        let epoch = *epoch as u64;
        if epoch != other.opinion.vote.epoch {
            context.log(
                Level::Notice,
                format!("{} voted for {leader} {epoch}", other.id),
            );
        }
        let leader = Some(leader);
        other.opinion.vote = Vote { leader, epoch };
    }

    /// Counts the votes for this Sentinel as a candidate in `epoch`.
    pub fn tally(&self, epoch: u64, context: &SentinelContext) -> VoteCount {
        let others = self.with_role(Role::Sentinel);
        let votes = others
            .clone()
            .map(|other| &other.opinion.vote)
            .chain([&self.vote]);
        let cast = votes.clone().filter(|vote| vote.epoch == epoch);
        let count = |id: &Option<String>| cast.clone().filter(|vote| vote.leader == *id).count();
        let own = Some(context.id.clone());
        let needed = self.majority().max(self.options.quorum);
        let has_rival_won =
            |vote: &Vote| vote.leader != own && count(&vote.leader) >= self.majority();
        let mut reachable = others.filter(|other| other.is_usable());
        if count(&own) >= needed {
            VoteCount::Won
        } else if votes.clone().any(|vote| vote.epoch > epoch) || cast.clone().any(has_rival_won) {
            VoteCount::Lost
        } else if cast.count() >= needed && reachable.all(|other| other.opinion.vote.epoch == epoch)
        {
            VoteCount::Split
        } else {
            VoteCount::Open
        }
    }
}
