//! Threads, sockets and clocks: all the I/O that the core leaves out.

mod bus;
mod ceilings;
mod clock;
mod connection;
mod executor;
mod listener;
mod log;
mod memory_limits;
mod memory_monitor;
mod metrics_server;
mod oom_score;
pub mod packing;
mod peer_socket;
mod rebinding;
mod receive;
mod reclaimer;
mod sentinel;
mod service;
mod small_pages;
mod start_error;
mod stream;
mod supervisor;
mod system;
mod tunnel;
pub mod worker;

use std::io;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use self::bus::Bus;
use self::executor::Executor;
use self::service::ServiceManager;
pub use self::small_pages::begin_in_small_pages;
pub use self::start_error::StartError;
use self::supervisor::Supervisor;
pub use self::system::machine;
use self::worker::{A_MOMENT, Poller, Watchdog, Worker, WorkerMessage};
use crate::commands;
use crate::config::{Config, Setting, tls};
use crate::engine::Engine;
use crate::services::control::ControlThread;
use crate::services::migrate::MigrateWorker;
use crate::state::ServerState;
use crate::state::persistence::{self, LocalDisk};
use crate::store::keyspace::DbIndex;

/// With no more than this to load, connections wait to be accepted rather than get `-LOADING`.
const QUICK_LOAD_BYTES: u64 = 1 << 20;

/// Serves until SHUTDOWN, SIGTERM or SIGINT. In a daemon's parent, it returns once the daemon is listening. It
/// must be called before any thread is started.
pub fn serve(mut config: Config) -> Result<(), StartError> {
    let entered = std::env::set_current_dir(&config.dir).and_then(|()| std::env::current_dir());
    config.dir = entered.map_err(|error| StartError::Directory(config.dir.clone(), error))?;
    let log_source = log::start(&config)?;
    let Some(mut service) = ServiceManager::start(&config.process)? else {
        return Ok(());
    };
    // The caller prints the error, which is enough if that is where the log goes.
    let is_log_elsewhere = config.log.logfile.is_some() || config.log.syslog_enabled;
    run(config, &mut service, &log_source).inspect_err(|error| {
        if is_log_elsewhere {
            tracing::error!("{error}");
        }
        service.note_failure(error);
    })
}

