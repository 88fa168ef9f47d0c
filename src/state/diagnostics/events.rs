//! The events of the latency monitor. For each kind of event, the longest one in each second is kept.

use std::collections::{BTreeMap, VecDeque};

const KEPT_SAMPLES: usize = 160;

#[derive(Default)]
pub struct Series {
    /// Unix times and milliseconds, the oldest first. There is at least one.
    pub samples: VecDeque<(u64, u64)>,
    pub longest: u64,
}

#[derive(Default)]
pub struct Events(pub BTreeMap<&'static str, Series>);

impl Events {
    pub(super) fn add(&mut self, name: &'static str, second: u64, millis: u64) {
        let series = self.0.entry(name).or_default();
        series.longest = series.longest.max(millis);
        match series.samples.back_mut() {
            Some((last, longest)) if *last >= second => *longest = millis.max(*longest),
            _ => series.samples.push_back((second, millis)),
        }
        if series.samples.len() > KEPT_SAMPLES {
            series.samples.pop_front();
        }
    }

    pub fn find(&self, name: &[u8]) -> Option<&Series> {
        self.0.get(str::from_utf8(name).ok()?)
    }
}
