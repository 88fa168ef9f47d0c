//! Keeping within `maxmemory` and the groups' budgets while steps run, when the held shards' real use is known.

use super::{Budgets, Eviction, Headroom, Limit};
use crate::resp::Error;
use crate::stats::Group;
use crate::store::keyspace::{
    Any, Db, Edit, Event, ExpiryMode, Key, Keyspace, Object, ShardId, StrLen, Unfinished,
};

/// Growth up to this size is left to the poster's estimate.
const UNCHECKED_BYTES: usize = 16 * 1024;
/// About 100 µs of eviction.
const KEYS_PER_SLICE: usize = 512;

/// How much eviction the poster asks of a shard.
#[derive(Clone, Copy)]
pub enum Quota {
    /// Evict up to `bytes`, as far as that is needed for `coming` bytes to fit.
    Ahead { bytes: usize, coming: usize },
    /// Evict one slice of what is over the limit.
    Slice { bytes: usize },
    /// Only publish how cold the next victims are.
    Sample,
}

impl Db<'_> {
    /// Fails if `bytes` cannot fit even after eviction. A command calls this before it takes much more memory
    /// than its arguments do.
    #[inline]
    pub fn has_room_for(&mut self, bytes: usize) -> Result<(), Error> {
        if bytes > UNCHECKED_BYTES
            && !self.is_replaying()
            && let Some((mut headroom, stats)) = self.headroom().zip(self.stats)
        {
            if (headroom.most.max(0) as usize..headroom.limit as usize).contains(&bytes) {
                self.compress_until_room_for(bytes);
                headroom = self.headroom().unwrap_or(headroom);
            }
            if i64::try_from(bytes).map_or(true, |bytes| bytes > headroom.most) {
                return Err(self.settings().eviction.refusal(stats));
            }
            self.exec().has_overshot |= bytes as i64 > headroom.free;
        }
        Ok(())
    }

    /// As [`Self::has_room_for`], for bytes that will be stored under a key, and so count towards its group.
    #[inline]
    pub fn has_room_in(&mut self, key: Key, bytes: usize) -> Result<(), Error> {
        if bytes > UNCHECKED_BYTES {
            self.check_group(key.name, bytes)?;
        }
        self.has_room_for(bytes)
    }

    #[inline]
    pub fn has_budgets(&self) -> bool {
        (self.stats).is_some_and(|stats| stats.groups.budgeted().is_some())
    }

    /// Refuses if the key's group has no room for `bytes`, and eviction cannot help.
    #[inline]
    pub fn check_group(&mut self, key: &[u8], bytes: usize) -> Result<(), Error> {
        let refusal =
            self.if_group_is_full(key, bytes, |budgets, group| budgets.refuse(group, bytes));
        refusal.map_or(Ok(()), Err)
    }

    /// Whether the key's group has any room. Unlike [`Self::check_group`], this counts no refused write.
    pub fn has_room_in_group(&mut self, key: &[u8]) -> bool {
        self.if_group_is_full(key, 1, |_, _| ()).is_none()
    }

    #[inline]
    fn if_group_is_full<T>(
        &mut self,
        key: &[u8],
        bytes: usize,
        then: impl FnOnce(Budgets, &Group) -> T,
    ) -> Option<T> {
        let stats = self.stats.filter(|_| !self.is_replaying())?;
        let groups = stats.groups.budgeted()?;
        self.publish();
        let (budgets, group) = (
            Budgets::new(&groups, &self.settings().eviction),
            groups.of(key),
        );
        (budgets.headroom(group, stats)?.most < bytes as i64).then(|| then(budgets, group))
    }

    /// Refuses if the limit has been passed, and eviction cannot help.
    pub fn check_memory(&mut self) -> Result<(), Error> {
        self.check_against(self.settings().eviction)
    }

    /// Refuses if the memory limit of the container or the machine has been passed.
    pub fn check_ceiling(&mut self) -> Result<(), Error> {
        self.check_against(Eviction::default())
    }

    fn check_against(&mut self, eviction: Eviction) -> Result<(), Error> {
        self.publish();
        if (self.stats).is_some_and(|stats| eviction.headroom(stats).most <= 0) {
            self.compress_until_room_for(0);
        }
        match self.stats {
            _ if self.all_shards().any(Keyspace::is_full) => Err(Error::SHARD_FULL),
            Some(stats) if eviction.headroom(stats).most <= 0 => Err(eviction.refusal(stats)),
            _ => Ok(()),
        }
    }

    /// As [`Self::has_room_for`], before a key's string is padded to at least this length.
    #[inline]
    pub fn has_room_for_string(&mut self, key: Key, len: usize) -> Result<(), Error> {
        if len <= UNCHECKED_BYTES {
            return Ok(());
        }
        let old_len = self.check::<StrLen>(key)?.unwrap_or(0);
        self.has_room_in(key, len.saturating_sub(old_len))
    }

    /// Opens the key in which a command will store its result, if memory allows for that value.
    #[inline]
    pub fn destination<'e>(
        &'e mut self,
        key: Key<'e>,
        event: Event,
        value: &Object,
    ) -> Result<Edit<'e, Any>, Error> {
        self.has_room_in(key, value.heap_bytes())?;
        self.edit(key, event)
    }

    /// Evicts a slice of what is over the limit, and takes that off `left`.
    pub fn evict_slice(&mut self, shard: ShardId, limit: Limit, left: &mut usize) -> Unfinished {
        let freed = self.evict(shard, limit, Quota::Slice { bytes: *left });
        *left = left.saturating_sub(freed);
        match freed > 0 && *left > 0 {
            true => Unfinished::Work,
            false => Unfinished::Nothing,
        }
    }

    /// Makes room on one shard, and returns the bytes freed. Keys are evicted only if compression does not free
    /// enough, but a group's ceiling is no reason to compress.
    pub fn evict(&mut self, shard: ShardId, limit: Limit, quota: Quota) -> usize {
        if self.exec().expiry_mode == ExpiryMode::Nothing {
            return 0;
        }
        let room = match limit {
            Limit::Maxmemory => self.headroom(),
            Limit::Ceiling(group) => self.under_ceiling(group),
        };
        let free = room.unwrap_or(Headroom::UNLIMITED).free;
        let needed = |coming: usize| (coming as i64).saturating_sub(free).max(0) as usize;
        let (bytes, most_keys) = match quota {
            Quota::Ahead { bytes, coming } => (bytes.min(needed(coming)), usize::MAX),
            Quota::Slice { bytes } => (bytes.min(needed(0)), KEYS_PER_SLICE),
            Quota::Sample => (0, 0),
        };
        let Some(stats) = self.stats.filter(|_| bytes > 0 || most_keys == 0) else {
            return 0;
        };
        let is_slice = matches!(quota, Quota::Slice { .. });
        let (saved, has_more) = match (bytes, limit) {
            (0, _) | (_, Limit::Ceiling(_)) => (0, false),
            _ => self.compress_before_evicting(shard, bytes, is_slice),
        };
        if saved >= bytes.max(1) || (is_slice && has_more) {
            return saved;
        }
        let (keyspace, exec) = self.held(shard);
        let freed = keyspace.evict(limit, bytes - saved, most_keys, exec);
        // A flood into one small group must not make all other keys age faster.
        if limit == Limit::Maxmemory {
            (stats.access_clock).pace(freed, exec.eviction.maxmemory, exec.steady_now());
            self.share(stats);
        }
        saved + freed
    }

    /// Evicts after a command that took far more memory than was estimated. The excess is normally evicted in
    /// the background, from the coldest shards, but a run of such commands must not get far ahead of that.
    #[inline]
    pub fn evict_after_overshoot(&mut self) {
        if std::mem::take(&mut self.exec().has_overshot) {
            self.compress_after_overshoot();
            let tolerated = self.settings().eviction.maxmemory as i64 / 4;
            for place in 0..self.shards().len() {
                let excess = self
                    .headroom()
                    .map_or(0, |headroom| headroom.debt() - tolerated);
                let shard = self.shards()[place].id();
                let bytes = excess.max(0) as usize;
                self.evict(shard, Limit::Maxmemory, Quota::Ahead { bytes, coming: 0 });
            }
        }
    }

    /// The groups may have been declared again since the step was posted, so the index may name another or none.
    fn under_ceiling(&mut self, group: usize) -> Option<Headroom> {
        self.publish();
        let groups = self.stats?.groups.budgeted()?;
        Budgets::new(&groups, &self.settings().eviction).under_ceiling(groups.all().get(group)?)
    }

    pub(in crate::store::keyspace) fn headroom(&mut self) -> Option<Headroom> {
        self.publish();
        Some(self.settings().eviction.headroom(self.stats?))
    }
}
