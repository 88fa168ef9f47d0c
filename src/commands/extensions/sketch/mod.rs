//! What the types of RedisBloom share: their storage, their hashes and their limit of size.

mod chunked;
mod dump;
mod grid;
mod modulus;
mod murmur;

pub use self::chunked::ChunkedBytes;
pub use self::dump::{HeaderReader, locate, write_chunk};
pub use self::grid::Grid;
pub use self::modulus::Modulus;
pub use self::murmur::{murmur32, murmur64};
use super::Module;
use crate::catalog::{KeySpec, KeyUse};
use crate::resp::{Outcome, Reply};

pub const MODULE: Module = Module {
    name: "bf",
    version: 80800,
};

/// No command makes a sketch larger than this. It is a constant, so that a log is replayed to the same
/// result under any configuration.
pub const MAX_BYTES: usize = 1 << 30;

pub const READ: &[KeySpec] = &[KeySpec::at(1, KeyUse::RO_ACCESS)];
pub const INSERTED: &[KeySpec] = &[KeySpec::at(1, KeyUse::RW_INSERT)];
pub const UPDATED: &[KeySpec] = &[KeySpec::at(1, KeyUse::RW_ACCESS_UPDATE)];
/// A destination, a count of sources, and the sources.
pub const MERGED: &[KeySpec] = &[
    KeySpec::at(1, KeyUse::RW_UPDATE),
    KeySpec::counted(2, 1, KeyUse::RO_ACCESS),
];

/// The reply of an INFO command. The module sends its unsigned numbers as signed ones.
pub fn reply_with_fields(reply: Reply, fields: &[(&str, u64)]) -> Outcome {
    let mut out = reply.map(fields.len());
    for (name, number) in fields {
        out.status(name);
        out.int(number.cast_signed());
    }
    out.done()
}

/// Describes a sample by the fields that it saves.
#[cfg(feature = "samples")]
pub fn saved_fields(value: &crate::store::types::added::Added) -> Vec<String> {
    struct Lines(Vec<String>);

    impl crate::store::types::added::FieldWriter for Lines {
        fn unsigned(&mut self, number: u64) {
            self.0.push(number.to_string());
        }

        fn float(&mut self, number: f32) {
            self.double(number.into());
        }

        fn double(&mut self, number: f64) {
            self.0.push(format!("{number:?}"));
        }

        fn string(&mut self, bytes: &[u8]) {
            self.0.push(bytes.escape_ascii().to_string());
        }
    }

    let mut lines = Lines(Vec::new());
    value.save(&mut lines);
    lines.0
}
