//! One of an importing node's two connections to the source. Reads block only briefly.

use std::io::{self, ErrorKind, Read, Write};
use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;

use super::{Attempt, Setback, Step};
use crate::config::Primary;
use crate::config::users::INTERNAL_USER;
use crate::primitives::time::Millis;
use crate::resp::encode_request;
use crate::services::dial::{Line, Network, take_line};
use crate::state::clients::{Client, Clients};

const POLL: Duration = Duration::from_millis(5);
const READ_BYTES: usize = 256 * 1024;

pub struct SourceConnection<'a> {
    /// What errors call it.
    name: &'static str,
    line: Box<dyn Line>,
    clients: &'a Clients,
    /// Its entry in CLIENT LIST.
    pub client: Arc<Client>,
    pub input: BytesMut,
    scratch: Box<[u8]>,
    pub heard_at: Millis,
}

impl<'a> SourceConnection<'a> {
    pub(super) fn open(
        name: &'static str,
        attempt: &Attempt<'a>,
        network: &dyn Network,
    ) -> Step<Self> {
        let config = attempt.server.config.current();
        let view = attempt.membership.view();
        let address = view.node(attempt.task.source).and_then(|source| {
            let port = view.port_for(source, config.tls.for_replication);
            Primary::new(source.address.ip.as_bytes(), port)
        });
        drop(view);
        let called = address.map_or(Err(ErrorKind::AddrNotAvailable.into()), |address| {
            network.call(&config, &address, POLL)
        });
        let (line, endpoints) = called.map_err(|cause| {
            Setback::Failed(format!("{name} - Cannot connect to the source: {cause}"))
        })?;
        let clients = &attempt.server.clients;
        let client = clients.admit(endpoints, usize::MAX, attempt.now());
        let client = client.expect("there is no limit");
        client.peer.mark_primary();
        Ok(Self {
            name,
            line,
            clients,
            client,
            input: BytesMut::new(),
            scratch: vec![0; READ_BYTES].into(),
            heard_at: attempt.now(),
        })
    }

    pub(super) fn failure(&self, cause: impl std::fmt::Display) -> Setback {
        Setback::Failed(format!("{} - {cause}", self.name))
    }

    pub(super) fn log_in(&mut self, attempt: &Attempt) -> Step {
        let secret = attempt.membership.view().secret();
        self.send(&[b"AUTH", INTERNAL_USER, &secret.0])?;
        self.expect("AUTH", b"+OK", attempt)
    }

    pub(super) fn send(&mut self, words: &[&[u8]]) -> Step {
        self.send_raw(&encode_request(words.iter().copied()))
    }

    pub(super) fn send_raw(&mut self, bytes: &[u8]) -> Step {
        self.client.activity.output_bytes.add(bytes.len() as u64);
        (self.line.write_all(bytes)).map_err(|cause| self.failure(cause))
    }

    /// Reads the reply to a command, which must be this line.
    pub(super) fn expect(&mut self, command: &str, expected: &[u8], attempt: &Attempt) -> Step {
        loop {
            match take_line(&mut self.input).map_err(|cause| self.failure(cause))? {
                Some(line) if line == expected => return Ok(()),
                Some(line) => {
                    let line = line.escape_ascii();
                    return Err(
                        self.failure(format_args!("The source answered {command} with: {line}"))
                    );
                }
                None => _ = self.receive(attempt)?,
            }
        }
    }

    /// Reads once, and says whether more may be waiting. It fails once the source has been silent for `repl-timeout`.
    pub(super) fn receive(&mut self, attempt: &Attempt) -> Step<bool> {
        attempt.check()?;
        let len = self.read().map_err(|cause| self.failure(cause))?;
        let now = attempt.now();
        if len > 0 {
            self.heard_at = now;
            self.input.extend_from_slice(&self.scratch[..len]);
            self.client.activity.input_bytes.add(len as u64);
            self.client.activity.last_active.set(now);
        }
        match now > self.heard_at + attempt.server.config.current().replication.timeout * 1000 {
            true => Err(self.failure("Connection timeout")),
            false => Ok(len == READ_BYTES),
        }
    }

    fn read(&mut self) -> io::Result<usize> {
        match self.line.read(&mut self.scratch) {
            _ if self.client.is_killed() => Err(io::Error::other("A command has closed it")),
            Ok(0) => Err(io::Error::other("Connection is closed")),
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
            {
                Ok(0)
            }
            outcome => outcome,
        }
    }
}

impl Drop for SourceConnection<'_> {
    fn drop(&mut self) {
        self.clients.retire(&self.client);
    }
}
