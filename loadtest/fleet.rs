//! Starts the three servers alike, and keeps them up from one case to the next while they fit.

use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use support::{
    Launch, Peer, Server, Value, free_port, http_get, is_peer, poll, shardine_binary, version_of,
};

use crate::cases::scripts::{LIBRARY, SOURCES};
use crate::control::Control;
use crate::endpoint::UNIX_SOCKET;
use crate::generator::fill;
use crate::options::Options;
use crate::process::{allowed_cores, run_on};
use crate::statistics::{NAMES, Trio};
use crate::workload::{Dataset, Duty, Placement};

const SCRAPE_PERIOD: Duration = Duration::from_secs(1);

const REDIS: usize = 1;

pub struct Fleet {
    binaries: Trio<PathBuf>,
    peers: Trio<bool>,
    shards: u32,
    scrapes: bool,
    modules: Vec<String>,
    allowed_cores: Vec<usize>,
    server_core: usize,
    client_core: usize,
    running: Option<Running>,
}

struct Running {
    servers: Trio<Server>,
    placement: Placement,
    duty: Duty,
    dataset: Dataset,
}

/// Does something for each server in turn, and names the one for which it fails.
pub fn each_server<T>(mut action: impl FnMut(usize) -> Result<T>) -> Result<Trio<T>> {
    let mut named = |server: usize| action(server).context(NAMES[server]);
    Ok([named(0)?, named(1)?, named(2)?])
}

impl Fleet {
    pub fn new(options: &Options) -> Result<Self> {
        let locate =
            |flag: &Option<PathBuf>, peer: Peer| flag.clone().map_or_else(|| peer.locate(), Ok);
        let allowed_cores = allowed_cores()?;
        let cores = options.cores.as_ref().unwrap_or(&allowed_cores);
        let [server_core, .., client_core] = cores[..] else {
            bail!("two cores are needed: one for the servers and one for the client");
        };
        for core in cores {
            ensure!(allowed_cores.contains(core), "core {core} is not available");
        }
        let binaries = [
            options.shardine.clone().unwrap_or_else(shardine_binary),
            locate(&options.redis, Peer::Redis)?,
            locate(&options.valkey, Peer::Valkey)?,
        ];
        Ok(Self {
            peers: each_server(|server| Ok(is_peer(&binaries[server])?))?,
            binaries,
            shards: options.shards,
            modules: options.modules.clone(),
            scrapes: options.scrape,
            allowed_cores,
            server_core,
            client_core,
            running: None,
        })
    }

    pub fn cores(&self) -> &[usize] {
        &self.allowed_cores
    }

    pub fn shardine(&self) -> &Path {
        &self.binaries[0]
    }

    pub fn binary(&self, server: usize) -> &Path {
        &self.binaries[server]
    }

    pub fn versions(&self) -> Result<Trio<String>> {
        each_server(|server| Ok(version_of(&self.binaries[server])?))
    }

    /// Whether a peer's binary runs in this place, as one may in shardine's.
    pub fn is_peer(&self, server: usize) -> bool {
        self.peers[server]
    }

    /// Servers that hold `dataset`: those of the last case if they do, or else new ones.
    pub fn holding(
        &mut self,
        dataset: Dataset,
        placement: Placement,
        duty: Duty,
    ) -> Result<&Trio<Server>> {
        let fits = |running: &Running| {
            (running.dataset, running.placement, running.duty) == (dataset, placement, duty)
        };
        let running = match self.running.take().filter(fits) {
            Some(running) => running,
            None => {
                let servers = self.fresh_on_duty(placement, duty, &dataset)?;
                each_server(|server| match offers(&servers[server], dataset.fill)? {
                    true => fill(servers[server].address(), &dataset),
                    false => Ok(()),
                })?;
                each_server(|server| {
                    let command = ["FUNCTION", "LOAD", "REPLACE", LIBRARY];
                    Ok(servers[server].client().try_call(&command)?)
                })?;
                for (_, source) in SOURCES {
                    each_server(|server| {
                        Ok(servers[server]
                            .client()
                            .try_call(&["SCRIPT", "LOAD", source])?)
                    })?;
                }
                Running {
                    servers,
                    placement,
                    duty,
                    dataset,
                }
            }
        };
        Ok(&self.running.insert(running).servers)
    }

    /// New, empty servers.
    pub fn fresh(&mut self, placement: Placement) -> Result<Trio<Server>> {
        self.stop();
        each_server(|server| self.start(server, placement, |launch| launch))
    }

