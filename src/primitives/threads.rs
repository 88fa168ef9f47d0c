//! Starting a thread, and waiting. A simulator can put a [`Scheduler`] in the system's place, and then
//! decides who runs and how time passes.

use std::cell::Cell;
use std::io;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, TryRecvError};

/// Runs the work that its thread spawns, one piece at a time, in place of real threads.
pub trait Scheduler {
    fn spawn(&self, work: Box<dyn FnOnce()>);
    /// Runs others until `is_ready` holds or `timeout` has passed. It may also run them first.
    fn wait(&self, timeout: Duration, is_ready: &mut dyn FnMut() -> bool);

    /// Runs others until the mutex at this address is free.
    fn wait_for_mutex(&self, _address: usize, is_free: &mut dyn FnMut() -> bool) {
        self.wait(Duration::MAX, is_free);
    }
}

thread_local! {
    static SCHEDULER: Cell<Option<&'static dyn Scheduler>> = const { Cell::new(None) };
}

/// Installs or removes the scheduler of the calling thread.
pub fn set_scheduler(scheduler: Option<&'static dyn Scheduler>) {
    SCHEDULER.set(scheduler);
}

#[inline]
pub(crate) fn scheduler() -> Option<&'static dyn Scheduler> {
    SCHEDULER.get()
}

/// What a thread will return. Dropping it lets the thread run on.
pub struct PendingResult<T>(Receiver<T>);

impl<T> PendingResult<T> {
    pub fn is_ready(&self) -> bool {
        !self.0.is_empty()
    }

    pub fn wait(self) -> T {
        receive(&self.0).expect("a panic ends the process")
    }
}

/// Fails if the system has no thread to give, as at a container's limit on processes. `work` is then dropped.
pub fn spawn<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<PendingResult<T>> {
    let (sender, result) = crossbeam_channel::bounded(1);
    let work = move || _ = sender.send(work());
    match scheduler() {
        Some(scheduler) => scheduler.spawn(Box::new(work)),
        None => drop(thread::Builder::new().name(name.into()).spawn(work)?),
    }
    Ok(PendingResult(result))
}

/// Like [`spawn`], but if no thread can be started, the caller does the work before this returns.
pub fn spawn_or_run<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> PendingResult<T> {
    // A failed spawn drops its closure, so the work is kept where both sides can reach it.
    let work = Arc::new(Mutex::new(Some(work)));
    let run = move || {
        let work = work.lock().ok().and_then(|mut work| work.take());
        work.expect("the work is run once")()
    };
    spawn(name, run.clone()).unwrap_or_else(|error| {
        tracing::warn!("Cannot start the {name} thread, so its work is done in place: {error}");
        let (sender, result) = crossbeam_channel::bounded(1);
        _ = sender.send(run());
        PendingResult(result)
    })
}

pub fn sleep(time: Duration) {
    match scheduler() {
        Some(scheduler) => scheduler.wait(time, &mut || false),
        None => thread::sleep(time),
    }
}

/// Waits for a message. Gives nothing once every sender has gone.
pub fn receive<T>(channel: &Receiver<T>) -> Option<T> {
    receive_within(channel, Duration::MAX).ok()
}

pub fn receive_within<T>(channel: &Receiver<T>, timeout: Duration) -> Result<T, RecvTimeoutError> {
    let Some(scheduler) = scheduler() else {
        return channel.recv_timeout(timeout);
    };
    let mut outcome = Err(TryRecvError::Empty);
    scheduler.wait(timeout, &mut || {
        outcome = channel.try_recv();
        !matches!(outcome, Err(TryRecvError::Empty))
    });
    outcome.map_err(|error| match error {
        TryRecvError::Empty => RecvTimeoutError::Timeout,
        TryRecvError::Disconnected => RecvTimeoutError::Disconnected,
    })
}
