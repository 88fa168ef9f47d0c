//! The byte that opens a record: an opcode, or the layout of a key's value.

use super::fault::FaultKind;
use super::{Version, foreign};

pub mod opcode {
    /// Any lower byte is the layout of a value.
    pub const LOWEST: u8 = BLESSED;

    /// Redis writes this before a key that is never evicted.
    pub const BLESSED: u8 = 241;
    /// This is Redis's meaning. In Valkey's files the same byte opens a command.
    pub const HASH_TEMPLATE: u8 = 242;
    /// This is Redis's meaning. In Valkey's files the same byte is [`SLOT_IMPORT`].
    pub const KEY_METADATA: u8 = 243;
    pub const SLOT_IMPORT: u8 = 243;
    pub const SLOT_INFO: u8 = 244;
    pub const FUNCTION: u8 = 245;
    pub const PRERELEASE_FUNCTION: u8 = 246;
    pub const MODULE_AUX: u8 = 247;
    pub const IDLE: u8 = 248;
    pub const FREQUENCY: u8 = 249;
    pub const AUX: u8 = 250;
    pub const SIZES: u8 = 251;
    pub const DEADLINE: u8 = 252;
    pub const DEADLINE_IN_SECONDS: u8 = 253;
    pub const SELECT: u8 = 254;
    pub const END: u8 = 255;
}

/// The first byte of a length, or of a string that is not stored plainly.
pub mod marker {
    pub const LENGTH_14: u8 = 0x40;
    pub const LENGTH_32: u8 = 0x80;
    pub const LENGTH_64: u8 = 0x81;
    pub const INT_8: u8 = 0xc0;
    pub const INT_16: u8 = 0xc1;
    pub const INT_32: u8 = 0xc2;
    pub const COMPRESSED: u8 = 0xc3;
}

/// What a node of a list holds.
pub mod node {
    pub const ELEMENT: u64 = 1;
    pub const LISTPACK: u64 = 2;
}

/// What precedes each field of a module's data.
pub mod field {
    pub const END: u64 = 0;
    pub const SIGNED: u64 = 1;
    pub const UNSIGNED: u64 = 2;
    pub const FLOAT: u64 = 3;
    pub const DOUBLE: u64 = 4;
    pub const STRING: u64 = 5;
}

/// The letters of modules' names, which take six bits each.
const ALPHABET: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";

/// The ID of a module's type is nine letters and ten bits of version.
pub fn module_id(name: &[u8; 9], version: u64) -> u64 {
    let code = |letter| memchr::memchr(letter, ALPHABET).expect("the name has only such letters");
    let packed = name
        .iter()
        .fold(0, |packed, &letter| packed << 6 | code(letter) as u64);
    packed << 10 | version
}

/// Spells out a name that is packed at six bits for each letter.
pub fn module_name(bits: u64, letters: u32) -> String {
    let letter = |place: u32| char::from(ALPHABET[(bits >> (6 * place)) as usize % 64]);
    (0..letters).rev().map(letter).collect()
}

/// The flags of a stream's entry.
pub mod flag {
    pub const DELETED: i64 = 1;
    pub const SHARES_NAMES: i64 = 2;
}

/// How a value is stored. Each variant has the number that Redis gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Layout {
    String = 0,
    List = 1,
    Set = 2,
    SortedSetWithTextScores = 3,
    Hash = 4,
    SortedSet = 5,
    Module = 7,
    HashZipmap = 9,
    ListZiplist = 10,
    SetOfInts = 11,
    SortedSetZiplist = 12,
    HashZiplist = 13,
    ListOfZiplists = 14,
    Stream = 15,
    HashListpack = 16,
    SortedSetListpack = 17,
    ListOfListpacks = 18,
    StreamWithHistory = 19,
    SetListpack = 20,
    StreamWithActiveTimes = 21,
    PrereleaseExpiringHash = 22,
    PrereleaseExpiringHashListpack = 23,
    ExpiringHash = 24,
    ExpiringHashListpack = 25,
    StreamWithProducers = 26,
    StreamWithReleases = 27,
    Array = 28,
    /// A hash with its field names before its values, as in a payload.
    TemplateHashListpack = 29,
    /// A hash with the ID of a template that has its field names, as in a file.
    TemplateIdHashListpack = 30,
    TemplateHash = 31,
    TemplateIdHash = 32,
    ExpiringSetListpack = 34,
    ExpiringSet = 35,
    /// Valkey numbers it 22.
    ValkeyExpiringHash = 80,
}

impl Layout {
    #[inline]
    pub fn parse(byte: u8, version: Version) -> Result<Self, FaultKind> {
        Ok(match byte {
            0 => Self::String,
            1 => Self::List,
            2 => Self::Set,
            3 => Self::SortedSetWithTextScores,
            4 => Self::Hash,
            5 => Self::SortedSet,
            6 | 7 => Self::Module,
            9 => Self::HashZipmap,
            10 => Self::ListZiplist,
            11 => Self::SetOfInts,
            12 => Self::SortedSetZiplist,
            13 => Self::HashZiplist,
            14 => Self::ListOfZiplists,
            15 => Self::Stream,
            16 => Self::HashListpack,
            17 => Self::SortedSetListpack,
            18 => Self::ListOfListpacks,
            19 => Self::StreamWithHistory,
            20 => Self::SetListpack,
            21 => Self::StreamWithActiveTimes,
            22 if version.is_valkey() => Self::ValkeyExpiringHash,
            _ if version.is_valkey() => return Err(foreign::refusal_of_type(byte, version)),
            22 => Self::PrereleaseExpiringHash,
            23 => Self::PrereleaseExpiringHashListpack,
            24 => Self::ExpiringHash,
            25 => Self::ExpiringHashListpack,
            26 => Self::StreamWithProducers,
            27 => Self::StreamWithReleases,
            28 => Self::Array,
            29 => Self::TemplateHashListpack,
            30 => Self::TemplateIdHashListpack,
            31 => Self::TemplateHash,
            32 => Self::TemplateIdHash,
            34 => Self::ExpiringSetListpack,
            35 => Self::ExpiringSet,
            _ => return Err(foreign::refusal_of_type(byte, version)),
        })
    }

    /// The byte that opens a record of this layout.
    #[inline]
    pub fn byte(self) -> u8 {
        match self {
            Self::ValkeyExpiringHash => 22,
            _ => self as u8,
        }
    }

    /// The lowest version that has this layout, from [`Version::BASE`] up.
    #[inline]
    pub fn version(self) -> Version {
        let number = match self as u8 {
            ..22 => return Version::BASE,
            22..26 => 12,
            26 => 13,
            27 | 28 => 14,
            29..=32 => 15,
            34 | 35 => 17,
            valkey => valkey.into(),
        };
        Version::new(number).expect("the version is known")
    }
}
