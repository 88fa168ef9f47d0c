//! Leases on missing or ageing keys, and marks that say that the data behind the cache has no such key, or could not
//! be read. A claim is any of these.
//!
//! A fill is accepted only while its lease is listed here, so forgetting a claim is always safe: it
//! costs a second load, and never lets an old value in.

mod claims;
mod revocations;

use self::claims::Claim;
pub use self::claims::{LeaseHold, Leases, Token};
use self::revocations::hash_in;
use super::entry::Entry;
use super::exec::ExecContext;
use super::invalidation::Selection;
use super::key::{DbIndex, Key};
use super::observers::hash;
use super::{Db, Keyspace};
use crate::primitives::time::{Deadline, Millis};
use crate::resp::Error;

/// The most memory that the claims of all shards may take.
const MAX_BYTES: usize = 64 << 20;
/// Claims take at most one part in this many of `maxmemory`, so that they cannot crowd out the keys.
const PARTS_OF_MAXMEMORY: usize = 8;
const MAX_KEY_LEN: usize = 64 << 10;
const LEAST_BYTES_PER_SHARD: usize = 2 * MAX_KEY_LEN;
const LAPSES_PER_SLICE: usize = 512;
/// An invalidation looks at up to this many claims at once.
const FEW_CLAIMS: usize = 128;

impl Keyspace {
    /// Cancels the claim on a key that a command has written.
    #[inline(never)]
    pub(super) fn void_claim(&mut self, db: DbIndex, key: Key, exec: &mut ExecContext) {
        let ended = self.end_claim(hash(key), |claim| claim.is_on(db, key), exec);
        self.count_voided(ended);
    }

    /// Cancels every claim in a database that has changed as a whole, or in all databases.
    pub(super) fn void_claims(&mut self, only: Option<DbIndex>, exec: &mut ExecContext) {
        let claims = self.leases.claims.iter();
        let claims = claims.filter(|claim| only.is_none_or(|db| claim.db == db));
        self.void_listed(claims.map(|it| (it.hash(), it.token)).collect(), exec);
    }

    /// Voids the claims that an invalidation concerns. If there are many claims, only those with waiters end now.
    pub(super) fn revoke_claims(
        &mut self,
        db: DbIndex,
        selection: &Selection,
        exec: &mut ExecContext,
    ) {
        if self.leases.is_empty() {
            return;
        }
        let last = Token(self.leases.last_token);
        (self.leases.revocations.get_or_insert_default()).note(db, selection, last, &self.router);
        self.databases.is_unpublished = true;
        let mut claims: Vec<&Claim> = match self.leases.claims.len() <= FEW_CLAIMS {
            true => self.leases.claims.iter().collect(),
            false => (self.observers.awaited_in(db))
                .filter_map(|key| self.leases.find(db, key))
                .collect(),
        };
        claims.retain(|claim| self.leases.is_revoked(claim, &[], &self.router));
        let voided = claims.iter().map(|it| (it.hash(), it.token)).collect();
        self.void_listed(voided, exec);
    }

    fn void_listed(&mut self, claims: Vec<(u64, Token)>, exec: &mut ExecContext) {
        for (hash, token) in claims {
            let ended = self.end_claim(hash, |claim| claim.token == token, exec);
            self.count_voided(ended);
        }
    }

    /// Ends a key's claim if an invalidation has voided it, or would have if the claim had these tags too. Says
    /// whether it did.
    fn end_if_revoked(
        &mut self,
        (db, key): (DbIndex, Key),
        tags: &[u64],
        exec: &mut ExecContext,
    ) -> bool {
        let is_revoked = |claim| self.leases.is_revoked(claim, tags, &self.router);
        let is_revoked =
            self.leases.revocations.is_some() && self.leases.find(db, key).is_some_and(is_revoked);
        if is_revoked {
            self.void_claim(db, key, exec);
        }
        is_revoked
    }

