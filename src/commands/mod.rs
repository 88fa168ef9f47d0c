//! The commands. Each is written once, and knows nothing of shards, sockets or the protocol version.

mod args;
pub mod blocking;
mod context;
mod help;
mod in_place;
mod indices;
pub mod invalidation;
mod key_spec;
mod multi_pop;
mod records;
mod registry;
mod renames;
mod sample;
pub mod scan_options;
mod table;

mod acl;
mod bitmap;
mod bloom;
mod cache;
mod cluster;
mod connection;
mod generic;
mod geo;
mod hash;
mod hyperloglog;
mod list;
mod pubsub;
mod redirection;
mod scripting;
mod sentinel;
mod server;
mod set;
mod sorted_set;
mod stream;
mod string;
mod transactions;

pub use self::args::{Args, Keyword, Options};
pub use self::connection::{describe_client, reset, stop_tracking};
pub use self::context::Context;
pub use self::generic::sort::sort_pattern_option;
pub use self::key_spec::{Begin, Find, KeySpec, KeyUse};
pub use self::pubsub::{announce, deliver, publish_event};
pub use self::registry::{Registered, Registry};
pub use self::renames::Renames;
pub use self::scripting::script_flags;
pub use self::server::is_unsaved_shutdown;
pub use self::table::{
    Categories, Command, DataHandler, Family, Flags, Handler, Merge, ServerHandler, SessionHandler,
    Verb,
};

/// The level of Redis's commands that is implemented. Clients choose commands by it.
pub const REDIS_VERSION: &str = "8.6.0";

const FAMILIES: &[Family] = &[
    generic::FAMILY,
    generic::sort::FAMILY,
    connection::FAMILY,
    server::FAMILY,
    acl::FAMILY,
    transactions::FAMILY,
    pubsub::FAMILY,
    scripting::FAMILY,
    cluster::FAMILY,
    redirection::FAMILY,
    string::FAMILY,
    list::FAMILY,
    stream::FAMILY,
    hash::FAMILY,
    set::FAMILY,
    sorted_set::FAMILY,
    bitmap::FAMILY,
    hyperloglog::FAMILY,
    geo::FAMILY,
    cache::FAMILY,
    bloom::FAMILY,
    sentinel::FAMILY,
];
