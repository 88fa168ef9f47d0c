//! A cursor over bytes that are not trusted, with the format's lengths and strings.

use std::borrow::Cow;

use super::fault::{Fault, FaultKind, ensure};
use super::layout::marker;
use super::lzf;

/// The collections keep lengths and offsets in 32 bits.
const MAX_STRING: u64 = 3 << 30;

#[derive(Clone)]
pub struct Input<'a> {
    rest: &'a [u8],
    /// The offset of the end of `rest`.
    end: usize,
}

/// A string as it is stored.
#[derive(Clone, Copy)]
pub enum StoredString<'a> {
    Plain(&'a [u8]),
    Int(i64),
    Compressed { data: &'a [u8], len: usize },
}

impl<'a> StoredString<'a> {
    #[inline(always)]
    pub fn expand(self) -> Result<Cow<'a, [u8]>, FaultKind> {
        Ok(match self {
            Self::Plain(bytes) => Cow::Borrowed(bytes),
            Self::Int(value) => Cow::Owned(itoa::Buffer::new().format(value).into()),
            Self::Compressed { data, len } => {
                let expanded = lzf::decompress(data, len);
                Cow::Owned(expanded.ok_or(FaultKind::Corrupt("a compressed string is damaged"))?)
            }
        })
    }
}

impl<'a> Input<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self {
            rest: bytes,
            end: bytes.len(),
        }
    }

    #[inline]
    pub fn offset(&self) -> usize {
        self.end - self.rest.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    /// A fault at the offset where reading stopped.
    #[inline]
    pub fn fault(&self, cause: FaultKind) -> Fault {
        let offset = self.offset();
        Fault { offset, cause }
    }

    #[inline(always)]
    pub fn take(&mut self, len: usize) -> Result<&'a [u8], FaultKind> {
        match self.rest.split_off(..len) {
            Some(bytes) => Ok(bytes),
            None => Err(FaultKind::Truncated),
        }
    }

    #[inline(always)]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], FaultKind> {
        let Some((bytes, rest)) = self.rest.split_first_chunk() else {
            return Err(FaultKind::Truncated);
        };
        self.rest = rest;
        Ok(*bytes)
    }

    #[inline(always)]
    pub fn byte(&mut self) -> Result<u8, FaultKind> {
        self.array().map(|[byte]| byte)
    }

    /// A signed, little-endian integer of `N` bytes.
    #[inline(always)]
    pub fn int<const N: usize>(&mut self) -> Result<i64, FaultKind> {
        let mut wide = [0; 8];
        wide[8 - N..].copy_from_slice(&self.array::<N>()?);
        Ok(i64::from_le_bytes(wide) >> (64 - 8 * N))
    }

    /// A Unix time in milliseconds.
    #[inline]
    pub fn time(&mut self) -> Result<i64, FaultKind> {
        self.int::<8>()
    }

    #[inline(always)]
    pub fn number(&mut self) -> Result<u64, FaultKind> {
        let first = self.byte()?;
        self.number_from(first)
    }

    #[inline(always)]
    fn number_from(&mut self, first: u8) -> Result<u64, FaultKind> {
        Ok(match first {
            ..marker::LENGTH_14 => first.into(),
            marker::LENGTH_14..marker::LENGTH_32 => {
                u16::from_be_bytes([first - marker::LENGTH_14, self.byte()?]).into()
            }
            marker::LENGTH_32 => u32::from_be_bytes(self.array()?).into(),
            marker::LENGTH_64 => u64::from_be_bytes(self.array()?),
            _ => return Err(FaultKind::Corrupt("a length has an unknown form")),
        })
    }

    /// Reads a count of items or bytes. Do not trust it until that many have been read.
    #[inline(always)]
    pub fn count(&mut self) -> Result<usize, FaultKind> {
        Ok(usize::try_from(self.number()?).unwrap_or(usize::MAX))
    }

    #[inline(always)]
    pub fn stored_string(&mut self) -> Result<StoredString<'a>, FaultKind> {
        Ok(match self.byte()? {
            marker::INT_8 => StoredString::Int(self.int::<1>()?),
            marker::INT_16 => StoredString::Int(self.int::<2>()?),
            marker::INT_32 => StoredString::Int(self.int::<4>()?),
            marker::COMPRESSED => {
                let stored = self.count()?;
                let len = string_len(self.number()?)?;
                let is_possible = len / lzf::MAX_EXPANSION <= stored;
                ensure(is_possible, "a compressed string claims too many bytes")?;
                let data = self.take(stored)?;
                StoredString::Compressed { data, len }
            }
            first => {
                let len = string_len(self.number_from(first)?)?;
                StoredString::Plain(self.take(len)?)
            }
        })
    }

    #[inline(always)]
    pub fn string(&mut self) -> Result<Cow<'a, [u8]>, FaultKind> {
        self.stored_string()?.expand()
    }

    /// Reads a count, and then that many of something that takes at least a byte.
    #[inline]
    pub fn repeat(
        &mut self,
        mut read: impl FnMut(&mut Self) -> Result<(), FaultKind>,
    ) -> Result<(), FaultKind> {
        (0..self.count()?).try_for_each(|_| read(self))
    }
}

#[inline(always)]
fn string_len(len: u64) -> Result<usize, FaultKind> {
    ensure(len <= MAX_STRING, "a string claims to be over 3 GB long")?;
    Ok(len as usize)
}
