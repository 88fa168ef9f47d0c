//! What a server with one thread would send to each connection, given the turns in their order.

use std::collections::{BTreeSet, VecDeque};

use crate::database::{Database, count};
use crate::driver::{Action, TurnRecord};
use crate::generator::Command;
use crate::support::Value;

#[derive(Default)]
struct Connection {
    db: usize,
    queue: Option<Vec<Command>>,
    watched: Vec<(usize, String)>,
    is_doomed: bool,
    channels: BTreeSet<String>,
    /// What the server sent that the model has yet to account for.
    received: VecDeque<Value>,
}

struct Waiter {
    connection: usize,
    command: Command,
    deadline: u64,
}

impl Waiter {
    fn awaits(&self, key: &String) -> bool {
        let keys = &self.command[1..self.command.len() - 1];
        if self.command[0] == "BLMOVE" {
            keys[0] == *key
        } else {
            keys.contains(key)
        }
    }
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
}

fn push(words: &[&str], last: Value) -> Value {
    Value::Push(words.iter().map(Value::bulk).chain([last]).collect())
}

impl Model {
    /// `received` is all that the server sent to each connection.
    pub fn new(received: Vec<Vec<Value>>) -> Self {
        let connection = |received: Vec<Value>| Connection {
            received: received.into(),
            ..Connection::default()
        };
        Self {
            databases: vec![Database::default(); 16],
            connections: received.into_iter().map(connection).collect(),
            waiters: Vec::new(),
            messages: Vec::new(),
            now: 0,
        }
    }

    /// Applies the next turn, and panics if the server sent anything else.
    pub fn check(&mut self, turn: &TurnRecord) {
        self.now = self.now.max(turn.clock_micros.unwrap_or(0) / 1000);
        self.databases
            .iter_mut()
            .for_each(|database| database.expire(self.now));
        self.follow_up();
        for (connection, action) in &turn.actions {
            match action {
                Action::Run(command) => self.command(*connection, command),
                Action::Timer => self.time_out(*connection),
            }
        }
    }

    pub fn finish(&self) {
        for connection in &self.connections {
            assert_eq!(connection.received.front(), None, "nothing called for this");
        }
    }

    pub fn keys_without_deadline(&self) -> usize {
        self.databases
            .iter()
            .map(Database::keys_without_deadline)
            .sum()
    }

    fn expect(&mut self, connection: usize, value: Value, cause: &[String]) {
        let received = self.connections[connection].received.pop_front();
        assert_eq!(
            received,
            Some(value),
            "connection {connection}, for {cause:?}"
        );
    }

    fn command(&mut self, index: usize, command: &Command) {
        let connection = &mut self.connections[index];
        let reply = match (command[0].as_str(), &mut connection.queue) {
            ("EXEC", _) => self.exec(index),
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
                deadline: self.now + (seconds * 1000.0) as u64,
            });
            return;
        }
        self.expect(index, reply, command);
        for (subscriber, message) in std::mem::take(&mut self.messages) {
            self.expect(subscriber, message, command);
        }
        self.follow_up();
    }

    fn exec(&mut self, index: usize) -> Value {
        let connection = &mut self.connections[index];
        let queue = connection.queue.take().expect("EXEC follows MULTI");
        connection.watched.clear();
        if std::mem::take(&mut connection.is_doomed) {
            return Value::Null;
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
        match words[..] {
            ["SELECT", db] => connection.db = db.parse().unwrap(),
            ["MULTI"] => connection.queue = Some(Vec::new()),
            ["WATCH", key] => connection.watched.push((connection.db, key.to_owned())),
            ["DBSIZE"] => return database.size_nearest(&connection.received[0]),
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
                    if !ready.contains(&key) {
                        ready.push_back(key);
                    }
                }
                let Some(key) = ready.pop_front() else { break };
                self.serve(db, &key);
            }
        }
    }

    fn serve(&mut self, db: usize, key: &String) {
        while self.databases[db].has_list(key) {
            let is_next = |waiter: &Waiter| {
                self.connections[waiter.connection].db == db && waiter.awaits(key)
            };
            let Some(at) = self.waiters.iter().position(is_next) else {
                return;
            };
            let Waiter {
                connection,
                command,
                ..
            } = self.waiters.remove(at);
            let reply = self.reply(connection, &command);
            self.expect(connection, reply, &command);
        }
    }

    fn time_out(&mut self, connection: usize) {
        let is_late =
            |waiter: &Waiter| waiter.connection == connection && waiter.deadline < self.now;
        if let Some(at) = self.waiters.iter().position(is_late) {
            let command = self.waiters.remove(at).command;
            self.expect(connection, Value::Null, &command);
        }
    }
}
