//! A Bloom filter in either of its layouts.

use std::num::NonZeroU16;

use super::blocked::{self, Blocked};
use super::classic::Classic;

/// What a command asks of a new filter.
#[derive(Clone, Copy)]
pub struct Design {
    /// The rate of false positives, between 0 and 1.
    pub error_rate: f64,
    /// How many items the first layer holds, which is at least 1.
    pub capacity: u64,
    /// How many times larger each layer is than the last.
    pub expansion: u16,
    /// Whether NONSCALING was given.
    pub is_fixed: bool,
}

impl Default for Design {
    fn default() -> Self {
        Self {
            error_rate: 0.01,
            capacity: 100,
            expansion: 2,
            is_fixed: false,
        }
    }
}

impl Design {
    pub fn grows(self) -> bool {
        !self.is_fixed && self.expansion > 0
    }
}

/// Why a filter takes no more items.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// The filter was created with NONSCALING.
    Full,
    TooLarge,
}

/// The figures of BF.INFO.
pub struct Summary {
    pub capacity: u64,
    pub size: usize,
    pub layers: usize,
    pub expansion: Option<u32>,
}

#[derive(Clone)]
pub enum Bloom {
    Classic(Classic),
    Blocked(Blocked),
}

impl Default for Bloom {
    fn default() -> Self {
        Self::Classic(Classic::new(Design::default()).expect("the usual filter is small"))
    }
}

impl Bloom {
    pub(super) fn blocked(design: Design) -> Result<Self, Refusal> {
        let design = blocked::Design {
            error_rate: design.error_rate,
            capacity: design.capacity,
            expansion: NonZeroU16::new(design.expansion).filter(|_| design.grows()),
        };
        Blocked::new(design).map(Self::Blocked)
    }

    #[inline]
    pub fn contains(&self, item: &[u8]) -> bool {
        match self {
            Self::Classic(filter) => filter.contains(item),
            Self::Blocked(filter) => filter.contains(blocked::Item::new(item)),
        }
    }

    /// Says whether the item is new. A refusal changes nothing.
    #[inline]
    pub fn insert(&mut self, item: &[u8]) -> Result<bool, Refusal> {
        match self {
            Self::Classic(filter) => filter.insert(item),
            Self::Blocked(filter) => filter.insert(blocked::Item::new(item)),
        }
    }

    /// The most that adding so many items can allocate.
    #[inline]
    pub fn growth_for(&self, items: usize) -> usize {
        match self {
            Self::Classic(filter) => filter.growth_for(items),
            Self::Blocked(filter) => filter.growth_for(items),
        }
    }

    /// How many of the added items were judged to be new.
    pub fn item_count(&self) -> u64 {
        match self {
            Self::Classic(filter) => filter.item_count(),
            Self::Blocked(filter) => filter.item_count() as u64,
        }
    }

    pub fn summary(&self) -> Summary {
        match self {
            Self::Classic(filter) => filter.summary(),
            Self::Blocked(filter) => Summary {
                capacity: filter.capacity(),
                size: size_of::<Self>() + filter.layer_bytes(),
                layers: filter.layers().len(),
                expansion: filter.design().expansion.map(|times| times.get().into()),
            },
        }
    }
}
