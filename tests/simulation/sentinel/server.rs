//! As much of a server as a Sentinel can see.

use std::fmt::Write;

use shardine::config::sentinel::HostPort;

pub const PORT: u16 = 6379;

pub fn address_of(node: usize) -> HostPort {
    HostPort {
        host: format!("10.0.0.{node}"),
        port: PORT,
    }
}

pub fn node_at(host: &str) -> usize {
    host.rsplit('.').next().unwrap().parse().unwrap()
}

#[derive(Clone, Default)]
pub struct Server {
    pub is_up: bool,
    pub starts: u32,
    pub upstream: Option<usize>,
    pub is_linked: bool,
    /// When it was last linked to this upstream.
    pub linked_at: Option<u64>,
    pub offset: u64,
    pub lag: u64,
    pub priority: u32,
}

impl Server {
    pub fn follow(&mut self, upstream: Option<usize>) {
        if self.upstream != upstream {
            self.upstream = upstream;
            self.is_linked = false;
            self.linked_at = None;
        }
    }
}

pub fn info(servers: &[Server], node: usize, now: u64) -> String {
    let server = &servers[node];
    let mut text = format!("# Server\r\nrun_id:{node:020}{:020}\r\n", server.starts);
    let mut line = |line: std::fmt::Arguments| write!(text, "{line}\r\n").unwrap();
    match server.upstream.map(address_of) {
        None => line(format_args!("role:master")),
        Some(HostPort { host, port }) => {
            line(format_args!(
                "role:slave\r\nmaster_host:{host}\r\nmaster_port:{port}"
            ));
            line(format_args!("slave_priority:{}", server.priority));
            line(format_args!("slave_repl_offset:{}", server.offset));
            let status = if server.is_linked { "up" } else { "down" };
            line(format_args!("master_link_status:{status}"));
            if !server.is_linked {
                let seconds = server.linked_at.map_or(-1, |at| (now - at) as i64 / 1000);
                line(format_args!("master_link_down_since_seconds:{seconds}"));
            }
        }
    }
    for (index, replica) in servers.iter().enumerate() {
        if replica.is_linked && replica.upstream == Some(node) {
            let HostPort { host, port } = address_of(index);
            line(format_args!(
                "slave{index}:ip={host},port={port},state=online"
            ));
        }
    }
    text
}
