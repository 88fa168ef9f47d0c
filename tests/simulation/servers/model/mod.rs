//! What a server with one thread would send to each connection, given the turns in their order.

mod limits;
mod waiters;

use std::collections::{BTreeSet, VecDeque};

use support::Value;

use self::waiters::Waiter;
pub use self::waiters::dismissal;
use super::contents::Contents;
use super::coverage::Event;
use super::generator::Command;
use super::record::{Action, Conditions, Transcript, Turn};
use crate::simulation::database::{Database, count};

/// Which of the replies that a server has sent must be reflected in its files after a crash.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Durability {
    Nothing,
    Writes,
    /// No client has seen anything that they lack.
    Replies,
}

#[derive(Default)]
struct Connection {
    db: usize,
    queue: Option<Vec<Command>>,
    watched: Vec<(usize, String)>,
    is_doomed: bool,
    /// A command was refused while it was queueing.
    is_spoiled: bool,
    is_dismissed: bool,
    channels: BTreeSet<String>,
    /// With the replies that the model has yet to account for.
    transcript: Transcript,
}

pub struct Model {
    databases: Vec<Database>,
    connections: Vec<Connection>,
    /// In the order of arrival.
    waiters: Vec<Waiter>,
    /// Published by the command at hand, whose own reply comes first.
    messages: Vec<(usize, Value)>,
    /// In milliseconds. It never goes back, whatever the clock does.
    now: u64,
    /// The ticks of the turn at hand.
    posted_at: u64,
    ended_at: u64,
    conditions: Conditions,
    /// The reply to a WAIT that has just run: so many replicas came to have the present state.
    pub acknowledged_by: Option<usize>,
    /// The weakest durability that covers a reply that has just been sent.
    least_durability: Option<Durability>,
    /// The keys that have changed since the last state that the files hold.
    unsaved: BTreeSet<(usize, String)>,
    /// The command at hand has looked at one of them. Any other read says nothing about the files.
    has_seen_unsaved: bool,
}

fn push(words: &[&str], last: Value) -> Value {
    Value::Push(words.iter().map(Value::bulk).chain([last]).collect())
}

/// The key in the name of an entry of [`Contents`].
fn key_of(name: &str) -> &str {
    name.split(' ').next().unwrap()
}

impl Model {
    pub fn new(start: &Contents, transcripts: Vec<Transcript>, conditions: Conditions) -> Self {
        let mut databases = vec![Database::default(); 16];
        for ((db, key), stored) in &start.0 {
            databases[*db].restore(key, &stored.parts, stored.deadline);
            databases[*db].restore_tags(key_of(key), &stored.tags);
        }
        let connection = |transcript| Connection {
            transcript,
            ..Connection::default()
        };
        Self {
            databases,
            connections: transcripts.into_iter().map(connection).collect(),
            waiters: Vec::new(),
            messages: Vec::new(),
            now: 0,
            posted_at: 0,
            ended_at: 0,
            conditions,
            acknowledged_by: None,
            least_durability: None,
            unsaved: BTreeSet::new(),
            has_seen_unsaved: false,
        }
    }

    /// A promoted or restarted server may hold any number of expired or invalidated keys, which no reader could see.
    pub fn allow_for_hidden_keys(&mut self) {
        for database in &mut self.databases {
            database.expired = u32::MAX as usize;
        }
    }

    pub fn begin(&mut self, turn: &Turn) {
        self.posted_at = turn.posted_at;
        self.ended_at = turn.ended_at;
        self.now = turn.place.map_or(self.now, |place| place.time / 1000);
        for database in &mut self.databases {
            database.expire(self.now);
            Event::FieldExpired.add(database.expire_fields(self.now));
        }
        self.follow_up();
    }

