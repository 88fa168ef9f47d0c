//! Commands as data. One entry feeds routing, checks, COMMAND and the reference page.

use super::args::Args;
use super::context::Context;
use super::key_spec::{KeySpec, KeyUse};
use crate::admin::Scene;
use crate::clients::Client;
use crate::keyspace::Db;
use crate::resp::{Error, Outcome, Reply};

bitflags::bitflags! {
    /// COMMAND reports these under their own names, in lower case and in this order.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Flags: u32 {
        const WRITE = 1;
        const READONLY = 1 << 1;
        const DENYOOM = 1 << 2;
        const ADMIN = 1 << 3;
        const PUBSUB = 1 << 4;
        const NOSCRIPT = 1 << 5;
        const BLOCKING = 1 << 6;
        const LOADING = 1 << 7;
        const STALE = 1 << 8;
        const SKIP_MONITOR = 1 << 9;
        const SKIP_SLOWLOG = 1 << 10;
        const ASKING = 1 << 11;
        const FAST = 1 << 12;
        const NO_AUTH = 1 << 13;
        const NO_MANDATORY_KEYS = 1 << 14;
        const NO_ASYNC_LOADING = 1 << 15;
        const NO_MULTI = 1 << 16;
        const MOVABLEKEYS = 1 << 17;
        const ALLOW_BUSY = 1 << 18;
    }
}

impl Flags {
    /// Allowed while data is loading or stale, since it needs none.
    pub const ANY_TIME: Self = Self::LOADING.union(Self::STALE);
    /// Only the commands that run a script or a function have this flag.
    pub const RUNS_SCRIPT: Self = Self::NO_MANDATORY_KEYS;
}

bitflags::bitflags! {
    /// ACL categories, reported like [`Flags`].
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Categories: u32 {
        const KEYSPACE = 1;
        const READ = 1 << 1;
        const WRITE = 1 << 2;
        const SET = 1 << 3;
        const SORTEDSET = 1 << 4;
        const LIST = 1 << 5;
        const HASH = 1 << 6;
        const STRING = 1 << 7;
        const BITMAP = 1 << 8;
        const HYPERLOGLOG = 1 << 9;
        const GEO = 1 << 10;
        const STREAM = 1 << 11;
        const PUBSUB = 1 << 12;
        const ADMIN = 1 << 13;
        const FAST = 1 << 14;
        const SLOW = 1 << 15;
        const BLOCKING = 1 << 16;
        const DANGEROUS = 1 << 17;
        const CONNECTION = 1 << 18;
        const TRANSACTION = 1 << 19;
        const SCRIPTING = 1 << 20;
        const BLOOM = 1 << 21;
    }
}

pub type DataHandler = fn(&mut Db, Args, Reply) -> Outcome;
pub type SessionHandler = fn(&Context, Args, Reply) -> Outcome;
pub type ServerHandler = fn(&Context, &mut Db, Args, Reply) -> Outcome;

/// What runs a command, which also decides where it runs.
#[derive(Clone, Copy)]
pub enum Handler {
    /// On the shards of its keys.
    Keys(DataHandler),
    /// Once for each key, on that key's shard, with the key as argument 0 and its value, if the
    /// keys alternate with values, as argument 1.
    Split(DataHandler, Merge),
    /// On the shards of its keys, and it may wait. The connection's next command waits for it.
    Blocking(DataHandler),
    /// On all shards.
    Keyspace(DataHandler),
    /// On no shard, as soon as it is read.
    Session(SessionHandler),
    /// On all shards, and before the connection's next command is read.
    Server(ServerHandler),
    /// On all shards, with Lua's interpreters. It holds up no pipeline.
    Script(ServerHandler),
    /// On the shard that orders messages.
    Broker(SessionHandler),
    /// Likewise, and before the connection's next command is read. Its replies are never muted.
    Subscription(SessionHandler),
    /// By the session itself.
    Control(Verb),
    /// By the subcommand that argument 1 names, or by the handler if there is no argument.
    Container(&'static [Command], Option<SessionHandler>),
}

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

/// How the replies of a split command's pieces become one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Merge {
    Array,
    Sum,
    /// `OK`, whatever the pieces said.
    Ok,
}

/// Finds keys that the key specifications cannot describe exactly. It calls back with each key's
/// position, and must not fail on malformed arguments.
pub type KeyFinder = fn(&Args, &mut dyn FnMut(usize, KeyUse));

/// Gives the handler, of the same kind as the table entry's, that suits a client at this moment.
pub type HandlerChoice = fn(&Scene, &Client, &Args) -> Handler;

