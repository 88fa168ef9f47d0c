//! Prometheus reads the page, and runs the dashboards' queries and the alerts.

use std::fs;
use std::process::Command;

use serde_json::Value as Json;
use support::{Page, http_get, poll};
use tempfile::NamedTempFile;

use crate::monitoring::tool::{Service, command};
use crate::monitoring::{
    cluster_node, grafana_folder, middle_of_a_chain, round_of_work, used_server,
};

/// Whether it succeeded, and what it printed.
fn outcome(command: &mut Command) -> (bool, String) {
    let output = command.output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.success(), text)
}

#[test]
#[ignore = "needs Prometheus and redis_exporter"]
fn promtool_complains_only_of_the_exporters_names() {
    let (metered, _clients) = used_server();
    let page = metered.scrape();
    let file = NamedTempFile::new().unwrap();
    let check = |text: &str| {
        fs::write(&file, text).unwrap();
        outcome(
            command("promtool")
                .args(["check", "metrics"])
                .stdin(file.reopen().unwrap()),
        )
    };
    let (_, complaints) = check(&page.0);
    assert!(
        complaints.lines().all(|line| line.starts_with("redis_")),
        "{complaints}"
    );

    let lines = page.0.split_inclusive('\n');
    let ours: String = lines.filter(|line| line.contains("shardine_")).collect();
    assert!(ours.contains(" histogram\n"));
    assert_eq!(check(&ours), (true, String::new()));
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

/// Those tests make up their series, so they would pass with a name that the page lacks.
#[test]
#[ignore = "needs Prometheus and redis_exporter"]
fn each_alert_has_a_test_and_uses_names_that_the_page_has() {
    let read = |name| fs::read_to_string(grafana_folder().join(name)).unwrap();
    let rules = read("alerts.yml");
    let tests = read("alerts_test.yml");
    for (_, alert) in rules
        .lines()
        .filter_map(|line| line.split_once("- alert: "))
    {
        assert!(tests.contains(&format!("alertname: {alert}\n")), "{alert}");
    }
    let page = Page(
        used_server().0.scrape().0
            + &middle_of_a_chain().0.scrape().0
            + &cluster_node().0.scrape().0,
    );
    let words = rules.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    for name in words.filter(|word| word.starts_with("redis_") || word.starts_with("shardine_")) {
        assert!(page.sum(name).is_finite(), "{name}");
    }
}

fn dashboards() -> Vec<Json> {
    let files = fs::read_dir(grafana_folder().join("dashboards")).unwrap();
    let texts = files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap());
    texts
        .map(|text| serde_json::from_str(&text).unwrap())
        .collect()
}

/// The dashboard's queries, with Grafana's variables filled in.
fn queries(dashboard: &Json, instance: &str) -> Vec<String> {
    let selector = dashboard["templating"]["list"][1]["query"]
        .as_str()
        .unwrap();
    let selector = selector
        .strip_prefix("label_values(")
        .and_then(|rest| rest.strip_suffix(", instance)"));
    let mut queries = vec![selector.unwrap().to_owned()];
    let panels = dashboard["panels"].as_array().unwrap().iter();
    for panel in panels.filter(|panel| panel["type"] != "row") {
        let unit = &panel["fieldConfig"]["defaults"]["unit"];
        assert!(
            unit.is_string() && panel["description"].is_string(),
            "{panel}"
        );
        for target in panel["targets"].as_array().unwrap() {
            let query = target["expr"].as_str().unwrap();
            assert!(query.contains("instance=\"$instance\""), "{query}");
            queries.push(
                query
                    .replace("$instance", instance)
                    .replace("$__rate_interval", "1m"),
            );
        }
    }
    queries
}

/// NaN, as from a histogram that is empty, draws nothing.
fn gives_a_number(prometheus: &Service, query: &str) -> bool {
    let escaped: String = query.bytes().map(|byte| format!("%{byte:02X}")).collect();
    let (status, body) =
        http_get(prometheus.port, &format!("/api/v1/query?query={escaped}")).unwrap();
    assert_eq!(status, 200, "{query}: {body}");
    let answer: Json = serde_json::from_str(&body).unwrap();
    let mut results = answer["data"]["result"].as_array().unwrap().iter();
    results.any(|result| {
        result["value"][1]
            .as_str()
            .unwrap()
            .parse()
            .is_ok_and(f64::is_finite)
    })
}

#[test]
#[ignore = "needs Prometheus and redis_exporter"]
fn every_query_of_the_dashboards_gives_data_from_a_loaded_server() {
    let (metered, [mut client, _subscriber, _waiter]) = used_server();
    let instance = format!("127.0.0.1:{}", metered.port);
    let dir = tempfile::tempdir().unwrap();
    let (middle, [first, _last]) = middle_of_a_chain();
    let replica = format!("127.0.0.1:{}", middle.port);
    let (node, _rest) = cluster_node();
    let member = format!("127.0.0.1:{}", node.port);
    let configuration = format!(
        "scrape_configs:\n\
         - {{job_name: shardine, scrape_interval: 500ms, static_configs: [targets: ['{instance}', '{replica}', '{member}']]}}\n"
    );
    fs::write(dir.path().join("prometheus.yml"), configuration).unwrap();
    let mut program = command("prometheus");
    program.args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
    let prometheus = Service::start(program.current_dir(&dir), "/-/ready");

    let dashboards = dashboards();
    assert_eq!(dashboards.len(), 4);
    let all = dashboards
        .iter()
        .flat_map(|dashboard| match dashboard["uid"].as_str() {
            Some("shardine-replication") => queries(dashboard, &replica),
            _ => queries(dashboard, &instance),
        });
    let all = all.map(|query| match query.contains("_cluster_") {
        true => query.replace(&replica, &member),
        false => query,
    });
    let (mut left, mut round): (Vec<_>, _) = (all.collect(), 0);
    poll(|| {
        round += 1;
        round_of_work(&mut client, round);
        first.client().run("INCR round");
        while left
            .pop_if(|query| gives_a_number(&prometheus, query))
            .is_some()
        {}
        left.is_empty().then_some(())
    });
    left.retain(|query| !gives_a_number(&prometheus, query));
    assert!(
        left.is_empty(),
        "no data from {left:#?}\n{}",
        prometheus.log()
    );
}
