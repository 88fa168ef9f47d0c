//! What CACHE.INVALIDATE deletes, and that it stays deleted.

use std::collections::BTreeMap;

use fastrand::Rng;
use support::{Client, Protocol, Server, Value, wait_until};

use super::{
    BOTH_FORMS, MANY, data_bytes, fill_tagged, invalidate_and_pause, number, run_all, until_removed,
};
use crate::server::persistence::folder::Folder;
use crate::server::{assert_error, fill, info_number, spread_server, words};

fn sorted_keys(client: &mut Client) -> Vec<String> {
    let reply = client.run("KEYS *");
    let names = reply.as_items().unwrap().iter().filter_map(Value::as_str);
    let mut names: Vec<_> = names.map(String::from).collect();
    names.sort();
    names
}

#[test]
fn no_read_sees_a_key_that_has_yet_to_be_removed() {
    for form in BOTH_FORMS {
        let server = spread_server(3);
        let mut client = server.client();
        run_all(
            &mut client,
            "SET ol 1; SELECT 1; SET old:1 1; CACHE.TAG old:1 old; SELECT 0",
        );
        let before = data_bytes(&mut client);
        fill_tagged(&mut client);
        run_all(
            &mut client,
            "HSET old:hash f v; RPUSH old:list a; XADD old:stream * a b; BF.ADD old:filter a; \
             CACHE.TAG old:hash old; CACHE.TAG old:list old; CACHE.TAG old:stream old; CACHE.TAG old:filter old",
        );
        let full = data_bytes(&mut client);
        invalidate_and_pause(&mut client, form);

        let mut reader = server.client();
        assert_eq!(sorted_keys(&mut reader), ["ol"]);
        let page = Value::Array(vec![Value::bulk("0"), Value::bulks(&["ol"])]);
        assert_eq!(reader.run("SCAN 0 COUNT 100000"), page);
        let all = (0..MANY).map(|number| format!(" old:{number}"));
        let exists = format!(
            "EXISTS old:hash old:list old:stream old:filter{}",
            String::from_iter(all)
        );
        assert_eq!(reader.run(&exists), Value::Int(0));
        for number in (0..MANY).step_by(50) {
            for read in ["GET", "DUMP", "MEMORY USAGE", "OBJECT ENCODING"] {
                assert!(reader.run(&format!("{read} old:{number}")).is_null());
            }
        }
        assert!([None, Some("ol")].contains(&reader.run("RANDOMKEY").as_str()));

        client.run("CLIENT UNPAUSE");
        until_removed(&mut client);
        assert_eq!(number(&mut client, "DBSIZE"), 1);
        assert_eq!(
            info_number(&mut client, "invalidated_keys"),
            MANY as u64 + 4
        );
        assert!(data_bytes(&mut client) < before + (full - before) / 10);
        assert_eq!(
            run_all(&mut client, "SELECT 1; GET old:1"),
            Value::bulk("1")
        );
    }
}

#[test]
fn a_small_invalidation_leaves_nothing_to_count() {
    let server = spread_server(64);
    let mut client = server.client();
    for form in BOTH_FORMS {
        fill(&mut client, "kept", 0..100, "");
        run_all(
            &mut client,
            "MSET old:1 a old:2 b; CACHE.TAG old:1 old; CACHE.TAG old:2 other",
        );
        let replies = run_all(&mut client, &format!("MULTI; {form}; DBSIZE; EXEC"));
        assert_eq!(replies, Value::Array(vec![Value::ok(), Value::Int(100)]));
    }
}

#[test]
fn bad_arguments_delete_nothing() {
    let server = Server::start(&[]);
    let mut client = server.client();
    run_all(&mut client, "SET a 1; CACHE.TAG a a");
    for bad in ["PREFIX", "TAG", "PREFIX a b", "KEY a"] {
        assert_error(client.run(&format!("CACHE.INVALIDATE {bad}")), "ERR");
    }
    assert_error(
        client.call(&["CACHE.INVALIDATE", "PREFIX", ""]),
        "ERR the prefix is empty",
    );
    assert_error(
        client.call(&["CACHE.INVALIDATE", "TAG", "a", ""]),
        "ERR a tag must have",
    );
    // A prefix is not a pattern.
    assert_eq!(
        run_all(&mut client, "cache.invalidate prefix *; DBSIZE"),
        Value::Int(1)
    );
}

