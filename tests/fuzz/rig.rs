//! The engine on this thread, with no other thread and no runtime: nothing is there to dial or to save.

use std::cell::RefCell;
use std::sync::Arc;
use std::task::Waker;

use shardine::config::Config;
use shardine::engine::{Engine, Lanes, Poster};
use shardine::services::control::ControlThread;
use shardine::session::Session;
use shardine::state::persistence::Error;
use support::{
    Value, encode_command, exchange, never_waits, new_engine, new_session, run_maintenance_turn,
};

use crate::faults::disk::MemoryDisk;

const START_MICROS: u64 = 1_800_000_000_000_000;

thread_local! {
    static SHARED: RefCell<(Session, Rig)> = RefCell::new({
        let rig = Rig::new(1);
        (rig.connect(), rig)
    });
}

/// Asks a rig that outlasts the input, since one takes longer to make than most inputs to check.
#[track_caller]
pub fn ask(words: &[&[u8]]) -> Value {
    SHARED.with_borrow_mut(|(session, rig)| rig.ask(session, words))
}

pub struct Rig {
    engine: Arc<Engine>,
    poster: Poster,
    now_micros: u64,
}

impl Rig {
    /// Its limits are low, so that what they allow takes little time.
    pub fn new(shards: usize) -> Self {
        let engine = new_engine(shards, vec![Waker::noop().clone()], 1);
        let mut config = Config::clone(&engine.server.config.current());
        config.data.max_string_len = 36 << 10;
        config.data.eviction.maxmemory = 16 << 20;
        config.scripting.memory_limit = 16 << 20;
        config.persistence.save.clear();
        engine.server.config.replace(config);
        Self {
            poster: Poster::new(Arc::clone(&engine), 0),
            engine,
            now_micros: START_MICROS,
        }
    }

    /// Starts from the disk's AOF, and has every later change appended to it.
    pub fn load(&self, disk: &MemoryDisk) -> Result<(), Error> {
        let mut config = Config::clone(&self.engine.server.config.current());
        config.dir = "/data".into();
        config.persistence.appendonly = true;
        self.engine.server.config.replace(config);
        let engine = Arc::clone(&self.engine);
        let disk = Arc::new(disk.clone());
        ControlThread::new(engine, disk, || START_MICROS).load()
    }

    pub fn connect(&self) -> Session {
        new_session(&self.engine.server)
    }

    pub fn disconnect(&mut self, session: Session) {
        let client = Arc::clone(&session.client);
        session.depart(&mut self.poster);
        self.poster
            .run_turn(Lanes::Split, || self.now_micros, never_waits);
        self.poster.clear();
        self.engine.server.clients.retire(&client);
    }

    /// Runs what can be run, and gives all that is sent to the client, which must be whole replies.
    pub fn send(&mut self, session: &mut Session, bytes: &[u8]) -> Vec<Value> {
        exchange(&mut self.poster, session, bytes, self.now_micros)
    }

    /// For a command that has one reply.
    #[track_caller]
    pub fn ask(&mut self, session: &mut Session, words: &[&[u8]]) -> Value {
        let mut request = Vec::new();
        encode_command(&mut request, words);
        let [reply] = self.send(session, &request).try_into().unwrap();
        reply
    }

    /// Moves the clock, and does a slice of whatever background work is due.
    pub fn pass_time(&mut self, millis: u64) {
        self.now_micros += millis * 1000;
        run_maintenance_turn(&mut self.poster, self.now_micros, never_waits);
    }
}
