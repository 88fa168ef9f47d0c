//! The options of FT.SEARCH, FT.AGGREGATE and FT.EXPLAIN that say what the query means.

use super::{Proximity, Scorer};
use crate::commands::extensions::search::text::Language;
use crate::commands::extensions::search::words::Words;
use crate::resp::Error;
use crate::store::keyspace::SearchSettings;

pub struct QueryOptions<'w, 'a> {
    pub index: &'a [u8],
    pub text: &'a [u8],
    /// The server's, with the timeout and the dialect that the command has given.
    pub settings: SearchSettings,
    pub is_verbatim: bool,
    pub keeps_stop_words: bool,
    pub language: Option<Language>,
    pub proximity: Proximity,
    pub scorer: Scorer,
    pub in_keys: Option<&'w [&'a [u8]]>,
    pub in_fields: Option<&'w [&'a [u8]]>,
    /// FILTER's and GEOFILTER's arguments: a field, and what a query would have in brackets after it.
    pub filters: Vec<&'w [&'a [u8]]>,
    params: &'w [[&'a [u8]; 2]],
}

impl<'w, 'a> QueryOptions<'w, 'a> {
    /// Reads the index's name and the query.
    pub fn new(words: &mut Words<'w, 'a>, settings: SearchSettings) -> Result<Self, Error> {
        Ok(Self {
            index: words.value()?,
            text: words.value()?,
            settings,
            is_verbatim: false,
            keeps_stop_words: false,
            language: None,
            proximity: Proximity::default(),
            scorer: Scorer::Bm25,
            in_keys: None,
            in_fields: None,
            filters: Vec::new(),
            params: &[],
        })
    }

    pub fn dialect(&self) -> usize {
        self.settings.default_dialect
    }

    pub fn param(&self, name: &[u8]) -> Result<&'a [u8], Error> {
        let found = self.params.iter().find(|[own, _]| *own == name);
        found
            .map(|it| it[1])
            .ok_or_else(|| Error::quoting("No such parameter `", name, "`"))
    }

    /// Reads the rest of an option that is not particular to one command.
    pub fn read(&mut self, option: &[u8], words: &mut Words<'w, 'a>) -> Result<(), Error> {
        match option {
            b"VERBATIM" => self.is_verbatim = true,
            b"NOSTOPWORDS" => self.keeps_stop_words = true,
            b"INORDER" => self.proximity.is_in_order = true,
            b"SLOP" => self.proximity.slop = words.int()?.try_into().ok(),
            b"LANGUAGE" => self.language = Some(Language::named(words.value()?)?),
            b"SCORER" => self.scorer = Scorer::named(words.value()?)?,
            b"TIMEOUT" => self.settings.timeout = words.count()?,
            b"INKEYS" => self.in_keys = Some(words.list()?.rest),
            b"INFIELDS" => self.in_fields = Some(words.list()?.rest).filter(|it| !it.is_empty()),
            b"DIALECT" => {
                const BAD: &str = "DIALECT requires a non negative integer >=1 and <= 4";
                self.settings.default_dialect =
                    words.count_within(1, 4).or(Err(Error::new(BAD)))?;
            }
            b"PARAMS" => {
                let (pairs, []) = words.list()?.rest.as_chunks() else {
                    return Err(Error::new(
                        "Parameters must be specified in PARAM VALUE pairs",
                    ));
                };
                self.params = pairs;
            }
            // The count is always exact, which satisfies both.
            b"WITHCOUNT" | b"WITHOUTCOUNT" => {}
            b"FORMAT" if words.eat("string") => {}
            b"FORMAT" => return Err(Error::new("ERR only FORMAT STRING is supported")),
            b"HIGHLIGHT" | b"SUMMARIZE" | b"EXPLAINSCORE" | b"EXPANDER" | b"PAYLOAD"
            | b"WITHPAYLOADS" => {
                return Err(words.unsupported());
            }
            _ => return Err(words.unknown()),
        }
        Ok(())
    }
}
