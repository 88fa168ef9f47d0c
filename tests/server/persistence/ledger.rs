//! Concurrent writers whose every operation is recorded, so that a later server can be audited: it
//! must hold exactly what a prefix of each writer's operations leaves, each whole or not at all.
//!
//! The writers share the accounts. Their other keys are their own, and tell how long a prefix is.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{array, thread};

use fastrand::Rng;
use support::{Client, Server, Value, wait_until};

use super::run_all;
use crate::server::words;

const WRITERS: usize = 4;
const ACCOUNTS: usize = 12;
const STAMPS: usize = 5;
const LIST_ITEMS: i64 = 6;
const LONGEST_PIPELINE: usize = 8;

/// A count of operations for each writer.
pub type Marks = [usize; WRITERS];

#[derive(Clone, Copy)]
enum Operation {
    Transfer { from: usize, to: usize, amount: i64 },
    Stamp(i64),
    Count,
    Move { from: usize },
}

impl Operation {
    fn random(random: &mut Rng) -> Self {
        match random.u8(..5) {
            0 => Self::Stamp(random.i64(1..)),
            1 => Self::Count,
            2 => Self::Move {
                from: random.usize(..2),
            },
            _ => Self::Transfer {
                from: random.usize(..ACCOUNTS),
                to: random.usize(..ACCOUNTS),
                amount: random.i64(1..1_000_000),
            },
        }
    }

    fn lines(self, writer: usize) -> Vec<String> {
        match self {
            Self::Transfer { from, to, amount } => vec![
                "MULTI".to_owned(),
                format!("DECRBY account:{from} {amount}"),
                format!("INCR transfers:{writer}"),
                format!("INCRBY account:{to} {amount}"),
                "EXEC".to_owned(),
            ],
            Self::Stamp(stamp) => {
                let pairs = (0..STAMPS).map(|n| format!(" stamp:{writer}:{n} {stamp}"));
                vec![format!("MSET{}", pairs.collect::<String>())]
            }
            Self::Count => vec![format!("INCR count:{writer}")],
            Self::Move { from } => {
                vec![format!(
                    "LMOVE list:{writer}:{from} list:{writer}:{} LEFT RIGHT",
                    1 - from
                )]
            }
        }
    }
}

/// The keys that only one writer changes.
#[derive(Clone, Debug, Default, PartialEq)]
struct Books {
    transfers: i64,
    count: i64,
    stamps: [i64; STAMPS],
    lists: [VecDeque<i64>; 2],
}

impl Books {
    fn read(client: &mut Client, writer: usize) -> Self {
        Self {
            transfers: read_number(client, &format!("transfers:{writer}")),
            count: read_number(client, &format!("count:{writer}")),
            stamps: array::from_fn(|n| read_number(client, &format!("stamp:{writer}:{n}"))),
            lists: array::from_fn(|n| {
                let items = client.run(&format!("LRANGE list:{writer}:{n} 0 -1"));
                items.as_items().unwrap().iter().map(number).collect()
            }),
        }
    }

    fn apply(&mut self, operation: Operation, balances: &mut [i64; ACCOUNTS]) {
        match operation {
            Operation::Transfer { from, to, amount } => {
                self.transfers += 1;
                balances[from] -= amount;
                balances[to] += amount;
            }
            Operation::Stamp(stamp) => self.stamps = [stamp; STAMPS],
            Operation::Count => self.count += 1,
            Operation::Move { from } => {
                let item = self.lists[from].pop_front();
                self.lists[1 - from].extend(item);
            }
        }
    }
}

fn read_number(client: &mut Client, key: &str) -> i64 {
    let reply = client.call(&["GET", key]);
    if reply.is_null() { 0 } else { number(&reply) }
}

fn number(reply: &Value) -> i64 {
    let number = reply.as_str().and_then(|text| text.parse().ok());
    number.unwrap_or_else(|| panic!("{reply:?} is no number"))
}

/// How many of each writer's operations have been acknowledged.
#[derive(Default)]
pub struct Progress([AtomicUsize; WRITERS]);

