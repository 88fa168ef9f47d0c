//! What a worker's thread runs on: a glommio executor, or a plain loop where io_uring is denied.

use std::cell::RefCell;
use std::io;
use std::rc::Rc;
use std::thread;

use core_affinity::CoreId;
use futures_lite::future;
use glommio::channels::local_channel;
use glommio::{Latency, LocalExecutor, LocalExecutorBuilder, Placement, Shares, Task};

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
                None => worker.run(),
            }
        };
        thread::Builder::new()
            .name(format!("worker-{index}"))
            .spawn(run)?;
        Ok(())
    }
}

fn make_glommio() -> Option<LocalExecutor> {
    // The rings can be small, because sockets are served through epoll.
    let builder = LocalExecutorBuilder::new(Placement::Unbound)
        .io_memory(0)
        .ring_depth(16);
    // A sandbox may allow io_uring_setup and deny io_uring_enter, and glommio would then fail after starting.
    let entered = io_uring::IoUring::new(1).and_then(|ring| ring.submit());
    let explain =
        |error: &_| tracing::info!("io_uring is not available, so plain threads are used: {error}");
    (entered.and_then(|_| Ok(builder.make()?)))
        .inspect_err(explain)
        .ok()
}

/// Runs two tasks in alternation: one serves clients, and the other does background work that has fallen due.
/// One of them can always run, so the thread never sleeps in io_uring, where the kernel would count the idle core
/// as waiting for a disk. It sleeps in epoll, inside [`Worker::serve`]. The queues' shares matter only when more
/// than one task is ready, which is never so for these two.
async fn run_tasks(worker: Worker) {
    let worker = Rc::new(RefCell::new(worker));
    let (request_maintenance, maintenance_requests) = local_channel::new_bounded(1);
    let (report_done, maintenance_done) = local_channel::new_bounded(1);
    let clients = {
        let worker = Rc::clone(&worker);
        async move {
            loop {
                worker.borrow_mut().serve();
                _ = request_maintenance.try_send(());
                maintenance_done.recv().await;
            }
        }
    };
    let background = async move {
        while maintenance_requests.recv().await.is_some() {
            worker.borrow_mut().maintain();
            _ = report_done.try_send(());
        }
    };
    future::zip(
        spawn_into_queue("clients", 1000, clients),
        spawn_into_queue("background", 500, background),
    )
    .await;
}

fn spawn_into_queue(
    name: &str,
    shares: usize,
    task: impl Future<Output = ()> + 'static,
) -> Task<()> {
    let queue =
        glommio::executor().create_task_queue(Shares::Static(shares), Latency::NotImportant, name);
    glommio::spawn_local_into(task, queue).expect("the queue exists")
}
