//! Makes a command's reply into a Lua value. The reply is this server's own, and so is well formed.

use super::stack::{Fault, Stack, Value};
use crate::resp::{self, Protocol, ReplyLine};

/// Takes one value from the front of `reply`.
pub fn push(stack: &mut Stack, reply: &mut &[u8]) -> Result<(), Fault> {
    let Ok(Some(line)) = ReplyLine::take(reply) else {
        unreachable!("the server's own reply is well formed");
    };
    let mut take_string = |stack: &mut Stack, len| {
        let Ok(Some(string)) = resp::take_string(reply, len) else {
            unreachable!("the server's own reply is well formed");
        };
        stack.check_room(len).map(|()| string)
    };
    match line {
        ReplyLine::Int(number) => stack.push(Value::Number(number as f64)),
        ReplyLine::NullBulk | ReplyLine::NullArray => stack.push(Value::Boolean(false)),
        ReplyLine::Bulk(len) => {
            let string = take_string(stack, len)?;
            stack.push_string(string);
        }
        ReplyLine::Array(len) => push_array(stack, reply, len)?,
        ReplyLine::Status(text) => _ = stack.push_tagged("ok", |stack| stack.push_string(text)),
        ReplyLine::Error(text) => _ = stack.push_error(text),
        ReplyLine::Boolean(value) => stack.push(Value::Boolean(value)),
        ReplyLine::Double(text) => {
            let double = str::from_utf8(text).ok().and_then(|text| text.parse().ok());
            stack.push_tagged("double", |stack| {
                stack.push(Value::Number(double.unwrap_or(f64::NAN)))
            });
        }
        ReplyLine::Verbatim(len) => {
            let text = take_string(stack, len)?;
            stack.push_tagged("verbatim_string", |stack| {
                let table = stack.push_tagged("string", |stack| stack.push_string(&text[4..]));
                stack.set_field(table, "format", |stack| stack.push_string(&text[..3]));
            });
        }
        ReplyLine::Map(len) => push_pairs(stack, reply, len, true)?,
        ReplyLine::Set(len) => push_pairs(stack, reply, len, false)?,
        ReplyLine::Other => stack.push(Value::Nil),
    }
    Ok(())
}

fn push_array(stack: &mut Stack, reply: &mut &[u8], len: usize) -> Result<(), Fault> {
    let table = match stack.run.protocol.get() {
        Protocol::Resp2 => stack.push_array(len),
        // Use a table, because the items may be nil.
        Protocol::Resp3 => stack.push_table(),
    };
    for index in 1..=len {
        push(stack, reply)?;
        stack.set_item(table, index);
        stack.check_room(0)?;
    }
    Ok(())
}

fn push_pairs(stack: &mut Stack, reply: &mut &[u8], len: usize, is_map: bool) -> Result<(), Fault> {
    let name = if is_map { "map" } else { "set" };
    let outer = stack.push_tagged(name, |stack| stack.push(Value::Table));
    let table = stack.get_field(outer, name);
    for _ in 0..len {
        push(stack, reply)?;
        match is_map {
            true => push(stack, reply)?,
            false => stack.push(Value::Boolean(true)),
        }
        stack.set(table)?;
        stack.check_room(0)?;
    }
    stack.pop();
    Ok(())
}
