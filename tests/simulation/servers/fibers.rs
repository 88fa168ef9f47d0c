//! Threads as coroutines of one real thread, on virtual time. The seed says who runs next, and any
//! lock or wait is a chance to be put aside, now and then for milliseconds.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::fmt;
use std::mem::ManuallyDrop;
use std::rc::Rc;
use std::time::Duration;

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, CoroutineResult, Yielder};
use fastrand::Rng;
use shardine::primitives::threads::{Scheduler, set_scheduler};
use tracing_subscriber::fmt::format::Writer;

/// In microseconds since the Unix epoch. No clock is ever set back to half of it.
pub const START: u64 = 1_800_000_000_000_000;
const STACK_BYTES: usize = 4 << 20;
/// A run that waits more often than this is in a loop.
const MOST_WAITS: u64 = 50_000_000;

/// What some fibers share: a wall clock, and their end.
#[derive(Default)]
pub struct Machine {
    /// For the trace.
    pub number: usize,
    /// How far its clock is ahead, in microseconds.
    pub skew: Cell<i64>,
    latest: Cell<u64>,
}

impl Machine {
    pub fn numbered(number: usize) -> Rc<Self> {
        Rc::new(Self {
            number,
            ..Self::default()
        })
    }

    pub fn clock(&self) -> u64 {
        let time = (START + now()).saturating_add_signed(self.skew.get());
        self.latest.set(self.latest.get().max(time));
        time
    }

    /// The furthest that its clock has been.
    pub fn latest(&self) -> u64 {
        self.clock().max(self.latest.get())
    }
}

/// Why a fiber has stopped, and until when.
#[derive(Clone, Copy)]
enum Pause {
    PutAside(u64),
    /// Whatever another does may end it sooner.
    Waiting(u64),
}

struct Fiber {
    coroutine: Coroutine<(), Pause, ()>,
    machine: Rc<Machine>,
    pause: Pause,
    /// The count of waits that had ended when it stopped.
    seen: u64,
}

#[derive(Default)]
struct World {
    /// All but the one that runs. They are never unwound by a failure's own unwinding.
    fibers: RefCell<ManuallyDrop<Vec<Fiber>>>,
    machine: RefCell<Rc<Machine>>,
    /// That of the fiber that runs, unless it is being unwound.
    yielder: Cell<Option<*const Yielder<(), Pause>>>,
    rng: RefCell<Rng>,
    put_aside_one_in: Cell<u32>,
    now: Cell<u64>,
    waits: Cell<u64>,
    ticks: Cell<u64>,
}

thread_local! {
    static WORLD: World = World::default();
}

/// Runs `main`, and what it starts, until it returns.
pub fn run<T: 'static>(seed: u64, main: impl FnOnce() -> T + 'static) -> T {
    WORLD.with(|world| {
        world.fibers.take();
        world.rng.replace(Rng::with_seed(seed));
        world.put_aside_one_in.set(pick([2, 10, 100]));
        for count in [&world.now, &world.waits, &world.ticks] {
            count.set(0);
        }
        let result = Rc::new(Cell::new(None));
        let place = Rc::clone(&result);
        spawn_on(&Rc::default(), move || place.set(Some(main())));
        set_scheduler(Some(&Fibers));
        loop {
            world.resume_one();
            if let Some(result) = result.take() {
                world.unwind(|_| true);
                set_scheduler(None);
                return result;
            }
        }
    })
}

impl World {
    fn resume_one(&self) {
        let mut fibers = self.fibers.borrow_mut();
        let now = self.now.get();
        let waits = self.waits.get();
        let wakes_at = |fiber: &Fiber| match fiber.pause {
            Pause::Waiting(_) if fiber.seen < waits => 0,
            Pause::Waiting(time) | Pause::PutAside(time) => time,
        };
        let first = below(fibers.len());
        let mut order = (first..fibers.len()).chain(0..first);
        let Some(at) = order.find(|&at| wakes_at(&fibers[at]) <= now) else {
            return self.now.set(fibers.iter().map(wakes_at).min().unwrap());
        };
        let mut fiber = fibers.swap_remove(at);
        drop(fibers);
        self.machine.replace(Rc::clone(&fiber.machine));
        match fiber.coroutine.resume(()) {
            CoroutineResult::Yield(pause) => {
                fiber.pause = pause;
                fiber.seen = self.waits.get();
                self.fibers.borrow_mut().push(fiber);
            }
            CoroutineResult::Return(()) => self.end_wait(),
        }
        self.yielder.set(None);
    }

