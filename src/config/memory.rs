//! The directives of `maxmemory`, eviction, and the memory that replies take.

use super::Config;
use super::directives::{Access, Directive};
use super::values::{choice, parse_choice, parse_integer, parse_memory, text};
use crate::keyspace::Policy;

/// Writes stop at least this far short of the end of memory, so replies can always have it.
const LEAST_REPLY_MEMORY: usize = 16 << 20;

impl Config {
    /// What one turn's replies may take, given the bytes that are free, or 0 if that is not known.
    /// They are copied once on their way out.
    #[inline]
    pub fn room_for_replies(&self, free: u64) -> usize {
        match (self.reply_memory, free) {
            (0, 0) => usize::MAX,
            (0, free) => (free as usize / 2).max(LEAST_REPLY_MEMORY),
            (chosen, _) => chosen,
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
        get: |config| text(config.data.eviction.maxmemory),
        set: |config, value| {
            parse_memory(value, 0..=i64::MAX).map(|parsed| config.data.eviction.maxmemory = parsed)
        },
    },
    Directive {
        name: "maxmemory-policy",
        alias: None,
        value: "POLICY",
        help: "What goes at `maxmemory`: `noeviction`, `volatile-ttl`, `allkeys-adaptive`, or `allkeys-` or `volatile-` with `lru`, `lfu`, `lrm` or `random`.",
        access: Access::Live,
        get: |config| choice(Policy::NAMED, config.data.eviction.policy),
        set: |config, value| {
            parse_choice(Policy::NAMED, value).map(|parsed| config.data.eviction.policy = parsed)
        },
    },
    Directive {
        name: "maxmemory-samples",
        alias: None,
        value: "COUNT",
        help: "Keys looked at for each that is evicted.",
        access: Access::Live,
        get: |config| text(config.data.eviction.samples),
        set: |config, value| {
            parse_integer(value, 1..=64).map(|parsed| config.data.eviction.samples = parsed)
        },
    },
    Directive {
        name: "lfu-log-factor",
        alias: None,
        value: "FACTOR",
        help: "The higher, the more uses it takes to raise LFU's counter.",
        access: Access::Live,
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
        help: "LFU's counter loses one this often. 0 is never.",
        access: Access::Live,
        get: |config| text(config.data.eviction.lfu_decay_time),
        set: |config, value| {
            parse_integer(value, 0..=i32::MAX.into())
                .map(|parsed| config.data.eviction.lfu_decay_time = parsed)
        },
    },
    Directive {
        name: "reply-memory",
        alias: None,
        value: "BYTES",
        help: "What the replies that a worker is building may take. Each may take half of what is left. 0 is half of the memory that is free.",
        access: Access::Live,
        get: |config| text(config.reply_memory),
        set: |config, value| {
            parse_memory(value, 0..=i64::MAX).map(|parsed| config.reply_memory = parsed)
        },
    },
];
