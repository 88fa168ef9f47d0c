//! The list of the AOF's files, one to a line: `file NAME seq NUMBER type b|i|h`.

use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::primitives::number::parse_int;
use crate::resp::{quote_word, split_words};
use crate::state::persistence::files::{Error, SourceFile, attempt};

/// Far more than the longest list of files.
const MAX_BYTES: u64 = 16 << 20;

/// In the order in which a manifest lists them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum PartKind {
    Base,
    /// No longer needed, and to be deleted.
    History,
    Increment,
}

const LETTERS: [(PartKind, &str); 3] = [
    (PartKind::Base, "b"),
    (PartKind::History, "h"),
    (PartKind::Increment, "i"),
];

#[derive(Clone)]
pub struct Part {
    pub name: OsString,
    pub number: u64,
    pub kind: PartKind,
}

/// Lines may come in any order. A list for each kind lets every line be checked and added in one step.
type PartsByKind = [Vec<Part>; LETTERS.len()];

#[derive(Clone, Default)]
pub struct Manifest {
    pub parts: Vec<Part>,
}

impl Manifest {
    pub fn read(source: SourceFile) -> Result<Self, Error> {
        let mut text = Vec::new();
        attempt(
            "read",
            &source.path,
            source.reader.take(MAX_BYTES).read_to_end(&mut text),
        )?;
        let mut by_kind = PartsByKind::default();
        let mut offset = 0;
        for line in text.split_inclusive(|&byte| byte == b'\n') {
            let added = Self::add_line(&mut by_kind, line.trim_ascii());
            added.map_err(|cause| Error::damaged(&source.path, offset, cause))?;
            offset += line.len() as u64;
        }
        let manifest = Self {
            parts: by_kind.into_iter().flatten().collect(),
        };
        if offset < source.len || manifest.needed().next().is_none() {
            return Err(Error::damaged(
                &source.path,
                offset,
                "this is not a list of files",
            ));
        }
        Ok(manifest)
    }

    fn add_line(by_kind: &mut PartsByKind, line: &[u8]) -> Result<(), &'static str> {
        if line.is_empty() || line.starts_with(b"#") {
            return Ok(());
        }
        let words = split_words(line).ok_or("a quote is not closed")?;
        let field = |name: &str| {
            let mut pairs = words.as_chunks().0.iter();
            pairs.find_map(|[key, value]| {
                key.eq_ignore_ascii_case(name.as_bytes())
                    .then_some(&value[..])
            })
        };
        let name = OsStr::from_bytes(field("file").ok_or("a line names no file")?);
        if Path::new(name).file_name() != Some(name) {
            return Err("a file's name is a path");
        }
        let number = field("seq")
            .and_then(parse_int)
            .and_then(|number| u64::try_from(number).ok());
        let number = number.ok_or("a file has no valid seq")?;
        let known = LETTERS
            .iter()
            .find(|(_, letter)| field("type") == Some(letter.as_bytes()));
        let &(kind, _) = known.ok_or("a file has no valid type")?;
        let parts = &mut by_kind[kind as usize];
        match (kind, parts.last().map(|last| last.number)) {
            (PartKind::Base, Some(_)) => return Err("there are two base files"),
            (PartKind::Increment, Some(last)) if last >= number => {
                return Err("the files are out of order");
            }
            _ => parts.push(Part {
                name: name.into(),
                number,
                kind,
            }),
        }
        Ok(())
    }

    pub fn add(&mut self, part: Part) {
        let place = self.parts.partition_point(|other| other.kind <= part.kind);
        self.parts.insert(place, part);
    }

    /// The files to load, in order.
    pub fn needed(&self) -> impl Iterator<Item = &Part> {
        self.parts
            .iter()
            .filter(|part| part.kind != PartKind::History)
    }

    pub fn last_number(&self, kind: PartKind) -> Option<u64> {
        Some(self.parts.iter().rfind(|part| part.kind == kind)?.number)
    }

    pub fn text(&self) -> String {
        let line = |part: &Part| {
            let name = quote_word(part.name.as_bytes());
            let number = part.number;
            let (_, letter) = LETTERS[part.kind as usize];
            format!("file {name} seq {number} type {letter}\n")
        };
        self.parts.iter().map(line).collect()
    }
}
