//! Commands that store a large result leave a small log, from which any server computes that result.
//! `tests/peers/tools` uses this file too, to replay the log on Redis and on Valkey.

use support::{Client, Launch, Server, Value, aof_records, copy_aof};

const ELEMENTS: usize = 600;
/// Each result takes several times this.
const MOST_LOGGED_BYTES: usize = 1000;

/// Each stores its result in `out`.
const STORES: &[&str] = &[
    "ZUNIONSTORE out 3 whole:0 whole:1 whole:2",
    "ZUNIONSTORE out 3 real:2 real:0 real:1",
    "ZUNIONSTORE out 5 real:0 none real:1 real:2 out WEIGHTS 1 2 0.3 -4 5",
    "ZINTERSTORE out 4 real:0 real:1 out real:2 WEIGHTS 0x10 0.1 1 1",
    "ZINTERSTORE out 3 real:0 endless real:1 WEIGHTS 1 0 1",
    "ZINTERSTORE out 3 endless real:0 real:1 WEIGHTS 0 1 1 AGGREGATE MAX",
    "ZUNIONSTORE out 3 real:0 real:1 real:2 WEIGHTS 1 0 2 AGGREGATE MAX",
    "ZUNIONSTORE out 3 set set set WEIGHTS 0.1 0.2 0.3 AGGREGATE COUNT",
    "ZDIFFSTORE out 2 real:0 none",
    "ZRANGESTORE out names [2 + BYLEX",
    "ZRANGESTORE out names (8 - BYLEX REV LIMIT 5 400",
    "ZRANGESTORE out whole:0 0x10 +inf BYSCORE",
    "SUNIONSTORE out set none",
    "SORT set DESC STORE out",
    "SORT set BY nosort LIMIT 3 500 STORE out",
    "SORT list ALPHA STORE out",
    "SORT list BY weight:* GET # GET item:*->name STORE out",
    "SORT set BY item:*->name ALPHA DESC LIMIT 1 550 STORE out",
    "GEOSEARCHSTORE out places FROMLONLAT 13 38 BYRADIUS 500 KM",
    "GEOSEARCHSTORE out places FROMMEMBER 0 BYBOX 900 900 KM COUNT 401",
    "GEORADIUS places 13 38 500 KM COUNT 400 ANY STORE out",
    "GEORADIUSBYMEMBER places 0 500 KM DESC COUNT 401 STORE out",
    "BITOP DIFF out bits:0 bits:1 bits:2",
    "BITOP DIFF out out none",
    "BITOP DIFF1 out out bits:1 bits:3",
    "BITOP ANDOR out out bits:2 bits:3",
    "BITOP ONE out bits:0 bits:1",
    "BITOP ONE out bits:3 out none bits:2 bits:2",
];

fn fill(client: &mut Client) {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut commands = Vec::new();
    for n in 0..ELEMENTS {
        for key in 0..3 {
            commands.push(format!("ZADD whole:{key} {} {n}", rng.u32(..)));
            commands.push(format!("ZADD real:{key} {} {n}", rng.f64()));
        }
        let score = if n < 3 { f64::INFINITY } else { 1.0 };
        // A few names and all places come twice, so that sorting meets ties.
        let name = n.max(3);
        let place = (n / 2) as f64 / 200.0;
        commands.extend([
            format!("ZADD endless {score} {n}"),
            format!("ZADD names 0 {n}"),
            format!("SADD set {n}"),
            format!("LPUSH list {n}"),
            format!("SET weight:{n} {}", rng.u8(..)),
            format!("HSET item:{n} name name{name}"),
            format!("GEOADD places {} 38 {n}", 13.0 + place),
        ]);
    }
    let commands: Vec<Vec<_>> = commands
        .iter()
        .map(|line| line.split(' ').collect())
        .collect();
    assert!(!client.pipeline(&commands).iter().any(Value::is_error));
    for (key, len) in [5000, 7000, 3000, 9000].into_iter().enumerate() {
        let bits: Vec<_> = (0..len).map(|_| rng.u8(..)).collect();
        client.call(&[b"SET", format!("bits:{key}").as_bytes(), &bits]);
    }
}

fn contents(client: &mut Client, key: &str) -> Value {
    match client.run(&format!("TYPE {key}")).as_str() {
        Some("zset") => {
            let entries = client.run(&format!("ZRANGE {key} 0 -1 WITHSCORES"));
            // Servers print some scores with different digits.
            let number = |text: &Value| text.as_str().unwrap().parse::<f64>().unwrap();
            let entries = entries.as_items().unwrap().iter();
            Value::Array(
                entries
                    .map(|text| Value::bulk(number(text).to_string()))
                    .collect(),
            )
        }
        Some("list") => client.run(&format!("LRANGE {key} 0 -1")),
        Some("set") => client.run(&format!("SORT {key}")),
        Some("string") => client.run(&format!("GET {key}")),
        other => panic!("{key} is {other:?}"),
    }
}

pub fn assert_stores_replay_on(replayer: Launch) {
    let server = Server::start(&[
        "--appendonly",
        "yes",
        "--appendfsync",
        "no",
        "--shards",
        "3",
    ]);
    let mut client = server.client();
    client.call_once_loaded(&["DBSIZE"]).unwrap();
    fill(&mut client);
    let first = aof_records(&server).len();
    for (number, store) in STORES.iter().enumerate() {
        let reply = client.run(store);
        assert!(reply.as_int() > Some(300), "{store}: {reply:?}");
        client.run(&format!("COPY out result:{number}"));
    }
    let records = aof_records(&server).split_off(first);
    for (store, records) in STORES
        .iter()
        .zip(records.split(|words| words[0] == b"COPY"))
    {
        let bytes: usize = records.iter().flatten().map(Vec::len).sum();
        assert!(bytes < MOST_LOGGED_BYTES, "{store} logged {bytes} bytes");
    }

    let copy = copy_aof(&server);
    let replayer = replayer.dir(copy.path()).args(&["--appendonly", "yes"]);
    let replayed = replayer.start().unwrap();
    let mut other = replayed.client();
    assert_eq!(
        other.call_once_loaded(&["DBSIZE"]).unwrap(),
        client.run("DBSIZE")
    );
    for (number, store) in STORES.iter().enumerate() {
        let key = format!("result:{number}");
        assert!(
            contents(&mut other, &key) == contents(&mut client, &key),
            "{store}"
        );
    }
}
