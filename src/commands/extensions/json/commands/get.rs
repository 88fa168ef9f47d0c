//! JSON.GET and JSON.MGET, which reply with values.

use super::replies::{FORMAT_NEEDS_RESP3, Format, WRONG_FORMAT, formatted, printed};
use super::{NO_PATH, READ, other_type};
use crate::catalog::{Args, KeySpec, KeyUse};
use crate::commands::Command;
use crate::commands::extensions::json::Document;
use crate::commands::extensions::json::path::{Budget, Matches, PathText};
use crate::commands::extensions::json::print::{Printer, Style};
use crate::commands::extensions::json::tree::Value;
use crate::resp::{Encoder, Error, Outcome, Protocol, Reply};
use crate::store::keyspace::Db;

pub const COMMANDS: &[Command] = &[
    Command::read("json.get", -2, get).keys(READ).doc(
        "key [INDENT indent] [NEWLINE newline] [SPACE space] [FORMAT format] [path [path ...]]",
        "Returns the values that paths match in a document, as JSON.",
    ),
    Command::read("json.mget", -3, mget)
        .keys(&[KeySpec::range(1, -2, 1, KeyUse::RO_ACCESS)])
        .doc(
            "key [key ...] path",
            "Returns what a path matches in each of several documents.",
        ),
];

struct Request<'a> {
    paths: Matches<PathText<'a>>,
    style: Style<'a>,
    format: Format,
}

impl<'a> Request<'a> {
    fn parse(args: &Args<'a>, protocol: Protocol) -> Result<Self, Error> {
        let mut request = Self {
            paths: Matches::new(),
            style: Style::default(),
            format: Format::String,
        };
        let mut words = args.from(2);
        while let Some(word) = words.next() {
            let is = |keyword: &str| word.eq_ignore_ascii_case(keyword.as_bytes());
            let mut value = || words.next().ok_or_else(|| Error::arity("json.get"));
            match word {
                [b'$' | b'.', ..] => request.paths.push(PathText(word)),
                _ if is("indent") => request.style.indent = value()?,
                _ if is("newline") => request.style.newline = value()?,
                _ if is("space") => request.style.space = value()?,
                // Clients of RedisJSON 1 ask for this, which is how strings are always written.
                _ if is("noescape") => {}
                _ if !is("format") => request.paths.push(PathText(word)),
                _ if protocol == Protocol::Resp2 && request.paths.is_empty() => {
                    return Err(FORMAT_NEEDS_RESP3);
                }
                _ => match (Format::named(value()?)?, protocol) {
                    (Format::Strings, _) => return Err(WRONG_FORMAT),
                    (_, Protocol::Resp2) => {}
                    (format, _) => request.format = format,
                },
            }
        }
        if request.paths.is_empty() {
            request.paths.push(PathText::LEGACY_ROOT);
        }
        Ok(request)
    }
}

/// A legacy path must have a match.
#[inline]
fn print_matches(printer: &mut Printer, matches: &[Value], is_legacy: bool) {
    match is_legacy {
        true => printer.value(matches[0]),
        false => printer.list(*b"[]", matches, |printer, &value| printer.value(value)),
    }
}

#[inline]
fn matches_of<'a>(path: PathText, root: Value<'a>) -> Result<Matches<Value<'a>>, Error> {
    match path
        .parse()?
        .values(root, &mut Budget::for_document(root))?
    {
        matches if matches.is_empty() && path.is_legacy() => Err(NO_PATH),
        matches => Ok(matches),
    }
}

fn get(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let mut out = reply.encoder();
    let request = Request::parse(&args, out.protocol())?;
    match (
        db.get::<Document>(args.key(1)).map_err(other_type)?,
        &request.paths[..],
    ) {
        (None, _) => out.null(),
        (Some(Document(root)), _) if request.format != Format::String => {
            expand(&mut out, root.value(), &request)?
        }
        (Some(Document(root)), &[path]) => {
            let matches = matches_of(path, root.value())?;
            printed(&mut out, request.style, |it| {
                print_matches(it, &matches, path.is_legacy())
            })?;
        }
        (Some(Document(root)), _) => get_several(&mut out, root.value(), &request)?,
    }
    out.done()
}

/// As in Redis, a path that is not valid has no matches here.
fn expand(out: &mut Encoder, root: Value, request: &Request) -> Result<(), Error> {
    let mut budget = Budget::for_document(root);
    out.array(request.paths.len());
    for path in &request.paths {
        let matches = path
            .parse()
            .map_or(Ok(Matches::new()), |it| it.values(root, &mut budget))?;
        out.array(matches.len());
        (matches.into_iter())
            .try_for_each(|it| formatted(out, it, request.format, request.style))?;
    }
    Ok(())
}

/// Replies with an object that has a member for each different path. As in Redis, one that is not valid is left out.
fn get_several(out: &mut Encoder, root: Value, request: &Request) -> Result<(), Error> {
    let is_legacy = request.paths.iter().all(|path| path.is_legacy());
    let mut budget = Budget::for_document(root);
    let mut found = indexmap::IndexMap::<_, _, ahash::RandomState>::default();
    for text in &request.paths {
        if let Ok(path) = text.parse() {
            found.insert(text.0, path.values(root, &mut budget)?);
        }
    }
    if is_legacy && found.values().any(Matches::is_empty) {
        return Err(NO_PATH);
    }
    printed(out, request.style, |printer| {
        printer.list(*b"{}", &found, |printer, (path, matches)| {
            printer.name(path, true);
            print_matches(printer, matches, is_legacy);
        });
    })
}

/// A key of another type, or one in which the path fails, gives null.
fn mget(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let text = PathText(args.get(args.len() - 1));
    let path = text.parse().ok();
    let mut out = reply.array(args.len() - 2);
    for key in args.keys(1..args.len() - 1) {
        let root = db
            .get::<Document>(key)
            .ok()
            .flatten()
            .map(|it| it.0.value());
        let matches = root
            .zip(path.as_ref())
            .map(|(root, path)| path.values(root, &mut Budget::for_document(root)));
        match matches
            .transpose()?
            .filter(|it| !it.is_empty() || !text.is_legacy())
        {
            Some(matches) => printed(&mut out, Style::default(), |it| {
                print_matches(it, &matches, text.is_legacy())
            })?,
            None => out.null(),
        }
    }
    out.done()
}
