//! Publishing and subscribing.

mod events;
mod introspection;
mod subscribe;

pub use self::events::announce;
use super::{Command, Context, Family, Handler};
use crate::catalog::{Args, Categories, ChannelUse, Flags, KeySpec, KeyUse, Topic};
use crate::resp::{Outcome, Protocol, Reply};
use crate::state::StepContext;
use crate::state::clients::{Broker, Push, PushCause};
use crate::state::cluster::wire::Publication;

pub const FAMILY: Family = Family {
    group: "pubsub",
    category: Categories::empty(),
    tables: &[COMMANDS, subscribe::COMMANDS, introspection::COMMANDS],
};

const COMMANDS: &[Command] = &[
    Command::new(
        "publish",
        3,
        Handler::Broker(|context, args, reply| publish(context, args, reply, Topic::Channel)),
    )
    .flags(Flags::ANY_TIME)
    .fast()
    .channels(ChannelUse::Publishes)
    .in_sentinel_run(Handler::Server(super::sentinel::forward))
    .doc(
        "channel message",
        "Sends a message to a channel's subscribers, and counts them.",
    ),
    Command::new(
        "spublish",
        3,
        Handler::Broker(|context, args, reply| publish(context, args, reply, Topic::ShardChannel)),
    )
    .flags(Flags::ANY_TIME)
    .fast()
    .keys(&[KeySpec::at(1, KeyUse::NOT_KEY)])
    .channels(ChannelUse::Publishes)
    .doc(
        "shardchannel message",
        "Sends a message to a shard channel's subscribers, and counts them.",
    ),
];

fn publish(context: &Context, args: Args, reply: Reply, topic: Topic) -> Outcome {
    if let Some(membership) = context.server.membership.get() {
        membership.publish(topic == Topic::ShardChannel, args.get(1), args.get(2));
    }
    let broker = context.server.clients.broker();
    reply.count(send(context, &broker, topic, args.get(1), args.get(2)))
}

/// Passes on what has been published on another node. The caller is a job, and so holds all shards.
pub fn deliver(context: &StepContext, publication: &Publication) {
    let topic = if publication.is_for_shard {
        Topic::ShardChannel
    } else {
        Topic::Channel
    };
    let broker = context.server.clients.broker();
    send(
        context,
        &broker,
        topic,
        &publication.channel,
        &publication.payload,
    );
}

fn send(
    context: &StepContext,
    broker: &Broker,
    topic: Topic,
    channel: &[u8],
    payload: &[u8],
) -> usize {
    let clients = &context.server.clients;
    broker.publish(topic, channel, payload, |client, rest| {
        let kind = if client.mode().protocol == Protocol::Resp3 {
            b'>'
        } else {
            b'*'
        };
        let push = Push {
            cause: PushCause::Message,
            position: context.position,
            kind,
            rest: rest.clone(),
        };
        if topic == Topic::ShardChannel {
            (context.server.diagnostics.slot_stats).note_message(channel, 1 + rest.len());
        }
        let waiting = clients.send_message(client, push);
        clients.enforce_output_limit(client, waiting, context.config, context.now());
    })
}

/// Publishes one of a Sentinel's events. The caller is a job, and so holds all shards.
pub fn publish_event(context: &StepContext, name: &str, text: &str) {
    let broker = context.server.clients.broker();
    send(
        context,
        &broker,
        Topic::Channel,
        name.as_bytes(),
        text.as_bytes(),
    );
}
