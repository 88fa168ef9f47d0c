//! The page's `redis_` figures are those that redis_exporter derives from the same server.

use std::collections::BTreeMap;

use support::{Metered, Page, name_of_series};

use crate::monitoring::tool::{Service, command};
use crate::monitoring::{cluster_node, middle_of_a_chain, used_server};

/// What the exporter says of itself, or makes up for a field that INFO lacks.
const NOT_THE_SERVERS: &[&str] = &[
    "redis_exporter_",
    "redis_target_scrape_",
    "redis_last_key_groups_scrape_",
    "redis_db_keys_cached",
    "redis_config_io_threads",
];

/// How far the exporter's figure may be from ours.
const LEEWAY: &[(&str, f64)] = &[
    // Its own connection, and what that has sent.
    ("redis_connected_clients", 1.0),
    ("redis_mem_clients_normal", 1024.0),
    ("redis_client_recent_max_input_buffer_bytes", 1024.0),
    // INFO's rounding.
    ("redis_mem_fragmentation_ratio", 0.005),
    ("redis_allocator_frag_ratio", 0.005),
    ("redis_start_time_seconds", 1.0),
];

/// Resident memory can rise and fall again within one comparison.
const ATTEMPTS: usize = 5;

fn figures(page: &Page) -> BTreeMap<String, f64> {
    let samples = page
        .samples()
        .filter(|(series, _)| series.starts_with("redis_"));
    samples
        .filter(|(series, _)| {
            !NOT_THE_SERVERS
                .iter()
                .any(|start| series.starts_with(start))
        })
        .map(|(series, figure)| (series.to_owned(), figure))
        .collect()
}

/// The exporter's scrape runs commands, so its figures lie between ours before and after. For those
/// of the workload, before and after are the same.
fn differences(metered: &Metered, exporter: &Service) -> Vec<String> {
    let pages = [
        metered.scrape(),
        Page::from_port(exporter.port),
        metered.scrape(),
    ];
    let [before, theirs, after] = pages.each_ref().map(figures);
    assert_eq!(theirs["redis_up"], 1.0);

    let mut differences = Vec::new();
    for (series, &figure) in &theirs {
        let (Some(first), Some(last)) = (before.get(series), after.get(series)) else {
            differences.push(format!("the page lacks {series}"));
            continue;
        };
        let named = LEEWAY.iter().find(|(name, _)| name == series);
        let leeway = named.map_or(1e-9, |&(_, leeway)| leeway);
        let range = first.min(*last) - leeway..=first.max(*last) + leeway;
        if !range.contains(&figure) {
            differences.push(format!(
                "{series} is {figure}, and ours {first} then {last}"
            ));
        }
    }
    // Only series that wait at zero may be ours alone.
    for (series, &figure) in &before {
        if figure != 0.0 && !theirs.contains_key(series) {
            differences.push(format!("the exporter lacks {series}"));
        }
    }
    let their_kinds = pages[1].kinds();
    for (name, kind) in pages[0].kinds() {
        let is_shown = before
            .keys()
            .any(|series| name_of_series(series).starts_with(name));
        if is_shown && their_kinds.get(name) != Some(&kind) {
            differences.push(format!("the exporter has no {kind} {name}"));
        }
    }
    differences
}

/// Returns the exporter's page.
fn assert_agreement(metered: &Metered) -> Page {
    // The exporter lists empty databases too.
    let reply = metered
        .server
        .client()
        .run("CONFIG SET metrics-detail full");
    assert!(!reply.is_error());
    let mut program = command("prometheus-redis-exporter");
    program.arg(format!("--redis.addr=redis://{}", metered.server.address()));
    let exporter = Service::start(program.arg("--include-system-metrics"), "/metrics");

    let attempts = (0..ATTEMPTS).map(|_| differences(metered, &exporter));
    let failures: Vec<_> = attempts.take_while(|found| !found.is_empty()).collect();
    assert!(failures.len() < ATTEMPTS, "{failures:#?}");
    let log = exporter.log();
    assert!(log.lines().all(|line| line.contains("level=info")), "{log}");
    Page::from_port(exporter.port)
}

#[test]
fn the_standard_page_leaves_out_only_zeros_of_the_exporters_metrics() {
    let (metered, [mut client, _subscriber, _waiter]) = used_server();
    client.run("CONFIG SET metrics-detail full");
    let full = metered.scrape();
    client.run("CONFIG SET metrics-detail standard");
    let standard = figures(&metered.scrape());
    let mut left_out = figures(&full);
    left_out.retain(|series, _| !standard.contains_key(series));
    assert!(!left_out.is_empty());
    for (series, figure) in left_out {
        assert_eq!(figure, 0.0, "{series}");
        let name = name_of_series(&series);
        assert!(
            standard.keys().any(|kept| name_of_series(kept) == name),
            "{name}"
        );
    }
}

#[test]
#[ignore = "needs Prometheus and redis_exporter"]
fn the_metrics_equal_the_exporters_and_it_logs_no_error() {
    let (metered, _clients) = used_server();
    let page = assert_agreement(&metered);
    assert_eq!(page.value("redis_commands_total{cmd=\"rename\"}"), 20.0);
    assert_eq!(page.value("redis_errors_total{err=\"WRONGTYPE\"}"), 1.0);
}

#[test]
#[ignore = "needs Prometheus and redis_exporter"]
fn so_do_those_of_a_link_and_of_a_replica() {
    let (middle, _ends) = middle_of_a_chain();
    let page = assert_agreement(&middle);
    assert_eq!(page.sum("redis_master_link_up"), 1.0);
    assert_eq!(page.series("redis_connected_slave_offset_bytes").len(), 1);
}

#[test]
#[ignore = "needs Prometheus and redis_exporter"]
fn so_do_those_of_a_cluster_node() {
    let (node, _rest) = cluster_node();
    assert_eq!(assert_agreement(&node).sum("redis_cluster_size"), 2.0);
}
