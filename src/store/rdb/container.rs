//! Reads the three forms in which Redis has packed many elements into one string.

use super::fault::{FaultKind, ensure};
use super::input::Input;
use super::listpack::{self, END};
use crate::store::types::set::Member;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Container {
    /// Used since Redis 7.0.
    Listpack,
    /// Used from Redis 2.6 to 6.2.
    Ziplist,
    /// Used for hashes before Redis 2.6.
    Zipmap,
}

/// In a ziplist or a zipmap, says that a length follows in four bytes.
const LONG: u8 = 254;

pub struct Elements<'a> {
    container: Container,
    input: Input<'a>,
    /// The header's count, unless there are too many for it.
    declared: Option<usize>,
    seen: usize,
    /// Where the last element started.
    previous: usize,
}

impl<'a> Elements<'a> {
    pub fn new(container: Container, bytes: &'a [u8]) -> Result<Self, FaultKind> {
        let mut input = Input::new(bytes);
        let declared = read_header(&mut input, container).map_err(within_container)?;
        Ok(Self {
            container,
            previous: input.offset(),
            input,
            declared,
            seen: 0,
        })
    }

    /// How many elements to reserve space for.
    pub fn expected(&self) -> usize {
        self.declared.unwrap_or(0).min(self.input.rest().len())
    }

    /// The next element. Do not call it again once it has returned `None`.
    #[inline(always)]
    pub fn next(&mut self) -> Result<Option<Member<'a>>, FaultKind> {
        self.read().map_err(within_container)
    }

    /// An element that must be there.
    #[inline(always)]
    pub fn required(&mut self) -> Result<Member<'a>, FaultKind> {
        match self.next()? {
            Some(element) => Ok(element),
            None => Err(FaultKind::Corrupt("a packed collection lacks an element")),
        }
    }

    #[inline]
    pub fn int(&mut self) -> Result<i64, FaultKind> {
        match self.required()?.canonical() {
            Member::Int(value) => Ok(value),
            Member::Bytes(_) => Err(FaultKind::Corrupt("a packed element should be an integer")),
        }
    }

    #[inline(always)]
    fn read(&mut self) -> Result<Option<Member<'a>>, FaultKind> {
        let first = self.input.byte()?;
        if first == END {
            let is_whole = self.declared.is_none_or(|count| count == self.seen);
            let is_whole = is_whole && self.input.is_empty();
            ensure(is_whole, "a packed collection does not end as declared")?;
            return Ok(None);
        }
        let element = match self.container {
            Container::Listpack => listpack::read_element(&mut self.input, first)?,
            Container::Ziplist => self.read_from_ziplist(first)?,
            Container::Zipmap => self.read_from_zipmap(first)?,
        };
        self.seen += 1;
        Ok(Some(element))
    }

    /// An element is the size of the one before it, a tag, and an integer or a string.
    fn read_from_ziplist(&mut self, first: u8) -> Result<Member<'a>, FaultKind> {
        let input = &mut self.input;
        let start = input.offset() - 1;
        let distance = start - std::mem::replace(&mut self.previous, start);
        let is_linked = length(input, first)? == distance;
        ensure(is_linked, "a ziplist's element has two different sizes")?;
        let len = match input.byte()? {
            tag @ ..0x40 => tag.into(),
            tag @ 0x40..0x80 => u16::from_be_bytes([tag & 0x3f, input.byte()?]).into(),
            0x80..0xc0 => u32::from_be_bytes(input.array()?),
            0xc0 => return input.int::<2>().map(Member::Int),
            0xd0 => return input.int::<4>().map(Member::Int),
            0xe0 => return input.int::<8>().map(Member::Int),
            0xf0 => return input.int::<3>().map(Member::Int),
            0xfe => return input.int::<1>().map(Member::Int),
            tag @ 0xf1..0xfe => return Ok(Member::Int((tag - 0xf1).into())),
            _ => {
                return Err(FaultKind::Corrupt("a ziplist's element has an unknown tag"));
            }
        };
        input.take(len as usize).map(Member::Bytes)
    }

    /// An element is a length and a string. A value also says how many unused bytes follow it.
    fn read_from_zipmap(&mut self, first: u8) -> Result<Member<'a>, FaultKind> {
        let input = &mut self.input;
        let len = length(input, first)?;
        let is_value = self.seen % 2 == 1;
        let unused = if is_value { input.byte()? } else { 0 };
        let string = input.take(len)?;
        input.take(unused.into())?;
        Ok(Member::Bytes(string))
    }
}

fn length(input: &mut Input, first: u8) -> Result<usize, FaultKind> {
    match first {
        LONG => Ok(u32::from_le_bytes(input.array()?) as usize),
        _ => Ok(first.into()),
    }
}

fn read_header(input: &mut Input, container: Container) -> Result<Option<usize>, FaultKind> {
    if container == Container::Zipmap {
        let pairs = input.byte()?;
        return Ok((pairs < LONG).then_some(2 * usize::from(pairs)));
    }
    let len = input.rest().len();
    let size = u32::from_le_bytes(input.array()?) as usize;
    ensure(size == len, "a packed collection has two different sizes")?;
    if container == Container::Ziplist {
        // The offset of the last element, which nothing here uses.
        input.take(4)?;
    }
    let count = u16::from_le_bytes(input.array()?);
    Ok((count < u16::MAX).then_some(count.into()))
}

/// Turns truncation into corruption: the string around a container is whole, so more input would not help.
#[cold]
pub fn within_container(cause: FaultKind) -> FaultKind {
    match cause {
        FaultKind::Truncated => FaultKind::Corrupt("a packed collection runs past its end"),
        _ => cause,
    }
}
