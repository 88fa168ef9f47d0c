//! The server's core in this process, with no sockets, threads or clock.

use std::sync::Arc;
use std::task::Waker;

use shardine::config::{Config, Machine};
use shardine::engine::{Engine, Lanes, Poster};
use shardine::session::Session;
use shardine::state::clients::Endpoints;
use shardine::state::{Identity, ServerState};

use super::Value;

/// An engine with a worker for each waker. `seed` decides which shard has which key.
pub fn new_engine(shards: usize, wakers: Vec<Waker>, seed: u64) -> Arc<Engine> {
    new_engine_with(shards, wakers, seed, |_| {})
}

/// As [`new_engine`], with settings that cannot be changed after the start.
pub fn new_engine_with(
    shards: usize,
    wakers: Vec<Waker>,
    seed: u64,
    edit: impl FnOnce(&mut Config),
) -> Arc<Engine> {
    shardine::commands::install();
    let mut config = Config::new(Machine {
        cores: wakers.len(),
        open_files: 1024,
    });
    config.shards = shards;
    edit(&mut config);
    let identity = Identity {
        started_at: 0,
        process_id: 1,
        run_id: String::new(),
        os: String::new(),
        executable: String::new(),
        runtime: "none",
        is_supervised: false,
        system_memory: 0,
    };
    let router = config.router([seed, 1, 2, 3]);
    Arc::new(Engine::new(
        ServerState::new(config, identity, wakers),
        router,
    ))
}

pub fn new_session(server: &ServerState) -> Session {
    let client = server.clients.admit(Endpoints::none(), usize::MAX, 0);
    Session::new(client.expect("there is no limit on clients"))
}

/// The `wait` of an engine that has one worker and no other threads.
pub fn never_waits(_: &mut Poster) {
    panic!("a lone worker never waits");
}

/// Runs one turn with the commands that the session has ready, and appends the replies to `out`.
/// `wait` is as for [`Poster::run_turn`].
pub fn run_session_turn(
    poster: &mut Poster,
    session: &mut Session,
    now_micros: u64,
    out: &mut Vec<u8>,
    wait: impl FnMut(&mut Poster),
) {
    let share = session.gather(poster, now_micros);
    poster.run_turn(Lanes::Split, || now_micros, wait);
    share.observe(session, poster, now_micros);
    session.collect(share, poster, out);
    poster.clear();
}

/// Runs one slice of background work if any is due, and returns whether it did so.
pub fn run_maintenance_turn(
    poster: &mut Poster,
    now_micros: u64,
    wait: impl FnMut(&mut Poster),
) -> bool {
    poster.take_wakeup();
    let is_due = poster.maintenance_due(now_micros / 1000) <= now_micros / 1000;
    if is_due {
        poster.add_maintenance();
        poster.run_turn(Lanes::Split, || now_micros, wait);
        poster.clear();
    }
    is_due
}

/// Runs what can be run of `bytes` on an engine with one worker, and gives all that is sent to the client,
/// which must be whole replies.
pub fn exchange(
    poster: &mut Poster,
    session: &mut Session,
    bytes: &[u8],
    now_micros: u64,
) -> Vec<Value> {
    session.input().extend_from_slice(bytes);
    let mut out = Vec::new();
    loop {
        run_session_turn(poster, session, now_micros, &mut out, never_waits);
        if !session.is_runnable() || session.client.is_killed() {
            break;
        }
    }
    let mut rest = &out[..];
    let mut replies = Vec::new();
    while !rest.is_empty() {
        replies.push(Value::read_from(&mut rest).unwrap());
    }
    replies
}
