//! How many clients are in each state, from one pass over them.

use super::Clients;

#[derive(Default)]
pub struct Census {
    /// Replicas are left out, as in Redis.
    pub connected: usize,
    /// Clients that wait in a blocking command or in SHUTDOWN, or for the end of CLIENT PAUSE.
    pub blocked: usize,
    pub blocked_with_timeout: usize,
    pub subscribed: usize,
    pub watching: usize,
    pub tracking: usize,
    /// The memory that all clients hold.
    pub held_bytes: u64,
    /// The part of that which replicas hold.
    pub replica_bytes: u64,
    /// The most unprocessed input, and the most unsent output, that any one client has.
    pub largest_input: u64,
    pub largest_output: u64,
}

impl Clients {
    pub fn census(&self) -> Census {
        let all = self.all();
        let waiters = self.blocked();
        let mut census = Census {
            blocked: waiters + self.stopping.get() as usize,
            ..Census::default()
        };
        for client in all {
            // Looking for a waiter takes the client's lock.
            let waiter = (waiters > 0).then(|| client.waiter()).flatten();
            let has_timeout = waiter.is_some_and(|waiter| waiter.deadline.is_some());
            census.connected += usize::from(!client.peer.is_replica());
            census.blocked +=
                usize::from(client.activity.is_paused.get() > 0 || client.peer.is_waiting());
            census.blocked_with_timeout += usize::from(has_timeout);
            census.subscribed += usize::from(client.mode().subscribed);
            census.watching += usize::from(client.activity.watched_keys.get() > 0);
            census.tracking += usize::from(client.tracking.is_on());
            let activity = &client.activity;
            census.held_bytes += activity.held_bytes();
            if client.peer.is_replica() {
                census.replica_bytes += activity.held_bytes();
            }
            census.largest_input = census.largest_input.max(activity.pending_input.get());
            census.largest_output = census.largest_output.max(activity.pending_output.get());
        }
        census
    }
}
