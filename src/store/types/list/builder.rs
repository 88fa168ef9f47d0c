//! Builds a list from front to back, a whole chunk at a time.

use super::chunk::{Chunk, HEADER};
use super::spine::Spine;
use super::{ChunkLimit, List, ListLayout};
use crate::store::types::Limits;
use crate::store::types::packed::{Strings, listpack_size, strings};

impl List {
    /// The elements, if the list is one chunk.
    pub fn packed(&self) -> Option<Strings<'_>> {
        match &self.0 {
            ListLayout::Small(chunk) => Some(chunk.iter()),
            ListLayout::Large(_) => None,
        }
    }

    /// The reverse of [`Self::packed`].
    pub fn from_packed(elements: Strings) -> Self {
        let listpack_bytes = elements.clone().map(listpack_size::of_string).sum();
        Self(ListLayout::Small(Chunk::tight(&[elements], listpack_bytes)))
    }
}

pub struct ListBuilder {
    limit: ChunkLimit,
    spine: Spine,
    /// The two arrays of the chunk that is being filled.
    lengths: Vec<u8>,
    data: Vec<u8>,
    listpack_bytes: usize,
}

impl ListBuilder {
    pub fn new(limits: &Limits) -> Self {
        Self {
            limit: ChunkLimit::new(limits),
            spine: Spine::default(),
            lengths: Vec::with_capacity(128),
            data: Vec::with_capacity(1024),
            listpack_bytes: 0,
        }
    }

    #[inline]
    pub fn push(&mut self, element: &[u8]) {
        let used = HEADER + self.lengths.len() + self.data.len();
        if self.lengths.len() >= self.limit.len
            || used + strings::stored_len(element) >= self.limit.chunk_bytes()
        {
            self.close_chunk();
        }
        self.lengths.push(strings::length_byte(element));
        strings::append(element, &mut self.data);
        self.listpack_bytes += listpack_size::of_string(element);
    }

    /// A list that is one chunk if the limits allow.
    pub fn finish(mut self) -> List {
        let bytes = listpack_size::EMPTY + self.spine.listpack_bytes() + self.listpack_bytes;
        if bytes > self.limit.bytes || self.spine.len() + self.lengths.len() > self.limit.len {
            return self.finish_large();
        }
        if self.spine.len() == 0 {
            return List(ListLayout::Small(self.take_chunk()));
        }
        self.close_chunk();
        List(ListLayout::Small(self.spine.to_chunk()))
    }

    /// A list in the large form, however short.
    pub fn finish_large(mut self) -> List {
        self.close_chunk();
        List(ListLayout::Large(Box::new(self.spine)))
    }

    fn close_chunk(&mut self) {
        if !self.lengths.is_empty() {
            let chunk = self.take_chunk();
            self.spine.append(chunk);
        }
    }

    fn take_chunk(&mut self) -> Chunk {
        let run = Strings::new(&self.lengths, &self.data);
        let chunk = Chunk::tight(&[run], std::mem::take(&mut self.listpack_bytes));
        self.lengths.clear();
        self.data.clear();
        chunk
    }
}
