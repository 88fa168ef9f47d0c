//! `cjson.encode`.

use std::io::Write;

use super::{ARRAY_MARK, JsonSettings, MAX_DEPTH, Setting, expect_one_argument, settings};
use crate::lua::run::Run;
use crate::lua::stack::{Fault, Returned, Stack, StackSlot, Value};
use crate::primitives::number::push_general;

pub fn encode(stack: &mut Stack) -> Returned {
    expect_one_argument(stack)?;
    let settings = settings(stack);
    let out = &mut stack.run.buffers.borrow_mut().reply;
    out.clear();
    Encoding(settings).value(stack, 1, 0, out)?;
    stack.give(Value::String(out))
}

struct Encoding(JsonSettings);

impl Encoding {
    fn value(
        &self,
        stack: &mut Stack,
        slot: StackSlot,
        depth: i32,
        out: &mut Vec<u8>,
    ) -> Result<(), Fault> {
        match stack.value(slot) {
            Value::String(text) => write_string(stack.run, text, out)?,
            Value::Number(number) => self.number(number, out)?,
            Value::Boolean(true) => out.extend_from_slice(b"true"),
            Value::Boolean(false) => out.extend_from_slice(b"false"),
            Value::Nil | Value::Null => out.extend_from_slice(b"null"),
            Value::Table => self.table(stack, slot, depth + 1, out)?,
            _ => return Err(refusal(stack.type_name(slot), "type not supported")),
        }
        stack.run.check_size(out.len())
    }

    fn table(
        &self,
        stack: &mut Stack,
        table: StackSlot,
        depth: i32,
        out: &mut Vec<u8>,
    ) -> Result<(), Fault> {
        if depth > self.0[Setting::EncodeDepth].min(MAX_DEPTH) {
            return Err(format!("Cannot serialise, excessive nesting ({depth})").into());
        }
        stack.stop_if_asked()?;
        // Each member follows a comma, and the first comma becomes the bracket.
        let start = out.len();
        let [open, close] = if let Some(len) = self.array_len(stack, table)? {
            for index in 1..=len {
                out.push(b',');
                let item = stack.get_item(table, index);
                self.value(stack, item, depth, out)?;
                stack.cut(item - 1);
            }
            *b"[]"
        } else {
            stack.all_pairs(table, |stack, key, value| {
                out.push(b',');
                self.key(stack, key, out)?;
                self.value(stack, value, depth, out).map(|()| true)
            })?;
            *b"{}"
        };
        match out.get_mut(start) {
            Some(comma) => *comma = open,
            None => out.push(open),
        }
        out.push(close);
        Ok(())
    }

    /// Nothing if it is to be an object.
    fn array_len(&self, stack: &mut Stack, table: StackSlot) -> Result<Option<usize>, Fault> {
        if let Some(metatable) = stack.push_metatable(table) {
            let mark = stack.get_field(metatable, ARRAY_MARK);
            let is_marked = !matches!(stack.value(mark), Value::Nil | Value::Boolean(false));
            stack.cut(metatable - 1);
            if is_marked {
                return Ok(Some(stack.len(table)));
            }
        }
        let mut count = 0;
        let mut highest = 0;
        let has_only_indices = stack.all_pairs(table, |stack, key, _| match stack.value(key) {
            Value::Number(index) if index >= 1.0 && index.floor() == index => {
                count += 1;
                if index > f64::from(highest) {
                    // In Redis an index past 31 bits overflows, which makes the table an object.
                    highest = i32::try_from(index as i64).unwrap_or(i32::MIN);
                }
                Ok(true)
            }
            _ => Ok(false),
        })?;
        let (true, Ok(highest @ 1..)) = (has_only_indices, usize::try_from(highest)) else {
            return Ok(None);
        };
        let ratio = self.0[Setting::SparseRatio] as usize;
        let safe = self.0[Setting::SparseSafe] as usize;
        match ratio > 0 && highest > count * ratio && highest > safe {
            false => Ok(Some(highest)),
            true if self.0[Setting::ConvertsSparse] == 1 => Ok(None),
            true => Err(refusal("table", "excessively sparse array")),
        }
    }

    fn key(&self, stack: &Stack, key: StackSlot, out: &mut Vec<u8>) -> Result<(), Fault> {
        match stack.value(key) {
            Value::String(text) => write_string(stack.run, text, out)?,
            Value::Number(number) => {
                out.push(b'"');
                self.number(number, out)?;
                out.push(b'"');
            }
            _ => {
                return Err(refusal(
                    stack.type_name(key),
                    "table key must be a number or string",
                ));
            }
        }
        out.push(b':');
        Ok(())
    }

    fn number(&self, number: f64, out: &mut Vec<u8>) -> Result<(), Fault> {
        match self.0[Setting::EncodesInvalid] {
            _ if number.is_finite() => push_general(out, number, self.0[Setting::Precision]),
            0 => return Err(refusal("number", "must not be NaN or Inf")),
            1 => out.extend(number.to_string().to_ascii_lowercase().bytes()),
            _ => out.extend_from_slice(b"null"),
        }
        Ok(())
    }
}

fn refusal(kind: &str, reason: &str) -> Fault {
    format!("Cannot serialise {kind}: {reason}").into()
}

fn write_string(run: &Run, mut text: &[u8], out: &mut Vec<u8>) -> Result<(), Fault> {
    run.check_size(out.len() + text.len())?;
    let is_special = |byte: &u8| matches!(byte, ..0x20 | b'"' | b'/' | b'\\' | 0x7f);
    out.push(b'"');
    while let Some(at) = text.iter().position(is_special) {
        out.extend_from_slice(&text[..at]);
        match memchr::memchr(text[at], super::ESCAPED) {
            Some(index) => out.extend([b'\\', super::ESCAPES[index]]),
            None => _ = write!(out, "\\u{:04x}", text[at]),
        }
        text = &text[at + 1..];
        run.check_size(out.len() + text.len())?;
    }
    out.extend_from_slice(text);
    out.push(b'"');
    Ok(())
}
