//! What all of a Sentinel's groups share: the time, the epoch, TILT mode, and the queue of outputs.

use fastrand::Rng;

use super::ledger::Ledger;
use super::names::Names;
use super::periods::Periods;
use super::scripts::Scripts;
use super::{Level, LinkId, ProcessInfo, SentinelOutput};
use crate::config::sentinel::{Options, SentinelState};
use crate::primitives::time::Millis;

pub struct SentinelContext {
    pub now: Millis,
    pub id: String,
    /// The highest epoch that this Sentinel has seen.
    pub epoch: u64,
    pub options: Options,
    pub periods: Periods,
    pub process_info: ProcessInfo,
    /// When TILT mode began. In that mode the Sentinel monitors, but does not act.
    pub tilted_at: Option<Millis>,
    pub tilts: u64,
    pub ledger: Ledger,
    pub names: Names,
    pub scripts: Scripts,
    pub rng: Rng,
    pub outputs: Vec<SentinelOutput>,
    last_link: LinkId,
}

impl SentinelContext {
    pub fn new(state: &SentinelState, process_info: ProcessInfo, now: Millis) -> Self {
        let groups = state.groups.values();
        let epochs = groups.map(|group| group.config_epoch.max(group.vote_epoch));
        Self {
            now,
            id: state.id.clone(),
            epoch: epochs.fold(state.epoch, u64::max),
            options: state.options.clone(),
            periods: Periods::default(),
            rng: Rng::with_seed(process_info.seed),
            process_info,
            tilted_at: None,
            tilts: 0,
            ledger: Ledger::default(),
            names: Names::default(),
            scripts: Scripts::default(),
            outputs: Vec::new(),
            last_link: 0,
        }
    }

    /// A gap in time starts TILT mode, because the Sentinel can no longer trust its records of who has been
    /// silent.
    pub fn set_time(&mut self, now: Millis) {
        let gap = now.saturating_sub(self.now);
        self.now += gap;
        if gap > self.periods.tilt_trigger {
            self.tilted_at = Some(self.now);
            self.tilts += 1;
            self.event(Level::Warning, "+tilt", "#tilt mode entered".into());
        } else if self.tilted_at.is_some() && self.is_due(self.tilted_at, self.periods.tilt) {
            self.tilted_at = None;
            self.event(Level::Warning, "-tilt", "#tilt mode exited".into());
        }
    }

    pub fn is_tilted(&self) -> bool {
        self.tilted_at.is_some()
    }

    pub fn age(&self, time: Millis) -> Millis {
        self.now.saturating_sub(time)
    }

    /// Whether something has not happened within the period.
    pub fn is_due(&self, last: Option<Millis>, period: Millis) -> bool {
        last.is_none_or(|last| self.age(last) >= period)
    }

    /// Whether a state has lasted for longer than the period.
    pub fn has_lasted(&self, since: Option<Millis>, period: Millis) -> bool {
        since.is_some_and(|since| self.age(since) > period)
    }

    pub fn event(&mut self, level: Level, name: &'static str, text: String) {
        self.outputs.push(SentinelOutput::Event(level, name, text));
    }

    pub fn log(&mut self, level: Level, text: String) {
        self.outputs.push(SentinelOutput::Log(level, text));
    }

    pub fn new_link(&mut self) -> LinkId {
        self.last_link += 1;
        self.last_link
    }
}