    /// Panics if the server sent anything else than this calls for.
    pub fn act(&mut self, action: &Action) {
        tracing::debug!(
            "tick {}, at {} ms: {action:.200?}",
            self.posted_at,
            self.now
        );
        match *action {
            Action::Run(index, ref command) => self.command(index, command),
            Action::Timer(index) => {
                self.take_dismissal(index);
                self.time_out(index);
            }
            Action::Leave(index) => {
                self.take_dismissal(index);
                self.waiters.retain(|waiter| waiter.connection != index);
                self.connections[index].channels.clear();
            }
            Action::Evict(db, ref key) => self.evict(db, key),
        }
    }

    pub fn finish(&self) {
        for connection in &self.connections {
            assert_eq!(
                connection.transcript.replies.front(),
                None,
                "nothing called for this"
            );
        }
    }

    /// Whether a reply that this durability covers has been sent since the last call.
    pub fn has_released_durable_reply(&mut self, durability: Durability) -> bool {
        self.least_durability
            .take()
            .is_some_and(|least| durability >= least)
    }

    /// Notes that the files hold the present state.
    pub fn note_saved(&mut self) {
        self.unsaved.clear();
    }

    /// Apart from keys that have expired by now, or by that millisecond.
    pub fn holds(&self, contents: &Contents, time: u64) -> bool {
        let now = self.now.max(time);
        contents.live_at(now).all(|((db, key), stored)| {
            self.databases[*db].holds(key, &stored.parts, stored.deadline)
                && self.databases[*db].tags_of(key_of(key)) == stored.tags
        }) && contents.live_at(now).count()
            == self
                .databases
                .iter()
                .map(|database| database.entries_live_at(now))
                .sum::<usize>()
    }

    pub fn has_fields_expired_at(&self, time: u64) -> bool {
        self.databases
            .iter()
            .any(|it| it.has_fields_expired_at(time))
    }

    /// Whether the command at hand has written.
    fn has_changes(&self) -> bool {
        self.databases.iter().any(|it| !it.changed.is_empty())
    }

    /// Whether a connection left during the turn or before, and got nothing from here on.
    fn has_gone(&self, index: usize) -> bool {
        let transcript = &self.connections[index].transcript;
        transcript.replies.is_empty()
            && transcript
                .left_at
                .is_some_and(|left_at| left_at < self.ended_at)
    }

    fn expect(&mut self, index: usize, value: Value, cause: &[String]) {
        self.take_dismissal(index);
        if self.has_gone(index) {
            return;
        }
        let transcript = &mut self.connections[index].transcript;
        let is_message = matches!(value, Value::Push(_));
        assert_eq!(
            transcript.replies.pop_front(),
            Some(value),
            "connection {index} at tick {}, for {cause:?}",
            self.posted_at
        );
        if let Some(released) = transcript.released.checked_sub(1) {
            transcript.released = released;
            let is_write = !is_message && self.has_changes();
            let is_telling = is_message || self.has_seen_unsaved;
            if is_write || (is_telling && self.least_durability.is_none()) {
                self.least_durability = Some(if is_write {
                    Durability::Writes
                } else {
                    Durability::Replies
                });
            }
        }
    }

    fn command(&mut self, index: usize, command: &Command) {
        self.has_seen_unsaved = false;
        let refusal = self.refusal(self.connections[index].transcript.replies.front());
        let connection = &mut self.connections[index];
        assert!(
            !connection.is_dismissed,
            "a dismissed client ran {command:?}"
        );
        let reply = match (command[0].as_str(), &mut connection.queue) {
            ("EXEC", _) => self.exec(index, refusal),
            (_, queue) if let Some(refusal) = refusal => {
                connection.is_spoiled = queue.is_some();
                refusal
            }
            ("WAIT", _) => return self.wait_for_replicas(index),
            ("EVAL", _) => self.script(index, &command[3 + command[2].parse::<usize>().unwrap()..]),
            (_, Some(queue)) => {
                queue.push(command.clone());
                Value::simple("QUEUED")
            }
            _ => self.reply(index, command),
        };
        if command[0].starts_with("BL") && reply == Value::Null {
            let seconds: f64 = command[command.len() - 1].parse().unwrap();
            self.waiters.push(Waiter {
                connection: index,
                command: command.clone(),
                deadline: self.now + (seconds * 1000.0).ceil() as u64,
            });
            return;
        }
        if self.has_changes() {
            self.check_may_change("a write");
        }
        self.expect(index, reply, command);
        for (subscriber, message) in std::mem::take(&mut self.messages) {
            self.expect(subscriber, message, command);
        }
        self.follow_up();
    }

