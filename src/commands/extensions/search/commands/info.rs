//! The commands that describe indexes.

use std::collections::BTreeSet;

use super::gather::{Part, all_shards};
use crate::catalog::{Args, Flags};
use crate::commands::extensions::search::index::{Failures, Index, Values};
use crate::commands::extensions::search::indexes::Indexes;
use crate::commands::extensions::search::schema::{Field, Kind, METRICS, NUMBER_TYPES, Schema};
use crate::commands::extensions::search::value::Text;
use crate::commands::{Command, Context, Handler, MapReduce, Mapped};
use crate::resp::{Encoder, Error, Outcome, Protocol, Reply};
use crate::store::keyspace::{Db, IndexedKeys, ShardId};

pub const COMMANDS: &[Command] = &[
    Command::new("ft.info", 2, Handler::MapReduce(&INFO))
        .flags(Flags::READONLY)
        .doc(
            "index",
            "Describes an index, its size, and how far indexing has come.",
        ),
    Command::new("ft.tagvals", 3, Handler::MapReduce(&TAGS))
        .flags(Flags::READONLY)
        .doc("index field", "Lists the different values of a tag field."),
    Command::new("ft._list", 1, Handler::Keyspace(list))
        .flags(Flags::READONLY)
        .doc("", "Lists the indexes."),
];

const INFO: MapReduce = MapReduce {
    map: |db, shard, args| {
        Box::new(Part::of(db, shard, args.get(1), |_, index, keys| {
            Ok(Figures::of(index, keys))
        }))
    },
    reduce: info,
    reads_server: false,
};

const TAGS: MapReduce = MapReduce {
    map: tags_of_shard,
    reduce: |context, parts, _, reply| {
        let (_, parts) = Part::<Vec<Text>>::join(context, Part::unboxed(parts))?;
        let tags = BTreeSet::from_iter(parts.iter().flatten());
        let mut out = reply.set(tags.len());
        tags.into_iter().for_each(|tag| out.bulk(tag));
        out.done()
    },
    reads_server: false,
};

fn list(db: &mut Db, _: Args, reply: Reply) -> Outcome {
    let indexes = db.indexer::<Indexes>(all_shards(db)[0]);
    let all = indexes.map_or(&[][..], |it| &it.0.all);
    let mut out = reply.set(all.len());
    all.iter()
        .for_each(|index| out.line(b'+', &index.schema.name));
    out.done()
}

fn tags_of_shard(db: &mut Db, shard: ShardId, args: Args) -> Mapped {
    Box::new(Part::of(db, shard, args.get(1), |_, index, keys| {
        let field = index
            .schema
            .find(args.get(2))
            .ok_or(Error::new("No such field"))?;
        let Kind::Tag { .. } = index.schema.fields[field].kind else {
            return Err(Error::new("Not a tag field"));
        };
        let terms = index.fields[field].terms();
        let is_visible = |tag: &&[u8]| {
            let has_key = |term| {
                (terms.postings(term).docs().iter())
                    .any(|it| keys.entry(index.docs.key(it)).is_some())
            };
            !keys.database.has_invalidated_keys() || terms.find(tag).is_some_and(has_key)
        };
        Ok(Vec::from_iter(
            terms
                .in_order_from(b"")
                .filter(is_visible)
                .map(Text::from_slice),
        ))
    }))
}

/// One shard's part of an index.
#[derive(Default)]
struct Figures {
    docs: usize,
    terms: usize,
    records: usize,
    term_bytes: usize,
    vector_bytes: usize,
    table_bytes: usize,
    bytes: usize,
    failures: Failures,
    keys: usize,
    /// How many of the keys have been looked at, if not all.
    scanned: Option<usize>,
}

impl Figures {
    fn of(index: &Index, keys: IndexedKeys) -> Self {
        let mut figures = Self {
            docs: index.docs.all.len() as usize,
            table_bytes: index.docs.bytes(),
            bytes: index.bytes(),
            failures: index.failures.clone(),
            keys: keys.database.len(),
            scanned: index.scanned(),
            ..Self::default()
        };
        for field in &index.fields {
            match &field.values {
                Values::Terms(terms) => {
                    figures.terms += terms.len();
                    figures.records += terms.records;
                    figures.term_bytes += field.bytes();
                }
                Values::Numbers(numbers)
                | Values::Points {
                    latitudes: numbers, ..
                } => {
                    figures.records += numbers.len();
                    figures.term_bytes += field.bytes();
                }
                Values::Vectors(_) => figures.vector_bytes += field.bytes(),
            }
        }
        figures
    }
}

/// Writes a map whose size is only known at its end.
fn map(out: &mut Encoder, write: impl FnOnce(&mut Pairs)) {
    out.counted(Encoder::map, |out| {
        let mut pairs = Pairs { out, count: 0 };
        write(&mut pairs);
        pairs.count
    });
}

struct Pairs<'p, 'o> {
    out: &'p mut Encoder<'o>,
    count: usize,
}

