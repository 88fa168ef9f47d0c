//! Some neighbouring elements of an array, in the order of their indexes. A hole between them takes no room.

use std::ops::Range;
use std::sync::Arc;

use crate::store::types::Limits;
use crate::store::types::packed::{Outline, Packed, Strings, allocation_size};

/// A slice holds one element for each this many bytes of `array-slice-size`, however short they are.
const BYTES_PER_ELEMENT: usize = 32;
/// A slice's `Arc`, and its share of the map that lists it.
const OVERHEAD: usize = size_of::<Slice>() + 48;

#[derive(Clone, Default)]
pub(super) struct Slice {
    indexes: Indexes,
    values: Packed,
    outline: Outline,
}

#[derive(Clone)]
enum Indexes {
    /// The indexes count up from this one.
    Run(u64),
    /// There is a hole somewhere between the first and the last.
    Listed(Box<[u64]>),
}

impl Default for Indexes {
    fn default() -> Self {
        Self::Run(0)
    }
}

impl From<Vec<u64>> for Indexes {
    fn from(indexes: Vec<u64>) -> Self {
        match indexes[..] {
            [first, .., last] if last - first >= indexes.len() as u64 => {
                Self::Listed(indexes.into())
            }
            _ => Self::Run(indexes.first().copied().unwrap_or(0)),
        }
    }
}

impl Slice {
    fn new(indexes: Indexes, values: Packed) -> Self {
        Self {
            indexes,
            outline: values.outline(),
            values,
        }
    }

