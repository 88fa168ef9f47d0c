//! Strings long enough to stay in the buffer that they arrived in, and to be lent to replies.

use support::{Server, Value, encode_command};

const LENGTHS: [usize; 8] = [0, 600, 8191, 8192, 32_767, 32_768, 100_000, 2_200_000];

#[test]
fn pipelines_of_long_strings_act_as_a_plain_map_would() {
    for (seed, args) in [
        &["--shards", "1"][..],
        &["--shards", "5", "--spread", "always", "--appendonly", "yes"],
    ]
    .into_iter()
    .enumerate()
    {
        let server = Server::start(args);
        let mut random = fastrand::Rng::with_seed(seed as u64);
        let mut client = server.client();
        let mut model = [b"".to_vec(), b"".to_vec(), b"".to_vec()];
        client.call(&["MSET", "0", "", "1", "", "2", ""]);
        for _ in 0..12 {
            let mut requests = Vec::new();
            let mut wanted = Vec::new();
            let mut ask = |words: &[&[u8]], replies: &[Value]| {
                encode_command(&mut requests, words);
                wanted.extend_from_slice(replies);
            };
            for _ in 0..25 {
                let at = random.usize(..3);
                let key = &[b'0' + at as u8][..];
                let old = Value::bulk(&model[at]);
                match random.u8(..8) {
                    0 | 1 => {
                        model[at] = vec![0; LENGTHS[random.usize(..LENGTHS.len())]];
                        random.fill(&mut model[at]);
                        ask(&[b"SET", key, &model[at], b"KEEPTTL"], &[Value::ok()]);
                    }
                    2 => {
                        model[at].push(b'!');
                        ask(
                            &[b"APPEND", key, b"!"],
                            &[Value::Int(model[at].len() as i64)],
                        );
                    }
                    3 => ask(
                        &[b"GETRANGE", key, b"1", b"-1"],
                        &[Value::bulk(model[at].get(1..).unwrap_or_default())],
                    ),
                    4 => ask(&[b"MGET", b"0", b"1", b"2"], &[Value::bulks(&model)]),
                    5 => ask(
                        &[b"EVAL", b"return redis.call('GET', KEYS[1])", b"1", key],
                        &[old],
                    ),
                    6 => {
                        ask(&[b"CLIENT", b"REPLY", b"SKIP"], &[]);
                        ask(&[b"GET", key], &[]);
                        ask(&[b"BLPOP", key, b"0"], &[wrong_type()]);
                    }
                    _ => ask(&[b"GET", key], &[old]),
                }
            }
            client.send_raw(&requests);
            for (index, wanted) in wanted.iter().enumerate() {
                assert!(client.read() == *wanted, "reply {index}");
            }
        }
    }
}

/// It ends the connection's share of a turn, so that earlier replies are held back.
fn wrong_type() -> Value {
    Value::error("WRONGTYPE Operation against a key holding the wrong kind of value")
}

#[test]
fn a_string_that_stays_in_its_buffer_counts_as_little_more_than_itself() {
    let server = Server::start(&[]);
    let mut client = server.client();
    let long = "l".repeat(1_000_000);
    let short = "s".repeat(40_000);
    client.call(&["SET", "alone", &long]);
    client.call(&["MSET", "long", &long, "short", &short]);
    for (key, len) in [
        ("alone", long.len()),
        ("long", long.len()),
        ("short", short.len()),
    ] {
        let bytes = client.run(&format!("MEMORY USAGE {key}")).as_int().unwrap() as usize;
        assert!(
            (len..len + len / 12).contains(&bytes),
            "{key} takes {bytes}"
        );
    }
}

#[test]
fn a_long_string_that_changes_during_a_snapshot_is_not_copied_and_is_saved_as_it_was() {
    const LEN: usize = 64 << 20;
    let folder = crate::server::persistence::folder::Folder::new();
    let (server, mut client) = folder.start(&[]);
    client.run(&format!("SETRANGE seen {} end", LEN - 3));
    // Pages of zeros are not resident until they are written.
    for start in (0..LEN - (1 << 20)).step_by(1 << 20) {
        client.call(&["SETRANGE", "seen", &start.to_string(), &"x".repeat(1 << 20)]);
    }
    let before = server.memory("VmHWM");
    let lines = [
        "BGSAVE".to_owned(),
        "SETBIT seen 7 1".into(),
        "BITFIELD seen SET u8 #1 65".into(),
        format!("SETRANGE seen {} END", LEN - 3),
    ];
    client.pipeline(&lines.map(|line| crate::server::words(&line)));
    support::wait_until("the snapshot is saved", || {
        crate::server::info_number(&mut client, "rdb_bgsave_in_progress") == 0
    });
    assert!(server.memory("VmHWM") < before + LEN / 2);
    let ends = ["GETRANGE seen 0 2", "GETRANGE seen -3 -1"].map(crate::server::words);
    assert_eq!(client.pipeline(&ends), ["yAx", "END"].map(Value::bulk));
    drop(server);

    let (_server, mut client) = folder.start(&[]);
    assert_eq!(client.pipeline(&ends), ["xxx", "end"].map(Value::bulk));
}
