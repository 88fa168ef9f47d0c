//! Turns the steps of FT.AGGREGATE into a plan, in which columns have numbers.

use super::reducers::Reducer;
use super::steps::{Row, Step};
use crate::commands::extensions::search::budget::Budget;
use crate::commands::extensions::search::expression::Expression;
use crate::commands::extensions::search::schema::{FieldId, Schema};
use crate::commands::extensions::search::source::KEY_FIELD;
use crate::commands::extensions::search::value::{Direction, Fields, Text, Value};
use crate::commands::extensions::search::words::Words;
use crate::resp::Error;

pub const SCORE_FIELD: &[u8] = b"__score";
const MAX_COLUMNS: usize = 4096;
/// As in Redis, a sort that has no MAX and no LIMIT keeps this many rows.
const DEFAULT_SORTED: usize = 10;

/// A reducer's name, its arguments and its alias.
type Reduction<'w, 'a> = (&'a [u8], Words<'w, 'a>, Option<&'a [u8]>);

/// A step as the command has it.
pub enum Stage<'w, 'a> {
    Load(Words<'w, 'a>),
    LoadAll,
    /// An expression, and the name of its result.
    Apply(&'a [u8], &'a [u8]),
    Filter(&'a [u8]),
    /// The columns to group by, and what to make of each group.
    Group(Words<'w, 'a>, Vec<Reduction<'w, 'a>>),
    Sort(Words<'w, 'a>, Option<usize>),
    Limit(usize, usize),
}

/// Where a column's first value comes from.
pub enum Input {
    Key,
    Score,
    /// The distances that have this place in the query's list.
    Distance(usize),
    /// A field as its document has it.
    Stored(FieldId),
    /// A field as its index has it, if that is SORTABLE.
    Indexed(FieldId),
    Path(Text),
}

#[derive(Default)]
pub struct Plan {
    pub inputs: Vec<(usize, Input)>,
    pub loads_all: bool,
    /// The columns after the last step.
    columns: Vec<Text>,
    steps: Vec<Step>,
    is_grouped: bool,
}

fn without_mark(name: &[u8]) -> &[u8] {
    name.strip_prefix(b"@").unwrap_or(name)
}

impl Plan {
    /// `given` is the columns that the query provides.
    pub fn new(
        stages: &[Stage],
        schema: &Schema,
        given: impl Iterator<Item = (Text, Input)>,
    ) -> Result<Self, Error> {
        let mut plan = Self::default();
        for (name, input) in given {
            plan.add_input(&name, input)?;
        }
        for stage in stages {
            plan.add_stage(stage, schema)?;
        }
        Ok(plan)
    }

    /// The column with this name, which is added if it is new.
    fn column(&mut self, name: &[u8]) -> Result<usize, Error> {
        if let Some(at) = self.columns.iter().position(|it| **it == *name) {
            return Ok(at);
        }
        if self.columns.len() == MAX_COLUMNS {
            return Err(Error::new("ERR a row may have at most 4096 columns"));
        }
        self.columns.push(name.into());
        Ok(self.columns.len() - 1)
    }

    fn add_input(&mut self, name: &[u8], input: Input) -> Result<usize, Error> {
        let column = self.column(name)?;
        self.inputs.retain(|it| it.0 != column);
        self.inputs.push((column, input));
        Ok(column)
    }

    /// A field of the schema is loaded when a step first names it.
    fn resolve(&mut self, name: &[u8], schema: &Schema) -> Result<usize, Error> {
        let name = without_mark(name);
        if let Some(at) = self.columns.iter().position(|it| **it == *name) {
            return Ok(at);
        }
        let unknown = || Error::quoting("Property `", name, "` not loaded nor in pipeline");
        let input = match schema.find(name) {
            _ if self.is_grouped => return Err(unknown()),
            Some(field) if self.loads_all => Input::Stored(field),
            Some(field) => Input::Indexed(field),
            None if name == KEY_FIELD => Input::Key,
            None if self.loads_all => Input::Path(name.into()),
            None => return Err(unknown()),
        };
        self.add_input(name, input)
    }

    fn expression(&mut self, text: &[u8], schema: &Schema) -> Result<Expression, Error> {
        Expression::parse(text, &mut |name| self.resolve(name, schema))
    }

    fn add_stage(&mut self, stage: &Stage, schema: &Schema) -> Result<(), Error> {
        match *stage {
            Stage::Load(_) | Stage::LoadAll if self.is_grouped => {
                return Err(Error::new(
                    "LOAD cannot be applied after projectors or reducers",
                ));
            }
            Stage::LoadAll => self.loads_all = true,
            Stage::Load(mut words) => {
                while !words.rest.is_empty() {
                    let path = without_mark(words.value()?);
                    self.load(path, words.alias()?.unwrap_or(path), schema)?;
                }
            }
            Stage::Apply(text, name) => {
                let expression = self.expression(text, schema)?;
                let column = self.column(name)?;
                self.steps.push(Step::Apply(column, expression));
            }
            Stage::Filter(text) => {
                let expression = self.expression(text, schema)?;
                self.steps.push(Step::Filter(expression));
            }
            Stage::Group(keys, ref reducers) => self.group(keys.rest, reducers, schema)?,
            Stage::Sort(mut words, most) => {
                let mut keys = Vec::new();
                while !words.rest.is_empty() {
                    keys.push((self.resolve(words.value()?, schema)?, words.direction()));
                }
                let (own_keys, _, count) = self.arrangement();
                (*own_keys, *count) = (keys, most.or(*count).or(Some(DEFAULT_SORTED)));
            }
            Stage::Limit(offset, count) => {
                let (_, own_offset, own_count) = self.arrangement();
                (*own_offset, *own_count) = (offset, Some(count));
            }
        }
        Ok(())
    }

