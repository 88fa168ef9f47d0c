//! Reads the definitions that RediSearch saves, by turning each into the arguments of FT.CREATE.

use std::ops::RangeInclusive;

use super::Definitions;
use crate::commands::extensions::search::schema::{METRICS, NUMBER_TYPES};
use crate::commands::extensions::search::text::LANGUAGES;
use crate::store::rdb::{FaultKind, ModuleIndexes, quoted};
use crate::store::types::added::{Corrupt, FieldReader};

/// From RediSearch 2.8 to Redis 8.8.
const VERSIONS: RangeInclusive<u16> = 22..=26;
const WITH_INDEXALL: u16 = 24;
/// With this version, a vector field lost two sizes and gained EPSILON.
const WITH_EPSILON: u16 = 25;

/// An index's flags. It has the first four unless it was created with the option.
const LACKING: [(u64, &str); 4] = [
    (0x1, "NOOFFSETS"),
    (0x2, "NOFIELDS"),
    (0x10, "NOFREQS"),
    (0x40, "NOHL"),
];
const HAS_STOP_WORDS: u64 = 0x8;
const HAS_SYNONYMS: u64 = 0x100;
const IS_TEMPORARY: u64 = 0x200;
const FIELD_OPTIONS: [(u64, &str); 8] = [
    (0x2, "NOSTEM"),
    (0x8, "PHONETIC"),
    (0x40, "WITHSUFFIXTRIE"),
    (0x100, "INDEXEMPTY"),
    (0x200, "INDEXMISSING"),
    (0x1, "SORTABLE"),
    (0x20, "UNF"),
    (0x4, "NOINDEX"),
];

enum Failure {
    Corrupt(Corrupt),
    Unsupported(&'static str),
}

impl From<Corrupt> for Failure {
    fn from(corrupt: Corrupt) -> Self {
        Self::Corrupt(corrupt)
    }
}

struct Reader<'r, 'a> {
    input: &'r mut dyn FieldReader<'a>,
    version: u16,
    words: Vec<Vec<u8>>,
}

pub fn read(indexes: &ModuleIndexes) -> Result<Definitions, FaultKind> {
    let (input, version) = (&mut indexes.fields(), indexes.version);
    let count = input.unsigned().map_err(|it| FaultKind::Corrupt(it.0))?;
    let mut definitions = Definitions::default();
    for _ in 0..count {
        if !VERSIONS.contains(&version) {
            let what = format!("version {version} of RediSearch's format");
            return Err(FaultKind::Unsupported(what.into()));
        }
        let words = Vec::new();
        let mut reader = Reader {
            input,
            version,
            words,
        };
        let aliases = reader.index().map_err(|failure| match failure {
            Failure::Corrupt(Corrupt(reason)) => FaultKind::Corrupt(reason),
            Failure::Unsupported(what) => {
                let name = quoted(&reader.words[0]);
                FaultKind::Unsupported(format!("the index {name} ({what})").into())
            }
        })?;
        let words = Vec::from_iter(reader.words.iter().map(Vec::as_slice));
        definitions.add(&words)?;
        (definitions.aliases).extend(aliases.into_iter().map(|it| (it.into(), words[0].into())));
    }
    Ok(definitions)
}

impl Reader<'_, '_> {
    fn say(&mut self, word: impl ToString) {
        self.words.push(word.to_string().into());
    }

    /// Reads a string that ends with a zero byte.
    fn name(&mut self) -> Result<Vec<u8>, Corrupt> {
        let text = self.input.string()?;
        Ok(text.strip_suffix(b"\0").unwrap_or(&text).into())
    }

    fn copy_name(&mut self) -> Result<(), Corrupt> {
        self.name().map(|name| self.words.push(name))
    }

    fn copy_number(&mut self, option: &str) -> Result<u64, Corrupt> {
        let number = self.input.unsigned()?;
        self.say(option);
        self.say(number);
        Ok(number)
    }

    fn copy_choice<'n>(
        &mut self,
        option: &str,
        mut names: impl Iterator<Item = &'n str>,
    ) -> Result<(), Failure> {
        let name = names.nth(self.input.number()?);
        self.say(option);
        self.say(name.ok_or(Failure::Unsupported(
            "a newer language, number type or metric",
        ))?);
        Ok(())
    }

