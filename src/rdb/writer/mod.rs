//! Writes records, each value in the oldest layout that holds it. The header and the checksum are
//! the caller's, since the version is known only at the end.

use super::layout::{Layout, opcode};
use super::output::{StringWriter, push_count, push_number, push_time};
use super::{Output, Version};
use crate::keyspace::{DbIndex, Deadline, Usage, Value};

/// It holds scratch space, so a thread should keep one.
pub struct Writer {
    version: Version,
    strings: StringWriter,
}

impl Writer {
    pub fn new(compresses: bool) -> Self {
        Self {
            version: Version::BASE,
            strings: StringWriter::new(compresses),
        }
    }

    /// The lowest version that holds all that has been written, from [`Version::BASE`] up.
    pub fn version(&self) -> Version {
        self.version
    }

    pub fn aux(&mut self, out: &mut Vec<u8>, name: &str, value: &[u8]) {
        out.push(opcode::AUX);
        self.strings.write(out, name.as_bytes());
        self.strings.write(out, value);
    }

    pub fn function(&mut self, out: &mut Vec<u8>, code: &[u8]) {
        out.push(opcode::FUNCTION);
        self.strings.write(out, code);
    }

    pub fn select(&mut self, out: &mut Vec<u8>, db: DbIndex) {
        out.push(opcode::SELECT);
        push_count(out, db.index());
    }

    /// Tells a reader how large to make the selected database's tables.
    pub fn sizes(&mut self, out: &mut Vec<u8>, keys: u64, expiring: u64) {
        out.push(opcode::SIZES);
        push_number(out, keys);
        push_number(out, expiring);
    }

    #[inline]
    pub fn entry(
        &mut self,
        out: &mut impl Output,
        key: &[u8],
        value: Value,
        deadline: Option<Deadline>,
        usage: Usage,
    ) {
        let buffer = out.buffer();
        if let Some(Deadline(time)) = deadline {
            buffer.push(opcode::DEADLINE);
            push_time(buffer, time);
        }
        match usage {
            Usage::Fresh => {}
            Usage::Idle(seconds) => {
                buffer.push(opcode::IDLE);
                push_number(buffer, seconds);
            }
            Usage::Frequency(counter) => buffer.extend_from_slice(&[opcode::FREQUENCY, counter]),
        }
        let Value::String(string) = value else {
            unimplemented!("collections are not written yet")
        };
        self.version = self.version.max(Layout::String.version());
        buffer.push(Layout::String as u8);
        self.strings.write(out, key);
        self.strings.write(out, string);
    }

    pub fn end(&mut self, out: &mut Vec<u8>) {
        out.push(opcode::END);
    }
}
