//! A map from prefixes to values, which finds all the prefixes that a name begins with. That takes one lookup for
//! each different length of prefix.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use ahash::RandomState;

pub type Prefix = Arc<[u8]>;

#[derive(Clone, Default)]
pub struct PrefixMap<V> {
    values: HashMap<Prefix, V, RandomState>,
    /// How many prefixes have each length.
    lengths: BTreeMap<usize, usize>,
}

impl<V: Default> PrefixMap<V> {
    pub fn len(&self) -> usize {
        self.values.len()
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    pub fn get(&self, prefix: &[u8]) -> Option<&V> {
        self.values.get(prefix)
    }

    /// The prefix's value, which is made if need be.
    pub fn entry(&mut self, prefix: &Prefix) -> &mut V {
        self.values.entry(Arc::clone(prefix)).or_insert_with(|| {
            *self.lengths.entry(prefix.len()).or_default() += 1;
            V::default()
        })
    }

    /// The prefix must be in the map.
    pub fn remove(&mut self, prefix: &[u8]) {
        self.values.remove(prefix).expect("it was added");
        let count = self.lengths.entry(prefix.len()).or_default();
        *count -= 1;
        if *count == 0 {
            self.lengths.remove(&prefix.len());
        }
    }

    /// The prefixes that a name begins with, and their values.
    #[inline]
    pub fn matching(&self, name: &[u8]) -> impl Iterator<Item = (&Prefix, &V)> {
        let starts = self.lengths.keys().map_while(|&len| name.get(..len));
        starts.filter_map(|start| self.values.get_key_value(start))
    }
}
