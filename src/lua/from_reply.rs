//! Makes a command's reply into a Lua value. The reply is this server's own, and so is well formed.

use super::stack::{Fault, Stack, Value};
use crate::primitives::number::parse_int;
use crate::resp::Protocol;

/// Takes one value from the front of `reply`.
pub fn push(stack: &mut Stack, reply: &mut &[u8]) -> Result<(), Fault> {
    let end = reply
        .iter()
        .position(|&byte| byte == b'\r')
        .expect("a reply has a line");
    let kind = reply[0];
    let line = &reply[1..end];
    *reply = &reply[end + 2..];
    let number = || parse_int(line).expect("the line is a number");
    let mut take_string = |stack: &mut Stack| {
        let (string, rest) = reply.split_at(number() as usize);
        *reply = &rest[2..];
        stack.check_room(string.len()).map(|()| string)
    };
    match kind {
        b':' => stack.push(Value::Number(number() as f64)),
        b'$' | b'*' if line == b"-1" => stack.push(Value::Boolean(false)),
        b'$' => {
            let string = take_string(stack)?;
            stack.push_string(string);
        }
        b'*' => push_array(stack, reply, number() as usize)?,
        b'+' => _ = stack.push_tagged("ok", |stack| stack.push_string(line)),
        b'-' => _ = stack.push_error(line),
        b'#' => stack.push(Value::Boolean(line == b"t")),
        b',' => {
            let double = str::from_utf8(line).ok().and_then(|text| text.parse().ok());
            stack.push_tagged("double", |stack| {
                stack.push(Value::Number(double.unwrap_or(f64::NAN)))
            });
        }
        b'=' => {
            let text = take_string(stack)?;
            stack.push_tagged("verbatim_string", |stack| {
                let table = stack.push_tagged("string", |stack| stack.push_string(&text[4..]));
                stack.set_field(table, "format", |stack| stack.push_string(&text[..3]));
            });
        }
        b'%' | b'~' => push_pairs(stack, reply, number() as usize, kind == b'%')?,
        _ => stack.push(Value::Nil),
    }
    Ok(())
}

fn push_array(stack: &mut Stack, reply: &mut &[u8], len: usize) -> Result<(), Fault> {
    let table = match stack.run.protocol.get() {
        Protocol::Resp2 => stack.push_array(len),
        // Its items may be nil.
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
