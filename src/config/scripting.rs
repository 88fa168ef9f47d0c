//! The directives of Lua.

use super::directives::{Access, Directive, Flags};
use super::values::{parse_integer, parse_memory, text};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ScriptSettings {
    pub busy_reply_threshold: u64,
    pub memory_limit: usize,
}

impl Default for ScriptSettings {
    fn default() -> Self {
        Self {
            busy_reply_threshold: 5000,
            memory_limit: 1 << 30,
        }
    }
}

impl ScriptSettings {
    /// `ceiling` is the memory that the container or the machine allows, or 0 if that is unknown.
    #[inline]
    pub fn memory_limit_under(&self, ceiling: u64) -> usize {
        match ceiling {
            0 => self.memory_limit,
            // Rounded up to 16 MB, so that the limit seldom changes.
            _ => self
                .memory_limit
                .min((ceiling as usize / 4).next_multiple_of(16 << 20)),
        }
    }
}

pub const DIRECTIVES: &[Directive] = &[
    Directive {
        name: "busy-reply-threshold",
        alias: Some("lua-time-limit"),
        value: "MILLISECONDS",
        help: "Once a script has run for this long, other clients get `BUSY` and may kill it. 0 means never.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| text(config.scripting.busy_reply_threshold),
        set: |config, value| {
            parse_integer(value, 0..=i64::MAX)
                .map(|parsed| config.scripting.busy_reply_threshold = parsed)
        },
    },
    Directive {
        name: "lua-memory-limit",
        alias: None,
        value: "BYTES",
        help: "The memory limit for each of three things: the interpreter of scripts, the interpreter of functions, and the source of function libraries. Each is also limited to a quarter of the container's or the machine's memory.",
        access: Access::Live,
        flags: Flags::OWN,
        get: |config| text(config.scripting.memory_limit),
        set: |config, value| {
            parse_memory(value, 1 << 20..=1 << 30)
                .map(|parsed| config.scripting.memory_limit = parsed)
        },
    },
];
