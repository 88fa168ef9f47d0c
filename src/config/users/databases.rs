//! The databases that a selector may use. These rules are Valkey's: `alldbs`, `resetdbs` and `db=1,2`.

use std::collections::BTreeSet;

use super::rule::Fault;
use crate::catalog::{Args, CommandSpec, DatabaseUse};
use crate::store::keyspace::DbIndex;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum DatabaseRights {
    #[default]
    All,
    Only(BTreeSet<i64>),
}

impl DatabaseRights {
    pub const NONE: Self = Self::Only(BTreeSet::new());

    /// Parses what follows `db=`.
    pub fn parse(list: &[u8]) -> Result<Self, Fault> {
        let number = |text: &str| match text.parse::<i64>() {
            Ok(index) if (0..=i32::MAX.into()).contains(&index) => Ok(index),
            Ok(_) => Err(Fault::NoSuchDatabase),
            Err(_) => Err(Fault::Syntax),
        };
        let list = str::from_utf8(list).or(Err(Fault::Syntax))?;
        let numbers = list.split(',').map(number);
        numbers.collect::<Result<_, _>>().map(Self::Only)
    }

    #[inline]
    pub fn allow(&self, db: DbIndex) -> bool {
        match self {
            Self::All => true,
            Self::Only(allowed) => allowed.contains(&(db.index() as i64)),
        }
    }

    /// The position of the argument that names a forbidden database, or 0 if the command uses one without naming it.
    /// An argument that is no database's number is left for the command to refuse.
    pub fn refuse(&self, selected: DbIndex, command: &CommandSpec, args: &Args) -> Option<usize> {
        let is_forbidden = |at| {
            let named = args.int(at).ok().and_then(DbIndex::new);
            named.is_some_and(|db| !self.allow(db))
        };
        let among = |is_named: fn(&Args, usize) -> bool| {
            (1..args.len()).find(|&at| is_named(args, at) && is_forbidden(at))
        };
        let of_selected = || (command.works_on_keys() && !self.allow(selected)).then_some(0);
        match command.databases {
            _ if *self == Self::All => None,
            DatabaseUse::Selected => of_selected(),
            DatabaseUse::SelectedAndNamed(is_named) => of_selected().or_else(|| among(is_named)),
            DatabaseUse::Named(is_named) => among(is_named),
            DatabaseUse::All => Some(0),
        }
    }

    /// There is no rule for all databases, so that Redis can read the rules of every user that it could enforce.
    pub fn rule(&self) -> Option<String> {
        let Self::Only(allowed) = self else {
            return None;
        };
        let numbers: Vec<_> = allowed.iter().map(i64::to_string).collect();
        Some(match numbers.is_empty() {
            true => "resetdbs".into(),
            false => format!("db={}", numbers.join(",")),
        })
    }
}
