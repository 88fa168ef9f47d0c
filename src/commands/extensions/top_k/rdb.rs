//! A top-k sketch's fields in an RDB file, which `docs/sketches.md` lists.

use std::sync::Arc;

use super::decay::Decay;
use super::heavy_keeper::{BUCKET_BYTES, TopK};
use super::leaders::{Item, Leader, Leaders};
use crate::commands::extensions::sketch::{ChunkedBytes, Grid};
use crate::store::types::added::{Added, Corrupt, FieldReader, FieldWriter};

/// RedisBloom saves each leader as it lies in memory, which is six 32-bit words: the fingerprint, the item's length,
/// two halves of a pointer, the count and padding. It ignores the padding, so the first leader's holds
/// [`Decay::draws`].
const RECORD_BYTES: usize = 24;
const FINGERPRINT: usize = 0;
const COUNT: usize = 4;
const PADDING: usize = 5;

pub fn save(sketch: &TopK, out: &mut dyn FieldWriter) {
    out.unsigned(sketch.leaders.len() as u64);
    out.unsigned(sketch.grid.width() as u64);
    out.unsigned(sketch.grid.depth() as u64);
    out.double(sketch.decay.base);
    sketch.buckets.save(out);
    let mut bytes = Vec::with_capacity(sketch.leaders.len() * RECORD_BYTES);
    let mut padding = sketch.decay.draws;
    for (fingerprint, count, item) in sketch.leaders.places() {
        let words = [fingerprint, item.len() as u32, 0, 0, count, padding];
        bytes.extend(words.into_iter().flat_map(u32::to_le_bytes));
        padding = 0;
    }
    out.string(&bytes);
    for (_, _, item) in sketch.leaders.places() {
        bytes.clear();
        bytes.extend_from_slice(item);
        bytes.push(0);
        out.string(&bytes);
    }
}

pub fn load(input: &mut dyn FieldReader, _version: u16) -> Result<Added, Corrupt> {
    let k = input.number::<u32>()? as usize;
    let grid = Grid::new(input.unsigned()?, input.unsigned()?);
    let base = input.double()?;
    let grid = grid.filter(|_| k > 0 && Decay::is_base(base));
    let grid = grid.ok_or(Corrupt("a top-k sketch's settings are impossible"))?;
    let (buckets, records) = (input.string()?, input.string()?);
    Corrupt::unless(
        buckets.len() == grid.cells() * BUCKET_BYTES && records.len() == k * RECORD_BYTES,
        "a top-k sketch's array has the wrong length",
    )?;
    let (words, _) = records.as_chunks();
    let word = |leader: usize, at: usize| u32::from_le_bytes(words[leader * RECORD_BYTES / 4 + at]);
    let mut leaders = Leaders::vacant(k);
    for at in 0..k {
        let text = input.string()?;
        let item = text.strip_suffix(&[0]);
        let leader = Leader {
            fingerprint: word(at, FINGERPRINT),
            count: word(at, COUNT),
            item: Item::from_slice(item.ok_or(Corrupt("a top-k sketch's item has no end"))?),
        };
        leaders.replace(at, leader);
    }
    let draws = word(0, PADDING);
    Ok(Added::new(TopK {
        grid,
        decay: Decay { base, draws },
        buckets: ChunkedBytes::copy_of(&buckets),
        leaders: Arc::new(leaders),
    }))
}
