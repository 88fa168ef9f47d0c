//! What each ACL user has used. Commands count only towards their connection, and a connection's counts are added to
//! its user's when it logs in as another, when it closes, and when the totals are read.

use std::collections::BTreeMap;

use super::{Client, Clients};
use crate::primitives::sync::{Mutex, lock};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Usage {
    pub commands: u64,
    pub cpu_nanos: u64,
    pub input_bytes: u64,
    pub output_bytes: u64,
}

#[derive(Default)]
pub(super) struct UsageByUser(Mutex<BTreeMap<Vec<u8>, Usage>>);

impl Clients {
    /// Charges the client's present user with what the client has used since it was last charged.
    pub fn charge_user(&self, client: &Client) {
        let user = client.user();
        let mut last = lock(&client.charged);
        let activity = &client.activity;
        let now = Usage {
            commands: activity.commands.total(),
            cpu_nanos: activity.cpu_nanos.total(),
            input_bytes: activity.input_bytes.total(),
            output_bytes: activity.output_bytes.total(),
        };
        let charged = std::mem::replace(&mut *last, now);
        drop(last);
        if charged != now {
            let mut users = lock(&self.usage.0);
            let total = users.entry(user.name().to_vec()).or_default();
            total.commands += now.commands - charged.commands;
            total.cpu_nanos += now.cpu_nanos - charged.cpu_nanos;
            total.input_bytes += now.input_bytes - charged.input_bytes;
            total.output_bytes += now.output_bytes - charged.output_bytes;
        }
    }

    /// The totals of the users that have used anything. Those of users that no longer exist are dropped.
    pub fn usage_by_user(&self, exists: impl Fn(&[u8]) -> bool) -> Vec<(Vec<u8>, Usage)> {
        (self.all().iter()).for_each(|client| self.charge_user(client));
        self.forget_users(exists);
        lock(&self.usage.0).clone().into_iter().collect()
    }

    pub fn forget_users(&self, exists: impl Fn(&[u8]) -> bool) {
        lock(&self.usage.0).retain(|name, _| exists(name));
    }
}