#[derive(Clone, Copy)]
pub struct Command {
    /// In lower case; a subcommand's is `container|name`.
    pub name: &'static str,
    /// The number of arguments with the name, or if negative the least number.
    pub arity: i32,
    pub flags: Flags,
    /// Categories that neither the family nor the flags imply.
    pub categories: Categories,
    pub keys: &'static [KeySpec],
    pub key_finder: Option<KeyFinder>,
    /// Says whether these arguments make the command use keys that they do not name.
    pub needs_all_shards: Option<fn(&Args) -> bool>,
    /// Says whether these arguments may make a blocking command wait. If not, it holds up no pipeline.
    pub may_wait: fn(&Args) -> bool,
    /// It may change a user's rights.
    pub changes_users: bool,
    pub handler: Handler,
    /// For a command whose result depends on what else its client may do. See [`Self::handler_for`].
    pub choose_handler: Option<HandlerChoice>,
    /// What such a command runs within a script that may not write, whatever its client may do.
    pub read_only_handler: Option<Handler>,
    /// The arguments as Redis's manual writes them: `key [NX | XX] [EX seconds] member [member ...]`.
    pub syntax: &'static str,
    pub summary: &'static str,
}

impl Command {
    pub const fn new(name: &'static str, arity: i32, handler: Handler) -> Self {
        Self {
            name,
            arity,
            flags: Flags::empty(),
            categories: Categories::empty(),
            keys: &[],
            key_finder: None,
            needs_all_shards: None,
            may_wait: |_| true,
            changes_users: false,
            handler,
            choose_handler: None,
            read_only_handler: None,
            syntax: "",
            summary: "",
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
        self.flags = self.flags.union(flags);
        self
    }

    pub const fn fast(self) -> Self {
        self.flags(Flags::FAST)
    }

    /// Marks a command that may use more memory.
    pub const fn denyoom(self) -> Self {
        self.flags(Flags::DENYOOM)
    }

    pub const fn categories(mut self, categories: Categories) -> Self {
        self.categories = self.categories.union(categories);
        self
    }

    pub const fn keys(mut self, keys: &'static [KeySpec]) -> Self {
        self.keys = keys;
        self
    }

    pub const fn key_finder(mut self, finder: KeyFinder) -> Self {
        self.key_finder = Some(finder);
        self
    }

    pub const fn on_all_shards_if(mut self, test: fn(&Args) -> bool) -> Self {
        self.needs_all_shards = Some(test);
        self
    }

    pub const fn waiting_only_if(mut self, test: fn(&Args) -> bool) -> Self {
        self.may_wait = test;
        self
    }

    pub const fn changing_users(mut self) -> Self {
        self.changes_users = true;
        self
    }

    pub const fn handler_chosen_by(mut self, choice: HandlerChoice) -> Self {
        self.choose_handler = Some(choice);
        self
    }

    pub const fn in_read_only_scripts(mut self, handler: Handler) -> Self {
        self.read_only_handler = Some(handler);
        self
    }

    /// The handler to run for a client. A log's commands have no client, and use [`Self::handler`].
    #[inline]
    pub fn handler_for(&self, scene: &Scene, client: &Client, args: &Args) -> Handler {
        self.choose_handler
            .map_or(self.handler, |choose| choose(scene, client, args))
    }

    pub const fn doc(mut self, syntax: &'static str, summary: &'static str) -> Self {
        self.syntax = syntax;
        self.summary = summary;
        self
    }

    #[inline]
    pub fn accepts(&self, len: usize) -> bool {
        let arity = self.arity.unsigned_abs() as usize;
        len == arity || (self.arity < 0 && len > arity)
    }

    /// Whether it may add to what replicas are sent, as some do that change no key.
    #[inline]
    pub fn is_logged(&self) -> bool {
        self.flags.contains(Flags::WRITE) || matches!(self.name, "publish" | "spublish" | "pfcount")
    }

    pub fn is_monitored(&self) -> bool {
        !self.flags.intersects(Flags::ADMIN | Flags::SKIP_MONITOR)
    }

    /// The arguments in each piece of a split command, and the number of pieces.
    #[inline]
    pub fn pieces(&self, args: &Args) -> Result<(usize, usize), Error> {
        let width = self.keys[0].step();
        match (args.len() - 1).is_multiple_of(width) {
            true => Ok((width, (args.len() - 1) / width)),
            false => Err(Error::arity(self.name)),
        }
    }

    /// Calls back with the position of each key. Returns false if the arguments are malformed, in
    /// which case the handler must fail before it looks at a key that was not reported.
    pub fn for_each_key(&self, args: &Args, mut found: impl FnMut(usize, KeyUse)) -> bool {
        if let Some(finder) = self.key_finder {
            finder(args, &mut found);
            return true;
        }
        let mut well_formed = true;
        for spec in self.keys {
            match spec.positions(args) {
                Some(positions) => positions.for_each(|at| found(at, spec.usage)),
                None => well_formed = false,
            }
        }
        well_formed
    }
}

/// Commands of one group in Redis's manual, and the ACL category that they share.
pub struct Family {
    pub group: &'static str,
    pub category: Categories,
    /// One table for each file of the family.
    pub tables: &'static [&'static [Command]],
}
