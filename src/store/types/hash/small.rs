//! A packed hash. If its first fields are those of a [`Shape`], it holds only their values, and the shape holds
//! the names. Any further fields follow as pairs.

use std::sync::Arc;

use super::shapes::Shape;
use crate::store::types::packed::{Packed, Pairs, Strings};

#[derive(Clone, Default)]
pub(super) struct Small {
    pub strings: Packed,
    pub shape: Option<Arc<Shape>>,
}

impl Small {
    pub fn of_pairs(pairs: Packed) -> Self {
        Self {
            strings: pairs,
            shape: None,
        }
    }

    #[inline]
    pub fn shared_names(&self) -> Strings<'_> {
        (self.shape.as_ref()).map_or_else(Strings::default, |shape| shape.names.iter())
    }

    #[inline]
    pub fn len(&self) -> usize {
        (self.strings.len() + self.shared_names().len()) / 2
    }

    /// A field's value, and that value's index among the strings.
    #[inline]
    pub fn find(&self, field: &[u8]) -> Option<(usize, &[u8])> {
        let mut pairs = self.strings.iter();
        let mut shared = 0;
        if let Some(shape) = &self.shape {
            if let Some(index) = shape.names.find(field) {
                return Some((index, pairs.nth(index)?));
            }
            shared = shape.names.len();
            pairs = pairs.split_at(shared).1;
        }
        let (pair, mut later) = pairs.search::<2>(field)?;
        Some((shared + 2 * pair + 1, later.next()?))
    }

    #[inline]
    pub fn iter(&self) -> Fields<'_> {
        let names = self.shared_names();
        Fields {
            names,
            strings: self.strings.iter(),
        }
    }

    /// The fields that have their own names.
    #[inline]
    pub fn own_pairs(&self) -> Pairs<'_> {
        let strings = self.strings.iter();
        strings.split_at(self.shared_names().len()).1.pairs()
    }

    pub fn remove(&mut self, field: &[u8]) -> bool {
        let Some((mut value, _)) = self.find(field) else {
            return false;
        };
        if value < self.shared_names().len() {
            *self = Self::of_pairs(self.to_pairs());
            value = 2 * value + 1;
        }
        self.strings.remove(value - 1..value + 1);
        true
    }

    /// All the fields and their values in turn.
    pub fn to_pairs(&self) -> Packed {
        match self.shape {
            Some(_) => Packed::from_strings(self.iter().flat_map(|(name, value)| [name, value])),
            None => self.strings.clone(),
        }
    }
}

/// The fields of a packed hash, with their values.
#[derive(Clone)]
pub struct Fields<'a> {
    names: Strings<'a>,
    strings: Strings<'a>,
}

impl<'a> Iterator for Fields<'a> {
    type Item = (&'a [u8], &'a [u8]);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let name = self.names.next().or_else(|| self.strings.next())?;
        Some((name, self.strings.next()?))
    }

    #[inline]
    fn nth(&mut self, index: usize) -> Option<Self::Item> {
        let shared = index.min(self.names.len());
        let skipped = shared + 2 * (index - shared);
        self.names = self.names.split_at(shared).1;
        self.strings = self.strings.split_at(skipped.min(self.strings.len())).1;
        self.next()
    }
}
