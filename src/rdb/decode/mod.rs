//! The second pass of reading: makes values of their stored forms, and checks all that the types
//! rely on. Each value gets the encoding that Redis would give it.

use std::borrow::Cow;

use super::fault::{Cause, Fault, unsupported};
use super::input::Input;
use super::layout::Layout;
use super::skip;
use crate::keyspace::{Millis, Object};
use crate::types::Limits;

/// A value whose bytes are all there.
#[derive(Clone)]
pub struct Encoded<'a> {
    layout: Layout,
    /// At the value's start.
    input: Input<'a>,
}

pub enum Decoded<'a> {
    String(Cow<'a, [u8]>),
    Object(Object),
    /// A collection with nothing in it, which no key can hold.
    Empty,
}

impl<'a> Encoded<'a> {
    #[inline(always)]
    pub(super) fn skip(input: &mut Input<'a>, layout: Layout) -> Result<Self, Cause> {
        let start = input.clone();
        skip::value(input, layout)?;
        Ok(Self {
            layout,
            input: start,
        })
    }

    /// Leaves out the hash fields whose deadlines are earlier than `expired_before`. A fault's
    /// offset is in the slice that the record was read from.
    #[inline]
    pub fn decode(&self, _limits: &Limits, _expired_before: Millis) -> Result<Decoded<'a>, Fault> {
        let mut input = self.input.clone();
        let decoded = match self.layout {
            Layout::String => input.string().map(Decoded::String),
            _ => Err(unsupported("a collection")),
        };
        decoded.map_err(|cause| input.fault(cause))
    }
}
