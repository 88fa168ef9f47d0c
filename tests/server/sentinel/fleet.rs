//! A primary, two replicas and three Sentinels, each of any make.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};

use socket2::{Domain, Socket, Type};
use support::{Client, Launch, Server, Value, poll, wait_until};
use tempfile::TempDir;

/// A process that can be killed and started again, with the same file and port.
pub struct Node {
    pub port: u16,
    pub file: PathBuf,
    pub process: Option<Server>,
    launch: Launch,
    /// Bound but not listening, so that no other test is given the port while the process is down.
    _reservation: Socket,
    _folder: TempDir,
}

impl Node {
    /// It is not yet started.
    pub fn new(launch: Launch, text: &str) -> Self {
        let reservation = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        reservation.set_reuse_address(true).unwrap();
        reservation
            .bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, 0)).into())
            .unwrap();
        let port = reservation
            .local_addr()
            .unwrap()
            .as_socket()
            .unwrap()
            .port();
        let folder = TempDir::new().unwrap();
        let file = folder.path().join("node.conf");
        fs::write(&file, text).unwrap();
        Self {
            port,
            launch: launch.file(&file).dir(folder.path()),
            file,
            process: None,
            _reservation: reservation,
            _folder: folder,
        }
    }

    pub fn server(binary: &Path, text: &str) -> Self {
        let text = format!("repl-diskless-sync-delay 0\n{text}");
        Self::new(Launch::new(binary), &text).started()
    }

    pub fn sentinel(binary: &Path, text: &str) -> Self {
        Self::new(Launch::new(binary).args(&["--sentinel"]), text).started()
    }

    pub fn started(mut self) -> Self {
        self.start();
        self
    }

    #[track_caller]
    pub fn start(&mut self) {
        self.process = Some(self.launch.start_on(self.port).unwrap());
    }

    pub fn kill(&mut self) {
        self.process = None;
    }

    /// Logged in, if there is a password.
    #[track_caller]
    pub fn client(&self) -> Client {
        let mut client = self.process.as_ref().unwrap().client();
        // A Sentinel may cut the connection at any moment.
        _ = client.try_call(&["AUTH", PASSWORD]);
        client
    }

    /// A Sentinel cuts off a server's clients, so there may be no reply.
    pub fn ask(&self, line: &str) -> Value {
        let words: Vec<_> = line.split(' ').collect();
        self.client().try_call(&words).unwrap_or(Value::Null)
    }

    pub fn text(&self) -> String {
        fs::read_to_string(&self.file).unwrap()
    }

    pub fn follows(&self, port: u16) -> bool {
        let info = self.ask("INFO replication");
        info.info_number("master_port") == Some(port.into())
            && info.info_field("master_link_status") == Some("up")
    }

    /// The port of the primary, according to a Sentinel.
    pub fn answer(&self) -> Option<u16> {
        let address = self.ask("SENTINEL GET-MASTER-ADDR-BY-NAME m");
        address.as_items()?[1].as_str()?.parse().ok()
    }

    /// How many `replicas` or `sentinels` a Sentinel knows to be well.
    pub fn count(&self, kind: &str) -> usize {
        let members = self.ask(&format!("SENTINEL {kind} m"));
        let is_well = |member: &&Value| match field(member, "flags") {
            "slave" => field(member, "master-link-status") == "ok",
            flags => flags == "sentinel",
        };
        members.as_items().unwrap().iter().filter(is_well).count()
    }

    pub fn hurry(&self) {
        let periods = "info-period 300 publish-period 200 ask-period 200 tilt-period 500";
        assert_eq!(self.ask(&format!("SENTINEL DEBUG {periods}")), Value::ok());
    }
}

pub const PASSWORD: &str = "secret";

#[track_caller]
pub fn field<'a>(member: &'a Value, name: &str) -> &'a str {
    member.field(name).and_then(Value::as_str).unwrap()
}

pub struct Fleet {
    pub servers: [Node; 3],
    pub sentinels: [Node; 3],
}

impl Fleet {
    /// Each binary comes with lines for its file. The first server is the primary.
    pub fn start(servers: [(&Path, &str); 3], sentinels: [(&Path, &str); 3]) -> Self {
        let mut primary = None;
        let servers = servers.map(|(binary, lines)| {
            let upstream = primary.map_or(String::new(), |port| {
                format!("replicaof 127.0.0.1 {port}\n")
            });
            let server = Node::server(binary, &format!("{upstream}{lines}\n"));
            primary.get_or_insert(server.port);
            server
        });
        let port = servers[0].port;
        wait_until("the replicas follow", || {
            servers[1..].iter().all(|replica| replica.follows(port))
        });
        let watch =
            format!("sentinel monitor m 127.0.0.1 {port} 2\nsentinel failover-timeout m 3000");
        let sentinels =
            sentinels.map(|(binary, lines)| Node::sentinel(binary, &format!("{watch}\n{lines}\n")));
        sentinels.iter().for_each(Node::hurry);
        wait_until("the Sentinels know everybody", || {
            let counts =
                |sentinel: &Node| ["replicas", "sentinels"].map(|kind| sentinel.count(kind));
            sentinels.iter().all(|sentinel| counts(sentinel) == [2, 2])
        });
        Self { servers, sentinels }
    }

    /// Until now, no delay on a busy machine is taken for a death.
    pub fn kill_primary(&mut self) {
        self.servers[0].kill();
        for sentinel in self
            .sentinels
            .iter()
            .filter(|sentinel| sentinel.process.is_some())
        {
            assert_eq!(
                sentinel.ask("SENTINEL SET m down-after-milliseconds 1500"),
                Value::ok()
            );
        }
    }

    /// Waits until the Sentinels agree on a new primary and every server that is up follows it.
    pub fn await_new_primary(&self) -> &Node {
        let is_up = |node: &&Node| node.process.is_some();
        let is_agreed = |primary: &&Node| {
            let mut others = self
                .servers
                .iter()
                .filter(is_up)
                .filter(|other| other.port != primary.port);
            (self.sentinels.iter().filter(is_up))
                .all(|sentinel| sentinel.answer() == Some(primary.port))
                && primary.ask("INFO replication").info_field("role") == Some("master")
                && others.all(|other| other.follows(primary.port))
        };
        let found = poll(|| self.servers[1..].iter().find(is_agreed));
        found.expect("there should be one new primary")
    }

    /// Kills the primary and brings it back. No write that had reached the replicas is lost.
    pub fn survive_a_failover(&mut self) {
        let holds =
            |server: &Node, key: &str| server.ask(&format!("GET {key}")) == Value::bulk("1");
        assert_eq!(self.servers[0].ask("SET before 1"), Value::ok());
        wait_until("the write is copied", || {
            self.servers.iter().all(|server| holds(server, "before"))
        });
        self.kill_primary();
        wait_until("a write is taken", || {
            self.await_new_primary().ask("SET after 1") == Value::ok()
        });
        self.servers[0].start();
        self.await_new_primary();
        wait_until("every server has both writes", || {
            (self.servers.iter()).all(|server| holds(server, "before") && holds(server, "after"))
        });
    }
}
