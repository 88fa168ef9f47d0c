//! The thread that drives a Sentinel. Whatever may block (connecting, resolving, writing the file) is
//! done on other threads, which report to its inbox.

mod links;
mod scripts;

use std::collections::HashMap;
use std::io;
use std::net::ToSocketAddrs;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};
use rustix::fs::Access;
use rustix::time::{ClockId, clock_gettime};

use self::links::Links;
use self::scripts::{Scripts, is_executable};
use super::{StartError, clock, system};
use crate::commands::publish_event;
use crate::config::sentinel::{HostPort, SentinelState, Words};
use crate::config::{Config, Setting};
use crate::engine::{Engine, JobPoster};
use crate::primitives::sync::lock;
use crate::primitives::threads;
use crate::primitives::time::Millis;
use crate::services::config_files::save_sentinel;
use crate::services::dial::{Dialled, dial};
use crate::state::ServiceThread;
use crate::state::clients::DeferredReply;
use crate::state::sentinel::{
    Input, Level, LinkId, ProcessInfo, Sentinel, SentinelHandle, SentinelOutput, TICK, Ticket,
};

/// The timeout for connecting.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

enum SentinelEvent {
    Command(Words, DeferredReply),
    Dialled(LinkId, io::Result<Dialled>),
    Input(Input),
}

#[derive(Clone)]
struct Inbox(Sender<SentinelEvent>, Arc<mio::Waker>);

impl Inbox {
    fn send(&self, event: SentinelEvent) {
        // The driver lasts as long as the process, and looks at its inbox each tick anyway.
        _ = self.0.send(event);
        _ = self.1.wake();
    }
}

struct Driver {
    engine: Arc<Engine>,
    job_poster: JobPoster,
    inbox: Inbox,
    links: Links,
    scripts: Scripts,
    deferred_replies: HashMap<Ticket, DeferredReply>,
    last_ticket: Ticket,
    /// The inputs that the Sentinel has not handled yet.
    inputs: Vec<Input>,
}

/// Starts the Sentinel's thread, after saving its state. Does nothing if the server is not a Sentinel.
pub fn start(engine: &Arc<Engine>) -> Result<(), StartError> {
    let config = engine.server.config.current();
    let Some(mut state) = config.sentinel.clone() else {
        return Ok(());
    };
    if state.id.is_empty() {
        state.id.clone_from(&engine.server.identity.run_id);
    }
    check_files(&config, &state)
        .and_then(|()| save_sentinel(&config, &engine.server.acl.users(), &state))
        .map_err(StartError::Sentinel)?;
    tracing::info!("Sentinel ID is {}", state.id);

    let (links, waker) = Links::new()?;
    let (sender, events) = crossbeam_channel::unbounded();
    let inbox = Inbox(sender, Arc::new(waker));
    let mut driver = Driver {
        engine: Arc::clone(engine),
        job_poster: JobPoster::new(
            Arc::clone(engine),
            ServiceThread::Sentinel,
            clock::now_micros,
        ),
        inbox: inbox.clone(),
        links,
        scripts: Scripts::default(),
        deferred_replies: HashMap::new(),
        last_ticket: 0,
        inputs: Vec::new(),
    };
    engine.server.sentinel.get_or_init(|| SentinelHandle {
        sentinel: Sentinel::new(state, process_info(&config), now()).into(),
        simulated_failures: 0.into(),
        submit: Box::new(move |words, deferred| {
            inbox.send(SentinelEvent::Command(words, deferred))
        }),
    });
    driver.step();
    let thread = thread::Builder::new().name("sentinel".into());
    thread.spawn(move || driver.run(&events))?;
    Ok(())
}

fn check_files(config: &Config, state: &SentinelState) -> Result<(), String> {
    if let Some(file) = &config.file {
        let access = rustix::fs::access(file, Access::WRITE_OK);
        access.map_err(|error| format!("cannot write to {file:?}: {error}"))?;
    }
    let mut scripts = state
        .groups
        .values()
        .flat_map(|group| group.options.scripts());
    match scripts.find(|path| !is_executable(path)) {
        Some(path) => Err(format!("cannot run the script \"{}\"", path.escape_ascii())),
        None => Ok(()),
    }
}

fn process_info(config: &Config) -> ProcessInfo {
    ProcessInfo {
        port: match config.tls.port {
            port @ 1.. if config.tls.for_replication => port,
            _ => config.port,
        },
        password: config.requirepass.clone(),
        log_level: log_level().get(config),
        is_log_level: |level| {
            log_level()
                .set(&mut Config::new(system::machine()), level)
                .is_ok()
        },
        is_executable,
        seed: system::secret_seed()[0],
    }
}

fn log_level() -> Setting {
    Setting::find(b"loglevel").expect("it is a directive")
}

/// The time by a clock that is never adjusted, and that keeps running while the machine sleeps.
fn now() -> Millis {
    let time = clock_gettime(ClockId::Boottime);
    time.tv_sec as u64 * 1000 + time.tv_nsec as u64 / 1_000_000
}

fn log(level: Level, text: &str) {
    match level {
        Level::Verbose => tracing::debug!("{text}"),
        Level::Notice => tracing::info!("{text}"),
        Level::Warning => tracing::warn!("{text}"),
    }
}

