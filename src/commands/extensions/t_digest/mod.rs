//! t-digests, which estimate quantiles: the data structure, its form in RDB files and the TDIGEST commands.

mod commands;
mod digest;
mod estimates;
mod queries;
mod rdb;

use std::sync::{Arc, Mutex, MutexGuard};

use self::digest::Digest;
use super::Extension;
use super::sketch::MODULE;
use crate::resp::Error;
use crate::store::types::added::{AddedType, AddedValue, FieldWriter};

pub const EXTENSION: Extension = Extension {
    group: "tdigest",
    category: "tdigest",
    tables: &[commands::COMMANDS, queries::COMMANDS],
    types: &[&TYPE],
    module: Some(MODULE),
};

const TYPE: AddedType = AddedType {
    name: "TDIS-TYPE",
    plural: "t-digests",
    rdb_name: b"TDIS-TYPE",
    rdb_versions: 0..=0,
    load: rdb::load,
    replica_module: Some(MODULE.name),
    // No command that adds values creates the key, so after an eviction all of them would fail.
    is_spared: true,
    read_flat: None,
    #[cfg(feature = "samples")]
    sample: Some(rdb::SAMPLE),
};

const NO_KEY: Error = Error::new("ERR T-Digest: key does not exist");

/// The value of a key. As in RedisBloom, a read merges the values that have been added since the last one, so the
/// digest is behind a lock. Nobody ever waits for it, since a snapshot has its own clone.
#[derive(Default)]
struct TDigest {
    digest: Mutex<Arc<Digest>>,
    /// The size after the last write. A read never makes the digest larger, and must not change what is accounted.
    digest_bytes: usize,
}

impl TDigest {
    fn new(digest: Digest) -> Self {
        Self {
            digest_bytes: digest.heap_bytes(),
            digest: Mutex::new(Arc::new(digest)),
        }
    }

    /// The digest as it is, perhaps with values that are not merged.
    #[inline]
    fn current(&self) -> MutexGuard<'_, Arc<Digest>> {
        self.digest.lock().expect("a panic ends the process")
    }

    #[inline]
    fn merged(&self) -> MutexGuard<'_, Arc<Digest>> {
        let mut digest = self.current();
        merge_shared(&mut digest);
        digest
    }

    #[inline]
    fn change(&mut self, change: impl FnOnce(&mut Digest)) {
        let digest = Arc::make_mut(self.digest.get_mut().expect("a panic ends the process"));
        change(digest);
        self.digest_bytes = digest.heap_bytes();
    }
}

/// Merges a digest's new values, and copies it first only if there are some and a snapshot shares it.
#[inline]
fn merge_shared(digest: &mut Arc<Digest>) {
    if digest.unmerged() > 0 {
        Arc::make_mut(digest).merge();
    }
}

impl Clone for TDigest {
    fn clone(&self) -> Self {
        Self {
            digest: Mutex::new(Arc::clone(&self.current())),
            digest_bytes: self.digest_bytes,
        }
    }
}

impl AddedValue for TDigest {
    fn added_type(&self) -> &'static AddedType {
        &TYPE
    }

    fn heap_bytes(&self) -> usize {
        size_of::<Self>() + self.digest_bytes
    }

    fn save(&self, out: &mut dyn FieldWriter) {
        let digest = Arc::clone(&self.merged());
        rdb::save(&digest, out);
    }

    /// All the centroids are in one allocation.
    fn shed(&mut self, _chunks: usize) -> bool {
        true
    }
}