    fn suspend(&self, pause: Pause) {
        let yielder = self.yielder.get().expect("what is unwound never waits");
        // SAFETY: this runs on the fiber that stored the pointer, whose yielder lives as long as it does.
        unsafe { &*yielder }.suspend(pause);
        self.yielder.set(Some(yielder));
    }

    fn end_wait(&self) {
        self.now.set(self.now.get() + 1);
        self.waits.set(self.waits.get() + 1);
        assert!(self.waits.get() < MOST_WAITS, "the run never ends");
    }

    fn unwind(&self, is_doomed: impl Fn(&Fiber) -> bool) {
        let doomed: Vec<_> = self
            .fibers
            .borrow_mut()
            .extract_if(.., |fiber| is_doomed(fiber))
            .collect();
        let own = self.yielder.take();
        drop(doomed);
        self.yielder.set(own);
    }
}

struct Fibers;

impl Scheduler for Fibers {
    fn spawn(&self, work: Box<dyn FnOnce()>) {
        spawn_on(&WORLD.with(|world| world.machine.borrow().clone()), work);
    }

    fn wait(&self, timeout: Duration, is_ready: &mut dyn FnMut() -> bool) {
        WORLD.with(|world| {
            let end = now().saturating_add(timeout.as_micros().try_into().unwrap_or(u64::MAX));
            if world.yielder.get().is_some() && one_in(world.put_aside_one_in.get()) {
                // The longest are enough for the watchdog to step in.
                let longest = if one_in(10) { 30_000 } else { 3000 };
                world.suspend(Pause::PutAside(
                    now() + if one_in(40) { below(longest) as u64 } else { 0 },
                ));
            }
            while !is_ready() && now() < end {
                world.suspend(Pause::Waiting(end));
            }
            world.end_wait();
        });
    }
}

pub fn spawn_on(machine: &Rc<Machine>, work: impl FnOnce() + 'static) {
    // A coroutine takes only a small closure.
    let work = Box::new(work);
    let coroutine =
        Coroutine::with_stack(DefaultStack::new(STACK_BYTES).unwrap(), |yielder, ()| {
            WORLD.with(|world| world.yielder.set(Some(yielder)));
            work();
        });
    let fiber = Fiber {
        coroutine,
        machine: Rc::clone(machine),
        pause: Pause::PutAside(0),
        seen: 0,
    };
    WORLD.with(|world| world.fibers.borrow_mut().push(fiber));
}

/// Ends a machine's fibers wherever they are.
pub fn kill(machine: &Rc<Machine>) {
    WORLD.with(|world| world.unwind(|fiber| Rc::ptr_eq(&fiber.machine, machine)));
}

/// The condition must take none of the server's locks, or it would count as work that never ends.
pub fn wait(timeout: Duration, mut is_ready: impl FnMut() -> bool) {
    if WORLD.with(|world| world.yielder.get().is_some()) {
        Fibers.wait(timeout, &mut is_ready);
    }
}

pub fn sleep(micros: usize) {
    wait(Duration::from_micros(micros as u64), || false);
}

/// Looks at a condition less and less often, and fails if it does not hold within a minute.
#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let start = now();
    while !holds() {
        assert!(now() - start < 60_000_000, "timed out waiting until {what}");
        sleep(20 + (now() - start) as usize / 8);
    }
}

/// The wall clock of the running fiber's machine.
pub fn clock() -> u64 {
    WORLD.with(|world| world.machine.borrow().clock())
}

/// Begins a line of the trace.
pub fn stamp(out: &mut Writer) -> fmt::Result {
    WORLD.with(|world| {
        write!(
            out,
            "{} µs, tick {}, machine {}",
            now(),
            world.ticks.get(),
            world.machine.borrow().number
        )
    })
}

/// Virtual microseconds since the run began. Unlike a machine's clock, this never jumps.
pub fn now() -> u64 {
    WORLD.with(|world| world.now.get())
}

/// A number that is higher than any that has been given.
pub fn tick() -> u64 {
    WORLD.with(|world| world.ticks.replace(world.ticks.get() + 1) + 1)
}

pub fn rng() -> Rng {
    WORLD.with(|world| world.rng.borrow_mut().fork())
}

pub fn below(end: usize) -> usize {
    rng().usize(..end)
}

pub fn one_in(chances: u32) -> bool {
    rng().u32(..chances) == 0
}

pub fn pick<T, const N: usize>(choices: [T; N]) -> T {
    rng().choice(choices).unwrap()
}
