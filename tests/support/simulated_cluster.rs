//! Cluster nodes on virtual time, joined by links that behave as TCP's do: each keeps its order, and
//! what a partition holds up arrives when that ends.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use shardine::config::ClusterSettings;
use shardine::state::cluster::wire::{Body, Message};
use shardine::state::cluster::{
    Action, BusAddress, LinkId, NodeId, ReplicaProgress, SLOTS, Saved, TICK, View, ViewSettings,
};

const EPOCH: u64 = 1_700_000_000_000;

/// One end of a link, in one run of a host.
#[derive(Clone, Copy)]
struct End {
    host: usize,
    run: u32,
    link: LinkId,
}

enum Packet {
    /// A connection request, with the dialling end and the host that it calls.
    Dial(End, usize),
    Accepted(End),
    Message(End, Rc<Message>),
    Closed(End),
}

enum Event {
    Tick(usize),
    /// A packet arrives, with the number of the host that sent it.
    Arrival(usize, Packet),
}

#[derive(Default)]
pub struct Host {
    view: Option<View>,
    file: Option<String>,
    run: u32,
    /// The far end of each link, and when the last thing that was sent arrives there.
    links: BTreeMap<LinkId, (End, u64)>,
    last_vote: u64,
    /// Hosts on different sides are cut off from each other.
    side: u8,
    pub progress: ReplicaProgress,
}

pub struct Network {
    pub hosts: Vec<Host>,
    pub settings: ClusterSettings,
    pub most_delay: u64,
    pub rng: fastrand::Rng,
    /// The messages and the bytes that have been sent, once this is set.
    pub meter: Option<(u64, u64)>,
    /// Whether nodes write their files, which is most of the work while a cluster forms.
    pub keeps_files: bool,
    pub now: u64,
    events: BTreeMap<(u64, u64), Event>,
    serial: u64,
    held: Vec<(usize, Packet)>,
    places: HashMap<NodeId, usize>,
}

/// A host's ports are its number.
pub fn address(host: usize) -> BusAddress {
    BusAddress {
        ip: "simulated".into(),
        port: host as u16 + 1,
        other_port: 0,
        bus_port: host as u16 + 1,
    }
}

impl Network {
    /// Makes a network of hosts that have not been started.
    pub fn new(hosts: usize, node_timeout: u64, seed: u64) -> Self {
        let mut network = Self {
            hosts: (0..hosts).map(|_| Host::default()).collect(),
            settings: ClusterSettings {
                node_timeout,
                ..ClusterSettings::default()
            },
            most_delay: 5,
            rng: fastrand::Rng::with_seed(seed),
            meter: None,
            keeps_files: true,
            now: EPOCH,
            events: BTreeMap::new(),
            serial: 0,
            held: Vec::new(),
            places: HashMap::new(),
        };
        for host in 0..hosts {
            let phase = network.rng.u64(..TICK);
            network.schedule(EPOCH + phase, Event::Tick(host));
        }
        network
    }

    /// Starts every host from a file in which the first `primaries` share the slots, and the others
    /// are dealt to them as replicas.
    pub fn start_formed(&mut self, primaries: usize) {
        let ids: Vec<_> = self
            .hosts
            .iter()
            .map(|_| NodeId::random(&mut self.rng))
            .collect();
        let line = |host: usize, flag: &str| {
            let start = format!("{} simulated:{1}@{1} {flag}", ids[host], host + 1);
            let [first, end] = [host, host + 1].map(|at| at * usize::from(SLOTS) / primaries);
            match host < primaries {
                true => format!(
                    "{start}master - 0 0 {} connected {first}-{}\n",
                    host + 1,
                    end - 1
                ),
                false => format!("{start}slave {} 0 0 0 connected\n", ids[host % primaries]),
            }
        };
        for own in 0..ids.len() {
            let lines =
                (0..ids.len()).map(|host| line(host, if host == own { "myself," } else { "" }));
            self.hosts[own].file = Some(lines.chain(["vars".into()]).collect());
            self.start(own);
        }
    }

    pub fn start(&mut self, at: usize) {
        let settings = ViewSettings {
            cluster: self.settings.clone(),
            address: address(at),
            is_encrypted: false,
            replication_ping_period: 10_000,
        };
        let host = &mut self.hosts[at];
        let file = host.file.as_deref().unwrap_or_default();
        let saved = Saved::parse(file.as_bytes(), false).expect("a node reads its own file");
        let view = View::new(saved, settings, self.now, self.rng.u64(..));
        self.places.insert(view.myself().id, at);
        host.view = Some(view);
        host.progress.in_touch_at = None;
        self.operate(at, |_| ());
    }

    /// Stops a host. The other ends of its links are told, unless it stops silently, as in a power cut.
    pub fn kill(&mut self, host: usize, is_silent: bool) {
        let links: Vec<_> = self.hosts[host].links.keys().copied().collect();
        for link in links.into_iter().filter(|_| !is_silent) {
            self.transmit(host, link, Packet::Closed);
        }
        let host = &mut self.hosts[host];
        host.view = None;
        host.run += 1;
        host.links.clear();
    }

    pub fn partition(&mut self, side_of: impl Fn(usize) -> u8) {
        (0..self.hosts.len()).for_each(|at| self.hosts[at].side = side_of(at));
        for (from, packet) in std::mem::take(&mut self.held) {
            self.arrive(from, packet);
        }
    }

