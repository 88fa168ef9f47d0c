//! A migration that runs to its end, with every type and with clients that write throughout.

use std::net::SocketAddr;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use support::{Client, ClusterNode, Value, wait_until};

use super::super::{KEY, cluster, moved_to};
use super::{Task, stored_keys, until_stored};

const WRITES: [&str; 9] = [
    "SET {b}string text PXAT 9999999999999",
    "HSET {b}hash a 1 b 2",
    "HPEXPIREAT {b}hash 9999999999999 FIELDS 1 a",
    "SADD {c}set 1 2",
    "ZADD {c}sorted 1.5 a",
    "XADD {c}stream 1-1 a 1",
    "XGROUP CREATE {c}stream group 0",
    "VADD {c}vectors VALUES 2 1 2 a",
    "SETRANGE {b}long 2000000 end",
];
const READS: [&str; 10] = [
    "PEXPIRETIME {b}string",
    "HPEXPIRETIME {b}hash FIELDS 2 a b",
    "SCARD {c}set",
    "ZRANGE {c}sorted 0 -1 WITHSCORES",
    "XRANGE {c}stream - +",
    "XPENDING {c}stream group",
    "VCARD {c}vectors",
    "GETRANGE {b}long 1999999 -1",
    "LRANGE {c}list 0 -1",
    "FCALL_RO one 1 b",
];
const LIBRARY: &str = "#!lua name=library
    redis.register_function{function_name = 'one', callback = function() return 1 end, flags = {'no-writes'}}";
/// The writer's two lists.
const LISTS: [&str; 2] = ["{b}first", "{b}second"];

/// Runs `work` while a client appends rising numbers to two lists in one transaction, on whichever node takes them.
/// Returns the numbers that were acknowledged.
pub fn while_appending(addresses: &Mutex<Vec<SocketAddr>>, work: impl FnOnce()) -> Vec<usize> {
    struct StopOnDrop<'a>(&'a AtomicBool);
    impl Drop for StopOnDrop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }
    let is_done = AtomicBool::new(false);
    let append = || {
        let (mut acknowledged, mut client) = (Vec::new(), None::<Client>);
        for number in (0..).take_while(|_| !is_done.load(Relaxed)) {
            let text = format!("{number}");
            let push = |key| vec!["RPUSH", key, &text];
            let commands = [vec!["MULTI"], push(LISTS[0]), push(LISTS[1]), vec!["EXEC"]];
            let replies = client
                .as_mut()
                .and_then(|it| it.try_pipeline(&commands).ok());
            let mut errors = replies.iter().flatten().flat_map(Value::error_code);
            assert!(!errors.any(|code| ["ASK", "TRYAGAIN"].contains(&code)));
            if replies.is_some_and(|it| it[3].as_items().is_some()) {
                acknowledged.push(number);
            } else {
                let address = fastrand::choice(addresses.lock().unwrap().clone());
                client = Client::connect(address.unwrap()).ok();
            }
            thread::sleep(Duration::from_millis(2));
        }
        acknowledged
    };
    thread::scope(|scope| {
        let writer = scope.spawn(append);
        let stop = StopOnDrop(&is_done);
        work();
        drop(stop);
        writer.join().unwrap()
    })
}

#[track_caller]
pub fn assert_appended(node: &mut ClusterNode, acknowledged: &[usize]) {
    let [first, second] = LISTS.map(|key| node.run(&format!("LRANGE {key} 0 -1")));
    assert_eq!(first, second);
    let parse = |item: &Value| item.as_str().unwrap().parse::<usize>().unwrap();
    let numbers = Vec::from_iter(first.as_items().unwrap().iter().map(parse));
    assert!(numbers.is_sorted_by(|a, b| a < b), "{numbers:?}");
    assert_eq!(
        acknowledged
            .iter()
            .find(|it| numbers.binary_search(it).is_err()),
        None
    );
}

pub fn until_appending(node: &mut ClusterNode) {
    let mut length = || node.run(&format!("LLEN {}", LISTS[0])).as_int();
    let mut first = None;
    wait_until("the writer is writing there", || {
        length().is_some_and(|now| now > *first.get_or_insert(now))
    });
}

