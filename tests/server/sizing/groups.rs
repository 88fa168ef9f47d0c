//! CACHE.GROUPS: estimated prefixes, declared groups, and who may see them.

use std::fs;

use fastrand::Rng;
use support::{Client, Launch, Metered, Server, Value, assert_groups_match_a_scan, wait_until};

use super::{declare, figure, for_each, name_of, row, rows, write};
use crate::server::{assert_error, spread_server, words};

fn names(client: &mut Client) -> Vec<String> {
    let mut names: Vec<_> = rows(client)
        .iter()
        .map(|it| name_of(it).to_owned())
        .collect();
    names.sort();
    names
}

#[test]
fn estimates_are_within_a_tenth_even_for_a_few_large_values() {
    let server = spread_server(3);
    let mut client = server.client();
    for (prefix, count, size) in [
        ("user:", 150_000, 20),
        ("page:", 1500, 600),
        ("report:", 5, 200_000),
    ] {
        write(&mut client, prefix, 0..count, size, "");
    }
    write(&mut client, "session:", 0..15_000, 30, "EX 1000");
    for_each(
        &mut client,
        "RPUSH queue:mail job-#-with-some-arguments",
        0..40_000,
    );
    client.run("CONFIG RESETSTAT");
    for_each(&mut client, "GET session:#", 0..20_000);
    for_each(&mut client, "GET user:7", 0..45_000);
    for_each(&mut client, "GET gone:#", 0..15_000);

    let all = ["gone:", "page:", "queue:", "report:", "session:", "user:"];
    assert_eq!(names(&mut client), all);
    let estimates = all.map(|name| row(&mut client, name));
    declare(
        &mut client,
        &all.map(|name| format!("prefix {name}")).join(" "),
    );
    wait_until("the groups are counted", || {
        row(&mut client, "user:").field("accuracy") == Some(&Value::bulk("exact"))
    });
    let is_near = |row: &Value, field, truth: usize| {
        let estimate = row.field(field).unwrap().as_int().unwrap() as usize;
        assert!(
            estimate.abs_diff(truth) <= truth / 10,
            "{field} is {truth}: {row:?}"
        );
    };
    for estimate in &estimates {
        assert_eq!(estimate.field("accuracy"), Some(&Value::bulk("estimated")));
        for field in ["keys", "bytes"] {
            is_near(
                estimate,
                field,
                figure(&mut client, name_of(estimate), field),
            );
        }
    }
    let [gone, _, _, _, session, user] = &estimates;
    is_near(gone, "misses", 15_000);
    is_near(session, "misses", 5000);
    is_near(session, "hits", 15_000);
    is_near(user, "hits", 45_000);
    assert_eq!(session.field("no-ttl-share"), Some(&Value::bulk("0")));
    assert_eq!(user.field("no-ttl-share"), Some(&Value::bulk("1")));
}

#[test]
fn ids_end_the_search_for_prefixes() {
    let server = spread_server(2);
    let mut client = server.client();
    write(&mut client, "", 0..3000, 10, "");
    for command in [
        "SET #-#-#:x 1",
        "SET shop:v2:cart:#:items 1",
        "SET shop:v2:price:#.# 1",
        "SET /a/b/c/# 1",
    ] {
        for_each(&mut client, command, 0..3000);
    }
    assert_eq!(
        names(&mut client),
        ["/", "shop:", "shop:v2:cart:", "shop:v2:price:"]
    );
    assert_eq!(figure(&mut client, "shop:", "keys"), 6000);
    let largest = client.run("CACHE.GROUPS COUNT 1");
    assert_eq!(
        largest
            .as_items()
            .unwrap()
            .iter()
            .map(name_of)
            .collect::<Vec<_>>(),
        ["shop:"]
    );
    for bad in ["COUNT", "COUNT -1", "COUNT x", "LIMIT 1"] {
        assert_error(client.run(&format!("CACHE.GROUPS {bad}")), "ERR");
    }
}

