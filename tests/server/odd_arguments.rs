//! Every command on keys, with extreme arguments and keys of the wrong type. The commands are drawn
//! from COMMAND DOCS, so a new one is tried with no change here.

use fastrand::Rng;
use support::{Client, Protocol, Server, Value};

use crate::server::words;

const TRIES_PER_COMMAND: usize = 50;
#[rustfmt::skip]
const GROUPS: &[&str] = &[
    "generic", "string", "list", "hash", "set", "sorted-set", "stream", "bitmap", "hyperloglog", "geo",
    "bf", "cf", "cms", "tdigest", "topk", "cache", "array",
];

/// Each key is named for the group of commands that it suits.
const KEYS: &[&str] = &[
    "string",
    "list",
    "hash",
    "set",
    "sorted-set",
    "stream",
    "bitmap",
    "hyperloglog",
    "geo",
    "bf",
    "cf",
    "cms",
    "tdigest",
    "topk",
    "cache",
    "array",
    "missing",
];
const SETUP: &[&str] = &[
    "FLUSHALL",
    "SET string 1",
    "RPUSH list 1 a",
    "HSET hash 1 1 a a",
    "SADD set 1 a",
    "ZADD sorted-set 1 1 inf a",
    "XADD stream 1 a a",
    "XGROUP CREATE stream 1 0",
    "XREADGROUP GROUP 1 1 STREAMS stream >",
    "SET bitmap a",
    "PFADD hyperloglog a",
    "GEOADD geo 1 1 1",
    "BF.ADD bf 1",
    "CF.ADD cf 1",
    "CMS.INITBYDIM cms 4 2",
    "TDIGEST.CREATE tdigest",
    "TDIGEST.ADD tdigest 1 2",
    "TOPK.RESERVE topk 2",
    "SET cache 1 EX 1000",
    "ARINSERT array 1 a",
];

#[rustfmt::skip]
const ODD_VALUES: &[&str] = &[
    "0", "0", "2", "-1", "a", "", "-", "+", "(1", "inf", "-inf", "nan", "1e308", "i64", "#1",
    "2147483648", "-2147483648", "4294967296", "4611686018427387904", "9223372036854775807",
    "-9223372036854775807", "-9223372036854775808", "18446744073709551615-18446744073709551615",
];

struct Drawing<'a> {
    random: &'a mut Rng,
    group: &'a str,
    args: Vec<String>,
}

impl Drawing<'_> {
    /// Adds words for one argument of a command's documentation.
    fn argument(&mut self, argument: &Value) {
        let flags = items(argument.field("flags"));
        let has = |flag| flags.contains(&Value::simple(flag));
        if has("optional") && self.random.u32(..3) > 0 {
            return;
        }
        self.args.extend(text(argument, "token").map(str::to_owned));
        let is_repeated = has("multiple") && self.random.u32(..4) == 0;
        let children = items(argument.field("arguments"));
        for _ in 0..1 + usize::from(is_repeated) {
            match text(argument, "type") {
                Some("key") => self.usually(self.group, KEYS),
                Some("string") => self.usually("1", ODD_VALUES),
                Some("block") => children.iter().for_each(|child| self.argument(child)),
                Some("oneof") => {
                    let chosen = self.random.usize(..children.len());
                    self.argument(&children[chosen]);
                }
                _ => {}
            }
        }
    }

    fn usually(&mut self, ordinary: &str, others: &[&str]) {
        let other = others[self.random.usize(..others.len())];
        let is_ordinary = ordinary != "generic" && self.random.u32(..5) < 3;
        let word = if is_ordinary { ordinary } else { other };
        self.args.push(word.to_owned());
    }
}

fn text<'a>(map: &'a Value, field: &str) -> Option<&'a str> {
    map.field(field)?.as_str()
}

fn items(value: Option<&Value>) -> &[Value] {
    value.and_then(Value::as_items).unwrap_or_default()
}

/// Each command's name and documentation, with subcommands in the place of their containers.
fn commands(docs: &Value) -> Vec<(&str, &Value)> {
    let Value::Map(pairs) = docs else {
        panic!("COMMAND DOCS should give a map");
    };
    let mut found = Vec::new();
    for (name, doc) in pairs {
        match doc.field("subcommands") {
            Some(subcommands) => found.extend(commands(subcommands)),
            None => found.push((name.as_str().expect("a name is text"), doc)),
        }
    }
    found
}

/// Runs a command on fresh keys, inside MULTI so that it cannot block or dial, while `observer` watches them.
fn try_command(client: &mut Client, observer: &mut Client, args: &[String]) {
    let setup: Vec<_> = SETUP.iter().map(|line| words(line)).collect();
    assert!(!client.pipeline(&setup).iter().any(Value::is_error));
    observer.call(&[&["WATCH"], KEYS].concat());
    let replies = client.pipeline(&[words("MULTI"), args.to_vec(), words("EXEC")]);
    let failed = replies[2]
        .as_items()
        .is_none_or(|replies| replies[0].is_error());

    let review = observer.pipeline(&["MULTI", "DBSIZE", "EXEC"].map(words));
    if failed {
        let unchanged = Value::Array(vec![Value::Int(KEYS.len() as i64 - 1)]);
        assert_eq!(review[2], unchanged, "{args:?} failed, yet wrote");
    }
    let probe =
        |key: &&'static str| ["EXISTS", "LLEN", "HLEN", "SCARD", "ZCARD"].map(|name| [name, *key]);
    let sizes = client.pipeline(&KEYS.iter().flat_map(probe).collect::<Vec<_>>());
    for sizes in sizes.chunks(5).filter(|sizes| sizes[0] == Value::Int(1)) {
        assert!(
            !sizes.contains(&Value::Int(0)),
            "{args:?} left an empty key"
        );
    }
}

#[test]
fn no_argument_stops_the_server_and_a_failed_command_changes_nothing() {
    let server = Server::start(&["--shards", "7"]);
    let mut client = server.client().speaking(Protocol::Resp3);
    let mut observer = server.client();
    client.run("CONFIG SET proto-max-bulk-len 1mb");
    let docs = client.run("COMMAND DOCS");
    let mut random = Rng::with_seed(1);
    let mut tried = 0;
    for (name, doc) in commands(&docs) {
        let Some(group) = text(doc, "group").filter(|group| GROUPS.contains(group)) else {
            continue;
        };
        for _ in 0..TRIES_PER_COMMAND {
            let mut drawing = Drawing {
                random: &mut random,
                group,
                args: name.split('|').map(str::to_owned).collect(),
            };
            for argument in items(doc.field("arguments")) {
                drawing.argument(argument);
            }
            try_command(&mut client, &mut observer, &drawing.args);
        }
        tried += 1;
    }
    assert!(tried > 150, "only {tried} commands were found");
}