impl Driver {
    fn run(mut self, events: &Receiver<SentinelEvent>) {
        loop {
            let pause = Duration::from_millis(if self.inputs.is_empty() { TICK } else { 0 });
            self.links.wait(pause, &mut self.inputs);
            for event in events.try_iter().take(events.len()) {
                self.receive(event);
            }
            self.scripts.reap(&mut self.inputs);
            self.step();
        }
    }

    /// Tells the Sentinel what has happened, and does what it asks.
    fn step(&mut self) {
        let handle = self.engine.server.sentinel.get();
        let mut sentinel = lock(&handle.expect("it is set at the start").sentinel);
        let now = now();
        for input in self.inputs.drain(..) {
            sentinel.handle(now, input);
        }
        let outputs = sentinel.advance(now);
        drop(sentinel);

        outputs.into_iter().for_each(|output| self.perform(output));
        self.links.flush(&mut self.inputs);
    }

    fn receive(&mut self, event: SentinelEvent) {
        match event {
            SentinelEvent::Command(words, deferred) => {
                self.last_ticket += 1;
                self.deferred_replies.insert(self.last_ticket, deferred);
                self.inputs.push(Input::Command(self.last_ticket, words));
            }
            SentinelEvent::Dialled(link, outcome) => {
                self.inputs.extend(self.links.adopt(link, outcome))
            }
            SentinelEvent::Input(input) => self.inputs.push(input),
        }
    }

    fn perform(&mut self, output: SentinelOutput) {
        match output {
            SentinelOutput::Answer(ticket, value) => {
                let deferred = self
                    .deferred_replies
                    .remove(&ticket)
                    .expect("a command has one answer");
                deferred.reply(&self.engine.server.clients, |reply| value.give(reply));
            }
            SentinelOutput::Connect(link, address) => self.connect(link, address),
            SentinelOutput::Send(link, words) => self.links.send(link, &words),
            SentinelOutput::Close(link) => self.links.close(link),
            SentinelOutput::Persist(state) => self.persist(state),
            SentinelOutput::Resolve(name) => self.resolve(name),
            SentinelOutput::Event(level, name, text) => {
                log(level, &format!("{name} {text}"));
                if (self.engine.server.sentinel.get()).is_some_and(|it| it.crashes_at(name)) {
                    tracing::warn!("Exiting, as SENTINEL SIMULATE-FAILURE has asked");
                    std::process::exit(99);
                }
                self.job_poster
                    .run_job(move |context, _| publish_event(context, name, &text));
            }
            SentinelOutput::Log(level, text) => log(level, &text),
            SentinelOutput::RunScript(script, words) => {
                self.inputs.push(self.scripts.run(script, &words))
            }
            SentinelOutput::KillScript(script) => self.scripts.kill(script),
            SentinelOutput::SetLogLevel(level) => self.job_poster.run_job(move |context, _| {
                context.server.edit_config(|config| {
                    log_level()
                        .set(config, &level)
                        .expect("it has been checked")
                });
            }),
        }
    }

    fn connect(&mut self, link: LinkId, HostPort { host, port }: HostPort) {
        self.links.expect(link);
        let config = self.engine.server.config.current();
        self.delegate(Input::Closed(link), move || {
            let outcome = dial(
                &config,
                (&host, port),
                config.tls.for_replication,
                CONNECT_TIMEOUT,
            );
            if let Err(error) = &outcome {
                tracing::debug!("Cannot connect to {host} {port}: {error}");
            }
            SentinelEvent::Dialled(link, outcome)
        });
    }

    fn persist(&mut self, state: Box<SentinelState>) {
        let engine = Arc::clone(&self.engine);
        let inbox = self.inbox.clone();
        // No vote is given until the state is saved, so this must run even if no thread can be started.
        threads::spawn_or_run("sentinel-job", move || {
            let server = &engine.server;
            let outcome = save_sentinel(&server.config.current(), &server.acl.users(), &state);
            if let Err(cause) = &outcome {
                tracing::warn!("The state is not saved, and no vote is given until it is: {cause}");
            }
            inbox.send(SentinelEvent::Input(Input::Persisted(outcome.is_ok())));
        });
    }

    fn resolve(&mut self, name: String) {
        self.delegate(Input::Resolved(name.clone(), Vec::new()), move || {
            let found = (name.as_str(), 0).to_socket_addrs();
            let found = found.inspect_err(|error| tracing::warn!("Cannot resolve {name}: {error}"));
            let ips = found.into_iter().flatten().map(|address| address.ip());
            SentinelEvent::Input(Input::Resolved(name.clone(), ips.collect()))
        });
    }

    /// Runs a job on a new thread. If no thread can be started, the Sentinel gets `failure` as the job's
    /// result.
    fn delegate(&mut self, failure: Input, job: impl FnOnce() -> SentinelEvent + Send + 'static) {
        let inbox = self.inbox.clone();
        let thread = thread::Builder::new().name("sentinel-job".into());
        if let Err(error) = thread.spawn(move || inbox.send(job())) {
            tracing::warn!("Cannot start a thread: {error}");
            if let Input::Closed(link) = failure {
                self.links.close(link);
            }
            self.inputs.push(failure);
        }
    }
}
