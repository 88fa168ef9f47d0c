//! Serves `/metrics` and the health checks over HTTP. One thread does it without blocking, so a
//! slow client holds up no other, and it never waits on a shard.

use std::io::ErrorKind::{ConnectionAborted, Interrupted, WouldBlock};
use std::io::{self, Read, Write};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use flate2::Compression;
use flate2::write::GzEncoder;
use httparse::{Header, Request};
use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Token};

use super::clock;
use crate::engine::Engine;
use crate::services::prometheus::render;
use crate::state::{ServerState, StatusFlags};

/// Past this many unfinished exchanges the oldest is dropped, which bounds open files and memory.
const MAX_EXCHANGES: usize = 16;
const MAX_REQUEST: usize = 8192;
/// Shorter bodies, such as those of the health checks, would gain nothing from gzip.
const MIN_GZIP_BYTES: usize = 1024;
/// The limit for a whole exchange. It matches Prometheus's default scrape timeout.
const TIMEOUT: Duration = Duration::from_secs(10);
/// How often deadlines are checked, and a failed accept is retried.
const TICK: Duration = Duration::from_millis(250);
/// There are so few sockets that all are tried whenever one is ready.
const ANY: Token = Token(0);

pub fn start(listeners: Vec<std::net::TcpListener>, engine: &Arc<Engine>) -> io::Result<()> {
    if listeners.is_empty() {
        return Ok(());
    }
    let mut server = Server {
        engine: Arc::clone(engine),
        poll: Poll::new()?,
        listeners: Vec::new(),
        exchanges: Vec::new(),
    };
    for listener in listeners {
        tracing::info!("Metrics are at http://{}/metrics", listener.local_addr()?);
        listener.set_nonblocking(true)?;
        let mut listener = TcpListener::from_std(listener);
        let registry = server.poll.registry();
        registry.register(&mut listener, ANY, Interest::READABLE)?;
        server.listeners.push(listener);
    }
    let shards = &engine.server.stats.shards;
    shards.iter().for_each(|shard| shard.forecast.want());
    let thread = thread::Builder::new().name("metrics".into());
    thread.spawn(move || server.run()).map(drop)
}

struct Server {
    engine: Arc<Engine>,
    poll: Poll,
    listeners: Vec<TcpListener>,
    /// Oldest first.
    exchanges: Vec<Exchange>,
}

impl Server {
    fn run(mut self) {
        let mut events = Events::with_capacity(MAX_EXCHANGES);
        loop {
            let server = &self.engine.server;
            self.exchanges
                .retain_mut(|exchange| exchange.goes_on(server));
            let is_drained = self.accept().is_ok();
            let is_idle = is_drained && self.exchanges.is_empty();
            // An interrupted poll only causes an extra round.
            _ = self.poll.poll(&mut events, (!is_idle).then_some(TICK));
        }
    }

    /// Accepts the waiting connections. After an error some may be left, and no event will announce them.
    fn accept(&mut self) -> io::Result<()> {
        for listener in &self.listeners {
            loop {
                let mut exchange = match listener.accept() {
                    Ok((stream, _)) => Exchange::new(stream),
                    Err(error) if error.kind() == WouldBlock => break,
                    Err(error) if matches!(error.kind(), ConnectionAborted | Interrupted) => {
                        continue;
                    }
                    Err(error) => return Err(error),
                };
                if exchange.goes_on(&self.engine.server) {
                    let registry = self.poll.registry();
                    let both = Interest::READABLE | Interest::WRITABLE;
                    registry.register(&mut exchange.stream, ANY, both)?;
                    self.exchanges.push(exchange);
                }
                if self.exchanges.len() > MAX_EXCHANGES {
                    // Give the oldest exchange a last chance, since its request may just have arrived.
                    self.exchanges.remove(0).goes_on(&self.engine.server);
                }
            }
        }
        Ok(())
    }
}

/// One request and its response, after which the connection is closed.
struct Exchange {
    stream: TcpStream,
    deadline: Instant,
    request: Vec<u8>,
    /// Empty until the request is whole.
    response: Vec<u8>,
    sent: usize,
}

impl Exchange {
    fn new(stream: TcpStream) -> Self {
        Self {
            stream,
            deadline: Instant::now() + TIMEOUT,
            request: Vec::new(),
            response: Vec::new(),
            sent: 0,
        }
    }

    /// Does what can be done without blocking. Returns whether the exchange should be kept.
    fn goes_on(&mut self, server: &ServerState) -> bool {
        let outcome = self.advance(server);
        outcome.is_err_and(|error| error.kind() == WouldBlock) && Instant::now() < self.deadline
    }

