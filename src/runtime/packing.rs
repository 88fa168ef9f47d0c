//! Decides which workers serve connections. Connections stay on as few workers as can serve them well, because a
//! second worker that shares its core with a busy client can make the server slower. This module is only
//! arithmetic, and the supervisor supplies the measurements.
//!
//! Free cores are taken at once. Whether sharing a core pays cannot be known beforehand, so such a change is a
//! *trial*, which is undone if the rate of commands does not bear it out.

use std::time::Duration;

/// The time between two samples.
pub const PERIOD: Duration = Duration::from_millis(100);
/// Workers this busy are saturated, so the load's real size is unknown. Their number is multiplied by `LEAP`.
const SATURATED: f64 = 0.9;
const LEAP: usize = 8;
/// Workers this busy begin to keep requests waiting. Their number is changed so that each is about `COMFORTABLE`.
const STRAINED: f64 = 0.75;
const COMFORTABLE: f64 = 0.55;
/// A core this idle is free, and one that is less idle than `SHAREABLE` is not worth a trial.
const FREE: f64 = 0.8;
const SHAREABLE: f64 = 0.3;
/// A worker that waits this much for its core is sharing it.
const CONTENDED: f64 = 0.25;
/// Any change but taking free cores must be called for by this many samples in a row.
const SAMPLES_TO_CONFIRM: u32 = 3;
const TRIAL_SAMPLES: u32 = 2;
/// A trial that adds workers must raise the rate by this factor, and one that removes a worker may lower it by less.
const TRIAL_MARGIN: f64 = 1.05;
/// The samples between two trials. The number doubles with each trial, until the load has gone.
const FIRST_REST: u32 = 20;
const LONGEST_REST: u32 = 600;

/// One worker's load, as fractions of the time since the last sample.
#[derive(Clone, Copy, Debug, Default)]
pub struct Load {
    pub busy: f64,
    /// The worker was runnable, but waiting for its core.
    pub delayed: f64,
    /// No process of ordinary priority was using the worker's core.
    pub core_idle: f64,
}

/// What a sample calls for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Change {
    /// Add this many of the idlest cores' workers.
    Grow(usize),
    Shrink,
    /// Have the worker of a free core take this one's place.
    Replace(usize),
    TryGrowing,
    TryWithout(usize),
}

struct Trial {
    before: Vec<usize>,
    /// The sum of the samples' rates that it must reach, and their sum so far.
    needed: f64,
    reached: f64,
    samples: u32,
}

pub struct Packing {
    active: Vec<usize>,
    /// The change that the last samples called for, and how many did.
    wanted: Option<(Change, u32)>,
    trial: Option<Trial>,
    /// The samples until the next trial may begin, and those between it and the one after.
    rest_left: u32,
    next_rest: u32,
}

impl Packing {
    pub fn new(active: Vec<usize>) -> Self {
        Self {
            active,
            wanted: None,
            trial: None,
            rest_left: 0,
            next_rest: FIRST_REST,
        }
    }

    pub fn active(&self) -> &[usize] {
        &self.active
    }

    /// `loads` has an item for every worker. `rate` is the commands a second since the last sample.
    pub fn observe(&mut self, loads: &[Load], connections: usize, rate: f64) {
        if self.trial.is_some() {
            return self.judge_trial(rate);
        }
        self.rest_left = self.rest_left.saturating_sub(1);
        let total: f64 = self.active.iter().map(|&worker| loads[worker].busy).sum();
        if total < COMFORTABLE / 2.0 {
            (self.rest_left, self.next_rest) = (0, FIRST_REST);
        }
        let mut spare: Vec<_> = (0..loads.len())
            .filter(|worker| !self.active.contains(worker))
            .collect();
        spare.retain(|&worker| loads[worker].core_idle > SHAREABLE);
        spare.sort_by(|&a, &b| loads[b].core_idle.total_cmp(&loads[a].core_idle));
        let room = connections
            .saturating_sub(self.active.len())
            .min(spare.len());
        let free = spare.partition_point(|&worker| loads[worker].core_idle > FREE);

        self.wanted = self
            .call_for(loads, total, room, free)
            .map(|change| match self.wanted {
                Some((earlier, samples)) if earlier == change => (change, samples + 1),
                _ => (change, 1),
            });
        let is_due = |&mut (change, samples): &mut (Change, u32)| match change {
            Change::Grow(_) | Change::TryGrowing => true,
            _ => samples == SAMPLES_TO_CONFIRM,
        };
        match self.wanted.take_if(is_due).map(|(change, _)| change) {
            None => {}
            Some(Change::Grow(count)) => self.active.extend(&spare[..count]),
            Some(Change::Shrink) => self.active.truncate(workers_for(total)),
            Some(Change::Replace(worker)) => {
                self.active.retain(|&other| other != worker);
                self.active.push(spare[0]);
            }
            Some(Change::TryGrowing) => {
                self.begin_trial(rate * TRIAL_MARGIN);
                self.active
                    .extend(&spare[..room.min(self.active.len() * (LEAP - 1))]);
            }
            Some(Change::TryWithout(worker)) => {
                self.begin_trial(rate / TRIAL_MARGIN);
                self.active.retain(|&other| other != worker);
            }
        }
    }

