//! The model's tags, and invalidation, which deletes its keys at once.

use std::collections::BTreeSet;

use support::Value;

use super::{Database, count};

impl Database {
    pub fn tags_of(&self, key: &str) -> BTreeSet<String> {
        self.tags.get(key).cloned().unwrap_or_default()
    }

    fn keys(&self) -> impl Iterator<Item = &String> {
        (self.items.keys().chain(self.lists.keys())).chain(self.hashes.keys())
    }

    /// Call this after anything that may have deleted a key.
    pub(super) fn drop_unused_tags(&mut self) {
        self.tags.retain(|key, _| {
            self.items.contains_key(key)
                || self.lists.contains_key(key)
                || self.hashes.contains_key(key)
        });
    }

    pub(super) fn apply_to_tags(&mut self, words: &[&str]) -> Value {
        match *words {
            ["CACHE.TAGS", key] => Value::bulks(&Vec::from_iter(self.tags_of(key))),
            ["CACHE.TAG" | "CACHE.STALE", key, ..] if !self.keys().any(|it| it == key) => count(0),
            ["CACHE.TAG", key, ref tags @ ..] => {
                let own = self.tags.entry(key.to_owned()).or_default();
                let added = tags.iter().filter(|&&tag| own.insert(tag.into())).count();
                self.changed.extend((added > 0).then(|| key.to_owned()));
                count(added)
            }
            // No command of the model may ever see a stale value.
            ["CACHE.STALE", key, _] => {
                self.changed.push(key.to_owned());
                count(1)
            }
            ["CACHE.INVALIDATE", form, ref names @ ..] => {
                let is_named = |key: &&String| match form {
                    "PREFIX" => key.starts_with(names[0]),
                    _ => names.iter().any(|&tag| self.tags_of(key).contains(tag)),
                };
                for key in Vec::from_iter(self.keys().filter(is_named).cloned()) {
                    self.evict(&key);
                    self.expired += 1;
                }
                Value::ok()
            }
            _ => panic!("the model does not know {words:?}"),
        }
    }
}
