//! The configuration: tables of directives, the files that set them, and immutable snapshots that
//! threads share.

mod acl;
mod change;
mod cluster;
mod command_line;
mod delay;
mod directives;
mod encodings;
mod general;
mod groups;
mod jitter;
mod kept;
pub(crate) mod lines;
mod log;
mod memory;
mod modules;
mod monitoring;
mod network;
mod output_limits;
mod persistence;
mod process;
pub(crate) mod reader;
mod replication;
mod scripting;
mod search;
pub mod sentinel;
pub(crate) mod setting;
mod slots;
mod store;
#[cfg(test)]
pub(crate) mod tests;
pub mod tls;
mod tracking;
pub mod users;
pub(crate) mod values;

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::path::PathBuf;
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64_with_seed;

pub use self::acl::AclSettings;
pub use self::change::ConfigChange;
pub use self::cluster::{ClusterSettings, EndpointKind, is_plain_name};
pub use self::command_line::{Invocation, from_command_line};
pub use self::delay::KeyDelay;
pub use self::directives::{Access, Directive, Flags, Resource};
pub use self::kept::{Group, Standing};
pub use self::log::{LogFormat, LogSettings, TimeFormat};
pub use self::monitoring::{LogLimits, MonitoringSettings};
pub use self::network::Network;
pub use self::output_limits::{OutputLimit, OutputLimits};
pub use self::persistence::{Fsync, Persistence};
pub use self::process::{Allowed, OomScore, Process, StopOptions, Supervised};
pub use self::reader::STATEMENTS;
pub use self::replication::{Primary, ReplicationSettings, SyncLoad};
pub use self::setting::Setting;
pub use self::slots::{SlotFigures, SlotSettings};
pub use self::store::ConfigStore;
use crate::catalog::Renames;
use crate::stats::GroupRule;
use crate::store::keyspace::{Expiry, MAX_SHARDS, Router, Settings};

