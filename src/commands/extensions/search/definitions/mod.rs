//! The definitions of all indexes, as files have them. The indexes themselves are built again as the keys are loaded.

mod redisearch;

use std::convert::Infallible;
use std::sync::Arc;

use super::indexes::Indexes;
use super::schema::Schema;
use super::value::Text;
use crate::resp::{Encoder, Protocol};
use crate::state::persistence::raw_records;
use crate::store::keyspace::Db;
use crate::store::rdb::{FaultKind, Record, quoted};

/// The auxiliary field of an RDB, which Redis and Valkey pass over. Its name ends with the version of its layout.
pub const INDEXES_FIELD: &str = "shardine-indexes-1";

#[derive(Default)]
pub struct Definitions {
    schemas: Vec<Arc<Schema>>,
    aliases: Vec<(Text, Text)>,
}

impl Definitions {
    /// Returns `None` if there is no index.
    pub fn of(db: &mut Db) -> Option<Self> {
        let shard = db.shards()[0].id();
        let (indexes, _) = db.indexer::<Indexes>(shard)?;
        (!indexes.all.is_empty()).then(|| Self {
            schemas: indexes
                .all
                .iter()
                .map(|it| Arc::clone(&it.schema))
                .collect(),
            aliases: indexes.aliases.clone(),
        })
    }

    /// The commands that would define the indexes again, in RESP.
    pub fn to_field(&self) -> Vec<u8> {
        let mut field = Vec::new();
        let mut out = Encoder::new(&mut field, Protocol::Resp2);
        let mut write = |command: &str, words: &[&[u8]]| {
            out.array(1 + words.len());
            out.bulk(command.as_bytes());
            words.iter().for_each(|word| out.bulk(word));
        };
        for schema in &self.schemas {
            write(
                "FT.CREATE",
                &Vec::from_iter(schema.words.iter().map(Vec::as_slice)),
            );
        }
        (self.aliases.iter()).for_each(|(alias, index)| write("FT.ALIASADD", &[alias, index]));
        field
    }

    /// The definitions in a record of a file from shardine or Redis. Most records have none.
    pub fn in_record(record: &Record) -> Result<Option<Self>, FaultKind> {
        match record {
            Record::Aux { name, value } if **name == *INDEXES_FIELD.as_bytes() => {
                Self::from_field(value).map(Some)
            }
            Record::Indexes(indexes) => redisearch::read(indexes).map(Some),
            _ => Ok(None),
        }
    }

    fn from_field(field: &[u8]) -> Result<Self, FaultKind> {
        const MALFORMED: FaultKind = FaultKind::Corrupt("the definitions of indexes are malformed");
        let (mut definitions, mut end) = (Self::default(), 0);
        for record in raw_records(field) {
            match &Vec::from_iter(record.words())[..] {
                [b"FT.CREATE", words @ ..] if !words.is_empty() => definitions.add(words)?,
                &[b"FT.ALIASADD", alias, index] => {
                    definitions.aliases.push((alias.into(), index.into()));
                }
                _ => return Err(MALFORMED),
            }
            end = record.range().end;
        }
        (end == field.len()).then_some(definitions).ok_or(MALFORMED)
    }

    fn add(&mut self, words: &[&[u8]]) -> Result<(), FaultKind> {
        let schema = Schema::parse(words).map_err(|error| {
            let (name, cause) = (quoted(words[0]), error.text().escape_ascii());
            FaultKind::Unsupported(format!("the index {name} ({cause})").into())
        })?;
        self.schemas.push(Arc::new(schema));
        Ok(())
    }

    /// Gives the held shards these indexes. A name that is there twice keeps its first definition.
    pub fn install(&self, db: &mut Db) {
        let Ok(()) = db.change_indexers(|indexes: &mut Indexes, keys| {
            for schema in &self.schemas {
                if let Ok(index) = indexes.create(schema)
                    && !keys.database.is_empty()
                {
                    index.begin_scan();
                }
            }
            indexes.aliases.extend_from_slice(&self.aliases);
            Ok::<(), Infallible>(())
        });
    }
}
