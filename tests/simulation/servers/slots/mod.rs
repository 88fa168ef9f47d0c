//! Slots move between whole simulated servers while clients write to them, and either end is killed in some phase.
//! It comes back at once, or after the source has given up, or is replaced by its replica. No write that was
//! acknowledged may be lost or repeated, except that a failover keeps only those that WAIT has vouched for.

mod bus;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use shardine::state::cluster::{Phase, Saved};
use support::Value;

use self::bus::Wires;
use super::fibers::{self, Machine, below, pick, wait_until};
use super::network::Switchboard;
use super::node::{HOST, Node, Site, configure};
use super::try_seeds;
use crate::faults::disk::{Crash, Image};

/// Nodes go by their ports. The fourth and the fifth are the replicas of the first two.
const SOURCE: u16 = 1;
const DESTINATION: u16 = 2;
const REPLICAS: u16 = 3;
const PORTS: [u16; 5] = [1, 2, 3, 4, 5];
/// Their keys are in slots 3,300 and 7,365.
const TAGS: [&str; 2] = ["{b}", "{c}"];
const IMPORT: [&str; 5] = ["CLUSTER", "MIGRATION", "IMPORT", "3000", "8000"];
const OLD_KEYS: usize = 40;
/// The kill comes once the node with that port has reached the phase.
const MOMENTS: [(u16, Phase); 9] = [
    (DESTINATION, Phase::AwaitingLogin),
    (SOURCE, Phase::AwaitingSnapshotChannel),
    (DESTINATION, Phase::ReceivingSnapshot),
    (DESTINATION, Phase::ApplyingBuffer),
    (DESTINATION, Phase::AwaitingStreamEnd),
    (SOURCE, Phase::Handoff),
    (SOURCE, Phase::StreamEnded),
    (DESTINATION, Phase::Takeover),
    (SOURCE, Phase::Completed),
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Recovery {
    Restart,
    LateRestart,
    Failover,
}

#[derive(Default)]
struct Cluster {
    nodes: RefCell<[Option<Rc<Node>>; 1 + PORTS.len()]>,
    wires: Rc<RefCell<Wires>>,
    network: Arc<Switchboard>,
    has_failover: bool,
    is_writing: Cell<bool>,
}

fn nodes_file(own: u16) -> String {
    let id = |port: u16| port.to_string().repeat(40);
    let slots = ["0-9999", "10000-14999", "15000-16383"];
    let line = |port: u16| {
        let myself = if port == own { "myself," } else { "" };
        let head = (port - 1) % REPLICAS + 1;
        let role = match port == head {
            true => format!(
                "master - 0 0 {port} connected {}",
                slots[usize::from(port) - 1]
            ),
            false => format!("slave {} 0 0 {head} connected", id(head)),
        };
        format!(
            "{} {HOST}:{port}@{port},,shard-id={} {myself}{role}\n",
            id(port),
            id(head)
        )
    };
    PORTS.map(line).concat() + "vars currentEpoch 3 lastVoteEpoch 0"
}

impl Cluster {
    fn start(&self, port: u16, image: &Image) {
        let file = self
            .wires
            .borrow_mut()
            .files
            .entry(port)
            .or_insert_with(|| nodes_file(port))
            .clone();
        let nodes = Saved::parse(file.as_bytes(), false).unwrap().unwrap().nodes;
        let own = nodes
            .iter()
            .find(|node| node.address.bus_port == port)
            .unwrap();
        let primary = nodes.iter().find(|node| Some(node.id) == own.primary);
        let site = Site {
            port,
            primary: primary.map(|node| node.address.bus_port),
            fsync: Some(pick(["everysec", "always"])),
            policy: None,
            is_clustered: true,
            machine: Machine::numbered(port.into()),
            network: Arc::clone(&self.network),
        };
        let node = Node::start(site, image);
        let node_timeout = if self.has_failover { "1000" } else { "15000" };
        let settings = [
            ("cluster-node-timeout", node_timeout),
            ("cluster-slot-migration-write-pause-timeout", "1000"),
            ("rdb-key-save-delay", pick(["0", "200"])),
        ];
        configure(node.engine(), &settings);
        bus::join(&node, &self.wires);
        self.nodes.borrow_mut()[usize::from(port)] = Some(Rc::new(node));
    }

    fn node(&self, port: u16) -> Option<Rc<Node>> {
        self.nodes.borrow()[usize::from(port)].clone()
    }

    fn ask(&self, port: u16, command: &[impl AsRef<[u8]>]) -> Option<Value> {
        self.node(port)?.ask(command)
    }

    /// Tries each node until one serves the command. Returns its port, and its reply unless the connection broke.
    fn run(&self, command: &[impl AsRef<[u8]>]) -> (u16, Option<Value>) {
        let mut answer = None;
        wait_until("some node serves the slot", || {
            let running = PORTS.into_iter().filter(|&port| self.node(port).is_some());
            answer = (running.map(|port| (port, self.ask(port, command)))).find(|(_, reply)| {
                let code = reply.as_ref().and_then(Value::error_code);
                assert!(
                    matches!(
                        code,
                        None | Some("MOVED" | "CLUSTERDOWN" | "READONLY" | "LOADING")
                    ),
                    "{reply:?}"
                );
                code.is_none()
            });
            answer.is_some()
        });
        answer.unwrap()
    }

    /// Appends rising numbers to a list, and notes those that must be kept.
    fn write(&self, key: &str, kept: &RefCell<Vec<i64>>) {
        for number in (0..).take_while(|_| self.is_writing.get()) {
            let (port, reply) = self.run(&["RPUSH", key, &number.to_string()]);
            let is_vouched_for = || {
                self.ask(port, &["WAIT", "1", "50"])
                    .and_then(|it| it.as_int())
                    == Some(1)
            };
            if reply.is_some() && (!self.has_failover || is_vouched_for()) {
                kept.borrow_mut().push(number);
            }
            let is_moving = |port| self.phase(port).is_some_and(|it| it < Phase::Failed);
            fibers::sleep(below(if is_moving(SOURCE) { 3000 } else { 100_000 }));
        }
    }

    fn phase(&self, port: u16) -> Option<Phase> {
        let node = self.node(port)?;
        let moves = node.engine().server.slot_moves.state();
        (moves.current.as_ref().or(moves.ended.front())).map(|task| task.phase)
    }

    fn kill(&self, port: u16) -> Image {
        self.wires.borrow_mut().kill(port);
        let node = self.nodes.borrow_mut()[usize::from(port)].take();
        node.unwrap().crash(Crash::Kill)
    }

    fn is_primary(&self, port: u16) -> bool {
        self.ask(port, &["INFO", "replication"])
            .is_some_and(|it| it.info_field("role") == Some("master"))
    }

    fn stored_keys(&self, port: u16) -> usize {
        let info = self.ask(port, &["INFO", "keyspace"]).unwrap();
        let counts = info.info_field("db0").unwrap_or("keys=0,");
        counts["keys=".len()..counts.find(',').unwrap()]
            .parse()
            .unwrap()
    }
}

fn old_key(number: usize) -> String {
    format!("{}{number}", TAGS[number % TAGS.len()])
}

fn play(victim: u16, (watched, phase): (u16, Phase), recovery: Recovery) {
    let has_failover = recovery == Recovery::Failover;
    let cluster = Rc::new(Cluster {
        has_failover,
        ..Cluster::default()
    });
    PORTS
        .into_iter()
        .for_each(|port| cluster.start(port, &Image::new()));
    for number in 0..OLD_KEYS {
        cluster.run(&["HSET", &old_key(number), "field", &number.to_string()]);
    }
    for port in [SOURCE, DESTINATION] {
        wait_until("its replica has synced", || {
            cluster
                .ask(port, &["WAIT", "1", "100"])
                .and_then(|it| it.as_int())
                == Some(1)
        });
    }
    cluster.is_writing.set(true);
    let writers = TAGS.map(|tag| {
        let kept = Rc::new(RefCell::default());
        let shared = (Rc::clone(&cluster), Rc::clone(&kept));
        fibers::spawn_on(&Rc::default(), move || shared.0.write(tag, &shared.1));
        kept
    });

    let _connection = cluster.node(DESTINATION).unwrap().tell(&IMPORT);
    let start = fibers::now();
    while cluster.phase(watched) < Some(phase) {
        assert!(fibers::now() - start < 10_000_000, "{phase:?} never came");
        fibers::sleep(below(100));
    }
    fibers::sleep(below(pick([1, 1, 3000])));
    let image = cluster.kill(victim);
    match recovery {
        Recovery::Restart => {}
        Recovery::LateRestart => fibers::sleep(1_500_000),
        Recovery::Failover => wait_until("its replica has taken over", || {
            cluster.is_primary(victim + REPLICAS)
        }),
    }
    cluster.start(victim, &image);

    let destination = match has_failover && victim == DESTINATION {
        true => DESTINATION + REPLICAS,
        false => DESTINATION,
    };
    wait_until("the slots have moved", || {
        cluster.ask(destination, &IMPORT);
        fibers::sleep(100_000);
        cluster.run(&["HLEN", &old_key(0)]).0 == destination
    });
    cluster.is_writing.set(false);
    wait_until("the writers have stopped", || {
        writers.iter().all(|it| Rc::strong_count(it) == 1)
    });
    audit(&cluster, &writers.map(|it| it.take()));
}

fn audit(cluster: &Cluster, kept: &[Vec<i64>]) {
    for number in 0..OLD_KEYS {
        let value = cluster.run(&["HGET", &old_key(number), "field"]).1;
        assert_eq!(value, Some(Value::bulk(number.to_string())));
    }
    for (key, kept) in TAGS.into_iter().zip(kept) {
        let list = cluster.run(&["LRANGE", key, "0", "-1"]).1.unwrap();
        let parse = |item: &Value| item.as_str().unwrap().parse::<i64>().unwrap();
        let numbers: Vec<_> = list.as_items().unwrap().iter().map(parse).collect();
        assert!(numbers.is_sorted_by(|a, b| a < b), "{numbers:?}");
        let lost = Vec::from_iter(kept.iter().filter(|it| numbers.binary_search(it).is_err()));
        assert!(lost.is_empty(), "{lost:?} of {numbers:?} are lost");
    }
    let all = OLD_KEYS + TAGS.len();
    wait_until("only the destination and its replica have keys", || {
        PORTS.map(|port| cluster.stored_keys(port)) == [0, all, 0, 0, all]
    });
}

#[test]
fn slots_move_with_no_write_lost_whichever_end_is_killed_when() {
    try_seeds(2 * MOMENTS.len() as u64, |seed| {
        let victim = [SOURCE, DESTINATION][seed as usize % 2];
        let moment = MOMENTS[seed as usize / 2 % MOMENTS.len()];
        fibers::run(seed, move || {
            let recovery = pick([Recovery::Restart, Recovery::LateRestart, Recovery::Failover]);
            tracing::debug!("Node {victim} is to be killed at {moment:?}, before a {recovery:?}");
            play(victim, moment, recovery)
        })
    });
}
