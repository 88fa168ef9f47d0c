//! The metrics port. `tests/monitoring` has the tests that need Prometheus's tools.

use std::collections::HashSet;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};

use flate2::read::GzDecoder;
use rustix::fs::{CWD, Mode, mkfifoat};
use rustix::process::Signal;
use shardine::services::prometheus::SECTIONS;
use support::{
    Client, HANG_TIMEOUT, Launch, Metered, Page, Server, Value, http_exchange, http_get,
    name_of_series, wait_until,
};

use crate::server::{assert_serves, fill, words};

#[test]
fn there_is_no_page_unless_its_port_is_set() {
    let server = Server::start(&[]);
    assert_serves(&mut server.client());
    assert_eq!(server.listening_on(), [server.address()]);
}

#[test]
fn the_page_is_on_loopback_by_default() {
    let metered = Metered::start(&[]);
    let addresses = metered.server.listening_on();
    assert!(addresses.contains(&(Ipv4Addr::LOCALHOST, metered.port).into()));
    assert!(addresses.iter().all(|address| address.ip().is_loopback()));
}

#[test]
fn the_metrics_match_a_known_workload() {
    let options = "--shards 5 --spread always --metrics-detail full";
    let metered = Metered::start(&options.split(' ').collect::<Vec<_>>());
    let mut client = metered.server.client();
    fill(&mut client, "plain", 0..30, "");
    fill(&mut client, "timed", 0..10, "EX 1000");
    client.run("MGET plain:0 plain:1 timed:0 missing absent");

    // `Metered::start` made a connection too, and sent PING.
    wait_until("the first connection is gone", || {
        metered.scrape().sum("redis_connected_clients") == 1.0
    });
    let page = metered.scrape();
    for (name, expected) in [
        ("redis_up", 1),
        ("redis_connections_received_total", 2),
        ("redis_commands_processed_total", 42),
        ("redis_keyspace_hits_total", 3),
        ("redis_keyspace_misses_total", 2),
        ("redis_db_keys", 40),
        ("redis_db_keys_expiring", 10),
        ("shardine_shard_keys", 40),
        ("shardine_shard_reads_total", 5),
        ("shardine_worker_commands_total", 42),
        ("redis_commands_total", 42),
        ("shardine_command_duration_seconds_count", 42),
    ] {
        assert_eq!(page.sum(name), f64::from(expected), "{name}");
    }
    assert_eq!(page.series("shardine_shard_keys").len(), 5);
    assert!((900.0..=1000.0).contains(&page.sum("redis_db_avg_ttl_seconds")));
    assert!(page.sum("shardine_worker_busy_seconds_total") > 0.0);
}

#[test]
fn our_own_names_are_there_before_any_command() {
    let page = Metered::launch(Launch::shardine()).scrape();
    let families = SECTIONS.iter().flat_map(|(_, families)| *families);
    // These need a replica, a declared group, a command, a cluster, and some lookups.
    let families = families.filter(|family| {
        let has_label = |label| family.labels().contains(label);
        !["slave_ip", "group", "user"].iter().any(has_label)
            && !family.name.contains("_cluster_")
            && family.name != "shardine_predicted_hit_ratio"
    });
    for family in families.filter(|family| family.name.starts_with("shardine_")) {
        let mut names = page.samples().map(|(series, _)| name_of_series(series));
        let count = format!("{}_count", family.name);
        assert!(
            names.any(|name| name == family.name || name == count),
            "{}",
            family.name
        );
    }
    assert_eq!(page.sum("shardine_worker_commands_total"), 0.0);
}

