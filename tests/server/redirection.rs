//! What a cluster node tells a client whose keys are elsewhere, or on their way there.

use support::{ClusterNode, Value, form_cluster, wait_until};

/// The first node has the slot of the tag `b`, and the second that of `a`.
const SLOT: u16 = 3300;

fn cluster<const NODES: usize>() -> [ClusterNode; NODES] {
    let args = [
        "--shards",
        "3",
        "--spread",
        "always",
        "--cluster-node-timeout",
        "15000",
    ];
    let mut nodes = [(); NODES].map(|()| ClusterNode::start(&args));
    form_cluster(&mut nodes, 2);
    nodes
}

fn sent_to(kind: &str, slot: u16, node: &ClusterNode) -> Value {
    Value::error(&format!("{kind} {slot} {}", node.server.address()))
}

#[track_caller]
fn assert_refused(reply: Value, part: &str) {
    assert!(
        matches!(&reply, Value::Error(text) if text.contains(part)),
        "{reply:?}"
    );
}

fn transact(node: &mut ClusterNode, lines: &[&str]) -> Value {
    node.ok("MULTI");
    lines.iter().for_each(|line| _ = node.run(line));
    node.run("EXEC")
}

fn begin_move(source: &mut ClusterNode, target: &mut ClusterNode) {
    target.ok(&format!("CLUSTER SETSLOT {SLOT} IMPORTING {}", source.id));
    source.ok(&format!("CLUSTER SETSLOT {SLOT} MIGRATING {}", target.id));
}

#[test]
fn a_command_a_transaction_and_a_script_each_keep_to_one_slot_of_this_node() {
    let [mut own, other] = cluster();
    own.ok("MSET {b}1 1 {b}2 2");
    assert_eq!(own.run("GET a"), sent_to("MOVED", 15495, &other));
    assert_refused(own.run("MGET b c"), "CROSSSLOT");
    assert_refused(transact(&mut own, &["GET b", "GET c"]), "CROSSSLOT");
    assert_refused(transact(&mut own, &["GET a"]), "EXECABORT");
    let script = |text| ["EVAL", text, "1", "b"];
    assert_refused(
        own.client.call(&script("return redis.call('GET', 'a')")),
        "non local key",
    );
    assert_refused(
        own.client
            .call(&script("#!lua\nreturn redis.call('GET', 'c')")),
        "same slot",
    );
    assert_eq!(
        own.client.call(&script("return redis.call('GET', '{b}2')")),
        Value::bulk("2")
    );

    own.run("RPUSH {b}list 1 2");
    assert_eq!(
        own.run("SORT {b}list DESC GET {b}*"),
        Value::bulks(&["2", "1"])
    );
    for line in [
        "SORT {b}list BY *{b}",
        "SORT {b}list GET {c}*",
        "SELECT 1",
        "COPY b {b}3 DB 1",
        "MOVE b 1",
        "SWAPDB 0 1",
    ] {
        assert_refused(own.run(line), "luster mode");
    }
}

#[test]
fn a_moving_slot_is_served_wherever_all_of_the_keys_are() {
    let [mut source, mut target] = cluster();
    source.ok("MSET {b}stays 1 {b}goes 2");
    begin_move(&mut source, &mut target);
    source.ok(&format!(
        "MIGRATE 127.0.0.1 {} {{b}}goes 0 5000",
        target.server.port()
    ));

    let ask = sent_to("ASK", SLOT, &target);
    assert_eq!(source.run("GET {b}stays"), Value::bulk("1"));
    assert_eq!(source.run("SET {b}goes 3"), ask);
    assert_eq!(transact(&mut source, &["INCR {b}goes"]), ask);
    assert_refused(source.run("MGET {b}stays {b}goes"), "TRYAGAIN");
    assert_refused(
        transact(&mut source, &["INCR {b}stays", "INCR {b}goes"]),
        "TRYAGAIN",
    );
    // Whether a key is here is known only once the commands before it have run.
    let replies = source
        .client
        .pipeline(&[["GETDEL", "{b}stays"], ["INCR", "{b}stays"]]);
    assert_eq!(replies, [Value::bulk("1"), ask]);

    target.ok("ASKING");
    assert_eq!(target.run("GET {b}goes"), Value::bulk("2"));
    assert_eq!(target.run("GET {b}goes"), sent_to("MOVED", SLOT, &source));
    target.ok("ASKING");
    assert_refused(target.run("MGET {b}stays {b}goes"), "TRYAGAIN");
}

