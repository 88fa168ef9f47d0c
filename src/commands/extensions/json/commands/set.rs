//! The commands that put values into a document, or take them out.

use super::editing::{budget, locate, outermost};
use super::{CHANGED, NO_KEY, TOO_DEEP, other_type, path_at};
use crate::catalog::{Args, KeySpec, KeyUse, Options};
use crate::commands::Command;
use crate::commands::extensions::json::Document;
use crate::commands::extensions::json::parse::{Parsed, parse};
use crate::commands::extensions::json::path::{Matches, PathText};
use crate::commands::extensions::json::precision::Precision;
use crate::commands::extensions::json::tree::{
    Content, Key, Location, MAX_DEPTH, Node, Number, Value,
};
use crate::resp::{Error, Outcome, Reply};
use crate::store::keyspace::{self, Db, Event, Stored};

const fn deleting(name: &'static str) -> Command {
    Command::write(name, -2, delete).keys(CHANGED).doc(
        "key [path]",
        "Deletes the values that a path matches, and counts them.",
    )
}

pub const COMMANDS: &[Command] = &[
    Command::write("json.set", -4, set)
        .denyoom()
        .keys(CHANGED)
        .doc(
            "key path json [NX | XX] [FPHA <FP16 | BF16 | FP32 | FP64>]",
            "Stores a document, replaces the values that a path matches, or adds a member.",
        ),
    Command::write("json.mset", -4, mset)
        .denyoom()
        .keys(&[KeySpec::range(1, -1, 3, KeyUse::RW_ACCESS_UPDATE)])
        .doc(
            "key path json [key path json ...]",
            "Does JSON.SET on several keys at once.",
        ),
    Command::write("json.merge", -4, merge)
        .denyoom()
        .keys(CHANGED)
        .doc(
            "key path json",
            "Applies a merge patch to each value that a path matches.",
        ),
    deleting("json.del"),
    deleting("json.forget"),
    Command::write("json.clear", -2, clear).keys(CHANGED).doc(
        "key [path]",
        "Empties the arrays and objects that a path matches, and sets its numbers to 0.",
    ),
];

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Set,
    OnlyNew,
    OnlyExisting,
    Merge,
}

/// Where a value is to go.
enum Targets {
    NewKey,
    Existing(Matches<Location>),
    /// An object, and a name that it is to gain unless it has it.
    NewMember(Location, Key),
}

/// A value with its targets, which have been checked.
struct Placement {
    value: Node,
    targets: Targets,
    mode: Mode,
}

fn find_targets(
    root: Value,
    text: PathText,
    mode: Mode,
    is_replaying: bool,
) -> Result<Targets, Error> {
    let (path, budget) = (text.parse()?, &mut budget(is_replaying, root));
    let matches = path.locations(root, budget, |_| true)?;
    let exists = !matches.is_empty();
    match mode {
        Mode::Merge if exists => {
            return Ok(Targets::Existing(matches.into_iter().flatten().collect()));
        }
        Mode::Set if exists => return Ok(Targets::Existing(outermost(matches))),
        Mode::OnlyExisting => return Ok(Targets::Existing(outermost(matches))),
        Mode::OnlyNew if text.is_root() => return Ok(Targets::Existing(Matches::new())),
        _ => {}
    }
    let (parent, last) = path
        .into_parent()
        .ok_or(Error::new("Err wrong static path"))?;
    if matches!(last, Key::Index(_)) && !exists {
        return Err(Error::new("ERR array index out of range"));
    }
    // The parent need not be an object yet, since an earlier part of JSON.MSET may make it one.
    let object = parent.locations(root, budget, |_| !exists)?.pop().flatten();
    Ok(object.map_or(Targets::Existing(Matches::new()), |it| {
        Targets::NewMember(it, last)
    }))
}

impl Placement {
    fn plan(
        db: &mut Db,
        key: keyspace::Key,
        path: PathText,
        parse: impl FnOnce() -> Result<Parsed, Error>,
        mode: Mode,
    ) -> Result<Self, Error> {
        let is_replaying = db.is_replaying();
        let targets = match db.check::<Document>(key).map_err(other_type)? {
            Some(Document(root)) => find_targets(root.value(), path, mode, is_replaying)?,
            None if mode == Mode::OnlyExisting => Targets::Existing(Matches::new()),
            None if path.is_root() => Targets::NewKey,
            None => return Err(Error::new("ERR new objects must be created at the root")),
        };
        let parsed = parse()?;
        let (count, depth) = match &targets {
            Targets::NewKey => (1, None),
            Targets::Existing(all) => (all.len(), all.iter().map(|it| it.len()).max()),
            Targets::NewMember(object, _) => (1, Some(object.len() + 1)),
        };
        if depth.is_some_and(|depth| depth + parsed.depth >= MAX_DEPTH) {
            return Err(TOO_DEEP);
        }
        // One copy of the value has been allowed for as the command's argument.
        db.has_room_in(
            key,
            count
                .saturating_sub(1)
                .saturating_mul(parsed.node.heap_bytes()),
        )?;
        let value = parsed.node;
        Ok(Self {
            value,
            targets,
            mode,
        })
    }

