//! Runs many workers as coroutines of one thread, each with a virtual clock of its own.
//!
//! A worker's clock advances by the real time that its code takes. At every lock, the worker whose clock is earliest
//! runs next. A lock counts as held until its holder comes to another, and taking one that another worker used last
//! costs extra. So waiting and convoys come out of the server's own code.
//!
//! Many workers on one real core crowd each other out of its caches, which they would not do on cores of their own.
//! The caller therefore says by how much to scale the real time.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, CoroutineResult, Yielder};
use shardine::primitives::threads::{Scheduler, set_scheduler};
use shardine::stats::Stopwatch;

/// A longer stretch between two locks was interrupted by the machine.
const LONGEST_STRETCH: u64 = 400_000;
/// How often a waiting worker looks whether it can go on.
const RETRY_NANOS: u64 = 1000;

/// How long a cache line takes to move between the first two cores.
pub static LINE_NANOS: LazyLock<u64> = LazyLock::new(|| {
    const MOVES: u64 = 200_000;
    let count = &AtomicU64::new(0);
    let cores = core_affinity::get_core_ids().unwrap();
    assert!(cores.len() > 1, "two cores are needed");
    let mut stopwatch = Stopwatch::start();
    std::thread::scope(|scope| {
        for (first, core) in (0..2).zip(cores) {
            scope.spawn(move || {
                core_affinity::set_for_current(core);
                for own in (first..MOVES).step_by(2) {
                    while count.load(Relaxed) != own {}
                    count.store(own + 1, Relaxed);
                }
            });
        }
    });
    stopwatch.lap() / MOVES
});

#[derive(Clone, Copy, Default)]
struct Lock {
    free_at: u64,
    last_holder: Option<usize>,
}

struct Running {
    worker: usize,
    now: u64,
    stopwatch: Stopwatch,
    last_lock: Option<usize>,
    /// The lock that the worker holds while it polls, which no other worker takes.
    polling_lock: Option<usize>,
    /// Whether this stretch has done more than look for something to do.
    is_working: bool,
    /// Time to be added once that lock is free.
    owed: u64,
    yielder: *const Yielder<(), u64>,
}

/// What the workers have done since the last mark.
#[derive(Clone, Copy, Default)]
pub struct Totals {
    /// How often a lock has moved from one worker to another.
    pub moves: u64,
    /// The real time of their work, without polling.
    pub work_nanos: u64,
}

impl Totals {
    /// The factor for real time with which each of these operations would have taken `nanos`.
    pub fn scale_for(self, nanos: f64, operations: f64) -> f64 {
        nanos * operations.max(1.0) / self.work_nanos.max(1) as f64
    }
}

#[derive(Default)]
struct World {
    running: RefCell<Option<Running>>,
    locks: RefCell<HashMap<usize, Lock, ahash::RandomState>>,
    move_nanos: Cell<u64>,
    /// What reading the stopwatch adds to each stretch.
    overhead: Cell<u64>,
    scale: Cell<f64>,
    totals: Cell<Totals>,
}

thread_local! {
    static WORLD: World = World::default();
}

/// The running worker's clock in nanoseconds, or `None` on a real thread.
pub fn now() -> Option<u64> {
    WORLD.with(|world| Some(world.running.borrow().as_ref()?.now))
}

/// Does work that takes this long and touches nothing that is shared.
pub fn spend(nanos: u64) {
    let is_virtual = WORLD.with(|world| {
        world
            .running
            .borrow_mut()
            .as_mut()
            .map(|own| own.now += nanos)
    });
    let mut stopwatch = Stopwatch::start();
    let mut spent = 0;
    while is_virtual.is_none() && spent < nanos {
        spent += stopwatch.lap();
    }
}

/// As [`spend`], for a system call that a client's request or reply needs.
pub fn serve(nanos: u64) {
    WORLD.with(|world| {
        world
            .running
            .borrow_mut()
            .as_mut()
            .map(|own| own.is_working = true)
    });
    spend(nanos);
}

/// Lets the workers whose clocks are earlier run.
pub fn catch_up() {
    if now().is_some() {
        WORLD.with(|world| {
            let last_lock = world
                .running
                .borrow()
                .as_ref()
                .and_then(|own| own.last_lock);
            world.pause(|own| own.polling_lock = own.polling_lock.or(last_lock));
        });
    }
}