/// Descriptors kept for listeners, pollers and files.
const RESERVED_FILES: usize = 32;
const FILES_PER_WORKER: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spread {
    /// Connections stay on as few workers as can serve them.
    Adaptive,
    Always,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Host {
    Ip(IpAddr),
    /// It is looked up when the server begins to listen.
    Name(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BindAddress {
    pub host: Host,
    /// The server starts without this address if the machine does not have it.
    pub optional: bool,
}

/// What the machine allows, which defaults and checks depend on.
#[derive(Clone, Copy, Debug)]
pub struct Machine {
    pub cores: usize,
    pub open_files: usize,
}

impl Machine {
    pub fn max_clients(self) -> usize {
        self.open_files
            .saturating_sub(RESERVED_FILES + FILES_PER_WORKER * self.cores)
            .max(1)
    }
}

#[derive(Clone, Debug)]
pub struct Config {
    pub machine: Machine,
    /// The configuration file, if there is one.
    pub file: Option<PathBuf>,
    /// The working directory at startup, before `dir` was applied.
    pub(crate) started_in: PathBuf,
    pub port: u16,
    pub bind: Vec<BindAddress>,
    pub dir: PathBuf,
    /// Empty if there is none.
    pub requirepass: Vec<u8>,
    pub protected_mode: bool,
    pub maxclients: usize,
    pub shards: usize,
    /// Empty if keys are hashed with a random seed.
    pub hash_seed: Vec<u8>,
    pub spread: Spread,
    /// 0 turns the metrics page off.
    pub metrics_port: u16,
    pub metrics_bind: Vec<BindAddress>,

    pub client_query_buffer_limit: usize,
    pub output_limits: OutputLimits,
    /// 0 means half of the free memory.
    pub reply_memory: usize,
    client_memory: memory::ClientMemory,
    pub data: Settings,
    pub groups: Vec<GroupRule>,
    /// `cache-curve`.
    pub has_curve: bool,
    pub persistence: Persistence,
    pub network: Network,
    pub tls: crate::config::tls::TlsSettings,
    /// The certificates and keys that `tls` names, once they are loaded. `None` if TLS is not used.
    pub tls_context: Option<Arc<crate::config::tls::TlsContext>>,
    pub process: Process,
    pub log: LogSettings,
    pub monitoring: MonitoringSettings,
    pub cluster: ClusterSettings,
    pub slots: SlotSettings,
    pub replication: ReplicationSettings,
    pub scripting: scripting::ScriptSettings,
    pub acl: AclSettings,
    pub renames: Renames,
    /// In a Sentinel, the state that it started with.
    pub sentinel: Option<sentinel::SentinelState>,
    /// A line for the log about each `loadmodule`.
    pub module_warnings: Vec<String>,
    /// The values of the directives that have no effect, where they differ from the defaults.
    kept: BTreeMap<&'static str, Vec<u8>>,
}

impl Config {
    pub fn new(machine: Machine) -> Self {
        let both = |v4: Ipv4Addr, v6: Ipv6Addr| {
            let address = |ip, optional| BindAddress {
                host: Host::Ip(ip),
                optional,
            };
            vec![address(v4.into(), false), address(v6.into(), true)]
        };
        Self {
            machine,
            file: None,
            started_in: PathBuf::new(),
            port: 6379,
            bind: both(Ipv4Addr::UNSPECIFIED, Ipv6Addr::UNSPECIFIED),
            dir: PathBuf::from("."),
            requirepass: Vec::new(),
            protected_mode: true,
            maxclients: machine.max_clients().min(10_000),
            shards: machine.cores.min(MAX_SHARDS),
            hash_seed: Vec::new(),
            spread: Spread::Adaptive,
            metrics_port: 0,
            metrics_bind: both(Ipv4Addr::LOCALHOST, Ipv6Addr::LOCALHOST),

            client_query_buffer_limit: 1 << 30,
            output_limits: OutputLimits::default(),
            reply_memory: 0,
            client_memory: memory::ClientMemory::Bytes(0),
            data: Settings::default(),
            groups: Vec::new(),
            has_curve: true,
            persistence: Persistence::default(),
            network: Network::default(),
            tls: crate::config::tls::TlsSettings::default(),
            tls_context: None,
            process: Process::default(),
            log: LogSettings::default(),
            monitoring: MonitoringSettings::default(),
            cluster: Default::default(),
            slots: Default::default(),
            replication: Default::default(),
            scripting: Default::default(),
            acl: AclSettings::default(),
            renames: Renames::default(),
            sentinel: None,
            module_warnings: Vec::new(),
            kept: BTreeMap::new(),
        }
    }

    /// `seed` decides which shard has which key, unless there is a `hash-seed`.
    pub fn router(&self, mut seed: [u64; 4]) -> Router {
        if !self.hash_seed.is_empty() {
            seed = [0, 1, 2, 3].map(|word| xxh3_64_with_seed(&self.hash_seed, word));
        }
        Router::new(self.shards, seed).clustered_if(self.cluster.is_enabled)
    }

    /// A configuration for replaying a log. It lifts whatever could refuse or alter a command that once
    /// succeeded.
    pub fn for_replay(&self) -> Self {
        let mut config = self.clone();
        config.data.expiry = Expiry::Suspended;
        config.data.max_string_len = u32::MAX as usize;
        config.data.jitter.clear();
        config
    }

    /// The server's mode, as INFO and HELLO report it.
    pub fn mode(&self) -> &'static str {
        match self.sentinel {
            Some(_) => "sentinel",
            None if self.cluster.is_enabled => "cluster",
            None => "standalone",
        }
    }

    /// One worker for each core that has a shard.
    pub fn workers(&self) -> usize {
        self.shards.min(self.machine.cores)
    }

    pub fn client_ports(&self) -> Vec<u16> {
        let ports = [self.port, self.tls.port].into_iter();
        ports.filter(|&port| port != 0).collect()
    }

    /// Warns of the directives without effect that have been set since `before`.
    pub fn warn_of_idle_directives(&self, before: &Self) {
        let changed = self
            .kept
            .iter()
            .filter(|&(name, value)| before.kept.get(name) != Some(value));
        let names: Vec<_> = changed.map(|(name, _)| *name).collect();
        if !names.is_empty() {
            tracing::warn!("These directives have no effect here: {}", names.join(", "));
        }
    }
}
