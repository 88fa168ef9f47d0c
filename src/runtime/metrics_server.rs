//! Serves `/metrics` over HTTP, on threads of its own. A scrape never waits on a shard.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use super::clock;
use crate::engine::Engine;
use crate::metrics::{Overview, render};

/// Each listener has this many threads, so that a few slow clients do not hold up a scrape.
const THREADS: usize = 4;
const MAX_REQUEST: usize = 8192;
const TIMEOUT: Duration = Duration::from_secs(2);

pub fn start(listeners: Vec<TcpListener>, engine: &Arc<Engine>) -> io::Result<()> {
    for listener in listeners {
        tracing::info!("Metrics are at http://{}/metrics", listener.local_addr()?);
        let shards = &engine.admin.stats.shards;
        shards.iter().for_each(|shard| shard.forecast.want());
        for _ in 0..THREADS {
            let (listener, engine) = (listener.try_clone()?, Arc::clone(engine));
            thread::Builder::new()
                .name("metrics".into())
                .spawn(move || {
                    for stream in listener.incoming() {
                        match stream {
                            // A client that is slow or gone loses only its own page.
                            Ok(stream) => _ = respond(stream, &engine),
                            Err(_) => thread::sleep(TIMEOUT / 20),
                        }
                    }
                })?;
        }
    }
    Ok(())
}

fn respond(mut stream: TcpStream, engine: &Engine) -> io::Result<()> {
    let request = read_request(&mut stream)?;
    let (status, body) = match request
        .as_ref()
        .map(|(method, path)| (method.as_str(), path.as_str()))
    {
        Some(("GET" | "HEAD", "/metrics")) => ("200 OK", page(engine)),
        Some(("GET" | "HEAD", _)) => ("404 Not Found", "The metrics are at /metrics.\n".to_owned()),
        Some(_) => ("405 Method Not Allowed", "Only GET is served.\n".to_owned()),
        None => ("400 Bad Request", "This port serves HTTP.\n".to_owned()),
    };
    let mut response = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n\
         Content-Length: {}\r\nConnection: close\r\n\r\n",
        body.len()
    );
    if request.is_none_or(|(method, _)| method != "HEAD") {
        response.push_str(&body);
    }
    stream.set_write_timeout(Some(TIMEOUT))?;
    stream.write_all(response.as_bytes())
}

/// The method and the path without its query, or `None` for a malformed or oversized request.
fn read_request(stream: &mut TcpStream) -> io::Result<Option<(String, String)>> {
    let deadline = Instant::now() + TIMEOUT;
    let (mut buffer, mut len) = ([0; MAX_REQUEST], 0);
    loop {
        // A timeout of zero is an error, which ends the request as it should.
        stream.set_read_timeout(Some(deadline.saturating_duration_since(Instant::now())))?;
        let received = stream.read(&mut buffer[len..])?;
        len += received;
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut request = httparse::Request::new(&mut headers);
        match request.parse(&buffer[..len]) {
            Ok(httparse::Status::Complete(_)) => {
                let path = request.path.and_then(|target| target.split('?').next());
                return Ok(request
                    .method
                    .map(str::to_owned)
                    .zip(path.map(str::to_owned)));
            }
            Ok(httparse::Status::Partial) if received > 0 => {}
            _ => return Ok(None),
        }
    }
}

fn page(engine: &Engine) -> String {
    let admin = &engine.admin;
    let (config, storage) = (admin.config.current(), &admin.storage);
    let persistence = *storage.status();
    let now = clock::now_micros() / 1000;
    let overview = Overview {
        now,
        uptime_seconds: now.saturating_sub(admin.identity.started_at) / 1000,
        connected_clients: admin.clients.count(),
        max_clients: config.maxclients,
        persistence,
        obstacles: storage.obstacles(),
        unsaved_changes: storage.unsaved_changes(&admin.stats),
        aof_bytes: config.persistence.appendonly.then(|| storage.aof_bytes()),
    };
    render(&admin.stats, &overview)
}
