//! What a change is called, in the words of Redis's keyspace notifications.

use std::ops::Range;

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
        const ARRAY = 1 << 10;
        const NEW = 1 << 11;
        const OVERWRITTEN = 1 << 12;
        const TYPE_CHANGED = 1 << 13;
        const MISS = 1 << 14;
        /// This and the flags after it choose the channels that events go to.
        const KEYSPACE = 1 << 15;
        const KEYEVENT = 1 << 16;
        const SUBKEYSPACE = 1 << 17;
        const SUBKEYEVENT = 1 << 18;
        const SUBKEYSPACE_ITEM = 1 << 19;
        const SUBKEYSPACE_EVENT = 1 << 20;
    }
}

impl EventClass {
    /// The channels whose messages name the fields of a hash.
    pub(super) const SUBKEY_CHANNELS: Self = Self::SUBKEYSPACE
        .union(Self::SUBKEYEVENT)
        .union(Self::SUBKEYSPACE_ITEM)
        .union(Self::SUBKEYSPACE_EVENT);

    /// In the order that Redis shows them. `A` stands for the classes before `NEW`.
    const LETTERS: [(u8, Self); 22] = [
        (b'A', Self::from_bits_truncate(Self::NEW.bits() - 1)),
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
        (b'S', Self::SUBKEYSPACE),
        (b'T', Self::SUBKEYEVENT),
        (b'I', Self::SUBKEYSPACE_ITEM),
        (b'V', Self::SUBKEYSPACE_EVENT),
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

    /// The classes of event that this choice sends to some channel, and the subkey channels that get any.
    #[inline]
    pub fn published(self) -> Self {
        let key_channels = Self::KEYSPACE | Self::KEYEVENT;
        let of_keys = match self.intersects(key_channels) {
            true => self - key_channels - Self::SUBKEY_CHANNELS,
            false => Self::empty(),
        };
        match self & Self::SUBKEY_CHANNELS {
            channels if channels.is_empty() || !self.contains(Self::HASH) => of_keys,
            channels => of_keys | Self::HASH | channels,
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

/// The fields that an event on a hash names, in order. A field that was changed twice is there twice.
#[derive(Clone, Default)]
pub struct Subkeys {
    list: Vec<u8>,
    /// Where each name is in the list.
    names: Vec<Range<usize>>,
}

impl Subkeys {
    pub fn is_empty(&self) -> bool {
        self.names.is_empty()
    }

    /// The names as a message lists them: `length:name`, with commas between.
    pub fn list(&self) -> &[u8] {
        &self.list
    }

    pub fn names(&self) -> impl Iterator<Item = &[u8]> {
        self.names.iter().map(|name| &self.list[name.clone()])
    }
}

impl<'a> FromIterator<&'a [u8]> for Subkeys {
    #[inline(never)]
    fn from_iter<I: IntoIterator<Item = &'a [u8]>>(fields: I) -> Self {
        let (mut list, mut names) = (Vec::new(), Vec::new());
        for field in fields {
            if !names.is_empty() {
                list.push(b',');
            }
            list.extend_from_slice(itoa::Buffer::new().format(field.len()).as_bytes());
            list.push(b':');
            names.push(list.len()..list.len() + field.len());
            list.extend_from_slice(field);
        }
        Self { list, names }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_choice_reads_back_from_its_letters() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let choice = EventClass::from_bits_truncate(rng.u32(..) | rng.u32(..));
            assert_eq!(EventClass::from_letters(&choice.letters()), Some(choice));
        }
    }

    #[test]
    fn a_list_of_subkeys_can_be_read_by_its_lengths_whatever_the_names_hold() {
        let mut rng = fastrand::Rng::with_seed(2);
        for _ in 0..500 {
            let mut name =
                || Vec::from_iter((0..rng.usize(..15)).map(|_| b"1,:|\n"[rng.usize(..5)]));
            let fields = [name(), name(), name()];
            let subkeys: Subkeys = fields.iter().map(Vec::as_slice).collect();
            assert!(subkeys.names().eq(fields.iter().map(Vec::as_slice)));
            let counted = fields.map(|name| [format!("{}:", name.len()).into(), name].concat());
            assert_eq!(subkeys.list(), counted.join(&b','));
        }
    }
}
