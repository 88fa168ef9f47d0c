//! Values as replies: JSON text in a string, or RESP's own types.

use std::cell::RefCell;

use crate::commands::extensions::json::print::{Printer, Style};
use crate::commands::extensions::json::tree::{Content, Number, Value};
use crate::primitives::scratch::Scratch;
use crate::resp::{Encoder, Error};

/// The FORMAT option, which only RESP3 has.
#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    /// One string for the whole reply.
    String,
    /// A string for each value.
    Strings,
    /// Numbers, booleans and null are RESP's own.
    Expand1,
    /// So are strings, arrays and objects.
    Expand,
}

pub const WRONG_FORMAT: Error = Error::new("ERR wrong reply format");
pub const FORMAT_NEEDS_RESP3: Error = Error::new("ERR FORMAT argument is not supported on RESP2");

impl Format {
    pub fn named(name: &[u8]) -> Result<Self, Error> {
        match name {
            b"STRING" => Ok(Self::String),
            b"STRINGS" => Ok(Self::Strings),
            b"EXPAND1" => Ok(Self::Expand1),
            b"EXPAND" => Ok(Self::Expand),
            _ => Err(WRONG_FORMAT),
        }
    }
}

/// Writes a string of what `write` prints.
#[inline]
pub fn printed(
    out: &mut Encoder,
    style: Style,
    write: impl FnOnce(&mut Printer),
) -> Result<(), Error> {
    thread_local! {
        static TEXT: RefCell<Vec<u8>> = RefCell::default();
    }
    TEXT.with_borrow_mut(|text| {
        let mut printer = Printer::new(text, style, out.room());
        write(&mut printer);
        let outcome = match printer.is_over_limit() {
            true => Err(Error::REPLY_TOO_LARGE),
            false => {
                out.bulk(text);
                Ok(())
            }
        };
        text.reuse();
        outcome
    })
}

pub fn number(out: &mut Encoder, number: Number) {
    match number {
        Number::Int(number) => out.int(number),
        _ => out.double(number.to_float()),
    }
}

pub fn formatted(
    out: &mut Encoder,
    value: Value,
    format: Format,
    style: Style,
) -> Result<(), Error> {
    match (format, value.content()) {
        _ if out.room() == 0 => return Err(Error::REPLY_TOO_LARGE),
        (Format::String | Format::Strings, _)
        | (Format::Expand1, Content::String(_) | Content::Array | Content::Object) => {
            return printed(out, style, |printer| printer.value(value));
        }
        (_, Content::Null) => out.null(),
        (_, Content::Bool(value)) => out.boolean(value),
        (_, Content::Number(value)) => number(out, value),
        (_, Content::String(text)) => out.bulk(text),
        (_, Content::Array) => out.array(value.len()),
        (_, Content::Object) => out.map(value.len()),
    }
    value.items().try_for_each(|(name, item)| {
        if value.is_object() {
            out.bulk(name.text());
        }
        formatted(out, item, format, style)
    })
}

/// The form of JSON.RESP, in which a container is an array that begins with its opening bracket.
pub fn bracketed(out: &mut Encoder, value: Value) -> Result<(), Error> {
    match value.content() {
        _ if out.room() == 0 => return Err(Error::REPLY_TOO_LARGE),
        Content::Null => out.null(),
        Content::Bool(value) => out.status(if value { "true" } else { "false" }),
        Content::Number(value) => number(out, value),
        Content::String(text) => out.bulk(text),
        Content::Array | Content::Object => {
            let is_object = value.is_object();
            out.array(1 + (value.len() << usize::from(is_object)));
            out.status(if is_object { "{" } else { "[" });
            for (name, item) in value.items() {
                if is_object {
                    out.bulk(name.text());
                }
                bracketed(out, item)?;
            }
        }
    }
    Ok(())
}
