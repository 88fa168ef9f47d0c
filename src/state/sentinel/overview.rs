//! A Sentinel's statistics, for INFO, ROLE and the metrics page.

use super::Sentinel;
use super::context::SentinelContext;
use super::group::Group;
use super::member::Role;
use crate::config::sentinel::HostPort;

#[derive(Default)]
pub struct Overview {
    /// How long the Sentinel has been in TILT mode, if it is.
    pub tilt_seconds: Option<u64>,
    pub tilts: u64,
    pub running_scripts: usize,
    pub queued_scripts: usize,
    pub is_file_failing: bool,
    pub groups: Vec<GroupOverview>,
}

pub struct GroupOverview {
    pub name: String,
    /// `ok`, `sdown` or `odown`.
    pub status: &'static str,
    pub address: String,
    pub config_epoch: u64,
    pub replicas: usize,
    pub usable_replicas: usize,
    /// The counts of Sentinels include this one.
    pub sentinels: usize,
    pub usable_sentinels: usize,
    /// SENTINEL CKQUORUM's reply.
    pub quorum_check: Result<String, String>,
}

impl Sentinel {
    pub fn overview(&self) -> Overview {
        let context = &self.context;
        Overview {
            tilt_seconds: context.tilted_at.map(|at| context.age(at) / 1000),
            tilts: context.tilts,
            running_scripts: context.scripts.running(),
            queued_scripts: context.scripts.queued(),
            is_file_failing: context.ledger.is_failing(),
            groups: self
                .groups
                .values()
                .map(|group| group.overview(context))
                .collect(),
        }
    }
}

impl Group {
    fn overview(&self, context: &SentinelContext) -> GroupOverview {
        let usable = |role| {
            self.with_role(role)
                .filter(|member| member.is_usable())
                .count()
        };
        let HostPort { host, port } = context.shown(&self.primary().address);
        GroupOverview {
            name: self.name.clone(),
            status: match self.agreed_down_since {
                Some(_) => "odown",
                None if self.primary().is_down() => "sdown",
                None => "ok",
            },
            address: format!("{host}:{port}"),
            config_epoch: self.config_epoch,
            replicas: self.with_role(Role::Replica).count(),
            usable_replicas: usable(Role::Replica),
            sentinels: self.voters(),
            usable_sentinels: usable(Role::Sentinel) + 1,
            quorum_check: self.check_quorum(),
        }
    }

    pub fn check_quorum(&self) -> Result<String, String> {
        let usable = self
            .with_role(Role::Sentinel)
            .filter(|other| !other.is_down())
            .count()
            + 1;
        let goals = [
            (self.options.quorum, "the specified quorum for this master"),
            (self.majority(), "the majority and authorize a failover"),
        ];
        let missed = goals.iter().filter(|(needed, _)| usable < *needed);
        let missed: Vec<_> = missed
            .map(|(_, goal)| format!("Not enough available Sentinels to reach {goal}"))
            .collect();
        match missed.is_empty() {
            true => Ok(format!(
                "OK {usable} usable Sentinels. Quorum and failover authorization can be reached"
            )),
            false => Err(format!(
                "NOQUORUM {usable} usable Sentinels. {}",
                missed.join(". ")
            )),
        }
    }
}
