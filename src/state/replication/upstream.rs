//! How a replica's link to its primary is doing.

use crate::config::{Primary, ReplicationSettings};
use crate::primitives::time::Millis;
use crate::state::clients::ClientId;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LinkStage {
    Down,
    Connecting,
    Syncing,
    Connected,
}

impl LinkStage {
    /// The stage as ROLE names it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Down => "connect",
            Self::Connecting => "connecting",
            Self::Syncing => "sync",
            Self::Connected => "connected",
        }
    }
}

#[derive(Clone)]
pub struct Upstream {
    pub primary: Primary,
    pub stage: LinkStage,
    pub heard_at: Millis,
    /// `None` if the link has never been up.
    pub down_since: Option<Millis>,
    /// The progress of a full sync. `expected_bytes` is 0 if the size is unknown.
    pub received_bytes: u64,
    pub expected_bytes: u64,
    /// Why the link is down. It is cleared when the link comes up.
    pub error: Option<String>,
    /// The primary has sent something that could not be applied, and the link has not worked since.
    /// Such a replica is not ready, and is not promoted automatically.
    pub is_stuck: bool,
    /// When the link last came up, and the ID of its client.
    pub last_up: Option<(Millis, ClientId)>,
    /// The attempts to connect to this primary.
    pub attempts: u64,
    /// The attempts that had been made when the link last broke.
    pub attempts_before_break: u64,
    /// The length of the past breaks in the link, also under earlier primaries.
    down_millis: Millis,
    /// When this primary took the place of another.
    changed_at: Option<Millis>,
}

impl Upstream {
    pub fn new(primary: Primary) -> Self {
        Self {
            primary,
            stage: LinkStage::Down,
            heard_at: 0,
            down_since: None,
            received_bytes: 0,
            expected_bytes: 0,
            error: None,
            is_stuck: false,
            last_up: None,
            attempts: 0,
            attempts_before_break: 0,
            down_millis: 0,
            changed_at: None,
        }
    }

    /// The link to another primary, which replaces this link.
    pub fn redirected(&self, primary: Primary, now: Millis) -> Self {
        Self {
            // A new primary does not supply the writes that a stuck replica has missed.
            is_stuck: self.is_stuck,
            down_millis: self.total_down_millis(now),
            changed_at: Some(now),
            ..Self::new(primary)
        }
    }

    /// The length of all breaks in the link, including one that has not ended.
    pub fn total_down_millis(&self, now: Millis) -> Millis {
        let since = self
            .down_since
            .or(self.changed_at)
            .filter(|_| !self.is_up());
        self.down_millis + since.map_or(0, |since| now.saturating_sub(since))
    }

    /// Records why the link is down. The same cause twice in a row is logged once.
    pub fn note_error(&mut self, error: String) {
        if self.error.as_ref() != Some(&error) {
            let primary = &self.primary;
            tracing::warn!("The link to the primary at {primary} is down: {error}");
            self.error = Some(error);
        }
    }

    pub fn note_up(&mut self, now: Millis, client: ClientId) {
        self.down_millis = self.total_down_millis(now);
        self.stage = LinkStage::Connected;
        self.heard_at = now;
        self.last_up = Some((now, client));
        self.error = None;
        self.is_stuck = false;
    }

    pub fn is_up(&self) -> bool {
        self.stage == LinkStage::Connected
    }

    /// No Sentinel, whether ours or Redis's, promotes a replica whose priority is 0.
    pub fn priority(&self, settings: &ReplicationSettings) -> u32 {
        if self.is_stuck { 0 } else { settings.priority }
    }

    /// When the replica last knew that it had its primary's data. `None` for a stuck replica.
    pub fn in_touch_at(&self) -> Option<Millis> {
        match self.stage {
            _ if self.is_stuck => None,
            LinkStage::Connected => Some(self.heard_at),
            _ => self.down_since,
        }
    }

    /// The seconds since the primary last sent anything, or -1 while the link is down.
    pub fn silent_seconds(&self, now: Millis) -> i64 {
        if self.is_up() {
            (now.saturating_sub(self.heard_at) / 1000) as i64
        } else {
            -1
        }
    }
}
