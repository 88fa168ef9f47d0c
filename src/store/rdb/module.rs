//! Values of added types, which are stored as Redis stores a module's: an ID, fields that each follow
//! their kind, and an end marker. The ID holds the type's name and the version of its format.

use std::borrow::Cow;
use std::sync::Arc;

use super::fault::{FaultKind, unsupported};
use super::input::Input;
use super::layout::{field, module_id, module_name};
use super::output::{Output, StringWriter, push_number};
use super::skip;
use crate::store::types::added::{self, Added, AddedType, Corrupt, FieldReader, FieldWriter};

const VERSION_BITS: u32 = 10;

/// Reads an ID, and returns the type and the version that it names, if that can be loaded.
pub fn identify(input: &mut Input) -> Result<(&'static AddedType, u16), FaultKind> {
    let id = input.number()?;
    let version = (id % (1 << VERSION_BITS)) as u16;
    let mut types = added::installed().iter();
    match types.find(|known| module_id(known.rdb_name, version.into()) == id) {
        Some(known) if known.rdb_versions.contains(&version) => Ok((known, version)),
        Some(known) => Err(unsupported(format!(
            "version {version} of the format of {}",
            known.plural
        ))),
        None => Err(refusal(id, "a value")),
    }
}

/// RediSearch's auxiliary data, which defines its indexes.
pub struct ModuleIndexes<'a> {
    pub version: u16,
    fields: Input<'a>,
}

impl<'a> ModuleIndexes<'a> {
    pub fn fields(&self) -> impl FieldReader<'a> {
        self.fields.clone()
    }
}

/// Reads a module's auxiliary data. That of any module but RediSearch must hold nothing but zeros, as it does for a
/// module that is loaded and not used, since anything else would be lost.
#[cold]
pub fn read_aux<'a>(input: &mut Input<'a>) -> Result<Option<ModuleIndexes<'a>>, FaultKind> {
    let id = input.number()?;
    // The first field says whether the data comes before or after the keys.
    let mut is_empty = input.number()? == field::UNSIGNED;
    input.number()?;
    if id >> VERSION_BITS == module_id(b"ft_index0", 0) >> VERSION_BITS {
        let (version, fields) = ((id % (1 << VERSION_BITS)) as u16, input.clone());
        return skip::module_fields(input).map(|()| Some(ModuleIndexes { version, fields }));
    }
    while is_empty {
        match input.number()? {
            field::END => return Ok(None),
            field::SIGNED | field::UNSIGNED => is_empty = input.number()? == 0,
            _ => is_empty = false,
        }
    }
    Err(refusal(id, "auxiliary data"))
}

/// Says that `what`, which belongs to the module type with this ID, is not supported.
#[cold]
fn refusal(id: u64, what: &str) -> FaultKind {
    let name = module_name(id >> VERSION_BITS, 9);
    unsupported(format!("{what} of the module type {name}"))
}

pub fn write(out: &mut impl Output, strings: &mut StringWriter, value: &Added) {
    let added_type = value.added_type();
    let version = value.rdb_version();
    push_number(out.buffer(), module_id(added_type.rdb_name, version.into()));
    value.save(&mut Fields { out, strings });
    push_number(out.buffer(), field::END);
}

pub fn read(input: &mut Input) -> Result<Added, FaultKind> {
    let (added_type, version) = identify(input)?;
    let value = (added_type.load)(input, version);
    let whole = value.and_then(|value| read_field(input, field::END, |_| Ok(value)));
    whole.map_err(|Corrupt(reason)| FaultKind::Corrupt(reason))
}

struct Fields<'a, O> {
    out: &'a mut O,
    strings: &'a mut StringWriter,
}

impl<O: Output> Fields<'_, O> {
    /// Starts a field, and returns the buffer for its contents.
    fn begin(&mut self, kind: u64) -> &mut Vec<u8> {
        self.out.spill();
        push_number(self.out.buffer(), kind);
        self.out.buffer()
    }
}

impl<O: Output> FieldWriter for Fields<'_, O> {
    fn unsigned(&mut self, number: u64) {
        push_number(self.begin(field::UNSIGNED), number);
    }

    fn float(&mut self, number: f32) {
        self.begin(field::FLOAT).extend(number.to_le_bytes());
    }

    fn double(&mut self, number: f64) {
        self.begin(field::DOUBLE).extend(number.to_le_bytes());
    }

    fn string(&mut self, bytes: &[u8]) {
        self.begin(field::STRING);
        self.strings.write(self.out, bytes);
    }

    fn joined_string(&mut self, chunks: &[Arc<[u8]>]) {
        self.begin(field::STRING);
        let len = chunks.iter().map(|chunk| chunk.len()).sum();
        self.strings.write_in_pieces(self.out, len, |most, visit| {
            (chunks.iter().flat_map(|chunk| chunk.chunks(most))).for_each(visit);
        });
    }
}

impl<'a> FieldReader<'a> for Input<'a> {
    fn unsigned(&mut self) -> Result<u64, Corrupt> {
        read_field(self, field::UNSIGNED, Input::number)
    }

    fn float(&mut self) -> Result<f32, Corrupt> {
        read_field(self, field::FLOAT, Input::array).map(f32::from_le_bytes)
    }

    fn double(&mut self) -> Result<f64, Corrupt> {
        read_field(self, field::DOUBLE, Input::array).map(f64::from_le_bytes)
    }

    fn string(&mut self) -> Result<Cow<'a, [u8]>, Corrupt> {
        read_field(self, field::STRING, Input::string)
    }
}

fn read_field<'a, T>(
    input: &mut Input<'a>,
    kind: u64,
    read: impl FnOnce(&mut Input<'a>) -> Result<T, FaultKind>,
) -> Result<T, Corrupt> {
    let is_expected = input.number() == Ok(kind);
    Corrupt::unless(is_expected, "a module's field is of the wrong kind")?;
    // The first pass has walked over every field, so none is cut short.
    read(input).map_err(|cause| match cause {
        FaultKind::Corrupt(reason) => Corrupt(reason),
        _ => Corrupt("a module's field is damaged"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_of_each_kind_is_read_back_only_as_that_kind() {
        let mut bytes = Vec::new();
        let mut out = Fields {
            out: &mut bytes,
            strings: &mut StringWriter::new(true),
        };
        out.unsigned(u64::MAX);
        out.float(1.5);
        out.double(-0.1);
        out.string(&[7; 100]);

        let input: &mut dyn FieldReader = &mut Input::new(&bytes);
        assert_eq!(input.unsigned(), Ok(u64::MAX));
        assert_eq!(input.float(), Ok(1.5));
        assert_eq!(input.double(), Ok(-0.1));
        assert_eq!(input.string().unwrap(), &[7; 100][..]);
        assert!(input.unsigned().is_err());
        assert!(Input::new(&bytes).double().is_err());
    }

    #[test]
    fn each_added_type_has_its_own_name_and_refuses_a_later_version() {
        for added_type in added::installed() {
            let identify_version = |version: u16| {
                let mut bytes = Vec::new();
                push_number(&mut bytes, module_id(added_type.rdb_name, version.into()));
                identify(&mut Input::new(&bytes)).map(|(found, version)| (found.name, version))
            };
            let latest = *added_type.rdb_versions.end();
            assert_eq!(identify_version(latest), Ok((added_type.name, latest)));
            assert!(identify_version(latest + 1).is_err());
        }
    }
}
