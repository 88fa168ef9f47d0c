//! Reads the arguments of FT.CREATE.

use super::{Field, FieldFlags, Filter, Kind, Schema, VectorField};
use crate::commands::extensions::json::check_path;
use crate::commands::extensions::search::expression::Expression;
use crate::commands::extensions::search::text::{Language, STOP_WORDS, folded};
use crate::commands::extensions::search::value::Text;
use crate::commands::extensions::search::words::{Words, unsupported};
use crate::resp::Error;

const MAX_FIELDS: usize = 1024;
/// Every shard keeps a copy of the definition.
const MAX_DEFINITION_BYTES: usize = 1 << 20;
const OPTIONS: [&str; 5] = ["NOFREQS", "NOFIELDS", "NOOFFSETS", "NOHL", "MAXTEXTFIELDS"];

impl Schema {
    /// `all` begins with the index's name.
    pub fn parse(all: &[&[u8]]) -> Result<Self, Error> {
        if all.iter().map(|word| 8 + word.len()).sum::<usize>() > MAX_DEFINITION_BYTES {
            return Err(Error::new(
                "ERR an index's definition may have at most 1 MB",
            ));
        }
        let mut words = Words::new(all);
        let mut schema = Self {
            words: all.iter().map(|word| word.to_vec()).collect(),
            name: words.value()?.into(),
            is_json: false,
            prefixes: Vec::new(),
            filter: None,
            language: Language::named(b"english")?,
            default_score: 1.0,
            score_field: None,
            stop_words: STOP_WORDS.split(' ').map(Vec::from).collect(),
            has_own_stop_words: false,
            options: Vec::new(),
            skips_initial_scan: false,
            fields: Vec::new(),
        };
        while !words.eat("schema") {
            schema.read_option(&mut words)?;
        }
        if schema.prefixes.is_empty() {
            schema.prefixes.push(Text::new());
        }
        if words.rest.is_empty() {
            return Err(Error::new("Fields arguments are missing"));
        }
        while !words.rest.is_empty() {
            let field = Field::parse(&mut words, schema.is_json)?;
            if schema.find(&field.name).is_some() {
                return Err(Error::quoting(
                    "Duplicate field in schema - ",
                    &field.name,
                    "",
                ));
            }
            if schema.fields.len() == MAX_FIELDS {
                return Err(Error::new("Schema is limited to 1024 fields"));
            }
            schema.fields.push(field);
        }
        Ok(schema)
    }

    /// The schema with the fields that FT.ALTER adds.
    pub fn with_fields(&self, fields: &[&[u8]]) -> Result<Self, Error> {
        let own = self.words.iter().map(Vec::as_slice);
        let schema = Self::parse(&Vec::from_iter(own.chain(fields.iter().copied())))?;
        // A new field's name must not have been read as an option of the last one.
        let first = schema.fields.get(self.fields.len());
        match first.is_some_and(|it| Some(&&it.path[..]) == fields.first()) {
            true => Ok(schema),
            false => Err(Error::new("No fields provided")),
        }
    }

    fn read_option(&mut self, words: &mut Words) -> Result<(), Error> {
        match &*words.keyword().ok_or(Error::new("No schema found"))? {
            b"ON" if words.eat("hash") => self.is_json = false,
            b"ON" if words.eat("json") => self.is_json = true,
            b"ON" => return Err(Error::new("Invalid rule type")),
            b"PREFIX" => self.prefixes = words.list()?.rest.iter().map(|&it| it.into()).collect(),
            b"FILTER" => self.filter = Some(Filter::parse(words.value()?)?),
            b"LANGUAGE" => self.language = Language::named(words.value()?)?,
            b"SCORE_FIELD" => self.score_field = Some(words.value()?.into()),
            b"SCORE" => {
                let score = words.number().ok().filter(|it| (0.0..=1.0).contains(it));
                self.default_score = score.ok_or(Error::new("Invalid score"))?;
            }
            b"STOPWORDS" => {
                let list = words.list()?.rest.iter();
                self.stop_words = list.map(|word| folded(word).to_vec()).collect();
                self.has_own_stop_words = true;
            }
            b"SKIPINITIALSCAN" => self.skips_initial_scan = true,
            b"TEMPORARY" | b"LANGUAGE_FIELD" | b"PAYLOAD_FIELD" | b"INDEXALL" => {
                return Err(words.unsupported());
            }
            other => {
                let option = OPTIONS.iter().find(|it| it.as_bytes() == other);
                self.options.push(option.ok_or_else(|| words.unknown())?);
            }
        }
        Ok(())
    }
}

