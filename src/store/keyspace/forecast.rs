//! Estimates when a shard's keys will expire.
//!
//! A slot of the wheel knows exactly how many entries it has, but not when they are due: a far slot
//! is wide, and a deadline that was pushed later stays where it was. So each slot's entries are sampled.

use fastrand::Rng;

use super::Keyspace;
use super::database::Database;
use super::key::DbIndex;
use super::slab::Handle;
use super::wheel::{Filing, SlotHandles};
use crate::primitives::time::{Deadline, Millis};
use crate::stats::Cohort;

/// The samples of one forecast, from all shards together. Small slots may take as many again.
pub const FORECAST_SAMPLES: usize = 1 << 17;
/// About 100 µs of work.
const SAMPLES_PER_SLICE: usize = 2048;
/// The metric's survey begins no more often than this.
const SURVEY_PERIOD: Millis = 2000;
const PREFETCH_DISTANCE: usize = 16;

/// The sample of deadlines that the metrics page reads. It holds absolute times, so it stays true while no
/// deadline changes, and an idle shard has nothing to do.
pub(super) struct Survey {
    pub due: Millis,
    began_at: Millis,
    /// The sum of all deadlines when the survey began.
    checksum: u128,
    /// Each slice is an estimate of the whole, and they are averaged.
    slices: usize,
    cohorts: Vec<Cohort>,
}

impl Default for Survey {
    fn default() -> Self {
        Self {
            due: Millis::MAX,
            began_at: 0,
            checksum: 0,
            slices: 0,
            cohorts: Vec::new(),
        }
    }
}

impl Keyspace {
    /// Adds cohorts that stand for at least those keys of the databases that expire by `horizon`.
    /// Says whether every such key was seen.
    pub fn forecast(
        &mut self,
        databases: &[DbIndex],
        horizon: Millis,
        samples: usize,
        cohorts: &mut Vec<Cohort>,
    ) -> bool {
        let slots_of = |&db: &DbIndex| {
            let wheel = self.databases.get(db).wheel.as_ref();
            wheel
                .into_iter()
                .flat_map(|wheel| wheel.slots_until(horizon))
        };
        let sizes = databases.iter().flat_map(slots_of).map(|slot| slot.len());
        let (slots, handles) = sizes.fold((0, 0), |sum, len| (sum.0 + 1, sum.1 + len));
        for db in databases {
            let mut sampler = Sampler {
                database: self.databases.get(*db),
                rng: &mut self.rng,
                samples,
                from_table: None,
            };
            for slot in slots_of(db) {
                let quota = (samples * slot.len())
                    .div_ceil(handles)
                    .max(samples / slots);
                sampler.sample(&slot, quota.min(slot.len()), cohorts);
            }
        }
        handles <= samples
    }

    /// Schedules a survey after a change, if the metrics page is on and some deadline has changed.
    #[inline]
    pub(super) fn plan_survey(&mut self) {
        if self.survey.due == Millis::MAX
            && self.stats.forecast.is_wanted()
            && self.survey.checksum != self.deadline_checksum()
        {
            self.survey.due = self.survey.began_at + SURVEY_PERIOD;
        }
    }

    /// Starts again after the date has jumped, since the last survey's date may now be in the future.
    pub(super) fn forget_survey(&mut self) {
        self.survey = Survey::default();
    }

    pub(super) fn survey_slice(&mut self, now: Millis) {
        if self.survey.due > now {
            return;
        }
        if self.survey.slices == 0 {
            self.survey.began_at = now;
            self.survey.checksum = self.deadline_checksum();
        }
        let mut cohorts = Vec::new();
        let all = self.databases.indexes_where(|it| it.wheel.is_some());
        let is_exact = self.forecast(&all, Millis::MAX, SAMPLES_PER_SLICE, &mut cohorts);
        let survey = &mut self.survey;
        survey.cohorts.append(&mut cohorts);
        survey.slices += 1;
        if is_exact
            || survey.slices * SAMPLES_PER_SLICE * self.router.shards() >= FORECAST_SAMPLES / 2
        {
            let cohorts = std::mem::take(&mut survey.cohorts);
            let slices = survey.slices;
            self.stats.forecast.publish(cohorts, slices);
            survey.due = Millis::MAX;
            survey.slices = 0;
            self.plan_survey();
        }
    }

