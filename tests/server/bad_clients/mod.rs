//! Clients that take too much, too slowly or for too long. Each leaves the others served, within a cap
//! on memory.

mod connections;
mod eviction;
mod hoarding;
mod replies;

use std::ops::Deref;

use rustix::process::{Pid, Resource, Rlimit, prlimit};
use support::{Client, Server, Value, wait_until};

const MOST_RESIDENT_BYTES: usize = 400 << 20;
/// The allocator reserves far more than it uses. This only keeps a fault from taking the machine along.
const MOST_MAPPED_BYTES: u64 = 8 << 30;

/// A server that must serve a newcomer in the end, and must never have held much memory.
struct Capped(Server);

impl Capped {
    fn start(args: &[&str]) -> Self {
        let server = Self(Server::start(&[&["--spread", "always"], args].concat()));
        server.limit(Resource::Data, MOST_MAPPED_BYTES);
        server
    }

    fn limit(&self, resource: Resource, most: u64) {
        let current = Some(most);
        let maximum = Some(most);
        prlimit(
            Pid::from_raw(self.pid() as i32),
            resource,
            Rlimit { current, maximum },
        )
        .unwrap();
    }
}

impl Deref for Capped {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.0
    }
}

impl Drop for Capped {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            let ping = || Client::connect(self.address())?.try_call(&["PING"]);
            wait_until("a newcomer is served", || {
                ping().is_ok_and(|reply| reply == Value::simple("PONG"))
            });
            assert!(self.memory("VmHWM") < MOST_RESIDENT_BYTES);
        }
    }
}
