//! One filter of a fixed size, in blocks of a cache line each. Which bits an item has is part of the
//! RDB format.

use std::sync::Arc;

use super::shape::{BLOCK_BYTES, Shape, WORDS};

/// With its reference counts, a chunk is an allocation of 32 KB.
const CHUNK_BLOCKS: usize = 511;

#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Block([u64; WORDS]);

impl Block {
    #[inline(always)]
    fn of_pattern(pattern: u64) -> Self {
        Self(std::array::from_fn(|word| {
            1 << (pattern >> (6 * word) & 63)
        }))
    }

    #[inline(always)]
    fn has_all(&self, bits: &Self) -> bool {
        let words = self.0.iter().zip(bits.0);
        words.fold(0, |missing, (word, bit)| missing | bit & !word) == 0
    }

    fn from_bytes(bytes: &[u8; BLOCK_BYTES]) -> Self {
        let (words, _) = bytes.as_chunks();
        Self(std::array::from_fn(|word| u64::from_le_bytes(words[word])))
    }
}

/// An item's hash, which is the same in every process.
#[derive(Clone, Copy, Default)]
pub struct Item(u64, u64);

impl Item {
    #[inline]
    pub fn new(bytes: &[u8]) -> Self {
        let hash = xxhash_rust::xxh3::xxh3_128(bytes);
        Self(hash as u64, (hash >> 64) as u64)
    }
}

/// The `nth` output of SplitMix64 from a seed.
#[inline(always)]
fn draw(seed: u64, nth: u64) -> u64 {
    let mut bits = seed.wrapping_add(nth.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

#[derive(Clone)]
pub struct Layer {
    shape: Shape,
    /// The layer's place in the filter, which makes its bits independent of other layers'.
    number: u64,
    pub(super) items: u64,
    chunks: Vec<Arc<[Block]>>,
}

impl Layer {
    /// All whole chunks share one allocation until they are written, so this is quick at any size.
    pub(super) fn new(shape: Shape, number: usize) -> Self {
        let zeros = |len| std::iter::repeat_n(Block::default(), len).collect::<Arc<[_]>>();
        let mut chunks = Vec::with_capacity(shape.blocks.div_ceil(CHUNK_BLOCKS));
        if shape.blocks >= CHUNK_BLOCKS {
            chunks.resize(shape.blocks / CHUNK_BLOCKS, zeros(CHUNK_BLOCKS));
        }
        chunks.extend(
            Some(shape.blocks % CHUNK_BLOCKS)
                .filter(|&len| len > 0)
                .map(zeros),
        );
        Self {
            shape,
            number: number as u64,
            items: 0,
            chunks,
        }
    }

    /// `next` gives what [`Self::write_chunks`] did, and is told how long that must be.
    pub(super) fn read<B: AsRef<[u8]>, E>(
        shape: Shape,
        number: usize,
        mut next: impl FnMut(usize) -> Result<B, E>,
    ) -> Result<Self, E> {
        let chunk = |start: usize| {
            let bytes = next(CHUNK_BLOCKS.min(shape.blocks - start) * BLOCK_BYTES)?;
            let (blocks, _) = bytes.as_ref().as_chunks();
            Ok(blocks.iter().map(Block::from_bytes).collect())
        };
        let starts = (0..shape.blocks).step_by(CHUNK_BLOCKS);
        Ok(Self {
            shape,
            number: number as u64,
            items: 0,
            chunks: starts.map(chunk).collect::<Result<_, E>>()?,
        })
    }

    pub fn write_chunks(&self, mut write: impl FnMut(&[u8])) {
        let mut bytes = Vec::new();
        for chunk in &self.chunks {
            bytes.clear();
            for word in chunk.iter().flat_map(|block| &block.0) {
                bytes.extend_from_slice(&word.to_le_bytes());
            }
            write(&bytes);
        }
    }

    pub fn shape(&self) -> Shape {
        self.shape
    }

    pub fn items(&self) -> u64 {
        self.items
    }

    pub(super) fn free_capacity(&self) -> u64 {
        self.shape.capacity - self.items
    }

    /// A layer's size once every chunk has been written, and so has its own allocation.
    pub(super) fn heap_bytes(shape: Shape) -> usize {
        let each_chunk = size_of::<Arc<[Block]>>() + align_of::<Block>();
        let overhead = size_of::<Self>() + shape.blocks.div_ceil(CHUNK_BLOCKS) * each_chunk;
        shape.bytes().saturating_add(overhead)
    }

    /// The item's probes, each as a chunk, a block within it, and the bits to test there.
    #[inline(always)]
    fn probes(&self, item: Item) -> impl Iterator<Item = (usize, usize, Block)> + use<> {
        let first = self.number << 8;
        let blocks = self.shape.blocks as u128;
        (first..first + u64::from(self.shape.probes)).map(move |nth| {
            let block = ((u128::from(draw(item.0, nth)) * blocks) >> 64) as usize;
            let bits = Block::of_pattern(draw(item.1, nth));
            (block / CHUNK_BLOCKS, block % CHUNK_BLOCKS, bits)
        })
    }

    #[inline]
    pub(super) fn contains(&self, item: Item) -> bool {
        self.probes(item)
            .all(|(chunk, block, bits)| self.chunks[chunk][block].has_all(&bits))
    }

    #[inline]
    pub(super) fn insert(&mut self, item: Item) {
        self.items += 1;
        for (chunk, block, bits) in self.probes(item) {
            let words = &mut Arc::make_mut(&mut self.chunks[chunk])[block].0;
            words
                .iter_mut()
                .zip(bits.0)
                .for_each(|(word, bit)| *word |= bit);
        }
    }

    /// Frees some chunks, and says whether none is left.
    pub(super) fn shed(&mut self, chunks: usize) -> bool {
        self.chunks
            .truncate(self.chunks.len().saturating_sub(chunks));
        self.chunks.is_empty()
    }
}
