//! Sentinel's logic: monitoring primaries, agreeing that one is down, and replacing it. It does no I/O. Pass
//! every input to [`Sentinel::handle`]. Call [`Sentinel::advance`] after that, and at least every [`TICK`], and
//! carry out its outputs in order.

mod commands;
mod context;
mod election;
mod failover;
mod group;
mod handle;
mod hello;
mod ledger;
mod link;
mod member;
mod names;
mod overview;
mod periods;
mod probes;
mod reports;
mod scripts;
#[cfg(test)]
mod tests;
mod value;

use std::collections::BTreeMap;
use std::net::IpAddr;

use self::context::SentinelContext;
use self::group::Group;
pub use self::handle::SentinelHandle;
pub use self::hello::HELLO_CHANNEL;
pub use self::overview::{GroupOverview, Overview};
pub use self::value::Value;
use crate::config::sentinel::{HostPort, SentinelState, Words};
use crate::primitives::time::Millis;
pub use crate::resp::Malformed;

pub const TICK: Millis = 50;

/// An ID is never reused, so an input from a closed link can be recognised and ignored.
pub type LinkId = u64;
/// Chosen by the caller, to match a command with its answer.
pub type Ticket = u64;
pub type ScriptId = u64;

#[derive(Debug)]
pub enum Input {
    /// SENTINEL or PUBLISH, under its real name.
    Command(Ticket, Words),
    /// The link is up. The address is this end's.
    Connected(LinkId, IpAddr),
    Received(LinkId, Value),
    /// The link has broken, or could not connect.
    Closed(LinkId),
    /// Whether the last [`SentinelOutput::Persist`] is on the disk.
    Persisted(bool),
    /// An empty list means that the lookup failed.
    Resolved(String, Vec<IpAddr>),
    /// Holds the script's process ID.
    ScriptBegan(ScriptId, u32),
    /// Holds the script's exit code, or `None` if a signal ended it.
    ScriptEnded(ScriptId, Option<i32>),
}

#[derive(Debug)]
pub enum SentinelOutput {
    Answer(Ticket, Value),
    Connect(LinkId, HostPort),
    Send(LinkId, Words),
    Close(LinkId),
    /// Save this state. No further save is requested until [`Input::Persisted`].
    Persist(Box<SentinelState>),
    Resolve(String),
    /// To be logged, and published on the channel of its name.
    Event(Level, &'static str, String),
    Log(Level, String),
    /// A path and its arguments.
    RunScript(ScriptId, Words),
    KillScript(ScriptId),
    SetLogLevel(Vec<u8>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Verbose,
    Notice,
    /// These events also go to the notification script.
    Warning,
}

/// What a Sentinel needs to know about its own process.
#[derive(Clone)]
pub struct ProcessInfo {
    /// The port at which other Sentinels reach this one.
    pub port: u16,
    /// This Sentinel's `requirepass`. It is sent to other Sentinels if there is no `sentinel-pass`.
    pub password: Vec<u8>,
    pub log_level: Vec<u8>,
    pub is_log_level: fn(&[u8]) -> bool,
    pub is_executable: fn(&[u8]) -> bool,
    pub seed: u64,
}

pub struct Sentinel {
    groups: BTreeMap<String, Group>,
    context: SentinelContext,
    /// Commands that wait for a name to be resolved.
    parked: Vec<(Ticket, Words)>,
}

impl Sentinel {
    /// `state` must have an ID and be saved already. `now` comes from a clock that never goes back.
    pub fn new(state: SentinelState, process_info: ProcessInfo, now: Millis) -> Self {
        let mut context = SentinelContext::new(&state, process_info, now);
        let groups = state.groups.into_iter();
        let groups = groups
            .map(|(name, group)| (name.clone(), Group::new(name, group, &mut context)))
            .collect();
        Self {
            groups,
            context,
            parked: Vec::new(),
        }
    }

    pub fn handle(&mut self, now: Millis, input: Input) {
        self.context.set_time(now);
        let context = &mut self.context;
        match input {
            Input::Command(ticket, words) => self.command(ticket, words),
            Input::Connected(link, ip) => {
                if let Some((group, at)) = owner(&mut self.groups, link) {
                    group.greet(at, link, ip, context);
                }
            }
            Input::Received(link, value) => {
                let owner = owner(&mut self.groups, link);
                let hello = owner.and_then(|(group, at)| group.receive(at, link, value, context));
                hello.inspect(|hello| self.hear(hello));
            }
            Input::Closed(link) => {
                if let Some((group, at)) = owner(&mut self.groups, link) {
                    group.members[at].lose(link, context.now);
                }
            }
            Input::Persisted(is_done) => context.note_persisted(is_done),
            Input::Resolved(name, ips) => {
                if context.names.note(&name, ips) {
                    // Earlier INFO replies that mentioned this name were ignored, so ask again.
                    self.groups.values_mut().for_each(Group::want_reports);
                }
                for (ticket, words) in std::mem::take(&mut self.parked) {
                    self.command(ticket, words);
                }
            }
            Input::ScriptBegan(script, process) => context.scripts.note_start(script, process),
            Input::ScriptEnded(script, code) => context.end_script(script, code),
        }
    }

    /// Does whatever is due.
    pub fn advance(&mut self, now: Millis) -> Vec<SentinelOutput> {
        let context = &mut self.context;
        context.set_time(now);
        for group in self.groups.values_mut() {
            group.advance(context);
        }
        context.look_up_names();
        context.run_scripts();
        if context.ledger.begin_write(context.now) {
            let state = Box::new(self.state());
            self.context.outputs.push(SentinelOutput::Persist(state));
        }
        std::mem::take(&mut self.context.outputs)
    }

    fn state(&self) -> SentinelState {
        let context = &self.context;
        let groups = self.groups.iter();
        SentinelState {
            id: context.id.clone(),
            epoch: context.epoch,
            options: context.options.clone(),
            groups: groups
                .map(|(name, group)| (name.clone(), group.state(context)))
                .collect(),
        }
    }
}

/// The group and the index of the member that a link is connected to.
fn owner(groups: &mut BTreeMap<String, Group>, link: LinkId) -> Option<(&mut Group, usize)> {
    groups.values_mut().find_map(|group| {
        let at = group.members.iter().position(|member| member.has(link))?;
        Some((group, at))
    })
}
