//! A primary that sends whatever a test wants it to.

use std::io::{BufReader, Write};
use std::net::{TcpListener, TcpStream};

use crate::support::{Client, Value};

pub const ID: &str = "0123456789012345678901234567890123456789";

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