impl Filter {
    fn parse(text: &[u8]) -> Result<Self, Error> {
        let mut inputs = Vec::new();
        let expression = Expression::parse(text, &mut |name| {
            inputs.push(name.into());
            Ok(inputs.len() - 1)
        })?;
        Ok(Self {
            text: text.into(),
            expression,
            inputs,
        })
    }
}

impl Field {
    fn parse(words: &mut Words, is_json: bool) -> Result<Self, Error> {
        let path = words.value()?;
        let name = words.alias()?.unwrap_or(path);
        let fault = |before, after| Error::quoting(before, name, after);
        if is_json && check_path(path).is_err() {
            return Err(fault("Invalid JSONPath in attribute '", "'"));
        }
        let kind = words.keyword();
        let kind = match &*kind.ok_or_else(|| fault("Field `", "` does not have a type"))? {
            b"TEXT" => Kind::Text { weight: 1.0 },
            b"TAG" => Kind::Tag {
                separator: (!is_json).then_some(b','),
            },
            b"NUMERIC" => Kind::Numeric,
            b"GEO" => Kind::Geo,
            b"VECTOR" => Kind::Vector(VectorField::parse(words)?),
            b"GEOSHAPE" => return Err(words.unsupported()),
            _ => return Err(fault("Invalid field type for field `", "`")),
        };
        let mut field = Self {
            name: name.into(),
            path: path.into(),
            kind,
            flags: FieldFlags::empty(),
        };
        while field.read_option(words)? {}
        if matches!(kind, Kind::Numeric) && field.has(FieldFlags::SORTABLE) {
            field.flags |= FieldFlags::UNF;
        }
        Ok(field)
    }

    /// Returns false if the next word is not an option of this kind of field.
    fn read_option(&mut self, words: &mut Words) -> Result<bool, Error> {
        let of_terms = FieldFlags::all() - FieldFlags::CASESENSITIVE - FieldFlags::NOSTEM;
        let allowed = match &mut self.kind {
            Kind::Text { weight } if words.eat("weight") => {
                let given = words
                    .number()
                    .ok()
                    .filter(|it| (0.0..f64::MAX).contains(it));
                *weight = given
                    .ok_or_else(|| words.bad("Could not convert argument to expected type"))?;
                return Ok(true);
            }
            Kind::Text { .. } if words.eat("phonetic") => return Err(unsupported(b"phonetic")),
            Kind::Tag { separator } if words.eat("separator") => {
                let &[byte] = words.value()? else {
                    return Err(Error::new("Tag separator must be a single character"));
                };
                *separator = Some(byte);
                return Ok(true);
            }
            Kind::Text { .. } => of_terms | FieldFlags::NOSTEM,
            Kind::Tag { .. } => of_terms | FieldFlags::CASESENSITIVE,
            Kind::Numeric | Kind::Geo => {
                of_terms - FieldFlags::WITHSUFFIXTRIE - FieldFlags::INDEXEMPTY
            }
            Kind::Vector(_) => FieldFlags::INDEXMISSING,
        };
        let found = allowed.iter_names().find(|(name, _)| words.eat(name));
        Ok(found.map(|(_, flag)| self.flags |= flag).is_some())
    }
}
