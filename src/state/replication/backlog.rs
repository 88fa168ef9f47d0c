//! The recent bytes of the stream. All replicas read from this one copy.

use std::collections::VecDeque;

const CHUNK: usize = 64 * 1024;

pub struct Backlog {
    /// All but the last are full.
    chunks: VecDeque<Vec<u8>>,
    /// The stream offset of the first chunk.
    start: u64,
    spare: Option<Vec<u8>>,
}

impl Backlog {
    pub fn new(start: u64) -> Self {
        Self {
            chunks: VecDeque::new(),
            start,
            spare: None,
        }
    }

    pub fn start(&self) -> u64 {
        self.start
    }

    pub fn memory(&self) -> usize {
        self.chunks.len() * CHUNK
    }

    pub fn append(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            if self.chunks.back().is_none_or(|last| last.len() == CHUNK) {
                let fresh = self
                    .spare
                    .take()
                    .unwrap_or_else(|| Vec::with_capacity(CHUNK));
                self.chunks.push_back(fresh);
            }
            let last = self.chunks.back_mut().expect("one has room");
            let part;
            (part, bytes) = bytes.split_at(bytes.len().min(CHUNK - last.len()));
            last.extend_from_slice(part);
        }
    }

    /// Frees the chunks that lie wholly before the offset `needed`.
    pub fn trim(&mut self, needed: u64) {
        while self.start + CHUNK as u64 <= needed
            && let Some(mut chunk) = self.chunks.pop_front()
        {
            self.start += CHUNK as u64;
            chunk.clear();
            self.spare = Some(chunk);
        }
    }

    /// Appends about `most` bytes from offset `from`, which the backlog must hold. Returns how many.
    pub fn read(&self, from: u64, most: usize, out: &mut Vec<u8>) -> usize {
        let skipped = (from - self.start) as usize;
        let before = out.len();
        let chunks = self
            .chunks
            .iter()
            .skip(skipped / CHUNK)
            .take(most.div_ceil(CHUNK));
        for (index, chunk) in chunks.enumerate() {
            out.extend_from_slice(&chunk[if index == 0 { skipped % CHUNK } else { 0 }..]);
        }
        out.len() - before
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_gives_back_any_part_that_has_not_been_trimmed() {
        let mut rng = fastrand::Rng::with_seed(3);
        let mut backlog = Backlog::new(0);
        let mut stream = Vec::new();
        let mut needed = 0;
        for _ in 0..200 {
            let len = rng.choice([0, 1, 777, CHUNK, 2 * CHUNK + 5]).unwrap();
            let added = vec![rng.u8(..); len];
            backlog.append(&added);
            stream.extend(added);
            needed = rng.usize(needed..=stream.len());
            backlog.trim(needed as u64);
            assert!(backlog.memory() <= stream.len() - needed + 2 * CHUNK);

            let mut out = Vec::new();
            while backlog.read(
                (needed + out.len()) as u64,
                rng.usize(1..3 * CHUNK),
                &mut out,
            ) > 0
            {}
            assert!(out == stream[needed..]);
        }
    }
}
