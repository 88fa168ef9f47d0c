//! The commands that change numbers, booleans and strings.

use super::editing::Change;
use super::replies::{self, printed};
use super::{CHANGED, wrong_type};
use crate::catalog::Args;
use crate::commands::Command;
use crate::commands::extensions::json::parse::{NOT_UTF8, parse};
use crate::commands::extensions::json::path::PathText;
use crate::commands::extensions::json::print::{self, Printer, Style};
use crate::commands::extensions::json::tree::{Content, Node, Number};
use crate::resp::{Error, Outcome, Protocol, Reply};
use crate::store::keyspace::Db;

pub const COMMANDS: &[Command] = &[
    Command::write("json.numincrby", 4, |db, args, reply| {
        calculate(
            db,
            args,
            reply,
            ("json.numincrby", i64::checked_add, |a, b| a + b),
        )
    })
    .keys(CHANGED)
    .doc(
        "key path number",
        "Adds to each number that a path matches.",
    ),
    Command::write("json.nummultby", 4, |db, args, reply| {
        calculate(
            db,
            args,
            reply,
            ("json.nummultby", i64::checked_mul, |a, b| a * b),
        )
    })
    .keys(CHANGED)
    .doc(
        "key path number",
        "Multiplies each number that a path matches.",
    ),
    Command::write("json.numpowby", 4, |db, args, reply| {
        let power = |base: i64, exponent: i64| base.checked_pow(exponent.try_into().ok()?);
        calculate(db, args, reply, ("json.numpowby", power, f64::powf))
    })
    .keys(CHANGED)
    .doc(
        "key path number",
        "Raises each number that a path matches to a power.",
    ),
    Command::write("json.toggle", 3, toggle)
        .keys(CHANGED)
        .doc("key path", "Negates each boolean that a path matches."),
    Command::write("json.strappend", -3, strappend)
        .denyoom()
        .keys(CHANGED)
        .doc(
            "key [path] json-string",
            "Appends to each string that a path matches.",
        ),
];

/// Parses a value that is not itself to be stored. As in Redis, the error for such a value has a prefix.
pub fn operand(text: &[u8]) -> Result<Node, Error> {
    let prefixed = |error: Error| match error == NOT_UTF8 {
        true => error,
        false => format!("ERR {}", String::from_utf8_lossy(error.text())).into(),
    };
    parse(text, None)
        .map(|parsed| parsed.node)
        .map_err(prefixed)
}

/// A command's event, and what it does with two integers and with two floats.
type Operation = (
    &'static str,
    fn(i64, i64) -> Option<i64>,
    fn(f64, f64) -> f64,
);

fn calculate(
    db: &mut Db,
    args: Args,
    reply: Reply,
    (event, on_ints, on_floats): Operation,
) -> Outcome {
    let mut out = reply.encoder();
    let is_resp3 = out.protocol() == Protocol::Resp3;
    let path = PathText(args.get(2));
    let change = Change {
        event,
        path,
        is_legacy: path.is_legacy() && !is_resp3,
        is_fit: |value| matches!(value.content(), Content::Number(_)),
        unfit: "does not contains a number",
        growth: 0,
        moves_items: false,
    };
    let operand = operand(args.get(3));
    let operate = |node: &mut Node, _| {
        let operand = operand.as_ref().map_err(Error::clone)?;
        let result = match (node.value().content(), operand.value().content()) {
            (Content::Number(Number::Int(a)), Content::Number(Number::Int(b))) => {
                Number::Int(on_ints(a, b).ok_or(Error::new("ERR numeric overflow"))?)
            }
            (Content::Number(a), Content::Number(b)) => match on_floats(a.to_float(), b.to_float())
            {
                result if result.is_finite() => Number::Float(result),
                _ => return Err(Error::new("ERR result is not a number")),
            },
            _ => return Err(Error::new("bad input number")),
        };
        *node = Node::number(result);
        Ok(result)
    };
    let results = change.apply(db, &args, operate, |_| true)?;
    let print = |printer: &mut Printer, result: &Option<Number>| match result {
        Some(number) => print::number(printer.out, *number),
        None => printer.out.extend_from_slice(b"null"),
    };
    match (is_resp3, change.is_legacy) {
        (true, _) => results.write(&mut out, false, |out, &it| {
            replies::number(out, it);
            Ok(())
        })?,
        (_, true) => results.write(&mut out, true, |out, &it| {
            printed(out, Style::default(), |to| print(to, &Some(it)))
        })?,
        _ => printed(&mut out, Style::default(), |printer| {
            printer.list(*b"[]", &results.each, print)
        })?,
    }
    out.done()
}

fn toggle(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let path = PathText(args.get(2));
    let change = Change {
        event: "json.toggle",
        path,
        is_legacy: path.is_legacy(),
        is_fit: |value| matches!(value.content(), Content::Bool(_)),
        unfit: "not a bool",
        growth: 0,
        moves_items: false,
    };
    let negate = |node: &mut Node, _| {
        let value = node.value().content() == Content::Bool(false);
        *node = Node::boolean(value);
        Ok(value)
    };
    let results = change.apply(db, &args, negate, |_| true)?;
    let mut out = reply.encoder();
    results.write(&mut out, path.is_legacy(), |out, &value| {
        match path.is_legacy() {
            true => out.bulk(if value { b"true" } else { b"false" }),
            false => out.int(value.into()),
        }
        Ok(())
    })?;
    out.done()
}

fn strappend(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let (path, text) = match args.optional(3) {
        Some(text) => (PathText(args.get(2)), text),
        None => (PathText::LEGACY_ROOT, args.get(2)),
    };
    let change = Change {
        event: "json.strappend",
        path,
        is_legacy: path.is_legacy(),
        is_fit: |value| matches!(value.content(), Content::String(_)),
        unfit: "not a string",
        growth: text.len(),
        moves_items: false,
    };
    let operand = operand(text);
    let append =
        |node: &mut Node, _| match operand.as_ref().map_err(Error::clone)?.value().content() {
            Content::String(more) => Ok(node.append_text(more)),
            _ => Err(wrong_type("string")),
        };
    change
        .apply(db, &args, append, |_| true)?
        .reply(reply, path)
}
