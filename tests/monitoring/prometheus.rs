//! A real Prometheus for the other tests, and what promtool makes of the page.

use std::fs;

use serde_json::{Value as Json, json};
use support::{Metered, http_get};
use tempfile::{NamedTempFile, TempDir};

use crate::monitoring::tool::{Service, command, outcome};
use crate::monitoring::{grafana_folder, used_server};

pub struct Prometheus {
    pub service: Service,
    _dir: TempDir,
}

/// A server to scrape, as an entry of `static_configs`.
pub fn target(metered: &Metered, labels: Json) -> Json {
    json!({"targets": [format!("127.0.0.1:{}", metered.port)], "labels": labels})
}

impl Prometheus {
    /// Scrapes the targets, in the job `cache` unless their labels name another, and runs `alerts.yml`.
    pub fn start(targets: &[Json]) -> Self {
        let configuration = json!({
            "global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"},
            "rule_files": [grafana_folder().join("alerts.yml")],
            "scrape_configs": [{"job_name": "cache", "static_configs": targets}],
        });
        let dir = tempfile::tempdir().unwrap();
        // JSON is YAML too.
        fs::write(dir.path().join("prometheus.yml"), configuration.to_string()).unwrap();
        let mut program = command("prometheus");
        program.args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
        let service = Service::start(program.current_dir(&dir), "/-/ready");
        Self { service, _dir: dir }
    }

    /// The query's results, except NaN, which an empty histogram gives and a panel does not draw.
    pub fn numbers(&self, query: &str) -> Vec<f64> {
        let data = self.ask("query?query", query);
        let results = data["result"].as_array().unwrap().iter();
        results
            .map(|result| result["value"][1].as_str().unwrap().parse().unwrap())
            .filter(|number: &f64| number.is_finite())
            .collect()
    }

    /// What Grafana's `label_values(selector, label)` gives.
    pub fn label_values(&self, selector: &str, label: &str) -> Vec<String> {
        let data = self.ask(&format!("label/{label}/values?match[]"), selector);
        serde_json::from_value(data).unwrap()
    }

    fn ask(&self, request: &str, argument: &str) -> Json {
        let escaped: String = argument
            .bytes()
            .map(|byte| format!("%{byte:02X}"))
            .collect();
        let target = format!("/api/v1/{request}={escaped}");
        let (status, body) = http_get(self.service.port, &target).unwrap();
        assert_eq!(status, 200, "{argument}: {body}");
        serde_json::from_str::<Json>(&body).unwrap()["data"].take()
    }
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
