//! The rules of `grafana/alerts.yml`, their tests and their runbooks.

use std::collections::BTreeSet;
use std::fs;

use serde_json::json;
use support::{Metered, Page, name_of_series, wait_until};

use crate::monitoring::prometheus::{Prometheus, target};
use crate::monitoring::tool::{command, outcome};
use crate::monitoring::{
    cache_with_groups, cluster_node, grafana_folder, middle_of_a_chain, sentinel_of, used_server,
};

fn read(path: &str) -> String {
    fs::read_to_string(grafana_folder().join(path)).unwrap()
}

/// Each alert's name, and the text from there to the next alert.
fn alerts(rules: &str) -> Vec<(&str, &str)> {
    let parts = rules.split("- alert: ").skip(1);
    let alerts: Vec<_> = parts.map(|part| part.split_once('\n').unwrap()).collect();
    assert!(!alerts.is_empty());
    alerts
}

#[test]
#[ignore = "needs Prometheus and redis_exporter"]
fn the_alerts_are_well_formed_and_pass_their_tests() {
    for args in [
        &["check", "rules", "--lint-fatal", "alerts.yml"][..],
        &["test", "rules", "alerts_test.yml"],
    ] {
        let (passed, text) = outcome(command("promtool").args(args).current_dir(grafana_folder()));
        assert!(passed, "{text}");
    }
}

#[test]
fn each_alert_is_tested_with_a_server_that_raises_it_and_one_that_does_not() {
    let tests = read("alerts_test.yml");
    for (alert, _) in alerts(&read("alerts.yml")) {
        let mut cases = tests.split("- name: ");
        let case = cases.find(|case| case.starts_with(&format!("{alert}\n")));
        let case = case.unwrap_or_else(|| panic!("{alert} has no test"));
        assert!(case.contains(&format!("alertname: {alert}\n")), "{alert}");
        assert!(case.contains("instance: bad"), "{alert}");
        assert!(
            case.contains("instance=\"good\"") && !case.contains("instance: good"),
            "{alert}"
        );
    }
}

#[test]
fn each_alert_links_to_its_own_runbook() {
    let runbooks = read("../docs/runbooks.md");
    let headings = runbooks
        .lines()
        .filter_map(|line| line.strip_prefix("### "));
    let mut headings: BTreeSet<_> = headings.collect();
    for (alert, text) in alerts(&read("alerts.yml")) {
        let link = text.lines().find(|line| line.contains("runbook_url: "));
        let ending = format!("/runbooks.md#{}'", alert.to_lowercase());
        assert!(link.is_some_and(|link| link.ends_with(&ending)), "{alert}");
        assert!(headings.remove(alert), "{alert} has no runbook");
    }
    assert!(headings.is_empty(), "there are no alerts for {headings:?}");
}

/// The alerts' tests make up their series, so they would pass with a name that the page lacks.
#[test]
fn the_alerts_use_names_that_the_standard_page_has() {
    let (cache, _client) = cache_with_groups();
    let pages = [
        used_server().0.scrape(),
        middle_of_a_chain().0.scrape(),
        cluster_node().0.scrape(),
        sentinel_of(&cache.server).0.scrape(),
        cache.scrape(),
    ];
    let samples = pages.iter().flat_map(Page::samples);
    let names: BTreeSet<_> = samples.map(|(series, _)| name_of_series(series)).collect();

    let rules = read("alerts.yml");
    let missing: Vec<_> = rules
        .lines()
        .filter(|line| !line.trim_start().starts_with('#'))
        .flat_map(|line| line.split(|c: char| !c.is_ascii_alphanumeric() && c != '_'))
        .filter(|word| word.starts_with("redis_") || word.starts_with("shardine_"))
        .filter(|name| !names.contains(name))
        .collect();
    assert!(missing.is_empty(), "the page lacks {missing:?}");
}

#[test]
#[ignore = "needs Prometheus and redis_exporter"]
fn the_exporters_usual_alert_sees_a_dead_server_and_a_dead_sentinel() {
    let [living, doomed] = [(); 2].map(|()| Metered::start(&[]));
    let (sentinel, _dir) = sentinel_of(&living.server);
    let prometheus = Prometheus::start(&[
        target(&living, json!({"instance": "living"})),
        target(&doomed, json!({"instance": "doomed"})),
        target(&sentinel, json!({"instance": "sentinel"})),
    ]);
    wait_until("all are known to be up", || {
        prometheus.numbers("shardine:up") == [1.0; 3] && prometheus.numbers("redis_up") == [1.0; 3]
    });

    drop((doomed, sentinel));
    wait_until("two are down", || {
        let down = prometheus.numbers("redis_up{instance!='living'} == 0");
        let alerts = prometheus.numbers("ALERTS{alertname='ShardineDown',instance!='living'}");
        down.len() == 2 && alerts.len() == 2
    });
    wait_until("the other is up", || {
        prometheus.numbers("redis_up{instance='living'}") == [1.0]
    });
}
