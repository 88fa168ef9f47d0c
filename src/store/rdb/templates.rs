//! The field names of Redis's compact hashes. A file lists each set of names once, as a template with an ID, before
//! the hashes that use it. A payload has the names in the hash itself.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::container::{Container, Elements};
use super::fault::{FaultKind, ensure};
use super::input::Input;
use super::skip;

pub type Names = Arc<[Box<[u8]>]>;

/// How a payload stores the names.
const IN_LISTPACK: u64 = 0;
const AS_STRINGS: u64 = 1;

/// The templates that a file has given so far.
#[derive(Clone, Default)]
pub struct Templates(BTreeMap<u64, Names>);

pub static NO_TEMPLATES: Templates = Templates(BTreeMap::new());

impl Templates {
    /// Reads a template's record, after its opcode.
    pub(super) fn add(&mut self, input: &mut Input) -> Result<(), FaultKind> {
        let (id, names) = (input.number()?, read_strings(input)?);
        let is_new = self.0.insert(id, names).is_none();
        ensure(is_new, "two hash templates have the same ID")
    }

    pub(super) fn get(&self, id: u64) -> Result<&Names, FaultKind> {
        (self.0.get(&id)).ok_or(FaultKind::Corrupt("a hash's template is missing"))
    }
}

/// Reads the names that a payload has before a hash's values.
pub fn read_names(input: &mut Input) -> Result<Names, FaultKind> {
    if !is_in_listpack(input)? {
        return read_strings(input);
    }
    let bytes = input.string()?;
    let mut elements = Elements::new(Container::Listpack, &bytes)?;
    let mut names = Vec::with_capacity(elements.expected());
    while let Some(name) = elements.next()? {
        names.push(name.with_bytes(|bytes| bytes.into()));
    }
    Ok(names.into())
}

pub fn skip_names(input: &mut Input) -> Result<(), FaultKind> {
    match is_in_listpack(input)? {
        true => skip::string(input),
        false => input.repeat(skip::string),
    }
}

fn is_in_listpack(input: &mut Input) -> Result<bool, FaultKind> {
    match input.number()? {
        IN_LISTPACK => Ok(true),
        AS_STRINGS => Ok(false),
        _ => Err(FaultKind::Corrupt("a hash's names have an unknown form")),
    }
}

fn read_strings(input: &mut Input) -> Result<Names, FaultKind> {
    let mut names = Vec::new();
    input.repeat(|input| input.string().map(|name| names.push(name.into())))?;
    Ok(names.into())
}
