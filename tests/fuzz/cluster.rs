//! `nodes.conf`, and the bus's messages as a node's view takes them. Nothing carries out what the view asks for.

use std::sync::LazyLock;

use shardine::config::Config;
use shardine::state::cluster::wire::{Beat, Body, Message, Publication, frame_len};
use shardine::state::cluster::{Action, LinkId, ReplicaProgress, Saved, View, ViewSettings};

use crate::fuzz::config::MACHINE;
use crate::fuzz::harness::Target;

/// Where a message has its sender's slots. Any bitmap is valid, so an input has only its first bytes.
const LEFT_OUT: std::ops::Range<usize> = 82..2128;
/// In an input, what comes between two messages.
const GAP: &[u8] = b"\n--\n";

fn saved_by(me: usize) -> Saved {
    let [a, b, c] = ["a", "b", "c"].map(|letter| letter.repeat(40));
    let mut lines = [
        format!("{a} ::1:1@1 master - 0 0 1 connected 0-7 [3->-{b}]"),
        format!("{b} ::1:2@2,two.test,nodename=two master - 0 0 2 connected 8-16383"),
        format!("{c} ::1:3@3 slave {b} 0 0 2 connected"),
        "vars currentEpoch 2 lastVoteEpoch 1".into(),
    ];
    lines[me] = lines[me]
        .replace(" master", " myself,master")
        .replace(" slave", " myself,slave");
    let saved = Saved::parse(lines.join("\n").as_bytes(), false);
    saved.unwrap().unwrap()
}

struct Node {
    view: View,
    now: u64,
    links: Vec<LinkId>,
    sent: Vec<Message>,
}

impl Node {
    fn new(saved: Option<Saved>) -> Self {
        let mut settings = ViewSettings::of(&Config::new(MACHINE), 1);
        let now = 1_800_000_000_000;
        settings.cluster.node_timeout = 2000;
        settings.cluster.hostname = "one.test".into();
        Self {
            view: View::new(saved, settings, now, 1),
            now,
            links: Vec::new(),
            sent: Vec::new(),
        }
    }

    /// One of two primaries and a replica. Reading their files would take longer than most checks.
    fn of_three(me: usize) -> Self {
        static SAVED: LazyLock<[Saved; 3]> = LazyLock::new(|| std::array::from_fn(saved_by));
        let saved = &SAVED[me];
        Self::new(Some(Saved {
            nodes: saved.nodes.clone(),
            migrating: saved.migrating.clone(),
            importing: saved.importing.clone(),
            moved: saved.moved.clone(),
            ..*saved
        }))
    }

    fn tick(&mut self) {
        self.now += 600;
        let progress = ReplicaProgress {
            offset: 1,
            in_touch_at: Some(self.now),
            is_linked: true,
        };
        self.view.advance(self.now, progress);
        self.view.tick();
        for action in self.view.take_output().actions {
            match action {
                Action::Dial(link, _) => {
                    self.view.connected(link);
                    self.links.push(link);
                }
                Action::Send(_, message) => self.sent.push(*message),
                _ => {}
            }
        }
    }

    /// It could start from the file that it would now write, and its peers could read what it has sent.
    fn assert_sound(&self) {
        let file = self.view.to_file();
        let saved = Saved::parse(file.as_bytes(), false);
        let saved = saved.unwrap_or_else(|damage| panic!("{damage}:\n{file}"));
        assert_eq!(saved.unwrap().current_epoch, self.view.current_epoch());
        for message in &self.sent {
            Message::decode(&message.encode()).unwrap();
        }
    }
}

#[test]
fn nodes_file() {
    let target = Target {
        name: "nodes_file",
        seeds: || {
            (0..3)
                .map(|me| Node::of_three(me).view.to_file().into())
                .collect()
        },
        check: check_file,
        megabytes: 8,
        mutations: 1000,
    };
    target.run();
}

fn check_file(input: &[u8]) {
    let saved = Saved::parse(input, false);
    assert_eq!(
        Saved::parse(input, true).err().as_ref(),
        saved.as_ref().err()
    );
    if let Ok(saved) = saved {
        let mut node = Node::new(saved);
        (0..6).for_each(|_| node.tick());
        node.assert_sound();
    }
}

#[test]
fn cluster_bus() {
    let target = Target {
        name: "cluster_bus",
        seeds: bus_seeds,
        check: check_bus,
        megabytes: 16,
        mutations: 500,
    };
    target.run();
}

fn bus_seeds() -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for me in 0..3 {
        let mut node = Node::of_three(me);
        (0..8).for_each(|_| node.tick());
        let Some(Message {
            header,
            body: Body::Heartbeat(_, gossip),
        }) = node.sent.pop()
        else {
            panic!("a node pings its peers");
        };
        let other = node.view.nodes().nth((me + 1) % 3).unwrap();
        let bodies = [
            Body::Heartbeat(Beat::Meet, gossip.clone()),
            Body::Heartbeat(Beat::Pong, gossip),
            Body::Fail(other.id),
            Body::VoteRequest,
            Body::Vote,
            Body::StartManualFailover,
            Body::Update {
                owner: other.id,
                config_epoch: 3,
                slots: header.slots.clone(),
            },
            Body::Publish(Publication {
                is_for_shard: false,
                channel: "news".into(),
                payload: "text".into(),
            }),
        ];
        let messages = bodies.map(|body| {
            let header = header.clone();
            let mut bytes = Message { header, body }.encode();
            bytes.drain(LEFT_OUT);
            bytes
        });
        seeds.extend(messages.windows(3).map(|run| run.join(GAP)));
    }
    seeds
}

fn check_bus(input: &[u8]) {
    let mut nodes = [0, 2].map(Node::of_three);
    let mut start = 0;
    for end in memchr::memmem::find_iter(input, GAP).chain([input.len()]) {
        let (head, tail) = input[start..end].split_at((end - start).min(LEFT_OUT.start));
        let frame = [head, &[0; LEFT_OUT.end - LEFT_OUT.start], tail].concat();
        start = end + GAP.len();
        // The first bytes settle a message's length.
        assert_eq!(frame_len(&frame[..14], 0), frame_len(&frame, 0));
        let Ok(message) = Message::decode(&frame) else {
            continue;
        };
        assert_eq!(Message::decode(&message.encode()).as_ref(), Ok(&message));
        for node in &mut nodes {
            node.tick();
            // It comes on a link that the node has dialled, or on a new one.
            let dialled = node
                .links
                .iter()
                .rev()
                .nth(message.header.offset as usize % 4)
                .copied();
            let link = dialled.or_else(|| node.view.accept("::1".into(), "::1".into()));
            node.view.receive(link.unwrap(), &message);
        }
    }
    for node in &mut nodes {
        (0..3).for_each(|_| node.tick());
        node.assert_sound();
    }
}
