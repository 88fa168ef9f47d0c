//! FT.SEARCH and FT.EXPLAIN.

use smallvec::SmallVec;

use super::gather::{Found, Part, all_shards, arguments, open, run_query};
use super::ranking::{Rank, SortKey, first_matches};
use super::replies::{write_fields, write_results};
use crate::catalog::{Args, Flags};
use crate::commands::extensions::search::DocId;
use crate::commands::extensions::search::budget::{Budget, READING_WORK};
use crate::commands::extensions::search::index::{Index, Values};
use crate::commands::extensions::search::query::{
    Distances, Query, QueryOptions, explain, may_have_words,
};
use crate::commands::extensions::search::schema::FieldFlags;
use crate::commands::extensions::search::value::exact_text;
use crate::commands::extensions::search::value::{
    Direction, Fields, Text, Value, bytes_of, number_text,
};
use crate::commands::extensions::search::words::Words;
use crate::commands::{Command, Context, Handler, MapReduce};
use crate::resp::{Error, Outcome, Reply};
use crate::store::keyspace::{Db, IndexedKeys, SearchSettings, ShardId};

pub const COMMANDS: &[Command] = &[
    Command::new("ft.search", -3, Handler::MapReduce(&BY_SHARD))
        .handler_chosen_by(|context, _, args| {
            let settings = context.config.data.search;
            let is_ranked = may_have_words(args.get(2))
                && Request::parse(&arguments(*args), settings).is_ok_and(|it| it.needs_scores());
            match is_ranked {
                true => Handler::Server(on_all_shards),
                false => Handler::MapReduce(&BY_SHARD),
            }
        })
        .flags(Flags::READONLY)
        .doc(
            "index query [NOCONTENT] [VERBATIM] [NOSTOPWORDS] [WITHSCORES] [WITHSORTKEYS] [FILTER field min max] \
             [GEOFILTER field longitude latitude radius unit] [INKEYS count key [key ...]] \
             [INFIELDS count field [field ...]] [RETURN count field [AS name] [field [AS name] ...]] [SLOP slop] \
             [INORDER] [LANGUAGE language] [SCORER scorer] [SORTBY field [ASC | DESC]] [LIMIT offset count] \
             [TIMEOUT milliseconds] [PARAMS count name value [name value ...]] [DIALECT dialect]",
            "Finds the documents of an index that match a query.",
        ),
    explaining("ft.explain", |context, db, args, reply| {
        let lines = explained(context, db, args)?;
        reply.bulk((lines.join("\n") + "\n").as_bytes())
    }),
    explaining("ft.explaincli", |context, db, args, reply| {
        let lines = explained(context, db, args)?;
        let mut out = reply.array(lines.len());
        (lines.iter()).for_each(|line| out.line(b'+', line.as_bytes()));
        out.done()
    }),
];

const fn explaining(name: &'static str, handler: crate::commands::ServerHandler) -> Command {
    Command::new(name, -3, Handler::Server(handler))
        .flags(Flags::READONLY)
        .doc(
            "index query [DIALECT dialect]",
            "Shows how a query is understood.",
        )
}

const BY_SHARD: MapReduce = MapReduce {
    map: |db, shard, args| Box::new(on_one_shard(db, shard, args)),
    reduce: |context, parts, args, reply| answer(context, Part::unboxed(parts), args, reply),
    reads_server: false,
};

fn on_all_shards(context: &Context, db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let (all, shards) = (arguments(args), all_shards(db));
    let request = Request::parse(&all, db.settings().search)?;
    let parts = run_query(db, &shards, &request.query, true, |found, budget| {
        // Only the documents that are shown need be read, unless their distances go with them.
        request.collect(found, !found.matches.distances.is_empty(), budget)
    });
    let (_, mut parts) = Part::join(context, parts)?;
    let (total, mut shown) = request.merge(&mut parts);
    for &shard in &shards {
        let is_due = |hit: &Hit| hit.shard == shard && hit.fields.is_none();
        if request.has_content && shown.iter().any(|it| is_due(it)) {
            let (indexes, place, keys) = open(db, shard, request.query.index)?;
            let budget = &mut Budget::new(request.query.settings.timeout, keys.shards());
            let hits = shown.iter_mut().filter(|it| is_due(it)).map(|it| &mut **it);
            request.load_all((&indexes.all[place], keys), &[], hits, budget)?;
        }
    }
    request.reply(total, &shown, reply)
}

