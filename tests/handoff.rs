//! Handing a shard from thread to thread, under loom: the real mailbox and wakeup are compiled against
//! loom's primitives, and run in every interleaving up to a bound on preemptions.

#[allow(dead_code, reason = "the log uses the rest")]
#[path = "../src/engine/mailbox.rs"]
mod mailbox;
#[allow(dead_code, reason = "only what hands a shard over is checked")]
#[path = "../src/primitives/wakeup.rs"]
mod wakeup;

mod primitives {
    pub(crate) use super::{sync, wakeup};
}

mod sync {
    pub use loom::sync::{Mutex, MutexGuard, atomic};

    pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
        mutex.lock().unwrap()
    }
}

use std::sync::Arc;
use std::task::Wake;

use loom::sync::Condvar;
use loom::thread::{self, JoinHandle};

use mailbox::{Mailbox, Ticket};
use sync::atomic::{AtomicBool, Ordering::Relaxed};
use sync::{Mutex, lock};
use wakeup::Wakeup;

/// A shard here is the list of the parts that have run on it.
type Shard = Vec<&'static str>;
type Part = &'static str;

fn explore(preemptions: usize, scenario: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(preemptions);
    builder.check(scenario);
}

#[derive(Default)]
struct BedState {
    is_woken: bool,
    is_over: bool,
}

/// Stands in for the poller that a worker sleeps in.
#[derive(Default)]
struct Bed {
    signals: Mutex<BedState>,
    changed: Condvar,
}

impl Bed {
    /// Returns false if the scenario ended and nobody had woken the sleeper.
    fn sleep(&self) -> bool {
        let mut signals = lock(&self.signals);
        while !signals.is_woken && !signals.is_over {
            signals = self.changed.wait(signals).unwrap();
        }
        std::mem::take(&mut signals.is_woken)
    }
}

impl Wake for Bed {
    fn wake(self: Arc<Self>) {
        lock(&self.signals).is_woken = true;
        self.changed.notify_one();
    }
}

/// A worker with no clients, which does nothing unless it is woken.
struct Home {
    wakeup: Arc<Wakeup>,
    bed: Arc<Bed>,
}

impl Home {
    fn new() -> Self {
        let bed = Arc::new(Bed::default());
        let wakeup = Arc::new(Wakeup::new(Arc::clone(&bed).into()));
        Self { wakeup, bed }
    }

    fn mailbox(&self) -> Mailbox<Shard, Part> {
        Mailbox::new(Shard::new(), Arc::clone(&self.wakeup))
    }

    /// Calls `on_wakeup` after each wake-up, until the other threads have ended and it is fast asleep.
    fn serve(&self, on_wakeup: impl Fn() + 'static, others: Vec<JoinHandle<()>>) {
        let wakeup = Arc::clone(&self.wakeup);
        let bed = Arc::clone(&self.bed);
        let home = thread::spawn(move || {
            loop {
                if wakeup.take() {
                    on_wakeup();
                }
                if wakeup.try_sleep() && !bed.sleep() {
                    return;
                }
            }
        });
        others.into_iter().for_each(|other| other.join().unwrap());
        lock(&self.bed.signals).is_over = true;
        self.bed.changed.notify_one();
        home.join().unwrap();
    }
}

fn tickets<const N: usize>() -> [Ticket; N] {
    let mut next = Ticket::default();
    std::array::from_fn(|_| next.issue())
}

fn run(mut shard: Shard, part: Part) -> Option<Shard> {
    shard.push(part);
    Some(shard)
}

/// What has run on a shard. Panics if the shard is held, or a part before `next` still waits.
fn history(mailbox: &Mailbox<Shard, Part>, next: Ticket) -> Shard {
    let mut found = None;
    mailbox.deliver(next, "probe");
    mailbox.drain(
        None,
        |_| true,
        |shard, part| {
            assert_eq!(part, "probe", "a part was stranded");
            found = Some(shard);
            None
        },
    );
    found.expect("the shard should be back in its mailbox")
}

