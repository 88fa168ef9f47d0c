//! The one form that every type outside Redis's core shares: a boxed [`AddedValue`].
//!
//! The types themselves are in `commands/extensions`, which installs their descriptions here when the
//! program starts. Nothing in the lower layers knows one added type from another.

mod fields;
mod table;

use std::any::Any;
use std::ops::{Deref, DerefMut, RangeInclusive};

pub use self::fields::{Corrupt, FieldReader, FieldWriter};
pub use self::table::{TypeSet, compressible, install, installed};
use crate::primitives::prefetch::prefetch_start;

/// Rebuilds a value from the fields that were saved under a version of its format. The fields are not
/// trusted, so a loader checks everything that the type relies on.
pub type Loader = fn(&mut dyn FieldReader<'_>, u16) -> Result<Added, Corrupt>;

/// What the rest of the server needs to know about an added type.
pub struct AddedType {
    /// The name that TYPE, SCAN and `shardine check-rdb` use.
    pub name: &'static str,
    /// What log messages call several such values.
    pub plural: &'static str,
    /// The module type's name in RDB files, made of letters, digits, `-` and `_`.
    pub rdb_name: &'static [u8; 9],
    /// The versions of the format that `load` reads, up to 1023.
    pub rdb_versions: RangeInclusive<u16>,
    pub load: Loader,
    /// The module that lets a Redis or Valkey replica load the format, by its name in
    /// `repl-assume-modules`. With `None`, only shardine can load it.
    pub replica_module: Option<&'static str>,
    /// Whether `allkeys-adaptive` never evicts such a key unless it has a deadline.
    pub is_spared: bool,
    /// Rebuilds a value from [`AddedValue::write_flat`]. Only a type that has this is compressed.
    pub read_flat: Option<fn(&[u8]) -> Added>,
    #[cfg(feature = "samples")]
    pub sample: Option<Sample>,
}

/// Lets the tests of RDB files and the fuzzers include a type.
#[cfg(feature = "samples")]
#[derive(Clone, Copy)]
pub struct Sample {
    /// Builds a value from random words.
    pub make: fn(&[Vec<u8>]) -> Added,
    /// Lists everything that saving and loading must preserve.
    pub describe: fn(&Added) -> Vec<String>,
    /// Changes a value that was loaded from damaged bytes, and panics if it misbehaves.
    pub exercise: fn(&mut Added),
}

/// A value of an added type. The type must also be `Clone`, which snapshots, COPY and compaction use. A
/// clone is made in one step, so a large value should keep its data in chunks behind `Arc`.
pub trait AddedValue: CloneBoxed + Any + Send + Sync {
    fn added_type(&self) -> &'static AddedType;

    /// The bytes that the value takes, including its own `size_of`, in constant time.
    fn heap_bytes(&self) -> usize;

    /// The version of the format that [`Self::save`] writes. By default it is the last that can be read.
    fn rdb_version(&self) -> u16 {
        *self.added_type().rdb_versions.end()
    }

    /// Writes the fields that [`AddedType::load`] reads, for RDB files and DUMP.
    fn save(&self, out: &mut dyn FieldWriter);

    /// Writes the value for [`AddedType::read_flat`], in no more bytes than it takes. They never leave the process.
    fn write_flat(&self, _out: &mut Vec<u8>) {}

    /// Frees about `chunks` allocations of a deleted value, and says whether the rest is cheap to drop.
    /// Afterwards only `shed` and `drop` are called.
    fn shed(&mut self, chunks: usize) -> bool;

    /// Whether nothing is left, so that the key must be deleted. By default a key stays.
    fn is_empty(&self) -> bool {
        false
    }

    /// The name that OBJECT ENCODING reports. Redis says `raw` for the value of any module.
    fn encoding(&self) -> &'static str {
        "raw"
    }

    /// The histogram of INFO keysizes that counts the value, and its size there. Redis counts no
    /// module's values.
    fn key_size(&self) -> Option<(&'static str, usize)> {
        None
    }
}

/// `Clone` for a trait object. Every [`AddedValue`] that is `Clone` has it.
pub trait CloneBoxed {
    fn clone_boxed(&self) -> Added;
}

impl<T: AddedValue + Clone> CloneBoxed for T {
    fn clone_boxed(&self) -> Added {
        Added::new(self.clone())
    }
}

/// An owned value of any added type.
pub struct Added(Box<dyn AddedValue>);

impl Added {
    pub fn new(value: impl AddedValue) -> Self {
        Self(Box::new(value))
    }

    #[inline]
    pub fn downcast<T: AddedValue>(&self) -> Option<&T> {
        (&*self.0 as &dyn Any).downcast_ref()
    }

    #[inline]
    pub fn downcast_mut<T: AddedValue>(&mut self) -> Option<&mut T> {
        (&mut *self.0 as &mut dyn Any).downcast_mut()
    }

    #[inline]
    pub fn prefetch(&self) {
        prefetch_start(&*self.0);
    }
}

impl Clone for Added {
    fn clone(&self) -> Self {
        self.0.clone_boxed()
    }
}

impl Deref for Added {
    type Target = dyn AddedValue;

    #[inline]
    fn deref(&self) -> &Self::Target {
        &*self.0
    }
}

impl DerefMut for Added {
    #[inline]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut *self.0
    }
}
