//! Goes through a set's members, in any of its forms.

use std::ops::Range;

use super::Member;
use super::int_set::IntSet;
use crate::store::types::packed::Strings;
use crate::store::types::{hash, member_table};

#[derive(Clone)]
pub(super) enum Iter<'a> {
    Ints(&'a IntSet, Range<usize>),
    Packed(Strings<'a>),
    Table(member_table::Iter<'a>),
    Fields(hash::Iter<'a>),
}

impl<'a> Iterator for Iter<'a> {
    type Item = Member<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Member<'a>> {
        Some(match self {
            Self::Ints(ints, indices) => Member::Int(ints.get(indices.next()?)),
            Self::Packed(strings) => Member::Bytes(strings.next()?),
            Self::Table(entries) => Member::Bytes(entries.next()?.0),
            Self::Fields(fields) => Member::Bytes(fields.next()?.0),
        })
    }
}