#[test]
fn it_outlasts_a_crash_before_the_keys_have_been_removed() {
    for form in BOTH_FORMS {
        for (appendonly, saving) in [("no", "SAVE"), ("yes", "PING"), ("yes", "BGREWRITEAOF")] {
            let folder = Folder::new();
            let args = ["--appendonly", appendonly];
            let (server, mut client) = folder.start(&args);
            fill_tagged(&mut client);
            let rewrite = "SET old:7 new; CACHE.TAG old:7 old; APPEND old:4000 new";
            invalidate_and_pause(&mut client, &format!("{form}; {rewrite}"));
            run_all(&mut client, saving);
            wait_until("no rewrite is due", || {
                ["aof_rewrite_in_progress", "aof_rewrite_scheduled"]
                    .iter()
                    .all(|field| info_number(&mut client, field) == 0)
            });
            drop(server);

            let (_server, mut client) = folder.start(&[&args[..], &["--shards", "2"]].concat());
            assert_eq!(sorted_keys(&mut client), ["old:4000", "old:7"]);
            until_removed(&mut client);
            assert_eq!(client.run("MGET old:7 old:4000"), Value::bulks(&["new"; 2]));
            assert_eq!(number(&mut client, "DBSIZE"), 2);
        }
    }
}

/// Each round is one transaction, so that many invalidations overlap in the walk with writes between them.
#[test]
fn overlapping_invalidations_agree_with_deleting_at_once() {
    let server = Server::start(&["--shards", "2", "--compression", "always"]);
    let mut client = server.client().speaking(Protocol::Resp3);
    let mut rng = Rng::with_seed(1);
    fill(&mut client, "ballast", 0..20_000, "");
    let mut model = BTreeMap::<String, (String, Vec<u8>)>::new();
    for round in 0..30 {
        let mut lines = vec!["MULTI".to_owned()];
        let mut expected = Vec::new();
        for step in 0..600 {
            let key = format!("k{:03}", rng.u32(..400));
            let tag = rng.u8(..20);
            let (line, reply) = match rng.u32(..100) {
                0 => {
                    let prefix = &key[..rng.usize(2..=4)];
                    model.retain(|name, _| !name.starts_with(prefix));
                    (format!("CACHE.INVALIDATE PREFIX {prefix}"), Value::ok())
                }
                1 => {
                    model.retain(|_, (_, tags)| !tags.contains(&tag));
                    (format!("CACHE.INVALIDATE TAG {tag}"), Value::ok())
                }
                2..40 => {
                    let (value, _) = model.entry(key.clone()).or_default();
                    let more = format!("{round}.{step},").repeat(rng.usize(1..30));
                    value.push_str(&more);
                    (
                        format!("APPEND {key} {more}"),
                        Value::Int(value.len() as i64),
                    )
                }
                40..65 => {
                    let tags = model.get_mut(&key).filter(|(_, tags)| !tags.contains(&tag));
                    let is_new = tags.map(|(_, tags)| tags.push(tag)).is_some();
                    (format!("CACHE.TAG {key} {tag}"), Value::Int(is_new.into()))
                }
                65..70 => (
                    format!("EXPIRE {key} 9999"),
                    Value::Int(model.contains_key(&key).into()),
                ),
                _ => (
                    format!("GET {key}"),
                    model.get(&key).map_or(Value::Null, |it| Value::bulk(&it.0)),
                ),
            };
            lines.push(line);
            expected.push(reply);
        }
        lines.push("EXEC".into());
        assert_eq!(
            run_all(&mut client, &lines.join(";")),
            Value::Array(expected)
        );
    }
    until_removed(&mut client);
    assert_eq!(number(&mut client, "DBSIZE"), 20_000 + model.len() as i64);
    let reads: Vec<_> = model
        .keys()
        .map(|key| words(&format!("GET {key}")))
        .collect();
    assert!((client.pipeline(&reads).into_iter()).eq(model.values().map(|it| Value::bulk(&it.0))));
}

#[test]
fn a_user_must_be_allowed_to_delete_every_key() {
    let server = spread_server(3);
    let (mut admin, mut user) = (server.client(), server.client());
    run_all(
        &mut admin,
        "ACL SETUSER app on nopass +@all ~app:* ~*:mine %R~read:* (+get ~other:*); \
         MSET app:1 a app:2 a x:mine a read:1 a other:1 a; \
         CACHE.TAG app:1 own mixed; CACHE.TAG x:mine own; CACHE.TAG other:1 mixed; CACHE.TAG read:1 read",
    );
    run_all(&mut user, "AUTH app any");
    for refused in [
        "PREFIX ap",
        "PREFIX read:",
        "PREFIX other:",
        "PREFIX x:mine",
        "TAG own mixed",
        "TAG read",
    ] {
        assert_error(user.run(&format!("CACHE.INVALIDATE {refused}")), "NOPERM");
    }
    let script = "return redis.call('CACHE.INVALIDATE', 'TAG', 'mixed')";
    assert_error(user.call(&["EVAL", script, "0"]), "NOPERM");
    assert_eq!(info_number(&mut admin, "acl_access_denied_key"), 7);
    assert_eq!(number(&mut admin, "DBSIZE"), 5);
    run_all(
        &mut user,
        "CACHE.INVALIDATE TAG own unused; CACHE.INVALIDATE PREFIX app:2",
    );
    assert_eq!(sorted_keys(&mut admin), ["other:1", "read:1"]);
}
