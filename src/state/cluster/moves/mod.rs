//! Atomic slot migration, in Redis's protocol. This is the state that commands share with the thread that moves
//! slots. A node has one task at a time. Whoever needs both locks takes the view's first.

mod channel;
mod task;
mod trims;

use std::collections::VecDeque;

use crossbeam_channel::{Receiver, Sender};

use self::channel::Tap;
pub use self::channel::{Channel, Destination};
pub use self::task::{Operation, Phase, SlotMove, SourceNotice};
use self::trims::Trims;
use super::SlotSet;
use crate::primitives::sync::{Mutex, MutexGuard, lock};
use crate::primitives::time::Millis;
use crate::state::clients::Client;
use crate::stats::Gauge;

pub struct SlotMoves {
    state: Mutex<MoveState>,
    turn: Mutex<()>,
    wake: Sender<()>,
    pub(crate) wakeups: Receiver<()>,
    pub tap: Tap,
    /// The writes that have arrived and wait for the end of the snapshot, in bytes, and the most that there have been.
    pub input_bytes: Gauge,
    pub peak_input_bytes: Gauge,
}

#[derive(Default)]
pub struct MoveState {
    /// A task that has failed stays here. An import is then tried again.
    pub current: Option<SlotMove>,
    /// The newest comes first.
    pub ended: VecDeque<SlotMove>,
    /// The connections of the node that the current task sends slots to.
    pub destination: Option<Destination>,
    pub trims: Trims,
    attempts: u64,
}

impl Default for SlotMoves {
    fn default() -> Self {
        let (wake, wakeups) = crossbeam_channel::bounded(1);
        Self {
            state: Mutex::default(),
            turn: Mutex::default(),
            wake,
            wakeups,
            tap: Tap::default(),
            input_bytes: Gauge::default(),
            peak_input_bytes: Gauge::default(),
        }
    }
}

impl SlotMoves {
    /// Whoever changes the task must then call [`Self::wake`].
    pub fn state(&self) -> MutexGuard<'_, MoveState> {
        lock(&self.state)
    }

    pub fn wake(&self) {
        // If the channel is full, the thread will wake anyway.
        _ = self.wake.try_send(());
    }

    /// An import holds this from when it checks that it may write until it has written.
    pub fn begin_turn(&self) -> MutexGuard<'_, ()> {
        lock(&self.turn)
    }

    /// Whether another node's writes may still arrive for keys that are here.
    pub fn is_importing(&self) -> bool {
        let state = self.state();
        (state.running_import()).is_some_and(|task| task.phase != Phase::Takeover)
    }

    /// Appends what waits to be sent on one of the destination's connections.
    pub fn pull(&self, client: &Client, out: &mut Vec<u8>) {
        let mut state = self.state();
        let channel = (state.destination.as_mut()).and_then(|it| it.channel_of(client));
        Channel::pull(channel, client, out);
    }

    pub fn output_bytes(&self) -> usize {
        let state = self.state();
        (state.destination.as_ref()).map_or(0, |it| it.stream.queued_bytes())
    }
}

impl MoveState {
    /// Makes this the current task, as a new attempt. `flushes` is the shards' count of flushes.
    pub fn begin(&mut self, mut task: SlotMove, flushes: u64) {
        self.attempts += 1;
        task.attempt = self.attempts;
        task.flushes = flushes;
        self.current = Some(task);
    }

    /// The current task, unless this attempt at it has been ended or replaced.
    pub fn attempt(&mut self, attempt: u64) -> Option<&mut SlotMove> {
        self.current.as_mut().filter(|task| task.attempt == attempt)
    }

    pub fn running_import(&self) -> Option<&SlotMove> {
        let task = self.current.as_ref();
        task.filter(|task| task.operation == Operation::Import && task.is_running())
    }

    /// As CLUSTER INFO counts them.
    pub fn active_tasks(&self) -> usize {
        let is_active = |task: &&SlotMove| task.operation == Operation::Import || task.is_running();
        self.current.iter().filter(is_active).count()
    }

    /// The slots whose keys are arriving, or wait to be deleted.
    pub fn unsettled_slots(&self) -> SlotSet {
        let trimmed = self.trims.slots();
        (self.running_import()).map_or(trimmed.clone(), |task| trimmed.with(&task.slots))
    }

    pub fn fail(&mut self, cause: &str) {
        if let Some(slots) = self.running_import().map(|task| task.slots.clone()) {
            self.trims.add(&slots);
        }
        if let Some(task) = &mut self.current {
            task.fail(cause);
        }
    }

    /// `kept` is the most ended tasks to remember.
    pub fn cancel(&mut self, cause: &str, now: Millis, kept: usize) {
        self.fail(&format!("Cancelled due to {cause}"));
        self.end(Phase::Canceled, now, kept);
    }

    pub fn end(&mut self, phase: Phase, now: Millis, kept: usize) {
        if let Some(mut task) = self.current.take() {
            task.phase = phase;
            task.ended_at = Some(now);
            self.ended.push_front(task);
            self.ended.truncate(kept);
        }
    }
}
