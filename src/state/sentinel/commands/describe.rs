//! A member's fields, as SENTINEL MASTER, REPLICAS and SENTINELS give them.

use crate::primitives::time::Millis;
use crate::state::sentinel::Value;
use crate::state::sentinel::context::SentinelContext;
use crate::state::sentinel::failover::Repointing;
use crate::state::sentinel::group::{Group, PRIMARY};
use crate::state::sentinel::member::{Member, Role};

struct Fields<'a> {
    all: Vec<(&'static str, Value)>,
    context: &'a SentinelContext,
}

impl Fields<'_> {
    fn add(&mut self, name: &'static str, value: impl std::fmt::Display) {
        self.all.push((name, Value::text(value)));
    }

    /// Adds the milliseconds since a time, or 0 if there is none.
    fn age(&mut self, name: &'static str, time: impl Into<Option<Millis>>) {
        self.add(name, time.into().map_or(0, |time| self.context.age(time)));
    }
}

impl Group {
    pub(super) fn list(&self, role: Role, context: &SentinelContext) -> Value {
        let places = self.places(role).into_iter();
        let shown = places.filter(|&at| self.members[at].report.is_announced);
        Value::Array(shown.map(|at| self.fields(at, context)).collect())
    }

    pub(super) fn fields(&self, at: usize, context: &SentinelContext) -> Value {
        let member = &self.members[at];
        let health = &member.health;
        let address = context.shown(&member.address);
        let all = Vec::new();
        let mut fields = Fields { all, context };
        match at {
            PRIMARY => fields.add("name", &self.name),
            _ => fields.add("name", member.name(context)),
        }
        fields.add("ip", address.host);
        fields.add("port", address.port);
        fields.add("runid", &member.id);
        fields.add("flags", self.flags(at));
        fields.add("link-pending-commands", member.link.expected.len());
        fields.add("link-refcount", 1);
        if let (PRIMARY, Some(failover)) = (at, self.failover) {
            fields.add("failover-state", failover.stage.name());
        }
        fields.age("last-ping-sent", health.silent_since);
        fields.age("last-ok-ping-reply", health.well_at);
        fields.age("last-ping-reply", health.replied_at);
        if member.is_down() {
            fields.age("s-down-time", health.down_since);
        }
        if let (PRIMARY, Some(since)) = (at, self.agreed_down_since) {
            fields.age("o-down-time", since);
        }
        fields.add("down-after-milliseconds", self.options.down_after);
        if member.is_server() {
            fields.age("info-refresh", member.report.received_at);
            fields.add("role-reported", member.report.role.name());
            fields.age("role-reported-time", member.report.role_since);
        }
        match member.role {
            Role::Primary => self.add_own_fields(&mut fields),
            Role::Replica => add_replica_fields(member, &mut fields),
            Role::Sentinel => {
                let vote = &member.opinion.vote;
                fields.age("last-hello-message", member.opinion.hello_at);
                fields.add("voted-leader", vote.leader.as_deref().unwrap_or("?"));
                fields.add("voted-leader-epoch", vote.epoch);
            }
        }
        Value::Map(fields.all)
    }

    fn add_own_fields(&self, fields: &mut Fields) {
        let options = &self.options;
        fields.add("config-epoch", self.config_epoch);
        fields.add("num-slaves", self.with_role(Role::Replica).count());
        fields.add("num-other-sentinels", self.voters() - 1);
        fields.add("quorum", options.quorum);
        fields.add("failover-timeout", options.failover_timeout);
        fields.add("parallel-syncs", options.parallel_syncs);
        for (name, path) in [
            ("notification-script", &options.notification_script),
            ("client-reconfig-script", &options.reconfig_script),
        ] {
            if !path.is_empty() {
                fields.all.push((name, Value::Bulk(path.clone())));
            }
        }
    }

    fn flags(&self, at: usize) -> String {
        let member = &self.members[at];
        let failover = self.failover.filter(|_| at == PRIMARY);
        let step = member.repointing;
        let is_linked =
            member.link.is_up() && (member.subscription.is_settled() || !member.is_server());
        let flags = [
            ("s_down", member.is_down()),
            ("o_down", at == PRIMARY && self.agreed_down_since.is_some()),
            (member.role.name(), true),
            ("disconnected", !is_linked),
            ("master_down", member.opinion.agreed_at.is_some()),
            ("failover_in_progress", failover.is_some()),
            ("promoted", step == Repointing::Chosen),
            ("reconf_sent", matches!(step, Repointing::Asked(_))),
            ("reconf_inprog", step == Repointing::Syncing),
            ("reconf_done", step == Repointing::Done),
            (
                "force_failover",
                failover.is_some_and(|failover| failover.is_forced),
            ),
            ("script_kill_sent", member.health.has_script_been_killed),
            ("master_reboot", member.health.rebooted_at.is_some()),
        ];
        let raised = flags.iter().filter(|(_, is_raised)| *is_raised);
        raised.map(|&(name, _)| name).collect::<Vec<_>>().join(",")
    }

    /// For each server, the age of its last INFO and the text.
    pub(super) fn cached_reports(&self, context: &SentinelContext) -> Value {
        let cached = |Member { report, .. }: &Member| {
            let (age, text) = match report.received_at {
                Some(at) => (context.age(at) as i64, Value::Bulk(report.text.clone())),
                None => (0, Value::Null),
            };
            Value::Array(vec![Value::Int(age), text])
        };
        let servers = self.members.iter().filter(|member| member.is_server());
        Value::Array(servers.map(cached).collect())
    }
}

fn add_replica_fields(Member { report, .. }: &Member, fields: &mut Fields) {
    let upstream = report.upstream.as_ref();
    fields.add("master-link-down-time", report.link_down_for);
    fields.add(
        "master-link-status",
        if report.is_link_up { "ok" } else { "err" },
    );
    fields.add(
        "master-host",
        upstream.map_or("?", |upstream| &upstream.host),
    );
    fields.add("master-port", upstream.map_or(0, |upstream| upstream.port));
    fields.add("slave-priority", report.priority);
    fields.add("slave-repl-offset", report.offset);
    fields.add("replica-announced", u8::from(report.is_announced));
}