impl<'o> Pairs<'_, 'o> {
    fn key(&mut self, name: &str) -> &mut Encoder<'o> {
        self.count += 1;
        self.out.status(name);
        self.out
    }

    fn text(&mut self, name: &str, text: impl AsRef<[u8]>) {
        self.key(name).line(b'+', text.as_ref());
    }

    fn texts(&mut self, name: &str, texts: &[impl AsRef<[u8]>]) {
        self.key(name).array(texts.len());
        texts.iter().for_each(|it| self.out.line(b'+', it.as_ref()));
    }
}

fn info(context: &Context, parts: Vec<Mapped>, _: Args, reply: Reply) -> Outcome {
    let (schema, parts) = Part::<Figures>::join(context, Part::unboxed(parts))?;
    let sum = |pick: fn(&Figures) -> usize| parts.iter().map(pick).sum::<usize>();
    let is_indexing = parts.iter().any(|it| it.scanned.is_some());
    let done = sum(|it| it.scanned.unwrap_or(it.keys)) as f64 / sum(|it| it.keys).max(1) as f64;
    let failure = parts.iter().find_map(|it| it.failures.last.as_ref());
    let mut out = reply.encoder();
    map(&mut out, |pairs| {
        describe(pairs, &schema);
        pairs.key("num_docs").count(sum(|it| it.docs));
        pairs.key("num_terms").count(sum(|it| it.terms));
        pairs.key("num_records").count(sum(|it| it.records));
        for (name, bytes) in [
            ("inverted_sz_mb", sum(|it| it.term_bytes)),
            ("vector_index_sz_mb", sum(|it| it.vector_bytes)),
            ("doc_table_size_mb", sum(|it| it.table_bytes)),
            ("total_index_memory_sz_mb", sum(|it| it.bytes)),
        ] {
            pairs.key(name).double(bytes as f64 / f64::from(1 << 20));
        }
        pairs
            .key("hash_indexing_failures")
            .count(sum(|it| it.failures.count));
        pairs.key("indexing").count(is_indexing.into());
        pairs
            .key("percent_indexed")
            .double(if is_indexing { done.min(0.99) } else { 1.0 });
        map(pairs.key("Index Errors"), |errors| {
            errors
                .key("indexing failures")
                .count(sum(|it| it.failures.count));
            errors.text("last indexing error", failure.map_or("N/A", |it| it.1));
            errors
                .key("last indexing error key")
                .bulk(failure.map_or(b"N/A", |it| &it.0));
        });
    });
    out.done()
}

fn describe(pairs: &mut Pairs, schema: &Schema) {
    pairs.text("index_name", &schema.name);
    pairs.texts("index_options", &schema.options);
    map(pairs.key("index_definition"), |pairs| {
        pairs.text("key_type", if schema.is_json { "JSON" } else { "HASH" });
        pairs.texts("prefixes", &schema.prefixes);
        (schema.filter.iter()).for_each(|it| pairs.text("filter", &it.text));
        if schema.language.name != "english" {
            pairs.text("default_language", schema.language.name);
        }
        pairs.key("default_score").double(schema.default_score);
        (schema.score_field.iter()).for_each(|it| pairs.text("score_field", it));
    });
    pairs.key("attributes").array(schema.fields.len());
    (schema.fields.iter()).for_each(|field| describe_field(pairs.out, field));
    if schema.has_own_stop_words {
        let words = BTreeSet::from_iter(&schema.stop_words);
        pairs.texts("stopwords_list", &Vec::from_iter(words));
    }
}

/// In RESP2 the flags simply follow the pairs.
fn describe_field(out: &mut Encoder, field: &Field) {
    let flags = Vec::from_iter(field.flags.iter_names().map(|it| it.0));
    if out.protocol() == Protocol::Resp3 {
        return map(out, |pairs| {
            describe_kind(pairs, field);
            pairs.texts("flags", &flags);
        });
    }
    out.counted(Encoder::array, |out| {
        let mut pairs = Pairs { out, count: 0 };
        describe_kind(&mut pairs, field);
        flags.iter().for_each(|flag| pairs.out.status(flag));
        2 * pairs.count + flags.len()
    });
}

fn describe_kind(pairs: &mut Pairs, field: &Field) {
    fn name_of<T: PartialEq>(names: &[(&'static str, T)], wanted: T) -> &'static str {
        names.iter().find(|it| it.1 == wanted).map_or("", |it| it.0)
    }
    pairs.text("identifier", &field.path);
    pairs.text("attribute", &field.name);
    pairs.text("type", field.kind.name());
    match field.kind {
        Kind::Text { weight } => pairs.key("WEIGHT").double(weight),
        Kind::Tag { separator } => pairs.text("SEPARATOR", separator.as_slice()),
        Kind::Numeric | Kind::Geo => {}
        Kind::Vector(vector) => {
            pairs.text("algorithm", vector.hnsw.map_or("FLAT", |_| "HNSW"));
            pairs.text("data_type", name_of(&NUMBER_TYPES, vector.number_type));
            pairs.key("dim").count(vector.dimensions);
            pairs.text("distance_metric", name_of(&METRICS, vector.metric));
            if let Some(hnsw) = vector.hnsw {
                pairs.key("M").count(hnsw.m);
                pairs.key("ef_construction").count(hnsw.ef_construction);
            }
        }
    }
}
