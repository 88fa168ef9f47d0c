//! What the threads share besides the shards. Commands on data never see it.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::task::Waker;

use arc_swap::ArcSwap;

use super::Footprint;
use super::acl::Acl;
use super::clients::{Client, Clients, Usage};
use super::cluster::{Membership, Migrations, Routes, SlotMoves};
use super::control::ControlInbox;
use super::diagnostics::{Diagnostics, Observation};
use super::persistence::{Appender, LogNames, Records, SaveStatus};
use super::replication::Replication;
use super::sentinel::SentinelHandle;
use super::{ServerStatus, StatusFlags};
use crate::catalog::Registry;
use crate::config::users::{Denial, Site};
use crate::config::{Config, ConfigChange, ConfigStore};
use crate::lua::Scripting;
use crate::primitives::time::{Millis, Position};
use crate::primitives::wakeup::Wakeup;
use crate::resp::Error;
use crate::stats::{CommandStats, Stats, WorkerStats};
use crate::store::compression::Library;
use crate::store::keyspace::{Db, ExpiryMode, Predictor};

/// The threads that post turns and are not workers.
#[derive(Clone, Copy)]
pub enum ServiceThread {
    Control,
    /// A replica's connection to its primary.
    Link,
    /// The thread that carries out MIGRATE.
    Migrate,
    Cluster,
    /// The thread that carries out atomic slot migrations.
    SlotMover,
    Sentinel,
    /// The thread that trains dictionaries for compression.
    Trainer,
    /// The thread that gives memory back to the system.
    Reclaimer,
    /// The thread that serves a worker's clients while that is in a slow command.
    Watchdog,
}

impl ServiceThread {
    pub const COUNT: usize = Self::Watchdog as usize + 1;
}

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
    /// The machine's memory, in bytes.
    pub system_memory: u64,
}

impl Identity {
    pub fn uptime_seconds(&self, now: Millis) -> u64 {
        now.saturating_sub(self.started_at) / 1000
    }
}

pub struct ServerState {
    pub identity: Identity,
    pub config: ConfigStore,
    pub acl: Acl,
    pub clients: Clients,
    pub stats: Arc<Stats>,
    pub dictionaries: Arc<Library>,
    pub predictor: Arc<Predictor>,
    pub status: ServerStatus,
    pub control: ControlInbox,
    pub aof: Appender,
    pub saves: SaveStatus,
    /// One for each worker.
    pub wakeups: Vec<Arc<Wakeup>>,
    pub diagnostics: Diagnostics,
    pub scripting: Arc<Scripting>,
    /// Which node serves each slot. Only a cluster node uses this.
    pub routes: ArcSwap<Routes>,
    pub migrations: Migrations,
    pub slot_moves: SlotMoves,
    /// A cluster node has one before it accepts any client.
    pub membership: OnceLock<Membership>,
    pub replication: Replication,
    /// Set in a Sentinel, before any client is served.
    pub sentinel: OnceLock<SentinelHandle>,
}

impl ServerState {
    /// There is a worker for each waker, which must rouse it from sleep.
    pub fn new(config: Config, identity: Identity, wakers: Vec<Waker>) -> Self {
        let wakeups: Vec<_> = wakers.into_iter().map(Wakeup::new).map(Arc::new).collect();
        let stats = Arc::new(Stats::new(
            config.shards,
            wakeups.len(),
            ServiceThread::COUNT,
        ));
        stats.groups.declare(&config.groups);
        let status = ServerStatus::default();
        let dictionaries = Arc::new(Library::new(Arc::clone(&stats.dictionaries)));
        let diagnostics = Diagnostics::default();
        diagnostics.slot_stats.configure(&config);
        Self {
            identity,
            replication: Replication::new(&config, status.clone()),
            acl: Acl::new(config.users(), Arc::clone(&dictionaries)),
            dictionaries,
            predictor: Arc::new(Predictor::new(&stats, config.has_curve)),
            aof: Appender::new(status.clone(), LogNames::new(&config.renames)),
            scripting: Arc::new(Scripting::new(config.shards)),
            config: ConfigStore::new(config),
            clients: Clients::new(&wakeups, &stats),
            control: ControlInbox::default(),
            saves: SaveStatus::default(),
            diagnostics,
            routes: ArcSwap::default(),
            migrations: Migrations::default(),
            slot_moves: SlotMoves::default(),
            sentinel: OnceLock::new(),
            membership: OnceLock::new(),
            status,
            wakeups,
            stats,
        }
    }

    /// Replaces the configuration. The caller must hold all shards. A new `requirepass` becomes the default
    /// user's password.
    pub fn reconfigure(&self, config: Config) {
        let old = self.config.current();
        if config.groups != old.groups {
            self.stats.groups.declare(&config.groups);
        }
        if config.has_curve != old.has_curve {
            self.predictor.switch(config.has_curve);
        }
        if config.requirepass != old.requirepass {
            self.acl
                .require_password(&self.clients, &config.requirepass);
        }
        self.replication.configure(&config);
        self.diagnostics.slot_stats.configure(&config);
        self.config.replace(config);
    }

    /// Replaces the configuration with an edited copy. The caller holds all shards.
    pub fn edit_config(&self, edit: impl FnOnce(&mut Config)) {
        let mut config = Config::clone(&self.config.current());
        edit(&mut config);
        self.reconfigure(config);
    }

