//! Makes a command's reply into a Lua value. The reply is this server's own, and so is well formed.

use super::stack::{Stack, Value};
use crate::number::parse_int;

/// Takes one value from the front of `reply`.
pub fn push(stack: &mut Stack, reply: &mut &[u8]) {
    let end = reply
        .iter()
        .position(|&byte| byte == b'\r')
        .expect("a reply has a line");
    let (kind, line) = (reply[0], &reply[1..end]);
    *reply = &reply[end + 2..];
    let number = || parse_int(line).expect("the line is a number");
    let mut take_string = || {
        let (string, rest) = reply.split_at(number() as usize);
        *reply = &rest[2..];
        string
    };
    match kind {
        b':' => stack.push(Value::Number(number() as f64)),
        b'$' | b'*' if line == b"-1" => stack.push(Value::Boolean(false)),
        b'$' => stack.push_string(take_string()),
        b'*' => {
            let len = number() as usize;
            let table = stack.push_table(len, 0);
            for index in 1..=len {
                push(stack, reply);
                stack.set_item(table, index);
            }
        }
        b'+' => tagged(stack, "ok", |stack| stack.push_string(line)),
        b'-' => _ = stack.push_error(line),
        b'#' => stack.push(Value::Boolean(line == b"t")),
        b',' => {
            let double = str::from_utf8(line).ok().and_then(|text| text.parse().ok());
            tagged(stack, "double", |stack| {
                stack.push(Value::Number(double.unwrap_or(f64::NAN)))
            });
        }
        b'=' => {
            let text = take_string();
            tagged(stack, "verbatim_string", |stack| {
                let table = stack.push_table(0, 2);
                stack.set_field(table, "format", |stack| stack.push_string(&text[..3]));
                stack.set_field(table, "string", |stack| stack.push_string(&text[4..]));
            });
        }
        b'%' | b'~' => tagged(stack, if kind == b'%' { "map" } else { "set" }, |stack| {
            let table = stack.push_table(0, number() as usize);
            for _ in 0..number() {
                push(stack, reply);
                match kind {
                    b'%' => push(stack, reply),
                    _ => stack.push(Value::Boolean(true)),
                }
                stack.set(table);
            }
        }),
        _ => stack.push(Value::Nil),
    }
}

/// Pushes a table of one field.
#[inline]
fn tagged(stack: &mut Stack, name: &str, push_value: impl FnOnce(&mut Stack)) {
    let table = stack.push_table(0, 1);
    stack.set_field(table, name, push_value);
}
