//! `shardine check-rdb` and `shardine check-aof`. Each adds lines to a report, and fails if the
//! file is not sound when it ends.

use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::aof::{Manifest, Scanner};
use super::load::begins_with_rdb;
use crate::commands::extensions::search::Definitions;
use crate::state::persistence::LocalDisk;
use crate::state::persistence::files::{Error, Files, attempt, beside, if_present};
use crate::store::rdb;

/// What `check-aof` may do to the AOF's last file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Repair {
    Nothing,
    /// Cut it back to before a fault.
    Fix,
    /// Cut it back to the writes up to this Unix time.
    Rewind(i64),
}

/// The verdicts of both checkers are the lines that scripts look for in Redis's.
pub fn check_rdb(path: &Path, report: &mut Vec<String>) -> Result<(), Error> {
    let source = Files(Arc::new(LocalDisk)).read(path)?;
    let checked = rdb::check_all(
        source.reader,
        |it| Definitions::in_record(it).map(drop),
        report,
    );
    match &checked {
        Ok(summary) => report.extend([
            format!("{path:?} is sound: {summary}"),
            r"\o/ RDB looks OK! \o/".into(),
        ]),
        Err(_) => report.push("--- RDB ERROR DETECTED ---".into()),
    }
    checked
        .map(drop)
        .map_err(|error| Error::in_rdb(path, error))
}

/// `path` is a manifest or a single file. Only the last non-empty file can be cut, because later files depend
/// on all of an earlier one.
pub fn check_aof(path: &Path, repair: Repair, report: &mut Vec<String>) -> Result<(), Error> {
    let files = Files(Arc::new(LocalDisk));
    let mut paths = vec![path.to_owned()];
    let mut _lock = None;
    let is_manifest = path.extension().is_some_and(|it| it == "manifest");
    if is_manifest {
        _lock = (repair != Repair::Nothing)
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
        let name = path.file_name().unwrap_or_default().display();
        let (scanner, commands, outcome) = scan(&files, path, repair)?;
        let extent = scanner.extent();
        let fault = match outcome {
            Ok(()) if scanner.is_late => {
                Error::damaged(path, extent.whole, "the writes from here on are later")
            }
            Ok(()) if extent.is_torn(len) => {
                Error::damaged(path, extent.whole, "the last write is torn")
            }
            Ok(()) => {
                report.push(format!(
                    "AOF {name} is valid: {len} bytes, {commands} commands"
                ));
                continue;
            }
            Err(damage @ Error::Damaged { .. }) => damage,
            Err(other) => return Err(other),
        };
        let refusal = if repair != Repair::Fix && !scanner.is_late {
            format!("AOF {name} is not valid. Use the --fix option to try fixing it.")
        } else if lengths[at + 1..].iter().any(|&len| len > 0) {
            let to = if scanner.is_late { " to timestamp" } else { "" };
            format!("Failed to truncate AOF {name}{to} because it is not the last file")
        } else if scanner.is_late && commands == 0 {
            format!(
                "AOF {name} has nothing before that time, which may be earlier than its base: aborting"
            )
        } else {
            let copy = keep_copy(&files, path)?;
            extent.cut(&files, path)?;
            report.push(fault.to_string());
            report.push(format!(
                "Dropped {} bytes from offset {} on, and kept {commands} commands. The original is {copy:?}",
                len - extent.whole,
                extent.whole,
            ));
            report.push(format!("Successfully truncated AOF {name}"));
            continue;
        };
        report.push(refusal);
        return Err(fault);
    }
    report.extend(is_manifest.then(|| "All AOF files and manifest are valid".into()));
    Ok(())
}

/// A scanner that has gone through a file, the number of commands that it found, and how it ended.
type Scan = (
    Scanner<BufReader<Box<dyn Read + Send>>>,
    usize,
    Result<(), Error>,
);

fn scan(files: &Files, path: &Path, repair: Repair) -> Result<Scan, Error> {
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
    if let Repair::Rewind(second) = repair {
        scanner.last_second = second;
    }
    let outcome = scanner.run(|batch| {
        commands += batch.commands.len();
        Ok(())
    });
    Ok((scanner, commands, outcome))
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
