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

/// A short token moves this many bytes, whatever its length, which takes no call and no loop.
const STRIDE: usize = MAX_LITERALS;
const SHORT_PIECE: usize = 512;
const TABLE_BITS: u32 = 12;
/// Matches are looked for by this many bytes.
const PROBE: usize = 4;
const WORD: usize = size_of::<u64>();

pub struct Compressor {
    /// Where each hash of [`PROBE`] bytes was last seen.
    seen: Box<[u32; 1 << TABLE_BITS]>,
    /// The position of the next piece. It is out of reach of all earlier ones, so that the table
    /// needs no clearing.
    start: u32,
    scratch: Vec<u8>,
}

impl Default for Compressor {
    fn default() -> Self {
        Self {
            seen: Box::new([0; _]),
            start: MAX_DISTANCE as u32 + 1,
            scratch: Vec::new(),
        }
    }
}

impl Compressor {
    /// The compressed form of up to [`MAX_PIECE`] bytes, which depends on nothing else.
    pub fn compress(&mut self, piece: &[u8]) -> &[u8] {
        assert!(piece.len() <= MAX_PIECE);
        if self.start > u32::MAX - 2 * MAX_PIECE as u32 {
            *self = Self::default();
        }
        let room = piece.len() + piece.len() / MAX_LITERALS + 2 * STRIDE;
        if self.scratch.len() < room {
            self.scratch.resize(room, 0);
        }
        let start = self.start;
        let seen = &mut *self.seen;
        self.start += (piece.len() + MAX_DISTANCE) as u32;
        let mut tokens = Tokens {
            bytes: &mut self.scratch,
            len: 0,
        };

        let word_at = |at| {
            Some(u32::from_le_bytes(
                *piece.get(at..at + PROBE)?.first_chunk()?,
            ))
        };
        let mut done = 0;
        let mut at = 0;
        while let Some(word) = word_at(at) {
            let slot = (word.wrapping_mul(0x9e37_79b1) >> (u32::BITS - TABLE_BITS)) as usize;
            let position = start + at as u32;
            let distance = (position - std::mem::replace(&mut seen[slot], position)) as usize;
            // In a short piece nearly every slot is out of reach. In a long one, neither reach nor
            // equality is predictable, so they share a branch.
            let is_miss = (piece.len() < SHORT_PIECE && distance > MAX_DISTANCE) || {
                let earlier = word_at(at.saturating_sub(distance)).unwrap_or(0);
                (earlier ^ word) as usize | ((distance - 1) / MAX_DISTANCE) != 0
            };
            if is_miss {
                // The longer nothing has matched, the more bytes are skipped.
                at += 1 + (at - done) / 64;
                continue;
            }
            let mut len = PROBE + common_len(&piece[at + PROBE - distance..], &piece[at + PROBE..]);
            while at > done.max(distance) && piece[at - 1] == piece[at - 1 - distance] {
                at -= 1;
                len += 1;
            }
            tokens.push_literals(&piece[done..], at - done);
            at += tokens.push_copies(distance, len);
            // In records of one size, the match often goes on past a few bytes that differ.
            while let Some(gap) = gap_before_match(&piece[at - distance..], &piece[at..]) {
                tokens.push_few_literals(&piece[at..], gap);
                let rest = at + WORD;
                let len = WORD - gap + common_len(&piece[rest - distance..], &piece[rest..]);
                at += gap + tokens.push_copies(distance, len);
            }
            done = at;
        }
        tokens.push_literals(&piece[done..], piece.len() - done);
        &tokens.bytes[..tokens.len]
    }
}

/// How many bytes come before a match of at least [`PROBE`] that fills the rest of a word, if any does.
#[inline(always)]
fn gap_before_match(earlier: &[u8], later: &[u8]) -> Option<usize> {
    let difference =
        u64::from_le_bytes(*earlier.first_chunk()?) ^ u64::from_le_bytes(*later.first_chunk()?);
    // Records are alike, so these branches are predicted, and the next load need not wait for a count of bits.
    (1..=WORD - PROBE).find(|gap| difference >> (8 * gap) == 0)
}

/// The length of the common prefix. `earlier` must be the longer slice.
#[inline(always)]
fn common_len(earlier: &[u8], later: &[u8]) -> usize {
    let mut len = 0;
    for (left, right) in earlier.as_chunks().0.iter().zip(later.as_chunks().0) {
        match u64::from_le_bytes(*left) ^ u64::from_le_bytes(*right) {
            0 => len += WORD,
            difference => return len + difference.trailing_zeros() as usize / 8,
        }
    }
    let tails = earlier[len..].iter().zip(&later[len..]);
    len + tails.take_while(|(left, right)| left == right).count()
}

/// The output, with space for one stride beyond its largest possible length.
struct Tokens<'a> {
    bytes: &'a mut [u8],
    len: usize,
}

impl Tokens<'_> {
    /// Adds the first `count` bytes of `source`.
    #[inline(always)]
    fn push_literals(&mut self, mut source: &[u8], mut count: usize) {
        while count > 0 {
            let run = count.min(MAX_LITERALS);
            let place = &mut self.bytes[self.len..][..1 + STRIDE];
            place[0] = run as u8 - 1;
            match source.first_chunk::<STRIDE>() {
                Some(stride) => place[1..].copy_from_slice(stride),
                None => place[1..=run].copy_from_slice(&source[..run]),
            }
            self.len += 1 + run;
            source = &source[run..];
            count -= run;
        }
    }

    /// As `push_literals`, for at most a word. `source` must have a whole word.
    #[inline(always)]
    fn push_few_literals(&mut self, source: &[u8], count: usize) {
        let place = &mut self.bytes[self.len..][..1 + WORD];
        place[0] = count as u8 - 1;
        place[1..].copy_from_slice(&source[..WORD]);
        self.len += 1 + count;
    }

    /// Adds copy tokens, and returns how many bytes they cover. Up to two bytes of `len` may be left.
    #[inline(always)]
    fn push_copies(&mut self, distance: usize, len: usize) -> usize {
        let mut left = len;
        while left > MAX_COPY {
            self.push_copy(distance, MAX_COPY);
            left -= MAX_COPY;
        }
        if left <= 2 {
            return len - left;
        }
        self.push_copy(distance, left);
        len
    }

    #[inline(always)]
    fn push_copy(&mut self, distance: usize, len: usize) {
        let [high, low] = (distance as u16 - 1).to_be_bytes();
        let is_long = len >= 9;
        let second = if is_long { (len - 9) as u8 } else { low };
        let token = [(len.min(9) as u8 - 2) << 5 | high, second, low];
        self.bytes[self.len..][..token.len()].copy_from_slice(&token);
        self.len += 2 + usize::from(is_long);
    }
}

enum Token {
    /// This many literal bytes follow the token.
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
