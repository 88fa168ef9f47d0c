//! ACL LOG's entries, and the counts of denials. Both the number of entries and their size are bounded.

use std::collections::VecDeque;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::Site;
use crate::admin::Scene;
use crate::clients::Client;
use crate::commands::describe_client;
use crate::keyspace::Millis;
use crate::sync::{Mutex, lock};

/// A denial is added to one like it among so many of the newest, if that is no older than this.
const MERGED_ENTRIES: usize = 10;
const MERGED_MILLIS: Millis = 60_000;
/// The most that is kept of any text.
const MAX_TEXT: usize = 1024;

/// Of a command's refusals by several selectors, the latest here is reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    Auth,
    Command,
    Key,
    Channel,
    /// A client's certificate names no user who is on.
    TlsCertificate,
}

impl Reason {
    pub const ALL: [Self; 5] = [
        Self::Auth,
        Self::Command,
        Self::Key,
        Self::Channel,
        Self::TlsCertificate,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Auth => "auth",
            Self::Command => "command",
            Self::Key => "key",
            Self::Channel => "channel",
            Self::TlsCertificate => "tls-cert",
        }
    }
}

#[derive(Clone)]
pub struct Entry {
    pub id: u64,
    pub count: u64,
    pub reason: Reason,
    pub site: Site,
    pub object: Vec<u8>,
    pub user: Vec<u8>,
    /// The latest client's line in CLIENT LIST.
    pub client: Vec<u8>,
    pub created: Millis,
    pub updated: Millis,
}

#[derive(Default)]
struct Entries {
    /// The newest comes first.
    list: VecDeque<Entry>,
    next_id: u64,
}

#[derive(Default)]
pub struct Log {
    entries: Mutex<Entries>,
    counts: [AtomicU64; Reason::ALL.len()],
}

impl Log {
    pub fn record(
        &self,
        scene: &Scene,
        client: &Client,
        reason: Reason,
        site: Site,
        object: &[u8],
        user: &[u8],
    ) {
        self.counts[reason as usize].fetch_add(1, Relaxed);
        let clip = |text: &[u8]| text[..text.len().min(MAX_TEXT)].to_vec();
        let now = scene.now();
        let entry = Entry {
            id: 0,
            count: 1,
            reason,
            site,
            object: clip(object),
            user: clip(user),
            client: clip(describe_client(client, now).trim_ascii_end()),
            created: now,
            updated: now,
        };
        lock(&self.entries).add(entry, scene.config.acl.log_max_len);
    }

    pub fn denials(&self, reason: Reason) -> u64 {
        self.counts[reason as usize].load(Relaxed)
    }

    pub fn newest(&self, count: usize) -> Vec<Entry> {
        let entries = lock(&self.entries);
        entries.list.iter().take(count).cloned().collect()
    }

    pub fn clear(&self) {
        lock(&self.entries).list = VecDeque::new();
    }
}

impl Entries {
    fn add(&mut self, mut entry: Entry, max_len: usize) {
        let is_alike = |old: &Entry| {
            (old.reason, old.site) == (entry.reason, entry.site)
                && (&old.object, &old.user) == (&entry.object, &entry.user)
                && old.updated.abs_diff(entry.updated) <= MERGED_MILLIS
        };
        let alike = self.list.iter().take(MERGED_ENTRIES).position(is_alike);
        if let Some(old) = alike.and_then(|place| self.list.remove(place)) {
            (entry.id, entry.count, entry.created) = (old.id, old.count + 1, old.created);
        } else {
            entry.id = self.next_id;
            self.next_id += 1;
        }
        self.list.push_front(entry);
        self.list.truncate(max_len);
    }
}
