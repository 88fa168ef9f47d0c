//! Taking from the ends of lists, and moving elements between them.

use smallvec::SmallVec;

use super::push::push_event;
use crate::catalog::{Args, KeySpec, KeyUse, Keyword};
use crate::commands::Command;
use crate::commands::multi_pop::MultiPop;
use crate::resp::{Encoder, Error, Outcome, Reply};
use crate::store::keyspace::{Db, Edit, Event, Key};
use crate::store::types::list::{End, List};
use crate::store::types::{Collection, Limits};

const KEY: &[KeySpec] = &[KeySpec::at(1, KeyUse::RW_ACCESS_DELETE)];
pub const MOVE_KEYS: &[KeySpec] = &[
    KeySpec::at(1, KeyUse::RW_ACCESS_DELETE),
    KeySpec::at(2, KeyUse::RW_INSERT),
];

pub const COMMANDS: &[Command] = &[
    Command::write("lpop", -2, lpop).fast().keys(KEY).doc(
        "key [count]",
        "Removes and returns the first elements of a list.",
    ),
    Command::write("rpop", -2, rpop).fast().keys(KEY).doc(
        "key [count]",
        "Removes and returns the last elements of a list.",
    ),
    Command::write("lmpop", -4, lmpop)
        .keys(&[KeySpec::counted(1, 1, KeyUse::RW_ACCESS_DELETE)])
        .doc(
            "numkeys key [key ...] <LEFT | RIGHT> [COUNT count]",
            "Pops from the first of several lists that exists.",
        ),
    Command::write("lmove", 5, lmove)
        .denyoom()
        .keys(MOVE_KEYS)
        .doc(
            "source destination <LEFT | RIGHT> <LEFT | RIGHT>",
            "Moves an element from an end of one list to an end of another.",
        ),
    Command::write("rpoplpush", 3, rpoplpush)
        .denyoom()
        .keys(MOVE_KEYS)
        .doc(
            "source destination",
            "Moves the last element of one list to the head of another.",
        ),
];

/// An element on its way between lists.
pub type Element = SmallVec<[u8; 256]>;

pub fn pop_event(end: End) -> Event {
    match end {
        End::Front => Event::list("lpop"),
        End::Back => Event::list("rpop"),
    }
}

fn pop_command(end: End) -> &'static str {
    match end {
        End::Front => "LPOP",
        End::Back => "RPOP",
    }
}

fn end_name(end: End) -> &'static str {
    match end {
        End::Front => "LEFT",
        End::Back => "RIGHT",
    }
}

pub fn parse_end(word: &[u8]) -> Result<End, Error> {
    match &*Keyword::new(word) {
        b"LEFT" => Ok(End::Front),
        b"RIGHT" => Ok(End::Back),
        _ => Err(Error::SYNTAX),
    }
}

fn lpop(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    pop(db, args, End::Front, "lpop", reply)
}

fn rpop(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    pop(db, args, End::Back, "rpop", reply)
}

#[inline]
fn pop(db: &mut Db, args: Args, end: End, command: &str, reply: Reply) -> Outcome {
    let count = match args.len() {
        2 => None,
        3 => Some(args.count(2, 0, Error::NOT_POSITIVE)?),
        _ => return Err(Error::arity(command)),
    };
    let limits = db.limits();
    let mut list = db.edit::<List>(args.key(1), pop_event(end))?;
    let mut out = reply.unbounded().encoder();
    match (list.exists(), count) {
        (false, None) => out.null(),
        (false, Some(_)) => out.null_array(),
        (true, None) => pop_one(&mut list, end, limits, &mut out),
        (true, Some(count)) => pop_array(&mut list, end, count, limits, &mut out),
    }
    out.done()
}

#[inline]
pub fn pop_one(list: &mut Edit<List>, end: End, limits: &Limits, out: &mut Encoder) {
    list.change()
        .pop(end, 1, limits, |element| out.bulk(element));
    list.log_pop(pop_command(end), 1);
}

fn pop_array(list: &mut Edit<List>, end: End, count: usize, limits: &Limits, out: &mut Encoder) {
    let popped = list.attempt(|list| {
        out.array(count.min(list.len()));
        list.pop(end, count, limits, |element| out.bulk(element))
    });
    if popped > 0 {
        list.log_pop(pop_command(end), popped);
    }
}

/// Pops from the first list that exists and writes LMPOP's reply. Says whether there was one.
pub fn pop_from_first(
    db: &mut Db,
    args: Args,
    request: &MultiPop<End>,
    out: &mut Encoder,
) -> Result<bool, Error> {
    let limits = db.limits();
    for key in args.keys(request.keys.clone()) {
        let mut list = db.edit::<List>(key, pop_event(request.end))?;
        if list.exists() {
            out.array(2);
            out.bulk(key.name);
            pop_array(&mut list, request.end, request.at_most, limits, out);
            return Ok(true);
        }
    }
    Ok(false)
}

fn lmpop(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let request = MultiPop::parse(&args, 1, parse_end)?;
    let mut out = reply.unbounded().encoder();
    if !pop_from_first(db, args, &request, &mut out)? {
        out.null_array();
    }
    out.done()
}

fn lmove(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let from = parse_end(args.get(3))?;
    let to = parse_end(args.get(4))?;
    let moved = move_element(db, (args.key(1), from), (args.key(2), to))?;
    reply.bulk_or_null(moved.as_deref())
}

fn rpoplpush(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let moved = move_element(db, (args.key(1), End::Back), (args.key(2), End::Front))?;
    reply.bulk_or_null(moved.as_deref())
}

/// Returns the element that moved, if the source exists.
#[inline]
pub fn move_element(
    db: &mut Db,
    (source, from): (Key, End),
    (destination, to): (Key, End),
) -> Result<Option<Element>, Error> {
    let limits = db.limits();
    let found = db.check::<List>(source)?.and_then(|list| list.peek(from));
    let Some(element) = found.map(Element::from_slice) else {
        return Ok(None);
    };
    // Pushing first checks the destination's type before anything is lost, and is the order in
    // which Redis announces a move.
    let mut target = db.edit::<List>(destination, push_event(to))?;
    target.log(|record| {
        let keys = [source.name, destination.name];
        match (from, to) {
            (End::Back, End::Front) => record.word("RPOPLPUSH").words(keys),
            _ => record
                .word("LMOVE")
                .words(keys)
                .words([from, to].map(end_name)),
        };
    });
    if source.name == destination.name {
        target.add_event(pop_event(from));
        let list = target.change();
        list.pop(from, 1, limits, |_| {});
        list.push(to, &element, limits);
    } else {
        target.change().push(to, &element, limits);
        drop(target);
        let mut origin = db.edit::<List>(source, pop_event(from))?.uncounted();
        origin.change().pop(from, 1, limits, |_| {});
    }
    Ok(Some(element))
}
