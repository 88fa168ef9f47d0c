//! A primary, its replicas and the Sentinels that watch it: who they are, and events about them.

use super::Level;
use super::context::SentinelContext;
use super::election::Vote;
use super::failover::{Failover, Repointing};
use super::member::{Member, Role};
use crate::config::sentinel::{GroupOptions, GroupState, HostPort};
use crate::primitives::time::Millis;

/// The primary's index among the members.
pub const PRIMARY: usize = 0;
/// Other servers report who the members are, so their number must be limited.
const MAX_MEMBERS: usize = 1024;

pub struct Group {
    pub name: String,
    pub options: GroupOptions,
    pub members: Vec<Member>,
    /// The epoch of the failover that chose the primary. The configuration with the highest epoch wins.
    pub config_epoch: u64,
    pub vote: Vote,
    /// Since when a quorum has held the primary to be down.
    pub agreed_down_since: Option<Millis>,
    pub failover: Option<Failover>,
    /// This Sentinel does not stand for election before then.
    pub may_stand_at: Millis,
}

impl Group {
    pub fn new(name: String, state: GroupState, context: &mut SentinelContext) -> Self {
        let primary = Member::new(Role::Primary, state.primary, String::new(), context.now);
        let mut group = Self {
            name,
            options: state.options,
            members: vec![primary],
            config_epoch: state.config_epoch,
            vote: Vote {
                leader: None,
                epoch: state.vote_epoch,
            },
            agreed_down_since: None,
            failover: None,
            may_stand_at: 0,
        };
        let replicas = state.replicas.into_iter();
        let replicas = replicas.map(|address| (Role::Replica, address, String::new()));
        let others = state
            .sentinels
            .into_iter()
            .filter(|(id, _)| *id != context.id);
        let others = others.map(|(id, address)| (Role::Sentinel, address, id));
        for (role, address, id) in replicas.chain(others) {
            // Two entries for one Sentinel would count its vote twice.
            if address.port == 0 || group.find(&address, context).is_none() {
                group
                    .members
                    .push(Member::new(role, address, id, context.now));
            }
        }
        let text = format!(
            "{} quorum {}",
            group.describe(PRIMARY, context),
            group.options.quorum
        );
        group.announce(Level::Warning, "+monitor", text, context);
        group
    }

    /// The state to save. Once a replica is promoted, it is saved as the primary, and the old primary as a
    /// replica.
    pub fn state(&self, context: &SentinelContext) -> GroupState {
        let address = |member: &Member| match context.options.resolves_names {
            true => member.address.clone(),
            false => context.numeric(&member.address),
        };
        let primary = self.acting_primary();
        let mut state = GroupState::new(address(&self.members[primary]), self.options.clone());
        state.config_epoch = self.config_epoch;
        state.vote_epoch = self.vote.epoch;
        for (at, member) in self.members.iter().enumerate() {
            if !member.is_server() {
                state.sentinels.insert(member.id.clone(), address(member));
            } else if at != primary {
                state.replicas.push(address(member));
            }
        }
        state
    }

    pub fn advance(&mut self, context: &mut SentinelContext) {
        if !context.is_tilted() {
            (0..self.members.len()).for_each(|at| self.judge(at, context));
            self.judge_together(context);
            self.advance_failover(context);
            self.ask_others(context);
        }
        (0..self.members.len()).for_each(|at| self.probe(at, context));
    }

    pub fn primary(&self) -> &Member {
        &self.members[PRIMARY]
    }

    pub fn with_role(&self, role: Role) -> impl Iterator<Item = &Member> + Clone {
        self.members
            .iter()
            .filter(move |member| member.role == role)
    }

    pub fn places(&self, role: Role) -> Vec<usize> {
        let places = 0..self.members.len();
        places.filter(|&at| self.members[at].role == role).collect()
    }

    pub fn find(&self, address: &HostPort, context: &SentinelContext) -> Option<usize> {
        let mut members = self.members.iter();
        members.position(|member| context.is_same(&member.address, address))
    }