    #[inline]
    pub fn prefetch(&self, index: u64) {
        if let Indexes::Run(first) = self.indexes {
            (self.values).prefetch_string(self.outline, index.saturating_sub(first));
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.values.len()
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    pub fn has_holes(&self) -> bool {
        matches!(self.indexes, Indexes::Listed(_))
    }

    #[inline]
    pub fn heap_bytes(&self) -> usize {
        let listed = match &self.indexes {
            Indexes::Run(_) => 0,
            Indexes::Listed(indexes) => allocation_size(size_of_val(&**indexes)),
        };
        OVERHEAD + listed + self.values.heap_bytes()
    }

    /// How much of `array-slice-size` the slice would use with some more elements and bytes.
    #[inline]
    fn load_with(&self, elements: usize, bytes: usize) -> usize {
        let elements = self.len() + elements;
        let data = self.values.iter().arrays().1.len() + bytes;
        // The packed form has a header, and may frame a value.
        (data + elements + 16).max(elements * BYTES_PER_ELEMENT)
    }

    pub fn load(&self) -> usize {
        self.load_with(0, 0)
    }

    /// The index of the element at a place in the slice.
    #[inline(always)]
    pub fn index(&self, place: usize) -> u64 {
        match &self.indexes {
            Indexes::Run(first) => first + place as u64,
            Indexes::Listed(indexes) => indexes[place],
        }
    }

    /// The place of the element with this index, or else the place that it would get.
    #[inline]
    pub fn find(&self, index: u64) -> Result<usize, usize> {
        match &self.indexes {
            Indexes::Run(first) => match index.checked_sub(*first) {
                Some(place) if place < self.len() as u64 => Ok(place as usize),
                Some(_) => Err(self.len()),
                None => Err(0),
            },
            Indexes::Listed(indexes) => indexes.binary_search(&index),
        }
    }

    /// The places of the elements whose indexes are in a range.
    #[inline]
    pub fn places(&self, range: Range<u64>) -> Range<usize> {
        let place = |index| self.find(index).unwrap_or_else(|place| place);
        place(range.start)..place(range.end)
    }

    #[inline]
    pub fn get(&self, index: u64) -> Option<&[u8]> {
        self.prefetch(index);
        self.values.get(self.find(index).ok()?)
    }

    /// The values in a range, with the narrowest range that has them all.
    #[inline]
    pub fn part(&self, range: Range<u64>) -> Option<(Range<u64>, Strings<'_>)> {
        let places = Some(self.places(range)).filter(|it| !it.is_empty())?;
        let indexes = self.index(places.start)..self.index(places.end - 1) + 1;
        Some((indexes, self.values.range(places)))
    }

    #[inline]
    pub fn elements(&self, range: Range<u64>) -> impl DoubleEndedIterator<Item = (u64, &[u8])> {
        let places = self.places(range);
        let values = self.values.range(places.clone());
        places.map(|place| self.index(place)).zip(values)
    }

    /// Stores an element, and says whether its index was free. Gives `None` if the slice has no room for it.
    #[inline]
    pub fn try_set(
        shared: &mut Arc<Self>,
        index: u64,
        value: &[u8],
        limits: &Limits,
    ) -> Option<bool> {
        let fits = |elements, bytes| shared.load_with(elements, bytes) <= limits.array_slice_size;
        let found = shared.find(index);
        match found {
            Err(place) if shared.is_empty() || fits(1, value.len()) => {
                Arc::make_mut(shared).insert(place, index, value);
            }
            Err(_) => return None,
            // A lone value may be huge, so it must not be copied if a snapshot shares it.
            Ok(_) if shared.len() == 1 && !fits(0, value.len()) => {
                let values = Packed::from_strings([value].into_iter());
                *shared = Arc::new(Self::new(Indexes::Run(index), values));
            }
            Ok(place) => {
                let growth = value.len().saturating_sub(shared.values.get(place)?.len());
                if growth > 0 && !fits(0, growth) {
                    return None;
                }
                Arc::make_mut(shared).values.replace(place, value);
            }
        }
        Some(found.is_err())
    }

    fn insert(&mut self, place: usize, index: u64, value: &[u8]) {
        let len = self.len() as u64;
        match &mut self.indexes {
            Indexes::Run(first) if len == 0 || index + 1 == *first => *first = index,
            Indexes::Run(first) if index == *first + len => {}
            // The last hole is filled.
            Indexes::Listed(indexes)
                if (1..indexes.len()).contains(&place)
                    && indexes[indexes.len() - 1] - indexes[0] == len =>
            {
                self.indexes = Indexes::Run(indexes[0]);
            }
            _ => {
                let mut indexes = self.take_indexes();
                indexes.reserve_exact(1);
                indexes.insert(place, index);
                self.indexes = indexes.into();
            }
        }
        self.values.insert(place, &[value]);
        self.outline = self.values.outline();
    }

    pub fn remove(&mut self, places: Range<usize>) {
        let len = self.len();
        match &mut self.indexes {
            Indexes::Run(first) if places.start == 0 => *first += places.len() as u64,
            Indexes::Run(_) if places.end == len => {}
            &mut Indexes::Run(first) => {
                let kept = (0..places.start).chain(places.end..len);
                self.indexes = Vec::from_iter(kept.map(|place| first + place as u64)).into();
            }
            _ => {
                let mut indexes = self.take_indexes();
                indexes.drain(places.clone());
                self.indexes = indexes.into();
            }
        }
        self.values.remove(places);
        self.outline = self.values.outline();
    }

    /// Moves the elements from a place on into a new slice.
    pub fn split_off(&mut self, place: usize) -> Self {
        let places = place..self.len();
        let indexes = Vec::from_iter(places.clone().map(|place| self.index(place)));
        let upper = Self::new(indexes.into(), self.values.range(places.clone()).into());
        self.remove(places);
        self.values.shrink();
        upper
    }

    /// A slice with the elements of this one and then those of a later one.
    pub fn followed_by(&self, upper: &Self) -> Self {
        Self::new(
            Vec::from_iter(self.all_indexes().chain(upper.all_indexes())).into(),
            Packed::from_strings(self.values.iter().chain(upper.values.iter())),
        )
    }

    fn all_indexes(&self) -> impl Iterator<Item = u64> {
        (0..self.len()).map(|place| self.index(place))
    }

    fn take_indexes(&mut self) -> Vec<u64> {
        match std::mem::take(&mut self.indexes) {
            Indexes::Run(first) => (first..first + self.len() as u64).collect(),
            Indexes::Listed(indexes) => indexes.into(),
        }
    }
}
