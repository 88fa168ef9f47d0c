//! What servers report in INFO: discovering replicas from it, and reconfiguring those that follow the wrong
//! primary.

use super::Level;
use super::context::SentinelContext;
use super::group::{Group, PRIMARY};
use super::link::Expected;
use super::member::{Member, Role};
use super::names::Resolution;
use crate::config::sentinel::HostPort;
use crate::primitives::time::Millis;

const DEFAULT_PRIORITY: u64 = 100;

pub struct Report {
    pub asked_at: Option<Millis>,
    pub received_at: Option<Millis>,
    pub text: Vec<u8>,
    pub role: Role,
    pub role_since: Millis,
    /// The primary that the server follows.
    pub upstream: Option<HostPort>,
    pub upstream_since: Millis,
    pub is_link_up: bool,
    /// In milliseconds. It is negative if the link has never been up.
    pub link_down_for: i64,
    pub priority: u64,
    pub offset: u64,
    pub is_announced: bool,
}

impl Report {
    pub fn new(role: Role, now: Millis) -> Self {
        Self {
            asked_at: None,
            received_at: None,
            text: Vec::new(),
            role,
            role_since: now,
            upstream: None,
            upstream_since: now,
            is_link_up: false,
            link_down_for: 0,
            priority: DEFAULT_PRIORITY,
            offset: 0,
            is_announced: true,
        }
    }

    /// Gives a server the full time to conform to a new configuration.
    pub fn begin_anew(&mut self, now: Millis) {
        self.asked_at = None;
        self.role_since = now;
        self.upstream_since = now;
    }

    fn read_replication(&mut self, fields: &Fields, now: Millis) {
        let upstream = fields.get("master_host").zip(fields.get("master_port"));
        let upstream = upstream.and_then(|(host, port)| address(host, port));
        if upstream != self.upstream {
            self.upstream = upstream;
            self.upstream_since = now;
        }
        self.is_link_up = fields.get("master_link_status") == Some("up");
        let seconds = fields.number::<i64>("master_link_down_since_seconds");
        self.link_down_for = seconds.unwrap_or(0).saturating_mul(1000);
        self.priority = fields.number("slave_priority").unwrap_or(self.priority);
        self.offset = fields.number("slave_repl_offset").unwrap_or(self.offset);
        self.is_announced = fields.get("replica_announced") != Some("0");
    }
}

struct Fields<'a>(Vec<(&'a str, &'a str)>);

impl<'a> Fields<'a> {
    fn get(&self, name: &str) -> Option<&'a str> {
        value_of(self.0.iter().copied(), name)
    }

    fn number<T: std::str::FromStr>(&self, name: &str) -> Option<T> {
        self.get(name)?.parse().ok()
    }

    /// From lines such as `slave0:ip=10.0.0.2,port=6379,state=online`.
    fn replicas(&self) -> impl Iterator<Item = HostPort> {
        self.0.iter().filter_map(|(name, value)| {
            name.strip_prefix("slave")?.parse::<u32>().ok()?;
            let parts = || value.split(',').filter_map(|part| part.split_once('='));
            address(value_of(parts(), "ip")?, value_of(parts(), "port")?)
        })
    }
}

fn value_of<'a>(
    mut pairs: impl Iterator<Item = (&'a str, &'a str)>,
    name: &str,
) -> Option<&'a str> {
    pairs.find_map(|(known, value)| (known == name).then_some(value))
}

fn address(host: &str, port: &str) -> Option<HostPort> {
    let address = HostPort::parse(host.as_bytes(), port.as_bytes()).ok();
    address.filter(|address| address.port != 0)
}

impl Group {
    pub fn want_reports(&mut self) {
        self.members
            .iter_mut()
            .for_each(|member| member.report.asked_at = None);
    }

    /// How often to send INFO. It is sent more often while something is wrong with the server or with the
    /// primary.
    pub fn report_period(&self, at: usize, context: &SentinelContext) -> Millis {
        let member = &self.members[at];
        let periods = &context.periods;
        let is_settled = member.report.received_at.is_some()
            && member.report.role == member.role
            && match at {
                PRIMARY => self.with_role(Role::Replica).next().is_some(),
                _ => {
                    member.report.is_link_up
                        && self.follows(at, PRIMARY, context)
                        && !self.primary().is_down()
                }
            };
        periods.info.min(match self.failover {
            Some(_) => periods.ping / 5,
            None if is_settled => periods.info,
            None => periods.ping,
        })
    }

    pub fn follows(&self, at: usize, upstream: usize, context: &SentinelContext) -> bool {
        let followed = self.members[at].report.upstream.as_ref();
        followed.is_some_and(|followed| context.is_same(followed, &self.members[upstream].address))
    }

    /// Whether one server is known under two addresses. It must never be made to follow itself.
    pub fn is_alias(&self, at: usize, of: usize) -> bool {
        let id = &self.members[at].id;
        at != of && !id.is_empty() && *id == self.members[of].id
    }

