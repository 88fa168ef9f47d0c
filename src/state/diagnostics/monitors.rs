//! The clients in MONITOR, and the line that each gets for a command.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;

use super::{Call, Observation};
use crate::primitives::sync::{Mutex, lock};
use crate::state::clients::{Client, Endpoint, Push, PushCause};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CalledBy {
    Client,
    Script,
}

#[derive(Default)]
pub struct Monitors {
    clients: Mutex<Vec<Arc<Client>>>,
    any: AtomicBool,
}

impl Monitors {
    #[inline]
    pub fn any(&self) -> bool {
        self.any.load(Relaxed)
    }

    /// Returns false if the client was already a monitor.
    pub fn add(&self, client: &Arc<Client>) -> bool {
        let mut clients = lock(&self.clients);
        clients.retain(|other| other.id != client.id);
        clients.push(Arc::clone(client));
        self.any.store(true, Relaxed);
        let was_one = client.activity.is_monitor.get() > 0;
        client.activity.is_monitor.set(1);
        !was_one
    }

    pub(super) fn show(&self, observation: &Observation, call: &Call) {
        if call.command.is_monitored() {
            self.show_from(observation, call, CalledBy::Client);
        }
    }

    pub fn show_from(&self, observation: &Observation, call: &Call, origin: CalledBy) {
        if !self.any() {
            return;
        }
        let mut clients = lock(&self.clients);
        clients.retain(|client| !client.is_killed() && client.activity.is_monitor.get() > 0);
        self.any.store(!clients.is_empty(), Relaxed);
        let rest = Bytes::from(
            line(
                observation.stats.date_of_micros(observation.now_micros),
                call,
                origin,
            )
            .expect("a vector takes any bytes"),
        );
        for client in &*clients {
            let push = Push {
                position: observation.position,
                kind: b'+',
                rest: rest.clone(),
                cause: PushCause::Monitor,
            };
            let waiting = observation.clients.send(client, push);
            observation.clients.enforce_output_limit(
                client,
                waiting,
                observation.config,
                observation.now(),
            );
        }
    }
}

fn line(now_micros: u64, call: &Call, origin: CalledBy) -> std::io::Result<Vec<u8>> {
    let mut line = Vec::new();
    write!(
        line,
        "{}.{:06} [{} ",
        now_micros / 1_000_000,
        now_micros % 1_000_000,
        call.db.index()
    )?;
    match &call.client.endpoints.remote {
        _ if origin == CalledBy::Script => line.extend_from_slice(b"lua]"),
        Endpoint::Unix(path) => {
            write!(line, "unix:{}]", path.display().to_string().escape_debug())?
        }
        address => write!(line, "{address}]")?,
    }
    for word in call.shown_words() {
        line.extend_from_slice(b" \"");
        for &byte in word {
            match byte {
                b'\'' => line.push(byte),
                7 => line.extend_from_slice(b"\\a"),
                8 => line.extend_from_slice(b"\\b"),
                _ => line.extend(byte.escape_ascii()),
            }
        }
        line.push(b'"');
    }
    line.extend_from_slice(b"\r\n");
    Ok(line)
}
