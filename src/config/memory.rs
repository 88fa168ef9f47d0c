//! The directives of `maxmemory`, eviction, compression, and the memory that clients take.

use super::Config;
use super::directives::{Access, Directive, Flags};
use super::values::{Parsed, choice, parse_choice, parse_integer, parse_memory, text};
use crate::store::compression::Mode;
use crate::store::keyspace::Policy;

const COMPRESSION_MODES: &[(&str, Mode)] = &[
    ("adaptive", Mode::Adaptive),
    ("always", Mode::Always),
    ("no", Mode::No),
];

/// The minimum for `maxmemory-clients`. With less, no client could stay connected to raise it again.
const MIN_CLIENT_MEMORY: usize = 128 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClientMemory {
    Bytes(usize),
    PercentOfMaxmemory(usize),
}

impl ClientMemory {
    fn parse(value: &[u8]) -> Parsed<Self> {
        const NEITHER: &str = "argument must be a memory or percent value";
        let Some(percent) = value.strip_suffix(b"%") else {
            return Ok(Self::Bytes(
                parse_memory(value, 0..=i64::MAX).or(Err(NEITHER))?,
            ));
        };
        match parse_integer(percent, 0..=i64::MAX).or(Err(NEITHER))? {
            0 => Ok(Self::Bytes(0)),
            percent @ 1..=100 => Ok(Self::PercentOfMaxmemory(percent)),
            _ => Err("percentage argument must be less or equal to 100".into()),
        }
    }

    fn show(self) -> Vec<u8> {
        match self {
            Self::Bytes(bytes) => text(bytes),
            Self::PercentOfMaxmemory(percent) => text(format!("{percent}%")),
        }
    }
}

impl Config {
    /// `maxmemory-clients` in bytes, or `usize::MAX` if there is no limit.
    #[inline]
    pub fn client_memory_limit(&self) -> usize {
        let bytes = match self.client_memory {
            ClientMemory::Bytes(bytes) => bytes,
            ClientMemory::PercentOfMaxmemory(percent) => {
                self.data.eviction.maxmemory.div_ceil(100) * percent
            }
        };
        match bytes {
            0 => usize::MAX,
            _ => bytes.max(MIN_CLIENT_MEMORY),
        }
    }
}

pub const DIRECTIVES: &[Directive] = &[
    Directive {
        name: "maxmemory",
        alias: None,
        value: "BYTES",
        help: "The limit on `used_memory`. With 0, writes are refused only when the container or the machine is nearly full.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| text(config.data.eviction.maxmemory),
        set: |config, value| {
            parse_memory(value, 0..=i64::MAX).map(|parsed| config.data.eviction.maxmemory = parsed)
        },
    },
    Directive {
        name: "maxmemory-policy",
        alias: None,
        value: "POLICY",
        help: "Which keys are evicted at `maxmemory`: `noeviction`, `volatile-ttl`, `allkeys-adaptive`, or `allkeys-` or `volatile-` followed by `lru`, `lfu`, `lrm` or `random`.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| choice(Policy::NAMED, config.data.eviction.policy),
        set: |config, value| {
            parse_choice(Policy::NAMED, value).map(|parsed| config.data.eviction.policy = parsed)
        },
    },
    Directive {
        name: "maxmemory-samples",
        alias: None,
        value: "COUNT",
        help: "The number of keys that are sampled to choose one for eviction.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| text(config.data.eviction.samples),
        set: |config, value| {
            parse_integer(value, 1..=64).map(|parsed| config.data.eviction.samples = parsed)
        },
    },
    Directive {
        name: "lfu-log-factor",
        alias: None,
        value: "FACTOR",
        help: "The higher this is, the more accesses it takes to raise a key's LFU counter.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| text(config.data.eviction.lfu_log_factor),
        set: |config, value| {
            parse_integer(value, 0..=i32::MAX.into())
                .map(|parsed| config.data.eviction.lfu_log_factor = parsed)
        },
    },
    Directive {
        name: "lfu-decay-time",
        alias: None,
        value: "MINUTES",
        help: "A key's LFU counter drops by one this often. 0 means never.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| text(config.data.eviction.lfu_decay_time),
        set: |config, value| {
            parse_integer(value, 0..=i32::MAX.into())
                .map(|parsed| config.data.eviction.lfu_decay_time = parsed)
        },
    },
    Directive {
        name: "compression",
        alias: None,
        value: "adaptive|always|no",
        help: "When values are [compressed](memory.md): cold ones when memory is nearly full, all of them, or none.",
        access: Access::Live,
        flags: Flags::OWN,
        get: |config| choice(COMPRESSION_MODES, config.data.compression.mode),
        set: |config, value| {
            parse_choice(COMPRESSION_MODES, value)
                .map(|parsed| config.data.compression.mode = parsed)
        },
    },
    Directive {
        name: "compression-dictionary-lifetime",
        alias: None,
        value: "SECONDS",
        help: "How long pieces of a deleted value may remain in a compression dictionary.",
        access: Access::Live,
        flags: Flags::OWN,
        get: |config| text(config.data.compression.dictionary_lifetime),
        set: |config, value| {
            parse_integer(value, 1..=i32::MAX.into())
                .map(|parsed| config.data.compression.dictionary_lifetime = parsed)
        },
    },
    Directive {
        name: "maxmemory-clients",
        alias: None,
        value: "BYTES|PERCENT%",
        help: "The limit on all clients' buffers together, in bytes or as a percentage of `maxmemory`. Above it, the clients that use the most are disconnected. With 0, that happens only when the container or the machine is nearly full.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| config.client_memory.show(),
        set: |config, value| ClientMemory::parse(value).map(|parsed| config.client_memory = parsed),
    },
    Directive {
        name: "reply-memory",
        alias: None,
        value: "BYTES",
        help: "The maximum size of the reply to a command that is sent by itself. A command with a larger reply gets an error. 0 means half of the free memory.",
        access: Access::Live,
        flags: Flags::OWN,
        get: |config| text(config.reply_memory),
        set: |config, value| {
            parse_memory(value, 0..=i64::MAX).map(|parsed| config.reply_memory = parsed)
        },
    },
];