    pub fn fresh_on_duty(
        &mut self,
        placement: Placement,
        duty: Duty,
        dataset: &Dataset,
    ) -> Result<Trio<Server>> {
        self.stop();
        each_server(|server| {
            let settings = settings_for(duty, dataset)?;
            let settings: Vec<&str> = settings.split_whitespace().collect();
            let started = self.start(server, placement, |launch| launch.args(&settings))?;
            if duty == Duty::Cluster {
                let mut control = Control::of(&started)?;
                control.run("CLUSTER ADDSLOTSRANGE 0 16383")?;
                let is_up = |info: Value| info.info_field("cluster_state") == Some("ok");
                poll(|| control.run("CLUSTER INFO").is_ok_and(is_up).then_some(()))
                    .context("the cluster stayed down")?;
            }
            Ok(started)
        })
    }

    /// One more server, once it has loaded its files. This thread is left where the placement puts the client.
    pub fn start(
        &self,
        server: usize,
        placement: Placement,
        adjust: impl FnOnce(Launch) -> Launch,
    ) -> Result<Server> {
        let (server_cores, client_cores) = match placement {
            Placement::Pinned => (&[self.server_core][..], &[self.client_core][..]),
            Placement::Opposite => (&[self.client_core][..], &[self.client_core][..]),
            Placement::Defaults => (&self.allowed_cores[..], &self.allowed_cores[..]),
        };
        let mut launch = adjust(Launch::new(&self.binaries[server]));
        if placement != Placement::Defaults && !self.is_peer(server) {
            launch = launch.args(&["--shards", &self.shards.to_string()]);
        }
        for module in self.modules.iter().filter(|_| server == REDIS) {
            launch = launch.args(&["--loadmodule", module]);
        }
        let metrics_port = (self.scrapes && !self.is_peer(server))
            .then(free_port)
            .transpose()?;
        if let Some(port) = metrics_port {
            launch = launch.args(&["--metrics-port", &port.to_string()]);
        }
        run_on(server_cores)?;
        let started = launch.start();
        run_on(client_cores)?;
        let started = started?;
        started.client().call_once_loaded(&["DBSIZE"])?;
        if let Some(port) = metrics_port {
            http_get(port, "/metrics")?;
            // It ends with the server.
            thread::spawn(move || {
                while http_get(port, "/metrics").is_ok() {
                    thread::sleep(SCRAPE_PERIOD);
                }
            });
        }
        Ok(started)
    }

    /// Stops the servers that were kept up, and returns the logs of any that had died.
    pub fn stop(&mut self) -> String {
        let servers = self.running.take().map(|running| running.servers);
        let mut logs = String::new();
        for (mut server, name) in servers.into_iter().flatten().zip(NAMES) {
            if let Some(status) = server.exit_status() {
                logs += &format!("\n{name} ended ({status}):\n{}", server.log());
            }
        }
        logs
    }
}

/// Whether a server has the command that a template begins with, and the options in it that only Valkey may have.
pub fn offers(server: &Server, template: &str) -> Result<bool> {
    let name = template.split(' ').next().unwrap_or_default();
    let mut control = Control::of(server)?;
    let reply = control.run(&format!("COMMAND INFO {name}"))?;
    let docs = control.run(&format!("COMMAND DOCS {name}"))?;
    let lacks = |option: &str| template.contains(option) && !has_word(&docs, option);
    Ok(reply.as_items().is_some_and(|found| !found[0].is_null())
        && !["BYPOLYGON", "NOSCORES"].into_iter().any(lacks))
}

fn has_word(reply: &Value, word: &str) -> bool {
    match reply.as_items() {
        Some(items) => items.iter().any(|item| has_word(item, word)),
        None => reply.as_str() == Some(word),
    }
}

fn settings_for(duty: Duty, dataset: &Dataset) -> Result<String> {
    Ok(match duty {
        Duty::None | Duty::Encrypt | Duty::Restrict | Duty::Resp3 | Duty::Snapshot => String::new(),
        Duty::Unix => format!("--unixsocket {UNIX_SOCKET}"),
        Duty::Cluster => format!("--cluster-enabled yes --cluster-port {}", free_port()?),
        Duty::Log(fsync) => {
            format!("--appendonly yes --appendfsync {fsync} --auto-aof-rewrite-percentage 0")
        }
        Duty::Replicate => {
            "--repl-diskless-sync-delay 0 --client-output-buffer-limit replica 0 0 0".into()
        }
        Duty::Evict => {
            let payload = dataset.items() * dataset.string_payload();
            format!("--maxmemory {payload} --maxmemory-policy allkeys-lru")
        }
    })
}
