//! What pub/sub asks of a turn: which shards its steps hold, and whether it must wait for earlier messages.
//!
//! A step that reads the subscriptions holds any one of the broker's shards, and a step that changes them holds
//! all of those. Keyspace events come from every shard, so a subscription that could match one holds them all.

use std::sync::Arc;

use super::Plan;
use crate::engine::step::StepKind;
use crate::state::clients::{Broker, Client};
use crate::store::keyspace::{ShardId, ShardSet};

/// A turn's part in the order of messages. Each variant includes those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum MessageRole {
    Silent,
    MayPublish,
    /// It has a subscriber's replies, which must not overtake an earlier message.
    Follows,
}

impl Plan {
    /// Notes that the turn may publish, and returns the shard that its steps hold to do so.
    pub(in crate::engine) fn publishing_shard(&mut self) -> ShardId {
        self.may_publish();
        ShardId(self.home.0 % Broker::SHARDS as u16)
    }

    #[inline]
    pub(in crate::engine) fn may_publish(&mut self) {
        self.message_role = self.message_role.max(MessageRole::MayPublish);
    }

    /// Makes the turn wait until every earlier message is in its subscribers' outboxes, and may be sent.
    pub fn follow_messages(&mut self) {
        self.message_role = MessageRole::Follows;
        self.follow_log();
    }

    /// Comes before a step that changes a client's subscriptions, or how its messages are framed.
    pub(in crate::engine) fn meet_as_subscriber(&mut self, client: &Client) {
        let shards = match client.may_hear_events() {
            true => self.lanes.shard_count(),
            false => self.lanes.shard_count().min(Broker::SHARDS),
        };
        self.meet_from(self.len(), ShardSet::first(shards));
        self.follow_messages();
    }

    pub fn add_unsubscribe(&mut self, client: &Arc<Client>) {
        self.meet_as_subscriber(client);
        let step_kind = StepKind::Unsubscribe(Arc::clone(client));
        self.add_background_step(step_kind, ShardId::default());
    }
}