    /// Returns the aliases.
    fn index(&mut self) -> Result<Vec<Vec<u8>>, Failure> {
        self.copy_name()?;
        let flags = self.input.unsigned()?;
        for _ in 0..self.input.unsigned()? {
            self.field()?;
        }
        let fields = self.words.split_off(1);
        self.rule()?;
        let lacking = LACKING.iter().filter(|(bit, _)| flags & bit == 0);
        lacking.for_each(|(_, option)| self.say(option));
        if flags & HAS_STOP_WORDS != 0 {
            for _ in 0..self.copy_number("STOPWORDS")? {
                self.copy_name()?;
            }
        }
        match flags {
            _ if flags & HAS_SYNONYMS != 0 => return Err(Failure::Unsupported("synonyms")),
            _ if flags & IS_TEMPORARY != 0 => return Err(Failure::Unsupported("TEMPORARY")),
            _ => self.say("SCHEMA"),
        }
        self.words.extend(fields);
        let _timeout = self.input.unsigned()?;
        Ok((0..self.input.unsigned()?)
            .map(|_| self.name())
            .collect::<Result<_, _>>()?)
    }

    fn rule(&mut self) -> Result<(), Failure> {
        self.say("ON");
        self.copy_name()?;
        for _ in 0..self.copy_number("PREFIX")? {
            self.copy_name()?;
        }
        for option in ["FILTER", "LANGUAGE_FIELD", "SCORE_FIELD", "PAYLOAD_FIELD"] {
            if self.input.unsigned()? != 0 {
                self.say(option);
                self.copy_name()?;
            }
        }
        let score = self.input.double()?;
        self.say("SCORE");
        self.say(score);
        self.copy_choice("LANGUAGE", LANGUAGES.split(' '))?;
        if self.version >= WITH_INDEXALL {
            // INDEXALL only makes `*` faster there.
            self.input.unsigned()?;
        }
        Ok(())
    }

    fn field(&mut self) -> Result<(), Failure> {
        let name = self.name()?;
        if self.input.unsigned()? != 0 {
            self.copy_name()?;
            self.say("AS");
        }
        self.words.push(name);
        let (kind, options) = (self.input.unsigned()?, self.input.unsigned()?);
        let _sort_place = self.input.unsigned()?;
        match kind {
            0x1 => {
                let (_number, weight) = (self.input.unsigned()?, self.input.double()?);
                self.say("TEXT");
                self.say("WEIGHT");
                self.say(weight);
            }
            0x2 => self.say("NUMERIC"),
            0x4 => self.say("GEO"),
            0x8 => {
                let (flags, separator) = (self.input.unsigned()?, self.name()?);
                self.say("TAG");
                if !separator.is_empty() {
                    self.words.extend([b"SEPARATOR".into(), separator]);
                }
                self.words
                    .extend((flags & 1 == 1).then(|| b"CASESENSITIVE".into()));
            }
            0x10 => self.vector()?,
            _ => return Err(Failure::Unsupported("GEOSHAPE")),
        }
        let given = FIELD_OPTIONS.iter().filter(|(bit, _)| options & bit != 0);
        given.for_each(|(_, option)| self.say(option));
        Ok(())
    }

    fn vector(&mut self) -> Result<(), Failure> {
        let _blob_bytes = self.input.unsigned()?;
        let is_hnsw = self.input.unsigned()? != 0;
        if is_hnsw {
            if self.input.unsigned()? != 1 {
                return Err(Failure::Unsupported("SVS-VAMANA"));
            }
            let _swap_threshold = self.input.unsigned()?;
        }
        self.say("VECTOR");
        self.say(if is_hnsw { "HNSW" } else { "FLAT" });
        let start = self.words.len();
        self.copy_choice("TYPE", NUMBER_TYPES.iter().map(|it| it.0))?;
        self.copy_number("DIM")?;
        self.copy_choice("DISTANCE_METRIC", METRICS.iter().map(|it| it.0))?;
        let _has_several = self.input.unsigned()?;
        let numbers: &[_] = match (is_hnsw, self.version) {
            (false, ..WITH_EPSILON) => &["INITIAL_CAP", "BLOCK_SIZE"],
            (false, _) => &[],
            (true, ..WITH_EPSILON) => &["INITIAL_CAP", "M", "EF_CONSTRUCTION", "EF_RUNTIME"],
            (true, _) => &["M", "EF_CONSTRUCTION", "EF_RUNTIME"],
        };
        (numbers.iter()).try_for_each(|option| self.copy_number(option).map(drop))?;
        if is_hnsw && self.version >= WITH_EPSILON {
            let epsilon = self.input.double()?;
            self.say("EPSILON");
            self.say(epsilon);
        }
        let count = self.words.len() - start;
        self.words.insert(start, count.to_string().into());
        Ok(())
    }
}
