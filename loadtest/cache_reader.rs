//! A cache's client: GET, and SET on a miss.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use anyhow::{Result, bail, ensure};
use support::Server;

use crate::template::Template;

pub const PIPELINE: usize = 64;

pub struct CacheReader {
    stream: BufReader<TcpStream>,
    get: Template,
    /// Each key is always written with the same one of these.
    sets: Vec<Template>,
    line: Vec<u8>,
}

impl CacheReader {
    pub fn connect(server: &Server, sets: Vec<Template>) -> Result<Self> {
        Ok(Self {
            stream: BufReader::with_capacity(64 * 1024, server.client().stream().try_clone()?),
            get: Template::parse(["GET <key>"], 0)?,
            sets,
            line: Vec::new(),
        })
    }

    /// Returns the hits. Each pipeline opens with the SETs for the last one's misses. A key that
    /// misses again before its SET is asked for again after it, as if the client had waited.
    pub fn request(&mut self, keys: &[u32]) -> Result<usize> {
        let mut keys = keys.iter();
        let mut missed = Vec::<u32>::new();
        let mut asked = Vec::new();
        let mut pipeline = Vec::new();
        let mut hits = 0;
        loop {
            asked.extend(keys.by_ref().take(PIPELINE - asked.len()));
            if missed.is_empty() && asked.is_empty() {
                return Ok(hits);
            }
            pipeline.clear();
            for &key in &missed {
                let set = fastrand::Rng::with_seed(key.into()).usize(..self.sets.len());
                pipeline.extend_from_slice(self.sets[set].render(|_| key));
            }
            for &key in &asked {
                pipeline.extend_from_slice(self.get.render(|_| key));
            }
            self.stream.get_ref().write_all(&pipeline)?;

            for _ in missed.drain(..) {
                let reply = self.read_line()?;
                ensure!(reply == b"+OK\r\n", "SET replied {}", reply.escape_ascii());
            }
            for key in std::mem::take(&mut asked) {
                if self.read_is_hit()? {
                    hits += 1;
                } else if missed.contains(&key) {
                    asked.push(key);
                } else {
                    missed.push(key);
                }
            }
        }
    }

    fn read_is_hit(&mut self) -> Result<bool> {
        match self.read_line()? {
            b"$-1\r\n" => Ok(false),
            [b'$', digits @ ..] => {
                let stated: usize = str::from_utf8(digits)?.trim_end().parse()?;
                let length = self.read_line()?.len() - "\r\n".len();
                ensure!(length == stated, "GET gave {length} bytes of {stated}");
                Ok(true)
            }
            reply => bail!("GET replied {}", reply.escape_ascii()),
        }
    }

    fn read_line(&mut self) -> Result<&[u8]> {
        self.line.clear();
        self.stream.read_until(b'\n', &mut self.line)?;
        ensure!(self.line.ends_with(b"\r\n"), "it closed the connection");
        Ok(&self.line)
    }
}
