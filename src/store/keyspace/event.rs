//! What a change is called, in the words of Redis's keyspace notifications.

bitflags::bitflags! {
    /// The classes that `notify-keyspace-events` chooses between.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct EventClass: u32 {
        const GENERIC = 1;
        const STRING = 1 << 1;
        const LIST = 1 << 2;
        const SET = 1 << 3;
        const HASH = 1 << 4;
        const SORTED_SET = 1 << 5;
        const STREAM = 1 << 6;
        const EXPIRED = 1 << 7;
        const EVICTED = 1 << 8;
        const MODULE = 1 << 9;
        const NEW = 1 << 10;
        const OVERWRITTEN = 1 << 11;
        const TYPE_CHANGED = 1 << 12;
        const MISS = 1 << 13;
        /// These two choose the channels that events go to.
        const KEYSPACE = 1 << 14;
        const KEYEVENT = 1 << 15;
        const ARRAY = 1 << 31;
    }
}

impl EventClass {
    /// In the order that Redis shows them. `A` stands for those from `g` to `a`.
    const LETTERS: [(u8, Self); 18] = [
        (
            b'A',
            Self::from_bits_truncate((1 << 10) - 1).union(Self::ARRAY),
        ),
        (b'g', Self::GENERIC),
        (b'$', Self::STRING),
        (b'l', Self::LIST),
        (b's', Self::SET),
        (b'h', Self::HASH),
        (b'z', Self::SORTED_SET),
        (b'x', Self::EXPIRED),
        (b'e', Self::EVICTED),
        (b't', Self::STREAM),
        (b'd', Self::MODULE),
        (b'a', Self::ARRAY),
        (b'n', Self::NEW),
        (b'o', Self::OVERWRITTEN),
        (b'c', Self::TYPE_CHANGED),
        (b'K', Self::KEYSPACE),
        (b'E', Self::KEYEVENT),
        (b'm', Self::MISS),
    ];

    pub fn from_letters(letters: &[u8]) -> Option<Self> {
        let class = |letter: &u8| Some(Self::LETTERS.iter().find(|(known, _)| known == letter)?.1);
        letters.iter().map(class).collect()
    }

    pub fn letters(mut self) -> Vec<u8> {
        let mut letters = Vec::new();
        for (letter, class) in Self::LETTERS {
            if self.contains(class) {
                self -= class;
                letters.push(letter);
            }
        }
        letters
    }

    /// The classes of event that this choice sends to some channel.
    #[inline]
    pub fn published(self) -> Self {
        let channels = Self::KEYSPACE | Self::KEYEVENT;
        if self.intersects(channels) {
            self - channels
        } else {
            Self::empty()
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event {
    pub class: EventClass,
    pub name: &'static str,
    pub(super) raises_watches: bool,
    pub(super) wakes_waiters: bool,
}

impl Event {
    pub const DEL: Self = Self::generic("del");
    pub const EXPIRE: Self = Self::generic("expire");
    pub const EXPIRED: Self = Self::new(EventClass::EXPIRED, "expired");
    pub(super) const EVICTED: Self = Self::new(EventClass::EVICTED, "evicted");
    pub(super) const NEW: Self = Self::new(EventClass::NEW, "new");
    pub(super) const MISS: Self = Self::new(EventClass::MISS, "keymiss");
    pub(super) const OVERWRITTEN: Self = Self::new(EventClass::OVERWRITTEN, "overwritten");
    pub(super) const TYPE_CHANGED: Self = Self::new(EventClass::TYPE_CHANGED, "type_changed");
    /// A change that Redis announces with no event. It wakes no waiter.
    pub const NONE: Self = Self::new(EventClass::empty(), "").waking_nobody();

    const fn new(class: EventClass, name: &'static str) -> Self {
        Self {
            class,
            name,
            raises_watches: true,
            wakes_waiters: true,
        }
    }

    /// Hides the change from WATCH and tracking, as Redis does when a stream's entries stay the same.
    pub const fn unwatched(self) -> Self {
        Self {
            raises_watches: false,
            ..self
        }
    }

    /// Marks a change that gives blocked commands no reason to run again.
    pub const fn waking_nobody(self) -> Self {
        Self {
            wakes_waiters: false,
            ..self
        }
    }

    pub const fn generic(name: &'static str) -> Self {
        Self::new(EventClass::GENERIC, name)
    }

    pub const fn string(name: &'static str) -> Self {
        Self::new(EventClass::STRING, name)
    }

    pub const fn list(name: &'static str) -> Self {
        Self::new(EventClass::LIST, name)
    }

    pub const fn set(name: &'static str) -> Self {
        Self::new(EventClass::SET, name)
    }

    pub const fn hash(name: &'static str) -> Self {
        Self::new(EventClass::HASH, name)
    }

    pub const fn sorted_set(name: &'static str) -> Self {
        Self::new(EventClass::SORTED_SET, name)
    }

    pub const fn array(name: &'static str) -> Self {
        Self::new(EventClass::ARRAY, name)
    }

    pub const fn module(name: &'static str) -> Self {
        Self::new(EventClass::MODULE, name)
    }

    pub const fn stream(name: &'static str) -> Self {
        Self::new(EventClass::STREAM, name)
    }
}
