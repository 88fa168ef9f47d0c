//! JSON documents, with the commands and files of the RedisJSON module.

mod cbor;
mod commands;
mod parse;
mod path;
mod precision;
mod print;
#[cfg(feature = "samples")]
mod sample;
mod tree;

use std::sync::Arc;

use self::path::{Budget, Matches, PathText};
pub use self::print::compact;
use self::tree::Node;
pub use self::tree::{Content, Value};
use super::{Extension, Module};
use crate::resp::Error;
use crate::store::types::added::{Added, AddedType, AddedValue, Corrupt, FieldReader, FieldWriter};

pub const EXTENSION: Extension = Extension {
    group: "json",
    category: "json",
    tables: commands::TABLES,
    types: &[&TYPE],
    module: Some(Module {
        name: "ReJSON",
        version: 80800,
    }),
};

/// Version 3 is text, and is written because Valkey's module loads it too.
const TEXT: u16 = 3;
const CBOR: u16 = 4;

const TYPE: AddedType = AddedType {
    name: "ReJSON-RL",
    plural: "JSON documents",
    rdb_name: b"ReJSON-RL",
    rdb_versions: TEXT..=CBOR,
    load,
    replica_module: Some("json"),
    is_spared: false,
    read_flat: Some(|mut flat| Added::new(Document(Node::read_flat(&mut flat)))),
    #[cfg(feature = "samples")]
    sample: Some(sample::SAMPLE),
};

#[derive(Clone)]
pub struct Document(Node);

impl Default for Document {
    fn default() -> Self {
        Self(Node::null())
    }
}

impl Document {
    /// What a path matches, for a search index. A path that fails matches nothing.
    pub fn select(&self, path: &[u8]) -> Matches<Value<'_>> {
        let root = self.0.value();
        let path = PathText(path).parse();
        (path.and_then(|it| it.values(root, &mut Budget::for_document(root)))).unwrap_or_default()
    }
}

pub fn check_path(path: &[u8]) -> Result<(), Error> {
    PathText(path).parse().map(drop)
}

fn load(input: &mut dyn FieldReader, version: u16) -> Result<Added, Corrupt> {
    const DAMAGED: Corrupt = Corrupt("a JSON document is not valid");
    let text = match (version, input.string()?) {
        (CBOR, bytes) => cbor::to_text(&bytes).ok_or(DAMAGED)?.into(),
        (_, text) => text,
    };
    let parsed = parse::parse(&text, None).or(Err(DAMAGED))?;
    Ok(Added::new(Document(parsed.node)))
}

impl AddedValue for Document {
    fn added_type(&self) -> &'static AddedType {
        &TYPE
    }

    fn heap_bytes(&self) -> usize {
        size_of::<Self>() + self.0.heap_bytes()
    }

    fn rdb_version(&self) -> u16 {
        TEXT
    }

    fn save(&self, out: &mut dyn FieldWriter) {
        let mut text = Vec::with_capacity(2 * self.0.heap_bytes());
        print::compact(self.0.value(), &mut text);
        out.string(&text);
    }

    fn write_flat(&self, out: &mut Vec<u8>) {
        self.0.write_flat(out);
    }

    fn shed(&mut self, chunks: usize) -> bool {
        match &mut self.0 {
            Node::Branch(branch) => Arc::get_mut(branch).is_none_or(|it| it.shed(chunks)),
            _ => true,
        }
    }
}
