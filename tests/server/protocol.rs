//! Requests in every form and size that the protocol allows.

use std::net::Shutdown;

use support::{Protocol, Value, encode_command, wait_until};

use crate::server::{assert_serves, info_number, spread_server, words};

#[test]
fn each_connection_is_answered_in_its_own_protocol() {
    let server = spread_server(2);
    let mut old = server.client();
    let mut new = server.client().speaking(Protocol::Resp3);
    assert_eq!(old.run("GET missing"), Value::NullBulk);
    assert_eq!(new.run("GET missing"), Value::Null);
    assert!(matches!(old.run("CONFIG GET port"), Value::Array(_)));
    assert!(matches!(new.run("CONFIG GET port"), Value::Map(_)));
}

#[test]
fn hello_takes_effect_in_the_middle_of_a_pipeline() {
    let server = spread_server(5);
    let commands = ["MGET a b", "HELLO 3", "MGET a b"].map(words);
    let replies = server.client().pipeline(&commands);
    assert_eq!(replies[0], Value::Array(vec![Value::NullBulk; 2]));
    assert_eq!(replies[2], Value::Array(vec![Value::Null; 2]));
}

#[test]
fn inline_commands_understand_quotes_and_skip_blank_lines() {
    let server = spread_server(2);
    let mut client = server.client();
    client.send_raw(b"\r\nSET 'a key' \"x\\ty\\x00\"\r\n\n  get \"a key\"\n");
    assert_eq!(client.read(), Value::ok());
    assert_eq!(client.read(), Value::bulk("x\ty\0"));
}

#[test]
fn keys_and_values_may_hold_any_byte() {
    let server = spread_server(5);
    let mut client = server.client();
    let every_byte: Vec<u8> = (0..=255).collect();
    for bytes in [
        &every_byte[..],
        b"",
        b"\r\n",
        b"\0",
        b"*1\r\n$4\r\nPING\r\n",
    ] {
        assert_eq!(client.call(&[b"SET", bytes, bytes]), Value::ok());
        assert_eq!(client.call(&[b"GET", bytes]), Value::bulk(bytes));
    }
    assert_eq!(client.run("DBSIZE"), Value::Int(5));
}

#[test]
fn input_may_be_split_at_any_byte() {
    const REQUESTS: &[u8] = b"*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$10\r\nab\r\ncdefgh\r\nGET \"k\"\r\n";
    let server = spread_server(2);
    let mut client = server.client();
    let mut observer = server.client();
    let list = format!(
        "CLIENT LIST ID {}",
        client.run("CLIENT ID").as_int().unwrap()
    );
    let mut bytes_read = || {
        let row = observer.run(&list);
        let mut fields = row.as_str().unwrap().split_whitespace();
        let count = fields.find_map(|field| field.strip_prefix("tot-net-in="));
        count.unwrap().parse::<usize>().unwrap()
    };
    for split in 1..REQUESTS.len() {
        let before = bytes_read();
        client.send_raw(&REQUESTS[..split]);
        wait_until("the first piece is read", || bytes_read() == before + split);
        client.send_raw(&REQUESTS[split..]);
        assert_eq!(client.read(), Value::ok());
        assert_eq!(client.read(), Value::bulk("ab\r\ncdefgh"));
    }
}

#[test]
fn a_deep_pipeline_is_answered_in_order() {
    const DEPTH: usize = 100_000;
    const KEYS: usize = 50;
    let server = spread_server(5);
    let increment = |index| words(&format!("INCR {}", index % KEYS));
    let commands: Vec<_> = (0..DEPTH).map(increment).collect();
    for (index, reply) in server.client().pipeline(&commands).iter().enumerate() {
        assert_eq!(*reply, Value::Int((index / KEYS + 1) as i64));
    }
}

#[test]
fn a_client_may_write_a_huge_pipeline_before_it_reads() {
    const PAIRS: usize = 10_000;
    let server = spread_server(5);
    let mut client = server.client();
    let value = |index: usize| format!("{index:08}").repeat(512);
    let mut requests = Vec::new();
    for index in 0..PAIRS {
        let key = (index % 100).to_string();
        encode_command(&mut requests, &["SET", &key, &value(index)]);
        encode_command(&mut requests, &["GET", &key]);
    }
    client.send_raw(&requests);
    assert_serves(&mut server.client());
    for index in 0..PAIRS {
        assert_eq!(client.read(), Value::ok());
        assert_eq!(client.read(), Value::bulk(value(index)));
    }
}

#[test]
fn a_client_that_has_closed_its_side_still_gets_every_reply() {
    const GETS: usize = 2000;
    let server = spread_server(2);
    let mut client = server.client();
    let value = "v".repeat(10_000);
    client.call(&["SET", "key", &value]);
    client.try_send_all(&[["GET", "key"]; GETS]).unwrap();
    client.stream().shutdown(Shutdown::Write).unwrap();
    for _ in 0..GETS {
        assert_eq!(client.read(), Value::bulk(&value));
    }
    assert_eq!(client.read_until_closed(), b"");
}

#[test]
fn a_large_value_comes_back_whole_and_its_memory_is_released() {
    let server = spread_server(2);
    let mut client = server.client();
    let mut value = vec![0; 32 << 20];
    fastrand::Rng::with_seed(1).fill(&mut value);
    assert_eq!(client.call(&[b"SET", &b"big"[..], &value]), Value::ok());
    assert_eq!(client.run("GET big"), Value::Bulk(value));
    assert!(info_number(&mut client, "used_memory") >= 32 << 20);
    client.run("DEL big");
    wait_until("the value is freed", || {
        info_number(&mut client, "used_memory") < 4 << 20
    });
}
