//! The count argument that SRANDMEMBER, HRANDFIELD and ZRANDMEMBER share, and the drawing of the members. Every
//! member is as likely to be drawn as any other.

use std::hash::Hash;

use ahash::AHashSet;
use fastrand::Rng;

use crate::catalog::Args;
use crate::resp::{Encoder, Error, Reply};

/// A sample that repeats members is not bounded by its collection, so it is refused past this.
const MAX_REPLY_BYTES: usize = 512 << 20;
/// The least that a reply spends on framing a string.
const FRAMING_BYTES: usize = 6;
const OUT_OF_RANGE: Error = Error::new("ERR value is out of range");

#[derive(Clone, Copy)]
pub enum Sample {
    Distinct(usize),
    Repeating(usize),
}

/// Whether each member of a reply comes with its value or score.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    Members,
    Pairs,
}

impl Detail {
    /// Begins a reply that lists this many members.
    #[inline]
    pub fn begin(self, reply: Reply<'_>, members: usize) -> Encoder<'_> {
        let mut out = reply.encoder();
        match self {
            Self::Members => out.array(members),
            Self::Pairs => out.pairs(members),
        }
        out
    }
}

impl Sample {
    /// Reads the count at argument 2.
    pub fn parse(args: &Args) -> Result<Self, Error> {
        let count = args.int_within(2, -i64::MAX..=i64::MAX)?;
        let size = count.unsigned_abs() as usize;
        Ok(if count < 0 {
            Self::Repeating(size)
        } else {
            Self::Distinct(size)
        })
    }

    /// Reads the count, and the keyword that may follow it to ask for pairs.
    pub fn parse_with(args: &Args, keyword: &str) -> Result<(Self, Detail), Error> {
        let sample = Self::parse(args)?;
        if args.len() == 3 {
            return Ok((sample, Detail::Members));
        }
        if args.len() > 4 || !args.is(3, keyword) {
            return Err(Error::SYNTAX);
        }
        let (Self::Distinct(count) | Self::Repeating(count)) = sample;
        if count > i64::MAX as usize / 2 {
            return Err(OUT_OF_RANGE);
        }
        Ok((sample, Detail::Pairs))
    }

    /// How many members will be drawn from a collection of this size.
    pub fn size(self, population: usize) -> usize {
        match self {
            Self::Distinct(count) => count.min(population),
            Self::Repeating(count) => count,
        }
    }

    /// Draws from a collection, given as its size, all its entries and a way to pick one at random.
    /// `write` returns about how many bytes of strings it wrote.
    pub fn draw<Member: Copy + Hash + Eq, Extra>(
        self,
        rng: &mut Rng,
        population: usize,
        all: impl Iterator<Item = (Member, Extra)>,
        pick: impl Fn(&mut Rng) -> Option<(Member, Extra)>,
        mut write: impl FnMut(Member, Extra) -> usize,
    ) -> Result<(), Error> {
        let mut wanted = self.size(population);
        let picks = std::iter::from_fn(|| pick(rng));
        match self {
            Self::Repeating(_) => {
                let framing = wanted.saturating_mul(FRAMING_BYTES);
                let mut room = MAX_REPLY_BYTES.checked_sub(framing).ok_or(OUT_OF_RANGE)?;
                for (member, extra) in picks.take(wanted) {
                    room = room.checked_sub(write(member, extra)).ok_or(OUT_OF_RANGE)?;
                }
            }
            // With so few wanted, a pick seldom repeats an earlier one.
            Self::Distinct(_) if wanted * 8 <= population => {
                let mut seen = AHashSet::with_capacity(wanted);
                let fresh = picks.filter(|(member, _)| seen.insert(*member));
                for (member, extra) in fresh.take(wanted) {
                    write(member, extra);
                }
            }
            Self::Distinct(_) => {
                for ((member, extra), left) in all.zip((1..=population).rev()) {
                    if rng.usize(..left) < wanted {
                        write(member, extra);
                        wanted -= 1;
                    }
                }
            }
        }
        Ok(())
    }
}
