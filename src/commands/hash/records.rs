//! How changes to fields are logged. Redis's replay takes a field whose deadline has since passed
//! for missing, in HINCRBY and HPERSIST, so those are logged as the value that they leave.

use smallvec::SmallVec;

use crate::primitives::time::Millis;
use crate::store::keyspace::{Edit, KeyLog};
use crate::store::types::hash::Hash;

/// The fields that a command has changed, noted only while the log or an event needs them.
pub(in crate::commands) struct ChangedFields<'a>(Option<SmallVec<[&'a [u8]; 8]>>);

impl<'a> ChangedFields<'a> {
    #[inline]
    pub(super) fn new(edit: &Edit<Hash>) -> Self {
        Self((edit.is_logging() || edit.names_fields()).then(SmallVec::new))
    }

    /// For a command that is logged as it was sent.
    #[inline]
    pub(super) fn for_events(edit: &Edit<Hash>) -> Self {
        Self(edit.names_fields().then(SmallVec::new))
    }

    #[inline]
    pub(super) fn name_in_events(&self, edit: &mut Edit<Hash>) {
        edit.name_fields(self.fields().iter().copied());
    }

    /// Notes the field if it has changed, and returns `changed`.
    #[inline]
    pub(super) fn note(&mut self, field: &'a [u8], changed: bool) -> bool {
        if changed && let Some(fields) = &mut self.0 {
            fields.push(field);
        }
        changed
    }

    #[inline]
    pub(super) fn fields(&self) -> &[&'a [u8]] {
        self.0.as_deref().unwrap_or_default()
    }
}

#[inline]
pub(super) fn log_deletion(edit: &mut Edit<Hash>, fields: &[&[u8]]) {
    if !fields.is_empty() {
        edit.log_on_key("HDEL", |record| _ = record.words(fields));
    }
}

/// Logs the values and deadlines that distinct fields now have.
#[inline]
pub(super) fn log_values_and_deadlines(edit: &mut Edit<Hash>, fields: &[&[u8]]) {
    if let Some((hash, mut log)) = edit.value_and_log() {
        let pairs = fields
            .iter()
            .filter_map(|&field| Some([field, hash.get(field)?]));
        log.batches("HSET", pairs, |record, pair| _ = record.words(pair));
        write_deadlines(&mut log, hash, fields);
    }
}

/// Logs the deadlines of those of the fields that have one.
#[inline]
pub(super) fn log_deadlines(edit: &mut Edit<Hash>, fields: &[&[u8]]) {
    if let Some((hash, mut log)) = edit.value_and_log() {
        write_deadlines(&mut log, hash, fields);
    }
}

/// Logs every field of a hash that has just been created, with its deadline.
pub fn log_whole(log: &mut KeyLog, hash: &Hash) {
    log.batches("HSET", hash.iter(), |record, (field, value)| {
        record.word(field).word(value);
    });
    let fields: Vec<_> = hash.iter().map(|(field, _)| field).collect();
    write_deadlines(log, hash, &fields);
}

fn write_deadlines(log: &mut KeyLog, hash: &Hash, fields: &[&[u8]]) {
    let timed = fields
        .iter()
        .filter_map(|&field| Some((hash.deadline(field)?, field)));
    let timed: SmallVec<[(Millis, &[u8]); 8]> = timed.collect();
    for run in timed.chunk_by(|a, b| a.0 == b.0) {
        log.record("HPEXPIREAT", |record| {
            record.int(run[0].0).word("FIELDS").int(run.len());
            record.words(run.iter().map(|(_, field)| field));
        });
    }
}
