//! The RDB format of snapshots and of DUMP's payloads, as bytes in and bytes out. `docs/rdb.md` says
//! what is read, written and refused.
//!
//! Reading takes two passes, so that one thread can find where records end while others decode them.

mod array;
mod blocks;
mod check;
mod checksum;
mod container;
mod decode;
mod fault;
mod foreign;
mod input;
mod layout;
mod listpack;
mod lzf;
mod metadata;
mod module;
mod needs;
mod output;
mod payload;
mod record;
#[cfg(feature = "samples")]
pub mod samples;
mod skip;
mod templates;
#[cfg(test)]
mod tests;
mod version;
mod writer;

pub use self::blocks::{Block, Blocks};
pub use self::check::{Summary, check, check_all};
pub use self::checksum::Checksum;
pub use self::decode::{Decoded, Encoded};
pub use self::fault::{Error, Fault, FaultKind, quoted};
pub use self::metadata::MetadataFields;
pub use self::module::ModuleIndexes;
pub use self::needs::Needs;
pub use self::output::Output;
pub use self::payload::DumpPayload;
pub use self::record::{EncodedEntry, Plain, Record, next_record};
pub use self::version::Version;
pub use self::writer::Writer;
