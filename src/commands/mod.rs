//! The commands. Each is written once, and knows nothing of shards, sockets or the protocol version.

mod args;
mod context;
mod help;
mod key_spec;
mod registry;
pub mod scan_options;
mod table;

mod string;

pub use self::args::{Args, Keyword, Options};
pub use self::context::Context;
pub use self::key_spec::{Begin, Find, KeySpec, KeyUse};
pub use self::registry::{Registered, Registry};
pub use self::table::{Categories, Command, Family, Flags, Handler, Merge};

const FAMILIES: &[Family] = &[string::FAMILY];