    /// Ends a slice of the claims whose time has run out.
    pub(super) fn lapse_claims(&mut self, exec: &mut ExecContext) {
        if self.leases.due > exec.now {
            return;
        }
        self.leases.due = Millis::MAX;
        self.databases.is_unpublished = true;
        for hold in LeaseHold::ALL.into_iter().rev() {
            let mut allowance = LAPSES_PER_SLICE;
            while let Some(((until, token), hash)) = self.leases.first(hold) {
                if allowance == 0 || !until.has_passed(exec.now) {
                    self.leases.due = self.leases.due.min(until.0 + 1);
                    break;
                }
                self.end_claim(hash, |claim| claim.token == token, exec);
                allowance -= 1;
            }
        }
    }

    /// Adds a claim within the memory limit of all shards' claims. To stay within it, marks are dropped before
    /// leases, and those that expire soonest first.
    fn add_claim(&mut self, claim: Claim, total_limit: usize, exec: &mut ExecContext) {
        let limit = (total_limit / self.router.shards()).max(LEAST_BYTES_PER_SHARD);
        for hold in LeaseHold::ALL {
            while self.leases.bytes + claim.bytes() > limit
                && let Some(((_, token), hash)) = self.leases.first(hold)
            {
                let ended = self.end_claim(hash, |claim| claim.token == token, exec);
                self.count_voided(ended);
            }
        }
        self.leases.insert(claim);
        self.note_claims();
    }

    /// Removes a claim. The key's waiters run again after the command, so the first of them gets the next
    /// lease.
    fn end_claim(
        &mut self,
        hash: u64,
        is_it: impl Fn(&Claim) -> bool,
        exec: &mut ExecContext,
    ) -> Option<Claim> {
        let claim = self.leases.remove(hash, is_it)?;
        if self.leases.is_empty() {
            self.leases.revocations = None;
        }
        self.observers.wake(claim.db, claim.key.borrow(), exec);
        self.note_claims();
        Some(claim)
    }

    fn count_voided(&self, ended: Option<Claim>) {
        let was_lease = ended.is_some_and(|claim| claim.hold == LeaseHold::Lease);
        self.stats.leases.voided.add(was_lease.into());
    }

    fn note_claims(&mut self) {
        self.databases.is_unpublished = true;
        let [marks, backoffs, leases] = &self.leases.queues;
        self.stats.leases.backoffs.set(backoffs.len() as u64);
        self.stats.leases.marks.set(marks.len() as u64);
        self.stats.leases.active.set(leases.len() as u64);
    }
}

