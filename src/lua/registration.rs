//! The `redis` table that a library's own code gets, to register its functions with.

use super::libraries::Function;
use super::redis_api;
use super::shebang::{ScriptFlags, check_name};
use super::stack::{Fault, Returned, Stack, StackSlot, Value};

/// What `register_function` has been given so far.
#[derive(Default)]
struct Draft {
    name: Option<Vec<u8>>,
    callback: Option<StackSlot>,
    description: Option<Vec<u8>>,
    flags: ScriptFlags,
}

pub fn push_library(stack: &mut Stack) -> StackSlot {
    let library = stack.push_library(&[("register_function", register)], None);
    let inherited = redis_api::add_common_fields(stack, library);
    stack.refuse_unknown_fields(inherited);
    library
}

fn register(stack: &mut Stack) -> Returned {
    let registered = &mut *stack.run.registered.borrow_mut();
    let Some(functions) = registered else {
        return Err(refuse(
            stack,
            "redis.register_function can only be called on FUNCTION LOAD command",
        ));
    };
    stack.stop_if_asked()?;
    let draft = match stack.arguments() {
        1 => read_named(stack)?,
        2 => read_positional(stack)?,
        _ => {
            return Err(refuse(
                stack,
                "wrong number of arguments to redis.register_function",
            ));
        }
    };
    let name = draft.name.ok_or_else(|| {
        refuse(
            stack,
            "redis.register_function must get a function name argument",
        )
    })?;
    let callback = draft.callback.ok_or_else(|| {
        refuse(
            stack,
            "redis.register_function must get a callback argument",
        )
    })?;
    let name = check_name(&name).map_err(|error| stack.refusal(error.text()))?;
    if functions.iter().any(|other| other.name == name) {
        return Err(refuse(stack, "Function already exists in the library"));
    }
    let held: usize = functions.iter().map(Function::text_bytes).sum();
    stack
        .run
        .check_size(held + name.len() + draft.description.as_ref().map_or(0, Vec::len))?;
    functions.push(Function {
        name,
        description: draft.description,
        flags: draft.flags,
        callback: stack.keep(callback),
    });
    Ok(0)
}

fn refuse(stack: &mut Stack, reason: &str) -> Fault {
    stack.refusal(format!("ERR {reason}"))
}

fn read_positional(stack: &mut Stack) -> Result<Draft, Fault> {
    let name = stack.text(1).map(<[u8]>::to_vec);
    if name.is_none() {
        return Err(refuse(
            stack,
            "first argument to redis.register_function must be a string",
        ));
    }
    if stack.value(2) != Value::Function {
        return Err(refuse(
            stack,
            "second argument to redis.register_function must be a function",
        ));
    }
    Ok(Draft {
        name,
        callback: Some(2),
        ..Draft::default()
    })
}

fn read_named(stack: &mut Stack) -> Result<Draft, Fault> {
    if stack.value(1) != Value::Table {
        let reason = "calling redis.register_function with a single argument is only applicable to Lua table (representing named arguments).";
        return Err(refuse(stack, reason));
    }
    let mut draft = Draft::default();
    let holder = stack.push_table();
    stack.all_pairs(1, |stack, key, value| {
        let key = match stack.value(key) {
            Value::String(key) => String::from_utf8_lossy(key).to_ascii_lowercase(),
            Value::Number(_) => String::new(),
            _ => {
                return Err(refuse(
                    stack,
                    "named argument key given to redis.register_function is not a string",
                ));
            }
        };
        let text = stack.text(value).map(<[u8]>::to_vec);
        let wrong = |stack: &mut Stack, wanted| {
            Err(refuse(
                stack,
                &format!("{key} argument given to redis.register_function must be a {wanted}"),
            ))
        };
        match (&*key, stack.value(value)) {
            ("function_name" | "description", _) if text.is_none() => {
                return wrong(stack, "string");
            }
            ("function_name", _) => draft.name = text,
            ("description", _) => draft.description = text,
            ("callback", Value::Function) => stack.set_item(holder, 1),
            ("callback", _) => return wrong(stack, "function"),
            ("flags", _) => draft.flags = read_flags(stack, value)?,
            _ => {
                return Err(refuse(
                    stack,
                    "unknown argument given to redis.register_function",
                ));
            }
        }
        Ok(true)
    })?;
    draft.callback =
        Some(stack.get_item(holder, 1)).filter(|&slot| stack.value(slot) == Value::Function);
    Ok(draft)
}

fn read_flags(stack: &mut Stack, table: StackSlot) -> Result<ScriptFlags, Fault> {
    if stack.value(table) != Value::Table {
        return Err(refuse(
            stack,
            "flags argument to redis.register_function must be a table representing function flags",
        ));
    }
    let mut flags = ScriptFlags::empty();
    for index in 1..=stack.len(table) {
        let item = stack.get_item(table, index);
        let flag = stack.text(item).and_then(ScriptFlags::named);
        flags |= flag.ok_or_else(|| refuse(stack, "unknown flag given"))?;
        stack.pop();
    }
    Ok(flags)
}
