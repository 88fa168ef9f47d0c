//! The replicas of this server. Each is an ordinary connection, whose worker pulls its output whenever the
//! socket can take more: first from the replica's own queue, and then from the shared backlog.

use std::collections::VecDeque;
use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Relaxed, Release};

use bytes::Bytes;

use super::compatibility::Compatibility;
use super::{ReplId, Replication, ReplicationState};
use crate::primitives::time::Millis;
use crate::state::clients::{Client, ClientId, Clients, Ending, Endpoint, Greeting, Replies};

/// The most that one pull takes.
const PULL_BYTES: usize = 1 << 20;
/// A replica that waits for its snapshot gets an empty line this often.
const KEEPALIVE: Millis = 1000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    AwaitingCut,
    /// Its snapshot is being written to a file.
    AwaitingFile,
    Receiving,
    /// The whole snapshot is queued. Nothing more is sent until the replica acknowledges it, because the
    /// replica finds the end marker only if nothing follows.
    Loading,
    Online,
}

impl Stage {
    /// The stage as INFO names it.
    pub fn name(self) -> &'static str {
        match self {
            Self::AwaitingCut | Self::AwaitingFile => "wait_bgsave",
            Self::Receiving | Self::Loading => "send_bulk",
            Self::Online => "online",
        }
    }
}

pub struct Follower {
    pub client: Arc<Client>,
    pub greeting: Greeting,
    pub compatibility: Compatibility,
    pub stage: Stage,
    pub attached_at: Millis,
    /// The stream offset up to which the replica has been sent data, or which its snapshot will cover.
    pub cursor: Option<u64>,
    /// The offsets that the replica reports as applied, and as synced to its AOF.
    pub applied: u64,
    pub synced: u64,
    pub lag_seconds: u64,
    /// The marker that ends the replica's streamed snapshot.
    pub ending: Option<ReplId>,
    /// Whether the replica has sent an acknowledgement. Until then it may have no data, whatever the offsets
    /// say.
    has_answered: bool,
    answered_at: Millis,
    queue: VecDeque<Bytes>,
    queued_bytes: usize,
    /// The replica's total traffic when that last changed, and the time of the change.
    heard: (u64, Millis),
    greeted_at: Millis,
    over_soft_limit_since: Option<Millis>,
}

impl Follower {
    /// The address that the replica announces.
    pub fn address(&self) -> (String, u16) {
        let seen = match &self.client.endpoints.remote {
            Endpoint::Tcp(address) => address.ip().to_canonical().to_string(),
            Endpoint::Unix(_) => "/unixsocket".into(),
        };
        (
            self.greeting.host.clone().unwrap_or(seen),
            self.greeting.port,
        )
    }

    pub fn name(&self) -> String {
        let (host, port) = self.address();
        format!("{host}:{port}")
    }

    pub fn has_reached(&self, offset: u64) -> bool {
        self.has_answered && self.applied >= offset
    }

    pub fn queued_bytes(&self) -> usize {
        self.queued_bytes
    }

    pub fn send(&mut self, bytes: impl Into<Bytes>, clients: &Clients) {
        let bytes = bytes.into();
        self.queued_bytes += bytes.len();
        self.queue.push_back(bytes);
        self.alert(clients);
    }

    /// The replica may answer as soon as it has the last byte, so the stage changes in the same step that
    /// queues it.
    pub fn end_transfer(&mut self, clients: &Clients) {
        self.stage = if self.ending.is_some() {
            Stage::Loading
        } else {
            Stage::Online
        };
        let ending = self.ending.take().map_or(Vec::new(), |mark| mark.0.into());
        self.send(ending, clients);
    }

    pub(super) fn alert(&self, clients: &Clients) {
        if !self.client.peer.has_feed.swap(true, AcqRel) {
            clients.alert(&self.client);
        }
    }

    /// Whether the replica has been silent for longer than `timeout`.
    fn is_silent(&mut self, now: Millis, timeout: Millis) -> bool {
        let activity = &self.client.activity;
        let is_receiving = self.stage == Stage::Receiving || self.queued_bytes > 0;
        let traffic = activity.input_bytes.total()
            + if is_receiving {
                activity.output_bytes.total()
            } else {
                0
            };
        let is_excused = match self.stage {
            Stage::AwaitingCut | Stage::AwaitingFile => true,
            _ => self.queued_bytes == 0 && (is_receiving || self.greeting.uses_old_sync),
        };
        if is_excused || traffic != self.heard.0 {
            self.heard = (traffic, now);
        }
        now > self.heard.1 + timeout
    }
}

#[derive(Default)]
pub struct Followers(Vec<Follower>);

