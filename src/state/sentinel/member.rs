//! What is known of one primary, replica or other Sentinel.

use super::LinkId;
use super::context::SentinelContext;
use super::election::Vote;
use super::failover::Repointing;
use super::link::SentinelLink;
use super::reports::Report;
use crate::config::sentinel::HostPort;
use crate::primitives::time::Millis;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Primary,
    Replica,
    Sentinel,
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Self::Primary => "master",
            Self::Replica => "slave",
            Self::Sentinel => "sentinel",
        }
    }
}

pub struct Member {
    /// The role that the member should have. The role that it claims is in `report`.
    pub role: Role,
    pub address: HostPort,
    /// A Sentinel's id, or a server's run id once that is known.
    pub id: String,
    pub link: SentinelLink,
    /// For a server, a second connection, which subscribes to hello messages.
    pub subscription: SentinelLink,
    pub health: Health,
    pub report: Report,
    pub greeted_at: Option<Millis>,
    pub repointing: Repointing,
    pub opinion: Opinion,
}

#[derive(Default)]
pub struct Health {
    pub pinged_at: Option<Millis>,
    /// The time of the first ping that has had no valid reply, or at which the link was lost.
    pub silent_since: Option<Millis>,
    pub replied_at: Millis,
    pub well_at: Millis,
    /// Since when this Sentinel has seen the member as down, which Redis calls SDOWN.
    pub down_since: Option<Millis>,
    /// The last time at which the member was down.
    pub last_down_at: Option<Millis>,
    /// Set from a primary's restart until it has loaded its data.
    pub rebooted_at: Option<Millis>,
    pub has_script_been_killed: bool,
    /// The last refusal that was logged, so that it is logged once.
    pub refusal: Vec<u8>,
}

/// What another Sentinel has said.
#[derive(Default)]
pub struct Opinion {
    pub hello_at: Millis,
    pub asked_at: Option<Millis>,
    /// When it last said that the primary is down, unless it has since said otherwise.
    pub agreed_at: Option<Millis>,
    pub vote: Vote,
}

impl Member {
    pub fn new(role: Role, address: HostPort, id: String, now: Millis) -> Self {
        Self {
            role,
            address,
            id,
            link: SentinelLink::default(),
            subscription: SentinelLink::default(),
            health: Health {
                silent_since: Some(now),
                replied_at: now,
                well_at: now,
                ..Health::default()
            },
            report: Report::new(role, now),
            greeted_at: None,
            repointing: Repointing::NotAsked,
            opinion: Opinion {
                hello_at: now,
                ..Opinion::default()
            },
        }
    }

    pub fn is_server(&self) -> bool {
        self.role != Role::Sentinel
    }

    pub fn is_down(&self) -> bool {
        self.health.down_since.is_some()
    }

    pub fn is_usable(&self) -> bool {
        self.link.is_up() && !self.is_down()
    }

    pub fn has(&self, link: LinkId) -> bool {
        self.link.is(link) || self.subscription.is(link)
    }

    pub fn lose(&mut self, link: LinkId, now: Millis) {
        if self.link.is(link) {
            self.link.forget();
            self.health.silent_since.get_or_insert(now);
        } else {
            self.subscription.forget();
        }
    }

    pub fn hang_up(&mut self, context: &mut SentinelContext) {
        self.link.close(context);
        self.subscription.close(context);
        self.health.silent_since.get_or_insert(context.now);
    }

    /// A server's address, or a Sentinel's id.
    pub fn name(&self, context: &SentinelContext) -> String {
        match (self.role, context.shown(&self.address)) {
            (Role::Sentinel, _) => self.id.clone(),
            (_, HostPort { host, port }) if host.contains(':') => format!("[{host}]:{port}"),
            (_, HostPort { host, port }) => format!("{host}:{port}"),
        }
    }
}
