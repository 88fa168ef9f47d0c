//! Threads that send seeded pipelines on a few keys, and note when each operation left and was answered.

use std::sync::Barrier;
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use support::{Client, Protocol, Server, Wrapping};

use super::model::{LISTS, STRINGS};
use super::{History, Operation};

const CONNECTIONS: usize = 4;
const PIPELINES: usize = 100;

pub fn record(server: &Server, seed: u64) -> History {
    let mut rng = Rng::with_seed(seed);
    let origin = Instant::now();
    let clients = [(); CONNECTIONS].map(|()| server.client().speaking(Protocol::Resp3));
    let start = &Barrier::new(CONNECTIONS);
    thread::scope(|scope| {
        let threads = clients.map(|mut client| {
            let mut rng = rng.fork();
            scope.spawn(move || {
                start.wait();
                let pipelines = (0..PIPELINES).map(|_| exchange(&mut client, &mut rng, origin));
                pipelines.flatten().collect()
            })
        });
        threads.map(|thread| thread.join().unwrap()).into()
    })
}

/// Sends one pipeline, and reads its replies.
fn exchange(client: &mut Client, rng: &mut Rng, origin: Instant) -> Vec<Operation> {
    let depth = rng.choice([1, 1, 2, 4, 8]).unwrap();
    let mut pipeline: Vec<_> = (0..depth).map(|_| operation(rng)).collect();
    // A pipeline that comes in several writes may be spread over several turns.
    for piece in pipeline.chunks_mut(rng.usize(1..=depth)) {
        let sent = origin.elapsed();
        piece.iter_mut().for_each(|operation| operation.sent = sent);
        let commands = piece.iter().flat_map(|operation| {
            let lines = operation.lines.iter().map(String::as_str);
            operation.wrapping.wrap(lines)
        });
        client.try_send_all(&commands.collect::<Vec<_>>()).unwrap();
    }
    for operation in &mut pipeline {
        operation.replies = operation.wrapping.read(client, operation.lines.len());
        operation.answered = origin.elapsed();
    }
    pipeline
}

fn operation(rng: &mut Rng) -> Operation {
    let several = |rng: &mut Rng| (0..rng.usize(2..5)).map(|_| command(rng)).collect();
    let (wrapping, lines) = match rng.usize(..16) {
        0 => {
            let key = rng.choice([STRINGS.as_slice(), &LISTS].concat()).unwrap();
            (Wrapping::Bare, vec![format!("WATCH {key}")])
        }
        1 | 2 => (Wrapping::Transaction, several(rng)),
        3 => (Wrapping::Script, several(rng)),
        _ => (Wrapping::Bare, vec![command(rng)]),
    };
    Operation {
        wrapping,
        lines,
        replies: None,
        sent: Duration::ZERO,
        answered: Duration::ZERO,
    }
}

/// Values are all but unique, so a read names the write that it saw. Pops outnumber pushes, so
/// lists stay short.
fn command(rng: &mut Rng) -> String {
    let [key, second, third] = [(); 3].map(|()| rng.choice(STRINGS).unwrap());
    let [list, other] = [(); 2].map(|()| rng.choice(LISTS).unwrap());
    let value = rng.u32(..);
    match rng.usize(..19) {
        0..3 => format!("GET {key}"),
        3 | 4 => format!("SET {key} {value}"),
        5 | 6 => format!("INCR {key}"),
        7 => format!("APPEND {key} x{value}"),
        8 => format!("MSET {key} {value}1 {second} {value}2 {third} {value}3"),
        9 => format!("MGET {key} {second}"),
        10 => format!("MGET {}", STRINGS.join(" ")),
        11 => format!("DEL {key} {second}"),
        12 => format!("RENAME {key} {second}"),
        13 | 14 => format!("RPUSH {list} {value}"),
        15..18 => format!("LPOP {list}"),
        _ => format!("LMOVE {list} {other} LEFT RIGHT"),
    }
}
