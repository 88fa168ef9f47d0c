//! The Prometheus page, and the dashboard that reads it.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};

use crate::support::{PATIENCE, Server, free_port, wait_until};
use crate::{assert_serves, fill};

/// A server with its metrics page turned on.
pub struct Metered {
    pub server: Server,
    port: u16,
}

impl Metered {
    pub fn start(args: &[&str]) -> Self {
        let port = free_port().unwrap();
        let server = Server::start(&[args, &["--metrics-port", &port.to_string()]].concat());
        // Commands are answered only once every port is open.
        assert_serves(&mut server.client());
        Self { server, port }
    }

    fn get(&self, path: &str) -> String {
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let request =
            format!("GET {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n");
        stream.write_all(request.as_bytes()).unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        response
    }

    pub fn scrape(&self) -> Page {
        let response = self.get("/metrics");
        let (head, body) = response.split_once("\r\n\r\n").unwrap();
        assert!(head.starts_with("HTTP/1.1 200"), "{head}");
        Page(body.to_owned())
    }
}

pub struct Page(String);

impl Page {
    /// A metric's figures, one for each set of labels.
    #[track_caller]
    pub fn series(&self, name: &str) -> Vec<f64> {
        let samples = self.0.lines().filter_map(|line| line.rsplit_once(' '));
        let figures: Vec<f64> = samples
            .filter(|(series, _)| series.split('{').next() == Some(name))
            .map(|(_, figure)| figure.parse().unwrap())
            .collect();
        assert!(!figures.is_empty(), "the page has no {name}");
        figures
    }

    /// The figure of a name with its labels.
    #[track_caller]
    pub fn figure(&self, series: &str) -> f64 {
        let figure = self.0.lines().find_map(|line| line.strip_prefix(series));
        figure.unwrap().trim().parse().unwrap()
    }

    #[track_caller]
    pub fn sum(&self, name: &str) -> f64 {
        self.series(name).iter().sum()
    }
}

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
    assert!(metered.get("/other").starts_with("HTTP/1.1 404"));
}

#[test]
fn the_figures_match_a_known_workload() {
    let metered = Metered::start(&["--shards", "5", "--spread", "always"]);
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
    ] {
        assert_eq!(page.sum(name), f64::from(expected), "{name}");
    }
    assert_eq!(page.series("shardine_shard_keys").len(), 5);
}

#[test]
fn every_metric_on_the_dashboard_exists() {
    let dashboard = include_str!("../../grafana/shardine.json");
    let dashboard: serde_json::Value = serde_json::from_str(dashboard).unwrap();
    let panels = dashboard["panels"].as_array().unwrap().iter();
    let queries = panels.filter_map(|panel| panel["targets"].as_array());
    let names: Vec<&str> = queries
        .flatten()
        .map(|query| query["expr"].as_str().unwrap())
        .flat_map(|query| query.split(|c: char| !c.is_ascii_alphanumeric() && c != '_'))
        .filter(|word| word.starts_with("redis_") || word.starts_with("shardine_"))
        .collect();
    assert!(!names.is_empty());

    let page = Metered::start(&[]).scrape();
    for name in names {
        assert!(page.sum(name).is_finite(), "{name}");
    }
}
