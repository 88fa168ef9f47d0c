//! A connection for steering and watching a server, beside its load. An error reply is an error.

use std::io::ErrorKind;

use anyhow::{Context, Result, ensure};
use support::{Client, Server, Value, poll};

pub struct Control(Client);

impl Control {
    pub fn of(server: &Server) -> Result<Self> {
        Ok(Self(Client::connect(server.address())?))
    }

    /// Arguments are separated by spaces.
    pub fn run(&mut self, line: &str) -> Result<Value> {
        self.send(line)?;
        self.read().with_context(|| line.to_owned())
    }

    pub fn send(&mut self, line: &str) -> Result<()> {
        let words: Vec<&str> = line.split_whitespace().collect();
        Ok(self.0.try_send_all(&[words])?)
    }

    pub fn read(&mut self) -> Result<Value> {
        let reply = self.0.try_read()?;
        ensure!(!reply.is_error(), "it replied {reply:?}");
        Ok(reply)
    }

    /// The reply to the one command in flight, if it has begun to arrive.
    pub fn read_if_ready(&mut self) -> Result<Option<Value>> {
        let stream = self.0.stream();
        stream.set_nonblocking(true)?;
        let peeked = stream.peek(&mut [0]);
        stream.set_nonblocking(false)?;
        match peeked {
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
            _ => self.read().map(Some),
        }
    }

    /// A field of one section of INFO.
    pub fn number(&mut self, section: &str, field: &str) -> Result<u64> {
        let number = self.run(&format!("INFO {section}"))?.info_number(field);
        number.with_context(|| format!("INFO has no number `{field}`"))
    }

    /// Waits until the server has nothing large left to do.
    pub fn await_rest(&mut self) -> Result<()> {
        for (section, field) in [
            ("persistence", "rdb_bgsave_in_progress"),
            ("persistence", "aof_rewrite_in_progress"),
            ("memory", "lazyfree_pending_objects"),
        ] {
            let count = poll(|| {
                Some(self.number(section, field)).filter(|count| !matches!(count, Ok(1..)))
            });
            count.with_context(|| format!("{field} stays above 0"))??;
        }
        Ok(())
    }

    pub fn keys_held(&mut self) -> Result<u64> {
        let count = self.run("DBSIZE")?.as_int();
        Ok(count.context("DBSIZE gave no integer")?.try_into()?)
    }
}
