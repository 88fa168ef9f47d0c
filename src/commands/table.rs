//! An entry of the command table: a command's description, with the code that runs it.

use std::any::Any;

use super::context::Context;
use crate::catalog::{
    Args, Categories, ChannelUse, DatabaseUse, Description, Flags, KeyFinder, KeySpec, Merge,
    ProgramName, Tip, Traits,
};
use crate::resp::{Outcome, Reply};
use crate::state::StepContext;
use crate::state::clients::Client;
use crate::stats::Stats;
use crate::store::keyspace::{Db, DbIndex, Key, ShardId, ShardSet, Token};

pub type DataHandler = fn(&mut Db, Args, Reply) -> Outcome;
pub type SessionHandler = fn(&Context, Args, Reply) -> Outcome;
pub type ServerHandler = fn(&Context, &mut Db, Args, Reply) -> Outcome;

/// What runs a command, which also decides where it runs.
#[derive(Clone, Copy)]
pub enum Handler {
    /// Runs on the shards of its keys.
    Keys(DataHandler),
    /// Runs once for each key, on that key's shard, and the results are merged. The key is argument 0. If
    /// keys alternate with values, the value is argument 1.
    Split(DataHandler, Merge),
    /// Runs on the shards of its keys, and may block. The connection's next command waits until it has
    /// replied.
    Blocking(DataHandler),
    /// Runs while holding all shards.
    Keyspace(DataHandler),
    /// Runs while holding at least the shards that are chosen for it.
    Chosen(DataHandler, ShardChoice),
    /// Runs once on each shard, without holding the others. The shards' results are then combined into the
    /// reply.
    MapReduce(&'static MapReduce),
    /// Needs no shard, and runs as soon as it is read.
    Session(SessionHandler),
    /// Needs a position and no data, so it runs on any one shard. It finishes before the connection's next
    /// command is read, and may leave its reply to another thread.
    Service(SessionHandler),
    /// Runs while holding all shards, and finishes before the connection's next command is read.
    Server(ServerHandler),
    /// Runs Lua while holding all shards, or those of its keys if it is a script that is proven to need no others.
    /// The connection's later commands are still read meanwhile.
    Script(ServerHandler),
    /// Reads the subscriptions, and may publish.
    Broker(SessionHandler),
    /// Changes the client's subscriptions, and finishes before the connection's next command is read. CLIENT REPLY never
    /// silences it.
    Subscription(SessionHandler),
    /// Changes the session's own state, as MULTI does, so the session runs it.
    Control(Verb),
    /// Runs the subcommand that argument 1 names or, if there is no argument, the given handler.
    Container(&'static [Command], Option<SessionHandler>),
}

impl Handler {
    /// The handler's function, if the command needs no keyspace.
    pub fn without_keys(self) -> Option<SessionHandler> {
        match self {
            Self::Session(handler) | Self::Broker(handler) | Self::Subscription(handler) => {
                Some(handler)
            }
            Self::Container(_, handler) => handler,
            _ => None,
        }
    }
}

/// A read of the whole server that needs only one shard at a time. Every shard runs it at the same place in
/// the order of turns, so together they see one state.
pub struct MapReduce {
    pub map: fn(&mut Db, ShardId, Args) -> Mapped,
    /// Replies from the results of all shards, which come in the order of the shards.
    pub reduce: fn(&Context, Vec<Mapped>, Args, Reply) -> Outcome,
    /// `reduce` reads more than the results, so the connection's next command waits until it has run.
    pub reads_server: bool,
}

/// One shard's result, of whatever type the command's `reduce` expects.
pub type Mapped = Box<dyn Any + Send>;

/// Picks the shards that a command gets, from the sizes that they last published. The handler must give a right
/// result with any choice.
pub type ShardChoice = fn(&Args, &Stats, DbIndex) -> ShardSet;

/// The commands that change how a session treats later ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Multi,
    Exec,
    Discard,
    Watch,
    Unwatch,
    Reset,
}

/// Gives the handler that suits a client and its arguments at this moment. A command that may block must keep its
/// kind of handler.
pub type HandlerChoice = fn(&StepContext, &Client, &Args) -> Handler;

#[derive(Clone, Copy)]
pub struct Command {
    pub description: Description,
    pub handler: Handler,
    /// For a command whose result depends on what else its client may do.
    pub choose_handler: Option<HandlerChoice>,
    /// What such a command runs within a script that may not write, whatever its client may do.
    pub read_only_handler: Option<Handler>,
    /// What a Sentinel runs in place of the usual handler.
    pub sentinel_handler: Option<Handler>,
    /// Gives the token of the lease on argument 1 that the command would end. That lease is released if the command
    /// is refused for memory, since other clients may be waiting for it.
    pub lease_token: Option<fn(&Args) -> Option<Token>>,
}

impl Command {
    pub const fn new(name: &'static str, arity: i32, handler: Handler) -> Self {
        Self {
            description: Description::new(name, arity),
            handler,
            choose_handler: None,
            read_only_handler: None,
            sentinel_handler: None,
            lease_token: None,
        }
    }