fn run(
    mut config: Config,
    service: &mut ServiceManager,
    log_source: &log::ConfigSource,
) -> Result<(), StartError> {
    let signals = supervisor::catch_signals()?;
    config.tls_context = tls::TlsContext::load_if_used(&config.tls)?;
    let (listeners, _socket_file) = listener::for_clients(&config)?;
    let metrics_listeners = listener::for_metrics(&config)?;
    let version = env!("CARGO_PKG_VERSION");
    let pid = std::process::id();
    tracing::info!("shardine {version} is starting, PID: {pid}");
    log_outline(&config);
    config.warn_of_idle_directives(&Config::new(config.machine));
    config.warn_of_idle_password();
    for warning in &config.module_warnings {
        tracing::warn!("{warning}");
    }
    if config.maxclients > config.machine.max_clients() {
        config.maxclients = config.machine.max_clients();
        tracing::warn!(
            "maxclients is lowered to {}, to fit the limit on open files",
            config.maxclients
        );
    }
    if config.data.databases > DbIndex::COUNT {
        tracing::warn!(
            "Only the first {} databases can be selected",
            DbIndex::COUNT
        );
    }
    let mut oom_adjuster = oom_score::OomAdjuster::default();
    oom_adjuster.follow(&config);
    commands::serve(&config);
    let node = config.cluster.is_enabled.then(|| Bus::open(&mut config));
    let (bus, membership) = node.transpose()?.unzip();

    persistence::remove_stale_sync_files(&config.dir);
    let executor = Executor::probe();
    let cores = system::cores_for(&config);
    let pollers = cores
        .iter()
        .map(|_| Poller::new())
        .collect::<io::Result<Vec<_>>>()?;
    let wakers = pollers.iter().map(Poller::waker).collect();
    let transport = match (config.port, config.tls.port) {
        (0, 0) => "unix",
        (0, _) => "tls",
        _ => "tcp",
    };
    let shards = config.shards;
    let identity = system::identity(executor.name(), service.is_supervised);
    let router = config.router(system::secret_seed());
    let engine = Arc::new(Engine::new(
        ServerState::new(config, identity, wakers),
        router,
    ));
    log_source.engine.get_or_init(|| Arc::clone(&engine));
    sentinel::start(&engine)?;
    if let Some(membership) = membership {
        engine.server.membership.get_or_init(|| membership);
    }
    let (inboxes, receivers) = worker::Inboxes::new(&engine, cores.len());
    let mut supervisor = Supervisor::new(Arc::clone(&engine), inboxes.clone(), cores.clone());
    supervisor.sample();

    let mut control =
        ControlThread::new(Arc::clone(&engine), Arc::new(LocalDisk), clock::now_micros);
    let workers = inboxes.clone();
    control.bind_with(Box::new(move |before, after| {
        rebinding::prepare(before, after, workers.clone())
    }));
    let workers = inboxes.clone();
    engine.set_turn_barrier(Box::new(move || {
        workers.ask_all(WorkerMessage::Acknowledge, Duration::MAX)
    }));
    supervisor::forward_signals(signals, Arc::clone(&engine))?;
    metrics_server::start(metrics_listeners, &engine)?;
    let mut watchdog = Watchdog::new(Arc::clone(&engine), inboxes.clone());
    for (index, (poller, inbox)) in pollers.into_iter().zip(receivers).enumerate() {
        let links = worker::Links {
            inbox,
            inboxes: inboxes.clone(),
        };
        let mut worker = Worker::new(Arc::clone(&engine), index, poller, links);
        watchdog.cover(&mut worker);
        executor.spawn(worker, index, cores[index].clone())?;
    }
    thread::Builder::new()
        .name("watchdog".into())
        .spawn(|| watchdog.run())?;
    let migrate_worker = MigrateWorker::new(Arc::clone(&engine), clock::now_micros);
    thread::Builder::new()
        .name("migrate".into())
        .spawn(|| migrate_worker.run())?;
    let shared = Arc::clone(&engine);
    thread::Builder::new()
        .name("trainer".into())
        .spawn(|| crate::services::trainer::run(shared, clock::now_micros))?;
    let reclaimer = reclaimer::Reclaimer::new(Arc::clone(&engine), inboxes.clone());
    thread::Builder::new()
        .name("reclaimer".into())
        .spawn(|| reclaimer.run())?;
    tracing::info!(
        "Server initialized with {shards} shards on {} workers",
        cores.len()
    );

    let (load_outcome, events) = crossbeam_channel::bounded(2);
    thread::Builder::new()
        .name("control".into())
        .spawn(move || {
            let loaded = control.load();
            let is_loaded = loaded.is_ok();
            _ = load_outcome.send(loaded);
            if is_loaded {
                control.run();
            }
        })?;
    // The first worker accepts every connection, and passes on those that are not to be its own.
    let mut listeners = Some(listeners);
    let mut listen = || {
        if let Some(all) = listeners.take() {
            inboxes.send(0, WorkerMessage::Listen(all));
            service.note_listening();
        }
    };
    let loaded = supervisor.run_until(&events, || {
        let is_delayed = engine
            .server
            .config
            .current()
            .persistence
            .load_delay
            .is_set();
        let quick_bytes = if is_delayed { 0 } else { QUICK_LOAD_BYTES };
        if engine.server.saves.lock().load_total_bytes > quick_bytes {
            listen();
        }
        true
    });
    match loaded.expect("the control thread reports on loading") {
        Err(persistence::Error::Cancelled) => tracing::info!("Stopping while loading"),
        loaded => {
            loaded?;
            bus.map(|bus| bus.start(&engine)).transpose()?;
            listen();
            // Tools wait for a line that ends as Redis's does.
            tracing::info!("Ready to accept connections {transport}");
            service.note_ready();
            let mut last_check = Instant::now();
            supervisor.run_until(&events, || {
                oom_adjuster.follow(&engine.server.config.current());
                supervisor::enforce_timeout(&engine, &inboxes, &mut last_check);
                !engine.server.scripting.is_abandoned()
            });
            service.note_stopping();
            match engine.server.scripting.is_abandoned() {
                true => {
                    tracing::warn!("Stopping on SHUTDOWN NOSAVE, with a script still running");
                    engine.server.aof.sync_before_exit();
                }
                false => inboxes.ask_all(WorkerMessage::Acknowledge, A_MOMENT),
            }
        }
    }
    Ok(())
}

/// Logs the settings that most often explain a surprise.
fn log_outline(config: &Config) {
    match &config.file {
        Some(file) => tracing::info!("Configuration loaded from {file:?}"),
        None => tracing::info!("There is no configuration file"),
    }
    tracing::info!("Listening on {}", listener::places(config));
    if config.sentinel.is_some() {
        return;
    }
    let shown = |name: &str| {
        let setting = Setting::find(name.as_bytes()).expect("it is a directive");
        format!("{name} \"{}\"", setting.get(config).escape_ascii())
    };
    let outline = |names: &[&str]| {
        names
            .iter()
            .map(|name| shown(name))
            .collect::<Vec<_>>()
            .join(", ")
    };
    tracing::info!("Memory: {}", outline(&["maxmemory", "maxmemory-policy"]));
    tracing::info!(
        "Persistence: {}",
        outline(&["dir", "save", "appendonly", "appendfsync"])
    );
}
