//! Tells a poster whether the function libraries that it has looked at are still those that its turn will find.
//!
//! A poster gives a function only the shards of its keys if the library's proof allows that. But an earlier turn may
//! replace the library before the function runs. So every turn that may do that is counted, once before it is posted
//! and once after it has ended.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use crate::primitives::sync::{ReadGuard, RwLock, read, write};

#[derive(Default)]
pub struct LibraryChanges {
    begun: RwLock<u64>,
    ended: Arc<AtomicU64>,
}

/// A change that has yet to end. It ends when this is dropped.
pub struct LibraryChange(Arc<AtomicU64>);

impl LibraryChanges {
    pub fn begin(&self) -> LibraryChange {
        *write(&self.begun) += 1;
        LibraryChange(Arc::clone(&self.ended))
    }

    #[inline]
    pub fn ended(&self) -> u64 {
        self.ended.load(Acquire)
    }

    /// If no more than `ended` changes have begun, keeps any other from beginning until the result is dropped.
    #[inline]
    pub fn hold_at(&self, ended: u64) -> Option<ReadGuard<'_, u64>> {
        Some(read(&self.begun)).filter(|begun| **begun == ended)
    }
}

impl Drop for LibraryChange {
    fn drop(&mut self) {
        self.0.fetch_add(1, Release);
    }
}
