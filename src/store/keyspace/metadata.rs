//! What a key may have besides its value and its deadline: tags, a grace period in which it is served as stale, and
//! a blessing that keeps it from eviction.

use super::{Db, Entry, Key};
use crate::primitives::time::Millis;
use crate::resp::Error;

pub const MAX_TAGS: usize = 128;
const MAX_TAG_LEN: usize = 1024;
/// The longest grace period, chosen so that its end fits in a signed integer.
pub const MAX_GRACE: Millis = 1 << 60;

pub const TOO_MANY_TAGS: Error = Error::new("ERR a key may have at most 128 tags");

/// A copy of a key's metadata, on its way to another key, a file or another server.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Metadata {
    pub tags: Vec<Vec<u8>>,
    pub grace: Option<Millis>,
    /// Unlike the rest, this stays when the key is overwritten.
    pub is_blessed: bool,
}

impl Metadata {
    pub const BLESSED: Self = Self {
        tags: Vec::new(),
        grace: None,
        is_blessed: true,
    };

    pub fn is_empty(&self) -> bool {
        !self.has_tags_or_grace() && !self.is_blessed
    }

    pub fn has_tags_or_grace(&self) -> bool {
        !self.tags.is_empty() || self.grace.is_some()
    }

    pub fn tags(&self) -> impl Iterator<Item = &[u8]> + Clone {
        self.tags.iter().map(Vec::as_slice)
    }
}

/// Checks the tags that one command gives a key.
pub fn check_tags<'a>(tags: impl Iterator<Item = &'a [u8]>) -> Result<(), Error> {
    tags.enumerate().try_for_each(|(at, tag)| match at {
        MAX_TAGS.. => Err(TOO_MANY_TAGS),
        _ if (1..=MAX_TAG_LEN).contains(&tag.len()) => Ok(()),
        _ => Err(Error::new("ERR a tag must have 1 to 1024 bytes")),
    })
}

impl Db<'_> {
    /// A key's metadata, which is empty if the key is missing. This counts no hit or miss, and no use of the key.
    #[inline]
    pub fn metadata(&mut self, key: Key) -> Metadata {
        let db = self.index();
        let (keyspace, exec) = self.shard_and_exec(key);
        let entries = &keyspace.database(db).entries;
        let may_have = entries.has_tags() || entries.blessed().is_some();
        let handle = may_have.then(|| keyspace.find(db, key, exec)).flatten();
        let entry = handle.map(|handle| keyspace.database(db).entries.get(handle));
        entry.map(Entry::metadata).unwrap_or_default()
    }

    /// Gives metadata to a key that has just been loaded, if it is there. Its value stays compressed, and it does not
    /// count as used.
    pub fn load_metadata(&mut self, key: Key, metadata: &Metadata) {
        let db = self.index();
        let database = self.shard_and_exec(key).0.databases.change(db);
        if let Some(handle) = database.find(key) {
            if metadata.has_tags_or_grace() {
                database.entries.drop_metadata(handle);
            }
            database.entries.put_metadata(handle, metadata);
        }
    }
}
