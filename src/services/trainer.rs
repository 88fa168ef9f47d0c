//! The thread that trains dictionaries for compression and retires old ones. It also notices when memory has
//! become short on a server that nobody writes to, as after CONFIG SET.

use std::sync::Arc;
use std::time::Duration;

use crate::engine::{Engine, JobPoster};
use crate::primitives::threads;
use crate::state::ServiceThread;

const PERIOD: Duration = Duration::from_millis(200);

/// `clock` gives microseconds since the Unix epoch.
pub fn run(engine: Arc<Engine>, clock: fn() -> u64) -> ! {
    let mut poster = JobPoster::new(Arc::clone(&engine), ServiceThread::Trainer, clock);
    let server = &engine.server;
    let library = &server.dictionaries;
    loop {
        let config = server.config.current();
        let settings = &config.data.compression;
        let room = config.data.eviction.headroom(&server.stats);
        library.set_memory_limit(room.limit);
        library.observe(settings, room.used(), room.limit);
        library.train(clock() / 1000);
        library.tidy(settings, clock() / 1000);
        if library.take_news() {
            // After any step, a shard works out again when it has background work.
            poster.run_job(|_, _| {});
        }
        _ = threads::receive_within(library.calls(), PERIOD);
    }
}
