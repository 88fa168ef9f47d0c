//! shardine knows the directives of Redis and Valkey and gives Redis's reports, and the manual lists the directives
//! that Redis does not know.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use shardine::config::{Access, Config, Directive, Flags, Machine, Setting};
use support::{Launch, Peer, Server, Value, wait_until};

fn start(peer: Peer) -> Server {
    Launch::new(peer.locate().unwrap()).start().unwrap()
}

fn names(reply: &Value) -> impl Iterator<Item = &str> {
    reply
        .as_items()
        .unwrap()
        .iter()
        .map(|name| name.as_str().unwrap())
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn exactly_our_own_directives_are_unknown_to_redis() {
    let redis = start(Peer::Redis);
    let mut client = redis.client();
    for directive in Directive::all() {
        let reply = client.call(&["CONFIG", "GET", directive.name]);
        let is_unknown = reply.as_items().unwrap().is_empty();
        assert_eq!(
            is_unknown,
            directive.flags.contains(Flags::OWN),
            "{}",
            directive.name
        );
    }
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn every_directive_command_and_category_of_a_peer_may_be_named() {
    let server = Server::start(&[]);
    let mut own = server.client();
    for peer in [Peer::Redis, Peer::Valkey].map(start) {
        let mut client = peer.client();
        for name in names(&client.run("CONFIG GET *")).step_by(2) {
            assert_ne!(
                own.call(&["CONFIG", "GET", name]).as_items(),
                Some(&[][..]),
                "{name}"
            );
        }
        for (prefix, listing) in [("+", "COMMAND LIST"), ("+@", "ACL CAT")] {
            for name in names(&client.run(listing)) {
                let reply = own.call(&["ACL", "SETUSER", "user", &format!("{prefix}{name}")]);
                assert_eq!(reply, Value::ok(), "{name}");
            }
        }
    }
}

/// Valkey's features that would silently change results if they were ignored, so their directives are refused.
const REFUSED: [&str; 3] = [
    "cluster-announce-client-port",
    "cluster-announce-client-tls-port",
    "import-mode",
];

/// What a peer says of a value, in a start that always fails before it opens anything.
fn complaint_of(program: &Path, name: &str, value: &str) -> String {
    let mut command = Command::new(program);
    command.args([
        &format!("--{name}"),
        value,
        "--activerehashing",
        "end-of-test",
    ]);
    String::from_utf8_lossy(&command.output().unwrap().stderr).into()
}

/// The values at the ends of a directive's range, or all of its choices. They are read from the peer's complaints.
fn extremes(program: &Path, name: &str) -> Vec<String> {
    let after =
        |text: &str, start: &str| Some(text.split_once(start)?.1.lines().next()?.to_owned());
    let of_word = complaint_of(program, name, "a-word");
    if of_word.contains("'yes' or 'no'") {
        return vec!["yes".into(), "no".into()];
    } else if let Some(choices) = after(&of_word, "one of the following: ") {
        return choices.split(", ").map(String::from).collect();
    } else if !of_word.contains("integer") && !of_word.contains("memory") {
        return Vec::new();
    }
    let mut values = Vec::new();
    for value in ["", "-1", "0", &i64::MAX.to_string()] {
        let complaint = complaint_of(program, name, value);
        match after(&complaint, "must be between ") {
            Some(range) => values.extend(range.split(' ').step_by(2).take(2).map(String::from)),
            None => values.extend(complaint.contains("end-of-test").then(|| value.into())),
        }
    }
    values
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn every_range_and_choice_of_a_peer_is_accepted_and_what_it_can_change_can_be_changed() {
    shardine::commands::install();
    let machine = Machine {
        cores: 1,
        open_files: 1024,
    };
    let mut faults = Vec::new();
    let mut tried = 0;
    for peer in [Peer::Redis, Peer::Valkey] {
        let program = peer.locate().unwrap();
        let server = start(peer);
        let mut client = server.client();
        let all = client.run("CONFIG GET *");
        for (name, default) in names(&all).step_by(2).zip(names(&all).skip(1).step_by(2)) {
            let setting = Setting::find(name.as_bytes()).unwrap();
            for value in extremes(&program, name)
                .iter()
                .map(String::as_str)
                .chain([default])
            {
                let outcome = setting.set(&mut Config::new(machine), value.as_bytes());
                tried += 1;
                if let (Err(cause), false) = (outcome, REFUSED.contains(&name)) {
                    faults.push(format!("{name} {value:?}: {cause}"));
                }
            }
            let is_live = client.call(&["CONFIG", "SET", name, default]) == Value::ok();
            if is_live && setting.access() == Access::AtStart {
                faults.push(format!("{name} cannot be changed"));
            }
        }
    }
    assert!(faults.is_empty() && tried > 1500, "{tried} {faults:#?}");
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn info_has_every_field_of_redis() {
    let fields_of = |launch: fn() -> Launch| {
        let options = ["--appendonly", "yes", "--repl-diskless-sync-delay", "0"];
        let primary = launch().args(&options).start().unwrap();
        let link = ["--replicaof", "127.0.0.1", &primary.port().to_string()];
        let replica = launch().args(&link).start().unwrap();
        wait_until("the link is up", || {
            replica
                .client()
                .run("INFO")
                .info_field("master_link_status")
                == Some("up")
        });
        let texts = [primary, replica].map(|server| server.client().run("INFO"));
        let lines = texts.iter().flat_map(|text| text.as_str().unwrap().lines());
        lines
            .filter_map(|line| Some(line.split_once(':')?.0.to_owned()))
            .collect::<BTreeSet<_>>()
    };
    let theirs = fields_of(|| Launch::new(Peer::Redis.locate().unwrap()));
    let own = fields_of(Launch::shardine);
    let missing = Vec::from_iter(theirs.difference(&own));
    assert!(missing.is_empty(), "{missing:?}");
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn memory_stats_has_every_field_of_redis_but_those_on_rehashing() {
    let [theirs, own] = [
        Launch::new(Peer::Redis.locate().unwrap()),
        Launch::shardine(),
    ]
    .map(|launch| {
        let server = launch.start().unwrap();
        let stats = server.client().run("MEMORY STATS");
        let names = stats.as_items().unwrap().iter().step_by(2);
        Vec::from_iter(names.map(|name| name.as_str().unwrap().to_owned()))
    });
    let is_about_rehashing =
        |name: &String| name.contains("db.hashtable") || name.contains("db.dict");
    assert_eq!(
        own,
        Vec::from_iter(theirs.into_iter().filter(|name| !is_about_rehashing(name)))
    );
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn the_digests_are_those_of_redis() {
    let digests = [
        Launch::new(Peer::Redis.locate().unwrap()),
        Launch::shardine(),
    ]
    .map(|launch| {
        let server = launch
            .args(&["--enable-debug-command", "yes"])
            .start()
            .unwrap();
        let mut client = server.client();
        let mut digests = vec![client.run("DEBUG DIGEST")];
        for line in [
            "SET string text EX 1000",
            "RPUSH list b a 3",
            "SADD set b a 3",
            "SELECT 7",
            "SET number 12",
            "ZADD sorted 1.5 a 2 b -inf c 1e30 d",
            "HSET hash a 1 b 2",
            "HEXPIRE hash 1000 FIELDS 1 a",
            "XADD stream 5-1 a 1 b 2",
        ] {
            assert!(!client.run(line).is_error(), "{line}");
            digests.push(client.run("DEBUG DIGEST"));
        }
        digests.push(client.run("DEBUG DIGEST-VALUE number absent hash"));
        digests
    });
    assert_eq!(digests[0], digests[1]);
}
