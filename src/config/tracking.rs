//! The directive of client-side caching.

use super::directives::{Access, Directive, Flags};
use super::values::{parse_integer, text};

pub const DIRECTIVES: &[Directive] = &[Directive {
    name: "tracking-table-max-keys",
    alias: None,
    value: "COUNT",
    help: "The maximum number of keys that CLIENT TRACKING remembers. Above it, keys are invalidated early. 0 means no limit.",
    access: Access::Live,
    flags: Flags::empty(),
    get: |config| text(config.data.max_tracked_keys),
    set: |config, value| {
        parse_integer(value, 0..=i64::MAX).map(|parsed| config.data.max_tracked_keys = parsed)
    },
}];
