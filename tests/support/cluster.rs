//! Nodes of a cluster on free loopback ports, shardine's or a peer's, and what they say of each other.

use std::path::PathBuf;

use tempfile::TempDir;

use super::{Client, Launch, Server, Value, free_port, shardine_binary, wait_until};

const QUICK: &str =
    "--cluster-enabled yes --cluster-node-timeout 1000 --repl-diskless-sync-delay 0";

pub struct ClusterNode {
    pub server: Server,
    pub client: Client,
    pub id: String,
    pub bus_port: u16,
    binary: PathBuf,
    args: Vec<String>,
    pub dir: TempDir,
}

/// A node that is not running, with its files.
pub struct StoppedNode {
    pub binary: PathBuf,
    args: Vec<String>,
    pub dir: TempDir,
}

impl StoppedNode {
    pub fn launch(&self, bus_port: u16) -> Launch {
        let args = QUICK.split(' ').chain(self.args.iter().map(String::as_str));
        Launch::new(&self.binary)
            .dir(self.dir.path())
            .args(&["--cluster-port", &bus_port.to_string()])
            .args(&args.collect::<Vec<_>>())
    }

    /// Starts the node on new ports, because another test may have taken the old ones.
    pub fn start(self) -> ClusterNode {
        let attempt = || {
            let bus_port = free_port()?;
            let server = self.launch(bus_port).start()?;
            let mut client = Client::connect(server.address())?;
            client.call_once_loaded(&["DBSIZE"])?;
            Ok::<_, std::io::Error>((server, client, bus_port))
        };
        let (server, mut client, bus_port) = attempt().or_else(|_| attempt()).unwrap();
        ClusterNode {
            id: client.run("CLUSTER MYID").as_str().unwrap().into(),
            server,
            client,
            bus_port,
            binary: self.binary,
            args: self.args,
            dir: self.dir,
        }
    }
}

impl ClusterNode {
    pub fn start(args: &[&str]) -> Self {
        Self::of(shardine_binary(), args)
    }

    pub fn of(binary: PathBuf, args: &[&str]) -> Self {
        let args = args.iter().map(|arg| arg.to_string()).collect();
        let dir = TempDir::new().unwrap();
        StoppedNode { binary, args, dir }.start()
    }

    pub fn kill(self) -> StoppedNode {
        let Self {
            binary, args, dir, ..
        } = self;
        StoppedNode { binary, args, dir }
    }

    pub fn run(&mut self, line: &str) -> Value {
        self.client.run(line)
    }

    #[track_caller]
    pub fn ok(&mut self, line: &str) {
        assert_eq!(self.run(line), Value::ok(), "{line}");
    }

    pub fn meet_line(&self) -> String {
        format!(
            "CLUSTER MEET 127.0.0.1 {} {}",
            self.server.port(),
            self.bus_port
        )
    }

    /// The line of CLUSTER NODES that describes the node `id`, or an empty string.
    pub fn line_of(&mut self, id: &str) -> String {
        let nodes = self.run("CLUSTER NODES");
        let line = nodes
            .as_str()
            .unwrap()
            .lines()
            .find(|line| line.starts_with(id));
        line.unwrap_or_default().into()
    }

    #[track_caller]
    pub fn until_line_has(&mut self, id: &str, part: &str) {
        wait_until(&format!("the line of {id} has `{part}`"), || {
            self.line_of(id).contains(part)
        });
    }

    #[track_caller]
    pub fn until_field(&mut self, command: &str, name: &str, value: &str) {
        wait_until(&format!("{name} is {value}"), || {
            self.run(command).info_field(name) == Some(value)
        });
    }

    #[track_caller]
    pub fn until_state(&mut self, state: &str) {
        self.until_field("CLUSTER INFO", "cluster_state", state);
    }

    #[track_caller]
    pub fn until_replica_of(&mut self, primary: &Self) {
        self.until_field("INFO", "master_port", &primary.server.port().to_string());
        self.until_field("INFO", "master_link_status", "up");
    }
}

/// The first `primaries` nodes share the slots in order, and the rest are dealt to them as replicas.
/// Returns once all agree on that.
pub fn form_cluster(nodes: &mut [ClusterNode], primaries: usize) {
    let ids: Vec<_> = nodes.iter().map(|node| node.id.clone()).collect();
    let meetings: Vec<_> = nodes.iter().map(ClusterNode::meet_line).collect();
    for (at, node) in nodes.iter_mut().enumerate() {
        node.ok(&format!("CLUSTER SET-CONFIG-EPOCH {}", at + 1));
        if at < primaries {
            let [first, end] = [at, at + 1].map(|at| at * 16384 / primaries);
            node.ok(&format!("CLUSTER ADDSLOTSRANGE {first} {}", end - 1));
        }
        meetings[..at].iter().for_each(|line| node.ok(line));
    }
    let (heads, replicas) = nodes.split_at_mut(primaries);
    for (replica, primary) in replicas.iter_mut().zip(heads.iter().cycle()) {
        replica.until_line_has(&primary.id, "master");
        replica.ok(&format!("CLUSTER REPLICATE {}", primary.id));
    }
    for (replica, primary) in replicas.iter_mut().zip(heads.iter().cycle()) {
        replica.until_replica_of(primary);
    }
    for node in nodes {
        for (at, id) in ids.iter().enumerate() {
            node.until_line_has(id, if at < primaries { "master" } else { "slave" });
            node.until_line_has(id, " connected");
        }
        node.until_state("ok");
    }
}
