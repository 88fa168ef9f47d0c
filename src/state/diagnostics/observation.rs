//! When and where a command has run, with the parts of the server that its observers use.

use crate::config::Config;
use crate::primitives::time::{Millis, Position};
use crate::state::clients::Clients;
use crate::stats::Stats;

pub struct Observation<'a> {
    pub config: &'a Config,
    pub clients: &'a Clients,
    pub stats: &'a Stats,
    /// By the server's clock.
    pub now_micros: u64,
    pub position: Position,
}

impl Observation<'_> {
    pub fn now(&self) -> Millis {
        self.now_micros / 1000
    }
}