#[test]
fn declared_figures_equal_a_scan_whatever_is_done_to_the_keys() {
    const COMMANDS: &[&str] = &[
        "SET K V",
        "SET K V EX 1000",
        "APPEND K V",
        "SETRANGE K 700 V",
        "INCR K",
        "DEL K",
        "PERSIST K",
        "EXPIRE K 1000",
        "RENAME K L",
        "COPY K L REPLACE",
        "RPUSH K V V V",
        "LPOP K",
        "HSET K V V",
        "HSET K a V b V",
        "HDEL K a",
        "SADD K V",
        "SPOP K",
        "ZADD K 1 V",
        "XADD K * a V",
        "BF.ADD K V",
        "SUNIONSTORE K L",
        "GETDEL K",
        "GET K",
        "PFADD K V",
    ];
    for (seed, compression) in [(1, "no"), (2, "always")] {
        let server = Server::start(&["--shards", "3", "--compression", compression]);
        let mut client = server.client();
        let mut rng = Rng::with_seed(seed);
        for groups in [
            "prefix a: prefix b:",
            "prefix c: floor 1mb prefix a: ceiling 1gb prefix b:",
        ] {
            let mut command = || {
                let mut key = || format!("{}:{}", rng.char('a'..='d'), rng.usize(..300));
                let (first, second) = (key(), key());
                let value = format!(
                    "{}{}",
                    "text ".repeat(rng.usize(..40).pow(2) / 4),
                    rng.u16(..)
                );
                let fill = |word: String| match &word[..] {
                    "K" => first.clone(),
                    "L" => second.clone(),
                    "V" => value.clone(),
                    _ => word,
                };
                words(rng.choice(COMMANDS).unwrap())
                    .into_iter()
                    .map(fill)
                    .collect::<Vec<_>>()
            };
            client.pipeline(&(0..3000).map(|_| command()).collect::<Vec<_>>());
            declare(&mut client, groups);
            client.pipeline(&(0..6000).map(|_| command()).collect::<Vec<_>>());
            wait_until("compression has ended", || {
                let waiting = client
                    .run("INFO compression")
                    .info_number("compression_waiting_values");
                compression == "no" || waiting == Some(0)
            });
            assert_eq!(client.run("CONFIG SET compression no"), Value::ok());
            assert!(assert_groups_match_a_scan(&mut client) > 300);
            client.run(&format!("CONFIG SET compression {compression}"));
        }
        client.run("FLUSHALL");
        assert_eq!(assert_groups_match_a_scan(&mut client), 0);
    }
}

#[test]
fn a_key_counts_in_the_longest_prefix_in_every_database_and_after_a_restart() {
    let groups = ["--cache-group", "prefix", "a:", "prefix", "a:b:"];
    let server = Server::start(&groups);
    let mut client = server.client();
    for line in [
        "MSET a:1 x a:b:1 x a:b:2 x a x",
        "SELECT 5",
        "SET a:2 x",
        "SWAPDB 5 6",
        "MGET a:9 a:b:9 a:b:8",
    ] {
        assert!(!client.run(line).is_error());
    }
    assert_eq!(
        ["a:", "a:b:"].map(|it| figure(&mut client, it, "keys")),
        [2, 2]
    );
    declare(&mut client, "prefix a:b: prefix a: ceiling 1mb");
    assert_eq!(
        ["a:", "a:b:"].map(|it| figure(&mut client, it, "misses")),
        [1, 2]
    );
    client.run("CONFIG RESETSTAT");
    assert_eq!(figure(&mut client, "a:b:", "misses"), 0);

    assert!(client.try_call(&["SHUTDOWN", "SAVE"]).is_err());
    let again = Launch::shardine()
        .dir(server.dir())
        .args(&groups)
        .start()
        .unwrap();
    let mut client = again.client();
    client.call_once_loaded(&["DBSIZE"]).unwrap();
    assert_eq!(
        ["a:", "a:b:"].map(|it| figure(&mut client, it, "keys")),
        [2, 2]
    );
}

