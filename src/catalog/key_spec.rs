//! Where a command's keys are among its arguments, in the terms of Redis's key specifications.

use std::iter::StepBy;
use std::ops::Range;

use super::Args;
use crate::primitives::number::parse_int;

bitflags::bitflags! {
    /// What a command does with a key. COMMAND reports these under their own names.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct KeyUse: u16 {
        const RO = 1;
        const RW = 1 << 1;
        const OW = 1 << 2;
        const RM = 1 << 3;
        const ACCESS = 1 << 4;
        const UPDATE = 1 << 5;
        const INSERT = 1 << 6;
        const DELETE = 1 << 7;
        const NOT_KEY = 1 << 8;
        const INCOMPLETE = 1 << 9;
        const VARIABLE_FLAGS = 1 << 10;
    }
}

impl KeyUse {
    pub const RO_ACCESS: Self = Self::RO.union(Self::ACCESS);
    pub const RW_UPDATE: Self = Self::RW.union(Self::UPDATE);
    pub const RW_INSERT: Self = Self::RW.union(Self::INSERT);
    pub const RW_DELETE: Self = Self::RW.union(Self::DELETE);
    pub const RW_ACCESS_UPDATE: Self = Self::RW_UPDATE.union(Self::ACCESS);
    pub const RW_ACCESS_INSERT: Self = Self::RW_INSERT.union(Self::ACCESS);
    pub const RW_ACCESS_DELETE: Self = Self::RW_DELETE.union(Self::ACCESS);
    pub const OW_UPDATE: Self = Self::OW.union(Self::UPDATE);
    pub const OW_INSERT: Self = Self::OW.union(Self::INSERT);
    pub const RM_DELETE: Self = Self::RM.union(Self::DELETE);
}

#[derive(Clone, Copy, Debug)]
pub enum Begin {
    Index(usize),
    /// The keys begin just after the first `keyword` at or past argument `from`.
    Keyword {
        keyword: &'static str,
        from: usize,
    },
}

#[derive(Clone, Copy, Debug)]
pub enum Find {
    /// The last key is `last` places after the first or, if `last` is negative, that far from the end. A
    /// `limit` of 2 uses only the first half of the remaining arguments.
    Range {
        last: isize,
        step: usize,
        limit: usize,
    },
    /// One argument gives the number of keys, and the keys follow it.
    Counted { step: usize },
}

#[derive(Clone, Copy, Debug)]
pub struct KeySpec {
    pub usage: KeyUse,
    pub begin: Begin,
    pub find: Find,
}

impl KeySpec {
    /// One key at a fixed position.
    pub const fn at(index: usize, usage: KeyUse) -> Self {
        Self::range(index, 0, 1, usage)
    }

    /// See [`Find::Range`].
    pub const fn range(first: usize, last: isize, step: usize, usage: KeyUse) -> Self {
        Self {
            usage,
            begin: Begin::Index(first),
            find: Find::Range {
                last,
                step,
                limit: 0,
            },
        }
    }

    /// A number of keys at `index`, followed by the keys.
    pub const fn counted(index: usize, step: usize, usage: KeyUse) -> Self {
        Self {
            usage,
            begin: Begin::Index(index),
            find: Find::Counted { step },
        }
    }

    /// The distance from one key to the next.
    pub fn step(&self) -> usize {
        let (Find::Range { step, .. } | Find::Counted { step }) = self.find;
        step
    }

    /// The keys' positions, or `None` if the arguments are malformed.
    pub fn positions(&self, args: &Args) -> Option<StepBy<Range<usize>>> {
        let first = match self.begin {
            Begin::Index(index) => index,
            Begin::Keyword { keyword, from } => {
                match (from..args.len() - 1).find(|&at| args.is(at, keyword)) {
                    Some(at) => at + 1,
                    None => return Some((0..0).step_by(1)),
                }
            }
        };
        let (range, step) = match self.find {
            Find::Range { last, step, .. } if last >= 0 => (first..first + last as usize + 1, step),
            Find::Range { last, step, limit } => {
                let end = first + args.len().checked_sub(first)? / limit.max(1);
                (first..(end + 1).checked_add_signed(last)?, step)
            }
            Find::Counted { step } => {
                let count = usize::try_from(parse_int(args.optional(first)?)?).ok()?;
                (
                    first + 1..count.checked_mul(step)?.checked_add(first + 1)?,
                    step,
                )
            }
        };
        (range.end <= args.len()).then(|| range.step_by(step))
    }
}