impl Progress {
    pub fn acknowledged(&self) -> Marks {
        self.0.each_ref().map(|count| count.load(Ordering::SeqCst))
    }

    /// No writer has sent more than this.
    pub fn most_sent(&self) -> Marks {
        self.acknowledged().map(|count| count + LONGEST_PIPELINE)
    }

    #[track_caller]
    pub fn wait_for_more(&self, operations: usize) {
        let total = || self.acknowledged().iter().sum::<usize>();
        let goal = total() + operations;
        wait_until("the writers get on", || total() >= goal);
    }
}

pub struct Ledger {
    random: Rng,
    /// As at the last audit.
    books: [Books; WRITERS],
    balances: [i64; ACCOUNTS],
    /// What has been sent since.
    sent: [Vec<Operation>; WRITERS],
    progress: Progress,
}

impl Ledger {
    pub fn open(client: &mut Client, seed: u64) -> Self {
        let books = array::from_fn(|writer| {
            let pushes = (0..LIST_ITEMS).map(|item| format!("RPUSH list:{writer}:0 {item}"));
            run_all(client, &pushes.collect::<Vec<_>>());
            Books::read(client, writer)
        });
        Self {
            random: Rng::with_seed(seed),
            books,
            balances: [0; ACCOUNTS],
            sent: Default::default(),
            progress: Progress::default(),
        }
    }

    /// Writes while `meanwhile` runs, and then kills the server under the writers.
    pub fn write_until_killed<T>(
        &mut self,
        server: Server,
        meanwhile: impl FnOnce(&mut Server, &Progress) -> T,
    ) -> T {
        thread::scope(|scope| {
            // Owned here, so that a panic kills it too, which is what ends the writers.
            let mut server = server;
            for (writer, sent) in self.sent.iter_mut().enumerate() {
                let client = server.client();
                let random = self.random.fork();
                let acknowledged = &self.progress.0[writer];
                scope.spawn(move || write(client, writer, random, sent, acknowledged));
            }
            meanwhile(&mut server, &self.progress)
        })
    }

    /// Checks that the server holds every acknowledged operation, and goes on from what it holds.
    #[track_caller]
    pub fn audit(&mut self, client: &mut Client) {
        self.audit_between(
            client,
            self.progress.acknowledged(),
            self.progress.most_sent(),
        );
    }

    /// The same, for a server that should hold from `least` to `most` operations.
    #[track_caller]
    pub fn audit_between(&mut self, client: &mut Client, least: Marks, most: Marks) {
        for (writer, books) in self.books.iter_mut().enumerate() {
            let found = Books::read(client, writer);
            let mut operations = self.sent[writer].drain(..).take(most[writer]);
            for operation in operations.by_ref().take(least[writer]) {
                books.apply(operation, &mut self.balances);
            }
            let promised = books.clone();
            while *books != found {
                let Some(operation) = operations.next() else {
                    panic!(
                        "writer {writer} was promised {promised:?}, sent at most {books:?}, and finds {found:?}"
                    );
                };
                books.apply(operation, &mut self.balances);
            }
        }
        let balances = array::from_fn(|account| read_number(client, &format!("account:{account}")));
        assert_eq!(balances, self.balances, "a transfer is torn");
        self.progress = Progress::default();
    }
}

/// Sends pipelines until the connection fails.
fn write(
    mut client: Client,
    writer: usize,
    mut random: Rng,
    sent: &mut Vec<Operation>,
    acknowledged: &AtomicUsize,
) -> std::io::Result<()> {
    loop {
        let mut pipeline = Vec::new();
        for _ in 0..random.usize(1..=LONGEST_PIPELINE) {
            let operation = Operation::random(&mut random);
            sent.push(operation);
            pipeline.push(operation.lines(writer));
        }
        let commands: Vec<_> = pipeline.iter().flatten().map(|line| words(line)).collect();
        client.try_send_all(&commands)?;
        for lines in pipeline {
            for line in lines {
                let reply = client.try_read()?;
                assert!(!reply.is_error(), "{line}: {reply:?}");
            }
            acknowledged.fetch_add(1, Ordering::SeqCst);
        }
    }
}
