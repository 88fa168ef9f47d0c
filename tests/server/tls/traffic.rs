//! A connection over TLS behaves as a plain one does.

use std::io::Write;
use std::net::Shutdown;

use support::{Secured, Value, encode_command, wait_until};

use super::VERSIONS;
use crate::server::{assert_serves, info_number};

fn noise(len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(len as u64).fill(&mut bytes);
    bytes
}

#[test]
fn values_around_the_sizes_of_records_and_reads_come_back_whole() {
    let secured = Secured::start(&["--tls-auth-clients", "no"]);
    for version in VERSIONS {
        let config = secured.authority.client_of(&[version], None);
        let mut client = secured.connect(&config).unwrap();
        let near = |size: usize| (size - 130..size + 10).step_by(7);
        for len in near(4096)
            .chain(near(16_384))
            .chain(near(65_536))
            .chain([0, 9 << 20])
        {
            let value = noise(len);
            assert!(
                client.call(&[b"ECHO", &value[..]]) == Value::bulk(&value),
                "{len}"
            );
        }
    }
}

#[test]
fn a_pipeline_takes_one_read_and_one_send() {
    let secured = Secured::start(&[]);
    let mut client = secured.client();
    client.call(&["SET", "key", &"x".repeat(2000)]);
    let counts = |info: &Value| {
        ["total_reads_processed", "total_writes_processed"]
            .map(|name| info.info_number(name).unwrap())
    };
    let before = counts(&client.run("INFO stats"));
    client.pipeline(&[["GET", "key"]; 16]);
    assert_eq!(
        counts(&client.run("INFO stats")),
        before.map(|count| count + 2)
    );
}

#[test]
fn a_client_may_write_its_whole_pipeline_before_it_reads() {
    let secured = Secured::start(&[]);
    let value = noise(50_000);
    let replies = secured.client().pipeline(&[[b"ECHO", &value[..]]; 400]);
    assert!(replies.iter().all(|reply| reply.as_bytes() == Some(&value)));
}

#[test]
fn a_client_that_has_closed_its_half_gets_every_reply_and_a_close_notify() {
    let secured = Secured::start(&["--tls-auth-clients", "no"]);
    let value = noise(12 << 20);
    secured.server.client().call(&[b"SET", &b"key"[..], &value]);
    let expected = [
        format!("${}\r\n", value.len()).as_bytes(),
        &value,
        b"\r\n+PONG\r\n",
    ]
    .concat();
    for version in VERSIONS {
        for notifies in [false, true] {
            let config = secured.authority.client_of(&[version], None);
            let mut client = secured.connect(&config).unwrap();
            client.send_raw(b"GET key\r\nPING\r\n");
            if notifies {
                client.tls().send_close_notify();
                client.send_raw(b"");
            } else {
                client.stream().shutdown(Shutdown::Write).unwrap();
            }
            assert!(
                client.read_until_closed() == expected,
                "{version:?} {notifies}"
            );
        }
    }
}

#[test]
fn quitting_and_being_killed_end_with_a_close_notify() {
    let secured = Secured::start(&[]);
    let mut quitter = secured.client();
    let mut victim = secured.client();
    let id = victim.run("CLIENT ID").as_int().unwrap();
    quitter.send_raw(format!("CLIENT KILL ID {id}\r\nQUIT\r\n").as_bytes());
    assert_eq!(quitter.read_until_closed(), b":1\r\n+OK\r\n");
    assert_eq!(victim.read_until_closed(), b"");
}

#[test]
fn a_blocked_client_is_served_unless_it_has_said_goodbye() {
    let secured = Secured::start(&[]);
    let mut leaver = secured.client();
    let mut stayer = secured.client();
    let mut pusher = secured.client();
    for (count, client) in [(1, &mut leaver), (2, &mut stayer)] {
        client.send(&["BLPOP", "queue", "0"]);
        wait_until("it blocks", || {
            info_number(&mut pusher, "blocked_clients") == count
        });
    }
    leaver.tls().send_close_notify();
    leaver.send_raw(b"");
    wait_until("it leaves", || {
        info_number(&mut pusher, "blocked_clients") == 1
    });
    pusher.run("RPUSH queue job");
    assert_eq!(stayer.read(), Value::bulks(&["queue", "job"]));
}

#[test]
fn a_subscriber_that_does_not_read_is_dropped_at_its_output_limit() {
    let secured = Secured::start(&["--client-output-buffer-limit", "pubsub 1mb 0 0"]);
    let mut subscriber = secured.client();
    let mut publisher = secured.server.client();
    subscriber.run("SUBSCRIBE news");
    let message = "x".repeat(100_000);
    wait_until("it is dropped", || {
        publisher.call(&["PUBLISH", "news", &message]);
        info_number(&mut publisher, "client_output_buffer_limit_disconnections") == 1
    });
}

#[test]
fn a_connection_moves_between_workers_in_the_middle_of_a_record() {
    let secured = Secured::start(&["--shards", "2"]);
    let mut clients = [secured.client(), secured.client(), secured.client()];
    let mut control = secured.server.client();
    let mut endings = Vec::new();
    for client in &mut clients {
        let mut command = Vec::new();
        let mut record = Vec::new();
        encode_command(&mut command, &["ECHO", "moved"]);
        client.tls().writer().write_all(&command).unwrap();
        client.tls().write_tls(&mut record).unwrap();
        endings.push(record.split_off(20));
        client.stream().write_all(&record).unwrap();
    }
    control.run("CONFIG SET spread always");
    let workers = info_number(&mut control, "shardine_workers");
    wait_until("all work", || {
        info_number(&mut control, "shardine_active_workers") == workers
    });
    for (client, ending) in clients.iter_mut().zip(endings) {
        client.stream().write_all(&ending).unwrap();
        assert_eq!(client.read(), Value::bulk("moved"));
        assert_serves(client);
    }
}

#[test]
fn the_keys_can_be_refreshed_between_commands() {
    let secured = Secured::start(&[]);
    let mut client = secured.client();
    for _ in 0..3 {
        client.tls().refresh_traffic_keys().unwrap();
        assert_serves(&mut client);
    }
}
