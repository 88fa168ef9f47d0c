//! The expressions of APPLY and FILTER, which compute a value from the columns of a row.

mod functions;
mod parse;

use std::borrow::Cow;
use std::cmp::Ordering;

use smallvec::SmallVec;

use self::functions::Function;
pub use self::parse::Resolve;
use super::value::Value;
use crate::resp::Error;

pub enum Expression {
    Literal(Value),
    Column(usize),
    Not(Box<Expression>),
    /// Applied from left to right. A chain is a list, so that a long one does not nest.
    Chain(Box<Expression>, Vec<(Operator, Expression)>),
    /// `case(test, then, otherwise)`, which evaluates only one of its results.
    Case(Box<[Expression; 3]>),
    Call(Function, Vec<Expression>),
}

#[derive(Clone, Copy)]
pub enum Operator {
    And,
    Or,
    Compare(fn(Ordering) -> bool),
    Arithmetic(fn(f64, f64) -> f64),
}

fn number(value: &Value) -> Result<f64, Error> {
    value
        .number()
        .ok_or(Error::new("Could not convert value to a number"))
}

/// Text is compared with a number as a number if it is one.
fn compare(a: &Value, b: &Value) -> Ordering {
    match (a, b, a.number().zip(b.number())) {
        (Value::Text(_), Value::Text(_), _) | (.., None) => a.cmp(b),
        (.., Some((a, b))) => Value::Number(a).cmp(&Value::Number(b)),
    }
}

impl Expression {
    /// The number of its parts, which stands for the work of evaluating it.
    pub fn size(&self) -> usize {
        1 + match self {
            Self::Literal(_) | Self::Column(_) => 0,
            Self::Not(operand) => operand.size(),
            Self::Chain(first, rest) => rest.iter().fold(first.size(), |sum, it| sum + it.1.size()),
            Self::Case(parts) => parts.iter().map(Self::size).sum(),
            Self::Call(_, arguments) => 16 + arguments.iter().map(Self::size).sum::<usize>(),
        }
    }

    pub fn evaluate<'v>(&'v self, row: &'v [Value]) -> Result<Cow<'v, Value>, Error> {
        let value = match self {
            Self::Literal(value) => return Ok(Cow::Borrowed(value)),
            Self::Column(at) => return Ok(row.get(*at).map_or_else(Cow::default, Cow::Borrowed)),
            Self::Not(operand) => Value::of_truth(!operand.evaluate(row)?.is_true()),
            Self::Chain(first, rest) => {
                let mut left = first.evaluate(row)?;
                for (operator, right) in rest {
                    left = Cow::Owned(operator.apply(&left, || right.evaluate(row))?);
                }
                return Ok(left);
            }
            Self::Case(parts) => {
                let [test, then, otherwise] = &**parts;
                return if test.evaluate(row)?.is_true() {
                    then
                } else {
                    otherwise
                }
                .evaluate(row);
            }
            Self::Call(function, arguments) => {
                let values = arguments
                    .iter()
                    .map(|it| it.evaluate(row).map(Cow::into_owned));
                function(&values.collect::<Result<SmallVec<[_; 3]>, _>>()?)?
            }
        };
        Ok(Cow::Owned(value))
    }
}

impl Operator {
    /// Arithmetic on a value that does not exist gives null, and such a value is neither less nor more than another.
    fn apply<'v>(
        self,
        left: &Value,
        right: impl FnOnce() -> Result<Cow<'v, Value>, Error>,
    ) -> Result<Value, Error> {
        Ok(match self {
            Self::And => Value::of_truth(left.is_true() && right()?.is_true()),
            Self::Or => Value::of_truth(left.is_true() || right()?.is_true()),
            Self::Compare(test) => Value::of_truth(match &*right()? {
                right if left.exists() == right.exists() => test(compare(left, right)),
                _ => test(Ordering::Less) && test(Ordering::Greater),
            }),
            Self::Arithmetic(apply) => match &*right()? {
                right if left.exists() && right.exists() => {
                    Value::Number(apply(number(left)?, number(right)?))
                }
                _ => Value::Null,
            },
        })
    }
}
