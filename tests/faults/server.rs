//! The core and the control thread on a disk in memory. The test's thread is the one worker and its client.

use std::sync::{Arc, LazyLock};
use std::task::Waker;
use std::thread::{self, JoinHandle};
use std::time::Instant;

use shardine::config::{Config, Fsync, StopOptions};
use shardine::engine::{Engine, Poster, Sendable};
use shardine::services::control::ControlThread;
use shardine::session::Session;
use shardine::state::control::{ControlRequest, Stop};
use shardine::state::persistence::Error;
use support::{
    HANG_TIMEOUT, Value, new_engine, new_session, run_maintenance_turn, run_session_turn,
};

use crate::faults::disk::MemoryDisk;

/// A thousand times too fast, so that no pause before a retry takes long.
fn clock() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    1_800_000_000_000_000 + START.elapsed().as_nanos() as u64
}

pub struct Server {
    engine: Arc<Engine>,
    poster: Poster,
    session: Session,
    control: Option<JoinHandle<()>>,
}

impl Server {
    pub fn start(disk: &MemoryDisk, appendonly: bool) -> Result<Self, Error> {
        let engine = new_engine(3, vec![Waker::noop().clone()], 1);
        let mut config = Config::clone(&engine.server.config.current());
        config.dir = "/data".into();
        config.persistence.appendonly = appendonly;
        config.persistence.appendfsync = Fsync::Always;
        engine.server.config.replace(config);
        let mut control = ControlThread::new(Arc::clone(&engine), Arc::new(disk.clone()), clock);
        let mut server = Self {
            poster: Poster::new(Arc::clone(&engine), 0),
            session: new_session(&engine.server),
            control: None,
            engine,
        };
        let loading = thread::spawn(move || control.load().map(|()| control));
        server.serve_until(|_| loading.is_finished());
        let control = loading.join().unwrap()?;
        server.control = Some(thread::spawn(|| control.run()));
        Ok(server)
    }

    /// Sends inline commands, and returns the last one's reply once a worker would let it go.
    pub fn run(&mut self, commands: &[&str]) -> Value {
        for command in commands {
            self.session.input().extend(command.bytes().chain(*b"\r\n"));
        }
        let mut out = Vec::new();
        self.serve_until(|server| {
            run_session_turn(
                &mut server.poster,
                &mut server.session,
                clock(),
                &mut out,
                yield_thread,
            );
            !server.session.is_blocked() && server.session.is_starved()
        });
        self.serve_until(|server| server.poster.release() == Sendable::All);
        let mut replies = &out[..];
        let replies = commands
            .iter()
            .map(|_| Value::read_from(&mut replies).unwrap());
        replies.reduce(|_, later| later).unwrap()
    }

    /// Waits for a field of INFO to have a value.
    pub fn await_field(&mut self, name: &str, value: &str) {
        self.serve_until(|server| {
            server.run(&["INFO persistence"]).info_field(name) == Some(value)
        });
    }

    pub fn serve_until(&mut self, mut is_done: impl FnMut(&mut Self) -> bool) {
        let start = Instant::now();
        while !is_done(self) {
            assert!(start.elapsed() < HANG_TIMEOUT, "the server is stuck");
            let has_run = run_maintenance_turn(&mut self.poster, clock(), yield_thread);
            if !has_run && self.control.is_some() {
                self.engine.server.control.ask(ControlRequest::Wake);
            }
            thread::sleep(std::time::Duration::from_micros(20));
        }
    }
}

fn yield_thread(_: &mut Poster) {
    thread::yield_now();
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some(control) = self.control.take().filter(|_| !thread::panicking()) {
            self.engine.server.control.ask(ControlRequest::Stop(Stop {
                options: StopOptions::of([&b"nosave"[..]].into_iter()).unwrap(),
                ..Stop::default()
            }));
            self.serve_until(|_| control.is_finished());
        }
    }
}
