//! Subscriptions, and the fan-out of a message to them. A step reads them while it holds one of the first
//! [`Broker::SHARDS`] shards, and changes them while it holds all of those. So a message goes to exactly the
//! clients that are subscribed at its position.

use std::collections::HashMap;
use std::sync::Arc;

use ahash::RandomState;
use bytes::Bytes;
use indexmap::{IndexMap, IndexSet};

use super::{Client, ClientId};
use crate::catalog::Topic;
use crate::primitives::glob;
use crate::resp::{Encoder, Protocol};
use crate::stats::Gauge;

/// About what the maps take for a name besides its bytes, and for each subscription to it.
const NAME_BYTES: u64 = 280;
const SUBSCRIPTION_BYTES: u64 = 80;

type Name = Arc<[u8]>;
type Subscribers = IndexMap<ClientId, Arc<Client>, RandomState>;

#[derive(Default)]
struct Subscriptions {
    by_name: IndexMap<Name, Subscribers, RandomState>,
    by_client: HashMap<ClientId, IndexSet<Name, RandomState>, RandomState>,
    name_count: Arc<Gauge>,
}

impl Subscriptions {
    fn publish_count(&self) {
        self.name_count.set(self.by_name.len() as u64);
    }
}

pub struct Broker {
    topics: [Subscriptions; Topic::ALL.len()],
    bytes: Arc<Gauge>,
    /// How many subscriptions could be sent a keyspace event. This changes only while all shards are held.
    event_listeners: Arc<Gauge>,
}

impl Broker {
    /// This many threads can publish at once. More would make each SUBSCRIBE hold more shards.
    pub const SHARDS: usize = 8;

    pub(super) fn new(bytes: Arc<Gauge>, event_listeners: Arc<Gauge>) -> Self {
        Self {
            topics: Default::default(),
            bytes,
            event_listeners,
        }
    }

    /// How many names of each topic have subscribers, for threads that hold no shard.
    pub(super) fn name_counts(&self) -> [Arc<Gauge>; Topic::ALL.len()] {
        self.topics
            .each_ref()
            .map(|topic| Arc::clone(&topic.name_count))
    }

    /// What a subscription takes if it is the first to its name.
    pub fn most_bytes_for(name: &[u8]) -> u64 {
        cost(name, &Subscribers::default())
    }

    pub fn subscribe(&mut self, topic: Topic, name: &[u8], client: &Arc<Client>) {
        let subscriptions = &mut self.topics[topic as usize];
        let entry = subscriptions.by_name.entry(name.into());
        let names = subscriptions.by_client.entry(client.id).or_default();
        if !names.insert(Arc::clone(entry.key())) {
            return;
        }
        let subscribers = entry.or_default();
        self.bytes.set(self.bytes.get() + cost(name, subscribers));
        let listeners = &self.event_listeners;
        listeners.set(listeners.get() + u64::from(topic.may_match_event(name)));
        subscribers.insert(client.id, Arc::clone(client));
        client.set_subscriptions(topic, names.len());
        let own = &client.activity.subscription_bytes;
        own.set(own.get() + Self::most_bytes_for(name));
        subscriptions.publish_count();
    }

    pub fn unsubscribe(&mut self, topic: Topic, name: &[u8], client: &Client) {
        let subscriptions = &mut self.topics[topic as usize];
        let Some(names) = subscriptions.by_client.get_mut(&client.id) else {
            return;
        };
        if !names.swap_remove(name) {
            return;
        }
        client.set_subscriptions(topic, names.len());
        let own = &client.activity.subscription_bytes;
        own.set(own.get() - Self::most_bytes_for(name));
        if names.is_empty() {
            subscriptions.by_client.remove(&client.id);
        }
        let subscribers = &mut subscriptions.by_name[name];
        subscribers.swap_remove(&client.id);
        let listeners = &self.event_listeners;
        listeners.set(listeners.get() - u64::from(topic.may_match_event(name)));
        self.bytes.set(self.bytes.get() - cost(name, subscribers));
        if subscribers.is_empty() {
            subscriptions.by_name.swap_remove(name);
            subscriptions.publish_count();
        }
    }

    pub fn unsubscribe_from_all(&mut self, client: &Client) {
        for topic in Topic::ALL {
            for name in self.subscriptions_of(topic, client) {
                self.unsubscribe(topic, &name, client);
            }
        }
    }

    pub fn subscriptions_of(&self, topic: Topic, client: &Client) -> Vec<Name> {
        let names = self.topics[topic as usize].by_client.get(&client.id);
        names.into_iter().flatten().cloned().collect()
    }

    /// The channels or patterns that have subscribers.
    pub fn names(&self, topic: Topic) -> impl ExactSizeIterator<Item = &[u8]> {
        self.topics[topic as usize]
            .by_name
            .keys()
            .map(|name| &name[..])
    }

    pub fn subscribers(&self, topic: Topic, name: &[u8]) -> usize {
        self.topics[topic as usize]
            .by_name
            .get(name)
            .map_or(0, IndexMap::len)
    }

    /// Calls `send` with each subscriber and the message without its first byte, and returns how many there
    /// were. The message is encoded once for its channel, and once for each pattern that matches.
    pub fn publish(
        &self,
        topic: Topic,
        channel: &[u8],
        payload: &[u8],
        mut send: impl FnMut(&Arc<Client>, &Bytes),
    ) -> usize {
        let mut receivers = 0;
        let mut fan_out = |subscribers: &Subscribers, parts: &[&[u8]]| {
            let message = encode(parts);
            subscribers
                .values()
                .for_each(|client| send(client, &message));
            receivers += subscribers.len();
        };
        if let Some(subscribers) = self.topics[topic as usize].by_name.get(channel) {
            let kind = if topic == Topic::Channel {
                "message"
            } else {
                "smessage"
            };
            fan_out(subscribers, &[kind.as_bytes(), channel, payload]);
        }
        if topic == Topic::Channel {
            for (pattern, subscribers) in &self.topics[Topic::Pattern as usize].by_name {
                if glob::matches(pattern, channel) {
                    fan_out(subscribers, &[b"pmessage", pattern, channel, payload]);
                }
            }
        }
        receivers
    }
}

/// The memory of one subscription to a name that has these other subscribers. The first pays for the name.
fn cost(name: &[u8], others: &Subscribers) -> u64 {
    SUBSCRIPTION_BYTES + u64::from(others.is_empty()) * (NAME_BYTES + name.len() as u64)
}

fn encode(parts: &[&[u8]]) -> Bytes {
    let mut bytes = Vec::with_capacity(parts.iter().map(|part| part.len() + 16).sum());
    let mut out = Encoder::new(&mut bytes, Protocol::Resp2);
    out.array(parts.len());
    parts.iter().for_each(|part| out.bulk(part));
    let mut message = Bytes::from(bytes);
    bytes::Buf::advance(&mut message, 1);
    message
}