    /// Says whether anything was changed.
    fn apply(self, db: &mut Db, key: keyspace::Key, event: &'static str) -> Result<bool, Error> {
        let Self {
            value,
            targets,
            mode,
        } = self;
        let mut edit = db.edit::<Document>(key, Event::module(event))?;
        Ok(match targets {
            Targets::NewKey if !edit.exists() => {
                edit.put(Document(value).into_object(), None);
                true
            }
            Targets::Existing(all)
                if mode == Mode::Merge || all.len() != 1 || !all[0].is_empty() =>
            {
                let put = |old: &mut Node| match mode {
                    Mode::Merge => old.merge(value.value()),
                    _ => *old = value.clone(),
                };
                !all.is_empty()
                    && edit.attempt(|Document(root)| {
                        all.iter().filter_map(|at| root.edit(at, put)).count()
                    }) > 0
            }
            Targets::NewMember(object, Key::Name(name)) => edit.attempt(|Document(root)| {
                let is_free =
                    |node: &Node| node.value().is_object() && node.value().member(&name).is_none();
                root.edit(&object, |node| {
                    is_free(node).then(|| node.set_member(&name, &value))
                })
                .flatten()
                .is_some()
            }),
            Targets::NewMember(..) => false,
            // Replacing the root keeps the key's deadline and tags. A large document is freed in slices.
            _ => {
                if let old @ Document(Node::Branch(_)) =
                    std::mem::replace(edit.change(), Document(value))
                {
                    edit.free_later(old.into_object());
                }
                true
            }
        })
    }
}

/// RedisJSON also reads BSON, which its documents do not mention.
fn check_input_format(options: &mut Options, command: &str) -> Result<(), Error> {
    match options.value().or(Err(Error::arity(command)))? {
        b"JSON" | b"STRING" => Ok(()),
        b"BSON" => Err(Error::new("ERR FORMAT BSON is not supported")),
        _ => Err(Error::new("ERR wrong format")),
    }
}

fn place(
    db: &mut Db,
    args: Args,
    reply: Reply,
    (mode, precision): (Mode, Option<Precision>),
    event: &'static str,
) -> Outcome {
    let key = args.key(1);
    let parsed = parse(args.get(3), precision).or_else(|error| {
        db.check::<Document>(key)
            .map_err(other_type)
            .and(Err(error))
    })?;
    match Placement::plan(db, key, PathText(args.get(2)), || Ok(parsed), mode)?
        .apply(db, key, event)?
    {
        true => reply.ok(),
        false => reply.null(),
    }
}

fn set(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let (mut mode, mut precision) = (Mode::Set, None);
    let mut options = args.options(4);
    while let Some(option) = options.keyword() {
        match (&*option, mode) {
            (b"NX", Mode::Set) => mode = Mode::OnlyNew,
            (b"XX", Mode::Set) => mode = Mode::OnlyExisting,
            (b"FORMAT", _) => check_input_format(&mut options, "json.set")?,
            (b"FPHA", _) => {
                let name = options.value().or(Err(Error::arity("json.set")))?;
                precision =
                    Some(Precision::named(name).ok_or(Error::new("ERR invalid FPHA type"))?);
            }
            _ => return Err(Error::SYNTAX),
        }
    }
    place(db, args, reply, (mode, precision), "json.set")
}

fn merge(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let mut options = args.options(4);
    while let Some(option) = options.keyword() {
        match &*option {
            b"FORMAT" => check_input_format(&mut options, "json.merge")?,
            _ => return Err(Error::SYNTAX),
        }
    }
    place(db, args, reply, (Mode::Merge, None), "json.merge")
}

/// As in Redis, every path is resolved before any value is stored.
fn mset(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let word = |at| args.optional(at).ok_or_else(|| Error::arity("json.mset"));
    let keys = || (1..args.len()).step_by(3);
    let plan = |at| {
        let path = PathText(word(at + 1)?);
        Placement::plan(
            db,
            args.key(at),
            path,
            || parse(word(at + 2)?, None),
            Mode::Set,
        )
    };
    let placements: Vec<_> = keys().map(plan).collect::<Result<_, Error>>()?;
    for (at, placement) in keys().zip(placements) {
        placement.apply(db, args.key(at), "json.mset")?;
    }
    reply.ok()
}

fn remove(root: &mut Node, location: &Location) -> bool {
    let Some((last, parent)) = location.split_last() else {
        return false;
    };
    let removed = root.edit(parent, |container| match *last {
        Key::Name(ref name) => container.remove_member(name),
        Key::Index(at) => {
            container.value().element(at).is_some() && {
                container.splice(at..at + 1, &[]);
                true
            }
        }
    });
    removed == Some(true)
}

/// As in Redis, the key goes too if its root is left as an empty array or object.
fn delete(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let (key, path) = (args.key(1), path_at(&args, 2));
    let locations = outermost(locate(db, key, path, |_| true)?.unwrap_or_default());
    if locations.is_empty() {
        return reply.int(0);
    }
    let mut edit = db.edit::<Document>(key, Event::module("json.del"))?;
    if path.is_root() {
        return reply.flag(edit.remove());
    }
    let count =
        edit.attempt(|Document(root)| locations.iter().filter(|at| remove(root, at)).count());
    if count > 0 && edit.get().is_some_and(|it| it.0.value().is_empty()) {
        edit.remove();
    }
    reply.count(count)
}

fn clear(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    if args.len() > 3 {
        return Err(Error::arity("json.clear"));
    }
    let key = args.key(1);
    let has_content = |value: Value| match value.content() {
        Content::Number(number) => number.to_float() != 0.0,
        _ => !value.is_empty(),
    };
    let locations = outermost(locate(db, key, path_at(&args, 2), has_content)?.ok_or(NO_KEY)?);
    let clear = |node: &mut Node| {
        *node = match node.value() {
            value if value.is_container() => Node::empty(value.is_object()),
            _ => Node::number(Number::Int(0)),
        }
    };
    let mut edit = db.edit::<Document>(key, Event::module("json.clear"))?;
    reply.count(edit.attempt(|Document(root)| {
        locations
            .iter()
            .filter_map(|at| root.edit(at, clear))
            .count()
    }))
}
