//! What DUMP gives and RESTORE takes: one value with no key, then a version and a checksum.

use super::fault::{Cause, unsupported};
use super::input::Input;
use super::layout::{Layout, opcode};
use super::{Checksum, Encoded, Version, Writer, skip};
use crate::keyspace::Value;

/// One whose version and checksum are sound.
#[derive(Clone, Copy)]
pub struct Payload<'a> {
    body: &'a [u8],
    version: Version,
}

impl<'a> Payload<'a> {
    /// The payload of a value, under the lowest version that holds it.
    pub fn write(writer: &mut Writer, value: Value) -> Vec<u8> {
        let mut body = Vec::with_capacity(256);
        let layout = writer.value(&mut body, None, value);
        seal(body, layout.version())
    }

    /// A checksum of zero stands for none, as in a file.
    pub fn open(bytes: &'a [u8]) -> Result<Self, Cause> {
        let (summed, &stored) = bytes.split_last_chunk().ok_or(Cause::Truncated)?;
        let (body, &number) = summed.split_last_chunk().ok_or(Cause::Truncated)?;
        let number = u16::from_le_bytes(number);
        let version = Version::new(number.max(1));
        let version = version.ok_or_else(|| unsupported(format!("version {number}")))?;
        Checksum::verify(u64::from_le_bytes(stored), Checksum::of(summed))?;
        Ok(Self { body, version })
    }

    pub fn value(self) -> Result<Encoded<'a>, Cause> {
        self.parts().map(|(.., value)| value)
    }

    /// The same value under the lowest version that holds it. It is encoded afresh only if its
    /// layout is one that some peer lacks.
    pub fn to_portable(self, writer: &mut Writer, value: Value) -> Vec<u8> {
        match self.parts() {
            Ok((layout, body, _)) if layout.version() == Version::BASE => {
                seal(body.to_vec(), Version::BASE)
            }
            _ => Self::write(writer, value),
        }
    }

    /// The second is the layout's byte and the value, without whatever precedes or follows them.
    fn parts(self) -> Result<(Layout, &'a [u8], Encoded<'a>), Cause> {
        let mut input = Input::new(self.body);
        if !self.version.is_valkey() && self.body.starts_with(&[opcode::KEY_METADATA]) {
            input.byte()?;
            skip::key_metadata(&mut input)?;
        }
        let start = input.offset();
        let layout = Layout::parse(input.byte()?, self.version)?;
        let value = Encoded::skip(&mut input, layout)?;
        Ok((layout, &self.body[start..input.offset()], value))
    }
}

fn seal(mut body: Vec<u8>, version: Version) -> Vec<u8> {
    body.extend_from_slice(&version.number().to_le_bytes());
    body.extend_from_slice(&Checksum::of(&body).to_le_bytes());
    body
}
