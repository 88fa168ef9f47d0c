//! Publishing and subscribing.

mod introspection;
mod subscribe;

use super::{Args, Categories, Command, Context, Family, Flags, Handler, KeySpec, KeyUse};
use crate::admin::Scene;
use crate::clients::{Broker, Mail, Topic};
use crate::cluster::wire::Publication;
use crate::keyspace::{EventClass, Notice};
use crate::resp::{Outcome, Protocol, Reply};

pub const FAMILY: Family = Family {
    group: "pubsub",
    category: Categories::empty(),
    tables: &[COMMANDS, subscribe::COMMANDS, introspection::COMMANDS],
};

const MESSAGING: Flags = Flags::PUBSUB.union(Flags::ANY_TIME);

const COMMANDS: &[Command] = &[
    Command::new(
        "publish",
        3,
        Handler::Broker(|context, args, reply| publish(context, args, reply, Topic::Channel)),
    )
    .flags(MESSAGING)
    .fast()
    .doc(
        "channel message",
        "Sends a message to a channel's subscribers, and counts them.",
    ),
    Command::new(
        "spublish",
        3,
        Handler::Broker(|context, args, reply| publish(context, args, reply, Topic::ShardChannel)),
    )
    .flags(MESSAGING)
    .fast()
    .keys(&[KeySpec::at(1, KeyUse::NOT_KEY)])
    .doc(
        "shardchannel message",
        "Sends a message to a shard channel's subscribers, and counts them.",
    ),
];

fn publish(context: &Context, args: Args, reply: Reply, topic: Topic) -> Outcome {
    if let Some(membership) = context.admin.membership.get() {
        membership.publish(topic == Topic::ShardChannel, args.get(1), args.get(2));
    }
    let broker = context.admin.clients.broker();
    reply.count(send(context, &broker, topic, args.get(1), args.get(2)))
}

/// Passes on what has been published on another node. The caller holds the broker's shard.
pub fn deliver(scene: &Scene, publication: &Publication) {
    let topic = if publication.is_for_shard {
        Topic::ShardChannel
    } else {
        Topic::Channel
    };
    let broker = scene.admin.clients.broker();
    send(
        scene,
        &broker,
        topic,
        &publication.channel,
        &publication.payload,
    );
}

fn send(scene: &Scene, broker: &Broker, topic: Topic, channel: &[u8], payload: &[u8]) -> usize {
    let clients = &scene.admin.clients;
    broker.publish(topic, channel, payload, |client, rest| {
        let kind = if client.mode().protocol == Protocol::Resp3 {
            b'>'
        } else {
            b'*'
        };
        let mail = Mail {
            is_reply: false,
            position: scene.position,
            kind,
            rest: rest.clone(),
        };
        let waiting = clients.send(client, mail);
        clients.enforce_output_limit(client, waiting, scene.config, scene.now());
    })
}

/// Publishes one of a Sentinel's events. The caller holds the broker's shard.
pub fn publish_event(scene: &Scene, name: &str, text: &str) {
    let broker = scene.admin.clients.broker();
    send(
        scene,
        &broker,
        Topic::Channel,
        name.as_bytes(),
        text.as_bytes(),
    );
}

/// Publishes keyspace events. The caller holds the broker's shard.
pub fn announce(scene: &Scene, notices: impl Iterator<Item = Notice>) {
    let broker = scene.admin.clients.broker();
    let chosen = scene.config.data.events;
    let mut channel = smallvec::SmallVec::<[u8; 128]>::new();
    for Notice { event, db, key } in notices {
        let (key, event) = (key.borrow().name, event.name.as_bytes());
        let forms = [
            (EventClass::KEYSPACE, b"__keyspace@", key, event),
            (EventClass::KEYEVENT, b"__keyevent@", event, key),
        ];
        for (_, prefix, subject, payload) in
            forms.into_iter().filter(|form| chosen.contains(form.0))
        {
            channel.clear();
            for part in [
                prefix,
                itoa::Buffer::new().format(db.index()).as_bytes(),
                b"__:",
                subject,
            ] {
                channel.extend_from_slice(part);
            }
            send(scene, &broker, Topic::Channel, &channel, payload);
        }
    }
}
