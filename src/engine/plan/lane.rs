//! A list of steps that one thread runs in one go, with what they leave behind.

use std::sync::PoisonError;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use crossbeam_utils::atomic::AtomicCell;

use super::KEPT_STEPS;
use crate::engine::mailbox::Ticket;
use crate::engine::output::LaneOutput;
use crate::primitives::sync::{Mutex, lock};
use crate::store::keyspace::Keyspace;

#[derive(Default)]
#[repr(align(128))]
pub struct Lane {
    /// The places of its steps in the plan.
    pub steps: Vec<u32>,
    /// How many shards it needs.
    pub shards: usize,
    /// The shards that have reached this rendezvous so far.
    pub lent: Mutex<Vec<Box<Keyspace>>>,
    pub output: Mutex<LaneOutput>,
    /// There is a log, and none of the steps may add to it.
    pub is_read_only: bool,
    /// The first ticket of the log that the lane's replies need not wait for.
    awaited: AtomicCell<Ticket>,
    has_begun: AtomicBool,
    is_finished: AtomicBool,
}

impl Lane {
    #[inline]
    pub fn begin(&self) {
        self.has_begun.store(true, Release);
    }

    #[inline]
    pub fn finish(&self) {
        self.is_finished.store(true, Release);
    }

    pub(super) fn is_finished(&self) -> bool {
        self.is_finished.load(Acquire)
    }

    /// Only for the thread that runs the lane.
    #[inline]
    pub fn await_records(&self, end: Ticket) {
        self.awaited.store(self.awaited.load().max(end));
    }

    #[inline]
    pub(super) fn awaited_records(&self) -> Ticket {
        self.awaited.load()
    }

    #[inline]
    pub(super) fn output(&mut self) -> &mut LaneOutput {
        self.output
            .get_mut()
            .unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn has_begun(&self) -> bool {
        self.has_begun.load(Acquire)
    }

    /// A copy of the lane, which must have finished.
    pub(super) fn copy(&self) -> Self {
        Self {
            steps: self.steps.clone(),
            output: Mutex::new(lock(&self.output).clone()),
            ..Self::default()
        }
    }

    pub(super) fn clear(&mut self) {
        self.steps.clear();
        self.steps.shrink_to(KEPT_STEPS);
        self.output().clear();
        self.is_read_only = false;
        self.awaited = AtomicCell::default();
        *self.has_begun.get_mut() = false;
        *self.is_finished.get_mut() = false;
    }
}
