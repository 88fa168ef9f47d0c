//! The collections that a key can hold: packed when small, in shared chunks when large.

pub mod added;
pub mod array;
pub mod bitmap;
pub mod geo;
pub mod hash;
pub mod hyperloglog;
pub mod limits;
pub mod list;
pub mod member_table;
pub mod packed;
pub mod set;
pub mod sorted_set;
pub mod stream;

pub use self::limits::Limits;

/// What the keyspace needs from every collection.
///
/// A clone copies only the spine of a large collection; the first write to a shared chunk copies
/// that chunk.
pub trait Collection: Clone + Default + Send + Sync {
    /// The number of elements, fields, members or entries.
    fn len(&self) -> usize;

    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Bytes held on the heap, in constant time.
    fn heap_bytes(&self) -> usize;

    /// Starts loading the allocation that any operation reads first.
    fn prefetch(&self);

    /// The name that OBJECT ENCODING reports.
    fn encoding(&self) -> &'static str;

    /// Frees about `chunks` allocations of a collection that is being thrown away, and says whether
    /// what remains is cheap to drop. Afterwards only `shed` and `drop` may be called.
    fn shed(&mut self, chunks: usize) -> bool;
}
