//! Finds the values that a path matches, in the order in which Redis gives them.

use smallvec::SmallVec;

use super::{Path, Step};
use crate::commands::extensions::json::tree::{Key, Location, Value};
use crate::resp::Error;

/// A command's paths may visit this many values, and this many more for each byte of the document.
const LEAST_VISITS: usize = 1 << 22;
const VISITS_PER_BYTE: usize = 16;
/// Keeping a match costs as much as this many visits, and as much again for each step of its location. So the budget
/// bounds memory too.
const MATCH_COST: usize = 2;

pub type Matches<T> = SmallVec<[T; 2]>;

/// How much more work a command's paths may do.
pub struct Budget(usize);

/// The budget has run out.
pub(super) struct Spent;

impl From<Spent> for Error {
    fn from(_: Spent) -> Self {
        Self::new("ERR the path takes too many steps for a document of this size")
    }
}

impl Budget {
    pub const UNLIMITED: Self = Self(usize::MAX);

    pub fn for_document(root: Value) -> Self {
        Self(LEAST_VISITS + VISITS_PER_BYTE * root.bytes())
    }

    #[inline]
    pub(super) fn spend(&mut self, work: usize) -> Result<(), Spent> {
        self.0
            .checked_sub(work)
            .map(|left| self.0 = left)
            .ok_or(Spent)
    }
}

/// A step that has been taken, with those before it.
pub(super) struct Trail<'t> {
    name: Option<&'t [u8]>,
    position: usize,
    before: Option<&'t Trail<'t>>,
}

fn location_of(trail: Option<&Trail>) -> Location {
    let steps = std::iter::successors(trail, |it| it.before);
    let key = |it: &Trail| {
        it.name.map_or(Key::Index(it.position), |name| {
            Key::Name(SmallVec::from_slice(name))
        })
    };
    let mut location: Location = steps.map(key).collect();
    location.reverse();
    location
}

type Found<'f, 'a> = &'f mut dyn FnMut(Value<'a>, Option<&Trail>, &mut Budget) -> Result<(), Spent>;

struct Search<'s, 'a> {
    root: Value<'a>,
    budget: &'s mut Budget,
    found: Found<'s, 'a>,
}

/// As in Redis, a negative index that is out of range stands for the first element.
fn resolve(index: i64, array: Value) -> usize {
    match index {
        0.. => index as usize,
        _ => array.len().saturating_sub(index.unsigned_abs() as usize),
    }
}

impl<'a> Search<'_, 'a> {
    fn run(
        &mut self,
        steps: &[Step],
        value: Value<'a>,
        trail: Option<&Trail>,
    ) -> Result<(), Spent> {
        self.budget.spend(1)?;
        let Some((step, rest)) = steps.split_first() else {
            return (self.found)(value, trail, self.budget);
        };
        let is_object = value.is_object();
        let enter = |search: &mut Self, steps: &[Step], name: Option<&[u8]>, position, child| {
            let before = trail;
            search.run(
                steps,
                child,
                Some(&Trail {
                    name,
                    position,
                    before,
                }),
            )
        };
        let enter_member = |search: &mut Self, name: &[u8]| match value.member(name) {
            Some((position, child)) => enter(search, rest, Some(name), position, child),
            None => search.budget.spend(1),
        };
        let children = || {
            let items = value.items().enumerate();
            items.map(move |(position, (name, child))| {
                (is_object.then(|| name.text()), position, child)
            })
        };
        match step {
            Step::Name(name) => enter_member(self, name),
            Step::Names(names) => names.iter().try_for_each(|name| enter_member(self, name)),
            Step::Indexes(_) | Step::Range(..) if !value.is_array() => Ok(()),
            Step::Indexes(indexes) => indexes.iter().try_for_each(|&index| {
                let position = resolve(index, value);
                match value.element(position) {
                    Some(child) => enter(self, rest, None, position, child),
                    None => self.budget.spend(1),
                }
            }),
            &Step::Range(start, end, stride) => {
                let positions = resolve(start, value)..resolve(end, value);
                let mut elements = value.items_from(positions.start).zip(positions.clone());
                elements.try_for_each(|((_, child), position)| {
                    match (position - positions.start) % stride {
                        0 => enter(self, rest, None, position, child),
                        _ => self.budget.spend(1),
                    }
                })
            }
            Step::All => {
                children().try_for_each(|(name, at, child)| enter(self, rest, name, at, child))
            }
            Step::Descend => {
                self.run(rest, value, trail)?;
                // Every step selects items, so it finds nothing in a value that has none.
                children().try_for_each(|(name, at, child)| match child.is_container() {
                    true => enter(self, steps, name, at, child),
                    false => self.budget.spend(1),
                })
            }
            Step::Filter(filter) => children().try_for_each(|(name, at, child)| {
                match filter.holds(child, self.root, self.budget)? {
                    true => enter(self, rest, name, at, child),
                    false => Ok(()),
                }
            }),
        }
    }
}

#[inline]
pub(super) fn values<'a>(
    steps: &[Step],
    mut root: Value<'a>,
    budget: &mut Budget,
) -> Result<Matches<Value<'a>>, Spent> {
    let mut values = Matches::new();
    // The commonest paths are only names, and need no search.
    if steps.iter().all(|step| matches!(step, Step::Name(_))) {
        budget.spend(1 + steps.len())?;
        for step in steps {
            let Step::Name(name) = step else { continue };
            match root.member(name) {
                Some((_, child)) => root = child,
                None => return Ok(values),
            }
        }
        values.push(root);
        return Ok(values);
    }
    let found: Found = &mut |value, _, budget| {
        values.push(value);
        budget.spend(MATCH_COST)
    };
    Search {
        root,
        budget,
        found,
    }
    .run(steps, root, None)?;
    Ok(values)
}

impl Path<'_> {
    #[inline]
    pub fn values<'a>(
        &self,
        root: Value<'a>,
        budget: &mut Budget,
    ) -> Result<Matches<Value<'a>>, Error> {
        Ok(values(&self.0, root, budget)?)
    }

    /// For each match, its location if it passes the test.
    pub fn locations(
        &self,
        root: Value,
        budget: &mut Budget,
        test: impl Fn(Value) -> bool,
    ) -> Result<Matches<Option<Location>>, Error> {
        let mut locations = Matches::new();
        let found: Found = &mut |value, trail, budget| {
            let location = test(value).then(|| location_of(trail));
            let steps = location.as_ref().map_or(0, Location::len);
            locations.push(location);
            budget.spend(MATCH_COST * (4 + steps))
        };
        Search {
            root,
            budget,
            found,
        }
        .run(&self.0, root, None)?;
        Ok(locations)
    }
}
