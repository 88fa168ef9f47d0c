//! The commands that change arrays.

use super::editing::Change;
use super::replies::{FORMAT_NEEDS_RESP3, Format, WRONG_FORMAT, formatted};
use super::{CHANGED, TOO_DEEP, integer, path_at};
use crate::catalog::Args;
use crate::commands::Command;
use crate::commands::extensions::json::parse::parse;
use crate::commands::extensions::json::path::{Matches, PathText};
use crate::commands::extensions::json::print::Style;
use crate::commands::extensions::json::tree::{MAX_DEPTH, Node};
use crate::resp::{Error, Outcome, Protocol, Reply};
use crate::store::keyspace::Db;

pub const COMMANDS: &[Command] = &[
    Command::write("json.arrappend", -3, |db, args, reply| {
        insert(db, args, reply, None)
    })
    .denyoom()
    .keys(CHANGED)
    .doc(
        "key path json [json ...]",
        "Appends to each array that a path matches.",
    ),
    Command::write("json.arrinsert", -5, |db, args, reply| {
        insert(db, args, reply, Some(integer(args.get(3))?))
    })
    .denyoom()
    .keys(CHANGED)
    .doc(
        "key path index json [json ...]",
        "Inserts into each array that a path matches.",
    ),
    Command::write("json.arrpop", -2, pop).keys(CHANGED).doc(
        "key [FORMAT format] [path [index]]",
        "Removes an element from each array that a path matches, and returns it.",
    ),
    Command::write("json.arrtrim", 5, trim).keys(CHANGED).doc(
        "key path start stop",
        "Keeps only a range of each array that a path matches.",
    ),
];

fn on_arrays<'a>(event: &'static str, path: PathText<'a>) -> Change<'a> {
    Change {
        event,
        path,
        is_legacy: path.is_legacy(),
        is_fit: |value| value.is_array(),
        unfit: "not an array",
        growth: 0,
        moves_items: true,
    }
}

/// The position of the element that is nearest to an index, which may count from the end.
fn nearest(index: i64, len: usize) -> usize {
    match index {
        0.. => (index as usize).min(len.saturating_sub(1)),
        _ => len.saturating_sub(index.unsigned_abs() as usize),
    }
}

/// With no index, it appends.
fn insert(db: &mut Db, args: Args, reply: Reply, index: Option<i64>) -> Outcome {
    let (event, first) = index.map_or(("json.arrappend", 3), |_| ("json.arrinsert", 4));
    if args.len() == first {
        return Err(Error::arity(event));
    }
    let (mut elements, mut deepest) = (Matches::new(), 0);
    for text in args.from(first) {
        let parsed = parse(text, None)?;
        deepest = deepest.max(parsed.depth);
        elements.push(parsed.node);
    }
    let change = Change {
        growth: elements.iter().map(Node::heap_bytes).sum(),
        moves_items: index.is_some(),
        ..on_arrays(event, PathText(args.get(2)))
    };
    let insert = |array: &mut Node, depth| {
        let len = array.value().len();
        let position = match index {
            None => Some(len),
            Some(index @ 0..) => Some(index as usize).filter(|&it| it <= len),
            Some(index) => len.checked_sub(index.unsigned_abs() as usize),
        };
        let position = position.ok_or(Error::new("ERR index out of bounds"))?;
        if depth + 1 + deepest >= MAX_DEPTH {
            return Err(TOO_DEEP);
        }
        array.splice(position..position, &elements);
        Ok(len + elements.len())
    };
    change
        .apply(db, &args, insert, |_| true)?
        .reply(reply, change.path)
}

fn pop(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let mut out = reply.unbounded().encoder();
    let (format, first) = match args.len() > 3 && args.is(2, "format") {
        true => match Format::named(args.get(3))? {
            Format::String => return Err(WRONG_FORMAT),
            _ if out.protocol() == Protocol::Resp2 => return Err(FORMAT_NEEDS_RESP3),
            format => (format, 4),
        },
        false => (Format::Strings, 2),
    };
    let path = path_at(&args, first);
    // As in Redis, an index that is not a number stands for the last element.
    let index = args
        .optional(first + 1)
        .and_then(|it| integer(it).ok())
        .unwrap_or(-1);
    if path.is_legacy() && format != Format::Strings {
        return Err(Error::new(
            "Legacy paths are supported only with FORMAT STRINGS",
        ));
    }
    let pop = |array: &mut Node, _| {
        let position = nearest(index, array.value().len());
        let element = array.value().element(position).map(|it| it.to_node());
        Ok(element.inspect(|_| array.splice(position..position + 1, &[])))
    };
    let results = on_arrays("json.arrpop", path).apply(db, &args, pop, Option::is_some)?;
    results.write(&mut out, path.is_legacy(), |out, element| match element {
        Some(element) => formatted(out, element.value(), format, Style::default()),
        None => {
            out.null();
            Ok(())
        }
    })?;
    out.done()
}

fn trim(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let path = PathText(args.get(2));
    let (start, stop) = (integer(args.get(3))?, integer(args.get(4))?);
    let trim = |array: &mut Node, _| {
        let len = array.value().len();
        let kept = nearest(start, len)..nearest(stop, len) + 1;
        if kept.is_empty() || len == 0 || start >= len as i64 {
            *array = Node::empty(false);
            return Ok(0);
        }
        for dropped in [kept.end..len, 0..kept.start]
            .into_iter()
            .filter(|it| !it.is_empty())
        {
            array.splice(dropped, &[]);
        }
        Ok(kept.len())
    };
    on_arrays("json.arrtrim", path)
        .apply(db, &args, trim, |_| true)?
        .reply(reply, path)
}
