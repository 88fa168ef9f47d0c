//! Setting, incrementing and deleting the fields of a hash.

use super::field_list::trailing_fields;
use super::records::{ChangedFields, log_deletion, log_values_and_deadlines};
use super::{HDEL_EVENT, HSET_EVENT};
use crate::catalog::{Args, KeySpec, KeyUse};
use crate::commands::Command;
use crate::primitives::number::{LongDouble, parse_int};
use crate::resp::{Error, Outcome, Reply};
use crate::store::keyspace::{Db, Event};
use crate::store::types::hash::Hash;

pub(super) const UPDATE: &[KeySpec] = &[KeySpec::at(1, KeyUse::RW_UPDATE)];
pub(super) const READ_AND_UPDATE: &[KeySpec] = &[KeySpec::at(1, KeyUse::RW_ACCESS_UPDATE)];

pub const COMMANDS: &[Command] = &[
    Command::write("hset", -4, hset)
        .denyoom()
        .fast()
        .keys(UPDATE)
        .doc(
            "key field value [field value ...]",
            "Sets fields, and counts those that are new.",
        ),
    Command::write("hmset", -4, hmset)
        .denyoom()
        .fast()
        .keys(UPDATE)
        .doc(
            "key field value [field value ...]",
            "Sets fields, and replies OK.",
        ),
    Command::write("hsetnx", 4, hsetnx)
        .denyoom()
        .fast()
        .keys(&[KeySpec::at(1, KeyUse::RW_INSERT)])
        .doc("key field value", "Sets a field unless it exists."),
    Command::write("hincrby", 4, hincrby)
        .denyoom()
        .fast()
        .keys(READ_AND_UPDATE)
        .doc(
            "key field increment",
            "Adds an integer to a field, which starts from 0.",
        ),
    Command::write("hincrbyfloat", 4, hincrbyfloat)
        .denyoom()
        .fast()
        .keys(READ_AND_UPDATE)
        .doc(
            "key field increment",
            "Adds a decimal number to a field, which starts from 0.",
        ),
    Command::write("hdel", -3, hdel)
        .fast()
        .keys(&[KeySpec::at(1, KeyUse::RW_DELETE)])
        .doc(
            "key field [field ...]",
            "Deletes fields, and the key with the last of them.",
        ),
    Command::write("hgetdel", -5, hgetdel)
        .fast()
        .keys(&[KeySpec::at(1, KeyUse::RW_ACCESS_DELETE)])
        .doc(
            "key FIELDS numfields field [field ...]",
            "Deletes fields, and returns the values they had.",
        ),
];

fn hset(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    reply.count(set_fields(db, args, "hset")?)
}

fn hmset(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    set_fields(db, args, "hmset")?;
    reply.ok()
}

/// Returns how many fields are new.
#[inline]
fn set_fields(db: &mut Db, args: Args, command: &str) -> Result<usize, Error> {
    if !args.len().is_multiple_of(2) {
        return Err(Error::arity(command));
    }
    let limits = db.limits();
    let mut edit = db.edit::<Hash>(args.key(1), HSET_EVENT)?;
    let hash = edit.change();
    let pairs = args.pairs(2);
    hash.prepare(pairs.len(), limits);
    let added = pairs.filter(|(field, value)| hash.insert(field, value, limits));
    let added = added.count();
    edit.name_fields(args.pairs(2).map(|(field, _)| field));
    Ok(added)
}

fn hsetnx(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let field = args.get(2);
    let limits = db.limits();
    let mut edit = db.edit::<Hash>(args.key(1), HSET_EVENT)?;
    let absent = edit.get().is_none_or(|hash| hash.get(field).is_none());
    let is_set = absent && edit.change().insert(field, args.get(3), limits);
    edit.name_fields([field]);
    reply.flag(is_set)
}

fn hincrby(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let field = args.get(2);
    let step = args.int(3)?;
    let limits = db.limits();
    let mut edit = db.edit::<Hash>(args.key(1), Event::hash("hincrby"))?;
    let old = edit.get().and_then(|hash| hash.get(field));
    let old = old.map_or(Some(0), parse_int);
    let old = old.ok_or(Error::new("ERR hash value is not an integer"))?;
    let sum = old.checked_add(step).ok_or(Error::OVERFLOW)?;
    let mut digits = itoa::Buffer::new();
    let is_logging = edit.is_logging();
    let hash = edit.change();
    hash.insert_keeping_deadline(field, digits.format(sum).as_bytes(), limits);
    // If the field has expired by the time of a replay, HINCRBY itself would start again from 0.
    if is_logging && hash.deadline(field).is_some() {
        log_values_and_deadlines(&mut edit, &[field]);
    }
    edit.name_fields([field]);
    reply.int(sum)
}

fn hincrbyfloat(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let field = args.get(2);
    let limits = db.limits();
    let step = LongDouble::parse(args.get(3)).ok_or(Error::NOT_FLOAT)?;
    if !step.is_finite() {
        return Err(Error::new("ERR value is NaN or Infinity"));
    }
    let mut edit = db.edit::<Hash>(args.key(1), Event::hash("hincrbyfloat"))?;
    let old = edit.get().and_then(|hash| hash.get(field));
    let old = old.map_or(Some(LongDouble::ZERO), LongDouble::parse);
    let old = old.ok_or(Error::new("ERR hash value is not a float"))?;
    let sum = old.checked_add(step);
    let sum = sum.ok_or(Error::new("ERR increment would produce NaN or Infinity"))?;
    let mut text = Vec::with_capacity(48);
    sum.push_text(&mut text);
    edit.change().insert_keeping_deadline(field, &text, limits);
    log_values_and_deadlines(&mut edit, &[field]);
    edit.name_fields([field]);
    reply.bulk(&text)
}

fn hdel(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let mut edit = db.edit::<Hash>(args.key(1), HDEL_EVENT)?;
    if !edit.exists() {
        return reply.count(0);
    }
    let mut touched = ChangedFields::for_events(&edit);
    let removed = edit.attempt(|hash| {
        let fields = args.from(2);
        fields
            .filter(|field| touched.note(field, hash.remove(field)))
            .count()
    });
    touched.name_in_events(&mut edit);
    reply.count(removed)
}

fn hgetdel(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let mut edit = db.edit::<Hash>(args.key(1), HDEL_EVENT)?;
    let fields = trailing_fields(&args)?;
    // The reply has no size limit, because an error after the fields are deleted would lose their values.
    let mut values = reply.unbounded().array(fields.len());
    let mut touched = ChangedFields::new(&edit);
    edit.attempt(|hash| {
        let mut removed = false;
        for field in fields {
            values.bulk_or_null(hash.get(field));
            removed |= touched.note(field, hash.remove(field));
        }
        removed
    });
    log_deletion(&mut edit, touched.fields());
    touched.name_in_events(&mut edit);
    values.done()
}
