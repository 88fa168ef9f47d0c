//! Decides which workers serve connections. Connections stay on as few workers as can serve them, because a
//! second worker that shares its core with a busy client makes the server slower. This module is only
//! arithmetic, and the supervisor supplies the measurements.

/// A worker this busy is saturated, and a core this idle is free.
const SATURATED: f64 = 0.9;
const FREE: f64 = 0.8;
/// A worker is removed if the remaining ones would each be at most this busy.
const COMFORTABLE: f64 = 0.65;
/// A worker that waits this much for its core is sharing it.
const CONTENDED: f64 = 0.25;
/// A change must be called for by this many samples in a row.
const SAMPLES_TO_CONFIRM: u32 = 3;

/// One worker's load, as fractions of the time since the last sample.
#[derive(Clone, Copy, Debug, Default)]
pub struct Load {
    pub busy: f64,
    /// The worker was runnable, but waiting for its core.
    pub delayed: f64,
    /// No process at all was using the worker's core.
    pub core_idle: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Change {
    remove: Option<usize>,
    add: Option<usize>,
}

pub struct Packing {
    active: Vec<usize>,
    /// The change that the last samples called for, and how many did.
    wanted: Option<(Change, u32)>,
}

impl Packing {
    pub fn new(active: Vec<usize>) -> Self {
        Self {
            active,
            wanted: None,
        }
    }

    pub fn active(&self) -> &[usize] {
        &self.active
    }

    /// `loads` has an item for every worker.
    pub fn observe(&mut self, loads: &[Load], connections: usize) {
        self.wanted = self
            .call_for(loads, connections)
            .map(|change| match self.wanted {
                Some((earlier, samples)) if earlier == change => (change, samples + 1),
                _ => (change, 1),
            });
        if let Some((change, _)) = self
            .wanted
            .take_if(|(_, samples)| *samples == SAMPLES_TO_CONFIRM)
        {
            self.active.retain(|&worker| Some(worker) != change.remove);
            self.active.extend(change.add);
        }
    }

    fn call_for(&self, loads: &[Load], connections: usize) -> Option<Change> {
        let active = || self.active.iter().copied();
        let free = (0..loads.len())
            .find(|worker| !self.active.contains(worker) && loads[*worker].core_idle > FREE);
        let contended = active().find(|&worker| loads[worker].delayed > CONTENDED);
        let others = self.active.len() - 1;
        let total_busy: f64 = active().map(|worker| loads[worker].busy).sum();
        let is_saturated = active().any(|worker| loads[worker].busy > SATURATED);

        let (remove, add) = if contended.is_some() && (free.is_some() || others > 0) {
            (contended, free)
        } else if others > 0 && total_busy < COMFORTABLE * others as f64 {
            (active().last(), None)
        } else if is_saturated && connections > self.active.len() {
            (None, Some(free?))
        } else {
            return None;
        };
        Some(Change { remove, add })
    }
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
    const CLIENTS_CORE: Load = load(0.0, 0.0, 0.1);

    fn after(active: &[usize], loads: &[Load], connections: usize) -> Vec<usize> {
        let mut packing = Packing::new(active.to_vec());
        for _ in 0..SAMPLES_TO_CONFIRM {
            assert_eq!(packing.active(), active);
            packing.observe(loads, connections);
        }
        packing.active
    }

    #[test]
    fn connections_spread_only_from_a_saturated_worker_to_a_free_core() {
        assert_eq!(after(&[0], &[BUSY, CLIENTS_CORE, FREE_CORE], 50), [0, 2]);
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
}
