//! The commands. Each is written once, and knows nothing of shards, sockets or the protocol version.

pub mod blocking;
pub mod checks;
mod context;
pub mod extensions;
mod handlers;
mod help;
mod in_place;
mod indices;
mod multi_pop;
mod records;
mod sample;
pub mod scan_options;
mod table;
pub mod tracked_reads;

mod acl;
mod array;
mod bitmap;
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

pub use self::connection::{reset, stop_tracking};
pub use self::context::Context;
pub use self::handlers::{entry_of, handler_of, install, serve};
pub use self::in_place::{handler_that_checks, run_with_broker};
pub use self::pubsub::{announce, deliver, publish_event};
pub use self::scripting::script_flags;
pub use self::server::is_unsaved_shutdown;
pub use self::table::{
    Command, DataHandler, Family, Handler, MapReduce, Mapped, ServerHandler, SessionHandler,
    ShardChoice, Verb,
};

/// The level of Redis's commands that is implemented. Clients choose commands by it.
pub const REDIS_VERSION: &str = "8.8.0";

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
    array::FAMILY,
    bitmap::FAMILY,
    hyperloglog::FAMILY,
    geo::FAMILY,
    cache::FAMILY,
    sentinel::FAMILY,
];
