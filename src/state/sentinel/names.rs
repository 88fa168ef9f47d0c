//! Host names, and the addresses that they last resolved to. Nothing waits for a lookup: a message with an
//! unresolved name is ignored, and is sent again later anyway.

use std::collections::BTreeMap;
use std::net::IpAddr;

use super::SentinelOutput;
use super::context::SentinelContext;
use crate::config::sentinel::HostPort;
use crate::primitives::time::Millis;

const REFRESH_PERIOD: Millis = 10_000;
const RETRY_PERIOD: Millis = 1000;
/// A name that nothing has mentioned for this long is forgotten.
const MEMORY: Millis = 60_000;
const MAX_NAMES: usize = 4096;
const MAX_LOOK_UPS: usize = 16;

#[derive(Default)]
pub struct Names(BTreeMap<String, Name>);

#[derive(Default)]
struct Name {
    /// `None` until the first lookup ends. A later lookup that fails keeps the old addresses.
    ips: Option<Vec<IpAddr>>,
    wanted_at: Millis,
    asked_at: Option<Millis>,
    is_asked: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Resolution {
    Known,
    Pending,
    Failed,
}

impl Names {
    /// Records the result of a lookup. Returns whether the name has addresses for the first time.
    pub fn note(&mut self, name: &str, mut ips: Vec<IpAddr>) -> bool {
        let Some(name) = self.0.get_mut(name) else {
            return false;
        };
        name.is_asked = false;
        let known = name.ips.get_or_insert_default();
        let is_first = known.is_empty() && !ips.is_empty();
        if !ips.is_empty() {
            // Sorting puts IPv4 first, and makes a name with several addresses always show the same one.
            ips.sort();
            *known = ips;
        }
        is_first
    }

    fn ips(&self, host: &str) -> Vec<IpAddr> {
        match host.parse() {
            Ok(ip) => vec![ip],
            Err(_) => (self.0.get(host).and_then(|name| name.ips.clone())).unwrap_or_default(),
        }
    }
}

impl SentinelContext {
    /// Asks for the address's host name to be resolved, now and periodically.
    pub fn resolve(&mut self, address: &HostPort) -> Resolution {
        if !address.is_named() {
            return Resolution::Known;
        }
        let names = &mut self.names.0;
        let is_within_limit = names.len() < MAX_NAMES || names.contains_key(&address.host);
        if !self.options.resolves_names || !is_within_limit {
            return Resolution::Failed;
        }
        let name = names.entry(address.host.clone()).or_default();
        name.wanted_at = self.now;
        match name.ips.as_deref() {
            None => Resolution::Pending,
            Some([]) => Resolution::Failed,
            Some(_) => Resolution::Known,
        }
    }

    pub fn look_up_names(&mut self) {
        let names = &mut self.names.0;
        let now = self.now;
        names.retain(|_, name| name.is_asked || now < name.wanted_at + MEMORY);
        let free_slots = MAX_LOOK_UPS - names.values().filter(|name| name.is_asked).count();
        let due = names.iter_mut().filter(|(_, name)| {
            let period = match name.ips.as_deref() {
                Some([_, ..]) => REFRESH_PERIOD,
                _ => RETRY_PERIOD,
            };
            !name.is_asked && name.asked_at.is_none_or(|at| now >= at + period)
        });
        let mut due: Vec<_> = due.collect();
        due.sort_by_key(|(_, name)| name.asked_at);
        for (host, name) in due.into_iter().take(free_slots) {
            name.is_asked = true;
            name.asked_at = Some(now);
            self.outputs.push(SentinelOutput::Resolve(host.clone()));
        }
    }

    pub fn is_same(&self, first: &HostPort, second: &HostPort) -> bool {
        let overlap = || {
            let others = self.names.ips(&second.host);
            (self.names.ips(&first.host).iter()).any(|ip| others.contains(ip))
        };
        first.port == second.port && (first.host.eq_ignore_ascii_case(&second.host) || overlap())
    }

    /// The address with its host name replaced by an IP address, if one is known.
    pub fn numeric(&self, address: &HostPort) -> HostPort {
        let ip = self.names.ips(&address.host).first().map(IpAddr::to_string);
        HostPort {
            host: ip.unwrap_or_else(|| address.host.clone()),
            port: address.port,
        }
    }

    /// The address as it is given to clients, servers and other Sentinels.
    pub fn shown(&self, address: &HostPort) -> HostPort {
        match self.options.announces_names {
            true => address.clone(),
            false => self.numeric(address),
        }
    }

    /// The host and the port, as two words of an event.
    pub fn spelled(&self, address: &HostPort) -> String {
        let HostPort { host, port } = self.shown(address);
        format!("{host} {port}")
    }
}
