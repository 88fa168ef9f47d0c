//! The `redis` table.

use super::run::{Buffers, COUNTED, before_nul};
use super::sandbox::{Natives, Purpose};
use super::stack::{Fault, Returned, Slot, Stack, Value};
use super::{Sha, from_reply};
use crate::commands::REDIS_VERSION;
use crate::number::push_double;
use crate::resp::{Protocol, StoredRequests};

const FUNCTIONS: Natives = &[
    ("call", |stack| call(stack, true)),
    ("pcall", |stack| call(stack, false)),
    ("acl_check_cmd", check_command),
    ("error_reply", error_reply),
    ("status_reply", status_reply),
    ("log", log),
    ("set_repl", set_logging),
    ("setresp", set_protocol),
    ("sha1hex", digest),
];

/// Effects are always what is logged, and there is no debugger for the others to speak to.
const FOR_SCRIPTS_ONLY: Natives = &[
    ("replicate_commands", |stack| {
        stack.give(Value::Boolean(true))
    }),
    ("breakpoint", |stack| stack.give(Value::Boolean(false))),
    ("debug", |_| Ok(0)),
];

const LOG_LEVELS: [&str; 4] = ["LOG_DEBUG", "LOG_VERBOSE", "LOG_NOTICE", "LOG_WARNING"];
const DESTINATIONS: [(&str, u8); 5] = [
    ("REPL_NONE", 0),
    ("REPL_AOF", 1),
    ("REPL_SLAVE", 2),
    ("REPL_REPLICA", 2),
    ("REPL_ALL", 3),
];

pub fn push_library(stack: &mut Stack, purpose: Purpose) -> Slot {
    let extra = if purpose == Purpose::Scripts {
        FOR_SCRIPTS_ONLY
    } else {
        &[]
    };
    let library = push_with_constants(stack, &[FUNCTIONS, extra].concat());
    for (name, number) in DESTINATIONS {
        stack.set_field(library, name, |stack| {
            stack.push(Value::Number(number.into()))
        });
    }
    library
}

/// These functions, with the version and the levels of the log.
pub fn push_with_constants(stack: &mut Stack, functions: Natives) -> Slot {
    let library = stack.push_library(functions, None);
    let parts = REDIS_VERSION.split('.').flat_map(str::parse::<u32>);
    let version = parts.fold(0, |number, part| number << 8 | part);
    for (number, name) in (0..)
        .zip(LOG_LEVELS)
        .chain([(version, "REDIS_VERSION_NUM")])
    {
        stack.set_field(library, name, |stack| {
            stack.push(Value::Number(number.into()))
        });
    }
    stack.set_field(library, "REDIS_VERSION", |stack| {
        stack.push_string(REDIS_VERSION.as_bytes())
    });
    library
}

/// Leaves an error at the top if it fails.
#[inline]
fn read_request(stack: &mut Stack, Buffers { request, reply }: &mut Buffers) -> Result<(), Fault> {
    request.clear();
    if stack.arguments() == 0 {
        return Err(
            stack.refusal("ERR Please specify at least one argument for this redis lib call")
        );
    }
    for slot in 1..=stack.arguments() {
        let word = match stack.value(slot) {
            Value::String(word) => word,
            Value::Number(number) => {
                reply.clear();
                push_double(reply, number + 0.0);
                &reply[..]
            }
            _ => {
                return Err(stack
                    .refusal("ERR Lua redis lib command arguments must be strings or integers"));
            }
        };
        stack.run.check_size(request.bytes.len() + word.len())?;
        request.push(word);
    }
    reply.clear();
    Ok(())
}

#[inline]
fn call(stack: &mut Stack, raises: bool) -> Returned {
    stack.stop_if_asked()?;
    let (run, buffers) = (stack.run, &mut *stack.run.buffers.borrow_mut());
    match read_request(stack, buffers) {
        Err(Fault::Thrown) if !raises => return Ok(1),
        read => read?,
    }
    let Buffers { request, reply } = buffers;
    run.with_host(|host| host.call(request, run.protocol.get(), reply))?;
    from_reply::push(stack, &mut &reply[..]);
    if !reply.starts_with(b"-") {
        return Ok(1);
    }
    stack.set_field(stack.top(), COUNTED, |stack| {
        stack.push(Value::Boolean(true))
    });
    if raises { Err(Fault::Thrown) } else { Ok(1) }
}