    pub fn take_report(&mut self, at: usize, bytes: Vec<u8>, context: &mut SentinelContext) {
        let text = String::from_utf8_lossy(&bytes);
        let fields = Fields(
            text.lines()
                .filter_map(|line| line.split_once(':'))
                .collect(),
        );
        let role = match fields.get("role") {
            Some("master") => Role::Primary,
            Some("slave") => Role::Replica,
            _ => return,
        };
        self.note_run_id(at, fields.get("run_id").unwrap_or_default(), context);
        self.members[at]
            .report
            .read_replication(&fields, context.now);
        self.note_role(at, role, context);
        if at == PRIMARY {
            fields
                .replicas()
                .for_each(|replica| self.discover(replica, context));
        }
        let report = &mut self.members[at].report;
        report.text = bytes;
        report.received_at = Some(context.now);
        let upstream = report
            .upstream
            .as_ref()
            .map(|upstream| context.resolve(upstream));
        if at != PRIMARY && !context.is_tilted() && upstream != Some(Resolution::Pending) {
            match self.failover {
                Some(_) => self.follow_progress(at, context),
                None => self.correct(at, context),
            }
        }
    }

    fn note_run_id(&mut self, at: usize, id: &str, context: &mut SentinelContext) {
        let member = &mut self.members[at];
        let old = std::mem::replace(&mut member.id, id.into());
        if old.is_empty() || old == id {
            return;
        }
        if at == PRIMARY && self.options.reboot_down_after > 0 {
            member.health.rebooted_at = Some(context.now);
            member.health.pinged_at = None;
        }
        self.notice("+reboot", at, context);
    }

    fn note_role(&mut self, at: usize, role: Role, context: &mut SentinelContext) {
        let member = &mut self.members[at];
        if member.report.role != role {
            member.report.role = role;
            member.report.role_since = context.now;
            let event = if role == member.role {
                "+role-change"
            } else {
                "-role-change"
            };
            let text = format!(
                "{} new reported role is {}",
                self.describe(at, context),
                role.name()
            );
            self.announce(Level::Verbose, event, text, context);
        }
    }

    fn discover(&mut self, address: HostPort, context: &mut SentinelContext) {
        let mut known = self.members.iter().filter(|member| member.is_server());
        let is_comparable = context.resolve(&address) == Resolution::Known
            && known.all(|server| context.resolve(&server.address) != Resolution::Pending);
        if is_comparable && self.find(&address, context).is_none() {
            let replica = Member::new(Role::Replica, address, String::new(), context.now);
            if let Some(at) = self.add(replica, context) {
                self.notice("+slave", at, context);
            }
        }
    }

    /// Reconfigures a replica that does not follow the primary. It waits first, because this Sentinel may be
    /// the one that is out of date, and a hello message would soon show that.
    fn correct(&mut self, at: usize, context: &mut SentinelContext) {
        let primary = self.primary();
        let member = &self.members[at];
        let is_primary_sound = primary.is_usable()
            && primary.report.role == Role::Primary
            && !context.is_due(primary.report.received_at, 2 * context.periods.info);
        let (event, since, wait) = match member.report.role {
            Role::Primary => (
                "+convert-to-slave",
                member.report.role_since,
                4 * context.periods.hello,
            ),
            _ if self.follows(at, PRIMARY, context) => return,
            _ => (
                "+fix-slave-config",
                member.report.upstream_since,
                self.options.failover_timeout,
            ),
        };
        if is_primary_sound
            && !self.is_alias(at, PRIMARY)
            && context.age(since) > wait
            && context.is_due(member.health.last_down_at, wait)
        {
            self.order(at, Some(PRIMARY), context);
            self.members[at].report.begin_anew(context.now);
            self.notice(event, at, context);
        }
    }

    /// Sends a server REPLICAOF, or REPLICAOF NO ONE. Its clients are disconnected, so that they look up the
    /// primary again.
    pub fn order(&mut self, at: usize, upstream: Option<usize>, context: &mut SentinelContext) {
        let upstream = upstream.map(|upstream| context.shown(&self.members[upstream].address));
        let (host, port) = match upstream {
            Some(HostPort { host, port }) => (host, port.to_string()),
            None => ("NO".into(), "ONE".into()),
        };
        let requests: [(_, &[&[u8]]); _] = [
            ("MULTI", &[]),
            ("SLAVEOF", &[host.as_bytes(), port.as_bytes()]),
            ("CONFIG", &[b"REWRITE"]),
            ("CLIENT", &[b"KILL", b"TYPE", b"normal"]),
            ("CLIENT", &[b"KILL", b"TYPE", b"pubsub"]),
            ("EXEC", &[]),
        ];
        for request in requests {
            self.send(at, request, Expected::Consent(request.0), context);
        }
        self.members[at].report.asked_at = None;
    }
}
