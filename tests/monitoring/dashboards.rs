//! A real Prometheus fills in the dashboards' variables and answers their queries.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value as Json, json};
use support::{poll, wait_until};

use crate::monitoring::prometheus::{Prometheus, target};
use crate::monitoring::{
    cache_with_groups, cluster_node, grafana_folder, middle_of_a_chain, round_of_caching,
    round_of_work, sentinel_of, used_server,
};

/// Values that a user picks for variables. The other variables keep their defaults.
type Choices = &'static [(&'static str, &'static str)];

/// The ways in which each dashboard is opened. Only the job `plain` has no `cluster` label.
const VIEWS: &[(&str, Choices)] = &[
    ("overview.json", &[("instance", "used")]),
    ("shards.json", &[("instance", "used")]),
    ("cache.json", &[("instance", "used")]),
    ("replication.json", &[("instance", "middle")]),
    ("sizing.json", &[("instance", "grouped")]),
    ("fleet.json", &[]),
    ("fleet.json", &[("job", "cache"), ("cluster", "east")]),
    ("fleet.json", &[("job", "plain")]),
    ("sentinel.json", &[]),
    ("sentinel.json", &[("cluster", "west"), ("primary", "main")]),
    ("sentinel.json", &[("sentinel", "plain-sentinel")]),
];

fn read_dashboard(file: &str) -> Json {
    let path = grafana_folder().join("dashboards").join(file);
    serde_json::from_str(&fs::read_to_string(path).unwrap()).unwrap()
}

fn text(json: &Json) -> &str {
    json.as_str().unwrap()
}

fn panels(dashboard: &Json) -> impl Iterator<Item = &Json> {
    let all = dashboard["panels"].as_array().unwrap().iter();
    all.filter(|panel| panel["type"] != "row")
}

fn queries(panel: &Json) -> impl Iterator<Item = &str> {
    let targets = panel["targets"].as_array().unwrap().iter();
    targets.map(|target| text(&target["expr"]))
}

/// The values that Grafana would put in a dashboard's queries.
struct Variables(Vec<(String, String)>);

impl Variables {
    /// Goes through the variables in order, since the options of each may depend on those before it.
    fn new(prometheus: &Prometheus, dashboard: &Json, choices: Choices) -> Self {
        let mut variables = Self(vec![("$__rate_interval".into(), "1m".into())]);
        let list = dashboard["templating"]["list"].as_array().unwrap().iter();
        for variable in list.filter(|variable| variable["type"] != "datasource") {
            let name = text(&variable["name"]);
            let options = variables.options(prometheus, variable);
            let chosen = choices.iter().find(|&&(chosen, _)| chosen == name);
            let value = match chosen
                .map_or_else(|| text(&variable["current"]["value"]), |choice| choice.1)
            {
                "$__all" => match variable["allValue"].as_str() {
                    Some(pattern) => pattern.to_owned(),
                    None => options.join("|"),
                },
                value => {
                    assert!(
                        options.iter().any(|option| option == value),
                        "{name} has {options:?}"
                    );
                    value.to_owned()
                }
            };
            variables.0.push((format!("${name}"), value));
        }
        variables
    }

    fn options(&self, prometheus: &Prometheus, variable: &Json) -> Vec<String> {
        let query = self.fill(text(&variable["query"]));
        if variable["type"] == "custom" {
            return query.split(',').map(str::to_owned).collect();
        }
        let arguments = query.strip_prefix("label_values(").unwrap();
        let (selector, label) = arguments.trim_end_matches(')').rsplit_once(", ").unwrap();
        prometheus.label_values(selector, label)
    }

    fn fill(&self, query: &str) -> String {
        let pairs = self.0.iter();
        pairs.fold(query.to_owned(), |query, (name, value)| {
            query.replace(name, value)
        })
    }
}

