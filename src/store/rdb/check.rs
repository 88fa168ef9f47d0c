//! Decodes a whole file, to tell whether it would load.

use std::collections::BTreeMap;
use std::fmt;
use std::io::Read;

use super::{Blocks, Error, Fault, FaultKind, MetadataFields, Record, Version};
use crate::store::types::Limits;

type Inspect = fn(&Record) -> Result<(), FaultKind>;

/// What a sound file holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Summary {
    pub version: Version,
    /// The length of the RDB. Whatever follows it is not looked at.
    pub bytes: u64,
    /// How many keys there are of each type, expired ones too.
    pub keys: BTreeMap<&'static str, u64>,
    /// How many of them have deadlines.
    pub expiring: u64,
    pub functions: u64,
}

/// Stops at the first fault, as loading does.
pub fn check(reader: impl Read) -> Result<Summary, Error> {
    summarize(Blocks::new(reader)?, |_| Ok(()), |_| {})
}

/// Goes on past whatever this server cannot hold, and adds a line for each such key or record to the
/// report. It fails if there is any. `inspect` checks the records that only a higher layer can read.
pub fn check_all(
    reader: impl Read,
    inspect: Inspect,
    report: &mut Vec<String>,
) -> Result<Summary, Error> {
    let mut first = None;
    let summary = summarize(
        Blocks::new(reader)?.passing_over_foreign(),
        inspect,
        |error| {
            report.push(error.to_string());
            first.get_or_insert(error);
        },
    )?;
    first.map_or(Ok(summary), Err)
}

fn summarize(
    mut blocks: Blocks<impl Read>,
    inspect: Inspect,
    mut on_foreign: impl FnMut(Error),
) -> Result<Summary, Error> {
    let limits = Limits::default();
    let mut keys = BTreeMap::new();
    let mut expiring = 0;
    let mut functions = 0;
    while let Some(block) = blocks.next() {
        blocks.take_foreign().into_iter().for_each(&mut on_foreign);
        block?.for_each(|_, record| {
            inspect(&record).map_err(|cause| Fault { offset: 0, cause })?;
            functions += u64::from(matches!(record, Record::Function(_)));
            if let Record::Aux { name, value } = &record
                && MetadataFields::has_name(name)
            {
                MetadataFields::read((name, value), |_, _| {})
                    .map_err(|cause| Fault { offset: 0, cause })?;
            }
            if let Record::Entry(entry) = record {
                let decoded = entry.value.decode(&limits, 0)?;
                let Some(value) = decoded.view() else {
                    return Ok(());
                };
                *keys.entry(value.type_name()).or_default() += 1;
                expiring += u64::from(entry.deadline.is_some());
            }
            Ok(())
        })?;
    }
    Ok(Summary {
        version: blocks.version(),
        bytes: blocks.offset(),
        keys,
        expiring,
        functions,
    })
}

impl fmt::Display for Summary {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let total: u64 = self.keys.values().sum();
        write!(
            out,
            "{}, {} bytes, {total} keys (",
            self.version, self.bytes
        )?;
        for (type_name, count) in &self.keys {
            write!(out, "{count} {type_name}, ")?;
        }
        let expiring = self.expiring;
        let functions = self.functions;
        write!(out, "{expiring} expiring), {functions} function libraries")
    }
}