#[test]
fn histograms_count_what_was_sent_and_errors_go_by_their_codes() {
    let metered = Metered::start(&["--latency-tracking-info-percentiles", "50 50"]);
    let mut client = metered.server.client();
    for line in ["SET a 1", "LPOP a", "GET", "secret-command secret-key"] {
        client.run(line);
    }
    wait_until("each request has been timed", || {
        metered
            .scrape()
            .sum("shardine_request_duration_seconds_count")
            >= 3.0
    });
    let page = metered.scrape();
    for (series, expected) in [
        (r#"redis_errors_total{err="WRONGTYPE"}"#, 1),
        (r#"redis_errors_total{err="ERR"}"#, 2),
        (r#"redis_errors_total{err="OOM"}"#, 0),
        (r#"redis_commands_failed_calls_total{cmd="lpop"}"#, 1),
        (r#"redis_commands_rejected_calls_total{cmd="get"}"#, 1),
        (
            r#"shardine_command_duration_seconds_bucket{cmd="set",le="+Inf"}"#,
            1,
        ),
    ] {
        assert_eq!(page.value(series), f64::from(expected), "{series}");
    }
    assert!(!page.0.contains("secret"));
    let distinct: HashSet<_> = page.samples().map(|(series, _)| series).collect();
    assert_eq!(distinct.len(), page.samples().count());
}

#[test]
fn full_detail_adds_series_at_once_and_changes_no_total() {
    let metered = Metered::start(&["--shards", "3", "--spread", "always"]);
    let mut clients = [(); 3].map(|()| metered.server.client());
    for client in &mut clients {
        client.pipeline(&["SELECT 3", "SET a 1", "LPOP a"].map(words));
    }
    let set_detail = |detail| {
        let reply = metered
            .server
            .client()
            .call(&["CONFIG", "SET", "metrics-detail", detail]);
        assert_eq!(reply, Value::simple("OK"));
        metered.scrape()
    };
    let has = |page: &Page, wanted| page.samples().any(|(series, _)| series == wanted);
    let standard = metered.scrape();
    let full = set_detail("full");
    let standard_again = set_detail("standard");

    for series in [
        r#"shardine_command_duration_seconds_count{cmd="lpop"}"#,
        r#"shardine_request_duration_seconds_count{worker="0"}"#,
        r#"shardine_turn_steps_count{worker="0"}"#,
        r#"redis_db_keys{db="db1"}"#,
        r#"redis_errors_total{err="NOPERM"}"#,
    ] {
        let shown = [&standard, &full, &standard_again].map(|page| has(page, series));
        assert_eq!(shown, [false, true, false], "{series}");
    }
    for (series, expected) in [
        (r#"shardine_command_duration_seconds_count{cmd="set"}"#, 3.0),
        (r#"redis_latency_percentiles_usec_count{cmd="lpop"}"#, 3.0),
        (r#"redis_db_keys{db="db0"}"#, 0.0),
        (r#"redis_db_keys{db="db3"}"#, 1.0),
        (r#"redis_errors_total{err="WRONGTYPE"}"#, 3.0),
    ] {
        assert_eq!(
            [standard.value(series), full.value(series)],
            [expected; 2],
            "{series}"
        );
    }
    // The workers' own counts lie between the totals from before and after.
    let total = |page: &Page| page.value(r#"shardine_turn_steps_count{worker="all"}"#);
    let range = total(&standard)..=total(&standard_again);
    assert!(range.contains(&full.sum("shardine_turn_steps_count")));
    assert!(!has(&full, r#"shardine_turn_steps_count{worker="all"}"#));
}

/// Gives the head of the response, and its body as it was sent.
fn get_with_header(metered: &Metered, path: &str, header: &str) -> (String, Vec<u8>) {
    let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, metered.port)).unwrap();
    stream.set_read_timeout(Some(HANG_TIMEOUT)).unwrap();
    let request = format!("GET {path} HTTP/1.1\r\n{header}\r\n\r\n");
    stream.write_all(request.as_bytes()).unwrap();
    let mut response = Vec::new();
    stream.read_to_end(&mut response).unwrap();
    let head_length = memchr::memmem::find(&response, b"\r\n\r\n").unwrap() + 4;
    let body = response.split_off(head_length);
    let head = String::from_utf8(response).unwrap();
    assert!(
        head.contains(&format!("Content-Length: {}\r\n", body.len())),
        "{head}"
    );
    (head, body)
}

#[test]
fn the_page_is_gzipped_for_a_client_that_accepts_it() {
    let metered = Metered::start(&[]);
    for header in [
        "Accept-Encoding: gzip",
        "accept-encoding: br;q=0, GZIP ; q=0.5",
        "Accept-Encoding: br\r\nAccept-Encoding: gzip",
    ] {
        let (head, body) = get_with_header(&metered, "/metrics", header);
        assert!(head.contains("\r\nContent-Encoding: gzip\r\n"), "{header}");
        let mut page = String::new();
        GzDecoder::new(&body[..]).read_to_string(&mut page).unwrap();
        assert!(body.len() < page.len() / 2);
        assert_eq!(Page(page).value("redis_up"), 1.0);
    }
}

#[test]
fn other_clients_and_the_health_checks_get_plain_text() {
    let metered = Metered::start(&[]);
    for (path, header, start) in [
        ("/metrics", "Accept: gzip", "# HELP"),
        ("/metrics", "Accept-Encoding: identity, br", "# HELP"),
        ("/metrics", "Accept-Encoding: gzip;q=0", "# HELP"),
        ("/metrics", "Accept-Encoding: br, gzip; Q=0.000", "# HELP"),
        ("/healthz", "Accept-Encoding: gzip", "ok\n"),
    ] {
        let (head, body) = get_with_header(&metered, path, header);
        assert!(!head.contains("Content-Encoding"), "{header}");
        assert!(body.starts_with(start.as_bytes()), "{header}");
    }
}

#[test]
fn subscriptions_are_counted_as_they_come_and_go() {
    let metered = Metered::start(&[]);
    let counts = || {
        let page = metered.scrape();
        ["redis_pubsub_channels", "redis_pubsub_patterns"].map(|name| page.sum(name))
    };
    let mut client = metered.server.client();
    client.pipeline(&["SUBSCRIBE a", "SUBSCRIBE b", "PSUBSCRIBE c*"].map(words));
    assert_eq!(counts(), [2.0, 1.0]);
    drop(client);
    wait_until("the subscriptions are gone", || counts() == [0.0, 0.0]);
}

#[test]
fn each_kind_of_request_gets_its_status() {
    let metered = Metered::start(&[]);
    let endless = format!("GET /{}", "x".repeat(8192 - 5));
    for (request, status, body) in [
        ("GET /healthz HTTP/1.1\r\n\r\n", 200, "ok\n"),
        ("GET /readyz?verbose HTTP/1.1\r\n\r\n", 200, "ready\n"),
        ("HEAD /metrics HTTP/1.1\r\n\r\n", 200, ""),
        ("HEAD /other HTTP/1.1\r\n\r\n", 404, ""),
        (
            "POST /metrics HTTP/1.1\r\n\r\n",
            405,
            "Only GET is served.\n",
        ),
        ("*1\r\n$4\r\nPING\r\n", 400, "This port serves HTTP.\n"),
        (&endless, 400, "This port serves HTTP.\n"),
    ] {
        let response = http_exchange(metered.port, request.as_bytes()).unwrap();
        assert_eq!(response, (status, body.to_owned()), "{request:.40}");
    }
}

#[test]
fn slow_scrapers_hold_up_nobody() {
    let metered = Metered::start(&[]);
    let begin = |_| {
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, metered.port)).unwrap();
        stream.write_all(b"GET /metr").unwrap();
        stream
    };
    let mut slow: Vec<_> = (0..50).map(begin).collect();
    assert_eq!(metered.get("/healthz").0, 200);
    assert_eq!(metered.scrape().sum("redis_up"), 1.0);

    // The last is still served, so those answers did not wait for it to time out.
    let mut last = slow.pop().unwrap();
    let mut response = String::new();
    last.write_all(b"ics HTTP/1.1\r\n\r\n").unwrap();
    last.read_to_string(&mut response).unwrap();
    assert!(response.contains("\nredis_up 1\n"), "{response}");
}

/// The server must allow DEBUG.
fn hold_the_shards(metered: &Metered) -> Client {
    let turns = || metered.scrape().sum("shardine_worker_turns_total");
    let before = turns();
    let mut client = metered.server.client();
    client.send(&words("DEBUG SLEEP 1000"));
    wait_until("the command has been posted", || turns() > before);
    client
}

#[test]
fn a_scrape_is_answered_while_the_shards_are_held() {
    let metered = Metered::start(&["--enable-debug-command", "yes"]);
    let _sleeper = hold_the_shards(&metered);
    assert_eq!(metered.scrape().sum("redis_db_keys"), 0.0);
    assert_eq!(metered.get("/healthz").0, 200);
}

#[test]
fn a_server_that_is_loading_is_healthy_and_not_ready() {
    // Opening a pipe that has no writer keeps the load from ending.
    let dir = tempfile::tempdir().unwrap();
    mkfifoat(CWD, dir.path().join("dump.rdb"), Mode::RWXU).unwrap();
    let metered = Metered::launch(Launch::shardine().dir(dir.path()));
    assert_eq!(metered.get("/readyz"), (503, "loading\n".to_owned()));
    assert_eq!(metered.get("/healthz").0, 200);
    assert_eq!(metered.scrape().sum("redis_loading_dump_file"), 1.0);
}

#[test]
fn a_server_that_is_stopping_is_not_ready() {
    let metered = Metered::start(&["--enable-debug-command", "yes", "--save", "3600 1"]);
    assert_eq!(metered.get("/readyz").0, 200);
    // The last save needs the shards for its cut.
    let _sleeper = hold_the_shards(&metered);
    metered.server.signal(Signal::TERM);
    wait_until("readiness fails", || {
        http_get(metered.port, "/readyz").unwrap() == (503, "stopping\n".to_owned())
    });
}

#[test]
fn a_replica_is_ready_once_it_has_synced() {
    let primary =
        support::Server::start(&["--repl-diskless-sync-delay", "0", "--requirepass", "secret"]);
    let metered = Metered::start(&["--replicaof", "127.0.0.1", &primary.port().to_string()]);
    assert_eq!(metered.get("/readyz"), (503, "not synced\n".to_owned()));
    metered.server.client().run("CONFIG SET masterauth secret");
    wait_until("it is ready", || metered.get("/readyz").0 == 200);
    let statuses = || ["/primary", "/replica"].map(|path| metered.get(path).0);
    assert_eq!(statuses(), [503, 200]);
    metered.server.client().run("REPLICAOF NO ONE");
    assert_eq!(statuses(), [200, 503]);
}