    fn deadline_checksum(&self) -> u128 {
        self.databases.values().map(Database::deadline_sum).sum()
    }
}

/// One sampled entry's filing and deadline. A hash whose fields expire may have no deadline of its own.
type Sample = (Filing, Option<Deadline>);

struct Sampler<'a> {
    database: &'a Database,
    rng: &'a mut Rng,
    samples: usize,
    /// Samples from the table, sorted by filing. They are taken when a slot first needs them.
    from_table: Option<Vec<Sample>>,
}

impl Sampler<'_> {
    fn sample(&mut self, slot: &SlotHandles, quota: usize, cohorts: &mut Vec<Cohort>) {
        let seen = match slot.live {
            Some(live) if self.is_better_seen_in_table(slot, live, quota) => {
                self.in_table(slot.filing)
            }
            _ => self.in_slot(slot, quota),
        };
        let keys = match slot.live {
            Some(live) => live as f64 / seen.len() as f64,
            None => slot.len() as f64 / quota as f64,
        };
        let deadlines = seen.into_iter().filter_map(|(_, deadline)| deadline);
        cohorts.extend(deadlines.map(|Deadline(deadline)| Cohort { deadline, keys }));
    }

    /// Whether to sample a slot through the table. In the wheel, a stale handle may have been reused for an
    /// entry of the same slot, which is then twice as likely to be drawn. The table lists each entry once, but
    /// yields enough samples only for a slot that has a fair share of all entries.
    fn is_better_seen_in_table(&self, slot: &SlotHandles, live: usize, quota: usize) -> bool {
        let expected = self.samples * live / self.database.len();
        quota < slot.len() && (slot.len() - live) * 20 > live && expected * 8 >= quota.max(32)
    }

    /// Draws one handle from each of `quota` equal stretches, since keys often come in order of time.
    fn in_slot(&mut self, slot: &SlotHandles, quota: usize) -> Vec<Sample> {
        let entries = &self.database.entries;
        let start = |nth| nth * slot.len() / quota;
        let draw = |nth| slot.get(self.rng.usize(start(nth)..start(nth + 1)));
        let mut handles: Vec<Handle> = (0..quota).map(draw).collect();
        if quota == slot.len() && slot.live != Some(quota) {
            handles.sort_unstable_by_key(|handle| (handle.page(), handle.slot()));
            handles.dedup();
        }
        let sight = |(at, &handle)| {
            if let Some(&later) = handles.get(at + PREFETCH_DISTANCE) {
                entries.prefetch(later);
            }
            let entry = entries.try_get(handle)?;
            (entry.filing() == slot.filing).then(|| (slot.filing, entry.deadline()))
        };
        handles.iter().enumerate().filter_map(sight).collect()
    }

    fn in_table(&mut self, filing: Filing) -> Vec<Sample> {
        let all = self.from_table.get_or_insert_with(|| {
            let mut all = Vec::new();
            let wanted = self.samples.min(self.database.len());
            // Any stretch of the table is a fair sample. One that could wrap round starts at the start.
            let is_part = wanted * 2 < self.database.len();
            let mut cursor = if is_part { self.rng.u32(..).into() } else { 0 };
            while all.len() < wanted {
                let see = |entry: super::Entry| all.push((entry.filing(), entry.deadline()));
                cursor = self.database.scan(cursor, 2 * PREFETCH_DISTANCE, see);
            }
            all.sort_unstable_by_key(|(filing, _)| filing.0);
            all
        });
        let first = |filing| all.partition_point(|(other, _)| other.0 < filing);
        all[first(filing.0)..first(filing.0 + 1)].to_vec()
    }
}