impl Db<'_> {
    /// The key's deadline. This counts no hit or miss, and no use of the key.
    pub fn deadline_of(&mut self, key: Key) -> Option<Deadline> {
        let db = self.index();
        let (keyspace, exec) = self.shard_and_exec(key);
        let handle = keyspace.find(db, key, exec)?;
        keyspace.database(db).entries.get(handle).deadline()
    }

    /// What keeps the caller from having a lease on a key, if anything.
    pub fn hold_on(&mut self, key: Key) -> Option<LeaseHold> {
        let db = self.index();
        let (keyspace, exec) = self.shard_and_exec(key);
        if !keyspace.end_if_revoked((db, key), &[], exec) {
            let claim = keyspace.leases.find(db, key)?;
            if !claim.until.has_passed(exec.now) {
                return Some(claim.hold);
            }
            keyspace.end_claim(hash(key), |claim| claim.is_on(db, key), exec);
        }
        // Whoever has been waiting is about to get the next lease.
        let waiter = keyspace.observers.next_waiter(db, key, None, None);
        waiter.map(|_| LeaseHold::Lease)
    }

    /// Grants a lease. [`Self::hold_on`] must just have found nothing on the key.
    pub fn grant_lease(&mut self, key: Key, until: Deadline) -> Result<Token, Error> {
        if key.name.len() > MAX_KEY_LEN {
            return Err(Error::new("ERR a key of over 64 KB cannot be leased"));
        }
        // The value that is being reloaded may have tags, whatever the fill will say.
        let found = self
            .shard(key.address.shard())
            .database(self.index())
            .find_entry(key);
        let entry = found
            .map(|(_, entry)| entry)
            .filter(|it| !it.is_invalidated());
        let tags = self.tag_hashes(key, entry.into_iter().flat_map(Entry::tags));
        let token = self.claim(key, LeaseHold::Lease, until, tags);
        let stats = self.shard(key.address.shard()).stats();
        stats.leases.granted.add(1);
        Ok(token)
    }

    /// Ends a lease, and says whether it was still valid. It is not if any of the tags that its result is to have
    /// has been invalidated since it was granted.
    pub fn redeem_lease<'t>(
        &mut self,
        key: Key,
        token: Token,
        tags: impl Iterator<Item = &'t [u8]>,
    ) -> bool {
        let (db, tags) = (self.index(), self.tag_hashes(key, tags));
        let (keyspace, exec) = self.shard_and_exec(key);
        let is_held = (keyspace.leases.find(db, key)).is_some_and(|it| it.is_lease(db, key, token));
        if !is_held || keyspace.end_if_revoked((db, key), &tags, exec) {
            return false;
        }
        let ended = keyspace.end_claim(hash(key), |it| it.is_lease(db, key, token), exec);
        ended.is_some_and(|claim| !claim.until.has_passed(exec.now))
    }

    pub fn release_lease(&mut self, key: Key, token: Token) {
        self.redeem_lease(key, token, std::iter::empty());
    }

    /// Gives a lease a new end, and says whether it was still valid. The key's waiters go on waiting.
    pub fn extend_lease(&mut self, key: Key, token: Token, until: Deadline) -> bool {
        let db = self.index();
        let (keyspace, exec) = self.shard_and_exec(key);
        keyspace.end_if_revoked((db, key), &[], exec);
        let is_it = |it: &Claim| it.is_lease(db, key, token) && !it.until.has_passed(exec.now);
        let claim = keyspace.leases.remove(hash(key), is_it);
        (claim.map(|claim| keyspace.leases.insert(Claim { until, ..claim }))).is_some()
    }

    /// Keeps callers from getting a lease on a key for a while. Its lease must just have been redeemed.
    pub fn mark<'t>(
        &mut self,
        key: Key,
        (mark, until): (LeaseHold, Deadline),
        tags: impl Iterator<Item = &'t [u8]>,
    ) {
        let tags = self.tag_hashes(key, tags);
        self.claim(key, mark, until, tags);
    }

    /// Cancels the claim on a missing key that a command would have deleted, and drops its stale value.
    #[inline]
    pub fn invalidate(&mut self, key: Key) {
        let db = self.index();
        let (keyspace, exec) = self.shard_and_exec(key);
        if !keyspace.leases.is_empty() {
            keyspace.void_claim(db, key, exec);
        }
        if keyspace.database(db).entries.has_tags() {
            keyspace.find_for(true, db, key, exec);
        }
    }

    /// Cancels every claim and drops every stale value when a primary becomes a replica. Its new primary does not
    /// pass on a DEL of a missing key, so none of them could be trusted afterwards.
    pub fn void_all_claims(&mut self) {
        for place in 0..self.shards().len() {
            let shard = self.shards()[place].id();
            let (keyspace, exec) = self.held(shard);
            keyspace.void_claims(None, exec);
            keyspace.drop_stale_values(exec);
        }
    }

    fn tag_hashes<'t>(&self, key: Key, tags: impl Iterator<Item = &'t [u8]>) -> Box<[u64]> {
        let router = &self.shard(key.address.shard()).router;
        tags.map(|tag| hash_in(self.index(), tag, router)).collect()
    }

    fn claim(&mut self, key: Key, hold: LeaseHold, until: Deadline, tags: Box<[u64]>) -> Token {
        let limit = match self.settings().eviction.maxmemory {
            0 => MAX_BYTES,
            maxmemory => MAX_BYTES.min(maxmemory / PARTS_OF_MAXMEMORY),
        };
        let db = self.index();
        let (keyspace, exec) = self.shard_and_exec(key);
        keyspace.leases.last_token += 1;
        let token = Token(keyspace.leases.last_token);
        let claim = Claim {
            db,
            key: key.into(),
            hold,
            until,
            token,
            tags,
        };
        keyspace.add_claim(claim, limit, exec);
        token
    }
}
