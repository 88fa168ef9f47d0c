//! The commands that describe values. A legacy path gets the answer for its first match, and any other path a list
//! with null for each match of the wrong type. Which failures are errors differs from command to command, as in Redis.

use super::replies::bracketed;
use super::{NO_KEY, NO_PATH, READ, integer, no_path_or, other_type, path_at, wrong_type};
use crate::catalog::{Args, KeySpec, KeyUse};
use crate::commands::Command;
use crate::commands::extensions::json::Document;
use crate::commands::extensions::json::path::{Budget, PathText};
use crate::commands::extensions::json::tree::{Content, Number, Value};
use crate::commands::extensions::json::{commands::scalars::operand, tree::Node};
use crate::resp::{Encoder, Error, Outcome, Protocol, Reply};
use crate::store::keyspace::Db;

const fn inspecting(
    name: &'static str,
    handler: fn(&mut Db, Args, Reply) -> Outcome,
    summary: &'static str,
) -> Command {
    Command::read(name, -2, handler)
        .keys(READ)
        .doc("key [path]", summary)
}

pub const COMMANDS: &[Command] = &[
    inspecting(
        "json.type",
        type_of,
        "Names the type of each value that a path matches.",
    ),
    inspecting(
        "json.strlen",
        strlen,
        "Gives the length in bytes of each string that a path matches.",
    ),
    inspecting(
        "json.arrlen",
        arrlen,
        "Gives the length of each array that a path matches.",
    ),
    inspecting(
        "json.objlen",
        objlen,
        "Counts the members of each object that a path matches.",
    ),
    inspecting(
        "json.objkeys",
        objkeys,
        "Lists the names in each object that a path matches.",
    ),
    inspecting(
        "json.resp",
        resp,
        "Returns the values that a path matches, in RESP's own types.",
    ),
    Command::read("json.arrindex", -4, arrindex).keys(READ).doc(
        "key path value [start [stop]]",
        "Finds the first position of a value in each array that a path matches.",
    ),
    Command::read("json.debug", -2, debug)
        .keys(&[KeySpec::at(2, KeyUse::RO_ACCESS)])
        .key_finder(|args, found| {
            if args.len() > 2 {
                found(2, KeyUse::RO_ACCESS);
            }
        })
        .doc(
            "<MEMORY key [path] | HELP>",
            "Gives the bytes that each value takes that a path matches.",
        ),
];

/// Why a legacy path has no answer.
enum Failure {
    NoKey,
    BadPath(Error),
    NoMatch,
    WrongType,
}

/// `describe` writes the answer for a value and returns true, unless the value is of the wrong type. `excuse` says
/// which failures give an error, and not null. A path of the other kind fails only for a missing key or bad syntax.
#[inline]
fn answer(
    document: Option<&Document>,
    path: PathText,
    out: &mut Encoder,
    describe: impl Fn(&mut Encoder, Value) -> Result<bool, Error>,
    excuse: impl Fn(Failure) -> Option<Error>,
) -> Result<(), Error> {
    let failure = match document.map(|it| (it.0.value(), path.parse())) {
        None => Failure::NoKey,
        Some((_, Err(error))) if path.is_legacy() => Failure::BadPath(error),
        Some((root, parsed)) => {
            let matches = parsed?.values(root, &mut Budget::for_document(root))?;
            match matches.first() {
                _ if !path.is_legacy() => {
                    out.array(matches.len());
                    for &value in &matches {
                        if !describe(out, value)? {
                            out.null();
                        }
                    }
                    return Ok(());
                }
                None => Failure::NoMatch,
                Some(&first) if describe(out, first)? => return Ok(()),
                Some(_) => Failure::WrongType,
            }
        }
    };
    if let Some(error) = excuse(failure) {
        return Err(error);
    }
    out.null();
    Ok(())
}

/// As [`answer`], for a command whose key and path come first.
#[inline]
fn inspect(
    (db, args, reply): (&mut Db, Args, Reply),
    describe: impl Fn(&mut Encoder, Value) -> Result<bool, Error>,
    excuse: impl Fn(Failure) -> Option<Error>,
) -> Outcome {
    let mut out = reply.encoder();
    answer(
        db.get::<Document>(args.key(1)).map_err(other_type)?,
        path_at(&args, 2),
        &mut out,
        describe,
        excuse,
    )?;
    out.done()
}

fn count(out: &mut Encoder, count: Option<usize>) -> Result<bool, Error> {
    Ok(count.map(|count| out.count(count)).is_some())
}

/// The usual errors, for a command that expects a type.
fn usual(failure: Failure, args: &Args, wrong_type: impl FnOnce() -> Error) -> Option<Error> {
    match failure {
        Failure::NoKey => (!path_at(args, 2).is_legacy()).then_some(NO_KEY),
        Failure::BadPath(error) => Some(error),
        Failure::NoMatch => Some(NO_PATH),
        Failure::WrongType => Some(wrong_type()),
    }
}

