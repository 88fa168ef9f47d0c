//! What commands about a connection or the server, rather than about data, can reach.

use std::sync::Arc;

use crate::clients::{Client, Clients};
use crate::config::{Config, ConfigStore};
use crate::keyspace::Millis;
use crate::metrics::Stats;

/// What does not change while the process runs.
#[derive(Default)]
pub struct Identity {
    pub started_at: Millis,
    pub process_id: u32,
    pub run_id: String,
    pub os: String,
    pub executable: String,
    /// What the workers run on: `glommio` or `threads`.
    pub runtime: &'static str,
}

/// The administrative plane. Commands on data never see it.
pub struct Admin {
    pub identity: Identity,
    pub config: ConfigStore,
    pub clients: Clients,
    pub stats: Arc<Stats>,
}

pub struct Context<'a> {
    pub admin: &'a Admin,
    pub config: &'a Config,
    pub client: &'a Arc<Client>,
    /// Microseconds since the Unix epoch.
    pub now_micros: u64,
}

impl Context<'_> {
    pub fn now(&self) -> Millis {
        self.now_micros / 1000
    }
}