struct Request<'w, 'a> {
    query: QueryOptions<'w, 'a>,
    /// What to load, and what to call it. `None` stands for the whole document.
    returned: Option<Vec<(&'a [u8], &'a [u8])>>,
    has_content: bool,
    shows_scores: bool,
    shows_sort_keys: bool,
    sort: Option<(&'a [u8], Direction)>,
    offset: usize,
    count: usize,
}

impl<'w, 'a> Request<'w, 'a> {
    fn parse(all: &'w [&'a [u8]], settings: SearchSettings) -> Result<Self, Error> {
        let words = &mut Words::new(all);
        let mut request = Self {
            query: QueryOptions::new(words, settings)?,
            returned: None,
            has_content: true,
            shows_scores: false,
            shows_sort_keys: false,
            sort: None,
            offset: 0,
            count: 10.min(settings.max_search_results),
        };
        while let Some(option) = words.keyword() {
            match &*option {
                b"NOCONTENT" => request.has_content = false,
                b"WITHSCORES" => request.shows_scores = true,
                b"WITHSORTKEYS" => request.shows_sort_keys = true,
                b"SORTBY" => {
                    let name = words.value()?;
                    request.sort =
                        Some((name.strip_prefix(b"@").unwrap_or(name), words.direction()));
                }
                b"LIMIT" => {
                    (request.offset, request.count) = words.limit(settings.max_search_results)?
                }
                b"FILTER" => request.query.filters.push(words.take(3)?.rest),
                b"GEOFILTER" => request.query.filters.push(words.take(5)?.rest),
                b"RETURN" => {
                    let (mut list, returned) =
                        (words.list()?, request.returned.get_or_insert_default());
                    request.has_content &= !list.rest.is_empty();
                    while let Ok(path) = list.value() {
                        returned.push((path, list.alias()?.unwrap_or(path)));
                    }
                }
                other => request.query.read(other, words)?,
            }
        }
        Ok(request)
    }

    fn needs_scores(&self) -> bool {
        self.count > 0 && (self.shows_scores || self.sort.is_none())
    }

    fn load_all<'h>(
        &self,
        (index, keys): (&Index, IndexedKeys),
        distances: &[Distances],
        hits: impl Iterator<Item = &'h mut Hit>,
        budget: &mut Budget,
    ) -> Result<(), Error> {
        let hits = SmallVec::<[_; 16]>::from_iter(hits);
        // Measuring a distance has brought its key into the CPU's cache.
        if distances.is_empty() {
            index.prefetch(keys, hits.iter().map(|it| it.doc));
        }
        for hit in hits {
            let fields = (hit.fields).insert(self.load((index, keys), distances, hit.doc));
            budget.spend(READING_WORK + fields.len() * fields.len() / 8)?;
            budget.hold(bytes_of(fields))?;
        }
        Ok(())
    }

    fn load(
        &self,
        (index, keys): (&Index, IndexedKeys),
        all_distances: &[Distances],
        doc: DocId,
    ) -> Fields {
        let (schema, dialect) = (&index.schema, self.query.dialect());
        let mut fields = Fields::new();
        for distances in all_distances {
            let name = match &self.returned {
                Some(returned) => returned
                    .iter()
                    .find(|it| *it.0 == *distances.name)
                    .map(|it| it.1),
                None => Some(&distances.name[..]),
            };
            let distance = name.zip(distances.of_docs.get(&doc));
            fields.extend(distance.map(|(name, &it)| (Text::from_slice(name), Value::Number(it))));
        }
        let is_distance = |path: &[u8]| all_distances.iter().any(|it| it.name[..] == *path);
        let sorted = self.sort.map(|(name, _)| (name, name));
        let wanted = self.returned.as_deref().unwrap_or(sorted.as_slice());
        if self.returned.is_some() && wanted.iter().all(|it| is_distance(it.0)) {
            return fields;
        }
        index.read(keys, doc, |source| {
            for &(path, name) in wanted.iter().filter(|it| !is_distance(it.0)) {
                let number = self
                    .returned
                    .as_ref()
                    .and_then(|_| plain_number(index, path, doc, dialect));
                let value =
                    number.unwrap_or_else(|| source.get_text(schema.path_of(path), dialect));
                if !matches!(value, Value::Missing) && !fields.iter().any(|it| *it.0 == *name) {
                    fields.push((Text::from_slice(name), value));
                }
            }
            if self.returned.is_none() {
                source.load_all(&mut fields, dialect);
            }
        });
        fields
    }

    fn collect(&self, found: &Found, loads: bool, budget: &mut Budget) -> Result<Hits, Error> {
        let (key, direction) = match self.sort {
            Some((name, way)) => (
                SortKey::named(name, found.index, &found.matches.distances)?,
                way,
            ),
            None => (SortKey::Score, Direction::Ascending),
        };
        let k = found.query.knn.as_ref().map(|it| it.0);
        // Which of a shard's nearest are among the nearest of all is only known later.
        let most = if self.count == 0 {
            0
        } else {
            k.unwrap_or(self.offset + self.count)
        };
        let first = (most > 0).then(|| first_matches(found, key, direction, most, budget));
        let first = first.transpose()?.unwrap_or_default();
        budget.hold(first.len() * size_of::<Hit>())?;
        let mut hits = Vec::with_capacity(first.len());
        for (rank, place, doc) in first {
            hits.push(Hit {
                rank,
                key: Text::from_slice(found.index.docs.key(doc)),
                score: found.score(place, doc),
                sort_key: match self.shows_sort_keys {
                    true => key.value(found, doc),
                    false => Value::Missing,
                },
                shard: found.shard,
                doc,
                fields: None,
            });
        }
        if self.has_content && loads {
            let source = (found.index, found.keys);
            self.load_all(source, &found.matches.distances, hits.iter_mut(), budget)?;
        }
        Ok(Hits {
            total: found.matches.docs.len() as usize,
            k,
            hits,
        })
    }

    /// The number of matches on all shards, and the hits to show.
    fn merge<'h>(&self, parts: &'h mut [Hits]) -> (usize, Vec<&'h mut Hit>) {
        let (mut total, k) = (parts.iter().map(|it| it.total).sum::<usize>(), parts[0].k);
        let mut hits = Vec::from_iter(parts.iter_mut().flat_map(|it| &mut it.hits));
        if let Some(k) = k {
            total = total.min(k);
            hits.sort_unstable_by_key(|it| (it.rank.distance, it.rank.sequence));
            hits.truncate(k);
        }
        hits.sort_unstable_by(|a, b| a.rank.cmp(&b.rank));
        hits.truncate(self.offset + self.count);
        hits.drain(..self.offset.min(hits.len()));
        (total, hits)
    }

    fn reply(&self, total: usize, shown: &[&mut Hit], reply: Reply) -> Outcome {
        let extras = [self.shows_scores, self.shows_sort_keys, self.has_content];
        let parts = 1 + extras.into_iter().filter(|&it| it).count();
        let mut out = reply.encoder();
        write_results(&mut out, (total, shown), parts, |result, hit| {
            result.part("id").bulk(&hit.key);
            if self.shows_scores {
                result.part("score").double(hit.score);
            }
            if self.shows_sort_keys {
                let text = match &hit.sort_key {
                    Value::Number(number) => Some([b"#", &number_text(*number, 17)[..]].concat()),
                    Value::Text(text) => Some([b"$", &text[..]].concat()),
                    _ => None,
                };
                result.part("sortkey").bulk_or_null(text.as_deref());
            }
            if self.has_content {
                write_fields(
                    result.part("extra_attributes"),
                    hit.fields.as_deref().unwrap_or_default(),
                );
            }
        });
        out.done()
    }
}

