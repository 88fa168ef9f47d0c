//! `shardine check-rdb` and `shardine check-aof`. Each adds lines to a report, and fails if the
//! file is not sound when it ends.

use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::aof::{Extent, Manifest, Scanner};
use super::load::begins_with_rdb;
use crate::state::persistence::LocalDisk;
use crate::state::persistence::files::{Error, Files, attempt, beside, if_present};
use crate::store::rdb;

pub fn check_rdb(path: &Path, report: &mut Vec<String>) -> Result<(), Error> {
    let source = Files(Arc::new(LocalDisk)).read(path)?;
    let summary =
        rdb::check_all(source.reader, report).map_err(|error| Error::in_rdb(path, error))?;
    report.push(format!("{path:?} is sound: {summary}"));
    Ok(())
}

/// `path` is a manifest or a single file. Only the last non-empty file can be fixed, because later files depend
/// on all of an earlier one.
pub fn check_aof(path: &Path, fixes: bool, report: &mut Vec<String>) -> Result<(), Error> {
    let files = Files(Arc::new(LocalDisk));
    let mut paths = vec![path.to_owned()];
    let mut _lock = None;
    if path
        .extension()
        .is_some_and(|extension| extension == "manifest")
    {
        _lock = fixes
            .then(|| files.lock(&path.with_extension("")))
            .transpose()?;
        let manifest = Manifest::read(files.read(path)?)?;
        paths = manifest
            .needed()
            .map(|part| path.with_file_name(&part.name))
            .collect();
    }
    let lengths = paths.iter().map(|path| Ok(files.read(path)?.len));
    let lengths = lengths.collect::<Result<Vec<_>, Error>>()?;
    for (at, (path, &len)) in paths.iter().zip(&lengths).enumerate() {
        let (extent, commands, outcome) = scan(&files, path)?;
        let fault = match outcome {
            Ok(()) if extent.is_torn(len) => {
                Error::damaged(path, extent.whole, "the last write is torn")
            }
            Ok(()) => {
                report.push(format!(
                    "{path:?} is sound: {len} bytes, {commands} commands"
                ));
                continue;
            }
            Err(damage @ Error::Damaged { .. }) => damage,
            Err(other) => return Err(other),
        };
        if !fixes {
            return Err(fault);
        }
        if lengths[at + 1..].iter().any(|&len| len > 0) {
            report
                .push("Later files depend on all of the damaged one, so it cannot be fixed".into());
            return Err(fault);
        }
        let copy = keep_copy(&files, path)?;
        extent.cut(&files, path)?;
        report.push(fault.to_string());
        report.push(format!(
            "Dropped {} bytes from offset {} on, and kept {commands} commands. The original is {copy:?}",
            len - extent.whole,
            extent.whole,
        ));
    }
    Ok(())
}

/// The sound part of a file, the number of commands in it, and what ended it.
fn scan(files: &Files, path: &Path) -> Result<(Extent, usize, Result<(), Error>), Error> {
    let mut reader = BufReader::new(files.read(path)?.reader);
    let mut offset = 0;
    if begins_with_rdb(&mut reader, path)? {
        offset = rdb::check(reader)
            .map_err(|error| Error::in_rdb(path, error))?
            .bytes;
        reader = BufReader::new(files.read(path)?.reader);
        attempt(
            "read",
            path,
            std::io::copy(&mut reader.by_ref().take(offset), &mut std::io::sink()),
        )?;
    }
    let mut commands = 0;
    let mut scanner = Scanner::new(reader, path, offset);
    let outcome = scanner.run(|batch| {
        commands += batch.commands.len();
        Ok(())
    });
    Ok((scanner.extent(), commands, outcome))
}

fn keep_copy(files: &Files, path: &Path) -> Result<PathBuf, Error> {
    let mut copy = beside(path, "", ".original");
    while if_present(files.read(&copy))?.is_some() {
        copy = beside(&copy, "", ".original");
    }
    attempt("create", &copy, std::fs::copy(path, &copy))?;
    files.open(&copy)?.sync()?;
    Ok(copy)
}