    /// A command that only reads its keys.
    pub const fn read(name: &'static str, arity: i32, handler: DataHandler) -> Self {
        Self::new(name, arity, Handler::Keys(handler)).flags(Flags::READONLY)
    }

    /// A command that may change its keys.
    pub const fn write(name: &'static str, arity: i32, handler: DataHandler) -> Self {
        Self::new(name, arity, Handler::Keys(handler)).flags(Flags::WRITE)
    }

    /// A command that may change its keys, or wait until it can.
    pub const fn blocking(name: &'static str, arity: i32, handler: DataHandler) -> Self {
        Self::new(name, arity, Handler::Blocking(handler))
            .flags(Flags::WRITE.union(Flags::BLOCKING))
    }

    pub const fn flags(mut self, flags: Flags) -> Self {
        self.description.flags = self.description.flags.union(flags);
        self
    }

    pub const fn traits(mut self, traits: Traits) -> Self {
        self.description.traits = self.description.traits.union(traits);
        self
    }

    pub const fn fast(self) -> Self {
        self.flags(Flags::FAST)
    }

    /// Marks a command that may use more memory.
    pub const fn denyoom(self) -> Self {
        self.flags(Flags::DENYOOM)
    }

    /// Adds categories that neither the family nor the flags imply.
    pub const fn categories(mut self, categories: Categories) -> Self {
        self.description.categories = self.description.categories.union(categories);
        self
    }

    pub const fn keys(mut self, keys: &'static [KeySpec]) -> Self {
        self.description.keys = keys;
        self
    }

    pub const fn databases(mut self, databases: DatabaseUse) -> Self {
        self.description.databases = databases;
        self
    }

    pub const fn key_finder(mut self, finder: KeyFinder) -> Self {
        self.description.key_finder = Some(finder);
        self
    }

    pub const fn on_all_shards_if(mut self, test: fn(&Args) -> bool) -> Self {
        self.description.needs_all_shards = Some(test);
        self
    }

    pub const fn reading_any_key_with(mut self, option: fn(&Args) -> Option<&'static str>) -> Self {
        self.description.pattern_option = Some(option);
        self
    }

    pub const fn waiting_only_if(mut self, test: fn(&Args) -> bool) -> Self {
        self.description.may_wait = test;
        self
    }

    /// Marks a command of pub/sub.
    pub const fn channels(mut self, usage: ChannelUse) -> Self {
        self.description.channels = Some(usage);
        match usage {
            ChannelUse::Publishes => self.traits(Traits::MAY_REPLICATE),
            _ => self,
        }
        .flags(Flags::PUBSUB)
    }

    pub const fn running(mut self, program: ProgramName) -> Self {
        self.description.program = Some(program);
        self
    }

    /// A malformed command may have a password out of place, so the test should err towards hiding.
    pub const fn secret_if(mut self, test: fn(&Args, usize) -> bool) -> Self {
        self.description.is_secret = Some(test);
        self
    }

    pub const fn tips(mut self, tips: &'static [Tip]) -> Self {
        self.description.tips = tips;
        self
    }

    pub const fn handler_chosen_by(mut self, choice: HandlerChoice) -> Self {
        self.choose_handler = Some(choice);
        self
    }

    pub const fn spending_lease(mut self, token: fn(&Args) -> Option<Token>) -> Self {
        self.lease_token = Some(token);
        self
    }

    pub const fn in_read_only_scripts(mut self, handler: Handler) -> Self {
        self.read_only_handler = Some(handler);
        self
    }

    pub const fn in_sentinel_run(mut self, handler: Handler) -> Self {
        self.sentinel_handler = Some(handler);
        self.traits(Traits::IN_SENTINEL)
    }

    pub const fn doc(mut self, syntax: &'static str, summary: &'static str) -> Self {
        self.description.syntax = syntax;
        self.description.summary = summary;
        self
    }

    /// The lease that a call with these arguments would end.
    pub fn lease_of<'a>(&self, args: &Args<'a>) -> Option<(Key<'a>, Token)> {
        let token = self.lease_token?(args)?;
        Some((args.key(1), token))
    }

    /// The handler to run for a client. A log's commands have no client, and use [`Self::handler`].
    #[inline]
    pub fn handler_for(&self, context: &StepContext, client: &Client, args: &Args) -> Handler {
        self.choose_handler
            .map_or(self.handler, |choose| choose(context, client, args))
    }
}

/// Commands of one group in Redis's manual, and the ACL category that they share.
#[derive(Clone, Copy)]
pub struct Family {
    pub group: &'static str,
    pub category: Categories,
    /// One table for each file of the family.
    pub tables: &'static [&'static [Command]],
}