/// The nodes are two primaries and their replicas.
pub fn move_there_and_back([first, second, first_replica, second_replica]: &mut [ClusterNode; 4]) {
    for line in WRITES {
        let reply = first.run(line);
        assert!(!reply.is_error(), "{line}: {reply:?}");
    }
    let items = (0..9000).map(|number| format!(" item{number}"));
    first.run(&format!("RPUSH {{c}}list{}", String::from_iter(items)));
    first.client.call(&["FUNCTION", "LOAD", LIBRARY]);
    first.ok("SET {06S}staying here");
    let expected = READS.map(|line| first.run(line));
    assert!(!expected.iter().any(Value::is_error), "{expected:?}");
    let moving = stored_keys(first) - 1 + LISTS.len();
    let addresses = Mutex::new(vec![first.server.address(), second.server.address()]);
    let acknowledged = while_appending(&addresses, || {
        first.ok("CONFIG SET rdb-key-save-delay 10000");
        until_appending(first);
        Task::import(second).complete([first, second]);
        until_appending(second);
        assert_eq!(first.run(&format!("GET {KEY}")), moved_to(second));
        assert!(READS.map(|line| second.run(line)) == expected);
        assert_eq!(first.run("DBSIZE").as_int(), Some(1));
        until_stored(first_replica, 1);
        until_stored(second_replica, moving);
        Task::import(first).complete([first, second]);
        until_appending(first);
    });
    assert_appended(first, &acknowledged);
    first.run("WAIT 1 0");
    first_replica.ok("READONLY");
    wait_until("the replica serves the slots", || {
        !first_replica.run(READS[0]).is_error()
    });
    assert_appended(first_replica, &acknowledged);
    assert!(READS.map(|line| first_replica.run(line)) == expected);
    until_stored(second, 0);
    until_stored(second_replica, 0);
}

#[test]
fn every_type_moves_under_writes_with_replicas_at_both_ends() {
    move_there_and_back(&mut cluster(2, &["--cluster-node-timeout", "15000"]));
}

#[test]
fn tags_move_and_invalidated_keys_do_not() {
    let [mut source, mut destination] = cluster(2, &[]);
    for key in ["{b}kept", "{b}gone"] {
        source.ok(&format!("SET {key} v"));
        source.run(&format!("CACHE.TAG {key} {key}"));
    }
    source.ok("CONFIG SET rdb-key-save-delay 200000");
    let task = Task::import(&mut destination);
    task.until(&mut source, "state", "send-bulk");
    source.client.pipeline(&[
        vec!["CACHE.INVALIDATE", "TAG", "{b}gone"],
        vec!["CACHE.TAG", "{b}kept", "more"],
    ]);
    task.complete([&mut source, &mut destination]);
    assert_eq!(destination.run("KEYS *"), Value::bulks(&["{b}kept"]));
    assert_eq!(
        destination.run("CACHE.TAGS {b}kept"),
        Value::bulks(&["more", "{b}kept"])
    );
}

#[test]
fn arrays_blessings_and_the_deadlines_of_members_move() {
    let [mut source, mut destination] = cluster(2, &[]);
    source.run("ARSET {b}array 7 seven");
    source.run("SADDEX {b}set PXAT 9999999999999 MEMBERS 1 a");
    source.ok("SET {b}string v");
    source.run("BLESS SET {b}string NO-EVICT");
    Task::import(&mut destination).complete([&mut source, &mut destination]);
    assert_eq!(destination.run("ARGET {b}array 7"), Value::bulk("seven"));
    let deadlines = destination.run("SPEXPIRETIME {b}set MEMBERS 1 a");
    assert_eq!(
        deadlines.as_items().unwrap()[0].as_int(),
        Some(9_999_999_999_999)
    );
    let blessed = destination.run("BLESS SCAN 0 NO-EVICT");
    assert_eq!(blessed.as_items().unwrap()[1], Value::bulks(&["{b}string"]));
}

#[test]
fn a_blocked_client_is_redirected_and_no_event_says_that_keys_were_deleted() {
    let [mut source, mut destination] = cluster(2, &["--notify-keyspace-events", "EA"]);
    source.ok("SET c v");
    let (mut blocked, mut listener) = (source.server.client(), source.server.client());
    listener.run("PSUBSCRIBE *");
    blocked.send(&["BLPOP", KEY, "0"]);
    source.until_field("INFO", "blocked_clients", "1");
    Task::import(&mut destination).complete([&mut source, &mut destination]);
    assert_eq!(blocked.read(), moved_to(&destination));
    until_stored(&mut source, 0);
    source.run("PUBLISH last word");
    assert_eq!(listener.read().as_items().unwrap()[2], Value::bulk("last"));
}
