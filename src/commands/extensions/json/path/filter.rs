//! Decides whether an item passes a filter. A comparison holds if it does for any of the values that its sides match.

use std::cmp::Ordering;

use regex::bytes::{Regex, RegexBuilder};

use super::select::{Budget, Matches, Spent, values};
use super::{Condition, Filter, Operator, Term};
use crate::commands::extensions::json::tree::{Content, Number, Value};

/// What compiling a pattern that comes from the document takes from the budget.
const COMPILE_COST: usize = 20_000;
const MAX_COMPILED_BYTES: usize = 1 << 20;
/// Comparing this many bytes costs as much as visiting one value.
const BYTES_PER_VISIT: usize = 16;

pub(super) fn compile(pattern: &[u8]) -> Option<Regex> {
    let pattern = str::from_utf8(pattern).ok()?;
    RegexBuilder::new(pattern)
        .size_limit(MAX_COMPILED_BYTES)
        .build()
        .ok()
}

/// One side's value, which comes with its items if it is from the document.
type Operand<'a> = (Content<'a>, Option<Value<'a>>);

impl Term<'_> {
    #[inline]
    fn operands<'a>(
        &'a self,
        current: Value<'a>,
        root: Value<'a>,
        budget: &mut Budget,
    ) -> Result<Matches<Operand<'a>>, Spent> {
        let mut operands = Matches::new();
        let (steps, start) = match self {
            Self::Current(steps) => (steps, current),
            Self::Root(steps) => (steps, root),
            literal => {
                let content = match literal {
                    Self::Bool(value) => Content::Bool(*value),
                    Self::Number(number) => Content::Number(*number),
                    Self::String(text) => Content::String(text),
                    _ => Content::Null,
                };
                operands.push((content, None));
                return Ok(operands);
            }
        };
        for value in values(steps, start, budget)? {
            operands.push((value.content(), Some(value)));
        }
        Ok(operands)
    }
}

fn order_of_numbers(a: Number, b: Number) -> Option<Ordering> {
    match (a, b) {
        (Number::Int(a), Number::Int(b)) => Some(a.cmp(&b)),
        _ => a.to_float().partial_cmp(&b.to_float()),
    }
}

fn order(a: Content, b: Content) -> Option<Ordering> {
    match (a, b) {
        (Content::Null, Content::Null) => Some(Ordering::Equal),
        (Content::Bool(a), Content::Bool(b)) => Some(a.cmp(&b)),
        (Content::Number(a), Content::Number(b)) => order_of_numbers(a, b),
        (Content::String(a), Content::String(b)) => Some(a.cmp(b)),
        _ => None,
    }
}

fn is_match(pattern: Option<&Regex>, subject: Operand, budget: &mut Budget) -> Result<bool, Spent> {
    let (Some(pattern), (Content::String(text), Some(_))) = (pattern, subject) else {
        return Ok(false);
    };
    budget.spend(1 + text.len())?;
    Ok(pattern.is_match(text))
}

impl Operator {
    /// `!=` is answered as `==` is, and its caller negates the result for all pairs together.
    #[inline]
    fn holds(self, a: Operand, b: Operand, budget: &mut Budget) -> Result<bool, Spent> {
        let bytes = a.1.zip(b.1).map_or(0, |(a, b)| a.bytes().min(b.bytes()));
        budget.spend(1 + bytes / BYTES_PER_VISIT)?;
        let test = match (self, a.1.zip(b.1), b.0) {
            (Self::Equal | Self::NotEqual, Some((a, b)), _) => {
                return Ok(a.equals(b, |a, b| order_of_numbers(a, b) == Some(Ordering::Equal)));
            }
            (Self::Matches, _, Content::String(pattern)) => {
                budget.spend(COMPILE_COST + pattern.len())?;
                return is_match(compile(pattern).as_ref(), a, budget);
            }
            (Self::Matches, ..) => return Ok(false),
            (Self::Equal | Self::NotEqual, ..) => Ordering::is_eq,
            (Self::Less, ..) => Ordering::is_lt,
            (Self::LessOrEqual, ..) => Ordering::is_le,
            (Self::Greater, ..) => Ordering::is_gt,
            (Self::GreaterOrEqual, ..) => Ordering::is_ge,
        };
        Ok(order(a.0, b.0).is_some_and(test))
    }
}

/// As `Iterator::any`, for a test that may run out of budget.
#[inline]
fn any<T>(
    items: impl IntoIterator<Item = T>,
    mut test: impl FnMut(T) -> Result<bool, Spent>,
) -> Result<bool, Spent> {
    for item in items {
        if test(item)? {
            return Ok(true);
        }
    }
    Ok(false)
}

impl Filter<'_> {
    pub(super) fn holds(
        &self,
        current: Value,
        root: Value,
        budget: &mut Budget,
    ) -> Result<bool, Spent> {
        any(&self.0, |all| {
            Ok(!any(all, |it| Ok(!it.holds(current, root, budget)?))?)
        })
    }
}

impl Condition<'_> {
    fn holds(&self, current: Value, root: Value, budget: &mut Budget) -> Result<bool, Spent> {
        budget.spend(1)?;
        match self {
            Self::Group(filter) => filter.holds(current, root, budget),
            Self::Exists(term) => Ok(!term.operands(current, root, budget)?.is_empty()),
            Self::Matches(term, pattern) => any(term.operands(current, root, budget)?, |it| {
                is_match(pattern.as_ref(), it, budget)
            }),
            Self::Compare(left, operator, right) => {
                let left = left.operands(current, root, budget)?;
                let right = right.operands(current, root, budget)?;
                let holds = any(&left, |&a| any(&right, |&b| operator.holds(a, b, budget)))?;
                Ok(holds != (*operator == Operator::NotEqual))
            }
        }
    }
}
