//! Writes values as JSON text.

use super::tree::names::Name;
use super::tree::packed::{self, Unpacked};
use super::tree::{Content, Number, Value};

/// The white space that JSON.GET may be asked for.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Style<'a> {
    pub indent: &'a [u8],
    pub newline: &'a [u8],
    pub space: &'a [u8],
}

pub struct Printer<'a> {
    pub out: &'a mut Vec<u8>,
    style: Style<'a>,
    is_compact: bool,
    depth: usize,
    /// Once the text is longer than this, the rest is left out.
    limit: usize,
}

pub fn compact(value: Value, out: &mut Vec<u8>) {
    Printer::new(out, Style::default(), usize::MAX).value(value);
}

pub fn number(out: &mut Vec<u8>, number: Number) {
    match number {
        Number::Int(number) => out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes()),
        Number::Unsigned(number) => {
            out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes())
        }
        Number::Float(number) => {
            out.extend_from_slice(ryu::Buffer::new().format(number).as_bytes())
        }
    }
}

fn decimal(out: &mut Vec<u8>, digits: i32, places: usize) {
    let mut buffer = itoa::Buffer::new();
    let text = buffer.format(digits.unsigned_abs()).as_bytes();
    let (whole, fraction) = text.split_at(text.len().saturating_sub(places));
    out.extend((digits < 0).then_some(b'-'));
    out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
    out.push(b'.');
    out.resize(out.len() + places.max(1) - fraction.len(), b'0');
    out.extend_from_slice(fraction);
}

#[inline]
pub fn string(out: &mut Vec<u8>, text: &[u8], may_need_escaping: bool) {
    if may_need_escaping && packed::needs_escaping(text) {
        let text = String::from_utf8_lossy(text);
        return serde_json::to_writer(out, &text).expect("a vector takes any bytes");
    }
    out.reserve(text.len() + 2);
    out.push(b'"');
    out.extend_from_slice(text);
    out.push(b'"');
}

impl<'a> Printer<'a> {
    pub fn new(out: &'a mut Vec<u8>, style: Style<'a>, limit: usize) -> Self {
        Self {
            out,
            style,
            is_compact: style.indent.is_empty()
                && style.newline.is_empty()
                && style.space.is_empty(),
            depth: 0,
            limit,
        }
    }

    pub fn is_over_limit(&self) -> bool {
        self.out.len() > self.limit
    }

    #[inline]
    pub fn value(&mut self, value: Value) {
        let Value::Packed(bytes) = value else {
            return match value.content() {
                Content::String(text) => string(self.out, text, true),
                _ => self.container(value),
            };
        };
        match packed::unpack(bytes) {
            Unpacked::Null => self.out.extend_from_slice(b"null"),
            Unpacked::Bool(true) => self.out.extend_from_slice(b"true"),
            Unpacked::Bool(false) => self.out.extend_from_slice(b"false"),
            Unpacked::Number(value) => number(self.out, value),
            Unpacked::Decimal(digits, places) => decimal(self.out, digits, places),
            Unpacked::String(text, needs_escaping) => string(self.out, text, needs_escaping),
            Unpacked::Container(_) => self.container(value),
        }
    }

    #[inline(never)]
    fn container(&mut self, value: Value) {
        match value.is_object() {
            true => self.list(
                *b"{}",
                value.items(),
                |printer, (name, value): (Name, _)| {
                    match name.printed().filter(|_| printer.is_compact) {
                        Some(printed) => printer.out.extend_from_slice(printed),
                        None => printer.name(name.text(), name.may_need_escaping()),
                    }
                    printer.value(value);
                },
            ),
            false => self.list(*b"[]", value.items(), |printer, (_, value)| {
                printer.value(value)
            }),
        }
    }

    #[inline]
    pub fn name(&mut self, name: &[u8], may_need_escaping: bool) {
        string(self.out, name, may_need_escaping);
        self.out.push(b':');
        if !self.is_compact {
            self.out.extend_from_slice(self.style.space);
        }
    }

    /// Writes items between brackets, with commas.
    #[inline]
    pub fn list<T>(
        &mut self,
        [open, close]: [u8; 2],
        items: impl IntoIterator<Item = T>,
        mut write: impl FnMut(&mut Self, T),
    ) {
        let mut is_empty = true;
        self.depth += 1;
        for item in items {
            if self.is_over_limit() {
                break;
            }
            self.out.push(if is_empty { open } else { b',' });
            is_empty = false;
            self.break_line();
            write(self, item);
        }
        self.depth -= 1;
        match is_empty {
            true => self.out.push(open),
            false => self.break_line(),
        }
        self.out.push(close);
    }

    #[inline]
    fn break_line(&mut self) {
        if !self.is_compact {
            self.indent();
        }
    }

    fn indent(&mut self) {
        let indents = std::iter::repeat_n(self.style.indent, self.depth);
        for part in [self.style.newline].into_iter().chain(indents) {
            if !self.is_over_limit() {
                self.out.extend_from_slice(part);
            }
        }
    }
}
