//! A step is one command, or one key of a split command, bound for the shards that it needs.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::gathering::Gathering;
use crate::catalog::{CommandSpec, Traits};
use crate::commands::{DataHandler, ServerHandler, SessionHandler};
use crate::lua::Sha;
use crate::primitives::sync::Mutex;
use crate::resp::Protocol;
use crate::state::StepContext;
use crate::state::clients::{Client, Mode};
use crate::state::cluster::{Routes, Unsettled};
use crate::store::keyspace::{
    Address, Db, DbIndex, Limit, OwnedKey, Quota, ShardId, Token, Touch, WatchFlag,
};

/// What a step does if it is not a command on data. These are kept apart, so that steps stay small.
pub enum StepKind {
    Server(ServerHandler, Arc<Client>),
    Service(SessionHandler, Arc<Client>),
    Script(ScriptStep),
    /// A command for the broker, or one about the connection that a transaction has queued.
    Session(SessionHandler, Arc<Client>),
    Blocking(&'static CommandSpec, DataHandler, Arc<Client>),
    /// Starts a transaction, whose last step is just before `end`.
    Begin {
        end: u32,
        /// How many commands EXEC runs. With none, this is one command on a slot that is moving, and not an
        /// EXEC.
        commands: Option<usize>,
        watch: Option<Watch>,
        presence: Option<Box<Presence>>,
        /// Set when the step runs, if a watched key has changed or a key is in another node.
        is_aborted: AtomicBool,
    },
    /// One shard's part of a command that maps and reduces.
    Map(Arc<Gathering>),
    Watch(WatchFlag, OwnedKey),
    Unwatch(WatchFlag, OwnedKey),
    /// Ends a lease whose fill has been refused.
    ReleaseLease(OwnedKey, Token),
    /// The client's blocked command is due to time out, or to be tried again.
    Timer(Arc<Client>),
    StopWaiting(Arc<Client>),
    Unsubscribe(Arc<Client>),
    /// A slice of the shard's background work.
    Maintain,
    Evict(Limit, Quota),
    /// Compresses some values, for a write that does not fit.
    Compress,
    Job(Mutex<Option<Job>>),
}

impl StepKind {
    /// A copy, if merging the replies needs one.
    pub fn for_merging(&self) -> Option<Self> {
        match self {
            Self::Map(gathering) => Some(Self::Map(Arc::clone(gathering))),
            Self::Begin {
                end,
                commands,
                is_aborted,
                ..
            } => Some(Self::Begin {
                end: *end,
                commands: *commands,
                watch: None,
                presence: None,
                is_aborted: is_aborted.load(Relaxed).into(),
            }),
            _ => None,
        }
    }
}

pub struct ScriptStep {
    pub handler: ServerHandler,
    pub client: Arc<Client>,
    /// The poster has found memory for the script's arguments.
    pub has_room: bool,
    /// On a cluster node, the routes that it was checked under.
    pub routes: Option<Arc<Routes>>,
    pub digest: Option<Sha>,
    /// It holds only the shards of its keys.
    pub is_confined: bool,
    pub may_publish: bool,
}

pub type Job = Box<dyn FnOnce(&StepContext, &mut Db) + Send>;

/// The keys, each named once, that a command or a transaction must find on this node while their slot is
/// moving.
pub struct Presence {
    pub keys: Vec<OwnedKey>,
    pub slot: Unsettled,
}

/// The keys that one client watches.
#[derive(Default)]
pub struct Watch {
    pub flag: WatchFlag,
    pub keys: Vec<(DbIndex, OwnedKey)>,
}

/// Where a command's arguments are in its turn.
#[derive(Clone, Copy, Default)]
pub struct Source {
    pub first_span: u32,
    pub spans: u32,
    pub input: u16,
    pub tag: Tag,
}

/// The command that a step belongs to, if any, and how the step is timed.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Tag(u16);

impl Tag {
    /// The step is timed by itself, rather than with the steps around it.
    const ALONE: u16 = 1 << 15;
    /// The step is a piece of a split command. `LATER` marks each piece after the first.
    const PIECE: u16 = 1 << 14;
    const LATER: u16 = 1 << 13;
    /// The step's client has tracking on, or may have by the time that the step runs.
    const TRACKED: u16 = 1 << 12;
    /// The step's command may change its keys, or add to the log in another way.
    const WRITES: u16 = 1 << 11;
    /// The step needs no shard of its own, so in a transaction it runs on those of the other steps.
    const FLOATING: u16 = 1 << 10;
    pub const BACKGROUND: Self = Self(Self::ALONE);

    #[inline(always)]
    pub fn of(command: &CommandSpec) -> Self {
        debug_assert!(command.id + 1 < Self::FLOATING, "a command's id fits");
        let alone = u16::from(!command.has(Traits::BRIEF)) * Self::ALONE;
        let writes = u16::from(command.is_logged()) * Self::WRITES;
        Self((command.id + 1) | alone | writes)
    }

