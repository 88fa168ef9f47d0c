//! A Bloom filter that grows by adding layers, whose error rates sum to less than the filter's.

use std::num::NonZeroU16;

use super::layer::{Item, Layer};
use super::shape::Shape;
use crate::commands::extensions::bloom::Refusal;
use crate::commands::extensions::sketch::MAX_BYTES;

/// A lookup of a missing item reads every layer.
pub const MAX_LAYERS: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Design {
    /// The rate of false positives, between 0 and 1.
    pub error_rate: f64,
    /// How many items the first layer holds, which is at least 1.
    pub capacity: u64,
    /// How many times larger each layer is than the last. With `None`, the filter never grows.
    pub expansion: Option<NonZeroU16>,
}

impl Design {
    pub fn is_error_rate(rate: f64) -> bool {
        rate > 0.0 && rate < 1.0
    }

    /// The shape of the layer that follows `number` others, which take `bytes` in all.
    fn shape(self, number: usize, bytes: usize) -> Result<Shape, Refusal> {
        let shape = match self.expansion {
            None if number > 0 => return Err(Refusal::Full),
            None => Shape::new(self.capacity, self.error_rate),
            Some(expansion) => {
                let growth = u64::from(expansion.get()).saturating_pow(number as u32);
                // 1/2 + 1/6 + 1/12 + ... is 1, and falls slowly enough that late layers stay cheap.
                let share = ((number + 1) * (number + 2)) as f64;
                Shape::new(
                    self.capacity.saturating_mul(growth),
                    self.error_rate / share,
                )
            }
        };
        let fits = has_place_for(shape, number, bytes);
        fits.then_some(shape).ok_or(Refusal::TooLarge)
    }

    /// The bytes of the further layers that so many items would need, as far as those can be made.
    fn growth(self, mut layers: usize, bytes: usize, mut items: u64) -> usize {
        let mut growth = 0;
        while items > 0
            && let Ok(shape) = self.shape(layers, bytes + growth)
        {
            items = items.saturating_sub(shape.capacity);
            growth += Layer::heap_bytes(shape);
            layers += 1;
        }
        growth
    }
}

fn has_place_for(shape: Shape, layers: usize, bytes: usize) -> bool {
    layers < MAX_LAYERS && Layer::heap_bytes(shape) <= MAX_BYTES - bytes
}

#[derive(Clone)]
pub struct Blocked {
    design: Design,
    layers: Vec<Layer>,
    layer_bytes: usize,
}

impl Blocked {
    pub fn new(design: Design) -> Result<Self, Refusal> {
        let mut filter = Self::without_layers(design);
        filter.grow().map(|()| filter)
    }

    /// Only for loading, which must then add at least one layer.
    pub fn without_layers(design: Design) -> Self {
        Self {
            design,
            layers: Vec::with_capacity(1),
            layer_bytes: 0,
        }
    }

    /// Whether a layer that a file describes can come next.
    pub fn can_take(&self, shape: Shape, items: u64) -> bool {
        shape.is_possible()
            && items <= shape.capacity
            && has_place_for(shape, self.layers.len(), self.layer_bytes)
    }

    /// Adds a layer that [`Self::can_take`] has accepted. `next` gives each chunk's bytes, and is told how many there must be.
    pub fn read_layer<B: AsRef<[u8]>, E>(
        &mut self,
        shape: Shape,
        items: u64,
        next: impl FnMut(usize) -> Result<B, E>,
    ) -> Result<(), E> {
        let mut layer = Layer::read(shape, self.layers.len(), next)?;
        layer.items = items;
        self.push(layer);
        Ok(())
    }

    pub fn design(&self) -> Design {
        self.design
    }

    pub fn layers(&self) -> &[Layer] {
        &self.layers
    }

    pub fn layer_bytes(&self) -> usize {
        self.layer_bytes
    }

    /// How many of the added items were judged to be new.
    pub fn item_count(&self) -> usize {
        self.layers().iter().map(Layer::items).sum::<u64>() as usize
    }

    pub fn capacity(&self) -> u64 {
        self.layers()
            .iter()
            .map(|layer| layer.shape().capacity)
            .sum()
    }

    /// The most that adding so many items can allocate.
    #[inline]
    pub fn growth_for(&self, items: usize) -> usize {
        match (items as u64).saturating_sub(self.free_capacity()) {
            0 => 0,
            more => self
                .design
                .growth(self.layers.len(), self.layer_bytes, more),
        }
    }

    #[inline]
    pub fn contains(&self, item: Item) -> bool {
        // The last layers are the largest.
        self.layers().iter().rev().any(|layer| layer.contains(item))
    }

    /// Says whether the item is new. A refusal changes nothing.
    #[inline]
    pub fn insert(&mut self, item: Item) -> Result<bool, Refusal> {
        if self.contains(item) {
            return Ok(false);
        }
        if self.free_capacity() == 0 {
            self.grow()?;
        }
        let last = self.layers.last_mut().expect("a filter has a layer");
        last.insert(item);
        Ok(true)
    }

    /// Frees some chunks of the last layer, and says whether no layer is left.
    pub fn free_chunks(&mut self, chunks: usize) -> bool {
        self.layers.pop_if(|layer| layer.shed(chunks));
        self.layers.is_empty()
    }

    fn free_capacity(&self) -> u64 {
        self.layers().last().map_or(0, Layer::free_capacity)
    }

    fn grow(&mut self) -> Result<(), Refusal> {
        let number = self.layers.len();
        let shape = self.design.shape(number, self.layer_bytes)?;
        self.push(Layer::new(shape, number));
        Ok(())
    }

    fn push(&mut self, layer: Layer) {
        self.layer_bytes += Layer::heap_bytes(layer.shape());
        self.layers.push(layer);
    }
}
