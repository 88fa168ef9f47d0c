//! Asks each shard for its part of the answer to a command on an index.
//!
//! A query usually runs on one shard at a time. One that ranks by words holds them all, because each shard needs the
//! others' counts before it can tell its best documents.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::catalog::Args;
use crate::commands::extensions::search::DocId;
use crate::commands::extensions::search::budget::Budget;
use crate::commands::extensions::search::index::Index;
use crate::commands::extensions::search::indexes::Indexes;
use crate::commands::extensions::search::query::{
    Matcher, Matches, Query, QueryOptions, Scorer, Statistics,
};
use crate::commands::extensions::search::schema::Schema;
use crate::commands::extensions::search::source::Source;
use crate::commands::{Context, Mapped};
use crate::config::users::Site;
use crate::resp::Error;
use crate::store::keyspace::{Db, IndexedKeys, ShardId};

pub type ArgList<'a> = SmallVec<[&'a [u8]; 24]>;

/// One shard's part.
pub struct Part<T> {
    /// The client's rights are checked against this before it is told anything, even an error.
    schema: Option<Arc<Schema>>,
    answer: Result<T, Error>,
}

/// The arguments after the command's name.
pub fn arguments<'a>(args: Args<'a>) -> ArgList<'a> {
    args.from(1).collect()
}

pub fn all_shards(db: &Db) -> Vec<ShardId> {
    db.all_shards().map(|it| it.id()).collect()
}

/// Finds an index by its name or an alias, once it has forgotten what has expired.
pub fn open<'d>(
    db: &'d mut Db,
    shard: ShardId,
    name: &[u8],
) -> Result<(&'d mut Indexes, usize, IndexedKeys<'d>), Error> {
    // One node's keys are only a part of the answer.
    db.settings().check_standalone("Search")?;
    let found = (db.indexer::<Indexes>(shard))
        .and_then(|(indexes, keys)| Some((indexes.resolve(name)?, indexes, keys)));
    let (place, indexes, keys) =
        found.ok_or_else(|| Error::quoting("Unknown index name: no such index ", name, ""))?;
    indexes.all[place].forget_expired(keys);
    Ok((indexes, place, keys))
}

impl<T: Send + 'static> Part<T> {
    pub fn failed(error: Error) -> Self {
        Self {
            schema: None,
            answer: Err(error),
        }
    }

    pub fn of(
        db: &mut Db,
        shard: ShardId,
        name: &[u8],
        answer: impl FnOnce(&Indexes, &Index, IndexedKeys) -> Result<T, Error>,
    ) -> Self {
        match open(db, shard, name) {
            Ok((indexes, place, keys)) => Self {
                schema: Some(Arc::clone(&indexes.all[place].schema)),
                answer: answer(indexes, &indexes.all[place], keys),
            },
            Err(error) => Self::failed(error),
        }
    }

    pub fn unboxed(parts: Vec<Mapped>) -> Vec<Self> {
        let unbox = |part: Mapped| *part.downcast().expect("the map step made it");
        parts.into_iter().map(unbox).collect()
    }

    /// All the answers, if the client may read every key that the index could have.
    pub fn join(context: &Context, parts: Vec<Self>) -> Result<(Arc<Schema>, Vec<T>), Error> {
        let schema = parts[0].schema.clone();
        (schema.iter()).try_for_each(|it| check_rights(context, it))?;
        let answers = parts
            .into_iter()
            .map(|it| it.answer)
            .collect::<Result<_, _>>()?;
        Ok((
            schema.expect("a part that has an answer has a schema"),
            answers,
        ))
    }
}

pub fn check_rights(context: &Context, schema: &Schema) -> Result<(), Error> {
    let may_read = |prefix: &[u8]| context.client.user().may_read_all_under(prefix);
    match context.client.is_restricted() && !schema.prefixes.iter().all(|it| may_read(it)) {
        true => Err(context.refuse_keys(&schema.name, Site::TopLevel)),
        false => Ok(()),
    }
}

/// What a query has matched on one shard.
pub struct Found<'f> {
    pub shard: ShardId,
    pub indexes: &'f Indexes,
    pub index: &'f Index,
    pub keys: IndexedKeys<'f>,
    pub query: &'f Query,
    pub matches: Matches,
    /// For each match in order, if words were scored.
    scores: Option<Vec<f64>>,
}

impl Found<'_> {
    /// The score of the match at this place. With no words, that is the document's own score.
    #[inline]
    pub fn score(&self, place: usize, doc: DocId) -> f64 {
        match &self.scores {
            Some(scores) => scores[place],
            None => self.index.docs.scores[doc as usize].into(),
        }
    }

    /// A match's distance in a KNN query.
    pub fn knn_distance(&self, doc: DocId) -> Option<f64> {
        let distances = self
            .matches
            .distances
            .last()
            .filter(|_| self.query.knn.is_some());
        distances?.of_docs.get(&doc).copied()
    }

    pub fn read<T>(&self, doc: DocId, read: impl FnOnce(Source) -> T) -> Option<T> {
        self.index.read(self.keys, doc, read)
    }
}

/// Runs a query on some shards, and has `collect` make each one's answer. Only all shards together can give scores.
pub fn run_query<T: Send + 'static>(
    db: &mut Db,
    shards: &[ShardId],
    options: &QueryOptions,
    wants_scores: bool,
    mut collect: impl FnMut(&Found, &mut Budget) -> Result<T, Error>,
) -> Vec<Part<T>> {
    let parsed = Part::of(db, shards[0], options.index, |_, index, _| {
        Query::parse(options, &index.schema)
    });
    let Part { schema, answer } = parsed;
    let failed = |error| {
        vec![Part {
            schema: schema.clone(),
            answer: Err(error),
        }]
    };
    let query = match answer {
        Ok(query) => query,
        Err(error) => return failed(error),
    };
    let is_scoring = wants_scores && query.has_words && options.scorer != Scorer::DocScore;
    let (mut statistics, mut matched) = (Statistics::default(), SmallVec::<[_; 2]>::new());
    for &shard in shards {
        let part = Part::of(db, shard, options.index, |_, index, keys| {
            let mut budget = Budget::new(options.settings.timeout, keys.shards());
            let matches = Matcher::find((index, keys), (&query, options), is_scoring, &mut budget)?;
            statistics.add(index, &matches);
            Ok((matches, budget))
        });
        match part.answer {
            Ok(both) => matched.push(both),
            Err(error) => return failed(error),
        }
    }
    let answer = |(&shard, (matches, mut budget)): (_, (Matches, Budget))| {
        Part::of(db, shard, options.index, |indexes, index, keys| {
            budget.resume();
            let scores = statistics.scores(index, &matches, options.scorer, &mut budget)?;
            let query = &query;
            collect(
                &Found {
                    shard,
                    indexes,
                    index,
                    keys,
                    query,
                    matches,
                    scores,
                },
                &mut budget,
            )
        })
    };
    shards.iter().zip(matched).map(answer).collect()
}