fn check_command(stack: &mut Stack) -> Returned {
    let (run, buffers) = (stack.run, &mut *stack.run.buffers.borrow_mut());
    read_request(stack, buffers)?;
    let request: &StoredRequests = &buffers.request;
    match run.with_host(|host| host.may_call(request))? {
        Ok(is_allowed) => stack.give(Value::Boolean(is_allowed)),
        Err(error) => Err(stack.refusal(error.text())),
    }
}

/// The only argument, or else nothing, with an error pushed as the result.
fn only_string<'a>(stack: &mut Stack<'a>) -> Option<&'a [u8]> {
    if stack.arguments() == 1 && matches!(stack.value(1), Value::String(_)) {
        return stack.string_argument(1).ok();
    }
    stack.push_error(b"ERR wrong number or type of arguments");
    None
}

fn error_reply(stack: &mut Stack) -> Returned {
    if let Some(text) = only_string(stack).map(before_nul) {
        let mut text = text.strip_prefix(b"-").unwrap_or(text);
        let code: &[u8] = if text.contains(&b' ') { b"" } else { b"ERR " };
        while let [rest @ .., b'\r' | b'\n'] = text {
            text = rest;
        }
        stack.push_error(&[code, text].concat());
    }
    Ok(1)
}

fn status_reply(stack: &mut Stack) -> Returned {
    if let Some(text) = only_string(stack) {
        let table = stack.push_table(0, 1);
        stack.set_field(table, "ok", |stack| stack.push_string(text));
    }
    Ok(1)
}

pub fn log(stack: &mut Stack) -> Returned {
    if stack.arguments() < 2 {
        return Err(stack.refusal("ERR redis.log() requires two arguments or more."));
    }
    let Ok(level) = stack.number_argument(1) else {
        return Err(stack.refusal("ERR First argument must be a number (log level)."));
    };
    let mut line = String::new();
    for slot in 2..=stack.arguments() {
        if let Some(word) = stack.text(slot) {
            line.extend((slot > 2).then_some(' '));
            for character in String::from_utf8_lossy(word).chars() {
                match character.is_control() {
                    true => line.extend(character.escape_default()),
                    false => line.push(character),
                }
            }
        }
        stack.run.check_size(line.len())?;
    }
    match level as i64 {
        0 => tracing::trace!("{line}"),
        1 => tracing::debug!("{line}"),
        2 => tracing::info!("{line}"),
        3 => tracing::warn!("{line}"),
        _ => return Err(stack.refusal("ERR Invalid log level.")),
    }
    Ok(0)
}

fn only_number(stack: &mut Stack, function: &str) -> Result<i64, Fault> {
    match stack.arguments() {
        1 => Ok(stack.number_argument(1).unwrap_or(0.0) as i64),
        _ => Err(stack.refusal(format!("ERR redis.{function}() requires one argument."))),
    }
}

fn set_logging(stack: &mut Stack) -> Returned {
    let refusal = match only_number(stack, "set_repl")? {
        flags @ (0 | 3) => {
            return stack
                .run
                .with_host(|host| host.set_logged(flags == 3))
                .map(|()| 0);
        }
        1 | 2 => "ERR The AOF and replicas are fed from one log. Use REPL_ALL or REPL_NONE.",
        _ => "ERR Invalid replication flags. Use REPL_AOF, REPL_REPLICA, REPL_ALL or REPL_NONE.",
    };
    Err(stack.refusal(refusal))
}

fn set_protocol(stack: &mut Stack) -> Returned {
    let protocol = match only_number(stack, "setresp")? {
        2 => Protocol::Resp2,
        3 => Protocol::Resp3,
        _ => return Err(stack.refusal("ERR RESP version must be 2 or 3.")),
    };
    stack.run.protocol.set(protocol);
    Ok(0)
}

fn digest(stack: &mut Stack) -> Returned {
    if stack.arguments() != 1 {
        return Err(stack.refusal("ERR wrong number of arguments"));
    }
    let sha = Sha::of(stack.text(1).unwrap_or_default());
    stack.give(Value::String(&sha.0))
}
