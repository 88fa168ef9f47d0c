//! The prefixes that BCAST clients follow. All shards share one set, which changes only while they
//! are all held.

use std::collections::BTreeSet;

use super::Reader;
pub use crate::primitives::prefix_map::Prefix;
use crate::primitives::prefix_map::PrefixMap;

/// About what the maps here and the client's own list take for one client's prefix.
const OVERHEAD: usize = 200;

#[derive(Clone, Default)]
pub(super) struct Prefixes {
    readers: PrefixMap<BTreeSet<Reader>>,
    pub bytes: usize,
}

impl Prefixes {
    pub fn bytes_for(prefix: &Prefix) -> usize {
        prefix.len() + OVERHEAD
    }

    pub fn len(&self) -> usize {
        self.readers.len()
    }

    pub fn add(&mut self, prefix: &Prefix, reader: Reader) {
        if self.readers.entry(prefix).insert(reader) {
            self.bytes += Self::bytes_for(prefix);
        }
    }

    pub fn remove(&mut self, prefix: &Prefix, reader: Reader) {
        let readers = self.readers.entry(prefix);
        readers.remove(&reader);
        if readers.is_empty() {
            self.readers.remove(prefix);
        }
        self.bytes -= Self::bytes_for(prefix);
    }

    /// The prefixes that a name begins with.
    pub fn of(&self, name: &[u8]) -> impl Iterator<Item = &Prefix> {
        self.readers.matching(name).map(|(prefix, _)| prefix)
    }

    pub fn readers(&self, prefix: &[u8]) -> impl Iterator<Item = Reader> + use<'_> {
        self.readers.get(prefix).into_iter().flatten().copied()
    }
}
