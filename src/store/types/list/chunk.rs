//! A run of list elements in one allocation, with gaps so that it grows and shrinks at both ends.
//!
//! The buffer is `header, gap, data, gap, lengths, gap`. A push at the back extends both arrays to
//! the right, and a push at the front extends both to the left.

use smallvec::SmallVec;

use super::End;
use crate::store::types::packed::{Strings, allocation_size, listpack_size, strings};

pub const HEADER: usize = 5 * size_of::<u32>();

#[derive(Clone, Copy, Default)]
struct Header {
    data_start: usize,
    data_end: usize,
    lengths_start: usize,
    lengths_end: usize,
    listpack_bytes: usize,
}

impl Header {
    fn with_gaps(
        data_len: usize,
        count: usize,
        listpack_bytes: usize,
        [front, back]: [Gap; 2],
    ) -> Self {
        let data_start = HEADER + front.data;
        let lengths_start = data_start + data_len + back.data + front.lengths;
        Self {
            data_start,
            data_end: data_start + data_len,
            lengths_start,
            lengths_end: lengths_start + count,
            listpack_bytes,
        }
    }
}

/// Spare bytes to leave for pushes at one end.
#[derive(Clone, Copy, Default)]
struct Gap {
    data: usize,
    lengths: usize,
}

impl Gap {
    /// Divides `bytes` between the arrays as elements of `average` size would use them.
    fn of(bytes: usize, average: usize) -> Self {
        let lengths = bytes.div_ceil(average + 1);
        let data = bytes - lengths;
        Self { data, lengths }
    }
}

#[derive(Clone, Default)]
pub struct Chunk {
    buffer: Box<[u8]>,
}

impl Chunk {
    #[inline]
    pub fn len(&self) -> usize {
        let header = self.header();
        header.lengths_end - header.lengths_start
    }

    #[inline]
    pub fn heap_bytes(&self) -> usize {
        self.buffer.len()
    }

    #[inline]
    pub fn prefetch(&self) {
        crate::primitives::prefetch::prefetch_start(&*self.buffer);
    }

    /// The size of the buffer without its gaps.
    #[inline]
    pub fn used_bytes(&self) -> usize {
        let header = self.header();
        HEADER + header.data_end - header.data_start + self.len()
    }

    /// The size of the buffer without its gaps, once `element` is added.
    #[inline]
    pub fn used_bytes_with(&self, element: &[u8]) -> usize {
        self.used_bytes() + strings::stored_len(element) + 1
    }

    /// The sum of the elements' [`listpack_size`]s.
    #[inline]
    pub fn listpack_bytes(&self) -> usize {
        self.header().listpack_bytes
    }