fn type_of(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let describe = |out: &mut Encoder, value: Value| {
        out.bulk(match value.content() {
            Content::Null => b"null",
            Content::Bool(_) => b"boolean",
            Content::Number(Number::Float(_)) => b"number",
            Content::Number(_) => b"integer",
            Content::String(_) => b"string",
            Content::Array => b"array",
            Content::Object => b"object",
        });
        Ok(true)
    };
    let mut out = reply.encoder();
    if out.protocol() == Protocol::Resp3 {
        out.array(1);
    }
    answer(
        db.get::<Document>(args.key(1)).map_err(other_type)?,
        path_at(&args, 2),
        &mut out,
        describe,
        |_| None,
    )?;
    out.done()
}

fn strlen(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let describe = |out: &mut Encoder, value: Value| match value.content() {
        Content::String(text) => count(out, Some(text.len())),
        _ => Ok(false),
    };
    inspect((db, args, reply), describe, |it| {
        usual(it, &args, || wrong_type("string"))
    })
}

fn arrlen(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let describe =
        |out: &mut Encoder, value: Value| count(out, value.is_array().then(|| value.len()));
    inspect((db, args, reply), describe, |it| {
        usual(it, &args, || no_path_or("not an array"))
    })
}

fn objlen(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let describe =
        |out: &mut Encoder, value: Value| count(out, value.is_object().then(|| value.len()));
    inspect((db, args, reply), describe, |failure| match failure {
        Failure::NoKey if !path_at(&args, 2).is_legacy() => Some(no_path_or("not an object")),
        Failure::WrongType => Some(wrong_type("object")),
        _ => None,
    })
}

fn objkeys(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let describe = |out: &mut Encoder, value: Value| {
        if out.room() == 0 {
            return Err(Error::REPLY_TOO_LARGE);
        }
        if value.is_object() {
            out.array(value.len());
            value.items().for_each(|(name, _)| out.bulk(name.text()));
        }
        Ok(value.is_object())
    };
    inspect((db, args, reply), describe, |failure| match failure {
        Failure::BadPath(_) | Failure::NoMatch => None,
        _ => usual(failure, &args, || no_path_or("not an object")),
    })
}

fn resp(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let describe = |out: &mut Encoder, value: Value| bracketed(out, value).map(|()| true);
    inspect((db, args, reply), describe, |failure| match failure {
        Failure::NoKey => None,
        _ => usual(failure, &args, || NO_PATH),
    })
}

/// A `stop` of 0 stands for the end. A `start` past the end stands for the last element.
fn position_of(wanted: &Node, array: Value, [start, stop]: [i64; 2]) -> Option<usize> {
    let len = array.len() as i64;
    let from_end = |index: i64| (len + index).max(0);
    let start = if start < 0 {
        from_end(start)
    } else {
        start.min(len - 1).max(0)
    };
    let stop = if stop <= 0 { from_end(stop) } else { stop };
    let mut candidates = array
        .items_from(start as usize)
        .zip(start as usize..stop as usize);
    let found = candidates.find(|((_, element), _)| element.equals(wanted.value(), |a, b| a == b));
    found.map(|(_, position)| position)
}

fn arrindex(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let [start, stop] = [4, 5].map(|at| args.optional(at).map_or(Ok(0), integer));
    let bounds = [start?, stop?];
    if args.len() > 6 {
        return Err(Error::arity("json.arrindex"));
    }
    let wanted = operand(args.get(3))?;
    let describe = |out: &mut Encoder, value: Value| {
        if value.is_array() {
            out.int(position_of(&wanted, value, bounds).map_or(-1, |it| it as i64));
        }
        Ok(value.is_array())
    };
    inspect((db, args, reply), describe, |failure| match failure {
        Failure::NoKey => Some(NO_PATH),
        _ => usual(failure, &args, || wrong_type("array")),
    })
}

fn debug(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    if args.is(1, "help") {
        let lines = [
            "MEMORY <key> [path] - the bytes that values take",
            "HELP - these lines",
        ];
        return reply.bulks(lines.into_iter());
    }
    if !args.is(1, "memory") {
        return Err(Error::new("ERR unknown subcommand - try `JSON.DEBUG HELP`"));
    }
    if args.len() < 3 {
        return Err(Error::arity("json.debug"));
    }
    let (path, mut out) = (path_at(&args, 3), reply.encoder());
    match db.get::<Document>(args.key(2)).map_err(other_type)? {
        None if path.is_legacy() => out.int(0),
        None => out.array(0),
        document => {
            let describe = |out: &mut Encoder, value: Value| count(out, Some(value.bytes()));
            answer(document, path, &mut out, describe, |it| {
                usual(it, &args, || NO_PATH)
            })?;
        }
    }
    out.done()
}
