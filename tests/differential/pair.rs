//! A connection to each server, kept in lockstep, and the history that explains a difference.

use std::collections::VecDeque;
use std::{fmt, io};

use crate::command::{Command, Exchange};
use crate::compare::Compare;
use crate::generator::Step;
use crate::support::{Client, Protocol, Server, Value};

const HISTORY_KEPT: usize = 5000;
const HISTORY_SHOWN: usize = 10;

/// Commands without keys that change what a key's name means, or how replies are written.
const SCENE_CHANGES: &[&str] = &["SELECT", "SWAPDB", "FLUSHDB", "FLUSHALL", "RESET", "HELLO"];

pub enum Failure {
    Differs(Box<Exchange>),
    /// A server hung, closed the connection or wrote something that is not RESP.
    Broken(String),
}

pub type Outcome<T = ()> = Result<T, Failure>;

impl Failure {
    pub fn differs(command: Command, ours: Value, theirs: Value) -> Self {
        Self::Differs(Box::new(Exchange {
            command,
            ours,
            theirs,
        }))
    }
}

pub struct Pair {
    ours: Client,
    theirs: Client,
    history: VecDeque<Exchange>,
}

impl Pair {
    pub fn connect(ours: &Server, theirs: &Server) -> Self {
        Self {
            ours: ours.client(),
            theirs: theirs.client(),
            history: VecDeque::new(),
        }
    }

    /// Moves to new connections, which may land on another worker. The history stays.
    pub fn reconnect(&mut self, ours: &Server, theirs: &Server, protocol: Protocol) -> Outcome {
        self.check(Command::plain("QUIT"), Compare::Exact)?;
        let closed = |error: io::Error| error.kind() == io::ErrorKind::UnexpectedEof;
        if !self.ours.try_read().is_err_and(closed) {
            return Err(Failure::Broken(
                "QUIT did not close the connection".to_owned(),
            ));
        }
        self.ours = ours.client();
        self.theirs = theirs.client();
        if protocol == Protocol::Resp3 {
            self.check(Command::plain("HELLO 3"), Compare::Type)?;
        }
        self.check(Command::plain("SELECT 0"), Compare::Exact)?;
        Ok(())
    }

    /// Sends the steps as one pipeline. Each must then be passed to [`Self::judge`], in order.
    pub fn send(&mut self, steps: &[Step]) -> Outcome {
        let commands: Vec<&Command> = steps.iter().flat_map(|step| &step.commands).collect();
        self.send_to_both(&commands)
    }

    /// Compares a step's replies, and returns its last exchange.
    pub fn judge(&mut self, step: &Step) -> Outcome<Exchange> {
        let answered = &step.commands[step.template.unanswered..];
        let (last, earlier) = answered
            .split_last()
            .expect("a step's last command has a reply");
        for command in earlier {
            self.receive(command.clone(), step.template.compare)?;
        }
        let exchange = self.receive(last.clone(), step.template.compare)?;
        if let Some(follow_up) = step.template.follow_up
            && !exchange.theirs.is_error()
        {
            follow_up(self, &exchange)?;
        }
        Ok(exchange)
    }

    /// Runs one command on both servers, and compares the replies.
    pub fn check(&mut self, command: Command, compare: Compare) -> Outcome<Exchange> {
        self.send_to_both(&[&command])?;
        self.receive(command, compare)
    }

    /// Runs a command on the server under test alone.
    pub fn ask_ours(&mut self, command: &Command) -> Outcome<Value> {
        let reply = self.ours.try_call(&command.args);
        reply.map_err(|error| broken("shardine", command, &error))
    }

    /// Runs a command on Redis alone.
    pub fn ask_theirs(&mut self, command: &Command) -> Outcome<Value> {
        let reply = self.theirs.try_call(&command.args);
        reply.map_err(|error| broken("Redis", command, &error))
    }

    fn send_to_both(&mut self, commands: &[&Command]) -> Outcome {
        for (name, client) in [("shardine", &mut self.ours), ("Redis", &mut self.theirs)] {
            let sent = client.try_send_all(commands);
            sent.map_err(|error| broken(name, commands[0], &error))?;
        }
        Ok(())
    }

    fn receive(&mut self, command: Command, compare: Compare) -> Outcome<Exchange> {
        let read = |name, client: &mut Client| {
            client
                .try_read()
                .map_err(|error| broken(name, &command, &error))
        };
        let ours = read("shardine", &mut self.ours)?;
        let theirs = read("Redis", &mut self.theirs)?;
        if !compare.agree(&ours, &theirs) {
            return Err(Failure::differs(command, ours, theirs));
        }
        let exchange = Exchange {
            command,
            ours,
            theirs,
        };
        if self.history.len() == HISTORY_KEPT {
            self.history.pop_front();
        }
        self.history.push_back(exchange.clone());
        Ok(exchange)
    }

    /// Runs `action` off the record, so that reading the contents does not crowd out the writes.
    pub fn without_history<T>(&mut self, action: impl FnOnce(&mut Self) -> T) -> T {
        let history = std::mem::take(&mut self.history);
        let result = action(self);
        self.history = history;
        result
    }

    pub fn explain(&self, failure: &Failure) -> String {
        let Exchange {
            command,
            ours,
            theirs,
        } = match failure {
            Failure::Differs(exchange) => exchange.as_ref(),
            Failure::Broken(message) => return format!("  {message}\n"),
        };
        let is_related = |earlier: &&Exchange| {
            let earlier = &earlier.command;
            earlier.keys.iter().any(|key| command.keys.contains(key))
                || SCENE_CHANGES.iter().any(|name| earlier.is(name))
        };
        let related: Vec<&Exchange> = self.history.iter().filter(is_related).collect();

        let mut text = format!("  command:  {command}\n");
        text += &format!("  shardine: {}\n", clipped(format_args!("{ours:?}"), 1500));
        text += &format!(
            "  Redis:    {}\n",
            clipped(format_args!("{theirs:?}"), 1500)
        );
        text += "  before it, oldest first:\n";
        for earlier in &related[related.len().saturating_sub(HISTORY_SHOWN)..] {
            let reply = clipped(format_args!("{:?}", earlier.theirs), 70);
            text += &format!("    {}=> {reply}\n", clipped(&earlier.command, 200));
        }
        text
    }
}

fn broken(server: &str, command: &Command, error: &io::Error) -> Failure {
    Failure::Broken(format!(
        "{server} failed ({error}) in the pipeline at or after: {command}"
    ))
}

fn clipped(text: impl fmt::Display, limit: usize) -> String {
    let text = text.to_string();
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}... ", &text[..end]),
        None => text,
    }
}
