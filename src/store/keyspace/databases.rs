//! A shard's numbered databases. Those beyond the default number are made when they are first changed, so a large
//! `databases` costs nothing.

use std::collections::BTreeMap;

use super::database::Database;
use super::key::DbIndex;
use super::publish::DatabaseSizes;
use crate::primitives::DEFAULT_DATABASES;

/// A database, with what the shard knows about its number. SWAPDB and flushes replace only the database.
#[derive(Default)]
#[repr(C)]
pub(super) struct Numbered {
    /// Whether the database may have changed since `published` was measured.
    pub is_unpublished: bool,
    pub published: DatabaseSizes,
    /// The next bucket that eviction samples.
    pub hand: usize,
    pub database: Database,
}

#[derive(Default)]
pub(super) struct Databases {
    first: [Numbered; DEFAULT_DATABASES],
    further: BTreeMap<DbIndex, Box<Numbered>>,
    /// What a read sees of a further database that has not been made.
    empty: Database,
    /// Whether anything that the shard publishes may have changed.
    pub is_unpublished: bool,
}

impl Databases {
    #[inline(always)]
    pub fn get(&self, db: DbIndex) -> &Database {
        match self.first.get(db.index()) {
            Some(numbered) => &numbered.database,
            None => self.get_further(db),
        }
    }

    #[cold]
    #[inline(never)]
    fn get_further(&self, db: DbIndex) -> &Database {
        let found = self.further.get(&db);
        found.map_or(&self.empty, |numbered| &numbered.database)
    }

    /// The database, for a change that must be published.
    #[inline(always)]
    pub fn change(&mut self, db: DbIndex) -> &mut Database {
        self.is_unpublished = true;
        let numbered = self.numbered(db);
        numbered.is_unpublished = true;
        &mut numbered.database
    }

    /// The database, for a change that leaves its sizes and deadlines as they are.
    #[inline(always)]
    pub fn touch(&mut self, db: DbIndex) -> &mut Database {
        &mut self.numbered(db).database
    }

    #[inline(always)]
    fn numbered(&mut self, db: DbIndex) -> &mut Numbered {
        #[cold]
        #[inline(never)]
        fn make(further: &mut BTreeMap<DbIndex, Box<Numbered>>, db: DbIndex) -> &mut Numbered {
            further.entry(db).or_default()
        }
        match self.first.get_mut(db.index()) {
            Some(numbered) => numbered,
            None => make(&mut self.further, db),
        }
    }

    /// Every database that may have keys, in order.
    pub fn iter(&self) -> impl Iterator<Item = (DbIndex, &Numbered)> {
        let further = self.further.iter().map(|(&db, numbered)| (db, &**numbered));
        (0..).map(DbIndex).zip(&self.first).chain(further)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (DbIndex, &mut Numbered)> {
        let further = (self.further.iter_mut()).map(|(&db, numbered)| (db, &mut **numbered));
        (0..).map(DbIndex).zip(&mut self.first).chain(further)
    }

    pub fn values(&self) -> impl Iterator<Item = &Database> {
        self.iter().map(|(_, numbered)| &numbered.database)
    }

    /// As [`Self::touch`], for each database.
    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut Database> {
        self.iter_mut().map(|(_, numbered)| &mut numbered.database)
    }

    /// The numbers of the databases that pass a test, in order.
    pub fn indexes_where(&self, test: impl Fn(&Database) -> bool) -> Vec<DbIndex> {
        let passing = self.iter().filter(|(_, numbered)| test(&numbered.database));
        passing.map(|(db, _)| db).collect()
    }

    /// The memory of the further databases themselves, without their keys.
    pub fn bytes(&self) -> usize {
        self.further.len() * size_of::<Numbered>()
    }
}
