//! The prefixes that BCAST clients follow. All shards share one set, which changes only while they
//! are all held.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use ahash::RandomState;

use super::Reader;

pub type Prefix = Arc<[u8]>;

/// About what the maps here and the client's own list take for one client's prefix.
const OVERHEAD: usize = 200;

#[derive(Clone, Default)]
pub(super) struct Prefixes {
    readers: HashMap<Prefix, BTreeSet<Reader>, RandomState>,
    /// How many clients' prefixes have each length.
    lengths: BTreeMap<usize, usize>,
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
        let readers = self.readers.entry(Arc::clone(prefix)).or_default();
        if readers.insert(reader) {
            *self.lengths.entry(prefix.len()).or_default() += 1;
            self.bytes += Self::bytes_for(prefix);
        }
    }

    pub fn remove(&mut self, prefix: &Prefix, reader: Reader) {
        let readers = self.readers.get_mut(prefix).expect("it was added");
        readers.remove(&reader);
        if readers.is_empty() {
            self.readers.remove(prefix);
        }
        let count = self.lengths.entry(prefix.len()).or_default();
        *count -= 1;
        if *count == 0 {
            self.lengths.remove(&prefix.len());
        }
        self.bytes -= Self::bytes_for(prefix);
    }

    /// The prefixes that a name begins with.
    pub fn of(&self, name: &[u8]) -> impl Iterator<Item = &Prefix> {
        let starts = self.lengths.keys().map_while(|&len| name.get(..len));
        starts.filter_map(|start| Some(self.readers.get_key_value(start)?.0))
    }

    pub fn readers(&self, prefix: &[u8]) -> impl Iterator<Item = Reader> + use<'_> {
        self.readers.get(prefix).into_iter().flatten().copied()
    }
}
