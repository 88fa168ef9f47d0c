//! The directives of listening, passwords, shards, databases and the size of requests.

use super::directives::{Access, Directive, Flags};
use super::values::{
    Parsed, addresses, choice, parse_addresses, parse_choice, parse_integer, parse_memory,
    parse_yes_or_no, text, yes_or_no,
};
use super::{Config, Resource, Spread};
use crate::store::keyspace::{EventClass, MAX_SHARDS};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

/// Arguments are found by 32-bit offsets, which one client's input must fit.
const MAX_INPUT: usize = 3 << 30;

const SPREADS: &[(&str, Spread)] = &[("adaptive", Spread::Adaptive), ("always", Spread::Always)];

pub const DIRECTIVES: &[Directive] = &[
    Directive {
        name: "port",
        alias: None,
        value: "PORT",
        help: "The TCP port for clients. 0 leaves only the TLS port and the Unix socket.",
        access: Access::LiveWith(&[Resource::Ports]),
        flags: Flags::empty(),
        get: |config| text(config.port),
        set: |config, value| parse_integer(value, 0..=65535).map(|parsed| config.port = parsed),
    },
    Directive {
        name: "bind",
        alias: None,
        value: "ADDRESS...",
        help: "Addresses or host names to listen on. `*` is every IPv4 address, `::*` every IPv6 one, and a leading `-` makes one optional.",
        access: Access::LiveWith(&[Resource::Ports]),
        flags: Flags::empty(),
        get: |config| addresses(&config.bind),
        set: |config, value| parse_addresses(value).map(|parsed| config.bind = parsed),
    },
    Directive {
        name: "dir",
        alias: None,
        value: "PATH",
        help: "The working directory, which holds the data files. If CONFIG SET changes it while the AOF is on, a new AOF is begun there.",
        access: Access::Protected,
        flags: Flags::empty(),
        get: |config| config.dir.as_os_str().as_bytes().to_vec(),
        set: |config, value| {
            config.dir = OsStr::from_bytes(value).into();
            Ok(())
        },
    },
    Directive {
        name: "requirepass",
        alias: None,
        value: "PASSWORD",
        help: "The password that clients must give. Empty means none.",
        access: Access::Live,
        flags: Flags::SECRET,
        get: |config| config.requirepass.clone(),
        set: |config, value| {
            config.requirepass = value.to_vec();
            Ok(())
        },
    },
    Directive {
        name: "protected-mode",
        alias: None,
        value: "yes|no",
        help: "While there is no password, serve only clients on the loopback interface.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| yes_or_no(config.protected_mode),
        set: |config, value| parse_yes_or_no(value).map(|parsed| config.protected_mode = parsed),
    },
    Directive {
        name: "maxclients",
        alias: None,
        value: "COUNT",
        help: "The maximum number of connected clients. At startup it is lowered to fit the limit on open files.",
        access: Access::LiveWith(&[Resource::OpenFiles]),
        flags: Flags::empty(),
        get: |config| text(config.maxclients),
        set: |config, value| {
            parse_integer(value, 1..=u32::MAX.into()).map(|parsed| config.maxclients = parsed)
        },
    },
    Directive {
        name: "shards",
        alias: None,
        value: "COUNT",
        help: "The number of shards that hold the keys. The default is the number of usable cores, and more are allowed.",
        access: Access::AtStart,
        flags: Flags::OWN,
        get: |config| text(config.shards),
        set: |config, value| {
            parse_integer(value, 1..=MAX_SHARDS as i64).map(|parsed| config.shards = parsed)
        },
    },
    Directive {
        name: "hash-seed",
        alias: None,
        value: "TEXT",
        help: "The secret from which keys are hashed. Empty means a random one at each start. Servers with the same secret and the same `shards` can continue each other's SCAN. A client that knows it can choose keys that slow the server down.",
        access: Access::AtStart,
        flags: Flags::OWN.union(Flags::SECRET),
        get: |config| config.hash_seed.clone(),
        set: |config, value| {
            config.hash_seed = value.to_vec();
            Ok(())
        },
    },
    Directive {
        name: "spread",
        alias: None,
        value: "adaptive|always",
        help: "`adaptive` keeps connections on as few workers as can serve them. `always` spreads them over all workers.",
        access: Access::Live,
        flags: Flags::OWN,
        get: |config| choice(SPREADS, config.spread),
        set: |config, value| parse_choice(SPREADS, value).map(|parsed| config.spread = parsed),
    },
    Directive {
        name: "metrics-port",
        alias: None,
        value: "PORT",
        help: "The port of the Prometheus page, /metrics. 0 turns it off.",
        access: Access::AtStart,
        flags: Flags::OWN,
        get: |config| text(config.metrics_port),
        set: |config, value| {
            parse_integer(value, 0..=65535).map(|parsed| config.metrics_port = parsed)
        },
    },
    Directive {
        name: "metrics-bind",
        alias: None,
        value: "ADDRESS...",
        help: "Addresses for the Prometheus page, written as for bind. The page has no password.",
        access: Access::AtStart,
        flags: Flags::OWN,
        get: |config| addresses(&config.metrics_bind),
        set: |config, value| parse_addresses(value).map(|parsed| config.metrics_bind = parsed),
    },
    Directive {
        name: "databases",
        alias: None,
        value: "COUNT",
        help: "The number of databases. One that is not used takes no memory, and only the first 65,536 can be selected.",
        access: Access::AtStart,
        flags: Flags::empty(),
        get: |config| text(config.data.databases),
        set: |config, value| {
            parse_integer(value, 1..=i32::MAX.into()).map(|parsed| config.data.databases = parsed)
        },
    },
    Directive {
        name: "lazyfree-lazy-user-flush",
        alias: None,
        value: "yes|no",
        help: "Whether a flush that has neither ASYNC nor SYNC frees the data in the background.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| yes_or_no(config.data.flushes_in_background),
        set: |config, value| {
            parse_yes_or_no(value).map(|parsed| config.data.flushes_in_background = parsed)
        },
    },
    Directive {
        name: "proto-max-bulk-len",
        alias: None,
        value: "BYTES",
        help: "The maximum length of an argument, and of a string value. More than `3gb` counts as that.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| text(config.data.max_string_len),
        set: |config, value| {
            parse_input_limit(value).map(|parsed| config.data.max_string_len = parsed)
        },
    },
    Directive {
        name: "client-query-buffer-limit",
        alias: None,
        value: "BYTES",
        help: "The maximum size of one client's unprocessed input. More than `3gb` counts as that.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| text(config.client_query_buffer_limit),
        set: |config, value| {
            parse_input_limit(value).map(|parsed| config.client_query_buffer_limit = parsed)
        },
    },
    Directive {
        name: "client-output-buffer-limit",
        alias: None,
        value: "CLASS HARD SOFT SECONDS...",
        help: "Disconnect a `normal`, `replica` or `pubsub` client whose unsent output exceeds the hard limit, or exceeds the soft limit for that many seconds. 0 means no limit.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| config.output_limits.show(),
        set: |config, value| config.output_limits.update(value),
    },
    Directive {
        name: "notify-keyspace-events",
        alias: None,
        value: "LETTERS",
        help: "The keyspace notifications to publish, in Redis's letters. `KEA` selects nearly all of them. With `h`, the letters `S`, `T`, `I` and `V` add the channels that name a hash's fields.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| config.data.events.letters(),
        set: set_events,
    },
];

fn parse_input_limit(value: &[u8]) -> Parsed<usize> {
    parse_memory(value, 1 << 20..=i64::MAX).map(|bytes| bytes.min(MAX_INPUT))
}

fn set_events(config: &mut Config, value: &[u8]) -> Parsed<()> {
    config.data.events = EventClass::from_letters(value)
        .ok_or("Invalid event class character. Use 'Ag$lshzxeKEtmdnocaSTIV'.")?;
    Ok(())
}
