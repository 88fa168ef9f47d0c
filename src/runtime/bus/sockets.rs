//! All the sockets of the bus, in one readiness loop.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use mio::net::TcpListener;
use mio::{Events, Interest, Poll, Token, Waker};
use socket2::Socket;

use super::link::BusConnection;
use super::resolver::Resolver;
use crate::config::Config;
use crate::runtime::listener::is_shut_out;
use crate::state::acl::Acl;
use crate::state::clients::Endpoint;
use crate::state::cluster::wire::Message;
use crate::state::cluster::{BusAddress, LinkId, MAX_QUEUED_BYTES, Membership};

const WAKEUP: Token = Token(usize::MAX);
const LISTENER: Token = Token(usize::MAX - 1);
const MAX_ACCEPTS: usize = 1024;

/// Something that has happened on a link, for the view to handle.
pub enum LinkEvent {
    Connected(LinkId),
    Received(LinkId, Vec<Message>),
    Closed(LinkId),
}

pub struct Sockets {
    poll: Poll,
    events: Events,
    pub waker: Arc<Waker>,
    listeners: Vec<TcpListener>,
    resolver: Option<Resolver>,
    links: HashMap<LinkId, BusConnection>,
    /// The links that may have input.
    ready: BTreeSet<LinkId>,
    /// The links that have new output.
    written: BTreeSet<LinkId>,
    pub link_events: Vec<LinkEvent>,
}

impl Sockets {
    pub fn new(bound: Vec<Socket>) -> io::Result<Self> {
        let poll = Poll::new()?;
        let mut listeners = Vec::new();
        for socket in bound {
            socket.set_nonblocking(true)?;
            let mut listener = TcpListener::from_std(socket.into());
            poll.registry()
                .register(&mut listener, LISTENER, Interest::READABLE)?;
            listeners.push(listener);
        }
        Ok(Self {
            waker: Arc::new(Waker::new(poll.registry(), WAKEUP)?),
            poll,
            events: Events::with_capacity(1024),
            listeners,
            resolver: None,
            links: HashMap::new(),
            ready: BTreeSet::new(),
            written: BTreeSet::new(),
            link_events: Vec::new(),
        })
    }

    /// Waits until something happens, and adds it to `link_events`.
    pub fn gather(
        &mut self,
        timeout: Duration,
        membership: &Membership,
        config: &Config,
        acl: &Acl,
    ) {
        let is_idle = self.ready.is_empty() && self.link_events.is_empty();
        let timeout = if is_idle { timeout } else { Duration::ZERO };
        // Polling fails only when a signal interrupts it.
        _ = self.poll.poll(&mut self.events, Some(timeout));
        let tokens = self.events.iter().map(|event| event.token());
        let is_link = |token: &Token| ![WAKEUP, LISTENER].contains(token);
        self.ready
            .extend(tokens.filter(is_link).map(|token| LinkId(token.0)));
        // Also try after a timeout: a connection that could not be accepted for lack of file descriptors raises
        // no second event.
        if self.events.iter().any(|event| event.token() == LISTENER) || self.events.is_empty() {
            self.accept(membership, config, acl);
        }
        let answers = self.resolver.iter().flat_map(|it| it.answers.try_iter());
        for (id, address) in answers.collect::<Vec<_>>() {
            if membership.view().link(id).is_some() {
                self.add(
                    id,
                    address.and_then(|address| BusConnection::dial(address, config)),
                );
            }
        }
        for id in std::mem::take(&mut self.ready) {
            let is_member = membership
                .view()
                .link(id)
                .is_some_and(|it| it.node.is_some());
            // A published message holds a channel and a payload. Unknown nodes may not send large ones.
            let max_published_bytes = usize::from(is_member) * 2 * config.data.max_string_len;
            if let Err(error) = self.serve(id, max_published_bytes) {
                self.fail(id, &error);
            }
        }
    }

