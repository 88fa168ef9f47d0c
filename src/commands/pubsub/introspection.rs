//! PUBSUB: what is being listened to.

use crate::catalog::Topic::{self, Channel, Pattern, ShardChannel};
use crate::catalog::{Args, ChannelUse, Flags};
use crate::commands::{Command, Context, Handler, SessionHandler};
use crate::primitives::glob;
use crate::resp::{Encoder, Outcome, Reply};

pub const COMMANDS: &[Command] =
    &[
        Command::new("pubsub", -2, Handler::Container(SUBCOMMANDS, None))
            .doc("", "Inspects subscriptions."),
    ];

const SUBCOMMANDS: &[Command] = &[
    query("pubsub|channels", -2, |context, args, reply| {
        channels(context, args, reply, Channel)
    })
    .doc("[pattern]", "Lists the channels that have subscribers."),
    query("pubsub|numpat", 2, numpat).doc("", "Counts the patterns that have subscribers."),
    query("pubsub|numsub", -2, |context, args, reply| {
        numsub(context, args, reply, Channel)
    })
    .doc(
        "[channel [channel ...]]",
        "Counts each channel's subscribers.",
    ),
    query("pubsub|shardchannels", -2, |context, args, reply| {
        channels(context, args, reply, ShardChannel)
    })
    .doc(
        "[pattern]",
        "Lists the shard channels that have subscribers.",
    ),
    query("pubsub|shardnumsub", -2, |context, args, reply| {
        numsub(context, args, reply, ShardChannel)
    })
    .doc(
        "[shardchannel [shardchannel ...]]",
        "Counts each shard channel's subscribers.",
    ),
    Command::help("pubsub|help"),
];

const fn query(name: &'static str, arity: i32, handler: SessionHandler) -> Command {
    Command::new(name, arity, Handler::Broker(handler))
        .flags(Flags::ANY_TIME)
        .channels(ChannelUse::Unrestricted)
}

fn channels(context: &Context, args: Args, reply: Reply, topic: Topic) -> Outcome {
    if args.len() > 3 {
        return Err(args.subcommand_misuse());
    }
    let broker = context.server.clients.broker();
    let is_listed = |name: &&[u8]| {
        args.optional(2)
            .is_none_or(|pattern| glob::matches(pattern, name))
    };
    let mut out = reply.encoder();
    out.counted(Encoder::array, |items| {
        broker
            .names(topic)
            .filter(is_listed)
            .map(|name| items.bulk(name))
            .count()
    });
    out.done()
}

fn numpat(context: &Context, _: Args, reply: Reply) -> Outcome {
    reply.count(context.server.clients.broker().names(Pattern).len())
}

fn numsub(context: &Context, args: Args, reply: Reply, topic: Topic) -> Outcome {
    let broker = context.server.clients.broker();
    let mut out = reply.array(2 * (args.len() - 2));
    for name in args.from(2) {
        out.bulk(name);
        out.count(broker.subscribers(topic, name));
    }
    out.done()
}