#[test]
fn each_panel_is_described_and_keeps_to_the_chosen_servers() {
    let files = fs::read_dir(grafana_folder().join("dashboards")).unwrap();
    for file in files.map(|file| file.unwrap().file_name().into_string().unwrap()) {
        assert!(VIEWS.iter().any(|&(viewed, _)| viewed == file), "{file}");
        let filter = match file.as_str() {
            "fleet.json" => r#"job=~"$job",cluster=~"$cluster""#,
            "sentinel.json" => r#"cluster=~"$cluster",instance=~"$sentinel""#,
            _ => r#"instance="$instance""#,
        };
        for panel in panels(&read_dashboard(&file)) {
            let unit = &panel["fieldConfig"]["defaults"]["unit"];
            assert!(
                unit.is_string() && panel["description"].is_string(),
                "{panel}"
            );
            for query in queries(panel) {
                let names =
                    ["redis_", "shardine_", "up{"].map(|start| query.matches(start).count());
                // A name such as `redis_master_link_up` matches twice.
                let selectors = names.iter().sum::<usize>() - query.matches("_up{").count();
                assert_eq!(query.matches(filter).count(), selectors, "{query}");
            }
        }
    }
}

/// The queries of all views, with their variables filled in.
fn filled_queries(prometheus: &Prometheus) -> Vec<String> {
    let mut filled = BTreeSet::new();
    for &(file, choices) in VIEWS {
        let dashboard = read_dashboard(file);
        let variables = Variables::new(prometheus, &dashboard, choices);
        for query in panels(&dashboard).flat_map(queries) {
            // The replica is not in a cluster, so that row of its dashboard needs another server.
            filled.insert(match query.contains("_cluster_") {
                true => variables.fill(&query.replace("$instance", "node")),
                false => variables.fill(query),
            });
        }
    }
    Vec::from_iter(filled)
}

fn assert_fleet_counts(prometheus: &Prometheus, choices: Choices, servers: f64) {
    let dashboard = read_dashboard("fleet.json");
    let variables = Variables::new(prometheus, &dashboard, choices);
    let panel = panels(&dashboard).find(|panel| panel["title"] == "Servers");
    let query = variables.fill(queries(panel.unwrap()).next().unwrap());
    wait_until(&format!("{query} is {servers}"), || {
        prometheus.numbers(&query) == [servers]
    });
}

#[test]
#[ignore = "needs Prometheus and redis_exporter"]
fn every_query_of_the_dashboards_gives_data_from_a_loaded_fleet() {
    let (used, [mut client, _subscriber, _waiter]) = used_server();
    let (grouped, mut app) = cache_with_groups();
    let (middle, [first, _last]) = middle_of_a_chain();
    let (node, _rest) = cluster_node();
    let (sentinel, _dir) = sentinel_of(&grouped.server);
    let targets = [
        target(&used, json!({"instance": "used", "cluster": "east"})),
        target(&grouped, json!({"instance": "grouped", "cluster": "east"})),
        target(&middle, json!({"instance": "middle", "cluster": "west"})),
        target(&node, json!({"instance": "node", "cluster": "west"})),
        target(
            &sentinel,
            json!({"instance": "sentinel", "cluster": "west"}),
        ),
        target(
            &grouped,
            json!({"instance": "plain-server", "job": "plain"}),
        ),
        target(
            &sentinel,
            json!({"instance": "plain-sentinel", "job": "plain"}),
        ),
    ];
    let prometheus = Prometheus::start(&targets);
    wait_until("every target has been scraped", || {
        prometheus
            .numbers("last_over_time(redis_uptime_in_seconds[1m])")
            .len()
            == targets.len()
    });
    assert_fleet_counts(&prometheus, &[], 5.0);
    assert_fleet_counts(&prometheus, &[("cluster", "west")], 2.0);
    assert_fleet_counts(&prometheus, &[("job", "plain")], 1.0);

    let gives_data = |query: &str| !prometheus.numbers(query).is_empty();
    let (mut left, mut round) = (filled_queries(&prometheus), 0);
    poll(|| {
        round += 1;
        round_of_work(&mut client, round);
        round_of_caching(&mut app, round);
        first.client().run("INCR round");
        while left.pop_if(|query| gives_data(query)).is_some() {}
        left.is_empty().then_some(())
    });
    left.retain(|query| !gives_data(query));
    assert!(
        left.is_empty(),
        "no data from {left:#?}\n{}",
        prometheus.service.log()
    );
}
