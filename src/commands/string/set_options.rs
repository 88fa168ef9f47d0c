//! The options that SET, MSETEX and GETEX share. One may be repeated, but not contradicted.

use super::condition::{Comparison, Condition};
use crate::catalog::Options;
use crate::primitives::number::parse_int;
use crate::primitives::time::{Deadline, Millis};
use crate::resp::Error;
use crate::store::keyspace::{Db, Key};

/// The command whose options are being read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Set,
    MSetEx,
    /// When a time is given twice, Valkey logs both, in different units. The last one counts.
    LoggedMSetEx,
    GetEx,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    Seconds,
    Millis,
    UnixSeconds,
    UnixMillis,
}

impl Unit {
    #[inline]
    pub fn named(keyword: &[u8]) -> Option<Self> {
        match keyword {
            b"EX" => Some(Self::Seconds),
            b"PX" => Some(Self::Millis),
            b"EXAT" => Some(Self::UnixSeconds),
            b"PXAT" => Some(Self::UnixMillis),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Lifetime<'a> {
    #[default]
    Unstated,
    Keep,
    Persist,
    /// The amount is parsed later, since any syntax error takes precedence over a bad amount.
    Limited(Unit, &'a [u8]),
}

impl Lifetime<'_> {
    /// The deadline that was stated, if one was.
    #[inline]
    pub fn deadline(self, now: Millis, command: &str) -> Result<Option<Deadline>, Error> {
        let Self::Limited(unit, amount) = self else {
            return Ok(None);
        };
        let amount = parse_int(amount).ok_or(Error::NOT_INTEGER)?;
        let (scale, origin) = match unit {
            Unit::Seconds => (1000, now),
            Unit::Millis => (1, now),
            Unit::UnixSeconds => (1000, 0),
            Unit::UnixMillis => (1, 0),
        };
        let millis = amount.checked_mul(scale);
        match millis.and_then(|millis| millis.checked_add_unsigned(origin)) {
            Some(time) if amount > 0 => Ok(Some(Deadline(time.unsigned_abs()))),
            _ => Err(Error::invalid_expire_time(command)),
        }
    }

    /// Applies `expire-jitter` to the deadline for one key.
    #[inline]
    pub fn jittered(self, db: &mut Db, key: Key, deadline: Option<Deadline>) -> Option<Deadline> {
        match self {
            Self::Limited(Unit::Seconds | Unit::Millis, _) => Some(db.jittered(key, deadline?)),
            _ => deadline,
        }
    }

    fn agrees_with(self, later: Self) -> bool {
        match (self, later) {
            (Self::Unstated, _) => true,
            (Self::Limited(unit, _), Self::Limited(later_unit, _)) => unit == later_unit,
            _ => self == later,
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct SetOptions<'a> {
    /// Whether the key has to exist (XX) or has to be missing (NX).
    pub must_exist: Option<bool>,
    pub condition: Option<Condition<'a>>,
    pub returns_old: bool,
    pub lifetime: Lifetime<'a>,
}

impl<'a> SetOptions<'a> {
    #[inline]
    pub fn parse(mut words: Options<'a>, dialect: Dialect) -> Result<Self, Error> {
        let mut options = Self::default();
        let stores = dialect != Dialect::GetEx;
        while let Some(word) = words.keyword() {
            let agrees = match &*word {
                other if let Some(unit) = Unit::named(other) => {
                    options.live(Lifetime::Limited(unit, words.value()?))
                        || dialect == Dialect::LoggedMSetEx
                }
                b"KEEPTTL" if stores => options.live(Lifetime::Keep),
                b"PERSIST" if !stores => options.live(Lifetime::Persist),
                b"NX" if stores => options.must_exist.replace(false) != Some(true),
                b"XX" if stores => options.must_exist.replace(true) != Some(false),
                b"GET" if dialect == Dialect::Set => {
                    options.returns_old = true;
                    true
                }
                other if dialect == Dialect::Set => {
                    let comparison = Comparison::named(other).ok_or(Error::SYNTAX)?;
                    options.compare(comparison, words.value()?)
                }
                _ => false,
            };
            if !agrees {
                return Err(Error::SYNTAX);
            }
        }
        Ok(options)
    }

    /// Takes a lifetime, and says whether it agrees with the options before it.
    fn live(&mut self, lifetime: Lifetime<'a>) -> bool {
        std::mem::replace(&mut self.lifetime, lifetime).agrees_with(lifetime)
    }

    /// Takes a condition, and says whether it agrees with the options before it.
    fn compare(&mut self, comparison: Comparison, operand: &'a [u8]) -> bool {
        let earlier = self.condition.replace(Condition {
            comparison,
            operand,
        });
        self.must_exist.is_none() && earlier.is_none_or(|earlier| earlier.comparison == comparison)
    }
}