    fn advance(&mut self, server: &ServerState) -> io::Result<()> {
        while self.response.is_empty() {
            let mut buffer = [0; MAX_REQUEST];
            let free_bytes = MAX_REQUEST - self.request.len();
            let received = self.stream.read(&mut buffer[..free_bytes])?;
            self.request.extend_from_slice(&buffer[..received]);
            let mut headers = [httparse::EMPTY_HEADER; 64];
            let mut request = Request::new(&mut headers);
            match request.parse(&self.request) {
                Ok(httparse::Status::Complete(_)) => {
                    self.response = respond(Some(&request), server)
                }
                Ok(httparse::Status::Partial) if 0 < received && received < free_bytes => {}
                _ => self.response = respond(None, server),
            }
        }
        while self.sent < self.response.len() {
            self.sent += self.stream.write(&self.response[self.sent..])?;
        }
        Ok(())
    }
}

/// `request` is `None` if it is malformed or too long.
fn respond(request: Option<&Request>, server: &ServerState) -> Vec<u8> {
    let line = request.and_then(|request| request.method.zip(request.path));
    let (status, text) = match line {
        Some(("GET" | "HEAD", target)) => get(target, server),
        Some(_) => ("405 Method Not Allowed", "Only GET is served.\n".into()),
        None => ("400 Bad Request", "This port serves HTTP.\n".into()),
    };
    let should_compress = text.len() >= MIN_GZIP_BYTES
        && request.is_some_and(|request| accepts_gzip(request.headers));
    let (encoding, body) = match should_compress.then(|| gzip(&text)) {
        Some(Ok(compressed)) => ("Content-Encoding: gzip\r\n", compressed),
        _ => ("", text.into_bytes()),
    };
    let head = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n{encoding}\
         Vary: Accept-Encoding\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
        body.len()
    );
    let mut response = head.into_bytes();
    if line.is_none_or(|(method, _)| method != "HEAD") {
        response.extend(body);
    }
    response
}

/// Whether `Accept-Encoding` lists gzip, other than with the weight `q=0`, which refuses it.
fn accepts_gzip(headers: &[Header]) -> bool {
    let is_refusal = |parameter: &str| {
        let weight = parameter.trim().strip_prefix(['q', 'Q']);
        let weight = weight.and_then(|rest| rest.strip_prefix('='));
        weight.is_some_and(|weight| weight.parse() == Ok(0.0))
    };
    headers
        .iter()
        .filter(|header| header.name.eq_ignore_ascii_case("accept-encoding"))
        .filter_map(|header| str::from_utf8(header.value).ok())
        .flat_map(|list| list.split(','))
        .map(|item| item.split_once(';').unwrap_or((item, "")))
        .any(|(coding, parameter)| {
            coding.trim().eq_ignore_ascii_case("gzip") && !is_refusal(parameter)
        })
}

/// Uses the fastest level, because the health checks wait for this thread.
fn gzip(text: &str) -> io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_bytes())?;
    encoder.finish()
}

fn get(target: &str, server: &ServerState) -> (&'static str, String) {
    const OK: &str = "200 OK";
    const UNAVAILABLE: &str = "503 Service Unavailable";
    let status = server.status.get();
    let is_unsynced = || {
        status.contains(StatusFlags::REPLICA) && server.replication.state().history.mark().is_none()
    };
    let role = || match status.contains(StatusFlags::REPLICA) {
        _ if server.config.current().sentinel.is_some() => "sentinel",
        true => "replica",
        false => "primary",
    };
    let is_stuck = || {
        let upstream = &server.replication.state().upstream;
        upstream.as_ref().is_some_and(|upstream| upstream.is_stuck)
    };
    let (status, text) = match target.split_once('?').map_or(target, |(path, _)| path) {
        "/metrics" => return (OK, render(server, clock::now_micros() / 1000)),
        // `/health` is redis_exporter's path.
        "/healthz" | "/health" => (OK, "ok"),
        path @ ("/readyz" | "/primary" | "/replica") => match path {
            _ if status.contains(StatusFlags::LOADING) => (UNAVAILABLE, "loading"),
            _ if status.contains(StatusFlags::STOPPING) => (UNAVAILABLE, "stopping"),
            _ if status.contains(StatusFlags::STALE) || is_unsynced() || is_stuck() => {
                (UNAVAILABLE, "not synced")
            }
            "/readyz" => (OK, "ready"),
            _ if path[1..] == *role() => (OK, role()),
            _ => (UNAVAILABLE, role()),
        },
        _ => (
            "404 Not Found",
            "The paths are /metrics, /healthz, /readyz, /primary and /replica.",
        ),
    };
    (status, format!("{text}\n"))
}
