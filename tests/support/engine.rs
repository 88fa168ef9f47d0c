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
    shardine::commands::install();
    let mut config = Config::new(Machine {
        cores: wakers.len(),
        open_files: 1024,
    });
    config.shards = shards;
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

pub fn new_session(engine: &Engine) -> Session {
    let client = engine
        .server
        .clients
        .admit(Endpoints::none(), usize::MAX, 0);
    Session::new(client.expect("there is no limit on clients"))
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
        let share = session.gather(poster, now_micros);
        poster.post(Lanes::Split, || now_micros);
        assert!(poster.help() && poster.commit());
        share.observe(session, poster, now_micros);
        session.collect(share, poster, &mut out);
        poster.clear();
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
