//! A primary that sends whatever a test wants it to, and a replica that says whatever it is told to.

use std::fs;
use std::io::{BufReader, Write};
use std::net::{TcpListener, TcpStream};

use support::{Client, Server, Value, encode_command};

use super::{field, start};
use crate::server::words;

pub const ID: &str = "0123456789012345678901234567890123456789";

/// What Redis 8, an older Redis and Valkey 9 say of themselves.
pub const REDIS_8: &str = "capa eof capa psync2 capa rdb-channel-repl";
pub const REDIS_7: &str = "capa eof capa psync2";
pub const VALKEY_9: &str = "capa eof capa psync2 version 9.1.0";

pub fn file_with_key(key: &str) -> Vec<u8> {
    let (server, mut client) = start(&[]);
    client.pipeline(&[format!("SET {key} value"), "SAVE".into()].map(|line| words(&line)));
    fs::read(server.dir().join("dump.rdb")).unwrap()
}

pub fn encoded(lines: &[&str]) -> Vec<u8> {
    let mut bytes = Vec::new();
    lines
        .iter()
        .for_each(|line| encode_command(&mut bytes, &words(line)));
    bytes
}

pub struct MockPrimary(TcpListener);

impl MockPrimary {
    pub fn for_replica(replica: &mut Client) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        replica.run(&format!(
            "REPLICAOF 127.0.0.1 {}",
            listener.local_addr().unwrap().port()
        ));
        Self(listener)
    }

    /// Takes the next connection as far as its PSYNC, and returns that command's arguments.
    pub fn accept(&self) -> (TcpStream, String) {
        let mut input = BufReader::new(self.0.accept().unwrap().0);
        loop {
            let request = Value::read_from(&mut input).unwrap();
            let words: Vec<_> = request
                .as_items()
                .unwrap()
                .iter()
                .filter_map(Value::as_str)
                .collect();
            if words[0] == "PSYNC" {
                return (input.into_inner(), words[1..].join(" "));
            }
            input.get_mut().write_all(b"+OK\r\n").unwrap();
        }
    }

    /// Begins a full sync of a file that is said to be `len` bytes long.
    pub fn send_file(&self, file: &[u8], len: usize) -> TcpStream {
        let (mut link, _) = self.accept();
        write!(link, "\n+FULLRESYNC {ID} 100\r\n\n${len}\r\n").unwrap();
        link.write_all(file).unwrap();
        link
    }
}

/// It says that it has applied everything, as a server that skips commands would.
pub struct MockReplica {
    pub link: Client,
    pub snapshot: Vec<u8>,
}

impl MockReplica {
    /// Sends the handshake, and leaves the answer to PSYNC unread.
    pub fn greet(primary: &Server, greeting: &str, from: &str) -> Client {
        let mut link = primary.client();
        assert_eq!(link.run(&format!("REPLCONF {greeting}")), Value::ok());
        link.send(&words(&format!("PSYNC {from}")));
        link
    }

    /// Returns once it has taken a streamed snapshot, and is online.
    pub fn attach(primary: &Server, greeting: &str) -> Self {
        let mut link = Self::greet(primary, greeting, "? -1");
        read_up_to(&mut link, b"$EOF:");
        let mark = link.read_raw(42);
        let snapshot = read_up_to(&mut link, &mark[..40]);
        link.send(&["REPLCONF", "ACK", &i64::MAX.to_string()]);
        let mut client = primary.client();
        support::wait_until("it is online", || {
            field(&mut client, "slave0").contains("online")
        });
        Self { link, snapshot }
    }

    /// The commands of the stream up to `SET end 1`, with no SELECT and no bare PING.
    pub fn commands(&mut self) -> Vec<String> {
        let next = || {
            let command = self.link.read();
            let words = command.as_items().unwrap().iter();
            Some(
                words
                    .filter_map(Value::as_str)
                    .collect::<Vec<_>>()
                    .join(" "),
            )
        };
        std::iter::from_fn(next)
            .take_while(|line| !line.eq_ignore_ascii_case("SET end 1"))
            .filter(|line| !line.starts_with("SELECT") && line != "PING")
            .collect()
    }
}

fn read_up_to(link: &mut Client, end: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    while !bytes.ends_with(end) {
        bytes.extend(link.read_raw(1));
    }
    bytes.truncate(bytes.len() - end.len());
    bytes
}
