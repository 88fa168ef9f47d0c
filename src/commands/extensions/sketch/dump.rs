//! The parts of SCANDUMP and LOADCHUNK that Bloom and cuckoo filters share.
//!
//! A dump is a header, and then the bytes of each sub-filter in chunks. The cursor that comes with a chunk is
//! 1 plus the number of such bytes up to the chunk's end.

use super::ChunkedBytes;
use crate::resp::Encoder;

const MAX_CHUNK: usize = 16 << 20;

/// Finds the array that holds a byte of the dump. Returns its place in the list, and the byte's place in it.
pub fn locate<'a>(
    arrays: impl Iterator<Item = &'a ChunkedBytes>,
    cursor: i64,
) -> Option<(usize, usize)> {
    let mut offset = usize::try_from(cursor).ok()?.checked_sub(1)?;
    for (place, array) in arrays.enumerate() {
        match offset.checked_sub(array.len()) {
            Some(rest) => offset = rest,
            None => return Some((place, offset)),
        }
    }
    None
}

/// Writes the next cursor, and the chunk that begins at `offset` in the array.
pub fn write_chunk(out: &mut Encoder, array: &ChunkedBytes, offset: usize, cursor: i64) {
    let len = MAX_CHUNK.min(array.len() - offset);
    let pieces: Vec<_> = array.pieces(offset..offset + len).collect();
    out.int(cursor + len as i64);
    match pieces[..] {
        [whole] => out.bulk(whole),
        _ => out.bulk(&pieces.concat()),
    }
}

/// Reads the little-endian numbers of a header, which has no padding.
pub struct HeaderReader<'a>(pub &'a [u8]);

impl HeaderReader<'_> {
    /// Reads a number that takes `len` bytes, which is 8 at most.
    pub fn number(&mut self, len: usize) -> Option<u64> {
        let mut bytes = [0; 8];
        bytes[..len].copy_from_slice(self.0.split_off(..len)?);
        Some(u64::from_le_bytes(bytes))
    }
}
