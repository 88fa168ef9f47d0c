//! The first word of an entry, which says which parts follow it and so where each one starts.

use super::{Content, compressed};
use crate::primitives::time::Deadline;
use crate::store::keyspace::eviction::Stamp;
use crate::store::keyspace::payload::{PayloadTag, Tagged};
use crate::store::keyspace::slab;
use crate::store::keyspace::wheel::Filing;
use crate::store::types::added::Added;

pub(super) type LongKey = Box<[u8]>;

/// A `key_len` of this means that the key is boxed.
pub(super) const LONG_KEY: usize = 255;

/// A deadline as an entry stores it. The short form counts milliseconds from a base that all entries share.
#[derive(Clone, Copy)]
pub(super) enum StoredDeadline {
    Short(u32),
    Long(Deadline),
}

/// From the lowest bit: the form of the deadline (2), holds an object, edited in place, has a counter; key length
/// (8), the string's length or the object's tag (9), place in the wheel (10), and 32 bits for LRU or LFU.
///
/// Only a string within the slot is marked as edited. So the two flags together are free to mean that the bytes
/// in the string's place are a compressed value.
#[derive(Clone, Copy)]
pub(super) struct Header(pub u64);

impl Header {
    /// The two lowest bits count the 4-byte words of the deadline from 1, so they are never both clear.
    const NO_DEADLINE: u64 = 1;
    const SHORT_DEADLINE: u64 = 2;
    const LONG_DEADLINE: u64 = 3;
    /// Set for a deadline of either form.
    pub const DEADLINE: u64 = 1 << 1;
    pub const OBJECT: u64 = 1 << 2;
    pub const EDITED: u64 = 1 << 3;
    pub const COMPRESSED: u64 = Self::OBJECT | Self::EDITED;
    pub const COUNTER: u64 = 1 << 4;
    pub const KEY_LEN: Field = Field { shift: 5, bits: 8 };
    pub const CONTENT: Field = Field { shift: 13, bits: 9 };
    pub const FILING: Field = Field {
        shift: 22,
        bits: 10,
    };
    pub const ACCESS: Field = Field {
        shift: 32,
        bits: 32,
    };

    #[inline]
    pub fn new(key_len: usize, content: &Content, deadline: Option<StoredDeadline>) -> Self {
        let (mut flags, content) = match content {
            Content::String(string) => (0, string.len()),
            Content::Object(object) => (Self::OBJECT, PayloadTag::of(object).0),
            Content::Compressed(_, frame) => {
                (Self::COMPRESSED, compressed::len_in_slot(key_len, frame))
            }
        };
        flags |= match deadline {
            None => Self::NO_DEADLINE,
            Some(StoredDeadline::Short(_)) => Self::SHORT_DEADLINE,
            Some(StoredDeadline::Long(_)) => Self::LONG_DEADLINE,
        };
        Self(flags)
            .with(Self::KEY_LEN, key_len.min(LONG_KEY))
            .with(Self::CONTENT, content)
            .with(Self::FILING, Filing::NONE.0.into())
    }

    #[inline]
    pub fn has(self, flag: u64) -> bool {
        self.0 & flag != 0
    }

    /// Whether the flags for the kind of content are exactly these.
    #[inline(always)]
    pub fn is(self, flags: u64) -> bool {
        self.0 & Self::COMPRESSED == flags
    }

    #[inline]
    pub fn get(self, field: Field) -> usize {
        ((self.0 & field.mask()) >> field.shift) as usize
    }

    #[inline]
    pub fn with(self, field: Field, value: usize) -> Self {
        Self(self.0 & !field.mask() | ((value as u64) << field.shift) & field.mask())
    }

    #[inline]
    pub fn stamped(self, stamp: Stamp) -> Self {
        let flag = if stamp.has_counter { Self::COUNTER } else { 0 };
        Self(self.0 & !Self::COUNTER | flag).with(Self::ACCESS, stamp.bits as usize)
    }

    #[inline]
    pub fn object_at(self) -> usize {
        4 + 4 * (self.0 & slab::IN_USE) as usize
    }

    #[inline]
    pub fn has_short_deadline(self) -> bool {
        self.0 & slab::IN_USE == Self::SHORT_DEADLINE
    }

    #[inline]
    pub fn key_at(self) -> usize {
        self.object_at() + self.tag().map_or(0, PayloadTag::bytes)
    }

    #[inline(always)]
    pub fn tag(self) -> Option<PayloadTag> {
        self.is(Self::OBJECT)
            .then(|| PayloadTag(self.get(Self::CONTENT)))
    }

    /// Rules out most entries without a look at their values. See [`super::Entry::is_spared`].
    #[inline(always)]
    pub fn may_be_spared(self) -> bool {
        self.tag() == Some(Added::TAG) && !self.has(Self::DEADLINE)
    }

    /// The length of the inline string or compressed value, or 0 if the entry holds an object.
    #[inline(always)]
    pub fn string_len(self) -> usize {
        self.get(Self::CONTENT) * usize::from(!self.is(Self::OBJECT))
    }

    #[inline]
    pub fn string_at(self) -> usize {
        match self.get(Self::KEY_LEN) {
            LONG_KEY => self.key_at() + size_of::<LongKey>(),
            len => self.key_at() + len,
        }
    }

    /// The size of the slot. An object or a boxed key needs its slot aligned. Larger slots are rounded up as far,
    /// since fewer sizes leave fewer pages partly filled.
    #[inline]
    pub fn bytes(self) -> usize {
        const LARGEST_FINE: usize = 128;
        let bytes = self.string_at() + self.string_len();
        let is_coarse =
            self.is(Self::OBJECT) | (self.get(Self::KEY_LEN) == LONG_KEY) | (bytes > LARGEST_FINE);
        let below_step = if is_coarse { 7 } else { slab::SIZE_STEP - 1 };
        ((bytes + below_step) & !below_step).max(slab::MIN_BYTES)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Field {
    shift: u32,
    bits: u32,
}

impl Field {
    const fn mask(self) -> u64 {
        ((1 << self.bits) - 1) << self.shift
    }
}
