//! Keys' tags, grace periods and blessings, in forms that Redis and Valkey pass over: auxiliary fields in a file, and
//! bytes after the value in a payload. `docs/rdb.md` has the layout.

use std::borrow::Cow;

use super::Writer;
use super::fault::{FaultKind, ensure};
use super::input::Input;
use super::output::{push_count, push_number};
use crate::store::keyspace::{MAX_GRACE, Metadata, check_tags};

/// Each is the name of an auxiliary field, and a mark that follows a payload's value. It ends with the layout's version.
const TAGS: &str = "shardine-tags-1";
const BLESSED: &str = "shardine-blessed-1";

fn push_string(out: &mut Vec<u8>, string: &[u8]) {
    push_count(out, string.len());
    out.extend_from_slice(string);
}

fn write_tags(out: &mut Vec<u8>, metadata: &Metadata) {
    push_number(out, metadata.grace.unwrap_or(0));
    push_count(out, metadata.tags.len());
    metadata.tags().for_each(|tag| push_string(out, tag));
}

fn read_tags(input: &mut Input) -> Result<Metadata, FaultKind> {
    let grace = input.number()?;
    let mut tags = Vec::new();
    input.repeat(|input| {
        tags.push(input.string()?.into_owned());
        Ok(())
    })?;
    let grace = Some(grace).filter(|&grace| grace > 0);
    let metadata = Metadata {
        tags,
        grace,
        is_blessed: false,
    };
    let is_sound = grace <= Some(MAX_GRACE) && check_tags(metadata.tags()).is_ok();
    ensure(is_sound, "a key's tags are past their limits")?;
    Ok(metadata)
}

/// Writes what follows the value in a payload.
pub(super) fn write_after_value(out: &mut Vec<u8>, metadata: &Metadata) {
    if metadata.has_tags_or_grace() {
        out.extend_from_slice(TAGS.as_bytes());
        write_tags(out, metadata);
    }
    if metadata.is_blessed {
        out.extend_from_slice(BLESSED.as_bytes());
    }
}

/// As in Redis, bytes that mean nothing here are passed over.
pub(super) fn read_after_value(mut rest: &[u8]) -> Result<Metadata, FaultKind> {
    let mut metadata = Metadata::default();
    if let Some(mut input) = rest.strip_prefix(TAGS.as_bytes()).map(Input::new) {
        metadata = read_tags(&mut input)?;
        rest = input.rest();
    }
    metadata.is_blessed = rest.starts_with(BLESSED.as_bytes());
    Ok(metadata)
}

/// The values of the auxiliary fields for some keys of one database.
#[derive(Default)]
pub struct MetadataFields {
    tags: Vec<u8>,
    blessed: Vec<u8>,
}

impl MetadataFields {
    pub fn bytes(&self) -> usize {
        self.tags.len() + self.blessed.len()
    }

    pub fn push(&mut self, key: &[u8], metadata: &Metadata) {
        if metadata.has_tags_or_grace() {
            push_string(&mut self.tags, key);
            write_tags(&mut self.tags, metadata);
        }
        if metadata.is_blessed {
            push_string(&mut self.blessed, key);
        }
    }

    /// Writes the fields that have any keys, and empties them.
    pub fn flush(&mut self, writer: &mut Writer, out: &mut Vec<u8>) {
        for (name, value) in [(TAGS, &mut self.tags), (BLESSED, &mut self.blessed)] {
            if !value.is_empty() {
                writer.aux(out, name, &value[..]);
                value.clear();
            }
        }
    }

    pub fn has_name(name: &[u8]) -> bool {
        [TAGS, BLESSED].map(str::as_bytes).contains(&name)
    }

    /// Shows `visit` each key in the value of one of the fields.
    pub fn read(
        (name, value): (&[u8], &[u8]),
        mut visit: impl FnMut(Cow<[u8]>, Metadata),
    ) -> Result<(), FaultKind> {
        let mut input = Input::new(value);
        while !input.is_empty() {
            let both = input
                .string()
                .and_then(|key| match name == TAGS.as_bytes() {
                    true => Ok((key, read_tags(&mut input)?)),
                    false => Ok((key, Metadata::BLESSED)),
                });
            // The field is whole, so more input would not help.
            let malformed = FaultKind::Corrupt("a field of tags or blessings is malformed");
            let (key, metadata) = both.or(Err(malformed))?;
            visit(key, metadata);
        }
        Ok(())
    }
}
