//! RedisBloom's layout, which every new filter has: a chain of classic Bloom filters, each with half the error rate
//! of the last.

pub mod dump;
mod layer;
pub mod rdb;

use self::layer::{Hashes, Layer, Shape};
use super::{Design, Refusal, Summary};
use crate::commands::extensions::sketch::{ChunkedBytes, MAX_BYTES};

/// A higher error rate is lowered to this.
const MAX_ERROR_RATE: f64 = 0.25;
/// After this many halvings no error rate is left, so no filter can have grown further.
const MAX_LAYERS: u64 = 1074;

bitflags::bitflags! {
    /// The values are part of the format. Only filters from early versions of RedisBloom lack the first two.
    #[derive(Clone, Copy)]
    struct Options: u32 {
        /// A layer's size is not rounded up to a power of two.
        const EXACT_SIZE = 1;
        const WIDE_HASH = 4;
        const FIXED = 8;
    }
}

/// How a filter hashes and grows.
#[derive(Clone, Copy)]
struct Rules {
    options: Options,
    expansion: u32,
}

impl Rules {
    /// A design's rules, and the shape of its first layer.
    fn of(design: Design) -> Option<(Self, Shape)> {
        let mut options = Options::EXACT_SIZE | Options::WIDE_HASH;
        options.set(Options::FIXED, !design.grows());
        let share = if design.grows() { 0.5 } else { 1.0 };
        let shape = Shape::exact(
            design.capacity,
            design.error_rate.min(MAX_ERROR_RATE) * share,
        )?;
        let expansion = design.expansion.into();
        (shape.heap_bytes() <= MAX_BYTES).then_some((Self { options, expansion }, shape))
    }

    /// Checks what a file or a dump says.
    fn read(options: u64, expansion: u64) -> Option<Self> {
        Some(Self {
            options: Options::from_bits(options.try_into().ok()?)?,
            expansion: expansion.try_into().ok()?,
        })
    }

    /// The shape of the layer after `last`, in a filter whose layers take `bytes`.
    fn next_shape(self, last: Shape, bytes: usize) -> Result<Shape, Refusal> {
        if self.options.contains(Options::FIXED) {
            return Err(Refusal::Full);
        }
        let capacity = last.capacity.saturating_mul(self.expansion.into());
        let shape = match self.options.contains(Options::EXACT_SIZE) {
            true => Shape::exact(capacity, last.error_rate / 2.0),
            false => Shape::rounded(capacity, last.error_rate / 2.0),
        };
        let fits = |shape: &Shape| shape.heap_bytes() <= MAX_BYTES.saturating_sub(bytes);
        shape.filter(fits).ok_or(Refusal::TooLarge)
    }

    /// The bytes of the layers after `last` that so many further items would need, as far as those can be made.
    fn growth(self, mut last: Shape, bytes: usize, mut items: u64) -> usize {
        let mut growth = 0;
        while items > 0
            && let Ok(shape) = self.next_shape(last, bytes + growth)
        {
            items = items.saturating_sub(shape.capacity);
            growth += shape.heap_bytes();
            last = shape;
        }
        growth
    }
}

#[derive(Clone)]
pub struct Classic {
    rules: Rules,
    layers: Vec<Layer>,
    layer_bytes: usize,
}

impl Classic {
    /// Fails if the filter would be too large.
    pub fn new(design: Design) -> Option<Self> {
        let (rules, shape) = Rules::of(design)?;
        let mut filter = Self::without_layers(rules);
        filter.push(shape, 0, ChunkedBytes::zeroed(shape.bytes));
        Some(filter)
    }

    /// What a new filter would hold on the heap after so many new items.
    pub fn bytes_for(design: Design, items: usize) -> Option<usize> {
        let (rules, shape) = Rules::of(design)?;
        let further = (items as u64).saturating_sub(shape.capacity);
        Some(shape.heap_bytes() + rules.growth(shape, shape.heap_bytes(), further))
    }

    /// The caller must add at least one layer.
    fn without_layers(rules: Rules) -> Self {
        Self {
            rules,
            layers: Vec::with_capacity(1),
            layer_bytes: 0,
        }
    }

    fn push(&mut self, shape: Shape, items: u64, bits: ChunkedBytes) {
        self.layer_bytes += shape.heap_bytes();
        self.layers.push(Layer::new(shape, items, bits));
    }

    #[inline]
    fn last(&self) -> &Layer {
        self.layers.last().expect("a filter has a layer")
    }

    pub fn layer_bytes(&self) -> usize {
        self.layer_bytes
    }

    pub fn item_count(&self) -> u64 {
        (self.layers.iter()).fold(0, |sum, layer| sum.wrapping_add(layer.items))
    }

    pub fn summary(&self) -> Summary {
        let shapes = self.layers.iter().map(|layer| layer.shape);
        Summary {
            capacity: (shapes.clone()).fold(0, |sum, shape| sum.wrapping_add(shape.capacity)),
            // This is what RedisBloom would report. MEMORY USAGE has the size here.
            size: 32 + shapes.map(|shape| 64 + shape.bytes).sum::<usize>(),
            layers: self.layers.len(),
            expansion: (!self.rules.options.contains(Options::FIXED))
                .then_some(self.rules.expansion),
        }
    }

    #[inline]
    pub fn growth_for(&self, items: usize) -> usize {
        match (items as u64).saturating_sub(self.last().free_capacity()) {
            0 => 0,
            further => self
                .rules
                .growth(self.last().shape, self.layer_bytes, further),
        }
    }

    #[inline(always)]
    fn hash(&self, item: &[u8]) -> Hashes {
        match self.rules.options.contains(Options::WIDE_HASH) {
            true => Hashes::wide(item),
            false => Hashes::narrow(item),
        }
    }

    #[inline(always)]
    fn has(&self, hashes: Hashes) -> bool {
        // The last layers are the largest.
        self.layers.iter().rev().any(|layer| layer.contains(hashes))
    }

    #[inline]
    pub fn contains(&self, item: &[u8]) -> bool {
        self.has(self.hash(item))
    }

    #[inline]
    pub fn insert(&mut self, item: &[u8]) -> Result<bool, Refusal> {
        let hashes = self.hash(item);
        if self.has(hashes) {
            return Ok(false);
        }
        if self.last().free_capacity() == 0 {
            if self.layers.len() as u64 >= MAX_LAYERS {
                return Err(Refusal::TooLarge);
            }
            let shape = self.rules.next_shape(self.last().shape, self.layer_bytes)?;
            self.push(shape, 0, ChunkedBytes::zeroed(shape.bytes));
        }
        self.layers
            .last_mut()
            .expect("a filter has a layer")
            .insert(hashes);
        Ok(true)
    }

    /// Frees some chunks of the last layer, and says whether no layer is left.
    pub fn free_chunks(&mut self, chunks: usize) -> bool {
        self.layers.pop_if(|layer| layer.bits.shed(chunks));
        self.layers.is_empty()
    }
}
