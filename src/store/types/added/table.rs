//! The list of added types, which is installed once and never changes.

use std::sync::OnceLock;

use super::AddedType;

static TYPES: OnceLock<Vec<&'static AddedType>> = OnceLock::new();

/// Calling it again does nothing.
pub fn install(types: impl Iterator<Item = &'static AddedType>) {
    let types = TYPES.get_or_init(|| types.collect());
    assert!(types.len() <= u32::BITS as usize, "widen `TypeSet`");
    let compressible = types.iter().filter(|it| it.read_flat.is_some());
    assert!(
        compressible.count() <= 1,
        "have `Form::Added` name its type"
    );
}

pub fn installed() -> &'static [&'static AddedType] {
    #[cfg(test)]
    crate::commands::install();
    TYPES.get().expect("the types are installed at the start")
}

/// The type of any added value that has been compressed.
pub fn compressible() -> &'static AddedType {
    let found = installed().iter().find(|it| it.read_flat.is_some());
    found.expect("a value of it has been compressed")
}

/// A set of added types, with one bit for each place in the list.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct TypeSet(u32);

impl TypeSet {
    pub const EMPTY: Self = Self(0);
    pub const ALL: Self = Self(u32::MAX);

    pub fn of(added_type: &AddedType) -> Self {
        let mut types = installed().iter();
        let place = types.position(|known| known.rdb_name == added_type.rdb_name);
        Self(1 << place.expect("the type is listed by its extension"))
    }

    pub fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn iter(self) -> impl Iterator<Item = &'static AddedType> {
        let places = (0..u32::BITS as usize).filter(move |place| self.0 >> place & 1 == 1);
        places.filter_map(|place| installed().get(place).copied())
    }
}
