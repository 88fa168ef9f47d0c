//! The functions of REDUCE, each of which makes one value of a group's rows.

use indexmap::IndexSet;

use super::Row;
use crate::catalog::Keyword;
use crate::commands::extensions::search::expression::Resolve;
use crate::commands::extensions::search::value::{Direction, Value};
use crate::commands::extensions::search::words::Words;
use crate::resp::Error;

const MAX_SAMPLE: usize = 1000;

pub enum Reducer {
    Count,
    /// Of the values in a column that are numbers.
    OfNumbers(usize, fn(&[f64]) -> f64),
    Quantile(usize, f64),
    CountDistinct(usize),
    ToList(usize),
    /// The value in a column of the first row, perhaps in the order of another column.
    First(usize, Option<(usize, Direction)>),
    Sample(usize, usize),
}

fn sum(numbers: &[f64]) -> f64 {
    numbers.iter().sum()
}

fn mean(numbers: &[f64]) -> f64 {
    sum(numbers) / numbers.len() as f64
}

/// That of a sample, as in Redis.
fn deviation(numbers: &[f64]) -> f64 {
    let mean = mean(numbers);
    let squares: f64 = numbers.iter().map(|it| (it - mean).powi(2)).sum();
    (squares / numbers.len().saturating_sub(1).max(1) as f64).sqrt()
}

impl Reducer {
    pub fn parse(name: &[u8], mut words: Words, resolve: Resolve) -> Result<Self, Error> {
        let mut column = |words: &mut Words| resolve(words.value()?);
        let words = &mut words;
        let reducer = match &*Keyword::new(name) {
            b"COUNT" => Self::Count,
            b"SUM" => Self::OfNumbers(column(words)?, sum),
            b"AVG" => Self::OfNumbers(column(words)?, mean),
            b"STDDEV" => Self::OfNumbers(column(words)?, deviation),
            b"MIN" => Self::OfNumbers(column(words)?, |all| {
                all.iter().copied().fold(f64::INFINITY, f64::min)
            }),
            b"MAX" => Self::OfNumbers(column(words)?, |all| {
                all.iter().copied().fold(f64::NEG_INFINITY, f64::max)
            }),
            b"COUNT_DISTINCT" | b"COUNT_DISTINCTISH" => Self::CountDistinct(column(words)?),
            b"TOLIST" => Self::ToList(column(words)?),
            b"RANDOM_SAMPLE" => Self::Sample(column(words)?, words.count_within(0, MAX_SAMPLE)?),
            b"QUANTILE" => match (column(words)?, words.number()?) {
                (column, share @ 0.0..=1.0) => Self::Quantile(column, share),
                _ => return Err(Error::new("Percentage must be between 0.0 and 1.0")),
            },
            b"FIRST_VALUE" => {
                let own = column(words)?;
                let order = words.eat("by").then(|| column(words)).transpose()?;
                Self::First(own, order.map(|by| (by, words.direction())))
            }
            _ => return Err(Error::quoting("No such reducer: ", name, "")),
        };
        match words.keyword() {
            Some(_) => Err(words.unknown()),
            None => Ok(reducer),
        }
    }

    /// A group has at least one row.
    pub fn reduce(&self, rows: &[&Row]) -> Value {
        let values = |column: usize| {
            rows.iter()
                .map(move |row| row.get(column))
                .filter(|it| it.exists())
        };
        let items = |column| values(column).flat_map(Value::items);
        let numbers = |column| Vec::from_iter(items(column).filter_map(Value::number));
        type Distinct<'v> = IndexSet<&'v Value, ahash::RandomState>;
        match *self {
            Self::Count => Value::Number(rows.len() as f64),
            Self::OfNumbers(column, reduce) => Value::Number(reduce(&numbers(column))),
            Self::Quantile(column, share) => {
                let mut numbers = numbers(column);
                let rank = ((share * numbers.len() as f64).ceil() as usize).saturating_sub(1);
                Value::Number(match numbers.is_empty() {
                    true => f64::NAN,
                    false => *numbers.select_nth_unstable_by(rank, f64::total_cmp).1,
                })
            }
            Self::CountDistinct(column) => {
                Value::Number(Distinct::from_iter(values(column)).len() as f64)
            }
            Self::ToList(column) => Value::List(
                Distinct::from_iter(items(column))
                    .into_iter()
                    .cloned()
                    .collect(),
            ),
            Self::First(column, order) => {
                let first = match order {
                    Some((by, way)) => rows.iter().min_by(|a, b| way.order(a.get(by), b.get(by))),
                    None => rows.first(),
                };
                let value = first.map(|row| row.get(column)).filter(|it| it.exists());
                value.cloned().unwrap_or(Value::Null)
            }
            Self::Sample(column, size) => {
                let chosen = fastrand::choose_multiple(values(column), size);
                Value::List(chosen.into_iter().cloned().collect())
            }
        }
    }
}
