//! A connection to each server, kept in lockstep, and the history that explains a difference.

use std::collections::VecDeque;
use std::{fmt, io};

use rustix::net::{RecvFlags, recv};
use support::{Client, Protocol, Server, Value, poll};

use crate::differential::command::{Command, Exchange};
use crate::differential::compare::Compare;
use crate::differential::generator::Step;
use crate::differential::template::Delivery;

const HISTORY_KEPT: usize = 5000;
const HISTORY_SHOWN: usize = 10;
/// The last word of the reply or message that follows all others of a step.
pub const END_OF_STEP: &str = "end-of-step";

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
    /// The commands that the open transaction has accepted.
    queued: Vec<Command>,
    /// Whether any reply has been an error since this was last cleared.
    pub has_met_error: bool,
}

impl Pair {
    pub fn connect(ours: &Server, theirs: &Server) -> Self {
        Self {
            ours: ours.client(),
            theirs: theirs.client(),
            history: VecDeque::new(),
            queued: Vec::new(),
            has_met_error: false,
        }
    }

    pub fn speaking(mut self, protocol: Protocol) -> Outcome<Self> {
        self.greet(protocol).map(|()| self)
    }

    fn greet(&mut self, protocol: Protocol) -> Outcome {
        if protocol == Protocol::Resp3 {
            self.check(Command::plain("HELLO 3"), Compare::Type)?;
        }
        Ok(())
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
        self.greet(protocol)?;
        self.check(Command::plain("SELECT 0"), Compare::Exact)?;
        Ok(())
    }

    /// Sends the steps as one pipeline, with `separator` after each. Each must then be passed to
    /// [`Self::judge`], in order.
    pub fn send_steps(&mut self, steps: &[Step], separator: Option<&Command>) -> Outcome {
        let closer = Command::plain(&format!("PING {END_OF_STEP}"));
        let mut commands = Vec::new();
        for step in steps {
            commands.extend(&step.commands);
            if step.template.delivery == Delivery::WithMessages {
                commands.push(&closer);
            }
            commands.extend(separator);
        }
        self.send(&commands)
    }

    /// Compares a step's replies, and returns its last exchange.
    pub fn judge(&mut self, step: &Step) -> Outcome<Exchange> {
        if step.template.delivery == Delivery::WithMessages {
            let summary = step.summary();
            let [ours, theirs] = self.read_to_end_of_step(&summary)?.map(Value::Array);
            return self.settle(summary, ours, theirs, step.template.compare);
        }
        let answered = &step.commands[step.template.unanswered..];
        let (last, earlier) = answered
            .split_last()
            .expect("a step's last command has a reply");
        for command in earlier {
            self.receive(command.clone(), command.compare)?;
        }
        self.receive(last.clone(), last.compare)
    }

    /// All that each server sends before the reply or message that ends a step.
    pub fn read_to_end_of_step(&mut self, cause: &Command) -> Outcome<[Vec<Value>; 2]> {
        let read = |name, client: &mut Client| {
            let mut values = Vec::new();
            loop {
                let value = client
                    .try_read()
                    .map_err(|error| broken(name, cause, &error))?;
                let last = value.as_items().and_then(<[_]>::last).unwrap_or(&value);
                if last.as_str() == Some(END_OF_STEP) {
                    return Ok(values);
                }
                values.push(value);
            }
        };
        Ok([
            read("shardine", &mut self.ours)?,
            read("the peer", &mut self.theirs)?,
        ])
    }

    /// Waits until each server has blocked the other pair's client, whose ids these are, or has
    /// answered it.
    pub fn await_block_or_reply(&mut self, other: &Self, ids: [i64; 2]) -> Outcome {
        let sides = [
            (&mut self.ours, &other.ours),
            (&mut self.theirs, &other.theirs),
        ];
        for ((observer, waiter), id) in sides.into_iter().zip(ids) {
            let settled = poll(|| {
                let listing = observer.run(&format!("CLIENT LIST ID {id}"));
                (listing.as_str()?.contains(" flags=b ") || has_input(waiter)).then_some(())
            });
            settled
                .ok_or_else(|| Failure::Broken("a client neither blocks nor is answered".into()))?;
        }
        Ok(())
    }

    /// Runs one command on both servers, and compares the replies.
    pub fn check(&mut self, command: Command, compare: Compare) -> Outcome<Exchange> {
        self.send(&[&command])?;
        self.receive(command, compare)
    }

    /// Runs a command on the server under test alone.
    pub fn ask_ours(&mut self, command: &Command) -> Outcome<Value> {
        let reply = self.ours.try_call(&command.args);
        reply.map_err(|error| broken("shardine", command, &error))
    }

    /// Runs a command on the peer alone.
    pub fn ask_theirs(&mut self, command: &Command) -> Outcome<Value> {
        let reply = self.theirs.try_call(&command.args);
        reply.map_err(|error| broken("the peer", command, &error))
    }

    pub fn send(&mut self, commands: &[&Command]) -> Outcome {
        for (name, client) in [("shardine", &mut self.ours), ("the peer", &mut self.theirs)] {
            let sent = client.try_send_all(commands);
            sent.map_err(|error| broken(name, commands[0], &error))?;
        }
        Ok(())
    }

    pub fn receive(&mut self, command: Command, compare: Compare) -> Outcome<Exchange> {
        let read = |name, client: &mut Client| {
            client
                .try_read()
                .map_err(|error| broken(name, &command, &error))
        };
        let ours = read("shardine", &mut self.ours)?;
        let theirs = read("the peer", &mut self.theirs)?;
        if theirs == Value::simple("QUEUED") {
            self.queued.push(command.clone());
        } else if command.is("MULTI") && theirs == Value::ok() {
            self.queued.clear();
        } else if command.is("EXEC")
            && let (Value::Array(our_replies), Value::Array(their_replies)) = (&ours, &theirs)
            && our_replies.len() == their_replies.len()
        {
            let replies = our_replies.iter().zip(their_replies);
            for (queued, (ours, theirs)) in
                std::mem::take(&mut self.queued).into_iter().zip(replies)
            {
                let compare = queued.compare;
                self.settle(queued, ours.clone(), theirs.clone(), compare)?;
            }
            return self.settle(command, ours, theirs, Compare::Type);
        }
        self.settle(command, ours, theirs, compare)
    }

    /// Compares two replies, and records them if they agree.
    fn settle(
        &mut self,
        command: Command,
        ours: Value,
        theirs: Value,
        compare: Compare,
    ) -> Outcome<Exchange> {
        if !compare.agree(&ours, &theirs) {
            return Err(Failure::differs(command, ours, theirs));
        }
        self.has_met_error |= theirs.is_error();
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
            command.keys.is_empty()
                || earlier.keys.iter().any(|key| command.keys.contains(key))
                || SCENE_CHANGES.iter().any(|name| earlier.is(name))
        };
        let related: Vec<&Exchange> = self.history.iter().filter(is_related).collect();

        let mut text = format!("  command:  {command}\n");
        text += &format!("  shardine: {}\n", clipped(format_args!("{ours:?}"), 1500));
        text += &format!(
            "  the peer: {}\n",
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

fn has_input(client: &Client) -> bool {
    let flags = RecvFlags::PEEK | RecvFlags::DONTWAIT;
    recv(client.stream(), &mut [0; 1], flags).is_ok()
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