impl World {
    /// Ends a stretch. `resume` runs when the worker is the earliest again, and its time is not counted.
    fn pause(&self, resume: impl FnOnce(&mut Running)) {
        let Some(mut own) = self.running.take() else {
            return;
        };
        let real = own
            .stopwatch
            .lap()
            .min(LONGEST_STRETCH)
            .saturating_sub(self.overhead.get());
        own.now += (real as f64 * self.scale.get()) as u64;
        if std::mem::take(&mut own.is_working) {
            self.totals.update(|totals| Totals {
                work_nanos: totals.work_nanos + real,
                ..totals
            });
        }
        if let Some(address) = own.last_lock.take() {
            self.locks.borrow_mut().entry(address).or_default().free_at = own.now;
        }
        own.now += std::mem::take(&mut own.owed);
        own.suspend();
        resume(&mut own);
        own.stopwatch = Stopwatch::start();
        self.running.replace(Some(own));
    }
}

impl Running {
    fn suspend(&self) {
        // SAFETY: this runs on the coroutine that stored the pointer, whose yielder lives as long as it does.
        unsafe { &*self.yielder }.suspend(self.now);
    }

    fn wait(&mut self, until: u64, is_ready: &mut dyn FnMut() -> bool) {
        while !is_ready() && self.now < until {
            self.now += RETRY_NANOS;
            self.suspend();
        }
    }
}

struct VirtualTime;

impl Scheduler for VirtualTime {
    fn spawn(&self, work: Box<dyn FnOnce()>) {
        work();
    }

    fn wait(&self, timeout: Duration, is_ready: &mut dyn FnMut() -> bool) {
        let timeout = timeout.as_nanos().try_into().unwrap_or(u64::MAX);
        WORLD.with(|world| world.pause(|own| own.wait(own.now.saturating_add(timeout), is_ready)));
    }

    fn wait_for_mutex(&self, address: usize, is_free: &mut dyn FnMut() -> bool) {
        WORLD.with(|world| {
            world.pause(|own| {
                own.wait(u64::MAX, is_free);
                let mut locks = world.locks.borrow_mut();
                let lock = locks.entry(address).or_default();
                own.now = own.now.max(lock.free_at);
                if lock
                    .last_holder
                    .replace(own.worker)
                    .is_some_and(|last| last != own.worker)
                {
                    world.totals.update(|totals| Totals {
                        moves: totals.moves + 1,
                        ..totals
                    });
                    // The lock is held while its own line moves, and mostly not while the other data does.
                    let line = world.move_nanos.get().min(*LINE_NANOS);
                    own.now += line;
                    own.owed = world.move_nanos.get() - line;
                }
                own.last_lock = Some(address);
                own.is_working = own.polling_lock != own.last_lock;
            });
        });
    }
}

/// Runs the workers, and calls `at_mark` whenever all clocks have passed one of the marks. That returns the factor
/// by which real time is scaled from then on.
pub fn run(
    workers: Vec<Box<dyn FnOnce() + Send>>,
    move_nanos: u64,
    marks: impl Iterator<Item = u64>,
    mut at_mark: impl FnMut(Totals) -> f64,
) {
    let start = |(worker, work): (usize, Box<dyn FnOnce() + Send>)| {
        let stack = DefaultStack::new(2 << 20).expect("there is memory for a stack");
        Coroutine::with_stack(stack, move |yielder, ()| {
            let own = Running {
                worker,
                now: 0,
                stopwatch: Stopwatch::start(),
                last_lock: None,
                polling_lock: None,
                is_working: false,
                owed: 0,
                yielder,
            };
            WORLD.with(|world| world.running.replace(Some(own)));
            work();
        })
    };
    let mut coroutines: Vec<_> = workers.into_iter().enumerate().map(start).collect();
    let mut queue: BinaryHeap<_> = (0..coroutines.len())
        .map(|worker| Reverse((0, worker)))
        .collect();
    WORLD.with(|world| {
        world.locks.take();
        world.totals.take();
        world.scale.set(1.0);
        world.move_nanos.set(move_nanos);
        world
            .overhead
            .set((0..1000).map(|_| Stopwatch::start().lap()).sum::<u64>() / 1000);
    });
    LazyLock::force(&LINE_NANOS);
    set_scheduler(Some(&VirtualTime));
    for mark in marks {
        while let Some(mut first) = queue.peek_mut().filter(|first| first.0.0 < mark) {
            let CoroutineResult::Yield(now) = coroutines[first.0.1].resume(()) else {
                unreachable!("workers never end");
            };
            first.0.0 = now;
        }
        WORLD.with(|world| world.scale.set(at_mark(world.totals.take())));
    }
    set_scheduler(None);
}
