//! A long string as it was at a snapshot's cut, while commands go on changing it in place.
//!
//! The snapshot's thread reads the string where it lies. A command that changes a part first saves the
//! old bytes of that part here, so one SETBIT costs a block and not a copy of the whole string.

use std::collections::BTreeMap;
use std::ops::Range;

use bytes::Bytes;

use crate::primitives::sync::{Mutex, lock};

const BLOCK: usize = 512;

pub struct FrozenString {
    len: usize,
    parts: Mutex<Parts>,
}

struct Parts {
    /// The live string. Outside the saved blocks, its first `len` bytes are as they were at the cut.
    current: Bytes,
    /// The old bytes of the blocks that have changed, by offset.
    saved: BTreeMap<usize, Box<[u8]>>,
    note_saved: Box<dyn FnMut(usize) + Send>,
}

impl FrozenString {
    /// `note_saved` is told how many bytes have been saved so far, whenever that grows.
    pub fn new(string: Bytes, note_saved: Box<dyn FnMut(usize) + Send>) -> Self {
        Self {
            len: string.len(),
            parts: Mutex::new(Parts {
                current: string,
                saved: BTreeMap::new(),
                note_saved,
            }),
        }
    }

    pub fn size(&self) -> usize {
        self.len
    }

    /// Gives `visit` the whole string, in pieces of `piece_len` bytes and a last one that may be shorter.
    pub fn read(&self, piece_len: usize, mut visit: impl FnMut(&[u8])) {
        let mut piece = Vec::with_capacity(piece_len);
        for start in (0..self.len).step_by(piece_len) {
            self.copy(start..self.len.min(start + piece_len), &mut piece);
            visit(&piece);
        }
    }

    fn copy(&self, range: Range<usize>, out: &mut Vec<u8>) {
        let parts = lock(&self.parts);
        out.clear();
        out.extend_from_slice(&parts.current[range.clone()]);
        for (&at, block) in parts.saved.range(range.start / BLOCK * BLOCK..range.end) {
            let from = at.max(range.start);
            let to = (at + block.len()).min(range.end);
            out[from - range.start..to - range.start].copy_from_slice(&block[from - at..to - at]);
        }
    }

    /// Saves a part, and lets go of the string while `change` alters that part or appends. The keyspace
    /// is then the string's only owner, and need not copy it. `change` returns the new string.
    pub(super) fn allow_change(&self, part: Range<usize>, change: impl FnOnce() -> Bytes) {
        let parts = &mut *lock(&self.parts);
        let old = std::mem::take(&mut parts.current);
        let blocks_before = parts.saved.len();
        for at in (part.start / BLOCK * BLOCK..part.end.min(self.len)).step_by(BLOCK) {
            let block = || old[at..self.len.min(at + BLOCK)].into();
            parts.saved.entry(at).or_insert_with(block);
        }
        if parts.saved.len() > blocks_before {
            (parts.note_saved)(parts.saved.len() * BLOCK);
        }
        drop(old);
        parts.current = change();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_reads_as_at_the_cut_whatever_is_changed_meanwhile() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let original: Vec<u8> = (0..rng.usize(1..5000)).map(|_| rng.u8(..)).collect();
            let frozen = FrozenString::new(original.clone().into(), Box::new(|_| {}));
            let mut live = original.clone();
            let mut read = Vec::new();
            frozen.read(rng.usize(1..1500), |piece| {
                read.extend_from_slice(piece);
                let start = rng.usize(..6000);
                let part = start..start + rng.usize(..700);
                frozen.allow_change(part.clone(), || {
                    live.resize(live.len().max(part.end), 0);
                    rng.fill(&mut live[part]);
                    live.clone().into()
                });
            });
            assert!(read == original);
        }
    }
}
