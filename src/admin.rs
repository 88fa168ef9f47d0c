//! What the threads share besides the shards. Commands on data never see it.

use std::sync::{Arc, OnceLock};

use arc_swap::ArcSwap;

use crate::acl::Acl;
use crate::clients::Clients;
use crate::cluster::{Membership, Migrations, Routes};
use crate::commands::Registry;
use crate::config::{Config, ConfigStore};
use crate::keyspace::{Millis, Position, Upkeep};
use crate::monitoring::Observatory;
use crate::obstacles::Obstacles;
use crate::persistence::Storage;
use crate::replication::Replication;
use crate::scripting::Scripting;
use crate::sentinel::Desk;
use crate::stats::{CommandStats, Stats, WorkerStats};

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
    /// Whether systemd is told how the server is doing.
    pub is_supervised: bool,
    /// The machine's, in bytes.
    pub system_memory: u64,
}

impl Identity {
    pub fn uptime_seconds(&self, now: Millis) -> u64 {
        now.saturating_sub(self.started_at) / 1000
    }
}

pub struct Admin {
    pub identity: Identity,
    pub config: ConfigStore,
    pub acl: Acl,
    pub clients: Clients,
    pub stats: Arc<Stats>,
    pub storage: Storage,
    pub observatory: Observatory,
    pub scripting: Scripting,
    /// They mean something only on a cluster node.
    pub routes: ArcSwap<Routes>,
    pub migrations: Migrations,
    /// A cluster node has one before it accepts any client.
    pub membership: OnceLock<Membership>,
    pub replication: Replication,
    /// Set in a Sentinel, before any client is served.
    pub sentinel: OnceLock<Desk>,
}

impl Admin {
    /// For a thread that holds all shards. A new `requirepass` becomes the default user's password.
    pub fn reconfigure(&self, config: Config) {
        if config.requirepass != self.config.current().requirepass {
            self.acl
                .require_password(&self.clients, &config.requirepass);
        }
        self.replication.configure(&config);
        self.config.replace(config);
    }

    /// What the server may remove of its own accord.
    #[inline]
    pub fn upkeep(&self, config: &Config, now: Millis) -> Upkeep {
        let holding = self.storage.obstacles() & Obstacles::HOLDING;
        if self.clients.pause.at(now).is_some() {
            Upkeep::Nothing
        } else if holding.is_empty() {
            Upkeep::All
        } else if holding.bits() == Obstacles::REPLICA.bits()
            && !config.replication.ignores_maxmemory
        {
            Upkeep::OnlyEviction
        } else {
            Upkeep::Nothing
        }
    }

    /// Each command that has been run or rejected, by its name.
    pub fn used_commands(&self) -> impl Iterator<Item = (&'static str, CommandStats)> {
        let commands = Registry::get().all().iter();
        commands.filter_map(|command| Some((command.name, self.stats.of_command(command.id)?)))
    }
}

/// The server as of one step.
#[derive(Clone, Copy)]
pub struct Scene<'a> {
    pub admin: &'a Admin,
    pub config: &'a Config,
    /// The figures of the thread that this is on.
    pub poster: &'a WorkerStats,
    /// By the server's clock, which is never set back. See [`Self::date_micros`].
    pub now_micros: u64,
    /// Meaningless for a command that runs on no shard.
    pub position: Position,
}

impl Scene<'_> {
    pub fn now(&self) -> Millis {
        self.now_micros / 1000
    }

    /// The time as clients are told it, in microseconds since the Unix epoch.
    pub fn date_micros(&self) -> u64 {
        self.admin.stats.date_of(self.now()) * 1000 + self.now_micros % 1000
    }

    /// A command about the connection is only if a transaction has queued it.
    pub fn is_on_shard(&self) -> bool {
        self.position != Position::default()
    }

    #[inline]
    pub fn lua_memory_limit(&self) -> usize {
        self.config
            .scripting
            .memory_limit_under(self.admin.stats.process.memory_ceiling.get())
    }
}