#[test]
fn waiters_and_shard_subscribers_are_told_when_their_slot_leaves() {
    let [mut source, mut target] = cluster();
    let mut waiter = source.server.client();
    let mut subscriber = source.server.client();
    subscriber.run("SSUBSCRIBE b");
    waiter.send(&["BLPOP", "b", "0"]);
    source.until_field("INFO", "blocked_clients", "1");
    begin_move(&mut source, &mut target);
    let assignment = format!("CLUSTER SETSLOT {SLOT} NODE {}", target.id);
    target.ok(&assignment);
    source.ok(&assignment);
    assert_eq!(waiter.read(), sent_to("MOVED", SLOT, &target));
    assert_eq!(
        subscriber.read().as_items().unwrap()[..2],
        [Value::bulk("sunsubscribe"), Value::bulk("b")]
    );
}

#[test]
fn a_replica_serves_reads_only_after_readonly() {
    let [mut primary, _other, mut replica] = cluster();
    let moved = sent_to("MOVED", SLOT, &primary);
    primary.ok("SET b 1");
    assert_eq!(replica.run("GET b"), moved);
    replica.ok("READONLY");
    wait_until("the write arrives", || {
        replica.run("GET b") == Value::bulk("1")
    });
    assert_eq!(replica.run("SET b 2"), moved);
    replica.ok("READWRITE");
    assert_eq!(replica.run("GET b"), moved);
}

#[test]
fn a_slots_keys_are_counted_through_every_kind_of_change() {
    let [mut node, _other] = cluster();
    let mut random = fastrand::Rng::with_seed(1);
    let change = |_| {
        let [key, other] = [(); 2].map(|()| format!("{{b}}{}", random.u16(..700)));
        let value = "v".repeat(random.usize(..700));
        let line = match random.u8(..6) {
            0 => format!("DEL {key}"),
            1 => format!("EXPIRE {key} 1000"),
            2 => format!("RENAME {key} {other}"),
            3 => format!("SADD {key} m{value}"),
            _ => format!("SET {key} v{value}"),
        };
        crate::server::words(&line)
    };
    node.client
        .pipeline(&(0..5000).map(change).collect::<Vec<_>>());
    let sorted = |reply: Value| {
        let mut names: Vec<_> = reply
            .as_items()
            .unwrap()
            .iter()
            .map(|name| name.as_str().unwrap().to_owned())
            .collect();
        names.sort();
        names
    };
    assert_eq!(
        sorted(node.run(&format!("CLUSTER GETKEYSINSLOT {SLOT} 1000"))),
        sorted(node.run("KEYS *"))
    );
    assert_eq!(
        node.run(&format!("CLUSTER COUNTKEYSINSLOT {SLOT}")),
        node.run("DBSIZE")
    );
}

#[test]
fn a_script_is_whole_or_redirected_however_its_slot_changes_meanwhile() {
    let [mut source, target] = cluster();
    let mut client = source.server.client();
    let ask = sent_to("ASK", SLOT, &target);
    let script = "for _, key in ipairs(KEYS) do redis.call('SET', key, 1) for i = 1, 1e4 do end end return redis.call('DEL', unpack(KEYS))";
    std::thread::scope(|scope| {
        let operator = scope.spawn(|| {
            for state in [format!("MIGRATING {}", target.id), "STABLE".into()]
                .iter()
                .cycle()
                .take(40)
            {
                assert_eq!(
                    client.run(&format!("CLUSTER SETSLOT {SLOT} {state}")),
                    Value::ok()
                );
            }
        });
        while !operator.is_finished() {
            let reply = source.client.call(&["EVAL", script, "2", "{b}1", "{b}2"]);
            assert!(reply == Value::Int(2) || reply == ask, "{reply:?}");
        }
    });
}
