//! A client's line in CLIENT LIST, which ACL LOG shows too.

use std::fmt::Write;

use super::{Client, Ending, Endpoint, TrackingOptions};
use crate::catalog::{Registry, Topic};
use crate::primitives::time::Millis;
use crate::store::keyspace::Touch;

impl Client {
    pub fn describe(&self, now: Millis) -> Vec<u8> {
        let mut line = String::new();
        describe(&mut line, self, now).expect("a string takes any text");
        line.into()
    }

    pub fn age_in_seconds(&self, now: Millis) -> u64 {
        now.saturating_sub(self.connected_at) / 1000
    }

    pub fn idle_seconds(&self, now: Millis) -> u64 {
        now.saturating_sub(self.activity.last_active.get()) / 1000
    }

    /// The letters for the client's state, or `N` if none applies.
    pub fn flags(&self) -> String {
        let mode = self.mode();
        let activity = &self.activity;
        let flags = [
            (self.peer.is_replica(), 'S'),
            (self.peer.is_primary(), 'M'),
            (mode.subscribed, 'P'),
            (activity.queued.get() > 0, 'x'),
            (activity.is_monitor.get() > 0, 'O'),
            (
                self.waiter().is_some() || self.peer.is_waiting() || activity.is_paused.get() > 0,
                'b',
            ),
            (self.tracking.is_on(), 't'),
            (self.tracking.is_redirect_broken(), 'R'),
            (
                self.tracking.options().contains(TrackingOptions::BCAST),
                'B',
            ),
            (mode.ending != Ending::Open, 'c'),
            (matches!(self.endpoints.local, Endpoint::Unix(_)), 'U'),
            (activity.reads_from_replica.get() > 0, 'r'),
            (activity.is_spared.get() > 0, 'e'),
            (mode.touch == Touch::No, 'T'),
        ];
        let mut flags: String = flags
            .iter()
            .filter(|(set, _)| *set)
            .map(|(_, letter)| letter)
            .collect();
        if flags.is_empty() {
            flags.push('N');
        }
        flags
    }

    /// The letters for what the client has announced with CLIENT CAPA.
    pub fn capabilities(&self) -> &'static str {
        if self.activity.follows_redirects.get() > 0 {
            "r"
        } else {
            ""
        }
    }
}

fn describe(line: &mut String, client: &Client, now: Millis) -> std::fmt::Result {
    let mode = client.mode();
    let names = client.names();
    let activity = &client.activity;
    let last_id = activity.last_command.get().checked_sub(1);
    let command = last_id.map_or("NULL", |id| Registry::by_id(id as u16).name);
    let text = String::from_utf8_lossy;
    let user = client.user();
    let input = activity.pending_input.get();
    let output = activity.pending_output.get();

    let endpoints = &client.endpoints;
    write!(
        line,
        "id={} addr={} laddr={}",
        client.id.0, endpoints.remote, endpoints.local
    )?;
    write!(line, " fd={} name={}", endpoints.fd, text(&names.name))?;
    write!(line, " age={}", client.age_in_seconds(now))?;
    write!(line, " idle={}", client.idle_seconds(now))?;
    write!(line, " flags={} db={}", client.flags(), mode.db.index())?;
    let [channels, patterns, shard_channels] = Topic::ALL.map(|topic| client.subscriptions(topic));
    write!(
        line,
        " sub={channels} psub={patterns} ssub={shard_channels}"
    )?;
    write!(line, " multi={}", activity.queued.get() as i64 - 1)?;
    write!(line, " watch={}", activity.watched_keys.get())?;
    write!(
        line,
        " qbuf={input} qbuf-free={}",
        activity.spare_input.get()
    )?;
    // Arguments are read in place, and a connection has no fixed buffer for replies.
    write!(
        line,
        " argv-mem=0 multi-mem={}",
        activity.queued_bytes.get()
    )?;
    write!(
        line,
        " rbs=0 rbp=0 obl=0 oll={}",
        activity.output_pieces.get()
    )?;
    write!(line, " omem={output} tot-mem={}", activity.held_bytes())?;
    write!(line, " events={}", if output > 0 { "rw" } else { "r" })?;
    write!(
        line,
        " cmd={command} user={} redir={} resp={}",
        text(user.name()),
        client.tracking.shown_redirect(),
        mode.protocol as u8
    )?;
    write!(
        line,
        " lib-name={} lib-ver={}",
        text(&names.library),
        text(&names.library_version)
    )?;
    write!(line, " io-thread={}", client.worker())?;
    write!(line, " tot-net-in={}", activity.input_bytes.get())?;
    write!(line, " tot-net-out={}", activity.output_bytes.get())?;
    let unfinished = u64::from(client.waiter().is_some());
    write!(
        line,
        " tot-cmds={}",
        activity.commands.get().saturating_sub(unfinished)
    )?;
    write!(line, " capa={}", client.capabilities())?;
    writeln!(line, " tot-cpu-usec={}", activity.cpu_nanos.get() / 1000)
}
