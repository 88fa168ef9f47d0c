//! What DUMP gives and RESTORE takes: one value with no key, then a version and a checksum.

use std::borrow::Cow;

use super::fault::{FaultKind, unsupported};
use super::input::Input;
use super::layout::{Layout, opcode};
use super::templates::NO_TEMPLATES;
use super::{
    Checksum, Encoded, Needs, Record, Version, Writer, metadata, module, next_record, skip,
};
use crate::store::keyspace::{Metadata, Value};
use crate::store::types::added::TypeSet;

/// A payload whose version and checksum have been checked.
#[derive(Clone, Copy)]
pub struct DumpPayload<'a> {
    body: &'a [u8],
    version: Version,
}

struct Parts<'a> {
    layout: Layout,
    /// The bytes of the layout and the value alone.
    bare: &'a [u8],
    value: Encoded<'a>,
    /// What follows the value.
    rest: &'a [u8],
}

impl<'a> DumpPayload<'a> {
    /// The payload of a value, under the lowest version that holds it.
    pub fn write(writer: &mut Writer, value: Value) -> Vec<u8> {
        Self::write_with(writer, value, &Metadata::default())
    }

    /// As [`Self::write`], with the key's metadata.
    pub fn write_with(writer: &mut Writer, value: Value, metadata: &Metadata) -> Vec<u8> {
        let mut body = Vec::with_capacity(1024);
        let layout = writer.value(&mut body, None, value);
        metadata::write_after_value(&mut body, metadata);
        seal(body, layout.version())
    }

    /// What FUNCTION DUMP gives.
    pub fn of_libraries<'s>(sources: impl Iterator<Item = &'s [u8]>) -> Vec<u8> {
        let mut writer = Writer::new(true);
        let mut body = Vec::new();
        sources.for_each(|source| writer.function(&mut body, source));
        seal(body, Version::BASE)
    }

    pub fn libraries(self) -> Result<Vec<Cow<'a, [u8]>>, FaultKind> {
        let mut rest = self.body;
        let mut sources = Vec::new();
        while !rest.is_empty() {
            let Ok((Record::Function(source), len)) = next_record(rest, self.version) else {
                return Err(FaultKind::Corrupt("a record is not a library"));
            };
            sources.push(source);
            rest = &rest[len..];
        }
        Ok(sources)
    }

    /// Checks a payload's version and checksum. A checksum of zero stands for none, as in a file.
    pub fn open(bytes: &'a [u8]) -> Result<Self, FaultKind> {
        let (summed, &stored) = bytes.split_last_chunk().ok_or(FaultKind::Truncated)?;
        let (body, &number) = summed.split_last_chunk().ok_or(FaultKind::Truncated)?;
        let number = u16::from_le_bytes(number);
        let version = Version::new(number.max(1));
        let version = version.ok_or_else(|| unsupported(format!("version {number}")))?;
        Checksum::verify(u64::from_le_bytes(stored), Checksum::of(summed))?;
        Ok(Self { body, version })
    }

    /// What it takes to restore a payload, judged by its type and version without decoding it.
    pub fn needs(bytes: &[u8]) -> Option<Needs> {
        let (&first, &[low, high, ..]) = bytes.first().zip(bytes.last_chunk::<10>())?;
        let added_types = if first == Layout::Module as u8 {
            // Nothing says who can load a type that this server lacks, so it counts as every type.
            let known = module::identify(&mut Input::new(&bytes[1..]));
            known.map_or(TypeSet::ALL, |(added_type, _)| TypeSet::of(added_type))
        } else {
            TypeSet::EMPTY
        };
        Some(Needs {
            version: Version::new(u16::from_le_bytes([low, high]))?,
            added_types,
            has_arrays: first == Layout::Array as u8,
        })
    }

    pub fn value(self) -> Result<Encoded<'a>, FaultKind> {
        self.parts().map(|parts| parts.value)
    }

    pub fn value_and_metadata(self) -> Result<(Encoded<'a>, Metadata), FaultKind> {
        let Parts { value, rest, .. } = self.parts()?;
        Ok((value, metadata::read_after_value(rest)?))
    }

    /// The same value under the lowest version that holds it. It is encoded again only if its layout is one
    /// that some version of Redis or Valkey lacks.
    pub fn to_portable(self, writer: &mut Writer, value: Value) -> Vec<u8> {
        match self.parts() {
            Ok(parts) if parts.layout.version() == Version::BASE => {
                seal(parts.bare.to_vec(), Version::BASE)
            }
            _ => Self::write(writer, value),
        }
    }

    fn parts(self) -> Result<Parts<'a>, FaultKind> {
        let mut input = Input::new(self.body);
        if !self.version.is_valkey() && self.body.starts_with(&[opcode::KEY_METADATA]) {
            input.byte()?;
            skip::key_metadata(&mut input)?;
        }
        let start = input.offset();
        let layout = Layout::parse(input.byte()?, self.version)?;
        let value = Encoded::skip(&mut input, layout, &NO_TEMPLATES)?;
        Ok(Parts {
            layout,
            bare: &self.body[start..input.offset()],
            value,
            rest: input.rest(),
        })
    }
}

fn seal(mut body: Vec<u8>, version: Version) -> Vec<u8> {
    body.extend_from_slice(&version.number().to_le_bytes());
    body.extend_from_slice(&Checksum::of(&body).to_le_bytes());
    body
}
