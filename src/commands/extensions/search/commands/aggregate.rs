//! FT.AGGREGATE and FT.CURSOR.

use std::sync::Arc;

use super::gather::{Found, Part, all_shards, arguments, run_query};
use super::replies::{write_fields, write_results};
use crate::catalog::{Args, Flags};
use crate::commands::extensions::search::DocId;
use crate::commands::extensions::search::aggregate::{
    Cursor, Cursors, Input, Plan, Row, SCORE_FIELD, Stage,
};
use crate::commands::extensions::search::budget::{Budget, READING_WORK};
use crate::commands::extensions::search::index::Values;
use crate::commands::extensions::search::query::{QueryOptions, may_have_words};
use crate::commands::extensions::search::schema::FieldFlags;
use crate::commands::extensions::search::value::{Fields, Value, ordered};
use crate::commands::extensions::search::words::Words;
use crate::commands::{Command, Context, Handler, MapReduce};
use crate::primitives::time::Millis;
use crate::resp::{Encoder, Error, Outcome, Reply};
use crate::store::keyspace::{Db, SearchSettings, ShardId};

const MAX_IDLE: Millis = 300_000;
const DEFAULT_CURSOR_COUNT: usize = 1000;
const MAX_STAGES: usize = 1024;

pub const COMMANDS: &[Command] = &[
    Command::new("ft.aggregate", -3, Handler::MapReduce(&BY_SHARD))
        .handler_chosen_by(|_, _, args| {
            let adds_scores = (3..args.len()).any(|at| args.is(at, "addscores"));
            match adds_scores && may_have_words(args.get(2)) {
                true => Handler::Server(on_all_shards),
                false => Handler::MapReduce(&BY_SHARD),
            }
        })
        .flags(Flags::READONLY)
        .doc(
            "index query [VERBATIM] [ADDSCORES] [LOAD <* | count field [field ...]>] [APPLY expression AS name] \
             [FILTER expression] [GROUPBY count field [field ...] [REDUCE function count argument [AS name]]] \
             [SORTBY count field [ASC | DESC] [MAX count]] [LIMIT offset count] \
             [WITHCURSOR [COUNT count] [MAXIDLE milliseconds]] [TIMEOUT milliseconds] \
             [PARAMS count name value [name value ...]] [DIALECT dialect]",
            "Transforms, groups and sorts the documents that match a query.",
        ),
    Command::new("ft.cursor", -4, Handler::Server(cursor))
        .flags(Flags::READONLY)
        .doc(
            "<READ index cursor [COUNT count] | DEL index cursor>",
            "Returns the next results of FT.AGGREGATE, or discards them.",
        ),
];

const BY_SHARD: MapReduce = MapReduce {
    map: |db, shard, args| Box::new(ask(db, &[shard], args, false).swap_remove(0)),
    reduce: |context, parts, args, reply| answer(context, Part::unboxed(parts), args, reply),
    reads_server: false,
};

fn on_all_shards(context: &Context, db: &mut Db, args: Args, reply: Reply) -> Outcome {
    answer(context, ask(db, &all_shards(db), args, true), args, reply)
}

struct Request<'w, 'a> {
    query: QueryOptions<'w, 'a>,
    stages: Vec<Stage<'w, 'a>>,
    adds_scores: bool,
    /// How many rows a read gives, and how long the cursor may be idle.
    cursor: Option<(usize, Millis)>,
}