    /// `room` is how many workers could be added, and `free` how many cores are free.
    fn call_for(&self, loads: &[Load], total: f64, room: usize, free: usize) -> Option<Change> {
        let count = self.active.len();
        let mean = total / count as f64;
        let contended = self
            .active
            .iter()
            .copied()
            .find(|&worker| loads[worker].delayed > CONTENDED);
        let added = match mean > SATURATED {
            true => count * (LEAP - 1),
            false => workers_for(total).saturating_sub(count),
        };
        Some(match contended {
            Some(worker) if free > 0 => Change::Replace(worker),
            _ if workers_for(total) < count => Change::Shrink,
            _ if mean > STRAINED && room.min(free) > 0 => Change::Grow(added.min(room).min(free)),
            _ if self.rest_left > 0 => return None,
            _ if mean > SATURATED && room > 0 => Change::TryGrowing,
            Some(worker) if count > 1 => Change::TryWithout(worker),
            _ => return None,
        })
    }

    fn begin_trial(&mut self, needed_rate: f64) {
        self.trial = Some(Trial {
            before: self.active.clone(),
            needed: needed_rate * f64::from(TRIAL_SAMPLES),
            reached: 0.0,
            samples: 0,
        });
    }

    fn judge_trial(&mut self, rate: f64) {
        let ended = self.trial.take_if(|trial| {
            trial.reached += rate;
            trial.samples += 1;
            trial.samples == TRIAL_SAMPLES
        });
        if let Some(trial) = ended {
            if trial.reached < trial.needed {
                self.active = trial.before;
            }
            self.rest_left = self.next_rest;
            self.next_rest = LONGEST_REST.min(2 * self.next_rest);
        }
    }
}

/// How many workers could comfortably do the work that keeps this many fully busy.
fn workers_for(total: f64) -> usize {
    ((total / COMFORTABLE).ceil() as usize).max(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    const fn load(busy: f64, delayed: f64, core_idle: f64) -> Load {
        Load {
            busy,
            delayed,
            core_idle,
        }
    }

    const BUSY: Load = load(0.98, 0.0, 0.0);
    const LIGHT: Load = load(0.2, 0.0, 0.7);
    const SHARING: Load = load(0.95, 0.5, 0.0);
    const FREE_CORE: Load = load(0.0, 0.0, 1.0);
    const HALF_USED_CORE: Load = load(0.0, 0.0, 0.5);
    const CLIENTS_CORE: Load = load(0.0, 0.0, 0.1);

    fn after(active: &[usize], loads: &[Load], connections: usize) -> Vec<usize> {
        let mut packing = Packing::new(active.to_vec());
        for _ in 0..SAMPLES_TO_CONFIRM {
            if packing.active == active {
                packing.observe(loads, connections, 1.0);
            }
        }
        packing.active
    }

    #[test]
    fn connections_spread_only_from_a_strained_worker_to_a_core_with_time_to_spare() {
        assert_eq!(after(&[0], &[BUSY, CLIENTS_CORE, FREE_CORE], 50), [0, 2]);
        assert_eq!(
            after(&[0], &[load(0.8, 0.0, 0.0), FREE_CORE, FREE_CORE], 50),
            [0, 1]
        );
        assert_eq!(after(&[0], &[BUSY, CLIENTS_CORE], 50), [0]);
        assert_eq!(after(&[0], &[LIGHT, FREE_CORE], 50), [0]);
        assert_eq!(after(&[0], &[BUSY, FREE_CORE], 1), [0]);
    }

    #[test]
    fn connections_pack_when_load_falls_or_a_core_is_shared() {
        assert_eq!(after(&[0, 1], &[LIGHT, LIGHT], 50), [0]);
        assert_eq!(after(&[0, 1], &[SHARING, BUSY], 50), [1]);
        assert_eq!(after(&[0, 1], &[BUSY, BUSY], 50), [0, 1]);
    }

    #[test]
    fn a_worker_that_shares_its_core_gives_way_to_one_with_a_free_core() {
        assert_eq!(after(&[0], &[SHARING, FREE_CORE], 1), [1]);
        assert_eq!(after(&[0], &[SHARING, CLIENTS_CORE], 1), [0]);
    }

    /// The numbers of active workers after each sample, among 64 with free cores, for work that fills `demand` cores.
    fn course(demand: f64) -> Vec<usize> {
        let mut packing = Packing::new(vec![0]);
        let sample = |_| {
            let mut loads = [FREE_CORE; 64];
            let busy = (demand / packing.active.len() as f64).min(1.0);
            (packing.active.iter()).for_each(|&worker| loads[worker] = load(busy, 0.0, 1.0 - busy));
            packing.observe(&loads, 1000, 1.0);
            packing.active.len()
        };
        (0..8).map(sample).collect()
    }

    #[test]
    fn any_load_has_enough_workers_after_two_samples_and_no_more_than_it_needs_soon_after() {
        assert_eq!(course(60.0), [8, 64, 64, 64, 64, 64, 64, 64]);
        assert_eq!(course(10.0), [8, 64, 64, 64, 19, 19, 19, 19]);
        assert_eq!(course(1.5), [8, 8, 8, 3, 3, 3, 3, 3]);
    }

    #[test]
    fn sharing_a_core_is_kept_only_if_it_pays_and_is_tried_less_and_less_often() {
        let shared_samples = |rate_of_two: f64| {
            let mut packing = Packing::new(vec![0]);
            let mut is_shared = || {
                match packing.active.len() {
                    1 => packing.observe(&[BUSY, HALF_USED_CORE], 50, 1.0),
                    _ => packing.observe(&[BUSY, SHARING], 50, rate_of_two),
                }
                packing.active.len() == 2
            };
            (0..1000).filter(|_| is_shared()).count()
        };
        assert!(shared_samples(1.4) > 980);
        assert!(shared_samples(0.8) < 20);
    }
}
