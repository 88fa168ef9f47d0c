//! Changes the values that a path matches: all of them, or none if any change fails.

use std::cmp::Ordering;

use super::{NO_KEY, no_path_or, other_type};
use crate::catalog::Args;
use crate::commands::extensions::json::Document;
use crate::commands::extensions::json::path::{Budget, Matches, PathText};
use crate::commands::extensions::json::tree::{Key, Location, Node, Value};
use crate::resp::{Encoder, Error, Outcome, Reply};
use crate::store::keyspace::{self, Db, Event};

/// The budget for a path into a document. A command from a log has none, since it has succeeded before.
pub fn budget(is_replaying: bool, root: Value) -> Budget {
    match is_replaying {
        true => Budget::UNLIMITED,
        false => Budget::for_document(root),
    }
}

/// For each match of a path, its location if it passes the test. Returns `None` if the key does not exist.
pub fn locate(
    db: &mut Db,
    key: keyspace::Key,
    path: PathText,
    test: impl Fn(Value) -> bool,
) -> Result<Option<Matches<Option<Location>>>, Error> {
    let is_replaying = db.is_replaying();
    let root = db
        .check::<Document>(key)
        .map_err(other_type)?
        .map(|it| it.0.value());
    let find = |root| {
        path.parse()?
            .locations(root, &mut budget(is_replaying, root), test)
    };
    root.map(find).transpose()
}

/// The order in which Redis makes changes that may move other matches. A value comes before the one that holds it, and
/// a later element before an earlier. Names come in the order of their bytes, but those that are numbers come last, as
/// elements do.
pub fn inner_first(a: &Location, b: &Location) -> Ordering {
    let rank = |key: &Key| match key {
        Key::Index(position) => Some(std::cmp::Reverse(*position)),
        Key::Name(name) => str::from_utf8(name)
            .ok()?
            .parse()
            .ok()
            .map(std::cmp::Reverse),
    };
    let order = |(a, b): (&Key, &Key)| match (rank(a), rank(b), a, b) {
        (None, None, Key::Name(a), Key::Name(b)) => a.cmp(b),
        (a, b, ..) => a.cmp(&b),
    };
    let difference = a.iter().zip(b).map(order).find(|it| it.is_ne());
    difference.unwrap_or(b.len().cmp(&a.len()))
}

/// The locations that do not lie within another, in the order of [`inner_first`].
pub fn outermost(locations: Matches<Option<Location>>) -> Matches<Location> {
    let mut sorted: Matches<Location> = locations.into_iter().flatten().collect();
    if sorted.len() < 2 {
        return sorted;
    }
    sorted.sort_by(inner_first);
    let mut kept = Matches::<Location>::new();
    for location in sorted.into_iter().rev() {
        if !kept
            .last()
            .is_some_and(|outer| location.len() > outer.len() && location.starts_with(outer))
        {
            kept.push(location);
        }
    }
    kept.reverse();
    kept
}

/// A command that changes each match of one type. Its key and path come first.
pub struct Change<'a> {
    pub event: &'static str,
    pub path: PathText<'a>,
    /// Whether the path must match a value of the type.
    pub is_legacy: bool,
    pub is_fit: fn(Value) -> bool,
    /// What the error says if a legacy path matches nothing of the type.
    pub unfit: &'static str,
    /// The bytes that one change may add.
    pub growth: usize,
    /// Whether a change may move other matches.
    pub moves_items: bool,
}

/// The result for each match that was changed.
pub struct Results<R> {
    pub each: Matches<Option<R>>,
    /// The match that was changed last.
    last: usize,
}

impl Change<'_> {
    /// `change` gets a value and its depth, and must change nothing if it fails. `has_changed` tells from its result
    /// whether it did anything.
    pub fn apply<R>(
        &self,
        db: &mut Db,
        args: &Args,
        mut change: impl FnMut(&mut Node, usize) -> Result<R, Error>,
        has_changed: impl Fn(&R) -> bool,
    ) -> Result<Results<R>, Error> {
        let key = args.key(1);
        let locations = locate(db, key, self.path, self.is_fit)?.ok_or(NO_KEY)?;
        let fit = locations.iter().enumerate();
        let mut order: Matches<_> = fit
            .filter_map(|(at, it)| Some((at, it.as_ref()?)))
            .collect();
        if self.moves_items {
            order.sort_by(|a, b| inner_first(a.1, b.1));
        }
        let mut each: Matches<Option<R>> = locations.iter().map(|_| None).collect();
        let Some(&(last, _)) = order.last() else {
            return match self.is_legacy {
                true => Err(no_path_or(self.unfit)),
                false => Ok(Results { each, last: 0 }),
            };
        };
        db.has_room_in(key, order.len().saturating_mul(self.growth))?;
        db.edit::<Document>(key, Event::module(self.event))?
            .attempt(|Document(root)| {
                let backup = (order.len() > 1).then(|| root.clone());
                for &(at, location) in &order {
                    let result = root.edit(location, |node| {
                        (self.is_fit)(node.value()).then(|| change(node, location.len()))
                    });
                    match result.flatten().transpose() {
                        Ok(result) => each[at] = result,
                        Err(error) => {
                            backup.into_iter().for_each(|backup| *root = backup);
                            return Err(error);
                        }
                    }
                }
                Ok(each.iter().flatten().any(has_changed))
            })?;
        Ok(Results { each, last })
    }
}

impl<R> Results<R> {
    /// Writes the last result for a legacy path, and otherwise all of them.
    pub fn write(
        &self,
        out: &mut Encoder,
        is_legacy: bool,
        write: impl Fn(&mut Encoder, &R) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let shown = match is_legacy {
            true => &self.each[self.last..=self.last],
            false => {
                out.array(self.each.len());
                &self.each[..]
            }
        };
        shown.iter().try_for_each(|result| match result {
            Some(result) => write(out, result),
            None => {
                out.null();
                Ok(())
            }
        })
    }
}

impl Results<usize> {
    pub fn reply(&self, reply: Reply, path: PathText) -> Outcome {
        let mut out = reply.encoder();
        self.write(&mut out, path.is_legacy(), |out, &count| {
            out.count(count);
            Ok(())
        })?;
        out.done()
    }
}