impl<'w, 'a> Request<'w, 'a> {
    fn parse(all: &'w [&'a [u8]], settings: SearchSettings) -> Result<Self, Error> {
        let words = &mut Words::new(all);
        let mut request = Self {
            query: QueryOptions::new(words, settings)?,
            stages: Vec::new(),
            adds_scores: false,
            cursor: None,
        };
        while let Some(option) = words.keyword() {
            match (&*option, &mut request.cursor) {
                (b"ADDSCORES", _) => request.adds_scores = true,
                (b"WITHCURSOR", cursor) => *cursor = Some((DEFAULT_CURSOR_COUNT, MAX_IDLE)),
                (b"COUNT", Some(cursor)) => cursor.0 = words.count_within(1, usize::MAX)?,
                (b"MAXIDLE", Some(cursor)) => {
                    cursor.1 = MAX_IDLE.min(words.count_within(1, usize::MAX)? as Millis)
                }
                (other, _) => match read_stage(other, words, settings)? {
                    Some(stage) => request.stages.push(stage),
                    None => request.query.read(other, words)?,
                },
            }
        }
        match request.stages.len() {
            ..=MAX_STAGES => Ok(request),
            _ => Err(Error::new("ERR a pipeline may have at most 1024 steps")),
        }
    }

    fn collect(&self, found: &Found, budget: &mut Budget) -> Result<Rows, Error> {
        let distances = found.matches.distances.iter().enumerate();
        let given = (distances.map(|(at, it)| (it.name.clone(), Input::Distance(at))))
            .chain(self.adds_scores.then(|| (SCORE_FIELD.into(), Input::Score)));
        let plan = Plan::new(&self.stages, &found.index.schema, given)?;
        let k = found.query.knn.as_ref().map(|it| it.0);
        let mut rows = Vec::new();
        for (place, doc) in found.matches.docs.iter().enumerate() {
            let mut row = self.load(&plan, found, place, doc);
            budget.spend(READING_WORK)?;
            // No step may run before it is known which rows are the nearest of all.
            if k.is_some() || plan.begin(&mut row, budget)? {
                budget.hold(row.bytes())?;
                let sequence = found.index.docs.sequences[doc as usize];
                rows.push(((found.knn_distance(doc).map(ordered), sequence), row));
            }
        }
        let cursors = Arc::clone(&found.indexes.cursors);
        Ok(Rows {
            plan,
            k,
            rows,
            cursors,
        })
    }

    fn load(&self, plan: &Plan, found: &Found, place: usize, doc: DocId) -> Row {
        let (schema, dialect) = (&found.index.schema, self.query.dialect());
        let (mut row, mut stored) = (Row::default(), smallvec::SmallVec::<[_; 8]>::new());
        for (column, input) in &plan.inputs {
            let number = |number: Option<f64>| number.map_or(Value::Missing, Value::Number);
            let value = match *input {
                Input::Key => Value::of_text(found.index.docs.key(doc)),
                Input::Score => Value::Number(found.score(place, doc)),
                Input::Distance(at) => {
                    number(found.matches.distances[at].of_docs.get(&doc).copied())
                }
                Input::Stored(id) | Input::Indexed(id)
                    if let Values::Numbers(numbers) = &found.index.fields[id].values
                        && numbers.column.get(doc).len() < 2 =>
                {
                    number(numbers.column.first(doc))
                }
                Input::Indexed(id)
                    if schema.fields[id].has(FieldFlags::SORTABLE)
                        && let Some(text) = found.index.fields[id].sort_key(doc) =>
                {
                    Value::of_text(text)
                }
                Input::Stored(id) | Input::Indexed(id) => {
                    stored.push((*column, &schema.fields[id].path));
                    continue;
                }
                Input::Path(ref path) => {
                    stored.push((*column, path));
                    continue;
                }
            };
            row.set(*column, value);
        }
        if plan.loads_all || !stored.is_empty() {
            found.read(doc, |source| {
                (stored.into_iter())
                    .for_each(|(column, path)| row.set(column, source.get(path, dialect)));
                if plan.loads_all {
                    source.load_all(&mut row.others, dialect);
                }
            });
        }
        row
    }
}

/// Returns `None` if the option is not a step.
fn read_stage<'w, 'a>(
    option: &[u8],
    words: &mut Words<'w, 'a>,
    settings: SearchSettings,
) -> Result<Option<Stage<'w, 'a>>, Error> {
    Ok(Some(match option {
        b"LOAD" if words.eat("*") => Stage::LoadAll,
        b"LOAD" => Stage::Load(words.list()?),
        b"FILTER" => Stage::Filter(words.value()?),
        b"APPLY" => {
            let text = words.value()?;
            Stage::Apply(text, words.alias()?.unwrap_or(text))
        }
        b"GROUPBY" => {
            let (keys, mut reducers) = (words.list()?, Vec::new());
            while words.eat("reduce") {
                reducers.push((words.value()?, words.list()?, words.alias()?));
            }
            Stage::Group(keys, reducers)
        }
        b"SORTBY" => {
            let keys = words.list()?;
            let most = words.eat("max").then(|| words.count()).transpose()?;
            Stage::Sort(keys, most.filter(|&it| it > 0))
        }
        b"LIMIT" => {
            let (offset, count) = words.limit(settings.max_aggregate_results)?;
            Stage::Limit(offset, count)
        }
        _ => return Ok(None),
    }))
}

