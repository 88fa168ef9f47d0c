//! Buffers that are filled and emptied over and over.

/// A buffer that grew past this is cut back once it is empty.
pub const KEPT_BYTES: usize = 4 << 20;

pub trait Scratch {
    /// Empties the buffer, and keeps its memory unless that is over [`KEPT_BYTES`].
    fn reuse(&mut self);
}

impl<T> Scratch for Vec<T> {
    #[inline]
    fn reuse(&mut self) {
        self.clear();
        self.shrink_to(KEPT_BYTES / size_of::<T>());
    }
}
