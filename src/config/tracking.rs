//! The directive of client-side caching.

use super::directives::{Access, Directive};
use super::values::{parse_integer, text};

pub const DIRECTIVES: &[Directive] = &[Directive {
    name: "tracking-table-max-keys",
    alias: None,
    value: "COUNT",
    help: "The most keys whose readers CLIENT TRACKING remembers. Past it, keys are invalidated early. 0 is no limit.",
    access: Access::Live,
    get: |config| text(config.data.max_tracked_keys),
    set: |config, value| {
        parse_integer(value, 0..=i64::MAX).map(|parsed| config.data.max_tracked_keys = parsed)
    },
}];