/// One shard's rows, each with its distance in a KNN query and its sequence.
struct Rows {
    plan: Plan,
    k: Option<usize>,
    rows: Vec<((Option<u64>, u64), Row)>,
    cursors: Arc<Cursors>,
}

fn ask(db: &mut Db, shards: &[ShardId], args: Args, wants_scores: bool) -> Vec<Part<Rows>> {
    match Request::parse(&arguments(args), db.settings().search) {
        Ok(request) => run_query(db, shards, &request.query, wants_scores, |found, budget| {
            request.collect(found, budget)
        }),
        Err(error) => vec![Part::failed(error)],
    }
}

fn answer(context: &Context, parts: Vec<Part<Rows>>, args: Args, reply: Reply) -> Outcome {
    let (schema, mut parts) = Part::join(context, parts)?;
    let all = arguments(args);
    let request = Request::parse(&all, context.config.data.search)?;
    let mut rows = Vec::from_iter(parts.iter_mut().flat_map(|it| std::mem::take(&mut it.rows)));
    let Rows {
        plan, k, cursors, ..
    } = &parts[0];
    rows.sort_by_key(|it| it.0);
    let rows = rows
        .into_iter()
        .take(k.unwrap_or(usize::MAX))
        .map(|it| it.1);
    let budget = &mut Budget::new(request.query.settings.timeout, 1);
    let (results, total) = plan.finish(rows.collect(), k.is_none(), budget)?;
    let mut out = reply.encoder();
    let Some((count, max_idle)) = request.cursor else {
        write_rows(&mut out, &results, total);
        return out.done();
    };
    let (index, rows) = (schema.name.clone(), results.into());
    let mut cursor = Cursor {
        index,
        rows,
        total,
        count,
        max_idle,
    };
    let first = cursor.take(None);
    let id = cursors.open(cursor, context.date_micros() / 1000)?;
    reply_with_page(out, &first, total, id)
}

fn write_rows(out: &mut Encoder, rows: &[Fields], total: usize) {
    write_results(out, (total, rows), 1, |result, fields| {
        write_fields(result.part("extra_attributes"), fields);
    });
}

fn reply_with_page(mut out: Encoder, rows: &[Fields], total: usize, id: i64) -> Outcome {
    out.array(2);
    write_rows(&mut out, rows, total);
    out.int(id);
    out.done()
}

fn cursor(context: &Context, db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let all = arguments(args);
    let words = &mut Words::new(&all);
    let is_read = words.eat("read");
    if !is_read && !words.eat("del") {
        return Err(Error::new("Unknown subcommand"));
    }
    let (name, id) = (
        words.value()?,
        words.int().or(Err(Error::new("Bad cursor ID")))?,
    );
    let count = (is_read && words.eat("count"))
        .then(|| words.count())
        .transpose()?;
    if words.keyword().is_some() {
        return Err(words.unknown());
    }
    let part = Part::of(db, all_shards(db)[0], name, |indexes, _, _| {
        Ok(Arc::clone(&indexes.cursors))
    });
    let (schema, cursors) = Part::join(context, vec![part])?;
    if !is_read {
        let was_open = cursors[0].close(&schema.name, id);
        return was_open
            .then(|| reply.ok())
            .ok_or(Error::new("Cursor does not exist"))?;
    }
    let page = cursors[0].read(
        &schema.name,
        id,
        count.filter(|&it| it > 0),
        context.date_micros() / 1000,
    );
    let (rows, total, id) = page.ok_or(Error::new("Cursor not found"))?;
    reply_with_page(reply.unbounded().encoder(), &rows, total, id)
}