impl Followers {
    pub fn iter(&self) -> impl Iterator<Item = &Follower> + Clone {
        self.0
            .iter()
            .filter(|follower| !follower.client.is_killed())
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Follower> {
        self.0
            .iter_mut()
            .filter(|follower| !follower.client.is_killed())
    }

    pub fn online(&self) -> impl Iterator<Item = &Follower> + Clone {
        self.iter()
            .filter(|follower| follower.stage == Stage::Online)
    }

    pub fn find(&mut self, id: ClientId) -> Option<&mut Follower> {
        self.iter_mut().find(|follower| follower.client.id == id)
    }

    /// Turns a client that is waiting for its reply to SYNC or PSYNC into a replica. It gets no replies from
    /// then on, only the replication stream.
    pub fn attach(&mut self, client: &Arc<Client>, now: Millis) -> &mut Follower {
        client.peer.is_replica.store(true, Relaxed);
        client.change_mode(|mode| mode.replies = Replies::Off);
        self.0.push_mut(Follower {
            client: Arc::clone(client),
            greeting: client.peer.greet(|greeting| greeting.clone()),
            compatibility: Compatibility::default(),
            stage: Stage::AwaitingCut,
            attached_at: now,
            cursor: None,
            applied: 0,
            synced: 0,
            lag_seconds: 0,
            ending: None,
            has_answered: false,
            answered_at: now,
            queue: VecDeque::new(),
            queued_bytes: 0,
            heard: (0, now),
            greeted_at: now,
            over_soft_limit_since: None,
        })
    }

    /// Disconnects all replicas. They must sync again, because the stream's ID or contents have changed.
    pub fn dismiss(&mut self, clients: &Clients) {
        self.0
            .drain(..)
            .for_each(|follower| clients.kill(&follower.client));
    }
}

impl Replication {
    /// Appends a replica's next bytes.
    pub fn pull(&self, client: &Client, out: &mut Vec<u8>) {
        let ReplicationState {
            followers, history, ..
        } = &mut *self.state();
        let start = out.len();
        let mut has_more = false;
        if let Some(follower) = followers.find(client.id) {
            while out.len() - start < PULL_BYTES
                && let Some(piece) = follower.queue.pop_front()
            {
                follower.queued_bytes -= piece.len();
                out.extend_from_slice(&piece);
            }
            has_more = !follower.queue.is_empty();
            if !has_more && follower.stage == Stage::Online {
                match &mut follower.cursor {
                    Some(cursor) => {
                        let before = out.len();
                        let len = history.read(*cursor, PULL_BYTES, out);
                        follower
                            .compatibility
                            .blank_out(&mut out[before..], *cursor);
                        *cursor += len as u64;
                        has_more = *cursor < history.offset();
                    }
                    None => client.change_mode(|mode| mode.ending = Ending::Close),
                }
            }
        }
        client.peer.has_feed.store(has_more, Release);
        self.counts.output_bytes.add((out.len() - start) as u64);
    }

    /// Handles REPLCONF ACK. Returns whether the control thread may be waiting for it.
    pub fn acknowledge(
        &self,
        id: ClientId,
        applied: u64,
        synced: Option<u64>,
        now: Millis,
        clients: &Clients,
    ) -> bool {
        self.change(|state| {
            let Some(follower) = state.followers.find(id) else {
                return false;
            };
            let has_synced_more = synced > Some(follower.synced);
            follower.applied = follower.applied.max(applied);
            follower.synced = follower.synced.max(synced.unwrap_or(0));
            follower.answered_at = now;
            follower.lag_seconds = 0;
            follower.has_answered = true;
            if follower.stage == Stage::Loading {
                tracing::info!("Synchronization with replica {} succeeded", follower.name());
                follower.stage = Stage::Online;
                follower.alert(clients);
            }
            state.end_waits(now, clients);
            has_synced_more || state.failover != super::Failover::None
        })
    }

    pub(super) fn review_followers(
        &self,
        state: &mut ReplicationState,
        now: Millis,
        clients: &Clients,
    ) {
        state.followers.0.retain(|follower| {
            if follower.client.is_killed() {
                tracing::info!("Connection with replica {} lost", follower.name());
            }
            !follower.client.is_killed()
        });
        let offset = state.history.offset();
        let limit = state.lag_limit();
        for follower in state.followers.iter_mut() {
            follower.lag_seconds = now.saturating_sub(follower.answered_at) / 1000;
            if follower.stage <= Stage::AwaitingFile && now >= follower.greeted_at + KEEPALIVE {
                follower.greeted_at = now;
                follower.send(&b"\n"[..], clients);
            }
            let behind = follower.cursor.map_or(0, |cursor| offset - cursor) as usize;
            let since = &mut follower.over_soft_limit_since;
            *since = since
                .or(Some(now))
                .filter(|_| limit.soft > 0 && behind >= limit.soft);
            if since.is_some_and(|since| now > since + limit.soft_seconds * 1000) {
                self.drop_follower(
                    follower,
                    "it has been behind for longer than client-output-buffer-limit allows",
                    clients,
                );
            } else if follower.is_silent(now, state.settings.timeout * 1000) {
                self.drop_follower(follower, "it has been silent for repl-timeout", clients);
            }
        }
    }

    /// Aborts a replica's full sync. The replica reconnects by itself.
    pub fn fail_sync(&self, follower: &Follower, cause: impl Display, clients: &Clients) {
        let name = follower.name();
        tracing::warn!("The full sync of replica {name} has failed: {cause}");
        self.counts.failed_syncs.add(1);
        clients.kill(&follower.client);
    }

    pub(super) fn drop_follower(&self, follower: &Follower, reason: &str, clients: &Clients) {
        tracing::warn!("Dropping replica {}: {reason}", follower.name());
        self.counts.dropped_replicas.add(1);
        clients.kill(&follower.client);
    }
}