/// As in Redis, RETURN gives a numeric field's number in its shortest form, however the document has written it.
fn plain_number(index: &Index, name: &[u8], doc: DocId, dialect: usize) -> Option<Value> {
    let (schema, id) = (&index.schema, index.schema.find(name)?);
    let is_list = schema.is_json && dialect >= 3 && !schema.fields[id].has(FieldFlags::SORTABLE);
    match &index.fields[id].values {
        Values::Numbers(numbers) if !is_list && let &[number] = numbers.column.get(doc) => {
            exact_text(number)
        }
        _ => None,
    }
}

struct Hit {
    rank: Rank,
    key: Text,
    score: f64,
    sort_key: Value,
    shard: ShardId,
    doc: DocId,
    /// `None` until they are loaded.
    fields: Option<Fields>,
}

/// One shard's first results.
struct Hits {
    total: usize,
    /// In a KNN query.
    k: Option<usize>,
    hits: Vec<Hit>,
}

fn on_one_shard(db: &mut Db, shard: ShardId, args: Args) -> Part<Hits> {
    match Request::parse(&arguments(args), db.settings().search) {
        Ok(request) => {
            let collect = |found: &Found, budget: &mut _| request.collect(found, true, budget);
            run_query(db, &[shard], &request.query, false, collect).swap_remove(0)
        }
        Err(error) => Part::failed(error),
    }
}

fn answer(context: &Context, parts: Vec<Part<Hits>>, args: Args, reply: Reply) -> Outcome {
    let (_, mut parts) = Part::join(context, parts)?;
    let all = arguments(args);
    let request = Request::parse(&all, context.config.data.search)?;
    let (total, shown) = request.merge(&mut parts);
    request.reply(total, &shown, reply)
}

fn explained(context: &Context, db: &mut Db, args: Args) -> Result<Vec<String>, Error> {
    let all = arguments(args);
    let options = Request::parse(&all, db.settings().search)?.query;
    let part = Part::of(db, all_shards(db)[0], options.index, |_, index, _| {
        Query::parse(&options, &index.schema).map(|query| explain(&query, &index.schema))
    });
    Ok(Part::join(context, vec![part])?.1.swap_remove(0))
}
