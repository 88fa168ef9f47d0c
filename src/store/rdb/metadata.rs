//! Keys' tags and grace periods, in forms that Redis and Valkey pass over: an auxiliary field in a file, and bytes after
//! the value in a payload. `docs/rdb.md` has the layout.

use std::borrow::Cow;

use super::fault::{FaultKind, ensure};
use super::input::Input;
use super::output::{push_count, push_number};
use crate::store::keyspace::{MAX_GRACE, Metadata, check_tags};

/// The name of the auxiliary field, and the mark that follows a payload's value. It ends with the layout's version.
pub const METADATA_FIELD: &str = "shardine-tags-1";

fn push_string(out: &mut Vec<u8>, string: &[u8]) {
    push_count(out, string.len());
    out.extend_from_slice(string);
}

pub(super) fn write(out: &mut Vec<u8>, metadata: &Metadata) {
    push_number(out, metadata.grace.unwrap_or(0));
    push_count(out, metadata.tags.len());
    metadata.tags().for_each(|tag| push_string(out, tag));
}

pub(super) fn read(input: &mut Input) -> Result<Metadata, FaultKind> {
    let grace = input.number()?;
    let mut tags = Vec::new();
    input.repeat(|input| {
        tags.push(input.string()?.into_owned());
        Ok(())
    })?;
    let grace = Some(grace).filter(|&grace| grace > 0);
    let metadata = Metadata { tags, grace };
    let is_sound = grace <= Some(MAX_GRACE) && check_tags(metadata.tags()).is_ok();
    ensure(is_sound, "a key's tags are past their limits")?;
    Ok(metadata)
}

/// Adds a key to the value of a [`METADATA_FIELD`].
pub fn push_key_metadata(field: &mut Vec<u8>, key: &[u8], metadata: &Metadata) {
    push_string(field, key);
    write(field, metadata);
}

/// Shows `visit` each key in the value of a [`METADATA_FIELD`].
pub fn read_key_metadata(
    field: &[u8],
    mut visit: impl FnMut(Cow<[u8]>, Metadata),
) -> Result<(), FaultKind> {
    let mut input = Input::new(field);
    while !input.is_empty() {
        let both = input.string().and_then(|key| Ok((key, read(&mut input)?)));
        // The field is whole, so more input would not help.
        let (key, metadata) = both.or(Err(FaultKind::Corrupt("a field of tags is malformed")))?;
        visit(key, metadata);
    }
    Ok(())
}
