//! What CLIENT TRACKING has chosen for a connection. It is turned on and off only while all shards
//! are held, so a step on any shard sees the state of its own position.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64};

use super::{Client, ClientId};
use crate::primitives::sync::{Mutex, MutexGuard, lock};
use crate::store::keyspace::{Prefix, Tracker};

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct TrackingOptions: u8 {
        const ON = 1;
        const BCAST = 1 << 1;
        const OPTIN = 1 << 2;
        const OPTOUT = 1 << 3;
        const NOLOOP = 1 << 4;
        /// CLIENT CACHING has made an exception of the next command.
        const EXCEPTION = 1 << 5;
        /// That command has been read. It may yet block, so the exception lasts until the one after.
        const SPENT = 1 << 6;
    }
}

#[derive(Default)]
pub struct Tracking {
    options: AtomicU8,
    /// The id of the client that gets its invalidations, or 0.
    redirect: AtomicU64,
    is_redirect_broken: AtomicBool,
    /// Whether this client has ever been named in another client's REDIRECT.
    is_target: AtomicBool,
    prefixes: Mutex<BTreeSet<Prefix>>,
}

impl Tracking {
    #[inline]
    pub fn options(&self) -> TrackingOptions {
        TrackingOptions::from_bits_retain(self.options.load(Relaxed))
    }

    #[inline]
    pub fn is_on(&self) -> bool {
        self.options().contains(TrackingOptions::ON)
    }

    /// Whether any shard may send it an invalidation.
    pub fn may_receive(&self) -> bool {
        self.is_on() || self.is_target.load(Relaxed)
    }

    pub fn set(&self, options: TrackingOptions, redirect: Option<&Client>) {
        self.options.store(options.bits(), Relaxed);
        self.redirect
            .store(redirect.map_or(0, |target| target.id.0), Relaxed);
        self.is_redirect_broken.store(false, Relaxed);
        if let Some(target) = redirect {
            target.tracking.is_target.store(true, Relaxed);
        }
    }

    pub fn redirect(&self) -> Option<ClientId> {
        Some(ClientId(self.redirect.load(Relaxed))).filter(|id| id.0 != 0)
    }

    /// The redirect as CLIENT GETREDIR shows it: -1 without tracking, and 0 without a redirect.
    pub fn shown_redirect(&self) -> i64 {
        match self.is_on() {
            true => self.redirect.load(Relaxed) as i64,
            false => -1,
        }
    }

    pub fn is_redirect_broken(&self) -> bool {
        self.is_redirect_broken.load(Relaxed)
    }

    pub fn break_redirect(&self) {
        self.is_redirect_broken.store(true, Relaxed);
    }

    pub fn prefixes(&self) -> MutexGuard<'_, BTreeSet<Prefix>> {
        lock(&self.prefixes)
    }

    #[inline]
    pub fn has_exception(&self) -> bool {
        self.options().contains(TrackingOptions::EXCEPTION)
    }

    pub fn make_exception(&self) {
        self.add(TrackingOptions::EXCEPTION);
    }

    /// Called after a command that CLIENT CACHING applies to, so that it applies to no later one.
    #[inline]
    pub fn spend_exception(&self) {
        self.add(TrackingOptions::SPENT);
    }

    /// Called before each command.
    #[inline]
    pub fn drop_spent_exception(&self) {
        let options = self.options();
        if options.contains(TrackingOptions::SPENT) {
            let rest = options - TrackingOptions::SPENT - TrackingOptions::EXCEPTION;
            self.options.store(rest.bits(), Relaxed);
        }
    }

    #[inline]
    fn add(&self, option: TrackingOptions) {
        self.options
            .store((self.options() | option).bits(), Relaxed);
    }
}

impl Client {
    /// The client as the shards know it during one command, if it tracks.
    #[inline]
    pub fn as_tracker(&self, is_exception: bool) -> Option<Tracker> {
        let options = self.tracking.options();
        let has = |option| options.contains(option);
        has(TrackingOptions::ON).then(|| Tracker {
            id: self.id.0,
            caches: match is_exception {
                true => has(TrackingOptions::OPTIN),
                false => !has(TrackingOptions::OPTIN) && !has(TrackingOptions::BCAST),
            },
            ignores_own_writes: has(TrackingOptions::NOLOOP),
        })
    }
}
