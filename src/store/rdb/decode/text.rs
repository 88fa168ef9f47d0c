//! An element's bytes, borrowed from the input wherever they are stored plainly.

use std::borrow::Cow;

use crate::store::rdb::container::{Container, Elements};
use crate::store::rdb::fault::FaultKind;
use crate::store::rdb::input::{Input, StoredString};
use crate::store::types::set::Member;

pub enum Text<'a> {
    Borrowed(&'a [u8]),
    Digits { len: u8, digits: [u8; 20] },
    Owned(Box<[u8]>),
}

impl<'a> Text<'a> {
    #[inline(always)]
    pub fn read(input: &mut Input<'a>) -> Result<Self, FaultKind> {
        Ok(match input.stored_string()? {
            StoredString::Int(value) => Member::Int(value).into(),
            string => match string.expand()? {
                Cow::Borrowed(bytes) => Self::Borrowed(bytes),
                Cow::Owned(bytes) => Self::Owned(bytes.into()),
            },
        })
    }

    #[inline(always)]
    pub fn read_pair(input: &mut Input<'a>) -> Result<[Self; 2], FaultKind> {
        Ok([Self::read(input)?, Self::read(input)?])
    }

    /// All the elements of a container.
    pub fn unpack(container: Container, bytes: &'a [u8]) -> Result<Vec<Self>, FaultKind> {
        let mut elements = Elements::new(container, bytes)?;
        let mut texts = Vec::with_capacity(elements.expected());
        while let Some(element) = elements.next()? {
            texts.push(element.into());
        }
        Ok(texts)
    }
}

impl<'a> From<Member<'a>> for Text<'a> {
    #[inline(always)]
    fn from(element: Member<'a>) -> Self {
        match element {
            Member::Bytes(bytes) => Self::Borrowed(bytes),
            Member::Int(_) => element.with_bytes(|text| {
                let mut digits = [0; _];
                digits[..text.len()].copy_from_slice(text);
                let len = text.len() as u8;
                Self::Digits { len, digits }
            }),
        }
    }
}

impl AsRef<[u8]> for Text<'_> {
    #[inline(always)]
    fn as_ref(&self) -> &[u8] {
        match self {
            Self::Borrowed(bytes) => bytes,
            Self::Digits { len, digits } => &digits[..usize::from(*len)],
            Self::Owned(bytes) => bytes,
        }
    }
}
