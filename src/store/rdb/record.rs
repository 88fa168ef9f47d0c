//! The first pass of reading: splits a file into records, and leaves their values encoded.

use std::borrow::Cow;

use super::fault::{Fault, FaultKind, unsupported};
use super::input::{Input, StoredString};
use super::layout::{Layout, opcode};
use super::templates::{NO_TEMPLATES, Templates};
use super::{Encoded, ModuleIndexes, Version, module, skip};
use crate::primitives::time::Deadline;
use crate::store::keyspace::Usage;

pub enum Record<'a> {
    Aux {
        name: Cow<'a, [u8]>,
        value: Cow<'a, [u8]>,
    },
    Select(u64),
    /// The source of a library.
    Function(Cow<'a, [u8]>),
    Indexes(ModuleIndexes<'a>),
    /// Something that says nothing of the data, such as the size of a table.
    Hint,
    Entry(EncodedEntry<'a>),
    /// The last opcode, without the checksum that may follow.
    End,
}

pub struct EncodedEntry<'a> {
    pub key: Cow<'a, [u8]>,
    pub deadline: Option<Deadline>,
    pub usage: Usage,
    pub is_blessed: bool,
    pub value: Encoded<'a>,
}

/// Reads the record at the start of `input`, and says how many bytes it takes.
#[inline]
pub fn next_record(input: &[u8], version: Version) -> Result<(Record<'_>, usize), Fault> {
    let mut input = Input::new(input);
    match read(&mut input, version, &NO_TEMPLATES, StoredString::expand) {
        Ok(record) => Ok((record, input.offset())),
        Err(cause) => Err(input.fault(cause)),
    }
}

/// The commonest entry: a string whose key and value are both stored as they are. It stays in
/// registers, as a [`Record`] does not.
#[derive(Clone, Copy)]
pub struct Plain<'a> {
    pub key: &'a [u8],
    pub value: &'a [u8],
    pub deadline: Option<Deadline>,
    pub usage: Usage,
    /// The offset of the value in the slice that it was read from.
    pub offset: usize,
}

/// Reads a [`Plain`] entry. If the next record is of another kind, `input` is left as it was.
#[inline(always)]
pub(super) fn read_plain<'a>(input: &mut Input<'a>) -> Option<Plain<'a>> {
    let mut ahead = input.clone();
    let (byte, deadline, usage) = read_prefix(&mut ahead, (None, Usage::Fresh)).ok()?;
    if byte != Layout::String as u8 {
        return None;
    }
    let StoredString::Plain(key) = ahead.stored_string().ok()? else {
        return None;
    };
    let offset = ahead.offset();
    let StoredString::Plain(value) = ahead.stored_string().ok()? else {
        return None;
    };
    *input = ahead;
    Some(Plain {
        key,
        value,
        deadline,
        usage,
        offset,
    })
}

/// Reads any deadline and LRU or LFU data that come before a key, and the byte after them.
#[inline(always)]
pub(super) fn read_prefix(
    input: &mut Input,
    (mut deadline, mut usage): (Option<Deadline>, Usage),
) -> Result<(u8, Option<Deadline>, Usage), FaultKind> {
    loop {
        match input.byte()? {
            opcode::DEADLINE => deadline = deadline_at(input.time()?),
            opcode::DEADLINE_IN_SECONDS => deadline = deadline_at(input.int::<4>()? * 1000),
            opcode::IDLE => usage = Usage::Idle(input.number()?),
            opcode::FREQUENCY => usage = Usage::Frequency(input.byte()?),
            byte => return Ok((byte, deadline, usage)),
        }
    }
}

/// `expand` is given every string that is not part of a value.
#[inline(always)]
pub(super) fn read<'a>(
    input: &mut Input<'a>,
    version: Version,
    templates: &'a Templates,
    expand: impl Fn(StoredString<'a>) -> Result<Cow<'a, [u8]>, FaultKind>,
) -> Result<Record<'a>, FaultKind> {
    let mut deadline = None;
    let mut usage = Usage::Fresh;
    let mut is_blessed = false;
    let layout = loop {
        let byte;
        (byte, deadline, usage) = read_prefix(input, (deadline, usage))?;
        match byte {
            ..opcode::LOWEST => break Layout::parse(byte, version)?,
            opcode::KEY_METADATA if !version.is_valkey() => skip::key_metadata(input)?,
            opcode::BLESSED if !version.is_valkey() => is_blessed = true,
            _ if deadline.is_some() || usage != Usage::Fresh || is_blessed => {
                return Err(FaultKind::Corrupt("a deadline or a key's use has no key"));
            }
            opcode => return read_other(input, opcode, version, expand),
        }
    };
    let key = expand(input.stored_string()?)?;
    Ok(Record::Entry(EncodedEntry {
        key,
        deadline,
        usage,
        is_blessed,
        value: Encoded::skip(input, layout, templates)?,
    }))
}

#[inline]
fn deadline_at(time: i64) -> Option<Deadline> {
    (time != -1).then_some(Deadline(time.max(0).cast_unsigned()))
}

#[cold]
fn read_other<'a>(
    input: &mut Input<'a>,
    opcode: u8,
    version: Version,
    expand: impl Fn(StoredString<'a>) -> Result<Cow<'a, [u8]>, FaultKind>,
) -> Result<Record<'a>, FaultKind> {
    match opcode {
        opcode::AUX => Ok(Record::Aux {
            name: expand(input.stored_string()?)?,
            value: expand(input.stored_string()?)?,
        }),
        opcode::SELECT => input.number().map(Record::Select),
        opcode::FUNCTION => expand(input.stored_string()?).map(Record::Function),
        opcode::SIZES => skip::numbers(input, 2).map(|()| Record::Hint),
        opcode::SLOT_INFO => skip::numbers(input, 3).map(|()| Record::Hint),
        opcode::SLOT_IMPORT => {
            skip::string(input)?;
            input.repeat(|input| skip::numbers(input, 2))?;
            Ok(Record::Hint)
        }
        opcode::HASH_TEMPLATE if version.is_valkey() => {
            Err(unsupported("a command within a snapshot"))
        }
        // The file's reader has kept it, while it was cutting the blocks.
        opcode::HASH_TEMPLATE => {
            skip::numbers(input, 1)?;
            input.repeat(skip::string).map(|()| Record::Hint)
        }
        opcode::MODULE_AUX => Ok(module::read_aux(input)?.map_or(Record::Hint, Record::Indexes)),
        opcode::PRERELEASE_FUNCTION => Err(unsupported("a function from before Redis 7.0")),
        opcode::END => Ok(Record::End),
        _ => Err(FaultKind::UnknownType(opcode)),
    }
}
