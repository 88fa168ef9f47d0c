//! The directives that limit the data types' compact encodings, and those of streams.

use super::directives::{Access, Directive, Flags};
use super::values::{parse_integer, parse_memory, text};
use crate::store::types::stream::Window;

pub const DIRECTIVES: &[Directive] = &[
    Directive {
        name: "hash-max-listpack-entries",
        alias: Some("hash-max-ziplist-entries"),
        value: "COUNT",
        help: "The maximum number of fields in a hash with the compact encoding.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| text(config.data.limits.hash_max_listpack_entries),
        set: |config, value| {
            parse_integer(value, 0..=i64::MAX)
                .map(|parsed| config.data.limits.hash_max_listpack_entries = parsed)
        },
    },
    Directive {
        name: "hash-max-listpack-value",
        alias: Some("hash-max-ziplist-value"),
        value: "BYTES",
        help: "The maximum length of a field or value in a hash with the compact encoding.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| text(config.data.limits.hash_max_listpack_value),
        set: |config, value| {
            parse_memory(value, 0..=i64::MAX)
                .map(|parsed| config.data.limits.hash_max_listpack_value = parsed)
        },
    },
    Directive {
        name: "list-max-listpack-size",
        alias: Some("list-max-ziplist-size"),
        value: "COUNT",
        help: "The maximum number of elements in one node of a list. -1 to -5 limit a node to 4, 8, 16, 32 or 64 KB instead.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| text(config.data.limits.list_max_listpack_size),
        set: |config, value| {
            parse_integer(value, i32::MIN.into()..=i32::MAX.into())
                .map(|parsed| config.data.limits.list_max_listpack_size = parsed)
        },
    },
    Directive {
        name: "set-max-intset-entries",
        alias: None,
        value: "COUNT",
        help: "The maximum number of members in a set of integers with the compact encoding.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| text(config.data.limits.set_max_intset_entries),
        set: |config, value| {
            parse_integer(value, 0..=i64::MAX)
                .map(|parsed| config.data.limits.set_max_intset_entries = parsed)
        },
    },
    Directive {
        name: "set-max-listpack-entries",
        alias: None,
        value: "COUNT",
        help: "The maximum number of members in a set of strings with the compact encoding.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| text(config.data.limits.set_max_listpack_entries),
        set: |config, value| {
            parse_integer(value, 0..=i64::MAX)
                .map(|parsed| config.data.limits.set_max_listpack_entries = parsed)
        },
    },
    Directive {
        name: "set-max-listpack-value",
        alias: None,
        value: "COUNT",
        help: "The maximum length of a member of a set with the compact encoding.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| text(config.data.limits.set_max_listpack_value),
        set: |config, value| {
            parse_integer(value, 0..=i64::MAX)
                .map(|parsed| config.data.limits.set_max_listpack_value = parsed)
        },
    },
    Directive {
        name: "zset-max-listpack-entries",
        alias: Some("zset-max-ziplist-entries"),
        value: "COUNT",
        help: "The maximum number of members in a sorted set with the compact encoding.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| text(config.data.limits.zset_max_listpack_entries),
        set: |config, value| {
            parse_integer(value, 0..=i64::MAX)
                .map(|parsed| config.data.limits.zset_max_listpack_entries = parsed)
        },
    },
    Directive {
        name: "zset-max-listpack-value",
        alias: Some("zset-max-ziplist-value"),
        value: "BYTES",
        help: "The maximum length of a member of a sorted set with the compact encoding.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| text(config.data.limits.zset_max_listpack_value),
        set: |config, value| {
            parse_memory(value, 0..=i64::MAX)
                .map(|parsed| config.data.limits.zset_max_listpack_value = parsed)
        },
    },
    Directive {
        name: "hll-sparse-max-bytes",
        alias: None,
        value: "BYTES",
        help: "The size above which a HyperLogLog switches from the sparse encoding to the dense one.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| text(config.data.limits.hll_sparse_max_bytes),
        set: |config, value| {
            parse_memory(value, 0..=i64::MAX)
                .map(|parsed| config.data.limits.hll_sparse_max_bytes = parsed)
        },
    },
    Directive {
        name: "array-slice-size",
        alias: None,
        value: "BYTES",
        help: "The maximum size of one slice of an array. It is a power of two. Redis counts it in elements.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| text(config.data.limits.array_slice_size),
        set: |config, value| {
            let size: usize = parse_integer(value, 256..=65_536)?;
            if !size.is_power_of_two() {
                return Err("array-slice-size must be a power of two".into());
            }
            config.data.limits.array_slice_size = size;
            Ok(())
        },
    },
    Directive {
        name: "stream-node-max-bytes",
        alias: None,
        value: "BYTES",
        help: "The maximum size of one node of a stream.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| text(config.data.limits.stream_node_max_bytes),
        set: |config, value| {
            parse_memory(value, 0..=i64::MAX)
                .map(|parsed| config.data.limits.stream_node_max_bytes = parsed)
        },
    },
    Directive {
        name: "stream-node-max-entries",
        alias: None,
        value: "COUNT",
        help: "The maximum number of entries in one node of a stream.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| text(config.data.limits.stream_node_max_entries),
        set: |config, value| {
            parse_integer(value, 0..=i64::MAX)
                .map(|parsed| config.data.limits.stream_node_max_entries = parsed)
        },
    },
    Directive {
        name: "stream-idmp-duration",
        alias: None,
        value: "SECONDS",
        help: "How long a new stream remembers idempotent IDs.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| text(config.data.limits.stream_idmp_duration),
        set: |config, value| {
            parse_integer(value, 1..=Window::MAX.seconds as i64)
                .map(|parsed| config.data.limits.stream_idmp_duration = parsed)
        },
    },
    Directive {
        name: "stream-idmp-maxsize",
        alias: None,
        value: "COUNT",
        help: "How many idempotent IDs a new stream remembers for each producer.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| text(config.data.limits.stream_idmp_maxsize),
        set: |config, value| {
            parse_integer(value, 1..=Window::MAX.ids as i64)
                .map(|parsed| config.data.limits.stream_idmp_maxsize = parsed)
        },
    },
];
