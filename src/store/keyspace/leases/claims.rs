//! One shard's table of claims, with queues by their end times.

use std::collections::BTreeMap;

use hashbrown::HashTable;

use super::revocations::Revocations;
use crate::primitives::time::{Deadline, Millis};
use crate::store::keyspace::key::{DbIndex, Key, OwnedKey, Router};
use crate::store::keyspace::observers::hash;

/// A claim's place in the table and in its queue, each about two thirds full.
const CLAIM_BYTES: usize = (size_of::<Claim>() + size_of::<(Rank, u64)>()) * 3 / 2;

/// Names one lease. Each shard counts on from a number that is random for each process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Token(pub u64);

/// The kinds of claim, in the order in which they are dropped when claims reach their memory limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LeaseHold {
    Absent,
    /// A load has failed, and no other is to be tried yet.
    Backoff,
    Lease,
}

impl LeaseHold {
    pub const ALL: [Self; 3] = [Self::Absent, Self::Backoff, Self::Lease];
}

pub struct Claim {
    pub db: DbIndex,
    pub key: OwnedKey,
    pub hold: LeaseHold,
    pub until: Deadline,
    pub token: Token,
    /// The hashes of the tags whose invalidation voids the claim.
    pub tags: Box<[u64]>,
}

/// A claim's place in the order of expiry.
pub type Rank = (Deadline, Token);

impl Claim {
    pub fn hash(&self) -> u64 {
        hash(self.key.borrow())
    }

    pub fn is_on(&self, db: DbIndex, key: Key) -> bool {
        self.db == db && self.key.is(key)
    }

    pub fn is_lease(&self, db: DbIndex, key: Key, token: Token) -> bool {
        (self.token, self.hold) == (token, LeaseHold::Lease) && self.is_on(db, key)
    }

    pub fn bytes(&self) -> usize {
        CLAIM_BYTES + self.key.heap_bytes() + size_of_val(&*self.tags)
    }
}

/// One shard's claims, at most one on a key.
pub struct Leases {
    pub claims: HashTable<Claim>,
    /// The hashes of the claims of each [`LeaseHold`].
    pub queues: [BTreeMap<Rank, u64>; LeaseHold::ALL.len()],
    pub bytes: usize,
    pub last_token: u64,
    pub revocations: Option<Box<Revocations>>,
    /// No claim expires before this time. A fill does not move it later, which saves the shard's worker a
    /// wake-up for every miss.
    pub due: Millis,
}

impl Leases {
    pub fn new(seed: u64) -> Self {
        Self {
            claims: HashTable::new(),
            queues: Default::default(),
            bytes: 0,
            // Leaves room to count, for clients that read a token as a signed integer.
            last_token: seed >> 2,
            revocations: None,
            due: Millis::MAX,
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.claims.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.bytes + self.revocations.as_ref().map_or(0, |it| it.bytes())
    }

    pub fn due(&self) -> Millis {
        self.due
    }

    pub fn find(&self, db: DbIndex, key: Key) -> Option<&Claim> {
        self.claims.find(hash(key), |claim| claim.is_on(db, key))
    }

    /// Whether an invalidation has voided a claim, or would have if the claim had these tags too.
    pub fn is_revoked(&self, claim: &Claim, more_tags: &[u64], router: &Router) -> bool {
        self.revocations.as_ref().is_some_and(|it| {
            let mut tags = claim.tags.iter().chain(more_tags);
            tags.any(|&tag| it.void_by_tag(tag, claim.token))
                || it.void_by_prefix(claim.db, claim.key.borrow().name, claim.token, router)
        })
    }

    pub fn first(&self, hold: LeaseHold) -> Option<(Rank, u64)> {
        let (&rank, &hash) = self.queues[hold as usize].first_key_value()?;
        Some((rank, hash))
    }

    pub fn insert(&mut self, claim: Claim) {
        self.bytes += claim.bytes();
        self.due = self.due.min(claim.until.0 + 1);
        self.queues[claim.hold as usize].insert((claim.until, claim.token), claim.hash());
        self.claims.insert_unique(claim.hash(), claim, Claim::hash);
    }

    pub fn remove(&mut self, hash: u64, is_it: impl Fn(&Claim) -> bool) -> Option<Claim> {
        let (claim, _) = self.claims.find_entry(hash, is_it).ok()?.remove();
        self.queues[claim.hold as usize].remove(&(claim.until, claim.token));
        self.bytes -= claim.bytes();
        if self.claims.capacity() > (8 * self.claims.len()).max(256) {
            self.claims.shrink_to(2 * self.claims.len(), Claim::hash);
        }
        Some(claim)
    }
}
