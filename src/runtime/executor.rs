//! What a worker's thread runs on: a glommio executor, or where io_uring is denied, nothing at all.

use std::cell::RefCell;
use std::io;
use std::rc::Rc;
use std::thread;

use core_affinity::CoreId;
use futures_lite::future;
use glommio::channels::local_channel::{self, LocalReceiver, LocalSender};
use glommio::io::PollableFd;
use glommio::timer::Timer;
use glommio::{Latency, LocalExecutor, LocalExecutorBuilder, Placement, Shares};

use super::system;
use super::worker::Worker;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Executor {
    Glommio,
    Threads,
}

impl Executor {
    pub fn probe() -> Self {
        match make_glommio() {
            Some(_) => Self::Glommio,
            None => Self::Threads,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Glommio => "glommio",
            Self::Threads => "threads",
        }
    }

    pub fn spawn(self, worker: Worker, index: usize, core: system::Core) -> io::Result<()> {
        let run = move || {
            if let Some(id) = core.id {
                core_affinity::set_for_current(CoreId { id });
            }
            core.worker_thread
                .set(rustix::thread::gettid().as_raw_pid() as u64);
            match (self == Self::Glommio).then(make_glommio).flatten() {
                Some(executor) => executor.run(run_tasks(worker)),
                None => run_plain(worker),
            }
        };
        thread::Builder::new()
            .name(format!("worker-{index}"))
            .spawn(run)?;
        Ok(())
    }
}

fn make_glommio() -> Option<LocalExecutor> {
    // Sockets do not go through the rings, which carry only a poll and a timer.
    let builder = LocalExecutorBuilder::new(Placement::Unbound)
        .io_memory(0)
        .ring_depth(16);
    let explain =
        |error: &_| tracing::info!("io_uring is not available, so plain threads are used: {error}");
    builder.make().inspect_err(explain).ok()
}

fn run_plain(mut worker: Worker) {
    loop {
        worker.serve();
        worker.wait(worker.until_tidy());
    }
}

/// Neither task holds the worker across an await.
async fn run_tasks(worker: Worker) {
    let worker = Rc::new(RefCell::new(worker));
    let (nudge, nudged) = local_channel::new_bounded(1);
    let queue = |shares, name| {
        glommio::executor().create_task_queue(Shares::Static(shares), Latency::NotImportant, name)
    };
    let clients = glommio::spawn_local_into(
        serve_clients(Rc::clone(&worker), nudge),
        queue(1000, "clients"),
    );
    let background =
        glommio::spawn_local_into(tidy_shards(worker, nudged), queue(500, "background"));
    future::zip(
        clients.expect("the queue exists"),
        background.expect("the queue exists"),
    )
    .await;
}

async fn serve_clients(worker: Rc<RefCell<Worker>>, nudge: LocalSender<()>) {
    let poller = PollableFd::new(worker.borrow().poller_fd()).expect("this is an executor");
    loop {
        worker.borrow_mut().serve();
        // Serving may have changed when background work is due. One waiting nudge is enough.
        _ = nudge.try_send(());
        poller
            .readable()
            .await
            .expect("an epoll descriptor can be polled");
    }
}

/// Begins the background work that comes due while the clients' task sleeps, and wakes that task for
/// the rest. The scheduler would let this queue run for as long as the other has, and stall clients.
async fn tidy_shards(worker: Rc<RefCell<Worker>>, nudged: LocalReceiver<()>) {
    loop {
        let wait = worker.borrow().until_tidy();
        let nudge = async { nudged.recv().await.is_none() };
        let is_due = match wait {
            None => nudge.await,
            Some(wait) => {
                future::or(nudge, async {
                    _ = Timer::new(wait).await;
                    true
                })
                .await
            }
        };
        if is_due {
            worker.borrow_mut().tidy();
            worker.borrow().rouse();
            nudged.recv().await;
        }
    }
}
