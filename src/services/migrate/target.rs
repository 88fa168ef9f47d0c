//! The connection to the server that keys are sent to.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::time::Instant;

use crate::config::Config;
use crate::resp::{Error, ReplyLine, encode_request};
use crate::services::dial::{Dialled, dial};
use crate::state::cluster::Migration;

const MAX_LINE: u64 = 4096;

pub struct Target {
    stream: BufReader<Dialled>,
    pub used_at: Instant,
    selected: Option<i64>,
}

/// The target's reply to one command.
pub type Answer = Result<(), Error>;

impl Target {
    pub fn connect(config: &Config, migration: &Migration) -> Result<Self, Error> {
        let stream = dial(
            config,
            (&migration.host, migration.port),
            config.tls.for_cluster,
            migration.timeout,
        );
        let stream = stream.or(Err(Error::new(
            "IOERR error or timeout connecting to the client",
        )))?;
        Ok(Self {
            stream: BufReader::new(stream),
            used_at: Instant::now(),
            selected: None,
        })
    }

    /// Whether the target has left the connection open since it was last used.
    pub fn is_open(&self) -> bool {
        let flags = rustix::net::RecvFlags::PEEK | rustix::net::RecvFlags::DONTWAIT;
        rustix::net::recv(self.stream.get_ref().socket(), &mut [0], flags)
            == Err(rustix::io::Errno::AGAIN)
    }

    /// Sends AUTH and SELECT and waits for their replies, so that no key can land in the wrong database.
    pub fn prepare(&mut self, migration: &Migration) -> Result<(), Error> {
        let db = migration.target_db.to_string();
        let mut requests = Vec::new();
        if !migration.credentials.is_empty() {
            let words: Vec<&[u8]> = [&b"AUTH"[..]]
                .into_iter()
                .chain(migration.credentials.iter().map(Vec::as_slice))
                .collect();
            requests.push(encode_request(words.into_iter()));
        }
        if self.selected.replace(migration.target_db) != Some(migration.target_db) {
            requests.push(encode_request([b"SELECT", db.as_bytes()].into_iter()));
        }
        let mut answers = Vec::new();
        self.exchange(migration, &requests, &mut answers)?;
        answers.into_iter().collect()
    }

    /// Sends the requests and reads their replies. After an I/O error, `answers` holds the replies that came
    /// before it.
    pub fn exchange(
        &mut self,
        migration: &Migration,
        requests: &[Vec<u8>],
        answers: &mut Vec<Answer>,
    ) -> Result<(), Error> {
        self.used_at = Instant::now();
        self.send(migration, requests).or(Err(Error::new(
            "IOERR error or timeout writing to target instance",
        )))?;
        for _ in requests {
            let mut line = Vec::new();
            // After a failed read the line is incomplete, which is reported below.
            _ = self
                .stream
                .by_ref()
                .take(MAX_LINE)
                .read_until(b'\n', &mut line);
            answers.push(match ReplyLine::take(&mut &line[..]) {
                Ok(Some(ReplyLine::Error(text))) => Err(Error::quoting(
                    "ERR Target instance replied with error: ",
                    text,
                    "",
                )),
                Ok(Some(ReplyLine::Status(_) | ReplyLine::Int(_))) => Ok(()),
                _ => {
                    return Err(Error::new(
                        "IOERR error or timeout reading to target instance",
                    ));
                }
            });
        }
        Ok(())
    }

    fn send(&mut self, migration: &Migration, requests: &[Vec<u8>]) -> io::Result<()> {
        let stream = self.stream.get_mut();
        stream.socket().set_read_timeout(Some(migration.timeout))?;
        stream.socket().set_write_timeout(Some(migration.timeout))?;
        let mut out = io::BufWriter::with_capacity(64 * 1024, stream);
        requests
            .iter()
            .try_for_each(|request| out.write_all(request))?;
        out.flush()
    }
}
