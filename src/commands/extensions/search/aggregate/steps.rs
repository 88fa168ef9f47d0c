//! What each step of a pipeline does to rows.

use indexmap::IndexMap;
use smallvec::SmallVec;

use super::reducers::Reducer;
use crate::commands::extensions::search::budget::Budget;
use crate::commands::extensions::search::expression::Expression;
use crate::commands::extensions::search::value::{Direction, Fields, Value, bytes_of};
use crate::resp::Error;

#[derive(Default)]
pub struct Row {
    /// By column. Those at the end may be left out if they are missing.
    pub values: SmallVec<[Value; 2]>,
    /// What `LOAD *` has loaded.
    pub others: Fields,
}

impl Row {
    pub fn get(&self, column: usize) -> &Value {
        static MISSING: Value = Value::Missing;
        self.values.get(column).unwrap_or(&MISSING)
    }

    pub fn set(&mut self, column: usize, value: Value) {
        if self.values.len() <= column {
            self.values.resize(column + 1, Value::Missing);
        }
        self.values[column] = value;
    }

    pub fn bytes(&self) -> usize {
        size_of::<Self>()
            + bytes_of(&self.others)
            + self.values.iter().map(Value::bytes).sum::<usize>()
    }
}

pub enum Step {
    Apply(usize, Expression),
    Filter(Expression),
    /// Its results have the keys' columns, and then one for each reducer.
    Group(Vec<usize>, Vec<Reducer>),
    /// Sorts by some columns, skips some rows, and keeps so many of the rest.
    Arrange(Vec<(usize, Direction)>, usize, Option<usize>),
}

impl Step {
    pub fn is_for_each_row(&self) -> bool {
        matches!(self, Self::Apply(..) | Self::Filter(_))
    }

    /// Runs a step that looks at one row, and says whether the row is kept.
    pub fn run_on(&self, row: &mut Row, budget: &mut Budget) -> Result<bool, Error> {
        match self {
            Self::Apply(column, expression) => {
                budget.spend(expression.size())?;
                let value = expression.evaluate(&row.values)?.into_owned();
                budget.hold(value.bytes())?;
                row.set(*column, value);
                Ok(true)
            }
            Self::Filter(expression) => {
                budget.spend(expression.size())?;
                Ok(expression.evaluate(&row.values)?.is_true())
            }
            _ => unreachable!("the caller has looked"),
        }
    }

    pub fn run(&self, mut rows: Vec<Row>, budget: &mut Budget) -> Result<Vec<Row>, Error> {
        match self {
            Self::Group(keys, reducers) => group(&rows, keys, reducers, budget),
            Self::Arrange(keys, offset, count) => {
                budget.spend(rows.len() * keys.len())?;
                let end = offset.saturating_add(count.unwrap_or(usize::MAX));
                sort(&mut rows, keys, end);
                rows.drain(..rows.len().min(*offset));
                Ok(rows)
            }
            _ => {
                let mut kept = Vec::with_capacity(rows.len());
                for mut row in rows {
                    kept.extend(self.run_on(&mut row, budget)?.then_some(row));
                }
                Ok(kept)
            }
        }
    }
}

/// Keeps only the first `most`. Rows that tie stay in their order.
fn sort(rows: &mut Vec<Row>, keys: &[(usize, Direction)], most: usize) {
    if keys.is_empty() {
        return rows.truncate(most);
    }
    let order = |&a: &usize, &b: &usize| {
        let mut orders = keys
            .iter()
            .map(|&(at, way)| way.order(rows[a].get(at), rows[b].get(at)));
        orders.find(|it| it.is_ne()).unwrap_or(a.cmp(&b))
    };
    let mut places = Vec::from_iter(0..rows.len());
    if most < places.len() {
        places.select_nth_unstable_by(most, order);
        places.truncate(most);
    }
    places.sort_unstable_by(order);
    *rows = places
        .into_iter()
        .map(|at| std::mem::take(&mut rows[at]))
        .collect();
}

/// A row whose key is a list is in one group for each item.
fn group(
    rows: &[Row],
    keys: &[usize],
    reducers: &[Reducer],
    budget: &mut Budget,
) -> Result<Vec<Row>, Error> {
    static NULL: Value = Value::Null;
    let mut groups = IndexMap::<Vec<&Value>, Vec<&Row>, ahash::RandomState>::default();
    let mut key = Vec::with_capacity(keys.len());
    for row in rows {
        let choices = |&column: &usize| row.get(column).items().len().max(1);
        for mut combination in 0..keys.iter().map(choices).fold(1, usize::saturating_mul) {
            key.clear();
            for column in keys {
                let item = row.get(*column).items().get(combination % choices(column));
                key.push(item.filter(|it| it.exists()).unwrap_or(&NULL));
                combination /= choices(column);
            }
            budget.hold(size_of::<&Row>())?;
            budget.spend(4 * keys.len())?;
            match groups.get_mut(&key) {
                Some(members) => members.push(row),
                None => {
                    budget.hold(key.iter().map(|it| 64 + it.bytes()).sum())?;
                    groups.insert(key.clone(), vec![row]);
                }
            }
        }
    }
    let mut results = Vec::with_capacity(groups.len());
    for (key, members) in groups {
        let mut values = SmallVec::from_iter(key.into_iter().cloned());
        for reducer in reducers {
            budget.spend(members.len())?;
            let value = reducer.reduce(&members);
            budget.hold(value.bytes())?;
            values.push(value);
        }
        results.push(Row {
            values,
            others: Fields::new(),
        });
    }
    Ok(results)
}
