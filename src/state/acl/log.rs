//! ACL LOG's entries, and the counts of denials. Both the number of entries and their size are bounded.

use std::collections::VecDeque;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::config::Config;
use crate::config::users::{Reason, Site};
use crate::primitives::sync::{Mutex, lock};
use crate::primitives::time::Millis;
use crate::state::clients::Client;

/// A denial is merged into a similar entry if that is among the 10 newest and was updated in the last minute.
const MERGED_ENTRIES: usize = 10;
const MERGED_MILLIS: Millis = 60_000;
/// The most that is kept of any text.
const MAX_TEXT: usize = 1024;

#[derive(Clone)]
pub struct AclLogEntry {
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
    list: VecDeque<AclLogEntry>,
    next_id: u64,
}

#[derive(Default)]
pub struct AclLog {
    entries: Mutex<Entries>,
    counts: [AtomicU64; Reason::ALL.len()],
}

impl AclLog {
    pub fn record(
        &self,
        (config, now): (&Config, Millis),
        client: &Client,
        reason: Reason,
        site: Site,
        object: &[u8],
        user: &[u8],
    ) {
        self.counts[reason as usize].fetch_add(1, Relaxed);
        let clip = |text: &[u8]| text[..text.len().min(MAX_TEXT)].to_vec();
        let entry = AclLogEntry {
            id: 0,
            count: 1,
            reason,
            site,
            object: clip(object),
            user: clip(user),
            client: clip(client.describe(now).trim_ascii_end()),
            created: now,
            updated: now,
        };
        lock(&self.entries).add(entry, config.acl.log_max_len);
    }

    pub fn denials(&self, reason: Reason) -> u64 {
        self.counts[reason as usize].load(Relaxed)
    }

    pub fn newest(&self, count: usize) -> Vec<AclLogEntry> {
        let entries = lock(&self.entries);
        entries.list.iter().take(count).cloned().collect()
    }

    pub fn clear(&self) {
        lock(&self.entries).list = VecDeque::new();
    }
}

impl Entries {
    fn add(&mut self, mut entry: AclLogEntry, max_len: usize) {
        let is_alike = |old: &AclLogEntry| {
            (old.reason, old.site) == (entry.reason, entry.site)
                && (&old.object, &old.user) == (&entry.object, &entry.user)
                && old.updated.abs_diff(entry.updated) <= MERGED_MILLIS
        };
        let alike = self.list.iter().take(MERGED_ENTRIES).position(is_alike);
        if let Some(old) = alike.and_then(|place| self.list.remove(place)) {
            entry.id = old.id;
            entry.count = old.count + 1;
            entry.created = old.created;
        } else {
            entry.id = self.next_id;
            self.next_id += 1;
        }
        self.list.push_front(entry);
        self.list.truncate(max_len);
    }
}
