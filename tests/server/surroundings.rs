//! The core in this process, told that memory is short or that the clock has been set back. A test cannot
//! do either to a real server.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;

use shardine::engine::{Engine, Poster};
use shardine::session::Session;
use support::{Value, encode_command, exchange, new_engine, new_session};

use crate::server::assert_error;

const START_SECONDS: u64 = 1_800_000_000;
const MB: u64 = 1 << 20;

struct Core {
    engine: Arc<Engine>,
    poster: Poster,
    session: Session,
    /// By the server's clock.
    seconds: u64,
}

impl Core {
    fn new() -> Self {
        let engine = new_engine(3, vec![Waker::noop().clone()], 1);
        Self {
            poster: Poster::new(Arc::clone(&engine), 0),
            session: new_session(&engine.server),
            engine,
            seconds: START_SECONDS,
        }
    }

    fn pipeline(&mut self, lines: &[&str]) -> Vec<Value> {
        let mut bytes = Vec::new();
        for line in lines {
            encode_command(&mut bytes, &line.split(' ').collect::<Vec<_>>());
        }
        let now_micros = self.seconds * 1_000_000;
        exchange(&mut self.poster, &mut self.session, &bytes, now_micros)
    }

    fn run(&mut self, line: &str) -> Value {
        self.pipeline(&[line]).remove(0)
    }

    fn push_megabytes(&mut self, count: usize) {
        let push = format!("RPUSH queue {}", "x".repeat(MB as usize));
        (0..count).for_each(|_| _ = self.run(&push));
    }
}

const DRAIN: [&str; 4] = ["MULTI", "LRANGE queue 0 -1", "DEL queue", "EXEC"];

#[test]
fn a_transaction_that_drains_a_list_gets_it_when_memory_is_short() {
    let mut core = Core::new();
    core.push_megabytes(20);
    core.engine.server.stats.process.free_bytes.set(1);
    assert_error(core.run("LRANGE queue 0 -1"), "OOM the command has run");
    let exec = core.pipeline(&DRAIN).pop().unwrap();
    assert_eq!(exec.as_items().unwrap()[0].as_items().unwrap().len(), 20);
}

#[test]
fn a_transaction_whose_reply_cannot_be_built_at_all_deletes_nothing() {
    let mut core = Core::new();
    core.push_megabytes(70);
    core.engine.server.stats.process.free_bytes.set(1);
    assert_eq!(core.pipeline(&DRAIN), []);
    assert!(core.session.client.is_killed());
    core.session = new_session(&core.engine.server);
    assert_eq!(core.run("LLEN queue"), Value::Int(70));
}

#[test]
fn a_refusal_names_the_limit_that_caused_it() {
    let mut core = Core::new();
    core.push_megabytes(2);
    let stats = Arc::clone(&core.engine.server.stats);
    stats.process.memory_ceiling.set(MB);
    let large = format!("SET key {}", "x".repeat(100_000));
    assert_error(
        core.run(&large),
        "OOM command not allowed when the machine's",
    );

    core.run("CONFIG SET maxmemory 1gb");
    stats.process.ceiling_maxmemory.set(1 << 30);
    stats.process.is_ceiling_of_container.store(true, Relaxed);
    assert_error(
        core.run(&large),
        "OOM command not allowed when the container's",
    );

    core.run("CONFIG SET maxmemory 500kb");
    assert_error(core.run(&large), "OOM command not allowed when used memory");
}

#[test]
fn the_largest_clients_go_when_the_machine_is_nearly_full_and_one_that_reads_goes_last() {
    let engine = Core::new().engine;
    let state = &engine.server;
    let now = START_SECONDS * 1000;
    state.stats.process.client_ceiling.set(16 * MB);
    let config = state.config.current();
    let [small, deaf, reading] = [(1, 0), (20, 0), (30, 1)].map(|(megabytes, sent)| {
        let client = new_session(&engine.server).client;
        client.activity.pending_output.set(megabytes * MB);
        client.activity.output_bytes.add(sent);
        state.clients.enforce_limits(&client, &config, now);
        client
    });
    assert!(deaf.is_killed() && !reading.is_killed());
    state.clients.enforce_all_limits(&config, now + 2000);
    assert!(reading.is_killed() && !small.is_killed());
}

#[test]
fn deadlines_follow_a_clock_that_was_an_hour_fast() {
    let mut core = Core::new();
    core.run("SET earlier 1 EX 10");
    core.engine
        .server
        .stats
        .process
        .clock_setback
        .set(3_600_000);
    let date = START_SECONDS - 3600;
    assert_eq!(
        core.run("TIME").as_items().unwrap()[0],
        Value::bulk(date.to_string())
    );

    core.run(&format!("SET absolute 1 EXAT {}", date + 900));
    core.run("SET relative 1 EX 60");
    core.run("HSETEX hash EX 60 FIELDS 1 field 1");
    assert_eq!(core.run("TTL absolute"), Value::Int(900));
    // This is the deadline that files and replicas get.
    assert_eq!(
        core.run("EXPIRETIME relative"),
        Value::Int(date as i64 + 60)
    );

    core.seconds += 61;
    assert_eq!(core.run("EXISTS relative hash"), Value::Int(0));
    assert_eq!(core.run("TTL absolute"), Value::Int(839));
    assert_eq!(core.run("TTL earlier"), Value::Int(3549));
}