    fn load(&mut self, path: &[u8], name: &[u8], schema: &Schema) -> Result<(), Error> {
        let is_given = |(column, input): &(usize, Input)| {
            *self.columns[*column] == *name && matches!(input, Input::Score | Input::Distance(_))
        };
        let input = match schema.find(path) {
            _ if self.inputs.iter().any(is_given) => return Ok(()),
            Some(field) => Input::Stored(field),
            None if path == KEY_FIELD => Input::Key,
            None => Input::Path(path.into()),
        };
        self.add_input(name, input).map(drop)
    }

    /// As in Redis, all the SORTBY and LIMIT steps between two GROUPBY steps are one, at the place of the first.
    fn arrangement(&mut self) -> (&mut Vec<(usize, Direction)>, &mut usize, &mut Option<usize>) {
        let found = self.steps.iter().rposition(|it| !it.is_for_each_row());
        let found = found.filter(|&at| matches!(self.steps[at], Step::Arrange(..)));
        let at = found.unwrap_or_else(|| {
            self.steps.push(Step::Arrange(Vec::new(), 0, None));
            self.steps.len() - 1
        });
        match &mut self.steps[at] {
            Step::Arrange(keys, offset, count) => (keys, offset, count),
            _ => unreachable!("it was found or added above"),
        }
    }

    fn group(
        &mut self,
        keys: &[&[u8]],
        reducers: &[Reduction],
        schema: &Schema,
    ) -> Result<(), Error> {
        let mut resolve = |name: &[u8]| self.resolve(name, schema);
        let key_columns = keys
            .iter()
            .map(|it| resolve(it))
            .collect::<Result<_, _>>()?;
        let mut names = Vec::from_iter(keys.iter().map(|&it| Text::from(without_mark(it))));
        let mut parsed = Vec::new();
        for &(name, arguments, alias) in reducers {
            parsed.push(Reducer::parse(name, arguments, &mut resolve)?);
            names.push(alias.map_or_else(|| generated_alias(name, arguments.rest), Text::from));
        }
        self.steps.push(Step::Group(key_columns, parsed));
        self.columns.clear();
        self.is_grouped = true;
        for (at, name) in names.iter().enumerate() {
            if self.column(name)? != at {
                return Err(Error::quoting(
                    "Property `",
                    name,
                    "` specified more than once",
                ));
            }
        }
        Ok(())
    }

    fn shard_steps(&self) -> usize {
        self.steps
            .iter()
            .take_while(|it| it.is_for_each_row())
            .count()
    }

    /// Runs the steps that a shard can, and says whether the row is kept.
    pub fn begin(&self, row: &mut Row, budget: &mut Budget) -> Result<bool, Error> {
        for step in &self.steps[..self.shard_steps()] {
            if !step.run_on(row, budget)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Runs the other steps. Returns the results, and how many rows there were before any LIMIT. With `has_begun`
    /// false, it runs the first steps too.
    pub fn finish(
        &self,
        mut rows: Vec<Row>,
        has_begun: bool,
        budget: &mut Budget,
    ) -> Result<(Vec<Fields>, usize), Error> {
        let mut total = None;
        for step in &self.steps[if has_begun { self.shard_steps() } else { 0 }..] {
            match step {
                Step::Arrange(..) => total = Some(rows.len()),
                Step::Group(..) | Step::Filter(_) => total = None,
                Step::Apply(..) => {}
            }
            rows = step.run(rows, budget)?;
        }
        let total = total.unwrap_or(rows.len());
        Ok((
            rows.into_iter().map(|row| self.fields_of(row)).collect(),
            total,
        ))
    }

    fn fields_of(&self, row: Row) -> Fields {
        let named = self.columns.iter().cloned().zip(row.values);
        let mut fields = Fields::from_iter(named.filter(|it| !matches!(it.1, Value::Missing)));
        let is_new = |(name, _): &(Text, Value)| !self.columns.contains(name);
        fields.extend(row.others.into_iter().filter(is_new));
        fields
    }
}

fn generated_alias(reducer: &[u8], arguments: &[&[u8]]) -> Text {
    let arguments = Vec::from_iter(arguments.iter().map(|it| without_mark(it))).join(&b',');
    [b"__generated_alias", reducer, &arguments]
        .concat()
        .to_ascii_lowercase()
        .into()
}
