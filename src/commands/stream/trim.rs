//! XTRIM, and the options that XADD shares with it.

use super::ids;
use super::records::{Removal, log_length};
use crate::catalog::{Args, KeySpec, KeyUse, Options, Tip};
use crate::commands::Command;
use crate::primitives::number::parse_int;
use crate::resp::{Error, Outcome, Reply};
use crate::store::keyspace::{Db, Edit, Event};
use crate::store::types::Limits;
use crate::store::types::stream::{Precision, References, Stream, Threshold, Trim};

pub const XTRIM: Event = Event::stream("xtrim").waking_nobody();

pub const COMMANDS: &[Command] = &[Command::write("xtrim", -4, xtrim)
    .keys(&[KeySpec::at(1, KeyUse::RW_DELETE)])
    .tips(&[Tip::RandomOutput])
    .doc(
        "key <MAXLEN | MINID> [= | ~] threshold [LIMIT count] [KEEPREF | DELREF | ACKED]",
        "Removes the oldest entries of a stream.",
    )];

pub fn references_named(keyword: &[u8]) -> Option<References> {
    match keyword {
        b"KEEPREF" => Some(References::Keep),
        b"DELREF" => Some(References::Delete),
        b"ACKED" => Some(References::Respect),
        _ => None,
    }
}

#[derive(Default)]
pub struct TrimOptions {
    threshold: Option<Threshold>,
    approximate: bool,
    limit: Option<usize>,
    references: Option<References>,
    is_replayed: bool,
}

impl TrimOptions {
    #[inline]
    pub fn new(db: &Db) -> Self {
        Self {
            is_replayed: db.is_replaying(),
            ..Self::default()
        }
    }

    /// Reads the option that `keyword` opens, and says whether it was one of these.
    pub fn take(&mut self, keyword: &[u8], words: &mut Options) -> Result<bool, Error> {
        match keyword {
            b"MAXLEN" if words.remaining() > 0 => {
                let max = non_negative(self.threshold_text(words)?, "MAXLEN")?;
                self.threshold = Some(Threshold::MaxLen(max));
            }
            b"MINID" if words.remaining() > 0 => {
                let min = ids::exact(self.threshold_text(words)?)?;
                self.threshold = Some(Threshold::MinId(min));
            }
            b"LIMIT" if words.remaining() > 0 => {
                self.limit = Some(non_negative(words.value()?, "LIMIT")?);
            }
            _ if self.references.is_some() => return Ok(false),
            _ => {
                self.references = references_named(keyword);
                return Ok(self.references.is_some());
            }
        }
        Ok(true)
    }

    /// The trim that was asked for, if any was.
    #[inline]
    pub fn finish(self, limits: &Limits) -> Result<Option<Trim>, Error> {
        if self.threshold.is_none() && self.limit > Some(0) {
            return Err(Error::new(
                "ERR syntax error, LIMIT cannot be used without specifying a trimming strategy",
            ));
        }
        let precision = match self.limit {
            None if !self.approximate => Precision::Exact,
            // Redis and Valkey log an approximate trim as an exact one, but leave its LIMIT in.
            Some(_) if !self.approximate && self.is_replayed => Precision::Exact,
            Some(_) if !self.approximate => {
                return Err(Error::new(
                    "ERR syntax error, LIMIT cannot be used without the special ~ option",
                ));
            }
            Some(0) => Precision::WholeNodes { limit: usize::MAX },
            Some(limit) => Precision::WholeNodes { limit },
            None => Precision::WholeNodes {
                limit: default_limit(limits),
            },
        };
        let references = self.references.unwrap_or_default();
        Ok(self.threshold.map(|threshold| Trim {
            threshold,
            precision,
            references,
        }))
    }

    fn threshold_text<'a>(&mut self, words: &mut Options<'a>) -> Result<&'a [u8], Error> {
        if self.threshold.is_some() {
            return Err(Error::new(
                "ERR syntax error, MAXLEN and MINID options at the same time are not compatible",
            ));
        }
        let word = words.value()?;
        if !matches!(word, b"~" | b"=") || words.remaining() == 0 {
            return Ok(word);
        }
        self.approximate = word == b"~";
        words.value()
    }
}

/// A hundred nodes' worth of entries, which keeps an approximate trim short.
fn default_limit(limits: &Limits) -> usize {
    match limits.stream_node_max_entries {
        0 => 10_000,
        entries => entries.min(10_000) * 100,
    }
}

fn non_negative(text: &[u8], option: &str) -> Result<usize, Error> {
    let value = parse_int(text).ok_or(Error::NOT_INTEGER)?;
    usize::try_from(value).map_err(|_| format!("ERR The {option} argument must be >= 0.").into())
}

fn xtrim(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    const NO_STRATEGY: Error =
        Error::new("ERR syntax error, XTRIM must be called with a trimming strategy");

    let mut options = TrimOptions::new(db);
    let mut words = args.options(2);
    while let Some(keyword) = words.keyword() {
        if !options.take(&keyword, &mut words)? {
            return Err(Error::SYNTAX);
        }
    }
    if options.threshold.is_none() && options.limit == Some(0) {
        return Err(NO_STRATEGY);
    }
    let trim = options.finish(db.limits())?.ok_or(NO_STRATEGY)?;
    let mut stream = db.edit::<Stream>(args.key(1), XTRIM)?;
    if !stream.exists() {
        return reply.count(0);
    }
    reply.count(trim_and_log(&mut stream, trim))
}

/// Trims a stream that exists, and returns how many entries went.
pub fn trim_and_log(key: &mut Edit<Stream>, trim: Trim) -> usize {
    let has_policy = trim.references != References::Keep;
    let mut removal = has_policy.then(|| Removal::begin(key)).flatten();
    let note = |id| removal.iter_mut().for_each(|it| it.note(id, false));
    let trimmed = key.attempt(|stream| stream.trim_and_tell(trim, note));
    match removal {
        _ if trimmed == 0 => {}
        Some(removal) => removal.log_trim(key),
        None => log_length(key),
    }
    trimmed
}
