//! Looks up the names that some nodes announce in place of an address, on a thread that may block.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender};

use crate::state::cluster::{BusAddress, LinkId};

const MAX_WAITING: usize = 1024;

pub struct Resolver {
    questions: Sender<(LinkId, BusAddress)>,
    pub answers: Receiver<(LinkId, io::Result<SocketAddr>)>,
}

impl Resolver {
    pub fn start(waker: Arc<mio::Waker>) -> io::Result<Self> {
        let (questions, asked) = crossbeam_channel::bounded(MAX_WAITING);
        let (found, answers) = crossbeam_channel::unbounded();
        let thread = std::thread::Builder::new().name("resolver".into());
        thread.spawn(move || {
            for (link, address) in asked {
                _ = found.send((link, look_up(&address)));
                _ = waker.wake();
            }
        })?;
        Ok(Self { questions, answers })
    }

    pub fn ask(&self, link: LinkId, address: BusAddress) -> io::Result<()> {
        let asked = self.questions.try_send((link, address));
        asked.map_err(|_| io::Error::other("too many names are being looked up"))
    }
}

/// Prefers an IPv4 address.
fn look_up(address: &BusAddress) -> io::Result<SocketAddr> {
    let found = (&*address.ip, address.bus_port).to_socket_addrs()?;
    let first = found.min_by_key(SocketAddr::is_ipv6);
    first.ok_or(io::Error::other("the name has no address"))
}
