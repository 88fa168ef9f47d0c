//! The cluster bus between simulated servers: each node's real view, applier and slot mover, with links in memory.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crossbeam_channel::Sender;
use shardine::engine::Engine;
use shardine::services::cluster::{ApplierTask, ClusterApplier, SlotMover};
use shardine::state::cluster::wire::Message;
use shardine::state::cluster::{Action, LinkId, Membership, Saved, TICK, View, ViewSettings};

use crate::simulation::servers::fibers::{self, below, clock, pick};
use crate::simulation::servers::node::{HOST, Node};

/// A node's port, and its name for a link.
type LinkEnd = (u16, LinkId);

enum Packet {
    Dial(LinkEnd),
    Connected(LinkId),
    Message(LinkId, Box<Message>),
    Closed(LinkId),
}

#[derive(Default)]
pub struct Wires {
    /// Each node's `nodes.conf`, by its port.
    pub files: BTreeMap<u16, String>,
    /// Only a node that is running has one.
    inboxes: BTreeMap<u16, VecDeque<Packet>>,
    links: Vec<[LinkEnd; 2]>,
}

impl Wires {
    /// From now on the node saves nothing and sends nothing.
    pub fn kill(&mut self, port: u16) {
        let unread = self.inboxes.remove(&port).into_iter().flatten();
        for packet in unread.collect::<Vec<_>>() {
            if let Packet::Dial((dialler, link)) = packet {
                self.post(dialler, Packet::Closed(link));
            }
        }
        for inbox in self.inboxes.values_mut() {
            inbox.retain(|packet| !matches!(packet, Packet::Dial((from, _)) if *from == port));
        }
        let ends = self.links.iter().flatten().filter(|end| end.0 == port);
        Vec::from_iter(ends.copied())
            .into_iter()
            .for_each(|end| self.close(end));
    }

    fn post(&mut self, port: u16, packet: Packet) {
        if let Some(inbox) = self.inboxes.get_mut(&port) {
            inbox.push_back(packet);
        }
    }

    fn far_end(&self, near: LinkEnd) -> Option<LinkEnd> {
        let link = self.links.iter().find(|ends| ends.contains(&near))?;
        link.iter().copied().find(|&end| end != near)
    }

    fn close(&mut self, near: LinkEnd) {
        if let Some((port, link)) = self.far_end(near) {
            self.links.retain(|ends| !ends.contains(&near));
            self.post(port, Packet::Closed(link));
        }
    }
}

struct Bus {
    engine: Arc<Engine>,
    port: u16,
    wires: Rc<RefCell<Wires>>,
    tasks: Sender<ApplierTask>,
    next_tick: u64,
}

/// Makes a server that has started a node of the cluster, as its file says.
pub fn join(node: &Node, wires: &Rc<RefCell<Wires>>) {
    let (engine, port) = (Arc::clone(&node.crew.engine), node.site.port);
    let mut settings = ViewSettings::of(&engine.server.config.current(), port);
    (settings.address.ip, settings.address.port) = (HOST.into(), port);
    let saved = Saved::parse(wires.borrow().files[&port].as_bytes(), false).unwrap();
    let view = View::new(saved, settings, clock() / 1000, fibers::rng().u64(..));
    let is_woken = Arc::new(AtomicBool::new(false));
    let flag = Arc::clone(&is_woken);
    let membership = Membership::new(view, Box::new(move || flag.store(true, Relaxed)));
    engine.server.membership.get_or_init(|| membership);

    let (machine, network, wires) = (
        node.site.machine.clone(),
        node.site.network.clone(),
        wires.clone(),
    );
    fibers::spawn_on(&node.site.machine, move || {
        let (tasks, for_applier) = crossbeam_channel::unbounded();
        let applier = ClusterApplier::new(Arc::clone(&engine), clock);
        let mover = SlotMover::new(Arc::clone(&engine), network, clock);
        fibers::spawn_on(&machine, move || applier.run(&for_applier));
        fibers::spawn_on(&machine, move || mover.run());
        wires.borrow_mut().inboxes.insert(port, VecDeque::new());
        let mut bus = Bus {
            engine,
            port,
            wires,
            tasks,
            next_tick: 0,
        };
        loop {
            let timeout = Duration::from_micros(bus.next_tick.saturating_sub(fibers::now()));
            let has_mail = || {
                bus.wires
                    .borrow()
                    .inboxes
                    .get(&port)
                    .is_some_and(|it| !it.is_empty())
            };
            fibers::wait(timeout, || is_woken.swap(false, Relaxed) || has_mail());
            bus.step();
        }
    });
}

impl Bus {
    fn is_dead(&self) -> bool {
        !self.wires.borrow().inboxes.contains_key(&self.port)
    }

    /// The steps and their order are those of the real bus.
    fn step(&mut self) {
        let engine = Arc::clone(&self.engine);
        let server = &engine.server;
        let membership = server.membership.get().unwrap();
        let (answers, _) = membership.collect(0);
        let mut view = membership.view();
        server.advance_view(&mut view, clock());
        self.receive(&mut view);
        if fibers::now() >= self.next_tick {
            self.next_tick = fibers::now() + 1000 * TICK;
            view.tick();
        }
        let output = view.take_output();
        let file = (output.must_save).then(|| (view.to_file(), view.myself().config_epoch));
        drop(view);
        if output.must_reroute && membership.note_rerouting() {
            _ = self.tasks.send(ApplierTask::Reroute);
        }
        if let Some((file, epoch)) = file {
            let slowest = pick([10, 3000]);
            fibers::sleep(below(slowest));
            if !self.is_dead() {
                self.wires.borrow_mut().files.insert(self.port, file);
            }
            fibers::sleep(below(slowest));
            membership.synced_epoch.store(epoch, Relaxed);
        }
        if !self.is_dead() {
            output
                .actions
                .into_iter()
                .for_each(|action| self.act(action));
            (answers.into_iter()).for_each(|it| _ = self.tasks.send(ApplierTask::Answer(it)));
        }
    }

    fn receive(&mut self, view: &mut View) {
        let wires = &mut *self.wires.borrow_mut();
        while let Some(packet) = wires
            .inboxes
            .get_mut(&self.port)
            .and_then(VecDeque::pop_front)
        {
            match packet {
                Packet::Dial((port, link)) => {
                    let own = view.accept(HOST.into(), HOST.into()).unwrap();
                    wires.links.push([(port, link), (self.port, own)]);
                    wires.post(port, Packet::Connected(link));
                }
                Packet::Connected(link) if view.link(link).is_some() => view.connected(link),
                Packet::Connected(link) => wires.close((self.port, link)),
                Packet::Message(link, message) => view.receive(link, &message),
                Packet::Closed(link) => view.closed(link),
            }
        }
    }

    fn act(&mut self, action: Action) {
        let wires = &mut *self.wires.borrow_mut();
        match action {
            Action::Dial(link, address) if wires.inboxes.contains_key(&address.bus_port) => {
                wires.post(address.bus_port, Packet::Dial((self.port, link)))
            }
            Action::Dial(link, _) => wires.post(self.port, Packet::Closed(link)),
            Action::Send(links, message) => {
                for link in links {
                    if let Some((port, link)) = wires.far_end((self.port, link)) {
                        wires.post(port, Packet::Message(link, message.clone()));
                    }
                }
            }
            Action::Close(link) => wires.close((self.port, link)),
            Action::DropKeys(slots) => _ = self.tasks.send(ApplierTask::DropKeys(slots)),
            Action::Deliver(_) | Action::DropAllKeys => unreachable!("no client asks for it"),
        }
    }
}
