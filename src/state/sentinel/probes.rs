//! Keeps a group's links open, sends what is due on them, and judges from the replies who is down.

use std::net::IpAddr;

use super::context::SentinelContext;
use super::group::{Group, PRIMARY};
use super::hello::HELLO_CHANNEL;
use super::link::Expected;
use super::member::Role;
use super::{Level, LinkId, Value};
use crate::config::sentinel::Words;
use crate::primitives::time::Millis;

impl Group {
    /// Builds a request, using the name that the member knows the command by.
    fn request(&self, at: usize, command: &str, arguments: &[&[u8]]) -> Words {
        let renamed = self.options.renames.get(command.as_bytes());
        let renamed = renamed.filter(|_| self.members[at].is_server());
        let name = renamed.map_or(command.as_bytes(), Vec::as_slice);
        [name]
            .iter()
            .chain(arguments)
            .map(|word| word.to_vec())
            .collect()
    }

    pub fn send(
        &mut self,
        at: usize,
        (command, arguments): (&str, &[&[u8]]),
        reply: Expected,
        context: &mut SentinelContext,
    ) {
        let words = self.request(at, command, arguments);
        self.members[at].link.send(words, reply, context);
    }

    fn ping_period(&self, context: &SentinelContext) -> Millis {
        context.periods.ping.min(self.options.down_after)
    }

    /// No request is sent while the same one is unanswered, so a silent member costs no memory.
    pub fn probe(&mut self, at: usize, context: &mut SentinelContext) {
        self.keep_links(at, context);
        let member = &self.members[at];
        if !member.link.is_up() {
            return;
        }
        let is_due =
            |reply, last, period| !member.link.awaits(reply) && context.is_due(last, period);
        let pings = is_due(
            Expected::Pong,
            member.health.pinged_at,
            self.ping_period(context),
        );
        let asks = member.is_server()
            && is_due(
                Expected::Report,
                member.report.asked_at,
                self.report_period(at, context),
            );
        let greets = is_due(
            Expected::HelloTaken,
            member.greeted_at,
            context.periods.hello,
        );
        if pings {
            let health = &mut self.members[at].health;
            health.pinged_at = Some(context.now);
            health.silent_since.get_or_insert(context.now);
            self.send(at, ("PING", &[]), Expected::Pong, context);
        }
        if asks {
            self.members[at].report.asked_at = Some(context.now);
            self.send(at, ("INFO", &[]), Expected::Report, context);
        }
        if greets {
            self.say_hello(at, context);
        }
    }

    fn keep_links(&mut self, at: usize, context: &mut SentinelContext) {
        let period = self.ping_period(context) / 4;
        let periods = context.periods;
        let member = &mut self.members[at];
        context.resolve(&member.address);
        // Reconnect if a ping goes unanswered. A connection to a host that has vanished would otherwise stay
        // open for a long time.
        let is_stuck = member.link.awaits(Expected::Pong)
            && context.has_lasted(member.health.pinged_at, self.options.down_after / 2)
            && context.has_lasted(member.link.opened_at, periods.least_link_life);
        if is_stuck {
            member.link.close(context);
        }
        let subscription = &mut member.subscription;
        if subscription.is_up()
            && context.age(subscription.heard_at) > 3 * periods.hello
            && context.has_lasted(subscription.opened_at, periods.least_link_life)
        {
            subscription.close(context);
        }
        member.link.keep_open(&member.address, period, context);
        if member.is_server() && member.link.is_up() {
            member
                .subscription
                .keep_open(&member.address, period, context);
        }
    }

    /// Logs in on a link that has come up, and names it.
    pub fn greet(&mut self, at: usize, id: LinkId, own_ip: IpAddr, context: &mut SentinelContext) {
        let is_subscription = self.members[at].subscription.is(id);
        let own = &context.options;
        let (user, password): (&[u8], &[u8]) = match self.members[at].role {
            Role::Sentinel if own.password.is_empty() => (b"", &context.process_info.password),
            Role::Sentinel => (&own.user, &own.password),
            _ => (&self.options.user, &self.options.password),
        };
        let mut requests = Vec::new();
        if !password.is_empty() {
            let credentials = &[user, password][usize::from(user.is_empty())..];
            requests.push((
                self.request(at, "AUTH", credentials),
                Expected::Consent("AUTH"),
            ));
        }
        let purpose = if is_subscription { "pubsub" } else { "cmd" };
        let name = format!("sentinel-{:.8}-{purpose}", context.id);
        let naming = self.request(at, "CLIENT", &[b"SETNAME", name.as_bytes()]);
        requests.push((naming, Expected::Anything));
        if is_subscription {
            let subscribing = self.request(at, "SUBSCRIBE", &[HELLO_CHANNEL]);
            requests.push((subscribing, Expected::Consent("SUBSCRIBE")));
        }

        let member = &mut self.members[at];
        let link = if is_subscription {
            &mut member.subscription
        } else {
            member.health.pinged_at = None;
            member.report.asked_at = None;
            member.greeted_at = None;
            member.opinion.asked_at = None;
            &mut member.link
        };
        link.own_ip = Some(own_ip);
        link.heard_at = context.now;
        for (words, reply) in requests {
            link.send(words, reply, context);
        }
    }

