//! Hello messages, by which Sentinels find one another and learn of a new primary.

use super::context::SentinelContext;
use super::group::{Group, PRIMARY};
use super::link::Expected;
use super::member::{Member, Role};
use super::names::Resolution;
use super::{Level, Sentinel};
use crate::config::sentinel::{HostPort, parse_epoch, parse_id};

pub const HELLO_CHANNEL: &[u8] = b"__sentinel__:hello";

struct Hello<'a> {
    sender: HostPort,
    id: String,
    epoch: u64,
    group: &'a str,
    primary: HostPort,
    config_epoch: u64,
}

impl<'a> Hello<'a> {
    fn parse(message: &'a [u8]) -> Option<Self> {
        let fields: Vec<_> = message.splitn(9, |&byte| byte == b',').collect();
        let [
            host,
            port,
            id,
            epoch,
            group,
            primary_host,
            primary_port,
            config_epoch,
        ] = fields[..]
        else {
            return None;
        };
        Some(Self {
            sender: HostPort::parse(host, port).ok()?,
            id: parse_id(id).ok()?,
            epoch: parse_epoch(epoch).ok()?,
            group: str::from_utf8(group).ok()?,
            primary: HostPort::parse(primary_host, primary_port).ok()?,
            config_epoch: parse_epoch(config_epoch).ok()?,
        })
    }
}

impl Sentinel {
    pub(super) fn hear(&mut self, message: &[u8]) {
        let context = &mut self.context;
        if let Some(hello) = Hello::parse(message)
            && hello.id != context.id
            && let Some(group) = self.groups.get_mut(hello.group)
            && let Some(sender) = group.meet(&hello, context)
        {
            group.members[sender].opinion.hello_at = context.now;
            group.learn_epoch(hello.epoch.max(hello.config_epoch), context);
            group.adopt(hello, sender, context);
        }
    }
}

impl Group {
    pub fn say_hello(&mut self, at: usize, context: &mut SentinelContext) {
        let Some(own_ip) = self.members[at].link.own_ip else {
            return;
        };
        let host = match &*context.options.announced_host {
            "" => own_ip.to_canonical().to_string(),
            announced => announced.into(),
        };
        let port = match context.options.announced_port {
            0 => context.process_info.port,
            announced => announced,
        };
        let primary = context.shown(&self.members[self.acting_primary()].address);
        let message = format!(
            "{host},{port},{},{},{},{},{},{}",
            context.id, context.epoch, self.name, primary.host, primary.port, self.config_epoch
        );
        self.members[at].greeted_at = Some(context.now);
        let arguments = [HELLO_CHANNEL, message.as_bytes()];
        self.send(at, ("PUBLISH", &arguments), Expected::HelloTaken, context);
    }

    /// Finds or adds the sender of a hello message, and returns its index. Each ID has one address and each
    /// address one ID, so no Sentinel votes twice.
    fn meet(&mut self, hello: &Hello, context: &mut SentinelContext) -> Option<usize> {
        let with_id = |group: &Self| {
            let mut members = group.members.iter();
            members.position(|member| !member.is_server() && member.id == hello.id)
        };
        if let Some(at) = with_id(self)
            && context.is_same(&self.members[at].address, &hello.sender)
        {
            return Some(at);
        }
        if context.resolve(&hello.sender) != Resolution::Known {
            return None;
        }
        if let Some(other) = self.find(&hello.sender, context) {
            if self.members[other].is_server() {
                return None;
            }
            self.notice("+sentinel-invalid-addr", other, context);
            self.remove(other, context);
        }
        let known = with_id(self).inspect(|&moved| self.remove(moved, context));
        let member = Member::new(
            Role::Sentinel,
            hello.sender.clone(),
            hello.id.clone(),
            context.now,
        );
        let at = self.add(member, context)?;
        if known.is_some() {
            let primary = self.describe(PRIMARY, context);
            let HostPort { host, port } = &hello.sender;
            let text = format!("{primary} ip {host} port {port} for {}", hello.id);
            self.announce(Level::Notice, "+sentinel-address-switch", text, context);
        } else {
            self.notice("+sentinel", at, context);
        }
        Some(at)
    }

    /// Adopts the sender's primary, if a later failover chose it.
    fn adopt(&mut self, hello: Hello, sender: usize, context: &mut SentinelContext) {
        if hello.config_epoch <= self.config_epoch {
            return;
        }
        let mut place = self.find(&hello.primary, context);
        if place.is_none() && context.resolve(&hello.primary) == Resolution::Known {
            place = self.find(&hello.primary, context).or_else(|| {
                let new = Member::new(Role::Replica, hello.primary, String::new(), context.now);
                self.add(new, context)
            });
        }
        let Some(new) = place.filter(|&at| self.members[at].is_server()) else {
            return;
        };
        self.config_epoch = hello.config_epoch;
        context.ledger.note_change();
        self.drop_failover();
        if new != PRIMARY {
            self.warn("+config-update-from", sender, context);
            self.run_reconfig_script("observer", new, context);
            self.switch_to(new, context);
        }
    }
}
