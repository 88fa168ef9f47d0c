//! SORT. With a pattern it may read any key, so it then runs on all shards. Texts are in the order
//! of their bytes, whatever the locale.

mod elements;
mod query;
mod records;

use self::elements::Elements;
use self::query::{Query, SortAccess, SortOutput};
use self::records::{doubtful_positions, log_corrections};
use crate::catalog::{Args, Categories, Flags, KeySpec, KeyUse};
use crate::commands::{Command, Family};
use crate::resp::{Error, Outcome, Reply};
use crate::store::keyspace::{Any, Db, Event, Object, Slot, Value};
use crate::store::types::Collection;
use crate::store::types::list::{End, List};

/// SORT is in the generic group, but not in that group's ACL category.
pub const FAMILY: Family = Family {
    group: "generic",
    category: Categories::SET
        .union(Categories::SORTEDSET)
        .union(Categories::LIST)
        .union(Categories::DANGEROUS),
    tables: &[COMMANDS],
};

const SOURCE: &[KeySpec] = &[KeySpec::at(1, KeyUse::RO_ACCESS)];

const COMMANDS: &[Command] = &[
    Command::write("sort", -2, |db, args, reply| {
        sort(db, args, reply, SortAccess::MayStore)
    })
    .denyoom()
    .flags(Flags::MOVABLEKEYS)
    .keys(SOURCE)
    .key_finder(find_keys)
    .on_all_shards_if(reads_other_keys)
    .reading_any_key_with(pattern_option)
    .doc(
        "key [BY pattern] [LIMIT offset count] [GET pattern [GET pattern ...]] [ASC | DESC] \
             [ALPHA] [STORE destination]",
        "Sorts the elements of a list, set or sorted set, and returns or stores them.",
    ),
    Command::read("sort_ro", -2, |db, args, reply| {
        sort(db, args, reply, SortAccess::ReadOnly)
    })
    .flags(Flags::MOVABLEKEYS)
    .keys(SOURCE)
    .on_all_shards_if(reads_other_keys)
    .reading_any_key_with(pattern_option)
    .doc(
        "key [BY pattern] [LIMIT offset count] [GET pattern [GET pattern ...]] [ASC | DESC] \
             [ALPHA]",
        "SORT without the option that stores.",
    ),
];

fn find_keys(args: &Args, found: &mut dyn FnMut(usize, KeyUse)) {
    found(1, KeyUse::RO_ACCESS);
    if let Ok(Query {
        destination: Some(at),
        ..
    }) = Query::parse(args, SortAccess::MayStore)
    {
        found(at, KeyUse::OW_UPDATE);
    }
}

fn reads_other_keys(args: &Args) -> bool {
    Query::parse(args, SortAccess::MayStore).is_ok_and(|query| query.reads_other_keys())
}

fn pattern_option(args: &Args) -> Option<&'static str> {
    Query::parse(args, SortAccess::MayStore)
        .ok()?
        .pattern_option
}

fn sort(db: &mut Db, args: Args, reply: Reply, access: SortAccess) -> Outcome {
    let mut query = Query::parse(&args, access)?;
    if db.settings().is_clustered && !db.is_replaying() {
        query.check_within(Slot::of(args.get(1)))?;
    }
    let (is_in_script, now) = (db.exec().is_in_script, db.expiry_clock());
    let source = db.get::<Any>(args.key(1))?;
    // A set's order differs between servers, so a result that is stored, or that a script may store, is always
    // sorted.
    if query.unsorted
        && (query.destination.is_some() || is_in_script)
        && matches!(source, Some(Value::Set(_)))
    {
        query.unsorted = false;
        query.alphabetic = true;
        query.by = None;
    }
    let mut elements = match source {
        Some(Value::Set(set)) => Elements::copy(Value::Set(&set.shown_at(now)), &query)?,
        Some(value) => Elements::copy(value, &query)?,
        None => Elements::default(),
    };
    let unsorted = (query.destination.is_some() && db.is_logging()).then(|| elements.clone());
    if !query.unsorted {
        elements.sort(db, &args, &query)?;
    }

    let Some(destination) = query.destination else {
        let mut out = reply.array(elements.iter().len() * query.outputs.len());
        for_each_output(db, &args, &query, &elements, |text| {
            out.bulk_or_null(text);
            0
        })?;
        return out.done();
    };
    let mut list = List::default();
    let limits = db.limits();
    for_each_output(db, &args, &query, &elements, |text| {
        list.push(End::Back, text.unwrap_or_default(), limits);
        list.heap_bytes()
    })?;
    let len = list.len();
    let result = Object::List(list);
    let doubtful = unsorted.and_then(|all| doubtful_positions(db, &args, &query, &all, &elements));
    let mut edit = db.destination(args.key(destination), Event::list("sortstore"), &result)?;
    match doubtful {
        Some(positions) => {
            edit.put(result, None);
            log_corrections(&mut edit, args, &positions);
        }
        None => edit.store_result(result),
    }
    reply.count(len)
}

/// `visit` says how many bytes of data it has made so far, which may be far more than the keys hold.
fn for_each_output(
    db: &mut Db,
    args: &Args,
    query: &Query,
    elements: &Elements,
    mut visit: impl FnMut(Option<&[u8]>) -> usize,
) -> Result<(), Error> {
    let mut name = Vec::new();
    let mut checked = 0;
    for element in elements.iter() {
        for output in &query.outputs {
            let made = visit(match output {
                SortOutput::Element => Some(element),
                SortOutput::Lookup(pattern) => {
                    pattern.get(db, pattern.key(args, element, &mut name))
                }
                SortOutput::Nothing => None,
            });
            if made > checked + checked / 8 {
                db.has_room_for(made)?;
                checked = made;
            }
        }
    }
    Ok(())
}
