//! MIGRATE between two servers, and to a target that is slow or goes away.

use std::io::{BufReader, Write};
use std::net::{TcpListener, TcpStream};

use crate::support::{Client, Server, Value, aof_records, wait_until};

fn start(args: &[&str]) -> Server {
    Server::start(&[&["--shards", "3", "--spread", "always"], args].concat())
}

/// A target that answers only when the test does.
struct SlowTarget(BufReader<TcpStream>);

impl SlowTarget {
    /// Has the client begin to migrate `key`, and takes the connection past its SELECT.
    fn receive(client: &mut Client, timeout: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port().to_string();
        client.send(&["MIGRATE", "127.0.0.1", &port, "key", "0", timeout]);
        let mut target = Self(BufReader::new(listener.accept().unwrap().0));
        assert_eq!(target.read()[0], Value::bulk("SELECT"));
        target.answer("+OK");
        target
    }

    fn read(&mut self) -> Vec<Value> {
        let request = Value::read_from(&mut self.0).unwrap();
        request.as_items().unwrap().to_vec()
    }

    fn answer(&mut self, line: &str) {
        write!(self.0.get_mut(), "{line}\r\n").unwrap();
    }
}

#[test]
fn keys_of_any_type_move_with_their_deadlines_and_are_logged_as_deleted() {
    let (source, target) = (
        start(&["--appendonly", "yes"]),
        start(&["--requirepass", "secret"]),
    );
    let (mut from, mut to) = (source.client(), target.client());
    for line in [
        "SET a 1 EX 1000",
        "RPUSH b x y",
        "ZADD c 1.5 m",
        "XADD d 1-1 f v",
        "SET kept 1",
    ] {
        from.run(line);
    }
    let migrate = |options| format!("MIGRATE 127.0.0.1 {} {options}", target.port());
    let mut listed = |options: &str| {
        let line = migrate(format!(" 2 5000 {options}"));
        from.call(&line.split(' ').collect::<Vec<_>>())
    };
    assert!(listed("KEYS a").is_error());
    assert_eq!(listed("AUTH secret KEYS a b c d none"), Value::ok());
    assert_eq!(
        listed("AUTH2 default secret KEYS a"),
        Value::simple("NOKEY")
    );
    assert_eq!(listed("AUTH secret COPY KEYS kept"), Value::ok());
    assert!(
        matches!(listed("AUTH secret KEYS kept"), Value::Error(text) if text.contains("BUSYKEY"))
    );
    assert_eq!(listed("AUTH secret COPY REPLACE KEYS kept"), Value::ok());

    assert_eq!(from.run("KEYS *"), Value::bulks(&["kept"]));
    to.run("AUTH secret");
    to.run("SELECT 2");
    assert_eq!(to.run("DBSIZE").as_int(), Some(5));
    assert!((900..=1000).contains(&to.run("TTL a").as_int().unwrap()));
    assert_eq!(to.run("LRANGE b 0 -1"), Value::bulks(&["x", "y"]));
    let deletions = aof_records(&source)
        .into_iter()
        .filter(|record| record[0] == b"DEL");
    assert_eq!(deletions.count(), 4);
}

#[test]
fn only_commands_that_name_a_key_in_transit_wait_for_it() {
    let server = start(&[]);
    let (mut mover, mut writer, mut other) = (server.client(), server.client(), server.client());
    mover.run("SET key old");
    let mut target = SlowTarget::receive(&mut mover, "30000");
    assert_eq!(
        target.read()[..2],
        [Value::bulk("RESTORE"), Value::bulk("key")]
    );

    let id = writer.run("CLIENT ID").as_int().unwrap();
    writer.send(&["APPEND", "key", "new"]);
    wait_until("the writer is held", || {
        other
            .run(&format!("CLIENT LIST ID {id}"))
            .as_str()
            .unwrap()
            .contains("cmd=append")
    });
    assert_eq!(other.run("MSET a 1 b 2 c 3 d 4"), Value::ok());
    target.answer("+OK");
    assert_eq!(mover.read(), Value::ok());
    assert_eq!(writer.read().as_int(), Some(3));
}

#[test]
fn a_key_that_a_script_changes_in_transit_is_sent_again() {
    let server = start(&[]);
    let (mut mover, mut other) = (server.client(), server.client());
    mover.run("SET key old");
    let mut target = SlowTarget::receive(&mut mover, "30000");
    target.read();
    other.call(&["EVAL", "redis.call('SET', 'key', 'new')", "0"]);
    target.answer("+OK");
    let again = target.read();
    assert!(again[3].as_bytes().unwrap().starts_with(b"\x00\x03new"));
    assert_eq!(again[4], Value::bulk("REPLACE"));
    target.answer("+OK");
    assert_eq!(mover.read(), Value::ok());
    assert!(other.run("GET key").is_null());
}

#[test]
fn a_key_stays_unless_the_target_says_that_it_has_it() {
    let server = start(&[]);
    let mut mover = server.client();
    mover.run("SET key value");
    type Fault = fn(SlowTarget) -> Option<SlowTarget>;
    let faults: [(&str, &str, Fault); 4] = [
        ("500", "IOERR", Some),
        ("30000", "IOERR", |_| None),
        ("30000", "IOERR", |mut target| {
            target.answer("HTTP/1.1 400 Bad Request");
            Some(target)
        }),
        (
            "30000",
            "ERR Target instance replied with error: OOM",
            |mut target| {
                target.answer("-OOM no room");
                Some(target)
            },
        ),
    ];
    for (timeout, error, fault) in faults {
        let mut target = SlowTarget::receive(&mut mover, timeout);
        target.read();
        let _open = fault(target);
        assert!(matches!(mover.read(), Value::Error(text) if text.starts_with(error)));
        assert_eq!(mover.run("GET key"), Value::bulk("value"));
    }
}
