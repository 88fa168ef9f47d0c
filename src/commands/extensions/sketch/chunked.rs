//! An array of bytes whose length is fixed, and which is quick to create, clone and free at any size.

use std::ops::Range;
use std::sync::Arc;

use crate::store::types::added::FieldWriter;

/// With its reference counts, a chunk is an allocation of 32 KB. No aligned word lies in two chunks.
const CHUNK: usize = 32 * 1024 - 16;
/// An array up to this size is copied by a clone. In return, a write to it needs no atomic operation.
const MAX_WHOLE: usize = 128 * 1024;

#[derive(Clone)]
pub struct ChunkedBytes(Storage);

#[derive(Clone)]
enum Storage {
    Whole(Box<[u8]>),
    Chunks { chunks: Vec<Arc<[u8]>>, len: usize },
}

impl ChunkedBytes {
    /// All whole chunks share one allocation until they are written.
    pub fn zeroed(len: usize) -> Self {
        if len <= MAX_WHOLE {
            return Self(Storage::Whole(vec![0; len].into()));
        }
        let zeros = |len| Arc::<[u8]>::from(vec![0; len]);
        let mut chunks = Vec::with_capacity(len.div_ceil(CHUNK));
        chunks.resize(len / CHUNK, zeros(CHUNK));
        chunks.extend(Some(len % CHUNK).filter(|&rest| rest > 0).map(zeros));
        Self(Storage::Chunks { chunks, len })
    }

    pub fn copy_of(bytes: &[u8]) -> Self {
        Self(match bytes.len() {
            ..=MAX_WHOLE => Storage::Whole(bytes.into()),
            len => Storage::Chunks {
                chunks: bytes.chunks(CHUNK).map(Arc::from).collect(),
                len,
            },
        })
    }

    #[inline]
    pub fn len(&self) -> usize {
        match &self.0 {
            Storage::Whole(bytes) => bytes.len(),
            Storage::Chunks { len, .. } => *len,
        }
    }

    /// The size of an array of this length once every chunk has been written, and so has its own allocation.
    pub fn heap_bytes_for(len: usize) -> usize {
        match len {
            ..=MAX_WHOLE => len,
            _ => len.saturating_add(len.div_ceil(CHUNK) * 2 * size_of::<Arc<[u8]>>()),
        }
    }

    /// The bytes from `at` to the end of its chunk.
    #[inline(always)]
    pub fn tail(&self, at: usize) -> &[u8] {
        match &self.0 {
            Storage::Whole(bytes) => &bytes[at..],
            Storage::Chunks { chunks, .. } => &chunks[at / CHUNK][at % CHUNK..],
        }
    }

    /// As [`Self::tail`]. The chunk is copied first if a clone shares it.
    #[inline(always)]
    pub fn tail_mut(&mut self, at: usize) -> &mut [u8] {
        match &mut self.0 {
            Storage::Whole(bytes) => &mut bytes[at..],
            Storage::Chunks { chunks, .. } => {
                &mut Arc::make_mut(&mut chunks[at / CHUNK])[at % CHUNK..]
            }
        }
    }

    /// The word at `index`, if the array is taken as words of 1, 4 or 8 bytes.
    #[inline(always)]
    pub fn word<const N: usize>(&self, index: usize) -> [u8; N] {
        *(self.tail(index * N).first_chunk()).expect("a word lies in one chunk")
    }

    #[inline(always)]
    pub fn word_mut<const N: usize>(&mut self, index: usize) -> &mut [u8; N] {
        (self.tail_mut(index * N).first_chunk_mut()).expect("a word lies in one chunk")
    }

    /// The bytes of a range, as one slice for each chunk that it touches.
    #[inline]
    pub fn pieces(&self, mut range: Range<usize>) -> impl Iterator<Item = &[u8]> {
        std::iter::from_fn(move || {
            let tail = (!range.is_empty()).then(|| self.tail(range.start))?;
            let piece = &tail[..tail.len().min(range.len())];
            range.start += piece.len();
            Some(piece)
        })
    }

    /// The bytes must fit between `at` and the end of the array.
    pub fn overwrite(&mut self, mut at: usize, mut bytes: &[u8]) {
        assert!(at + bytes.len() <= self.len());
        while !bytes.is_empty() {
            let tail = self.tail_mut(at);
            let (piece, rest) = bytes.split_at(tail.len().min(bytes.len()));
            tail[..piece.len()].copy_from_slice(piece);
            at += piece.len();
            bytes = rest;
        }
    }

    /// Writes the array as one string field.
    pub fn save(&self, out: &mut dyn FieldWriter) {
        match &self.0 {
            Storage::Whole(bytes) => out.string(bytes),
            Storage::Chunks { chunks, .. } => out.joined_string(chunks),
        }
    }

    /// Frees some chunks, and says whether none is left.
    pub fn shed(&mut self, count: usize) -> bool {
        let Storage::Chunks { chunks, .. } = &mut self.0 else {
            return true;
        };
        chunks.truncate(chunks.len().saturating_sub(count));
        chunks.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn contents(array: &ChunkedBytes, range: Range<usize>) -> Vec<u8> {
        array.pieces(range).collect::<Vec<_>>().concat()
    }

    #[test]
    fn an_array_behaves_as_a_vector_and_a_clone_sees_no_later_write() {
        let mut rng = fastrand::Rng::with_seed(1);
        for len in [8, MAX_WHOLE, MAX_WHOLE + 8, 5 * CHUNK] {
            let (mut array, mut model) = (ChunkedBytes::zeroed(len), vec![0; len]);
            let before = array.clone();
            for fill in 1..50 {
                let start = rng.usize(..len);
                let range = start..rng.usize(start..=len);
                model[range.clone()].fill(fill);
                array.overwrite(start, &model[range]);
                let index = rng.usize(..len / 8);
                assert_eq!(array.word::<8>(index), model[8 * index..][..8]);
                assert!(contents(&array, start / 2..len) == model[start / 2..]);
            }
            assert!(contents(&ChunkedBytes::copy_of(&model), 0..len) == model);
            assert!(contents(&before, 0..len) == vec![0; len]);
            assert!((0..5).any(|_| array.shed(1)));
        }
    }
}