    fn script(&mut self, index: usize, lines: &[String]) -> Value {
        let given = self.connections[index].transcript.replies[0]
            .as_items()
            .unwrap_or_default()
            .to_vec();
        let mut run = |at, line: &String| {
            let command = line.split(' ').map(String::from).collect();
            self.refusal(given.get(at))
                .unwrap_or_else(|| self.reply(index, &command))
        };
        Value::Array(
            lines
                .iter()
                .enumerate()
                .map(|(at, line)| run(at, line))
                .collect(),
        )
    }

    fn exec(&mut self, index: usize, refusal: Option<Value>) -> Value {
        let connection = &mut self.connections[index];
        let queue = connection.queue.take().expect("EXEC follows MULTI");
        connection.watched.clear();
        let is_doomed = std::mem::take(&mut connection.is_doomed);
        let is_spoiled = std::mem::take(&mut connection.is_spoiled);
        let spoiled = is_spoiled
            .then(|| Value::error("EXECABORT Transaction discarded because of previous errors."));
        if let Some(reply) = refusal.or(spoiled).or(is_doomed.then_some(Value::Null)) {
            return reply;
        }
        Value::Array(
            queue
                .iter()
                .map(|command| self.reply(index, command))
                .collect(),
        )
    }

    fn reply(&mut self, index: usize, command: &Command) -> Value {
        let words: Vec<&str> = command.iter().map(String::as_str).collect();
        let connection = &mut self.connections[index];
        let database = &mut self.databases[connection.db];
        let reads_all = matches!(words[0], "DBSIZE" | "KEYS");
        self.has_seen_unsaved |= (self.unsaved.iter())
            .any(|(db, key)| *db == connection.db && (reads_all || command.contains(key)));
        match words[..] {
            ["SELECT", db] => connection.db = db.parse().unwrap(),
            ["MULTI"] => connection.queue = Some(Vec::new()),
            ["WATCH", key] => connection.watched.push((connection.db, key.to_owned())),
            ["DBSIZE"] => return database.size_nearest(&connection.transcript.replies[0]),
            ["SUBSCRIBE", channel] => {
                connection.channels.insert(channel.to_owned());
                return push(&["subscribe", channel], count(connection.channels.len()));
            }
            ["UNSUBSCRIBE", channel] => {
                connection.channels.remove(channel);
                return push(&["unsubscribe", channel], count(connection.channels.len()));
            }
            ["PUBLISH", channel, payload] => return self.publish(channel, payload),
            _ => return database.apply(&words, self.now),
        }
        Value::ok()
    }

    fn publish(&mut self, channel: &str, payload: &str) -> Value {
        let before = self.messages.len();
        for (index, connection) in self.connections.iter().enumerate() {
            if connection.channels.contains(channel) {
                self.messages
                    .push((index, push(&["message", channel], Value::bulk(payload))));
            }
        }
        count(self.messages.len() - before)
    }

    /// Dooms watchers and serves waiters, key by key in the order of the changes.
    fn follow_up(&mut self) {
        for db in 0..self.databases.len() {
            let mut ready = VecDeque::new();
            loop {
                for key in std::mem::take(&mut self.databases[db].changed) {
                    for connection in &mut self.connections {
                        connection.is_doomed |= connection.watched.contains(&(db, key.clone()));
                    }
                    self.unsaved.insert((db, key.clone()));
                    if !ready.contains(&key) {
                        ready.push_back(key);
                    }
                }
                let Some(key) = ready.pop_front() else { break };
                self.serve(db, &key);
            }
        }
    }
}
