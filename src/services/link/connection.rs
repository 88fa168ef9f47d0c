//! The connection to the primary. Reads block only briefly, so that the link soon notices when it has been
//! ended.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use std::time::Duration;

use bytes::BytesMut;
use crossbeam_channel::RecvTimeoutError;

use super::Link;
use crate::primitives::sync::{Mutex, lock};
use crate::primitives::threads;
use crate::primitives::time::Millis;
use crate::resp::encode_request;
use crate::services::dial::{Line, take_line};
use crate::state::clients::Client;

const POLL: Duration = Duration::from_millis(100);
const KEEPALIVE: Duration = Duration::from_millis(500);
const READ_BYTES: usize = 256 * 1024;

pub struct PrimaryConnection<'a> {
    link: &'a Link,
    /// Another thread writes to the stream during [`Self::with_keepalive`].
    line: Arc<Mutex<Box<dyn Line>>>,
    /// The primary's entry in CLIENT LIST.
    pub client: Arc<Client>,
    /// Bytes that have been received and not yet consumed.
    pub input: BytesMut,
    scratch: Box<[u8]>,
    heard_at: Millis,
    reported_at: Millis,
}

impl<'a> PrimaryConnection<'a> {
    pub fn open(link: &'a Link) -> io::Result<Self> {
        let (line, endpoints) =
            link.network
                .call(&link.server().config.current(), &link.primary, POLL)?;
        let now = link.now();
        let clients = &link.server().clients;
        let client = clients
            .admit(endpoints, usize::MAX, now)
            .expect("there is no limit");
        client.peer.mark_primary();
        Ok(Self {
            link,
            line: Arc::new(Mutex::new(line)),
            client,
            input: BytesMut::new(),
            scratch: vec![0; READ_BYTES].into(),
            heard_at: now,
            reported_at: 0,
        })
    }

    pub fn send(&mut self, words: &[&[u8]]) -> io::Result<()> {
        send_raw(
            &self.line,
            &self.client,
            &encode_request(words.iter().copied()),
        )
    }

    /// Fails once the link has been ended or killed.
    pub fn check(&self) -> io::Result<()> {
        match self.link.lifetime.has_ended() || self.client.is_killed() {
            true => Err(io::Error::other("it was closed by a command")),
            false => Ok(()),
        }
    }

    /// Restarts `repl-timeout`, after a time in which this end was not reading.
    pub fn reset_timeout(&mut self) {
        self.heard_at = self.link.now();
    }

    /// Runs slow work, while another thread tells the primary that the replica is alive.
    pub fn with_keepalive<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let line = Arc::clone(&self.line);
        let client = Arc::clone(&self.client);
        let (working, end) = crossbeam_channel::bounded::<()>(0);
        let keepalive = threads::spawn("keepalive", move || {
            while threads::receive_within(&end, KEEPALIVE) == Err(RecvTimeoutError::Timeout) {
                // A failure shows with the next read.
                _ = send_raw(&line, &client, b"\n");
            }
        });
        let outcome = work();
        drop(working);
        // If that thread could not start, the primary may time out. The replica then reconnects.
        if let Ok(keepalive) = keepalive {
            keepalive.wait();
        }
        self.reset_timeout();
        outcome
    }

    /// Reads once. Succeeds even if nothing has arrived.
    pub fn receive(&mut self) -> io::Result<()> {
        self.check()?;
        let result = lock(&self.line).read(&mut self.scratch);
        let now = self.link.now();
        let server = self.link.server();
        match result {
            Ok(0) => return Err(io::Error::other("the primary closed the connection")),
            Ok(len) => {
                self.input.extend_from_slice(&self.scratch[..len]);
                self.heard_at = now;
                self.client.activity.input_bytes.add(len as u64);
                self.client.activity.last_active.set(now);
                server.replication.counts.input_bytes.add(len as u64);
                if now.abs_diff(self.reported_at) >= POLL.as_millis() as Millis {
                    self.reported_at = now;
                    self.link.report(|upstream| upstream.heard_at = now);
                }
            }
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
            {
                if now > self.heard_at + server.config.current().replication.timeout * 1000 {
                    return Err(io::Error::other(
                        "the primary has been silent for repl-timeout",
                    ));
                }
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// The next line that is not empty. A primary sends empty ones while it is busy.
    pub fn line(&mut self) -> io::Result<Vec<u8>> {
        loop {
            match take_line(&mut self.input)? {
                Some(line) => return Ok(line),
                None => self.receive()?,
            }
        }
    }
}

fn send_raw(line: &Mutex<Box<dyn Line>>, client: &Client, bytes: &[u8]) -> io::Result<()> {
    client.activity.output_bytes.add(bytes.len() as u64);
    let mut line = lock(line);
    line.write_all(bytes)?;
    line.flush()
}

impl Drop for PrimaryConnection<'_> {
    fn drop(&mut self) {
        self.link.server().clients.retire(&self.client);
    }
}
