//! Messages and keyspace events, with publishers and subscribers on different workers.

use std::thread;

use support::{Client, Protocol, Server, Value, wait_until};

use crate::server::{SHARD_COUNTS, assert_error, assert_serves, info_number, spread_server, words};

fn subscriber(server: &Server, command: &str) -> Client {
    let mut client = server.client();
    assert!(!client.run(command).is_error());
    client
}

/// The channel and the payload of the next message.
fn next_message(client: &mut Client) -> (String, String) {
    let message = client.read();
    let [.., channel, payload] = message.as_items().unwrap() else {
        panic!("{message:?} is no message");
    };
    (
        channel.as_str().unwrap().to_owned(),
        payload.as_str().unwrap().to_owned(),
    )
}

#[test]
fn all_subscribers_see_all_messages_in_one_order() {
    const PUBLISHERS: usize = 3;
    const MESSAGES: usize = 300;
    for shards in SHARD_COUNTS {
        let server = spread_server(shards);
        let mut subscribers = ["PSUBSCRIBE news:*", "PSUBSCRIBE *", "PSUBSCRIBE news:?"]
            .map(|command| subscriber(&server, command));
        thread::scope(|scope| {
            for publisher in 0..PUBLISHERS {
                let mut client = server.client();
                let publish =
                    move |number| client.run(&format!("PUBLISH news:{publisher} {number}"));
                scope.spawn(move || {
                    assert!(
                        (0..MESSAGES)
                            .map(publish)
                            .all(|reply| reply == Value::Int(3))
                    )
                });
            }
        });
        let read_all = |client: &mut Client| {
            (0..PUBLISHERS * MESSAGES)
                .map(|_| next_message(client))
                .collect::<Vec<_>>()
        };
        let [first, second, third] = subscribers.each_mut().map(read_all);
        assert!(first == second && first == third);
        let own = first.iter().filter(|(channel, _)| channel == "news:1");
        assert!(
            own.map(|(_, number)| number.parse::<usize>().unwrap())
                .eq(0..MESSAGES)
        );
    }
}

#[test]
fn a_reply_never_overtakes_an_earlier_message() {
    let server = spread_server(5);
    let mut reader = server.client().speaking(Protocol::Resp3);
    reader.run("SUBSCRIBE versions");
    let mut writer = server.client();
    thread::scope(|scope| {
        scope.spawn(|| {
            for version in 1..=500 {
                writer.pipeline(&[
                    words(&format!("PUBLISH versions {version}")),
                    words(&format!("SET version {version}")),
                ]);
            }
        });
        let mut announced = 0;
        let mut read = 0;
        while read < 500 {
            reader.send(&words("GET version"));
            let mut reply = reader.read();
            while matches!(reply, Value::Push(_)) {
                announced += 1;
                reply = reader.read();
            }
            read = reply.as_str().map_or(0, |version| version.parse().unwrap());
            assert!(read <= announced);
        }
    });
}

#[test]
fn keyspace_events_come_in_order_and_expiry_needs_no_read() {
    for shards in SHARD_COUNTS {
        let server = spread_server(shards);
        let mut writer = server.client();
        writer.run("CONFIG SET notify-keyspace-events EA");
        let mut listener = subscriber(&server, "PSUBSCRIBE __keyevent@0__:*");
        writer.pipeline(
            &[
                "MSET a 1 b 2",
                "RENAME a c",
                "SADD s m",
                "SADD s m",
                "SPOP s",
                "PEXPIRE b 10",
            ]
            .map(words),
        );
        for expected in [
            "set a",
            "set b",
            "rename_from a",
            "rename_to c",
            "sadd s",
            "spop s",
            "del s",
            "expire b",
            "expired b",
        ] {
            let (channel, key) = next_message(&mut listener);
            assert_eq!(
                format!("{channel} {key}"),
                format!("__keyevent@0__:{expected}")
            );
        }
    }
}

#[test]
fn a_subscriber_that_stops_reading_is_dropped_and_the_rest_go_on() {
    let server = spread_server(2);
    let mut publisher = server.client();
    publisher.call(&[
        "CONFIG",
        "SET",
        "client-output-buffer-limit",
        "pubsub 1mb 0 0",
    ]);
    let _deaf = subscriber(&server, "SUBSCRIBE news");
    let mut attentive = subscriber(&server, "SUBSCRIBE news");
    let payload = "m".repeat(100_000);
    let mut publish = || {
        let receivers = publisher.call(&["PUBLISH", "news", &payload]);
        assert_eq!(next_message(&mut attentive).1, payload);
        receivers
    };
    assert!((0..1000).any(|_| publish() == Value::Int(1)));
    assert_eq!(
        info_number(&mut publisher, "client_output_buffer_limit_disconnections"),
        1
    );
}

