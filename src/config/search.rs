//! The directives of search. Redis has them only once it has loaded its search module.

use super::directives::{Access, Directive, Flags};
use super::values::{parse_integer, text};

pub const DIRECTIVES: &[Directive] = &[
    Directive {
        name: "search-timeout",
        alias: None,
        value: "MILLISECONDS",
        help: "How long FT.SEARCH or FT.AGGREGATE may work on a shard before it fails. 0 means no limit.",
        access: Access::Live,
        flags: Flags::OWN,
        get: |config| text(config.data.search.timeout),
        set: |config, value| {
            parse_integer(value, 0..=i64::MAX).map(|parsed| config.data.search.timeout = parsed)
        },
    },
    Directive {
        name: "search-default-dialect",
        alias: None,
        value: "NUMBER",
        help: "The dialect of a query that names none.",
        access: Access::Live,
        flags: Flags::OWN,
        get: |config| text(config.data.search.default_dialect),
        set: |config, value| {
            parse_integer(value, 1..=4).map(|parsed| config.data.search.default_dialect = parsed)
        },
    },
    Directive {
        name: "search-max-search-results",
        alias: None,
        value: "COUNT",
        help: "The most that the offset and the count of FT.SEARCH's LIMIT may add up to.",
        access: Access::Live,
        flags: Flags::OWN,
        get: |config| text(config.data.search.max_search_results),
        set: |config, value| {
            parse_integer(value, 0..=i64::MAX)
                .map(|parsed| config.data.search.max_search_results = parsed)
        },
    },
    Directive {
        name: "search-max-aggregate-results",
        alias: None,
        value: "COUNT",
        help: "The same for FT.AGGREGATE.",
        access: Access::Live,
        flags: Flags::OWN,
        get: |config| text(config.data.search.max_aggregate_results),
        set: |config, value| {
            parse_integer(value, 0..=i64::MAX)
                .map(|parsed| config.data.search.max_aggregate_results = parsed)
        },
    },
    Directive {
        name: "search-min-prefix",
        alias: None,
        value: "COUNT",
        help: "A prefix or a suffix with fewer characters than this matches nothing.",
        access: Access::Live,
        flags: Flags::OWN,
        get: |config| text(config.data.search.min_prefix),
        set: |config, value| {
            parse_integer(value, 1..=i64::MAX).map(|parsed| config.data.search.min_prefix = parsed)
        },
    },
    Directive {
        name: "search-max-prefix-expansions",
        alias: None,
        value: "COUNT",
        help: "The most terms of one field on one shard that a prefix, a pattern or a fuzzy term may stand for. A query that needs more fails.",
        access: Access::Live,
        flags: Flags::OWN,
        get: |config| text(config.data.search.max_expansions),
        set: |config, value| {
            parse_integer(value, 1..=i64::MAX)
                .map(|parsed| config.data.search.max_expansions = parsed)
        },
    },
];
