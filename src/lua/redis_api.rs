//! The `redis` table, which scripts can also name `server`.

use super::run::{Buffers, COUNTED, before_nul, trim_line_end};
use super::sandbox::{Natives, Purpose};
use super::stack::{Fault, Returned, Stack, StackSlot, Value, truncate};
use super::{Sha, from_reply};
use crate::primitives::number::push_double;
use crate::resp::{Protocol, StoredRequests};
use crate::store::keyspace::Destinations;

const FUNCTIONS: Natives = &[
    ("call", |stack| call(stack, true)),
    ("pcall", |stack| call(stack, false)),
    ("acl_check_cmd", check_command),
    ("error_reply", error_reply),
    ("status_reply", status_reply),
    ("set_repl", set_destinations),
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

/// The versions whose Lua interface this is. INFO gives the level of the commands.
const REDIS_VERSION: &str = "8.8.0";
const VALKEY_VERSION: &str = "9.1.0";

pub fn push_library(stack: &mut Stack, purpose: Purpose) -> StackSlot {
    let library = stack.push_library(FUNCTIONS, None);
    if purpose == Purpose::Scripts {
        stack.add_functions(library, FOR_SCRIPTS_ONLY, None);
    }
    let destinations = [
        ("REPL_NONE", Destinations::empty()),
        ("REPL_AOF", Destinations::AOF),
        ("REPL_SLAVE", Destinations::REPLICAS),
        ("REPL_REPLICA", Destinations::REPLICAS),
        ("REPL_ALL", Destinations::all()),
    ];
    let flags = destinations.map(|(name, to)| (name, Value::Number(to.bits().into())));
    stack.add_constants(library, &flags);
    add_common_fields(stack, library);
    library
}

/// Adds what a library's own code gets too: the log and the versions. Valkey's constants are
/// inherited, so that `pairs` finds only Redis's fields. Returns the table that holds them.
pub fn add_common_fields(stack: &mut Stack, library: StackSlot) -> StackSlot {
    stack.add_functions(library, &[("log", log)], None);
    let own = [
        ("LOG_DEBUG", Value::Number(0.0)),
        ("LOG_VERBOSE", Value::Number(1.0)),
        ("LOG_NOTICE", Value::Number(2.0)),
        ("LOG_WARNING", Value::Number(3.0)),
        ("REDIS_VERSION_NUM", version_number(REDIS_VERSION)),
        ("REDIS_VERSION", Value::String(REDIS_VERSION.as_bytes())),
    ];
    stack.add_constants(library, &own);
    let inherited = stack.push_table();
    let valkeys = [
        ("SERVER_NAME", Value::String(b"shardine")),
        ("VALKEY_VERSION_NUM", version_number(VALKEY_VERSION)),
        ("VALKEY_VERSION", Value::String(VALKEY_VERSION.as_bytes())),
    ];
    stack.add_constants(inherited, &valkeys);
    stack.inherit(library, inherited);
    inherited
}

/// A byte for each part.
fn version_number(version: &str) -> Value<'static> {
    let parts = version.split('.').flat_map(str::parse::<u32>);
    Value::Number(parts.fold(0, |number, part| number << 8 | part).into())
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
            Value::Number(number) if number.is_nan() && number.is_sign_negative() => b"-nan",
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
    let run = stack.run;
    let buffers = &mut *stack.run.buffers.borrow_mut();
    match read_request(stack, buffers) {
        Err(Fault::Thrown) if !raises => return Ok(1),
        read => read?,
    }
    let Buffers { request, reply } = buffers;
    run.with_host(|host| host.call(request, run.protocol.get(), reply))?;
    from_reply::push(stack, &mut &reply[..])?;
    if !reply.starts_with(b"-") {
        return Ok(1);
    }
    stack.set_field(stack.top(), COUNTED, |stack| {
        stack.push(Value::Boolean(true))
    });
    if raises { Err(Fault::Thrown) } else { Ok(1) }
}

fn check_command(stack: &mut Stack) -> Returned {
    let run = stack.run;
    let buffers = &mut *stack.run.buffers.borrow_mut();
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
        let text = text.strip_prefix(b"-").unwrap_or(text);
        let (code, message) = match memchr::memchr(b' ', text) {
            Some(space) => (&text[..space], &text[space + 1..]),
            None => (&b"ERR"[..], text),
        };
        let breaks = message.iter().take_while(|byte| b"\r\n".contains(byte));
        let message = trim_line_end(&message[breaks.count()..]);
        stack.push_error(&[code, b" ", message].concat());
    }
    Ok(1)
}

fn status_reply(stack: &mut Stack) -> Returned {
    if let Some(text) = only_string(stack) {
        stack.push_tagged("ok", |stack| stack.push_string(text));
    }
    Ok(1)
}

fn log(stack: &mut Stack) -> Returned {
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
    match truncate(level) {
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
        1 => Ok(truncate(stack.number(1).unwrap_or(0.0))),
        _ => Err(stack.refusal(format!("ERR redis.{function}() requires one argument."))),
    }
}

fn set_destinations(stack: &mut Stack) -> Returned {
    let flags = u8::try_from(only_number(stack, "set_repl")?).ok();
    let Some(destinations) = flags.and_then(Destinations::from_bits) else {
        return Err(stack.refusal(
            "ERR Invalid replication flags. Use REPL_AOF, REPL_REPLICA, REPL_ALL or REPL_NONE.",
        ));
    };
    stack
        .run
        .with_host(|host| host.set_destinations(destinations))?;
    Ok(0)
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