    /// Handles a reply. If it is a hello message, which may be about another group, it is returned.
    pub fn receive(
        &mut self,
        at: usize,
        id: LinkId,
        value: Value,
        context: &mut SentinelContext,
    ) -> Option<Vec<u8>> {
        let member = &mut self.members[at];
        let link = match member.link.is(id) {
            true => &mut member.link,
            false => &mut member.subscription,
        };
        link.heard_at = context.now;
        match (link.expected.pop_front(), value) {
            (Some(Expected::Pong), value) => self.take_pong(at, &value, context),
            (Some(Expected::Report), Value::Bulk(text)) => self.take_report(at, text, context),
            (Some(Expected::Opinion(epoch)), Value::Array(items)) if epoch == self.config_epoch => {
                self.take_opinion(at, &items, context);
            }
            (Some(Expected::Consent(command)), Value::Error(error)) => {
                // A link that is not subscribed is of no use. It is opened again, with the password of that time.
                if command == "SUBSCRIBE" {
                    link.close(context);
                }
                self.note_refusal(at, command, &error, context);
            }
            (None, Value::Array(items)) => {
                if let Ok([_, _, Value::Bulk(message)]) = <[_; 3]>::try_from(items) {
                    return Some(message);
                }
            }
            _ => {}
        }
        None
    }

    fn note_refusal(
        &mut self,
        at: usize,
        command: &str,
        error: &[u8],
        context: &mut SentinelContext,
    ) {
        // The error for an unknown command goes on to quote the arguments, which may be a password.
        let cause = error
            .split(|&byte| byte == b'\'')
            .next()
            .unwrap_or_default();
        let cause = &cause[..cause.len().min(200)];
        if std::mem::replace(&mut self.members[at].health.refusal, cause.into()) != cause {
            let who = self.describe(at, context);
            let cause = cause.escape_ascii();
            context.log(
                Level::Warning,
                format!("{command} is refused by {who}: {cause}"),
            );
        }
    }

    fn take_pong(&mut self, at: usize, reply: &Value, context: &mut SentinelContext) {
        let health = &mut self.members[at].health;
        health.replied_at = context.now;
        let code = match reply {
            Value::Status(text) => text.as_bytes(),
            Value::Error(text) => text.split(|&byte| byte == b' ').next().unwrap_or_default(),
            _ => b"",
        };
        match code {
            b"PONG" | b"LOADING" | b"MASTERDOWN" => {
                health.silent_since = None;
                health.well_at = context.now;
                health.has_script_been_killed = false;
                health.rebooted_at.take_if(|_| code == b"PONG");
            }
            b"BUSY" if health.down_since.is_some() && !health.has_script_been_killed => {
                health.has_script_been_killed = true;
                self.send(at, ("SCRIPT", &[b"KILL"]), Expected::Anything, context);
            }
            _ => {}
        }
    }

    /// Decides whether a member is down in this Sentinel's own view.
    pub fn judge(&mut self, at: usize, context: &mut SentinelContext) {
        let options = &self.options;
        let member = &mut self.members[at];
        let health = &mut member.health;
        let report = &member.report;
        let is_demoted = at == PRIMARY
            && report.role == Role::Replica
            && context.age(report.role_since) > options.down_after + 2 * context.periods.info;
        let is_down = is_demoted
            || context.has_lasted(health.silent_since, options.down_after)
            || context.has_lasted(health.rebooted_at, options.reboot_down_after);
        if is_down {
            health.last_down_at = Some(context.now);
        }
        if is_down != health.down_since.is_some() {
            health.down_since = is_down.then_some(context.now);
            self.warn(if is_down { "+sdown" } else { "-sdown" }, at, context);
            if at == PRIMARY {
                self.want_reports();
            }
        }
    }
}
