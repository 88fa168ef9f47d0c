//! What a server must support to load some values, which decides a file's version and which replicas may get it.

use super::Version;
use super::layout::Layout;
use crate::store::compression::Form;
use crate::store::keyspace::{Compressed, Value};
use crate::store::types::added::{AddedType, TypeSet, compressible};

/// What it takes to read the values that have been written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Needs {
    /// The lowest RDB version that has all their layouts, from [`Version::BASE`] up.
    pub version: Version,
    pub added_types: TypeSet,
    /// Tells which of the two things that came with [`Version::RELEASES`] is there.
    pub has_arrays: bool,
}

impl Needs {
    pub const NOTHING: Self = Self {
        version: Version::BASE,
        added_types: TypeSet::EMPTY,
        has_arrays: false,
    };

    pub(super) fn of(value: Value, layout: Layout) -> Self {
        Self {
            version: match layout {
                Layout::ValkeyExpiringHash => Version::BASE,
                _ => layout.version(),
            },
            added_types: match value {
                Value::Added(added) => TypeSet::of(added.added_type()),
                _ => TypeSet::EMPTY,
            },
            has_arrays: layout == Layout::Array,
        }
    }

    /// Any version can hold a value that can be compressed.
    pub fn of_compressed(value: Compressed) -> Self {
        Self {
            added_types: match value.form() {
                Form::Added => TypeSet::of(compressible()),
                _ => TypeSet::EMPTY,
            },
            ..Self::NOTHING
        }
    }

    pub fn covers(self, other: Self) -> bool {
        self.and(other) == self
    }

    pub fn and(self, other: Self) -> Self {
        Self {
            version: self.version.max(other.version),
            added_types: self.added_types.union(other.added_types),
            has_arrays: self.has_arrays || other.has_arrays,
        }
    }

    /// The first added type that a Redis or Valkey could not load, given the modules that it has.
    pub fn type_beyond(self, has_module: impl Fn(&[u8]) -> bool) -> Option<&'static AddedType> {
        let mut types = self.added_types.iter();
        types.find(|it| {
            !it.replica_module
                .is_some_and(|name| has_module(name.as_bytes()))
        })
    }
}