#[test]
fn a_wakeup_is_never_lost() {
    explore(3, || {
        let home = Home::new();
        let flags = || Arc::new([AtomicBool::new(false), AtomicBool::new(false)]);
        let sent = flags();
        let seen = flags();
        let waker = |index: usize| {
            let wakeup = Arc::clone(&home.wakeup);
            let sent = Arc::clone(&sent);
            thread::spawn(move || {
                sent[index].store(true, Relaxed);
                wakeup.wake();
            })
        };
        let wakers = vec![waker(0), waker(1)];
        let noted = Arc::clone(&seen);
        let look = move || {
            for (sent, noted) in sent.iter().zip(noted.iter()) {
                noted.store(sent.load(Relaxed), Relaxed);
            }
        };
        home.serve(look, wakers);
        assert!(seen.iter().all(|flag| flag.load(Relaxed)));
    });
}

#[test]
fn parts_run_once_and_in_ticket_order_however_they_arrive() {
    explore(2, || {
        let home = Home::new();
        let mailbox = Arc::new(home.mailbox());
        let [first, second, next] = tickets();
        let poster = |ticket, part| {
            let mailbox = Arc::clone(&mailbox);
            let wakeup = Arc::clone(&home.wakeup);
            thread::spawn(move || {
                mailbox.deliver(ticket, part);
                wakeup.wake_if_running();
                mailbox.drain(Some(ticket), |_| true, run);
            })
        };
        let posters = vec![poster(second, "second"), poster(first, "first")];
        let at_home = Arc::clone(&mailbox);
        home.serve(move || at_home.drain(None, |_| true, run), posters);
        assert_eq!(history(&mailbox, next), ["first", "second"]);
    });
}

/// Two shards that meet at a rendezvous, as the engine has them do.
struct Pair {
    mailboxes: [Mailbox<Shard, Part>; 2],
    lent: Mutex<Vec<(usize, Shard)>>,
}

impl Pair {
    fn drain(&self, index: usize, last: Option<Ticket>) {
        let mut has_resumed = false;
        self.mailboxes[index].drain(
            last,
            |_| true,
            |shard, part| {
                if !part.starts_with("meet") {
                    return run(shard, part);
                }
                let mut lent = lock(&self.lent);
                lent.push((index, shard));
                if lent.len() == self.mailboxes.len() {
                    for (index, mut shard) in lent.drain(..) {
                        shard.push("met");
                        match part.strip_prefix("meet and ") {
                            Some(rest) => self.mailboxes[index].resume(shard, rest),
                            None => self.mailboxes[index].hand_back(shard),
                        }
                    }
                    has_resumed = part != "meet";
                }
                None
            },
        );
        if has_resumed {
            self.drain_both(Some(Ticket::default()));
        }
    }

    fn drain_both(&self, last: Option<Ticket>) {
        self.drain(0, last);
        self.drain(1, last);
    }
}

/// Two posters each send one part to both shards, with tickets in the order given.
fn meet_and_part(parts: [Part; 2], expected: &'static [Part]) {
    explore(2, move || {
        let home = Home::new();
        let pair = Arc::new(Pair {
            mailboxes: [home.mailbox(), home.mailbox()],
            lent: Mutex::default(),
        });
        let [first, second, next] = tickets();
        let poster = |ticket, part| {
            let pair = Arc::clone(&pair);
            thread::spawn(move || {
                for mailbox in &pair.mailboxes {
                    mailbox.deliver(ticket, part);
                }
                pair.drain_both(Some(ticket));
            })
        };
        let posters = vec![poster(second, parts[1]), poster(first, parts[0])];
        let at_home = Arc::clone(&pair);
        home.serve(move || at_home.drain_both(None), posters);
        for mailbox in &pair.mailboxes {
            assert_eq!(history(mailbox, next), expected);
        }
    });
}

#[test]
fn a_part_behind_a_rendezvous_runs_when_its_shard_is_handed_back() {
    meet_and_part(["meet", "after"], &["met", "after"]);
}

#[test]
fn a_rendezvous_waits_for_the_parts_before_it() {
    meet_and_part(["before", "meet"], &["before", "met"]);
}

#[test]
fn one_rendezvous_follows_another_on_the_same_shards() {
    meet_and_part(["meet", "meet"], &["met", "met"]);
}

#[test]
fn the_rest_of_a_part_runs_before_the_next_part() {
    meet_and_part(["meet and go on", "after"], &["met", "go on", "after"]);
}
