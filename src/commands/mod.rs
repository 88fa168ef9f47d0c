//! The commands. Each is written once, and knows nothing of shards, sockets or the protocol version.

mod args;
mod context;
mod help;
mod indices;
mod key_spec;
mod registry;
mod sample;
pub mod scan_options;
mod table;

mod connection;
mod generic;
mod hash;
mod list;
mod server;
mod set;
mod sorted_set;
mod stream;
mod string;

pub use self::args::{Args, Keyword, Options};
pub use self::context::{Admin, Context, Identity};
pub use self::key_spec::{Begin, Find, KeySpec, KeyUse};
pub use self::registry::{Registered, Registry};
pub use self::table::{
    Categories, Command, DataHandler, Family, Flags, Handler, Merge, ServerHandler, SessionHandler,
};

/// The level of Redis's commands that is implemented. Clients choose commands by it.
pub const REDIS_VERSION: &str = "7.2.0";

const FAMILIES: &[Family] = &[
    generic::FAMILY,
    connection::FAMILY,
    server::FAMILY,
    string::FAMILY,
    list::FAMILY,
    stream::FAMILY,
    hash::FAMILY,
    set::FAMILY,
    sorted_set::FAMILY,
];