    /// Returns the new member's index, or `None` if the group is full.
    pub fn add(&mut self, member: Member, context: &mut SentinelContext) -> Option<usize> {
        let at = self.members.len();
        (at < MAX_MEMBERS).then(|| {
            self.members.push(member);
            context.ledger.note_change();
            at
        })
    }

    pub fn remove(&mut self, at: usize, context: &mut SentinelContext) {
        self.members.remove(at).hang_up(context);
        context.ledger.note_change();
    }

    pub fn hang_up(&mut self, context: &mut SentinelContext) {
        self.members
            .iter_mut()
            .for_each(|member| member.hang_up(context));
    }

    /// Forgets all but the primary's address and the epochs.
    pub fn reset(&mut self, context: &mut SentinelContext) {
        let address = self.members[self.acting_primary()].address.clone();
        self.hang_up(context);
        self.members = vec![Member::new(
            Role::Primary,
            address,
            String::new(),
            context.now,
        )];
        self.failover = None;
        self.agreed_down_since = None;
        self.may_stand_at = 0;
        context.ledger.note_change();
        self.warn("+reset-master", PRIMARY, context);
    }

    /// Makes the member at `new` the primary, and the old one a replica. Their links stay open.
    pub fn switch_to(&mut self, new: usize, context: &mut SentinelContext) {
        let [from, to] = [PRIMARY, new].map(|at| context.spelled(&self.members[at].address));
        let text = format!("{} {from} {to}", self.name);
        self.announce(Level::Warning, "+switch-master", text, context);
        self.members.swap(PRIMARY, new);
        self.members[new].role = Role::Replica;
        self.members[PRIMARY].role = Role::Primary;
        self.failover = None;
        self.agreed_down_since = None;
        self.may_stand_at = 0;
        for member in &mut self.members {
            member.repointing = Repointing::NotAsked;
            member.opinion.agreed_at = None;
            member.health.rebooted_at = None;
            member.report.begin_anew(context.now);
        }
        context.ledger.note_change();
        for at in self.places(Role::Replica) {
            self.notice("+slave", at, context);
        }
        for at in [PRIMARY, new] {
            if self.members[at].is_down() {
                self.warn("+sdown", at, context);
            }
        }
    }

    /// How an event names a member.
    pub fn describe(&self, at: usize, context: &SentinelContext) -> String {
        let primary = format!("{} {}", self.name, context.spelled(&self.primary().address));
        if at == PRIMARY {
            return format!("master {primary}");
        }
        let member = &self.members[at];
        let role = member.role.name();
        let name = member.name(context);
        format!(
            "{role} {name} {} @ {primary}",
            context.spelled(&member.address)
        )
    }

    pub fn announce(
        &self,
        level: Level,
        event: &'static str,
        text: String,
        context: &mut SentinelContext,
    ) {
        if level == Level::Warning {
            let script = &self.options.notification_script;
            context.scripts.schedule(script, &[event, &text]);
        }
        context.event(level, event, text);
    }

    pub fn warn(&self, event: &'static str, at: usize, context: &mut SentinelContext) {
        self.announce(Level::Warning, event, self.describe(at, context), context);
    }

    pub fn notice(&self, event: &'static str, at: usize, context: &mut SentinelContext) {
        self.announce(Level::Notice, event, self.describe(at, context), context);
    }

    /// `part` is this Sentinel's role in the failover: `leader` or `observer`.
    pub fn run_reconfig_script(&self, part: &str, new: usize, context: &mut SentinelContext) {
        let [from, to] = [PRIMARY, new].map(|at| context.shown(&self.members[at].address));
        let ports = [from.port, to.port].map(|port| port.to_string());
        let arguments = [
            &self.name, part, "start", &from.host, &ports[0], &to.host, &ports[1],
        ];
        context
            .scripts
            .schedule(&self.options.reconfig_script, &arguments);
    }
}