#[test]
fn subscriptions_end_with_their_connection_or_a_reset() {
    let server = spread_server(2);
    let mut observer = server.client();
    drop(subscriber(&server, "SUBSCRIBE a"));
    let mut resetting = subscriber(&server, "SSUBSCRIBE b");
    assert!(resetting.run("GET key").is_error());
    assert_eq!(resetting.run("RESET"), Value::simple("RESET"));
    assert_serves(&mut resetting);
    assert_eq!(observer.run("SPUBLISH b message"), Value::Int(0));
    wait_until("the channel goes", || {
        info_number(&mut observer, "pubsub_channels") == 0
    });
}

#[test]
fn a_clients_own_events_do_not_cut_into_its_replies() {
    let server = spread_server(5);
    let mut client = server.client().speaking(Protocol::Resp3);
    client.pipeline(
        &[
            "MSET a 1 b 2 c 3",
            "CONFIG SET notify-keyspace-events Egm",
            "PSUBSCRIBE *",
        ]
        .map(words),
    );
    let found = Value::Array(vec![Value::Null, Value::bulk("1"), Value::Null]);
    for (command, reply, events) in [("MGET x a y", found, 2), ("DEL a b c", Value::Int(3), 3)] {
        assert_eq!(client.run(command), reply);
        (0..events).for_each(|_| assert!(matches!(client.read(), Value::Push(_))));
    }
}

#[test]
fn a_message_before_a_change_of_protocol_is_still_a_push() {
    let server = spread_server(2);
    for change in ["RESET", "HELLO 2"] {
        let mut client = server.client().speaking(Protocol::Resp3);
        client.run("SUBSCRIBE news");
        let replies = client.pipeline(&["PUBLISH news x", change].map(words));
        assert!(matches!(replies[1], Value::Push(_)), "{replies:?}");
    }
}

#[test]
fn subscriptions_count_as_memory_until_they_end() {
    let server = spread_server(3);
    let [mut operator, mut first, mut second] = [(); 3].map(|()| server.client());
    let before = info_number(&mut operator, "used_memory");
    operator.run(&format!("CONFIG SET maxmemory {}", before + 250_000));
    let names = ["a", "b", "c"].map(|letter| letter.repeat(100_000));
    assert!(!first.call(&["SUBSCRIBE", &names[0]]).is_error());
    assert!(!second.call(&["SUBSCRIBE", &names[0]]).is_error());
    assert!(!second.call(&["PSUBSCRIBE", &names[1]]).is_error());
    assert_error(second.call(&["SSUBSCRIBE", &names[2]]), "OOM");

    first.run("UNSUBSCRIBE");
    assert!(info_number(&mut operator, "used_memory") > before + 200_000);
    drop(second);
    wait_until("the memory is given back", || {
        info_number(&mut operator, "used_memory") == before
    });
}

#[test]
fn each_subkey_channel_names_the_fields_without_the_channels_of_keys() {
    for shards in SHARD_COUNTS {
        let server = spread_server(shards);
        let mut writer = server.client();
        writer.run("CONFIG SET notify-keyspace-events ASTIV");
        let mut listener = subscriber(&server, "PSUBSCRIBE __*");
        writer.run("SET plain 1");
        writer.run("HSET user name Ada a,b 1");
        for (channel, payload) in [
            ("__subkeyspace@0__:user", "hset|4:name,3:a,b"),
            ("__subkeyevent@0__:hset", "4:user|4:name,3:a,b"),
            ("__subkeyspaceitem@0__:user\nname", "hset"),
            ("__subkeyspaceitem@0__:user\na,b", "hset"),
            ("__subkeyspaceevent@0__:hset|user", "4:name,3:a,b"),
        ] {
            assert_eq!(
                next_message(&mut listener),
                (channel.into(), payload.into())
            );
        }
    }
}

#[test]
fn every_field_that_expires_unread_is_named_once() {
    // More fields than one slice of expiry removes.
    let fields: Vec<_> = (1000..2500).map(|number| number.to_string()).collect();
    let server = Server::start(&["--notify-keyspace-events", "hV"]);
    let mut listener = subscriber(&server, "SUBSCRIBE __subkeyspaceevent@0__:hexpired|key");
    let pairs = fields.join(" value ");
    let write = format!("HSETEX key PX 1 FIELDS {} {pairs} value", fields.len());
    assert_eq!(server.client().run(&write), Value::Int(1));
    let mut named = Vec::new();
    while named.len() < fields.len() {
        let (_, list) = next_message(&mut listener);
        named.extend(list.split(',').map(|item| item.replace("4:", "")));
    }
    named.sort();
    assert_eq!(named, fields);
}