    #[inline(always)]
    pub fn may_write(self) -> bool {
        self.0 & Self::WRITES != 0
    }

    #[inline]
    pub fn writing(self) -> Self {
        Self(self.0 | Self::WRITES)
    }

    #[inline]
    pub fn floating(self) -> Self {
        Self(self.0 | Self::FLOATING)
    }

    #[inline]
    pub fn is_floating(self) -> bool {
        self.0 & Self::FLOATING != 0
    }

    #[inline]
    pub fn piece(self, index: usize) -> Self {
        Self(self.0 & !Self::ALONE | Self::PIECE | if index > 0 { Self::LATER } else { 0 })
    }

    #[inline]
    pub fn command(self) -> Option<u16> {
        (self.0 % Self::FLOATING).checked_sub(1)
    }

    #[inline(always)]
    pub fn is_timed_alone(self) -> bool {
        self.0 & Self::ALONE != 0
    }

    /// Whether this is a command whose time depends on more than its size.
    #[inline(always)]
    pub fn may_be_slow(self) -> bool {
        self.is_timed_alone() && self.command().is_some()
    }

    #[inline]
    pub fn tracked(self) -> Self {
        Self(self.0 | Self::TRACKED)
    }

    #[inline]
    pub fn is_tracked(self) -> bool {
        self.0 & Self::TRACKED != 0
    }

    #[inline(always)]
    pub fn needs_care(self) -> bool {
        self.0 & (Self::ALONE | Self::TRACKED) != 0
    }

    pub fn is_piece(self) -> bool {
        self.0 & Self::PIECE != 0
    }

    #[inline]
    pub fn is_later_piece(self) -> bool {
        self.0 & Self::LATER != 0
    }
}

impl Source {
    #[inline(always)]
    pub fn of(self, command: &CommandSpec) -> Self {
        Self {
            tag: Tag::of(command),
            ..self
        }
    }

    #[inline]
    pub fn span_range(self) -> Range<usize> {
        let first = self.first_span as usize;
        first..first + self.spans as usize
    }
}

#[derive(Clone, Copy)]
pub struct Step {
    /// A step without a handler has a [`StepKind`] in the plan, or else is there only to have its key
    /// prefetched.
    pub handler: Option<DataHandler>,
    /// The address of the step's first key, which is prefetched. For a step without keys, only the shard
    /// counts.
    pub address: Address,
    pub source: Source,
    key_at: u8,
    style: Style,
    pub db: DbIndex,
}

/// The client's protocol and its CLIENT NO-TOUCH, in one byte.
#[derive(Clone, Copy)]
struct Style(u8);

impl Style {
    const RESP3: u8 = 1;
    const NO_TOUCH: u8 = 1 << 1;

    #[inline]
    fn of(mode: Mode) -> Self {
        let bit = |is_set: bool, bit| if is_set { bit } else { 0 };
        Self(
            bit(mode.protocol == Protocol::Resp3, Self::RESP3)
                | bit(mode.touch == Touch::No, Self::NO_TOUCH),
        )
    }
}

const _: () = assert!(size_of::<Step>() == 32);

impl Default for Step {
    #[inline]
    fn default() -> Self {
        Self::new(None, Source::default(), Mode::default())
    }
}

impl Step {
    #[inline]
    pub fn new(handler: Option<DataHandler>, source: Source, mode: Mode) -> Self {
        Self {
            handler,
            source,
            address: Address::default(),
            key_at: u8::MAX,
            db: mode.db,
            style: Style::of(mode),
        }
    }

    #[inline]
    pub fn on_key(self, at: usize, address: Address) -> Self {
        Self {
            key_at: u8::try_from(at).unwrap_or(u8::MAX),
            address,
            ..self
        }
    }

    pub fn on_shard(shard: ShardId) -> Self {
        Self {
            address: Address::new(0, shard),
            source: Source {
                tag: Tag::BACKGROUND,
                ..Source::default()
            },
            ..Self::default()
        }
    }

    pub fn in_mode(self, mode: Mode) -> Self {
        Self {
            db: mode.db,
            style: Style::of(mode),
            ..self
        }
    }

    #[inline(always)]
    pub fn protocol(&self) -> Protocol {
        match self.style.0 & Style::RESP3 {
            0 => Protocol::Resp2,
            _ => Protocol::Resp3,
        }
    }

    #[inline(always)]
    pub fn touch(&self) -> Touch {
        match self.style.0 & Style::NO_TOUCH {
            0 => Touch::Yes,
            _ => Touch::No,
        }
    }

    /// Which argument is the key that `address` belongs to, or `usize::MAX` if none is.
    #[inline]
    pub fn key_at(&self) -> usize {
        if self.key_at == u8::MAX {
            usize::MAX
        } else {
            self.key_at.into()
        }
    }
}
