//! A vector set as its key holds it. Searches can share it with other threads.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use super::set::VectorSet;

/// A write to a set that is shared copies dozens of pages. That takes about as long as ten searches, so it costs
/// little if this many have come since the write before.
const SEARCHES_BEFORE_SHARING: u32 = 256;

#[derive(Default)]
pub struct SharedSet {
    set: Arc<VectorSet>,
    searches_since_write: AtomicU32,
}

impl SharedSet {
    pub fn new(set: VectorSet) -> Self {
        Self {
            set: Arc::new(set),
            searches_since_write: AtomicU32::new(0),
        }
    }

    /// Counts a search, and says whether writes are rare enough for it to share the set.
    pub fn count_search(&self) -> bool {
        let add = |count| (count < SEARCHES_BEFORE_SHARING).then_some(count + 1);
        (self
            .searches_since_write
            .fetch_update(Relaxed, Relaxed, add))
        .is_err()
    }

    pub fn share(&self) -> Arc<VectorSet> {
        Arc::clone(&self.set)
    }
}

/// The clone shares pages, and not the whole, so that each owner can free its part in slices.
impl Clone for SharedSet {
    fn clone(&self) -> Self {
        Self::new(VectorSet::clone(&self.set))
    }
}

impl Deref for SharedSet {
    type Target = VectorSet;

    fn deref(&self) -> &VectorSet {
        &self.set
    }
}

impl DerefMut for SharedSet {
    fn deref_mut(&mut self) -> &mut VectorSet {
        *self.searches_since_write.get_mut() = 0;
        Arc::make_mut(&mut self.set)
    }
}
