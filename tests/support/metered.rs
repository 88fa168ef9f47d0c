//! A server with its metrics port open, and reading a Prometheus page.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpStream};

use super::{HANG_TIMEOUT, Launch, Server, Value, free_port, poll};

/// Sends bytes to a loopback port, and gives the status and the body of the HTTP response.
pub fn http_exchange(port: u16, request: &[u8]) -> io::Result<(u16, String)> {
    let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    stream.set_read_timeout(Some(HANG_TIMEOUT))?;
    stream.write_all(request)?;
    let mut response = String::new();
    stream.read_to_string(&mut response)?;
    let status = response
        .split(' ')
        .nth(1)
        .and_then(|code| code.parse().ok());
    let body = response
        .split_once("\r\n\r\n")
        .map(|(_, body)| body.to_owned());
    status.zip(body).ok_or(io::ErrorKind::InvalidData.into())
}

/// Asks in HTTP/1.0, so that the body is not chunked.
pub fn http_get(port: u16, target: &str) -> io::Result<(u16, String)> {
    http_exchange(port, format!("GET {target} HTTP/1.0\r\n\r\n").as_bytes())
}

pub struct Metered {
    pub server: Server,
    pub port: u16,
}

impl Metered {
    /// Starts the server and sends it one PING, which counts in its metrics.
    pub fn start(args: &[&str]) -> Self {
        let metered = Self::launch(Launch::shardine().args(args));
        assert_eq!(metered.server.client().run("PING"), Value::simple("PONG"));
        metered
    }

    /// Returns once the port answers, which may be before the data is loaded.
    pub fn launch(launch: Launch) -> Self {
        let port = free_port().unwrap();
        let launch = launch.args(&["--metrics-port", &port.to_string()]);
        let server = launch.start().unwrap();
        poll(|| http_get(port, "/healthz").ok()).expect("the metrics port should answer");
        Self { server, port }
    }

    #[track_caller]
    pub fn get(&self, target: &str) -> (u16, String) {
        http_get(self.port, target).unwrap()
    }

    #[track_caller]
    pub fn scrape(&self) -> Page {
        Page::from_port(self.port)
    }
}

pub struct Page(pub String);

impl Page {
    #[track_caller]
    pub fn from_port(port: u16) -> Self {
        let (status, body) = http_get(port, "/metrics").unwrap();
        assert_eq!(status, 200, "{body}");
        Self(body)
    }

    /// Each series, which is a name with its labels, and its value.
    pub fn samples(&self) -> impl Iterator<Item = (&str, f64)> {
        let lines = self.0.lines().filter(|line| !line.starts_with('#'));
        lines.map(|line| {
            let (series, value) = line.rsplit_once(' ').unwrap();
            (series, value.parse().unwrap())
        })
    }

    /// The type that is declared for each name.
    pub fn kinds(&self) -> BTreeMap<&str, &str> {
        let declared = self
            .0
            .lines()
            .filter_map(|line| line.strip_prefix("# TYPE "));
        declared.filter_map(|line| line.split_once(' ')).collect()
    }

    /// A metric's values, one for each set of labels.
    #[track_caller]
    pub fn series(&self, name: &str) -> Vec<f64> {
        let named = self
            .samples()
            .filter(|(series, _)| name_of_series(series) == name);
        let values: Vec<f64> = named.map(|(_, value)| value).collect();
        assert!(!values.is_empty(), "the page has no {name}");
        values
    }

    /// The value of a name with its labels.
    #[track_caller]
    pub fn value(&self, series: &str) -> f64 {
        match self.samples().find(|(found, _)| *found == series) {
            Some((_, value)) => value,
            None => panic!("the page has no {series}"),
        }
    }

    #[track_caller]
    pub fn sum(&self, name: &str) -> f64 {
        self.series(name).iter().sum()
    }
}

pub fn name_of_series(series: &str) -> &str {
    series.split_once('{').map_or(series, |(name, _)| name)
}
