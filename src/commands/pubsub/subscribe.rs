//! Subscribing and unsubscribing. Each name gets a confirmation of its own.

use crate::catalog::Topic::{self, Channel, Pattern, ShardChannel};
use crate::catalog::{Args, ChannelUse, Flags, KeySpec, KeyUse, Registry, Traits};
use crate::commands::checks::authorize;
use crate::commands::{Command, Context, Handler, SessionHandler};
use crate::config::users::Site;
use crate::resp::{Encoder, Outcome, Reply};
use crate::state::clients::{Broker, Client};

const SHARD_CHANNELS: &[KeySpec] = &[KeySpec::range(1, -1, 1, KeyUse::NOT_KEY)];

pub const COMMANDS: &[Command] = &[
    entry("subscribe", -2, |context, args, reply| {
        subscribe(context, args, reply, Channel)
    })
    .denyoom()
    .traits(Traits::IN_SENTINEL)
    .channels(ChannelUse::Subscribes(Channel))
    .doc("channel [channel ...]", "Listens to channels."),
    entry("psubscribe", -2, |context, args, reply| {
        subscribe(context, args, reply, Pattern)
    })
    .denyoom()
    .traits(Traits::IN_SENTINEL)
    .channels(ChannelUse::Subscribes(Pattern))
    .doc(
        "pattern [pattern ...]",
        "Listens to the channels that match patterns.",
    ),
    entry("ssubscribe", -2, |context, args, reply| {
        subscribe(context, args, reply, ShardChannel)
    })
    .denyoom()
    .keys(SHARD_CHANNELS)
    .channels(ChannelUse::Subscribes(ShardChannel))
    .doc(
        "shardchannel [shardchannel ...]",
        "Listens to shard channels.",
    ),
    entry("unsubscribe", -1, |context, args, reply| {
        unsubscribe(context, args, reply, Channel)
    })
    .traits(Traits::IN_SENTINEL)
    .channels(ChannelUse::Unrestricted)
    .doc(
        "[channel [channel ...]]",
        "Stops listening to some channels, or to all.",
    ),
    entry("punsubscribe", -1, |context, args, reply| {
        unsubscribe(context, args, reply, Pattern)
    })
    .traits(Traits::IN_SENTINEL)
    .channels(ChannelUse::Unrestricted)
    .doc(
        "[pattern [pattern ...]]",
        "Stops listening to some patterns, or to all.",
    ),
    entry("sunsubscribe", -1, |context, args, reply| {
        unsubscribe(context, args, reply, ShardChannel)
    })
    .keys(SHARD_CHANNELS)
    .channels(ChannelUse::Unrestricted)
    .doc(
        "[shardchannel [shardchannel ...]]",
        "Stops listening to some shard channels, or to all.",
    ),
];

const fn entry(name: &'static str, arity: i32, handler: SessionHandler) -> Command {
    Command::new(name, arity, Handler::Subscription(handler))
        .flags(Flags::ANY_TIME.union(Flags::NOSCRIPT))
        .traits(Traits::WHILE_SUBSCRIBED)
}

fn subscribe(context: &Context, args: Args, reply: Reply, topic: Topic) -> Outcome {
    // A right that has been taken away since the command was read would otherwise be kept for good.
    if let Ok(command) = Registry::served().identify(&args) {
        authorize(context, command, &args, Site::TopLevel).map_err(|denial| denial.error())?;
    }
    let added = args.from(1).map(Broker::most_bytes_for).sum::<u64>();
    context.config.data.eviction.check_subscription_bytes(
        (context.server.stats.subscription_bytes.get() + added) as usize,
    )?;
    let mut broker = context.server.clients.broker_mut();
    let mut out = reply.unbounded().encoder();
    for name in args.from(1) {
        broker.subscribe(topic, name, context.client);
        confirm(&mut out, &args, Some(name), topic, context.client);
    }
    out.done()
}

fn unsubscribe(context: &Context, args: Args, reply: Reply, topic: Topic) -> Outcome {
    let mut broker = context.server.clients.broker_mut();
    let mut out = reply.unbounded().encoder();
    let all = if args.len() == 1 {
        broker.subscriptions_of(topic, context.client)
    } else {
        Vec::new()
    };
    for name in args.from(1).chain(all.iter().map(|name| &name[..])) {
        broker.unsubscribe(topic, name, context.client);
        confirm(&mut out, &args, Some(name), topic, context.client);
    }
    if args.len() == 1 && all.is_empty() {
        confirm(&mut out, &args, None, topic, context.client);
    }
    out.done()
}

fn confirm(out: &mut Encoder, args: &Args, name: Option<&[u8]>, topic: Topic, client: &Client) {
    out.push(3);
    out.bulk(&args.command().to_ascii_lowercase());
    out.bulk_or_null(name);
    out.count(match topic {
        ShardChannel => client.subscriptions(ShardChannel),
        Channel | Pattern => client.subscriptions(Channel) + client.subscriptions(Pattern),
    });
}
