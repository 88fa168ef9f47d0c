//! Blocking commands, with waiters and writers on different workers.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use support::{Client, Server, Value, wait_until};

use crate::server::{SHARD_COUNTS, assert_error, assert_serves, info_number, spread_server, words};

pub fn wait_for_blocked(observer: &mut Client, clients: u64) {
    wait_until("so many clients are blocked", || {
        info_number(observer, "blocked_clients") == clients
    });
}

/// A new client that is blocked in `command`.
pub fn blocked_in(server: &Server, observer: &mut Client, command: &str) -> Client {
    let already = info_number(observer, "blocked_clients");
    let mut client = server.client();
    client.send(&words(command));
    wait_for_blocked(observer, already + 1);
    client
}

#[test]
fn consumers_that_come_and_go_get_each_job_exactly_once() {
    const PRODUCERS: usize = 2;
    const JOBS: usize = 400;
    for shards in SHARD_COUNTS {
        let server = spread_server(shards);
        let producing = AtomicUsize::new(PRODUCERS);
        let acknowledged = Mutex::new(Vec::new());
        let produce = |producer: usize| {
            let mut client = server.client();
            for job in (producer..JOBS).step_by(PRODUCERS) {
                client.run(&format!("LPUSH jobs {job}"));
                // Keeping the queue short keeps the consumers waiting.
                while client.run("LLEN jobs").as_int() > Some(1) {}
            }
            producing.fetch_sub(1, Relaxed);
        };
        let consume = |consumer: usize| {
            let mut rng = fastrand::Rng::with_seed(consumer as u64);
            while producing.load(Relaxed) > 0 {
                let mut client = server.client();
                let take = words(&format!("BLMOVE jobs taken:{consumer} RIGHT LEFT 0.002"));
                for _ in 0..rng.usize(..4) {
                    let job = client.call(&take);
                    acknowledged
                        .lock()
                        .unwrap()
                        .extend(job.as_str().map(|job| (consumer, job.to_owned())));
                }
                client.send(&take);
            }
        };
        thread::scope(|scope| {
            (0..PRODUCERS).for_each(|producer| _ = scope.spawn(move || produce(producer)));
            (0..6).for_each(|consumer| _ = scope.spawn(move || consume(consumer)));
        });

        let mut auditor = server.client();
        wait_until("the consumers have gone", || {
            info_number(&mut auditor, "connected_clients") == 1
        });
        wait_for_blocked(&mut auditor, 0);
        let mut contents = |key: String| {
            auditor
                .run(&format!("LRANGE {key} 0 -1"))
                .as_items()
                .unwrap()
                .to_vec()
        };
        let taken: Vec<_> = (0..6)
            .map(|consumer| contents(format!("taken:{consumer}")))
            .collect();
        for (consumer, job) in acknowledged.lock().unwrap().iter() {
            assert!(taken[*consumer].contains(&Value::bulk(job)));
        }
        let everywhere = [taken.concat(), contents("jobs".to_owned())].concat();
        let mut jobs: Vec<usize> = everywhere
            .iter()
            .map(|job| job.as_str().unwrap().parse().unwrap())
            .collect();
        jobs.sort_unstable();
        assert_eq!(jobs, (0..JOBS).collect::<Vec<_>>());
    }
}

#[test]
fn waiters_are_served_in_arrival_order_before_the_writers_next_command() {
    for shards in SHARD_COUNTS {
        let server = spread_server(shards);
        let mut writer = server.client();
        let commands = [
            "BLPOP a b 0",
            "BLMOVE b c LEFT LEFT 0",
            "BRPOP z c 0",
            "BLPOP b 0",
        ];
        let mut waiters = commands.map(|command| blocked_in(&server, &mut writer, command));
        let replies = writer.pipeline(&["RPUSH b 1 2 3", "RPUSH a 4", "EXISTS b c"].map(words));
        assert_eq!(replies, [3, 1, 0].map(Value::Int));
        let expected = [
            Value::bulks(&["b", "1"]),
            Value::bulk("2"),
            Value::bulks(&["c", "2"]),
            Value::bulks(&["b", "3"]),
        ];
        assert_eq!(waiters.each_mut().map(Client::read), expected);
    }
}

#[test]
fn a_waiter_sees_a_transaction_whole_and_takes_keys_by_priority() {
    let server = spread_server(5);
    let mut writer = server.client();
    let mut waiter = blocked_in(&server, &mut writer, "BLPOP gone high low 0");
    writer.pipeline(
        &[
            "MULTI",
            "RPUSH gone 1",
            "RPUSH low 2",
            "RPUSH high 3",
            "DEL gone",
            "EXEC",
        ]
        .map(words),
    );
    assert_eq!(waiter.read(), Value::bulks(&["high", "3"]));
}

#[test]
fn a_waiter_that_left_timed_out_or_was_unblocked_consumes_nothing() {
    let server = spread_server(5);
    let mut writer = server.client();
    drop(blocked_in(&server, &mut writer, "BLPOP a b c 0"));
    wait_for_blocked(&mut writer, 0);

    let mut waiter = server.client();
    let id = waiter.run("CLIENT ID").as_int().unwrap();
    let replies = waiter.pipeline(&["BLMOVE a b LEFT LEFT 0.01", "PING"].map(words));
    assert_eq!(replies, [Value::NullArray, Value::simple("PONG")]);
    waiter.send(&words("BLPOP c a 0"));
    wait_for_blocked(&mut writer, 1);
    assert_eq!(
        writer.run(&format!("CLIENT UNBLOCK {id} ERROR")),
        Value::Int(1)
    );
    assert_error(waiter.read(), "UNBLOCKED");
    assert_serves(&mut waiter);

    writer.run("RPUSH a 1");
    assert_eq!(writer.run("LLEN a"), Value::Int(1));
    assert_eq!(info_number(&mut writer, "total_blocking_keys"), 0);
}

#[test]
fn a_waiter_goes_on_waiting_when_it_changes_worker() {
    let server = spread_server(2);
    let mut writer = server.client();
    let mut waiters = ["BLPOP a b 0", "BLPOP a b 0", "BLPOP c 0.5", "BLPOP d 0.5"].map(|command| {
        let mut client = server.client();
        assert_serves(&mut client);
        client.send(&words(command));
        client
    });
    writer.run("CONFIG SET spread adaptive");
    wait_until("connections are packed", || {
        info_number(&mut writer, "shardine_active_workers") == 1
    });
    writer.run("RPUSH b 1 1");
    let served = Value::bulks(&["b", "1"]);
    assert_eq!(
        waiters.each_mut().map(Client::read),
        [served.clone(), served, Value::NullArray, Value::NullArray]
    );
}

#[test]
fn stream_readers_wait_for_entries_after_those_that_they_could_have_seen() {
    let server = spread_server(5);
    let mut writer = server.client();
    writer.run("XADD old 1-1 f v");
    writer.run("XGROUP CREATE doomed group $ MKSTREAM");
    let mut reader = blocked_in(&server, &mut writer, "XREAD BLOCK 0 STREAMS old new $ $");
    let mut member = blocked_in(
        &server,
        &mut writer,
        "XREADGROUP GROUP group me BLOCK 0 STREAMS doomed >",
    );
    writer.run("XADD new 2-2 f v");
    assert_eq!(reader.read(), writer.run("XREAD STREAMS new 0"));
    writer.run("FLUSHALL");
    assert_error(member.read(), "NOGROUP");
}
