//! All that is known of a command without running it. Routing, the checks before a command, COMMAND and
//! the reference page all read this, and none of them tests a command's name.

use super::{Args, Categories, Flags, KeySpec, KeyUse, Merge, Tip, Traits};
use crate::resp::Error;

/// Finds keys that the key specifications cannot describe exactly. It calls back with each key's
/// position, and must not fail on malformed arguments.
pub type KeyFinder = fn(&Args, &mut dyn FnMut(usize, KeyUse));

/// What a subscription is to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    Channel,
    Pattern,
    ShardChannel,
}

impl Topic {
    pub const ALL: [Self; 3] = [Self::Channel, Self::Pattern, Self::ShardChannel];

    /// Whether a subscription to this name could be sent a keyspace event. It errs towards yes.
    pub fn may_match_event(self, name: &[u8]) -> bool {
        const EVENT_PREFIXES: [&[u8]; 2] = [b"__key", b"__subkey"];
        EVENT_PREFIXES.into_iter().any(|prefix| match self {
            Self::Channel => name.starts_with(prefix),
            Self::ShardChannel => false,
            Self::Pattern => {
                let literal = name.iter().take_while(|byte| !b"*?[\\".contains(byte));
                literal.zip(prefix).all(|(own, wanted)| own == wanted)
            }
        })
    }
}

/// How a command with the `pubsub` flag uses channels, which decides the rights that it needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChannelUse {
    /// Argument 1 is the channel, and argument 2 the message.
    Publishes,
    /// Every argument is a name to subscribe to.
    Subscribes(Topic),
    /// It needs no right to the channels that it names.
    Unrestricted,
}

/// Which databases a command needs the right to use. The functions say whether an argument is a database's number.
#[derive(Clone, Copy)]
pub enum DatabaseUse {
    /// The selected database, if the command works on keys at all.
    Selected,
    SelectedAndNamed(fn(&Args, usize) -> bool),
    Named(fn(&Args, usize) -> bool),
    All,
}

/// What argument 1 of a command that runs Lua is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProgramName {
    Source,
    Digest,
    Function,
}

#[derive(Clone, Copy)]
pub struct Description {
    /// In lower case. A subcommand's is `container|name`.
    pub name: &'static str,
    /// The number of arguments with the name, or if negative the least number.
    pub arity: i32,
    /// Its group in Redis's manual.
    pub group: &'static str,
    pub flags: Flags,
    pub traits: Traits,
    pub categories: Categories,
    pub keys: &'static [KeySpec],
    pub key_finder: Option<KeyFinder>,
    /// Says whether these arguments make the command use keys that they do not name.
    pub needs_all_shards: Option<fn(&Args) -> bool>,
    /// Names the first option among these arguments that needs the right to read every key.
    pub pattern_option: Option<fn(&Args) -> Option<&'static str>>,
    pub databases: DatabaseUse,
    /// Says whether these arguments may make a blocking command wait. If not, it holds up no pipeline.
    pub may_wait: fn(&Args) -> bool,
    /// Set if the command is split into a piece for each key.
    pub merge: Option<Merge>,
    /// Every command with the `pubsub` flag must have this.
    pub channels: Option<ChannelUse>,
    pub program: Option<ProgramName>,
    /// Says whether the argument at a position must be kept out of MONITOR and the slow log. Every command
    /// whose syntax names a password must have this.
    pub is_secret: Option<fn(&Args, usize) -> bool>,
    pub tips: &'static [Tip],
    /// The arguments as Redis's manual writes them: `key [NX | XX] [EX seconds] member [member ...]`.
    pub syntax: &'static str,
    pub summary: &'static str,
}

impl Description {
    pub const fn new(name: &'static str, arity: i32) -> Self {
        Self {
            name,
            arity,
            group: "",
            flags: Flags::empty(),
            traits: Traits::empty(),
            categories: Categories::empty(),
            keys: &[],
            key_finder: None,
            needs_all_shards: None,
            pattern_option: None,
            databases: DatabaseUse::Selected,
            may_wait: |_| true,
            merge: None,
            channels: None,
            program: None,
            is_secret: None,
            tips: &[],
            syntax: "",
            summary: "",
        }
    }

    #[inline]
    pub fn has(&self, traits: Traits) -> bool {
        self.traits.contains(traits)
    }

    /// Whether it may change what its own client is allowed to do. AUTH and HELLO change the user.
    pub fn may_change_rights(&self) -> bool {
        self.flags.contains(Flags::NO_AUTH) || self.has(Traits::CHANGES_USERS)
    }

    /// Whether it reads or changes keys, named or not.
    pub fn works_on_keys(&self) -> bool {
        let of_keys = Categories::KEYSPACE | Categories::READ | Categories::WRITE;
        self.categories.intersects(of_keys)
            || (self.keys.iter()).any(|spec| !spec.usage.contains(KeyUse::NOT_KEY))
    }

    #[inline]
    pub fn publishes(&self) -> bool {
        self.channels == Some(ChannelUse::Publishes)
    }

    #[inline]
    pub fn accepts(&self, len: usize) -> bool {
        let arity = self.arity.unsigned_abs() as usize;
        len == arity || (self.arity < 0 && len > arity)
    }

    /// Whether it may add to what replicas are sent, as some do that change no key.
    #[inline]
    pub fn is_logged(&self) -> bool {
        self.flags.contains(Flags::WRITE) || self.has(Traits::MAY_REPLICATE)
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

    /// Calls back with each key that the command may add data to, and the size of its part of the arguments. That
    /// reaches from the key to the next such key.
    pub fn for_each_growth<'a>(&self, args: &Args<'a>, mut found: impl FnMut(&'a [u8], usize)) {
        if !self.flags.contains(Flags::DENYOOM) {
            return;
        }
        let mut starts = smallvec::SmallVec::<[usize; 4]>::new();
        self.for_each_key(args, |at, usage| {
            starts.extend(
                usage
                    .intersects(KeyUse::INSERT | KeyUse::UPDATE)
                    .then_some(at),
            );
        });
        starts.sort_unstable();
        starts.dedup();
        for (nth, &at) in starts.iter().enumerate() {
            let end = starts.get(nth + 1).map_or(args.len(), |&next| next);
            found(args.get(at), args.slice(at..end).extent());
        }
    }
}