    /// Puts a prepared CONFIG SET into effect. The caller holds all shards.
    pub fn commit(&self, change: &ConfigChange) -> Result<(), Error> {
        self.reconfigure(change.applied_to(&self.config.current())?);
        Ok(())
    }

    /// Whether a MIGRATE or a change to the cluster is under way. Both pass back and forth between threads.
    pub fn awaits_cluster_threads(&self) -> bool {
        let changes = self.membership.get().map(|it| it.under_way.load(Relaxed));
        changes.unwrap_or(0) + self.migrations.unanswered.load(Relaxed) > 0
    }

    /// Tells the shards which slots have keys here that this node does not serve. `db` holds all shards.
    pub fn hide_unserved_slots(&self, db: &mut Db) {
        if let Some(view) = self.membership.get().map(Membership::view) {
            db.set_unserved(&match view.myself().is_primary() {
                true => (self.slot_moves.state().unsettled_slots()).without(&view.kept_slots()),
                false => view.leftover_slots(),
            });
        }
    }

    /// Counts the records that go to replicas as traffic of their slots, if that is wanted.
    #[inline]
    pub fn count_replicated(&self, turns: &[Records]) {
        let stats = &self.diagnostics.slot_stats;
        if stats.counts_traffic() {
            let replicas = self.replication.state().followers.iter().count();
            (turns.iter()).for_each(|it| stats.note_replicated(&it.for_replicas(), replicas));
        }
    }

    pub fn flushes(&self) -> u64 {
        self.stats.of_shards(|shard| shard.flushes.total())
    }

    pub fn cluster_link_count(&self) -> u64 {
        let membership = self.membership.get();
        membership.map_or(0, |it| it.view().link_count() as u64)
    }

    pub fn cluster_unsent_bytes(&self) -> u64 {
        self.membership.get().map_or(0, Membership::unsent_bytes)
    }

    pub fn simulated_failures(&self) -> u64 {
        let flags = self.sentinel.get().map(|it| &it.simulated_failures);
        flags.map_or(0, |flags| flags.load(Relaxed).into())
    }

    pub fn footprint(&self) -> Footprint {
        Footprint::new(&self.stats, &self.clients.census())
    }

    /// Whether this is a replica whose clients' writes go to no other server. A primary that has just been demoted
    /// still passes on the writes that were under way.
    #[inline]
    pub fn keeps_writes_local(&self) -> bool {
        self.status.get().contains(StatusFlags::REPLICA) && !self.replication.is_feeding()
    }

    /// Whether the server may expire and evict keys by itself at present.
    #[inline]
    pub fn expiry_mode(&self, config: &Config, now: Millis) -> ExpiryMode {
        let holding = self.status.get() & StatusFlags::HOLDING;
        if self.clients.pause.at(now).is_some() {
            ExpiryMode::Nothing
        } else if holding.is_empty() {
            ExpiryMode::All
        } else if holding.bits() == StatusFlags::REPLICA.bits()
            && !config.replication.ignores_maxmemory
        {
            ExpiryMode::OnlyEviction
        } else {
            ExpiryMode::Nothing
        }
    }

    pub fn usage_by_user(&self) -> Vec<(Vec<u8>, Usage)> {
        let users = self.acl.users();
        self.clients.usage_by_user(|name| users.contains_key(name))
    }

    /// Each command that has been run or rejected, by its name.
    pub fn used_commands(&self) -> impl Iterator<Item = (&'static str, CommandStats)> {
        let commands = Registry::get().all().iter();
        commands.filter_map(|command| Some((command.name, self.stats.of_command(command.id)?)))
    }
}

/// The server as of one step.
#[derive(Clone, Copy)]
pub struct StepContext<'a> {
    pub server: &'a ServerState,
    pub config: &'a Config,
    /// The counters of the worker that is running the command.
    pub poster: &'a WorkerStats,
    /// The time on the server's clock, which is never set back. [`Self::date_micros`] gives it as a date.
    pub now_micros: u64,
    /// Where the command stands in the order of all commands. It has no meaning for a command that runs on no
    /// shard.
    pub position: Position,
}

impl StepContext<'_> {
    pub fn now(&self) -> Millis {
        self.now_micros / 1000
    }

    /// The time as clients are told it, in microseconds since the Unix epoch.
    pub fn date_micros(&self) -> u64 {
        self.server.stats.date_of_micros(self.now_micros)
    }

    /// Adds a denied command to ACL LOG and to the counters.
    #[cold]
    pub fn record_denial(&self, denial: &Denial, client: &Client, site: Site) {
        if let Denial::Right {
            user,
            reason,
            object,
        } = denial
        {
            let log = &self.server.acl.log;
            log.record(
                (self.config, self.now()),
                client,
                *reason,
                site,
                object,
                user,
            );
        }
    }

    /// What the slow log, MONITOR and the hot keys need to know of the step.
    #[inline]
    pub fn observation(&self) -> Observation<'_> {
        Observation {
            config: self.config,
            clients: &self.server.clients,
            stats: &self.server.stats,
            now_micros: self.now_micros,
            position: self.position,
        }
    }

    /// Whether this step runs on a shard. Commands about the connection do so only inside MULTI.
    pub fn is_on_shard(&self) -> bool {
        self.position != Position::default()
    }

    #[inline]
    pub fn lua_memory_limit(&self) -> usize {
        self.config
            .scripting
            .memory_limit_under(self.server.stats.process.memory_ceiling.get())
    }
}
