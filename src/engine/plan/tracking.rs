//! Finds the tracking client that a step belongs to. A step itself has space only for a mark that it has one.

use std::sync::Arc;

use super::Plan;
use crate::commands::stop_tracking;
use crate::state::clients::Client;
use crate::store::keyspace::Tracker;

/// Says whose the marked steps are, from the place `first` until the next run begins.
pub(super) struct TrackedRun {
    first: u32,
    client: Arc<Client>,
    is_exception: Option<bool>,
}

impl Plan {
    /// Marks the steps from `first` on as this client's. Whether CLIENT CACHING applies to them is
    /// left open for a transaction that may itself call it.
    #[inline]
    pub fn track(&mut self, first: usize, client: &Arc<Client>, is_exception: Option<bool>) {
        for step in &mut self.steps[first..] {
            step.source.tag = step.source.tag.tracked();
        }
        let is_same =
            |run: &TrackedRun| run.client.id == client.id && run.is_exception == is_exception;
        if !self.tracked.last().is_some_and(is_same) {
            self.tracked.push(TrackedRun {
                first: first as u32,
                client: Arc::clone(client),
                is_exception,
            });
        }
    }

    /// The tracking client of a marked step that is about to run.
    #[inline]
    pub(in crate::engine) fn tracker(&self, place: u32) -> Option<Tracker> {
        let run = &self.tracked[self.tracked.partition_point(|run| run.first <= place) - 1];
        let client = &run.client;
        client.as_tracker(run.is_exception.unwrap_or(client.tracking.has_exception()))
    }

    /// Comes before a step that changes how a client's messages are framed. Every shard that may send it one must
    /// agree on where the change is.
    pub fn follow_pushes(&mut self, client: &Client) {
        if client.tracking.may_receive() {
            self.meet_on_all();
        }
        if client.mode().subscribed {
            self.meet_as_subscriber(client);
        }
    }

    pub fn add_stop_tracking(&mut self, client: &Arc<Client>) {
        if client.tracking.is_on() {
            let client = Arc::clone(client);
            self.add_job(Box::new(move |_, db| stop_tracking(db, &client)));
        }
    }
}
