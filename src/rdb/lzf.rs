//! LZF compression. The data is a series of tokens, each a run of literal bytes or a copy of earlier
//! output, so the compressed forms of consecutive pieces add up to one of the whole.
//!
//! ```text
//! 000LLLLL bytes               L + 1 literal bytes
//! LLLDDDDD DDDDDDDD            L + 2 bytes from D + 1 back
//! 111DDDDD LLLLLLLL DDDDDDDD   L + 9 bytes from D + 1 back
//! ```

const MAX_LITERALS: usize = 32;
const MAX_COPY: usize = 264;
const MAX_DISTANCE: usize = 8192;
/// The longest copy takes three bytes.
pub const MAX_EXPANSION: usize = MAX_COPY / 3;

/// The most that is compressed in one call.
pub const MAX_PIECE: usize = 256 << 10;
/// Longer output is allocated only once the tokens are seen to add up to it.
const TRUSTED_LEN: usize = 64 << 10;

const TABLE_BITS: u32 = 12;
/// Matches are looked for by this many bytes.
const PROBE: usize = 4;

pub struct Compressor {
    /// Where each hash of [`PROBE`] bytes was last seen.
    seen: Box<[u32; 1 << TABLE_BITS]>,
    /// The position of the next piece. It is out of reach of all earlier ones, so that the table
    /// needs no clearing.
    start: u32,
}

impl Default for Compressor {
    fn default() -> Self {
        Self {
            seen: Box::new([0; _]),
            start: MAX_DISTANCE as u32 + 1,
        }
    }
}

impl Compressor {
    /// Appends the compressed form of up to [`MAX_PIECE`] bytes, which depends on nothing else.
    #[inline]
    pub fn compress(&mut self, piece: &[u8], out: &mut Vec<u8>) {
        let done = self.compress_to_last_match(piece, out);
        push_literals(&piece[done..], out);
    }

    /// As [`Self::compress`], but if nothing repeats, appends nothing and returns false.
    #[inline]
    pub fn try_compress(&mut self, piece: &[u8], out: &mut Vec<u8>) -> bool {
        let done = self.compress_to_last_match(piece, out);
        if done > 0 {
            push_literals(&piece[done..], out);
        }
        done > 0
    }

    /// Returns how much of the piece is accounted for.
    fn compress_to_last_match(&mut self, piece: &[u8], out: &mut Vec<u8>) -> usize {
        assert!(piece.len() <= MAX_PIECE);
        if self.start > u32::MAX - 2 * MAX_PIECE as u32 {
            *self = Self::default();
        }
        let (start, seen) = (self.start, &mut *self.seen);
        self.start += (piece.len() + MAX_DISTANCE) as u32;

        let word_at = |at| {
            Some(u32::from_le_bytes(
                *piece.get(at..)?.first_chunk::<PROBE>()?,
            ))
        };
        let (mut done, mut at) = (0, 0);
        while let Some(word) = word_at(at) {
            let slot = (word.wrapping_mul(0x9e37_79b1) >> (u32::BITS - TABLE_BITS)) as usize;
            let position = start + at as u32;
            let distance = (position - std::mem::replace(&mut seen[slot], position)) as usize;
            if distance > MAX_DISTANCE || word_at(at - distance) != Some(word) {
                // The longer nothing matches, the less closely it looks.
                at += 1 + (at - done) / 64;
                continue;
            }
            let mut len = PROBE + common_len(&piece[at + PROBE - distance..], &piece[at + PROBE..]);
            while at > done.max(distance) && piece[at - 1] == piece[at - 1 - distance] {
                (at, len) = (at - 1, len + 1);
            }
            push_literals(&piece[done..at], out);
            at += push_copies(distance, len, out);
            done = at;
        }
        done
    }
}

/// `earlier` is the longer.
#[inline(always)]
fn common_len(earlier: &[u8], later: &[u8]) -> usize {
    let mut len = 0;
    for (left, right) in earlier.as_chunks().0.iter().zip(later.as_chunks().0) {
        match u64::from_le_bytes(*left) ^ u64::from_le_bytes(*right) {
            0 => len += 8,
            difference => return len + difference.trailing_zeros() as usize / 8,
        }
    }
    let tails = earlier[len..].iter().zip(&later[len..]);
    len + tails.take_while(|(left, right)| left == right).count()
}

#[inline(always)]
fn push_literals(bytes: &[u8], out: &mut Vec<u8>) {
    for run in bytes.chunks(MAX_LITERALS) {
        out.push(run.len() as u8 - 1);
        out.extend_from_slice(run);
    }
}

/// Returns how many bytes the copies cover, which may leave two.
#[inline(always)]
fn push_copies(distance: usize, len: usize, out: &mut Vec<u8>) -> usize {
    let [high, low] = (distance as u16 - 1).to_be_bytes();
    let mut left = len;
    while left > 2 {
        let copy = left.min(MAX_COPY);
        match copy {
            ..9 => out.extend_from_slice(&[(copy as u8 - 2) << 5 | high, low]),
            _ => out.extend_from_slice(&[0xe0 | high, (copy - 9) as u8, low]),
        }
        left -= copy;
    }
    len - left
}

enum Token {
    /// The bytes come next in the data.
    Literals(usize),
    Copy {
        distance: usize,
        len: usize,
    },
}

#[inline(always)]
fn next_token(data: &mut &[u8]) -> Option<Token> {
    let mut byte = || data.split_off_first().map(|&byte| usize::from(byte));
    let first = byte()?;
    let len = match first >> 5 {
        0 => return Some(Token::Literals(first + 1)),
        7 => byte()? + 9,
        short => short + 2,
    };
    let distance = ((first & 0x1f) << 8 | byte()?) + 1;
    Some(Token::Copy { distance, len })
}

fn expanded_len(mut data: &[u8]) -> Option<usize> {
    let mut total = 0;
    while !data.is_empty() {
        total += match next_token(&mut data)? {
            Token::Literals(len) => data.split_off(..len)?.len(),
            Token::Copy { len, .. } => len,
        };
    }
    Some(total)
}

/// Gives nothing unless the data is sound and expands to exactly `len` bytes.
pub fn decompress(mut data: &[u8], len: usize) -> Option<Vec<u8>> {
    // A short token moves this many bytes, whatever its length, which takes no call and no loop.
    const STRIDE: usize = MAX_LITERALS;

    if len > TRUSTED_LEN && expanded_len(data)? != len {
        return None;
    }
    let mut out = vec![0; len];
    let mut at = 0;
    while !data.is_empty() {
        let room = len - at;
        match next_token(&mut data)? {
            Token::Literals(len) => {
                match data.first_chunk::<STRIDE>().filter(|_| room >= STRIDE) {
                    Some(stride) => out[at..at + STRIDE].copy_from_slice(stride),
                    None => out.get_mut(at..at + len)?.copy_from_slice(data.get(..len)?),
                }
                data = &data[len..];
                at += len;
            }
            Token::Copy { distance, len } => {
                let from = at.checked_sub(distance).filter(|_| len <= room)?;
                let end = at + len;
                if len <= distance.min(STRIDE) && room >= STRIDE {
                    out.copy_within(from..from + STRIDE, at);
                    at = end;
                } else if distance == 1 {
                    let byte = out[from];
                    out[at..end].fill(byte);
                    at = end;
                }
                // A copy that overlaps itself repeats its start, which doubles each time round.
                while at < end {
                    let step = (at - from).min(end - at);
                    out.copy_within(from..from + step, at);
                    at += step;
                }
            }
        }
    }
    (at == len).then_some(out)
}
