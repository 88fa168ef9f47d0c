//! CACHE.CURVE, the causes of misses and CACHE.DOCTOR. The unit tests cover the accuracy of the predictions.

use support::{Client, Metered, Server, Value, wait_until};

use super::{declare, for_each, write};
use crate::server::{assert_error, info_number};

const MB: i64 = 1 << 20;
const EVICTING: [&str; 6] = [
    "--maxmemory",
    "1mb",
    "--maxmemory-policy",
    "allkeys-lru",
    "--compression",
    "no",
];

fn curve(client: &mut Client, args: &str) -> Vec<(i64, f64)> {
    let reply = client.run(&format!("CACHE.CURVE {args}"));
    let point = |pair: &Value| match pair.as_items() {
        Some([Value::Int(bytes), ratio]) => (*bytes, ratio.as_str().unwrap().parse().unwrap()),
        _ => panic!("{reply:?}"),
    };
    reply.as_items().unwrap().iter().map(point).collect()
}

/// Goes round 3 MB of keys, which under LRU all miss in a smaller cache and all hit in a larger one.
fn loop_over_pages(client: &mut Client) {
    for first in (0..3000).step_by(100) {
        for_each(client, "GET page:#", first..first + 100);
        write(client, "page:", first..first + 100, 1000, "");
    }
}

#[test]
fn the_curve_shows_where_a_loop_fits_and_the_doctor_says_so() {
    let metered = Metered::start(&EVICTING);
    let mut client = metered.server.client();
    declare(&mut client, "prefix page: prefix hot:");
    assert_eq!(curve(&mut client, ""), []);
    assert!(
        client
            .run("CACHE.DOCTOR")
            .as_str()
            .unwrap()
            .contains("too few lookups")
    );

    loop_over_pages(&mut client);
    client.run("CONFIG RESETSTAT");
    (0..2).for_each(|_| loop_over_pages(&mut client));
    client.run("SET hot:1 x");
    for_each(&mut client, "GET hot:1", 0..6000);
    let sizes = [MB / 4, MB / 2, MB, 2 * MB, 4 * MB, 8 * MB];
    for (args, ratios) in [
        ("", [0.5, 0.5, 0.5, 0.5, 1.0, 1.0]),
        ("GROUP page:", [0.0, 0.0, 0.0, 0.0, 1.0, 1.0]),
        ("group hot:", [1.0; 6]),
    ] {
        let curve = curve(&mut client, args);
        assert_eq!(curve.iter().map(|it| it.0).collect::<Vec<_>>(), sizes);
        // Eviction by samples lets a few keys last a whole round.
        let is_near = |(point, ratio): (&(i64, f64), f64)| (point.1 - ratio).abs() < 0.1;
        assert!(curve.iter().zip(ratios).all(is_near), "{args}: {curve:?}");
    }

    let page = metered.scrape();
    assert!(page.value("shardine_predicted_hit_ratio{scale=\"4\"}") > 0.99);
    assert!(page.value("shardine_group_predicted_hit_ratio{group=\"page:\",scale=\"0.5\"}") < 0.01);
    assert_eq!(
        page.value("shardine_predicted_memory_bytes{scale=\"0.25\"}"),
        (MB / 4) as f64
    );
    let evicted = info_number(&mut client, "evicted_keys") as f64;
    assert_eq!(page.sum("shardine_evicted_key_idle_seconds_count"), evicted);

    let advice = client.run("CACHE.DOCTOR");
    for sentence in [
        "the memory would raise hits from 50% to",
        "Half the memory would give about as many hits.",
        "100% of misses were for keys that had been evicted.",
        "`page:` holds 100% of the memory and gets 0% of the hits.",
    ] {
        assert!(advice.as_str().unwrap().contains(sentence), "{advice:?}");
    }
}

#[test]
fn without_a_limit_the_sizes_are_multiples_of_the_memory_in_use() {
    let server = Server::start(&[]);
    let mut client = server.client();
    write(&mut client, "page:", 0..3000, 1000, "");
    for_each(&mut client, "GET page:#", 0..3000);
    let used = info_number(&mut client, "used_memory") as i64;
    let curve = curve(&mut client, "");
    assert_eq!(curve[2..], [1, 2, 4, 8].map(|scale| (scale * used, 1.0)));
    assert!(curve[1].1 < 0.1, "{curve:?}");
}

#[test]
fn misses_are_counted_by_their_causes() {
    let server = Server::start(&EVICTING);
    let mut client = server.client();
    write(&mut client, "evicted:", 0..40, 10, "");
    write(&mut client, "flood:", 0..4000, 1000, "");
    write(&mut client, "deleted:", 0..30, 10, "");
    for_each(&mut client, "DEL deleted:#", 0..30);
    write(&mut client, "expired:", 0..20, 10, "PX 1");
    wait_until("they have expired", || {
        info_number(&mut client, "expired_keys") == 20
    });
    let causes = [
        ("evicted", 40),
        ("deleted", 30),
        ("expired", 20),
        ("never_seen", 10),
    ];
    for (cause, count) in causes {
        for_each(&mut client, &format!("GET {cause}:#"), 0..count);
    }
    let counted = causes.map(|(cause, _)| {
        (
            cause,
            info_number(&mut client, &format!("misses_{cause}")) as usize,
        )
    });
    assert_eq!(counted, causes);
    client.run("CONFIG RESETSTAT");
    assert_eq!(info_number(&mut client, "misses_evicted"), 0);
}

#[test]
fn the_commands_work_in_transactions_and_scripts_and_refuse_bad_arguments() {
    let server = Server::start(&[]);
    let mut client = server.client();
    client.call(&["SET", "line\r\nbreak:1", "1"]);
    for command in ["CACHE.CURVE", "CACHE.GROUPS", "CACHE.DOCTOR"] {
        let alone = client.run(command);
        client.run("MULTI");
        client.run(command);
        assert_eq!(client.run("EXEC"), Value::Array(vec![alone.clone()]));
        assert_eq!(
            client.call(&["EVAL", "return redis.call(ARGV[1])", "0", command]),
            alone
        );
    }
    assert!(
        client
            .run("CACHE.DOCTOR")
            .as_str()
            .unwrap()
            .contains("`line\\r\\nbreak:`")
    );
    assert_error(client.run("CACHE.CURVE GROUP"), "ERR syntax");
    assert_error(
        client.run("CACHE.CURVE GROUP user:"),
        "ERR no group 'user:' is declared",
    );
    client.run("CONFIG SET cache-curve no");
    assert_error(client.run("CACHE.CURVE"), "ERR there is no curve");
    client.run("CONFIG SET cache-curve yes");
    assert_eq!(curve(&mut client, ""), []);
}
