//! Estimates when a shard's keys will expire.
//!
//! A slot of the wheel knows exactly how many entries it has, but not when they are due: a far slot
//! is wide, and a deadline that was pushed later stays where it was. So each slot's entries are sampled.

use fastrand::Rng;

use super::Keyspace;
use super::database::Database;
use super::key::DbIndex;
use super::slab::Handle;
use super::wheel::{Filing, Roll};
use crate::primitives::time::{Deadline, Millis};
use crate::stats::Cohort;

/// The samples of one forecast, from all shards together. Small slots may take as many again.
pub const FORECAST_SAMPLES: usize = 1 << 17;
/// About 100 µs of work.
const SAMPLES_PER_SLICE: usize = 2048;
/// The metric's survey begins no more often than this.
const SURVEY_PERIOD: Millis = 2000;
const PREFETCH_DISTANCE: usize = 16;

/// The sample that the metrics page reads. It holds absolute times, so it stays true while no
/// deadline changes, and an idle shard has nothing to do.
pub(super) struct Survey {
    pub due: Millis,
    began_at: Millis,
    /// The sum of all deadlines when it began.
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
        let rolls_of = |db: &DbIndex| {
            let wheel = self.databases[db.index()].wheel.as_ref();
            wheel.into_iter().flat_map(|wheel| wheel.rolls(horizon))
        };
        let sizes = databases.iter().flat_map(rolls_of).map(|roll| roll.len());
        let (slots, handles) = sizes.fold((0, 0), |sum, len| (sum.0 + 1, sum.1 + len));
        for db in databases {
            let mut sampler = Sampler {
                database: &self.databases[db.index()],
                rng: &mut self.rng,
                samples,
                from_table: None,
            };
            for roll in rolls_of(db) {
                let quota = (samples * roll.len())
                    .div_ceil(handles)
                    .max(samples / slots);
                sampler.sample(&roll, quota.min(roll.len()), cohorts);
            }
        }
        handles <= samples
    }

    /// Follows any change. It asks for a survey if the page is on and some deadline is different.
    #[inline]
    pub(super) fn plan_survey(&mut self) {
        if self.survey.due == Millis::MAX
            && self.stats.forecast.is_wanted()
            && self.survey.checksum != self.deadline_checksum()
        {
            self.survey.due = self.survey.began_at + SURVEY_PERIOD;
        }
    }

    /// The last survey's date may now be in the future.
    pub(super) fn forget_survey(&mut self) {
        self.survey = Survey::default();
    }

    pub(super) fn survey_slice(&mut self, now: Millis) {
        if self.survey.due > now {
            return;
        }
        if self.survey.slices == 0 {
            (self.survey.began_at, self.survey.checksum) = (now, self.deadline_checksum());
        }
        let (mut cohorts, all): (_, Vec<_>) = (Vec::new(), DbIndex::all().collect());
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
        self.databases.iter().map(Database::deadline_sum).sum()
    }
}

/// An entry's filing and deadline. A hash may be filed only for its fields' sake.
type Sighting = (Filing, Option<Deadline>);

struct Sampler<'a> {
    database: &'a Database,
    rng: &'a mut Rng,
    samples: usize,
    /// In the order of their filings, once a slot has needed them.
    from_table: Option<Vec<Sighting>>,
}

impl Sampler<'_> {
    fn sample(&mut self, roll: &Roll, quota: usize, cohorts: &mut Vec<Cohort>) {
        let seen = match roll.live {
            Some(live) if self.is_better_seen_in_table(roll, live, quota) => {
                self.in_table(roll.filing)
            }
            _ => self.in_slot(roll, quota),
        };
        let keys = match roll.live {
            Some(live) => live as f64 / seen.len() as f64,
            None => roll.len() as f64 / quota as f64,
        };
        let deadlines = seen.into_iter().filter_map(|(_, deadline)| deadline);
        cohorts.extend(deadlines.map(|Deadline(deadline)| Cohort { deadline, keys }));
    }

    /// A stale handle may have been reused for an entry of the same slot, which is then twice as
    /// likely to be drawn. The table lists each entry once, but serves only for a slot that has a
    /// fair share of them.
    fn is_better_seen_in_table(&self, roll: &Roll, live: usize, quota: usize) -> bool {
        let expected = self.samples * live / self.database.len();
        quota < roll.len() && (roll.len() - live) * 20 > live && expected * 8 >= quota.max(32)
    }

    /// Draws one handle from each of `quota` equal stretches, since keys often come in order of time.
    fn in_slot(&mut self, roll: &Roll, quota: usize) -> Vec<Sighting> {
        let entries = &self.database.entries;
        let start = |nth| nth * roll.len() / quota;
        let draw = |nth| roll.get(self.rng.usize(start(nth)..start(nth + 1)));
        let mut handles: Vec<Handle> = (0..quota).map(draw).collect();
        if quota == roll.len() && roll.live != Some(quota) {
            handles.sort_unstable_by_key(|handle| (handle.page(), handle.slot()));
            handles.dedup();
        }
        let sight = |(at, &handle)| {
            if let Some(&later) = handles.get(at + PREFETCH_DISTANCE) {
                entries.prefetch(later);
            }
            let entry = entries.try_get(handle)?;
            (entry.filing() == roll.filing).then(|| (roll.filing, entry.deadline()))
        };
        handles.iter().enumerate().filter_map(sight).collect()
    }

    fn in_table(&mut self, filing: Filing) -> Vec<Sighting> {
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
