//! Decides whether a command fits in memory, before it is posted. The decision is for the whole command, and
//! rests on the shards' published use and on the commands that are in flight. Under a policy that evicts,
//! eviction steps are posted ahead of the command. A command is refused only once nothing is left to compress.
//!
//! A command must fit under `maxmemory`, and under the budget of each group that it writes to.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::eviction::EvictionPlanner;
use super::grant::{Grant, LARGEST_GRANT, Renewal};
use super::{Engine, Plan};
use crate::resp::Error;
use crate::stats::{Groups, Stats};
use crate::store::keyspace::{Budgets, Eviction, Limit, Settings};

pub enum Admission {
    Granted,
    /// The command may fit once the commands in flight have run, and their real size is known.
    Later,
    Refused(Error),
}

#[derive(Default)]
pub struct Allowance {
    grant: Grant,
    /// The bytes that this turn has added to the bytes in flight, where other workers see them. That is done for
    /// each command that is larger than a grant.
    declared: i64,
    /// The groups and a grant for each, if any has a budget.
    groups: Option<(Arc<Groups>, Vec<Grant>)>,
    pub planner: EvictionPlanner,
}

impl Allowance {
    pub(super) fn new(stats: &Stats) -> Self {
        let mut allowance = Self::default();
        allowance.follow_config(stats);
        allowance
    }

    pub(super) fn follow_config(&mut self, stats: &Stats) {
        self.grant.revoke();
        let with_grants = |groups: &Arc<Groups>| {
            (
                Arc::clone(groups),
                vec![Grant::default(); groups.all().len()],
            )
        };
        self.groups = stats.groups.budgeted().as_deref().map(with_grants);
    }

    /// Without `maxmemory` the limit has a safety margin, so a grant may be kept for the next turn. So may the
    /// grant of a group that is far from its ceiling.
    pub(super) fn end_turn(&mut self, engine: &Engine, eviction: &Eviction) {
        if self.declared > 0 {
            (engine.bytes_in_flight).fetch_sub(std::mem::take(&mut self.declared), Relaxed);
        }
        self.grant.end_turn(eviction.maxmemory == 0);
        if let Some((_, grants)) = &mut self.groups {
            grants
                .iter_mut()
                .for_each(|grant| grant.end_turn(grant.is_ample));
        }
        self.planner.end_turn();
    }

    #[inline]
    pub fn has_budgets(&self) -> bool {
        self.groups.is_some()
    }

    /// Takes a command's size from the grant, and says whether there was enough.
    #[inline(always)]
    pub fn draw(&mut self, bytes: usize) -> bool {
        self.grant.draw(bytes)
    }

    /// As [`Self::draw`], for the grant of a key's group.
    #[inline(always)]
    pub fn draw_for(&mut self, key: &[u8], bytes: usize) -> bool {
        #[inline(never)]
        fn draw(
            (groups, grants): &mut (Arc<Groups>, Vec<Grant>),
            key: &[u8],
            bytes: usize,
        ) -> bool {
            grants[groups.index_of(key)].draw(bytes)
        }
        self.groups
            .as_mut()
            .is_none_or(|groups| draw(groups, key, bytes))
    }

    /// Decides on a command of this size that may use more memory. Any eviction steps are added to the plan,
    /// so the command's own steps must be added next.
    pub fn admit(
        &mut self,
        plan: &mut Plan,
        bytes: usize,
        engine: &Engine,
        settings: &Settings,
    ) -> Admission {
        if self.draw(bytes) {
            return Admission::Granted;
        }
        let (stats, eviction) = (&engine.server.stats, &settings.eviction);
        let room = eviction.headroom(stats);
        (engine.server.dictionaries).observe(&settings.compression, room.used(), room.limit);
        let bytes = bytes as i64;
        if engine.has_full_shard() {
            self.grant.revoke();
            return refuse_unless(plan.has_work_for_shards(), || Error::SHARD_FULL);
        }
        let elsewhere = engine.bytes_in_flight.load(Relaxed) - self.declared;
        let to_evict = match self.grant.renew(bytes, room, elsewhere, eviction.evicts()) {
            Renewal::Granted { to_evict } => to_evict,
            Renewal::Later => return Admission::Later,
            Renewal::TooLarge => {
                // An earlier command of this turn may free memory.
                let may_fit = (bytes < room.limit as i64
                    && self.planner.add_compression(plan, engine, settings))
                    || plan.has_work_for_shards();
                return refuse_unless(may_fit, || eviction.refusal(stats));
            }
        };
        if to_evict > 0 {
            (self.planner).evict_ahead(
                plan,
                (Limit::Maxmemory, room),
                (to_evict, bytes),
                engine,
                settings,
            );
        }
        if bytes > LARGEST_GRANT {
            engine.bytes_in_flight.fetch_add(bytes, Relaxed);
            self.declared += bytes;
        }
        Admission::Granted
    }

    /// As [`Self::admit`], for the bytes that a command writes to each of these keys. A write that does not fit
    /// waits only if `follows_own_steps`, which may free memory. Other clients' steps would never end.
    #[inline(never)]
    pub fn admit_to_groups(
        &mut self,
        plan: &mut Plan,
        (writes, follows_own_steps): (&[(&[u8], usize)], bool),
        engine: &Engine,
        settings: &Settings,
    ) -> Admission {
        let Some((groups, grants)) = &mut self.groups else {
            return Admission::Granted;
        };
        let mut sizes = smallvec::SmallVec::<[(usize, usize); 4]>::new();
        for &(key, bytes) in writes {
            let index = groups.index_of(key);
            match sizes.iter_mut().find(|(other, _)| *other == index) {
                Some((_, total)) => *total += bytes,
                None => sizes.push((index, bytes)),
            }
        }
        let budgets = Budgets::new(groups, &settings.eviction);
        for (index, bytes) in sizes {
            let (group, grant) = (&groups.all()[index], &mut grants[index]);
            if grant.draw(bytes) {
                continue;
            }
            let Some(room) = budgets.headroom(group, &engine.server.stats) else {
                *grant = Grant::UNLIMITED;
                continue;
            };
            let evicts = !budgets.evictable_classes(group).is_empty();
            match grant.renew(bytes as i64, room, 0, evicts) {
                Renewal::Granted { to_evict: 0 } => {}
                Renewal::Granted { to_evict } => {
                    let limit = (Limit::Ceiling(index), room);
                    (self.planner).evict_ahead(
                        plan,
                        limit,
                        (to_evict, bytes as i64),
                        engine,
                        settings,
                    );
                }
                Renewal::Later => return Admission::Later,
                Renewal::TooLarge => {
                    return refuse_unless(follows_own_steps, || budgets.refuse(group, bytes));
                }
            }
        }
        Admission::Granted
    }
}

fn refuse_unless(may_fit_later: bool, error: impl FnOnce() -> Error) -> Admission {
    match may_fit_later {
        true => Admission::Later,
        false => Admission::Refused(error()),
    }
}
