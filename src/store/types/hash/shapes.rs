//! Lists of field names that many hashes have in common. Most hashes in a cache are objects of a few shapes, and
//! their names would otherwise take as much memory as their values.
//!
//! A shape never changes, so a hash may take its shape along to another shard or to a snapshot's thread.

use std::sync::Arc;

use hashbrown::HashTable;

use super::{Hash, Repr};
use crate::store::types::member_table::{ARC_HEADER, hash_of};
use crate::store::types::packed::Packed;

/// Hashes with more fields are seldom objects.
const MOST_FIELDS: usize = 128;
const MOST_SHAPES: usize = 4096;
/// A list of names becomes a shape once it has been seen under about this many keys.
const SIGHTINGS: u8 = 4;
/// How many names at each end of a list give a first idea of whether it is common.
const END_NAMES: usize = 2;
/// A list is watched in any of the places of one set.
const SETS: usize = 32;
const PLACES: usize = 4;

pub(super) struct Shape {
    pub names: Packed,
    hash: u32,
}

impl Shape {
    fn bytes(&self) -> usize {
        ARC_HEADER + size_of::<Self>() + self.names.heap_bytes()
    }
}

/// A list of names that may turn out to be common. Another list takes its place only by outnumbering it.
#[derive(Clone, Copy, Default)]
struct Candidate {
    hash: u32,
    last_key: u16,
    sightings: u8,
}

/// One database's shapes.
pub struct Shapes {
    table: HashTable<Arc<Shape>>,
    /// The first half goes by a list's ends, which is quick, and the second by all of its names.
    candidates: [[Candidate; PLACES]; 2 * SETS],
    shape_bytes: usize,
    /// Counts the hashes that were offered or removed since the unused shapes were last dropped.
    changes: usize,
}

impl Default for Shapes {
    fn default() -> Self {
        Self {
            table: HashTable::new(),
            candidates: [[Candidate::default(); _]; _],
            shape_bytes: 0,
            changes: 0,
        }
    }
}

impl Hash {
    /// Whether the hash holds names that it might share instead.
    #[inline]
    pub fn has_names_to_share(&self) -> bool {
        matches!(&self.0, Repr::Small(small) if small.strings.len() > small.shared_names().len() && small.len() <= MOST_FIELDS)
    }
}

impl Shapes {
    pub fn bytes(&self) -> usize {
        size_of::<Self>() + self.table.allocation_size() + self.shape_bytes
    }

    /// Has a hash share its names, if they are common. `key` is the hash of its key.
    pub fn share(&mut self, hash: &mut Hash, key: u64) {
        let has_names = hash.has_names_to_share();
        let (Repr::Small(small), true) = (&mut hash.0, has_names) else {
            return;
        };
        self.note_change();
        let mut own = small.own_pairs().map(|(name, _)| name);
        let known = small.shape.as_ref().map_or(0, |shape| shape.hash);
        if own.len() > 2 * END_NAMES {
            let ends = own
                .clone()
                .take(END_NAMES)
                .chain(own.clone().rev().take(END_NAMES));
            if !self.is_common(0, ends.fold(known ^ own.len() as u32, extended), key) {
                return;
            }
        }
        let exact = own.by_ref().fold(known, extended);
        let names = || small.iter().map(|(name, _)| name);
        let is_same = |shape: &Arc<Shape>| shape.hash == exact && shape.names.iter().eq(names());
        let shape = match self.table.find(spread(exact), is_same).cloned() {
            Some(shape) => shape,
            None if self.table.len() < MOST_SHAPES && self.is_common(1, exact, key) => {
                self.add(Shape {
                    names: Packed::from_strings(names()),
                    hash: exact,
                })
            }
            None => return,
        };
        let shared = small.shared_names().len();
        if small.own_pairs().len() == 1 {
            small.strings.remove(shared..shared + 1);
            small.strings.shrink();
        } else {
            small.strings = Packed::from_strings(small.iter().map(|(_, value)| value));
        }
        small.shape = Some(shape);
    }

    fn add(&mut self, shape: Shape) -> Arc<Shape> {
        let shape = Arc::new(shape);
        self.shape_bytes += shape.bytes();
        let hash = |shape: &Arc<Shape>| spread(shape.hash);
        self.table
            .insert_unique(hash(&shape), Arc::clone(&shape), hash);
        shape
    }

    /// Notes a sighting in one half of the candidates, and says whether there have been enough.
    fn is_common(&mut self, half: usize, hash: u32, key: u64) -> bool {
        let set = &mut self.candidates[half * SETS + (hash >> 16) as usize % SETS];
        let key = key as u16;
        // Among equally weak candidates the key chooses, so that two lists do not keep displacing each other.
        let weakest = || {
            let places = (0..PLACES).map(|at| (at + usize::from(key)) % PLACES);
            places.min_by_key(|&at| set[at].sightings).unwrap_or(0)
        };
        let place = set
            .iter()
            .position(|it| it.hash == hash)
            .unwrap_or_else(weakest);
        let candidate = &mut set[place];
        if candidate.hash == hash {
            let is_new_key = std::mem::replace(&mut candidate.last_key, key) != key;
            candidate.sightings = (candidate.sightings + u8::from(is_new_key)).min(2 * SIGHTINGS);
        } else if candidate.sightings > 1 {
            candidate.sightings -= 1;
        } else {
            *candidate = Candidate {
                hash,
                last_key: key,
                sightings: 1,
            };
        }
        candidate.hash == hash && candidate.sightings >= SIGHTINGS
    }

    /// Notes that some hash may have let go of its shape. Now and then this drops the shapes that none has.
    pub fn note_change(&mut self) {
        self.changes += 1;
        if self.changes > 1024 + 8 * self.table.len() {
            self.changes = 0;
            for unused in self.table.extract_if(|shape| Arc::strong_count(shape) == 1) {
                self.shape_bytes -= unused.bytes();
            }
            self.table.shrink_to_fit(|shape| spread(shape.hash));
        }
    }
}

/// The hash of a list of names, from that of the list without its last.
fn extended(hash: u32, name: &[u8]) -> u32 {
    (hash.rotate_left(7) ^ hash_of(name)).wrapping_mul(0x9e37_79b1)
}

/// The table looks at both the highest and the lowest bits.
fn spread(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}
