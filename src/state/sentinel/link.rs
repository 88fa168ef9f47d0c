//! One connection to a server or another Sentinel, and the replies that are expected on it.

use std::collections::VecDeque;
use std::net::IpAddr;

use super::context::SentinelContext;
use super::{LinkId, SentinelOutput};
use crate::config::sentinel::{HostPort, Words};
use crate::primitives::time::Millis;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Expected {
    Pong,
    Report,
    HelloTaken,
    /// Whether the primary of this configuration epoch is down, and a vote.
    Opinion(u64),
    /// A reply that matters only if it is an error. The name of the command is for the log.
    Consent(&'static str),
    Anything,
}

#[derive(Default)]
pub struct SentinelLink {
    /// Set from when the connection is requested.
    id: Option<LinkId>,
    /// This end's address. It is set once the connection is up.
    pub own_ip: Option<IpAddr>,
    pub opened_at: Option<Millis>,
    pub heard_at: Millis,
    pub expected: VecDeque<Expected>,
}

impl SentinelLink {
    pub fn is(&self, id: LinkId) -> bool {
        self.id == Some(id)
    }

    pub fn is_up(&self) -> bool {
        self.own_ip.is_some()
    }

    /// Whether it is up, and all that was sent on it has been answered.
    pub fn is_settled(&self) -> bool {
        self.is_up() && self.expected.is_empty()
    }

    pub fn awaits(&self, reply: Expected) -> bool {
        self.expected.contains(&reply)
    }

    /// Connects, unless it is connected or has tried within the period.
    pub fn keep_open(&mut self, address: &HostPort, period: Millis, context: &mut SentinelContext) {
        if self.id.is_none() && address.port != 0 && context.is_due(self.opened_at, period) {
            let id = context.new_link();
            self.id = Some(id);
            self.opened_at = Some(context.now);
            context
                .outputs
                .push(SentinelOutput::Connect(id, address.clone()));
        }
    }

    pub fn send(&mut self, words: Words, reply: Expected, context: &mut SentinelContext) {
        if let (Some(id), true) = (self.id, self.is_up()) {
            self.expected.push_back(reply);
            context.outputs.push(SentinelOutput::Send(id, words));
        }
    }

    pub fn close(&mut self, context: &mut SentinelContext) {
        context.outputs.extend(self.id.map(SentinelOutput::Close));
        self.forget();
    }

    pub fn forget(&mut self) {
        *self = Self {
            opened_at: self.opened_at,
            ..Self::default()
        };
    }
}
