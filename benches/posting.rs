//! Three ways to give turns one order, each reduced to its synchronisation, with a thread per core
//! posting turns that touch every shard and do no work: `cargo bench --bench posting`.
//!
//! It prints the time per turn, and the part of that for which the posting lock is held. The second
//! figure is what limits a machine with many cores.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::task::Waker;
use std::time::{Duration, Instant};
use std::{hint, thread};

use crossbeam_utils::CachePadded;
use shardine::engine::{Mailbox, Ticket};
use shardine::primitives::wakeup::Wakeup;

const TURNS: u32 = 20_000;
const ROUNDS: usize = 7;

/// A part of a turn is the number of the thread that posted it.
type Finish<'a> = &'a dyn Fn(usize);

trait Design: Sync {
    fn new(shards: usize) -> Self;
    /// Returns how long the lock was held.
    fn post(&self, poster: usize) -> Duration;
    /// Runs what is waiting on the shards that nobody holds.
    fn help(&self, finish: Finish);
}

fn timed(work: impl FnOnce()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

/// Parts are pushed to every mailbox under the lock.
struct PushedMailboxes {
    order: Mutex<()>,
    mailboxes: Vec<CachePadded<Mutex<VecDeque<usize>>>>,
    shards: Vec<CachePadded<Mutex<()>>>,
}

impl Design for PushedMailboxes {
    fn new(shards: usize) -> Self {
        Self {
            order: Mutex::default(),
            mailboxes: (0..shards).map(|_| CachePadded::default()).collect(),
            shards: (0..shards).map(|_| CachePadded::default()).collect(),
        }
    }

    fn post(&self, poster: usize) -> Duration {
        let _order = self.order.lock().unwrap();
        timed(|| {
            self.mailboxes
                .iter()
                .for_each(|mailbox| mailbox.lock().unwrap().push_back(poster))
        })
    }

    fn help(&self, finish: Finish) {
        for (shard, mailbox) in self.shards.iter().zip(&self.mailboxes) {
            if let Ok(_held) = shard.try_lock() {
                std::iter::from_fn(|| mailbox.lock().unwrap().pop_front()).for_each(finish);
            }
        }
    }
}

/// One ring of turns, and a cursor into it for each shard. Every turn here touches every shard, so
/// the ring needs no masks and cannot be lapped, which flatters it.
struct SharedRing {
    order: Mutex<()>,
    head: CachePadded<AtomicUsize>,
    ring: Vec<CachePadded<AtomicUsize>>,
    cursors: Vec<CachePadded<Mutex<usize>>>,
}

impl Design for SharedRing {
    fn new(shards: usize) -> Self {
        Self {
            order: Mutex::default(),
            head: CachePadded::default(),
            ring: (0..1024).map(|_| CachePadded::default()).collect(),
            cursors: (0..shards).map(|_| CachePadded::default()).collect(),
        }
    }

    fn post(&self, poster: usize) -> Duration {
        let _order = self.order.lock().unwrap();
        timed(|| {
            let head = self.head.load(Relaxed);
            self.ring[head % self.ring.len()].store(poster, Relaxed);
            self.head.store(head + 1, Release);
        })
    }

    fn help(&self, finish: Finish) {
        for mut cursor in self
            .cursors
            .iter()
            .filter_map(|cursor| cursor.try_lock().ok())
        {
            let head = self.head.load(Acquire);
            (*cursor..head).for_each(|at| finish(self.ring[at % self.ring.len()].load(Relaxed)));
            *cursor = head;
        }
    }
}

/// The engine's way, with its own mailboxes: tickets under the lock, and delivery outside it.
struct Tickets {
    order: Mutex<Vec<Ticket>>,
    mailboxes: Vec<Mailbox<(), usize>>,
}

impl Design for Tickets {
    fn new(shards: usize) -> Self {
        let home = Arc::new(Wakeup::new(Waker::noop().clone()));
        Self {
            order: Mutex::new(vec![Ticket::default(); shards]),
            mailboxes: (0..shards)
                .map(|_| Mailbox::new((), Arc::clone(&home)))
                .collect(),
        }
    }

    fn post(&self, poster: usize) -> Duration {
        let mut tickets = Vec::with_capacity(self.mailboxes.len());
        let mut order = self.order.lock().unwrap();
        let held = timed(|| tickets.extend(order.iter_mut().map(Ticket::issue)));
        drop(order);
        self.mailboxes
            .iter()
            .zip(tickets)
            .for_each(|(mailbox, ticket)| mailbox.deliver(ticket, poster));
        held
    }

    fn help(&self, finish: Finish) {
        for mailbox in &self.mailboxes {
            mailbox.drain(
                None,
                |_| true,
                |shard, poster| {
                    finish(poster);
                    Some(shard)
                },
            );
        }
    }
}

/// Nanoseconds per turn of one thread: in all, and with the lock held.
fn round<D: Design>(shards: usize) -> (u128, u128) {
    let cores = core_affinity::get_core_ids().expect("the cores are known");
    let design = D::new(shards);
    let held = AtomicU64::new(0);
    let unfinished: Vec<CachePadded<AtomicUsize>> =
        cores.iter().map(|_| CachePadded::default()).collect();
    let work = |poster: usize| {
        core_affinity::set_for_current(cores[poster]);
        let mut own = Duration::ZERO;
        for _ in 0..TURNS {
            unfinished[poster].store(shards, Relaxed);
            own += design.post(poster).saturating_sub(timed(|| ()));
            while unfinished[poster].load(Acquire) > 0 {
                design.help(&|poster| _ = unfinished[poster].fetch_sub(1, Release));
                hint::spin_loop();
            }
        }
        held.fetch_add((own / TURNS).as_nanos() as u64, Relaxed);
    };
    let elapsed = timed(|| {
        thread::scope(|scope| {
            (0..cores.len()).for_each(|poster| _ = scope.spawn(move || work(poster)))
        })
    });
    (
        (elapsed / TURNS).as_nanos(),
        u128::from(held.into_inner()) / cores.len() as u128,
    )
}

fn report<D: Design>(name: &str, shards: usize) {
    let (mut totals, mut helds): (Vec<_>, Vec<_>) = (0..ROUNDS).map(|_| round::<D>(shards)).unzip();
    totals.sort_unstable();
    helds.sort_unstable();
    println!(
        "| {name} | {shards} | {} | {} |",
        totals[ROUNDS / 2],
        helds[ROUNDS / 2]
    );
}

fn main() {
    println!("| Design | Shards | ns per turn | ns with the lock held |\n|---|--:|--:|--:|");
    for shards in [2, 64] {
        report::<PushedMailboxes>("Mailboxes, pushed under the lock", shards);
        report::<SharedRing>("One ring, a cursor per shard", shards);
        report::<Tickets>("Tickets, delivered outside the lock", shards);
    }
}