    pub fn is_running(&self, host: usize) -> bool {
        self.hosts[host].view.is_some()
    }

    pub fn view(&self, host: usize) -> &View {
        self.hosts[host].view.as_ref().expect("it is running")
    }

    pub fn views(&self) -> impl Iterator<Item = &View> {
        self.hosts.iter().filter_map(|host| host.view.as_ref())
    }

    pub fn run_for(&mut self, duration: u64) {
        let end = self.now + duration;
        while let Some(next) = self.events.first_entry().filter(|next| next.key().0 <= end) {
            self.now = next.key().0;
            match next.remove() {
                Event::Tick(host) => self.tick(host),
                Event::Arrival(from, packet) => self.arrive(from, packet),
            }
        }
        self.now = end;
    }

    /// Runs `operation` on a running node, and then carries out the actions that the node asks for.
    pub fn operate<T>(&mut self, at: usize, operation: impl FnOnce(&mut View) -> T) -> T {
        let host = &mut self.hosts[at];
        let view = host.view.as_mut().expect("it is running");
        view.advance(self.now, host.progress);
        let outcome = operation(view);
        view.note_writes_stopped();
        let output = view.take_output();
        if output.must_save && self.keeps_files {
            host.file = Some(view.to_file());
        }
        output
            .actions
            .into_iter()
            .for_each(|action| self.act(at, action));
        outcome
    }

    fn act(&mut self, host: usize, action: Action) {
        match action {
            Action::Dial(link, address) => {
                let end = End {
                    host,
                    run: self.hosts[host].run,
                    link,
                };
                let dial = Packet::Dial(end, usize::from(address.bus_port) - 1);
                let at = self.now + self.rng.u64(..=self.most_delay);
                self.schedule(at, Event::Arrival(host, dial));
            }
            Action::Send(links, message) => {
                if message.body == Body::Vote {
                    let epoch = message.header.current_epoch;
                    let last = std::mem::replace(&mut self.hosts[host].last_vote, epoch);
                    assert!(last < epoch, "host {host} has voted twice in epoch {epoch}");
                }
                if let Some((messages, bytes)) = &mut self.meter {
                    *messages += links.len() as u64;
                    *bytes += (links.len() * message.encode().len()) as u64;
                }
                let message = Rc::from(message);
                for link in links {
                    self.transmit(host, link, |end| Packet::Message(end, Rc::clone(&message)));
                }
            }
            Action::Close(link) => {
                self.transmit(host, link, Packet::Closed);
                self.hosts[host].links.remove(&link);
            }
            Action::Deliver(_) | Action::DropKeys(_) | Action::DropAllKeys => {}
        }
    }

    fn schedule(&mut self, at: u64, event: Event) {
        self.serial += 1;
        self.events.insert((at, self.serial), event);
    }

    fn transmit(&mut self, host: usize, link: LinkId, packet: impl FnOnce(End) -> Packet) {
        if let Some((far, last)) = self.hosts[host].links.get_mut(&link) {
            *last = (self.now + self.rng.u64(..=self.most_delay)).max(*last);
            let at = *last;
            let packet = packet(*far);
            self.schedule(at, Event::Arrival(host, packet));
        }
    }

    fn tick(&mut self, host: usize) {
        self.schedule(self.now + TICK, Event::Tick(host));
        if !self.is_running(host) {
            return;
        }
        let primary = self.view(host).myself().primary.map(|id| self.places[&id]);
        let is_linked = primary
            .is_some_and(|at| self.is_running(at) && self.hosts[at].side == self.hosts[host].side);
        let progress = &mut self.hosts[host].progress;
        progress.is_linked = is_linked;
        progress.in_touch_at = is_linked.then_some(self.now).or(progress.in_touch_at);
        self.operate(host, View::tick);
    }

    fn is_open(&self, end: End) -> bool {
        let host = &self.hosts[end.host];
        host.run == end.run
            && host
                .view
                .as_ref()
                .is_some_and(|view| view.link(end.link).is_some())
    }

    fn arrive(&mut self, from: usize, packet: Packet) {
        let to = match packet {
            Packet::Dial(_, host) => host,
            Packet::Accepted(end) | Packet::Message(end, _) | Packet::Closed(end) => end.host,
        };
        if self.hosts[from].side != self.hosts[to].side {
            return self.held.push((from, packet));
        }
        match packet {
            Packet::Dial(end, _) if self.is_open(end) => self.connect(end, to),
            Packet::Accepted(end) if self.is_open(end) => {
                self.operate(to, |view| view.connected(end.link))
            }
            Packet::Message(end, message) if self.is_open(end) => {
                self.operate(to, |view| view.receive(end.link, &message));
            }
            Packet::Closed(end) if self.is_open(end) => {
                self.hosts[to].links.remove(&end.link);
                self.operate(to, |view| view.closed(end.link));
            }
            _ => {}
        }
    }

    fn connect(&mut self, near: End, host: usize) {
        let accept = |view: &mut View| view.accept("simulated".into(), "simulated".into());
        let accepted = self.is_running(host).then(|| self.operate(host, accept));
        let Some(link) = accepted.flatten() else {
            return self.operate(near.host, |view| view.closed(near.link));
        };
        let far = End {
            host,
            run: self.hosts[host].run,
            link,
        };
        self.hosts[near.host].links.insert(near.link, (far, 0));
        self.hosts[host].links.insert(link, (near, 0));
        self.transmit(host, link, Packet::Accepted);
    }
}