#[test]
fn a_user_sees_only_the_groups_whose_keys_it_may_all_read() {
    let server = Server::start(&[]);
    let mut client = server.client();
    declare(&mut client, "prefix mine: prefix secret:");
    for prefix in ["mine:", "secret:", "shop:cart:", "other:"] {
        write(&mut client, prefix, 0..100, 10, "");
    }
    for (rules, expected) in [
        ("~mine:* %R~shop:cart:*", &["mine:", "shop:cart:"][..]),
        ("%W~mine:* ~secret:1* ~oth??:*", &["other:"]),
        ("~mine: ~secret\\*", &[]),
        ("~* db=0", &[]),
    ] {
        client.run(&format!("ACL SETUSER team reset on nopass +@all {rules}"));
        let mut team = server.client();
        assert_eq!(team.run("AUTH team any"), Value::ok());
        assert_eq!(names(&mut team), expected, "{rules}");
        assert!(
            !team
                .run("CACHE.DOCTOR")
                .as_str()
                .unwrap()
                .contains("secret")
        );
        assert_error(team.run("CACHE.CURVE GROUP secret:"), "NOPERM");
    }
}

#[test]
fn only_declared_names_reach_the_metrics_page() {
    let metered = Metered::start(&[
        "--cache-group",
        "prefix",
        "we\"ird\\:",
        "prefix",
        "cart:",
        "floor",
        "1kb",
    ]);
    let mut client = metered.server.client();
    write(&mut client, "alice@example.com:", 0..500, 10, "");
    write(&mut client, "cart:", 0..200, 10, "EX 100");
    for_each(&mut client, "GET cart:#", 0..300);
    let page = metered.scrape();
    assert!(!page.0.contains("alice"));
    assert_eq!(page.series("shardine_group_keys").len(), 2);
    for (name, value) in [
        ("keys", 200),
        ("expiring_keys", 200),
        ("hits_total", 200),
        ("misses_total", 100),
        ("floor_bytes", 1024),
    ] {
        let series = format!("shardine_group_{name}{{group=\"cart:\"}}");
        assert_eq!(page.value(&series), f64::from(value), "{name}");
    }
}

#[test]
fn lines_of_the_directive_add_up_and_survive_a_rewrite() {
    let dir = tempfile::tempdir().unwrap();
    let file = dir.path().join("shardine.conf");
    let text = "cache-group prefix prefix FLOOR 1kb\r\n\r\nCache-Group Prefix lock: Evict No ceiling 2k\r\n";
    fs::write(&file, text).unwrap();
    let start = || Launch::shardine().file(&file).start().unwrap();
    let shown = "prefix prefix floor 1024 prefix lock: ceiling 2000 evict no";
    let server = start();
    let mut client = server.client();
    assert_eq!(
        client.run("CONFIG GET cache-group"),
        Value::bulks(&["cache-group", shown])
    );
    for (bad, reason) in [
        ("user:", "begins with the word 'prefix'"),
        ("prefix", "'prefix' needs a value"),
        ("prefix a celing 1mb", "'celing' is not prefix"),
        ("prefix a floor lots", "must be a memory value"),
        ("prefix a floor 2mb ceiling 1mb", "above its ceiling"),
        ("prefix a prefix a", "declared twice"),
        ("prefix user:*", "leave out the '*'"),
        (&format!("prefix {}", "a".repeat(129)), "at most 128 bytes"),
        (
            &(0..64).map(|n| format!("prefix {n}: ")).collect::<String>(),
            "at most 63 groups",
        ),
    ] {
        let reply = client.call(&["CONFIG", "SET", "cache-group", bad]);
        assert!(
            matches!(&reply, Value::Error(text) if text.contains(reason)),
            "{reply:?}"
        );
    }
    let most: String = (0..63).map(|n| format!(" prefix {n}: floor 1")).collect();
    declare(&mut client, &most);
    client.run("MSET 62:a 1 other 1");
    assert_eq!(figure(&mut client, "62:", "keys"), 1);

    declare(&mut client, &format!("{shown} prefix new:"));
    assert_eq!(client.run("CONFIG REWRITE"), Value::ok());
    assert_eq!(
        fs::read_to_string(&file)
            .unwrap()
            .matches("cache-group")
            .count(),
        3
    );
    let reply = start().client().run("CONFIG GET cache-group");
    assert_eq!(
        reply,
        Value::bulks(&["cache-group", &format!("{shown} prefix new:")])
    );
}
