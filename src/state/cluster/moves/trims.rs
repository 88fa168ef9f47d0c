//! The slots whose keys a primary has yet to delete, because another node serves them.

use std::collections::VecDeque;

use crate::state::cluster::SlotSet;

#[derive(Default)]
pub struct Trims {
    /// What is left of each job. The first is under way.
    pub jobs: VecDeque<SlotSet>,
    pub started: u64,
    pub completed: u64,
    pub cancelled: u64,
    /// How many keys the latest job began with, and how many it has deleted.
    pub keys: u64,
    pub deleted: u64,
    pub has_begun: bool,
}

impl Trims {
    pub fn slots(&self) -> SlotSet {
        (self.jobs.iter()).fold(SlotSet::default(), |all, job| all.with(job))
    }

    pub fn add(&mut self, slots: &SlotSet) {
        let new = slots.without(&self.slots());
        self.jobs.extend((!new.is_empty()).then_some(new));
    }

    pub fn cancel(&mut self) {
        self.cancelled += self.jobs.drain(..).len() as u64;
        self.has_begun = false;
    }
}
