//! The yes-or-no facts about a command: Redis's flags and ACL categories, and our own traits.

use std::sync::OnceLock;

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
    /// ACL categories, reported like [`Flags`]. The bits after these go to the categories of added types.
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
        const ARRAY = 1 << 8;
        const BITMAP = 1 << 9;
        const HYPERLOGLOG = 1 << 10;
        const GEO = 1 << 11;
        const STREAM = 1 << 12;
        const PUBSUB = 1 << 13;
        const ADMIN = 1 << 14;
        const FAST = 1 << 15;
        const SLOW = 1 << 16;
        const BLOCKING = 1 << 17;
        const DANGEROUS = 1 << 18;
        const CONNECTION = 1 << 19;
        const TRANSACTION = 1 << 20;
        const SCRIPTING = 1 << 21;
    }
}

static CATEGORY_NAMES: OnceLock<Vec<&'static str>> = OnceLock::new();

impl Categories {
    /// Gives a bit to each new name. Calling it again does nothing.
    pub fn install(added: impl Iterator<Item = &'static str>) {
        CATEGORY_NAMES.get_or_init(|| {
            let mut names: Vec<_> = Self::all().iter_names().map(|(name, _)| name).collect();
            for name in added {
                if !names.iter().any(|known| known.eq_ignore_ascii_case(name)) {
                    names.push(name);
                }
            }
            assert!(names.len() <= u32::BITS as usize, "widen `Categories`");
            names
        });
    }

    /// Every category, with its name in no particular letter case.
    pub fn every() -> impl Iterator<Item = (&'static str, Self)> {
        let names = CATEGORY_NAMES.get();
        let names = names.expect("the categories are installed at the start");
        (names.iter().zip(0..)).map(|(&name, bit)| (name, Self::from_bits_retain(1 << bit)))
    }

    pub fn named(name: &[u8]) -> Option<Self> {
        let found = Self::every().find(|(known, _)| name.eq_ignore_ascii_case(known.as_bytes()));
        found.map(|(_, category)| category)
    }

    /// Unlike `iter_names`, this includes the categories of added types.
    pub fn names(self) -> impl Iterator<Item = &'static str> {
        Self::every().filter_map(move |(name, category)| self.contains(category).then_some(name))
    }
}

bitflags::bitflags! {
    /// What is special about a command beyond Redis's flags. Clients are not shown these.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Traits: u32 {
        /// Its time depends only on the size of its arguments and its reply, so a run of such commands is
        /// timed as one. A fast command on keys has this without saying so.
        const BRIEF = 1;
        /// It may wait for other clients. This follows from its handler.
        const MAY_BLOCK = 1 << 1;
        /// It may add to what replicas are sent, though it is not a write.
        const MAY_REPLICATE = 1 << 2;
        /// It may change what a user is allowed to do.
        const CHANGES_USERS = 1 << 3;
        /// A Sentinel serves it too.
        const IN_SENTINEL = 1 << 4;
        /// A server that holds data does not serve it.
        const NOT_FOR_DATA = 1 << 5;
        /// A RESP2 client may send it while subscribed.
        const WHILE_SUBSCRIBED = 1 << 6;
        /// It runs at once, even after MULTI.
        const NEVER_QUEUED = 1 << 7;
        /// Health checks use it, so it fails while the disk does.
        const HEALTH_CHECK = 1 << 8;
        const CHANGES_PROTOCOL = 1 << 9;
        const STOPS_SERVER = 1 << 10;
        const SELECTS_DATABASE = 1 << 11;
        /// It moves keys between nodes, so it runs on a slot that is moving wherever its keys are.
        const MIGRATES_KEYS = 1 << 12;
        /// It makes the next command one that follows an ASK, and so does not use up that state itself.
        const SETS_ASKING = 1 << 13;
        /// It is not the command that an earlier CLIENT CACHING was meant for. Subcommands inherit this.
        const KEEPS_CACHING_CHOICE = 1 << 14;
        const CHANGES_TRACKING = 1 << 15;
        /// It turns the client's replies on or off.
        const SWITCHES_REPLIES = 1 << 16;
        /// In a primary's stream, it is addressed to the replica's link.
        const CONTROLS_LINK = 1 << 17;
        /// It needs no shards but those of its keys, or for pub/sub any one of the broker's. This follows from its
        /// handler.
        const CONFINED = 1 << 18;
    }
}