    #[inline]
    pub fn iter(&self) -> Strings<'_> {
        let header = self.header();
        let lengths = &self.buffer[header.lengths_start..header.lengths_end];
        Strings::new(lengths, &self.buffer[header.data_start..header.data_end])
    }

    /// Adds an element if the gaps at that end hold it.
    #[inline]
    pub fn try_push(&mut self, end: End, element: &[u8]) -> bool {
        let mut header = self.header();
        let stored = strings::stored_len(element);
        let middle = header.lengths_start - header.data_end;
        let (data, length) = match end {
            End::Front if header.data_start >= HEADER + stored && middle > 0 => {
                header.data_start -= stored;
                header.lengths_start -= 1;
                (header.data_start, header.lengths_start)
            }
            End::Back if middle >= stored && header.lengths_end < self.buffer.len() => {
                header.data_end += stored;
                header.lengths_end += 1;
                (header.data_end - stored, header.lengths_end - 1)
            }
            _ => return false,
        };
        strings::store(element, &mut self.buffer[data..data + stored]);
        self.buffer[length] = strings::length_byte(element);
        header.listpack_bytes += listpack_size::of_string(element);
        self.set_header(header);
        true
    }

    /// Lays the gaps out afresh, in a buffer of at least `capacity` bytes, and adds an element.
    pub fn regrow_and_push(&mut self, end: End, element: &[u8], capacity: usize) {
        let header = self.header();
        let used = self.used_bytes_with(element);
        let capacity = allocation_size(capacity.max(used)).max(self.buffer.len());
        let spare = capacity - used;
        let average = (used - HEADER) / (self.len() + 1) - 1;
        // The far end keeps what it has, up to half, or alternating pushes would move every time.
        let far_bytes = (spare / 2).min(match end {
            End::Front => header.lengths_start - header.data_end,
            End::Back => header.data_start.saturating_sub(HEADER),
        });
        let far = Gap::of(far_bytes, average);
        let mut near = Gap::of(spare - far_bytes, average);
        near.data += strings::stored_len(element);
        near.lengths += 1;
        let gaps = match end {
            End::Front => [near, far],
            End::Back => [far, near],
        };
        if capacity == self.buffer.len() {
            self.slide(gaps);
        } else {
            *self = Self::assemble(&[self.iter()], header.listpack_bytes, gaps);
        }
        let pushed = self.try_push(end, element);
        assert!(pushed, "the new gap holds the element");
    }

    /// Moves both arrays within the buffer, so that it has these gaps.
    fn slide(&mut self, gaps: [Gap; 2]) {
        let old = self.header();
        let data = old.data_start..old.data_end;
        let lengths = old.lengths_start..old.lengths_end;
        let new = Header::with_gaps(data.len(), lengths.len(), old.listpack_bytes, gaps);
        // The order keeps either array from overwriting the other.
        if new.lengths_start > old.lengths_start {
            self.buffer.copy_within(lengths, new.lengths_start);
            self.buffer.copy_within(data, new.data_start);
        } else {
            self.buffer.copy_within(data, new.data_start);
            self.buffer.copy_within(lengths, new.lengths_start);
        }
        self.set_header(new);
    }

    /// Drops `count` elements from one end, showing each to `visit` first.
    #[inline]
    pub fn pop(&mut self, end: End, count: usize, mut visit: impl FnMut(&[u8])) {
        let mut header = self.header();
        let mut rest = self.iter();
        for _ in 0..count {
            let element = end.next_of(&mut rest).expect("the chunk has that many");
            header.listpack_bytes -= listpack_size::of_string(element);
            visit(element);
        }
        let data_len = rest.arrays().1.len();
        match end {
            End::Front => {
                header.data_start = header.data_end - data_len;
                header.lengths_start += count;
            }
            End::Back => {
                header.data_end = header.data_start + data_len;
                header.lengths_end -= count;
            }
        }
        if count > 0 {
            self.set_header(header);
        }
    }

    pub fn shrink_to_fit(&mut self) {
        if allocation_size(self.used_bytes()) < self.buffer.len() {
            *self = Self::join([&*self]);
        }
    }

    pub fn set(&mut self, index: usize, element: &[u8]) {
        let mut header = self.header();
        let (before, mut after) = self.iter().split_at(index);
        let old = after.next().expect("the index is within the chunk");
        header.listpack_bytes -= listpack_size::of_string(old);
        if old.len() != element.len() {
            return *self = Self::around(before, element, after, header.listpack_bytes);
        }
        let start = header.data_start + before.arrays().1.len();
        let place = &mut self.buffer[start..start + strings::stored_len(element)];
        strings::store(element, place);
        header.listpack_bytes += listpack_size::of_string(element);
        self.set_header(header);
    }

    pub fn insert(&mut self, index: usize, element: &[u8]) {
        let (before, after) = self.iter().split_at(index);
        *self = Self::around(before, element, after, self.listpack_bytes());
    }

    /// Removes an element, and closes the gap from the nearer end.
    pub fn remove(&mut self, index: usize) {
        let mut header = self.header();
        let (before, mut after) = self.iter().split_at(index);
        let element = after.next().expect("the index is within the chunk");
        let size = listpack_size::of_string(element);
        let stored = strings::stored_len(element);
        let data = header.data_start + before.arrays().1.len();
        let length = header.lengths_start + index;
        if before.len() < after.len() {
            self.buffer
                .copy_within(header.data_start..data, header.data_start + stored);
            self.buffer
                .copy_within(header.lengths_start..length, header.lengths_start + 1);
            header.data_start += stored;
            header.lengths_start += 1;
        } else {
            self.buffer
                .copy_within(data + stored..header.data_end, data);
            self.buffer
                .copy_within(length + 1..header.lengths_end, length);
            header.data_end -= stored;
            header.lengths_end -= 1;
        }
        header.listpack_bytes -= size;
        self.set_header(header);
    }

    /// A copy that lacks the `limit` elements equal to `element` nearest to one end, if any is.
    pub fn without(&self, element: &[u8], from: End, limit: usize) -> Option<Self> {
        let mut kept = SmallVec::<[Strings; 4]>::new();
        let mut rest = self.iter();
        while kept.len() < limit {
            let Some(index) = from.search(&rest, element) else {
                break;
            };
            let (before, mut after) = rest.split_at(index);
            after.next();
            let passed;
            (passed, rest) = match from {
                End::Front => (before, after),
                End::Back => (after, before),
            };
            kept.push(passed);
        }
        if kept.is_empty() {
            return None;
        }
        let removed_bytes = kept.len() * listpack_size::of_string(element);
        kept.push(rest);
        if from == End::Back {
            kept.reverse();
        }
        Some(Self::tight(&kept, self.listpack_bytes() - removed_bytes))
    }

    pub fn halves(&self) -> [Self; 2] {
        let (first, second) = self.iter().split_at(self.len() / 2);
        let first_bytes = first.clone().map(listpack_size::of_string).sum();
        [
            Self::tight(&[first], first_bytes),
            Self::tight(&[second], self.listpack_bytes() - first_bytes),
        ]
    }

    pub fn join<'a>(chunks: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut runs = SmallVec::<[Strings; 4]>::new();
        let mut listpack_bytes = 0;
        for chunk in chunks {
            runs.push(chunk.iter());
            listpack_bytes += chunk.listpack_bytes();
        }
        Self::tight(&runs, listpack_bytes)
    }

    /// A chunk made of two runs with an element between them. `listpack_bytes` is the size of the two runs.
    fn around(before: Strings, element: &[u8], after: Strings, listpack_bytes: usize) -> Self {
        let length = [strings::length_byte(element)];
        let mut data = SmallVec::<[u8; 128]>::from_elem(0, strings::stored_len(element));
        strings::store(element, &mut data);
        let runs = [before, Strings::new(&length, &data), after];
        Self::tight(&runs, listpack_bytes + listpack_size::of_string(element))
    }

    pub fn tight(runs: &[Strings], listpack_bytes: usize) -> Self {
        Self::assemble(runs, listpack_bytes, Default::default())
    }

    fn assemble(runs: &[Strings], listpack_bytes: usize, gaps: [Gap; 2]) -> Self {
        let data_len: usize = runs.iter().map(|run| run.arrays().1.len()).sum();
        let count: usize = runs.iter().map(Strings::len).sum();
        let header = Header::with_gaps(data_len, count, listpack_bytes, gaps);
        let capacity = allocation_size(header.lengths_end + gaps[1].lengths);

        let mut buffer = Vec::with_capacity(capacity);
        buffer.resize(header.data_start, 0);
        for run in runs {
            buffer.extend_from_slice(run.arrays().1);
        }
        buffer.resize(header.lengths_start, 0);
        for run in runs {
            buffer.extend_from_slice(run.arrays().0);
        }
        buffer.resize(capacity, 0);

        assert!(u32::try_from(capacity).is_ok(), "a chunk is under 4 GB");
        let buffer = buffer.into_boxed_slice();
        let mut chunk = Self { buffer };
        chunk.set_header(header);
        chunk
    }

    #[inline]
    fn header(&self) -> Header {
        let Some(bytes) = self.buffer.first_chunk::<HEADER>() else {
            return Header::default();
        };
        let word = |index: usize| u32::from_ne_bytes(bytes.as_chunks().0[index]) as usize;
        Header {
            data_start: word(0),
            data_end: word(1),
            lengths_start: word(2),
            lengths_end: word(3),
            listpack_bytes: word(4),
        }
    }

    #[inline]
    fn set_header(&mut self, header: Header) {
        let words = self.buffer[..HEADER].as_chunks_mut().0;
        words[0] = (header.data_start as u32).to_ne_bytes();
        words[1] = (header.data_end as u32).to_ne_bytes();
        words[2] = (header.lengths_start as u32).to_ne_bytes();
        words[3] = (header.lengths_end as u32).to_ne_bytes();
        words[4] = (header.listpack_bytes as u32).to_ne_bytes();
    }
}
