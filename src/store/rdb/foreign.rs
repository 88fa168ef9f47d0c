//! Records that this server cannot hold. Loading stops at the first, and names its key. A check
//! passes over each, so that it can list them all.

use super::fault::{FaultKind, quoted, unsupported};
use super::input::Input;
use super::layout::{Layout, opcode};
use super::templates::Templates;
use super::{Version, record, skip};
use crate::store::keyspace::Usage;

/// A type of Redis or Valkey that this server lacks.
struct ForeignType {
    name: &'static str,
    skip: fn(&mut Input) -> Result<(), FaultKind>,
}

fn foreign_type(byte: u8, version: Version) -> Option<ForeignType> {
    Some(match (version.number(), byte) {
        (16 | 17, 33) => ForeignType {
            name: "the Roaring bitmap type",
            skip: |input| skip::numbers(input, 1).and_then(|()| skip::string(input)),
        },
        (15, 33) | (17, 36) => ForeignType {
            name: "the GCRA type",
            skip: |input| skip::numbers(input, 1),
        },
        (81, 23) => ForeignType {
            name: "the path hash type",
            skip: |input| {
                input.repeat(|path| skip::string(path).and_then(|()| path.repeat(skip::pair)))
            },
        },
        _ => return None,
    })
}

/// The fault for a value whose first byte is not one of the layouts that are read.
#[cold]
pub fn refusal_of_type(byte: u8, version: Version) -> FaultKind {
    match foreign_type(byte, version) {
        Some(known) => unsupported(known.name),
        None if version.may_have_unknown_types() => unsupported(format!("the type {byte}")),
        None => FaultKind::UnknownType(byte),
    }
}

/// A record that this server cannot hold.
pub struct Foreign {
    pub cause: FaultKind,
    /// The record's length, which is unknown if the record cannot even be skipped.
    pub len: Option<usize>,
}

/// Looks again at a record that reading has refused with `what`.
#[cold]
pub fn examine(
    bytes: &[u8],
    version: Version,
    templates: &Templates,
    what: &str,
) -> Result<Foreign, FaultKind> {
    let mut input = Input::new(bytes);
    let mut key = None;
    let len = match pass_over(&mut input, version, templates, &mut key) {
        Ok(()) => Some(input.offset()),
        // More of the file may be on its way.
        Err(FaultKind::Truncated) => return Err(FaultKind::Truncated),
        Err(_) => None,
    };
    let cause = match key {
        Some(key) => unsupported(format!("{what}, in the key {},", quoted(&key))),
        None => unsupported(what),
    };
    Ok(Foreign { cause, len })
}

fn pass_over(
    input: &mut Input,
    version: Version,
    templates: &Templates,
    key: &mut Option<Vec<u8>>,
) -> Result<(), FaultKind> {
    let next_byte =
        |input: &mut Input| record::read_prefix(input, (None, Usage::Fresh)).map(|(byte, ..)| byte);
    let mut byte = next_byte(input)?;
    if byte == opcode::BLESSED {
        byte = next_byte(input)?;
    }
    if byte == opcode::KEY_METADATA {
        input.repeat(|input| input.take(4).and_then(|_| skip::module_fields(input)))?;
        byte = next_byte(input)?;
    }
    if byte < opcode::LOWEST {
        *key = Some(input.string()?.into_owned());
    }
    match byte {
        _ if byte == opcode::MODULE_AUX || byte == Layout::Module as u8 => {
            skip::numbers(input, 1).and_then(|()| skip::module_fields(input))
        }
        _ if let Some(known) = foreign_type(byte, version) => (known.skip)(input),
        _ => skip::value(input, Layout::parse(byte, version)?, templates),
    }
}