    /// In protected mode, only local nodes and nodes with TLS certificates may connect.
    fn accept(&mut self, membership: &Membership, config: &Config, acl: &Acl) {
        let incoming = self
            .listeners
            .iter()
            .flat_map(|listener| std::iter::from_fn(|| listener.accept().ok()).take(MAX_ACCEPTS));
        for (socket, peer) in incoming.collect::<Vec<_>>() {
            if !config.tls.for_cluster
                && is_shut_out(config, &acl.default_user(), &Endpoint::Tcp(peer))
            {
                tracing::debug!("Protected mode keeps {peer} off the cluster bus");
                continue;
            }
            let name = |address: SocketAddr| address.ip().to_canonical().to_string().into();
            let own = socket.local_addr().ok();
            if let Some(id) = own.and_then(|own| membership.view().accept(name(peer), name(own))) {
                self.add(id, BusConnection::accepted(socket, config));
            }
        }
    }

    fn serve(&mut self, id: LinkId, max_published_bytes: usize) -> io::Result<()> {
        let Some(link) = self.links.get_mut(&id) else {
            return Ok(());
        };
        if link.is_connecting {
            if !link.finish_connecting()? {
                return Ok(());
            }
            self.link_events.push(LinkEvent::Connected(id));
        }
        let mut messages = Vec::new();
        let has_more = link.receive(max_published_bytes, &mut messages);
        self.link_events.push(LinkEvent::Received(id, messages));
        if has_more? {
            self.ready.insert(id);
        }
        link.peer.flush()
    }

    pub fn dial(&mut self, id: LinkId, address: BusAddress, config: &Config) {
        if let Ok(ip) = address.ip.parse() {
            self.add(
                id,
                BusConnection::dial(SocketAddr::new(ip, address.bus_port), config),
            );
        } else if let Err(error) = self.look_up(id, address) {
            self.fail(id, &error);
        }
    }

    fn look_up(&mut self, id: LinkId, address: BusAddress) -> io::Result<()> {
        let resolver = match self.resolver.take() {
            Some(resolver) => resolver,
            None => Resolver::start(Arc::clone(&self.waker))?,
        };
        self.resolver.insert(resolver).ask(id, address)
    }

    fn add(&mut self, id: LinkId, link: io::Result<BusConnection>) {
        let registry = self.poll.registry();
        let interest = Interest::READABLE | Interest::WRITABLE;
        let registered = link.and_then(|mut link| {
            registry.register(&mut link.peer.socket, Token(id.0), interest)?;
            Ok(link)
        });
        match registered {
            Ok(link) => _ = self.links.insert(id, link),
            Err(error) => self.fail(id, &error),
        }
    }

    pub fn send(&mut self, id: LinkId, frame: Bytes) {
        if let Some(link) = self.links.get_mut(&id) {
            link.peer.queue(frame);
            self.written.insert(id);
        }
    }

    /// Sends what the sockets will take, and closes links that exceed `cluster-link-sendbuf-limit`.
    pub fn flush(&mut self, membership: &Membership, config: &Config) {
        let limit = match config.cluster.link_buffer_limit {
            0 => MAX_QUEUED_BYTES,
            limit => limit,
        };
        for id in std::mem::take(&mut self.written) {
            match self
                .links
                .get_mut(&id)
                .map(|link| link.peer.flush().map(|()| link.peer.unsent_bytes()))
            {
                Some(Err(error)) => self.fail(id, &error),
                Some(Ok(unsent)) if unsent > limit => {
                    membership.overflows.fetch_add(1, Relaxed);
                    let cause = "it has more to send than cluster-link-sendbuf-limit allows";
                    self.fail(id, &io::Error::new(ErrorKind::QuotaExceeded, cause));
                }
                _ => {}
            }
        }
    }

    pub fn unsent(&self) -> HashMap<LinkId, usize> {
        let sizes = self
            .links
            .iter()
            .map(|(&id, link)| (id, link.peer.unsent_bytes()));
        sizes.filter(|&(_, bytes)| bytes > 0).collect()
    }

    pub fn close(&mut self, id: LinkId) {
        self.links.remove(&id);
    }

    fn fail(&mut self, id: LinkId, error: &io::Error) {
        let peer = self
            .links
            .remove(&id)
            .and_then(|link| link.peer.socket.peer_addr().ok());
        match (peer, error.kind()) {
            (Some(peer), ErrorKind::InvalidData | ErrorKind::QuotaExceeded) => {
                tracing::warn!("Closing the cluster link with {peer}: {error}");
            }
            (Some(peer), _) => tracing::debug!("The cluster link with {peer} has ended: {error}"),
            (None, _) => tracing::trace!("A cluster link has failed: {error}"),
        }
        self.link_events.push(LinkEvent::Closed(id));
    }
}
