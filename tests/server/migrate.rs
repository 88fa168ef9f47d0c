//! MIGRATE between two servers, and to a target that is slow or goes away.

use std::io::{BufReader, Write};
use std::net::{TcpListener, TcpStream};

use support::{Client, HANG_TIMEOUT, Server, Value, aof_records, wait_until};

use crate::server::{assert_error, info_number};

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
        target
            .0
            .get_ref()
            .set_read_timeout(Some(HANG_TIMEOUT))
            .unwrap();
        assert_eq!(target.read()[0], Value::bulk("SELECT"));
        target.answer("+OK");
        target
    }

    fn read(&mut self) -> Vec<Value> {
        let request = Value::read_from(&mut self.0).unwrap();
        request.as_items().unwrap().to_vec()
    }

    /// Expects the request that deletes its copy of `key`.
    #[track_caller]
    fn expect_removal(&mut self) {
        let request = self.read();
        assert_eq!(request[..3], ["RESTORE", "key", "1"].map(Value::bulk));
        assert_eq!(request[4..], ["ABSTTL", "REPLACE"].map(Value::bulk));
    }

    fn answer(&mut self, line: &str) {
        write!(self.0.get_mut(), "{line}\r\n").unwrap();
    }
}

#[test]
fn keys_of_any_type_move_with_their_deadlines_and_are_logged_as_deleted() {
    let source = start(&["--appendonly", "yes"]);
    let target = start(&["--requirepass", "secret"]);
    let mut from = source.client();
    let mut to = target.client();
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
    let mut mover = server.client();
    let mut writer = server.client();
    let mut other = server.client();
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
    let mut mover = server.client();
    let mut other = server.client();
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

#[test]
fn a_hash_whose_fields_expire_in_transit_is_sent_once() {
    let server = start(&[]);
    let mut mover = server.client();
    let mut other = server.client();
    mover.run("HSET key lasting 1");
    for millis in [100, 200, 400, 800] {
        mover.run(&format!("HSETEX key PX {millis} FIELDS 1 after:{millis} 1"));
    }
    let mut target = SlowTarget::receive(&mut mover, "30000");
    target.read();
    wait_until("the fields have expired", || {
        info_number(&mut other, "expired_subkeys") == 4
    });
    target.answer("+OK");
    drop(target);
    assert_eq!(mover.read(), Value::ok());
    assert_eq!(other.run("EXISTS key"), Value::Int(0));
}

#[test]
fn a_change_that_watch_overlooks_is_sent_too() {
    let server = start(&[]);
    let mut mover = server.client();
    let mut other = server.client();
    mover.run("XADD key 1 f v");
    let mut target = SlowTarget::receive(&mut mover, "30000");
    target.read();
    other.call(&[
        "EVAL",
        "redis.call('XGROUP', 'CREATE', 'key', 'readers', 0)",
        "0",
    ]);
    target.answer("+OK");
    let again = target.read();
    assert!(memchr::memmem::find(again[3].as_bytes().unwrap(), b"readers").is_some());
    target.answer("+OK");
    assert_eq!(mover.read(), Value::ok());
}

#[test]
fn a_key_that_may_not_be_deleted_here_is_taken_back_from_the_target() {
    for (hindrance, error) in [
        ("CONFIG SET min-replicas-to-write 1", "NOREPLICAS"),
        ("CLIENT PAUSE 600000 WRITE", "TRYAGAIN"),
    ] {
        let server = start(&[]);
        let mut mover = server.client();
        let mut other = server.client();
        mover.run("SET key value");
        let mut target = SlowTarget::receive(&mut mover, "30000");
        target.read();
        assert_eq!(other.run(hindrance), Value::ok());
        if error == "NOREPLICAS" {
            wait_until("writes are refused", || other.run("SET other 1").is_error());
        }
        target.answer("+OK");
        target.expect_removal();
        target.answer("+OK");
        assert_error(mover.read(), error);
        assert_eq!(other.run("GET key"), Value::bulk("value"));
    }
}

#[test]
fn an_old_copy_is_deleted_from_a_target_that_refuses_the_new_one() {
    let server = start(&[]);
    let mut mover = server.client();
    let mut other = server.client();
    mover.run("SET key old");
    let mut target = SlowTarget::receive(&mut mover, "30000");
    target.read();
    other.call(&["EVAL", "redis.call('SET', 'key', 'new')", "0"]);
    target.answer("+OK");
    target.read();
    target.answer("-OOM no room");
    target.expect_removal();
    target.answer("-OOM no room");
    assert_eq!(target.read(), ["DEL", "key"].map(Value::bulk));
    target.answer(":1");
    assert_error(mover.read(), "ERR Target instance replied with error: OOM");
    assert_eq!(other.run("GET key"), Value::bulk("new"));
}

#[test]
fn a_script_cannot_keep_a_key_from_moving() {
    let server = start(&[]);
    let mut mover = server.client();
    let mut scripter = server.client();
    let mut other = server.client();
    let script = ["EVAL", "return redis.call('INCR', 'key')", "0"];
    mover.run("SET key 0");
    let mut target = SlowTarget::receive(&mut mover, "30000");
    target.read();
    assert_eq!(scripter.call(&script), Value::Int(1));
    target.answer("+OK");
    target.read();
    let id = scripter.run("CLIENT ID").as_int().unwrap();
    scripter.send(&script);
    wait_until("the script has been read", || {
        let listing = other.run(&format!("CLIENT LIST ID {id}"));
        listing.as_str().unwrap().contains("cmd=eval")
    });
    target.answer("+OK");
    drop(target);
    assert_eq!(mover.read(), Value::ok());
    assert_eq!(scripter.read(), Value::Int(1));
}
