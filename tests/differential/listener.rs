//! A subscriber on each server, to compare messages and keyspace events. A marker is published after
//! each step, so that whatever is heard before it is known to be that step's.

use support::Value;

use crate::differential::command::Command;
use crate::differential::compare::Compare;
use crate::differential::generator::Step;
use crate::differential::pair::{END_OF_STEP, Failure, Outcome, Pair};

/// No message matches two patterns, since the order of patterns is unspecified.
const SUBSCRIPTIONS: &[&str] = &[
    "SUBSCRIBE marker",
    "SUBSCRIBE news",
    "SSUBSCRIBE news",
    "PSUBSCRIBE n[a-z]*",
    "PSUBSCRIBE __key*",
    "PSUBSCRIBE __subkey*",
];

pub struct Listener(Pair);

impl Listener {
    /// Has the servers publish these classes of event, and listens on the new connections.
    pub fn start(mut connections: Pair, classes: &str) -> Outcome<Self> {
        connections.check(choose_events(classes), Compare::Exact)?;
        for line in SUBSCRIPTIONS {
            connections.check(Command::plain(line), Compare::Exact)?;
        }
        Ok(Self(connections))
    }

    pub fn marker() -> Command {
        Command::plain(&format!("PUBLISH marker {END_OF_STEP}"))
    }

    /// Compares what was heard up to the next marker, which follows a step that `sender` has run.
    /// Whether a key expires before the marker or after it is up to the clock, so that is left out.
    pub fn compare(&mut self, step: &Step, sender: &mut Pair) -> Outcome {
        let cause = step.summary();
        // How far a command gets with its lookups before it fails is its own affair.
        let ignored: &[&str] = match std::mem::take(&mut sender.has_met_error) {
            true => &["expired", "keymiss"],
            false => &["expired"],
        };
        let [ours, theirs] = self.0.read_to_end_of_step(&cause)?.map(|mut messages| {
            messages.retain(|message| !ignored.iter().any(|event| mentions(message, event)));
            with_misses_sorted(messages)
        });
        if ours != theirs {
            let [ours, theirs] = [ours, theirs].map(|heard| brief(&heard));
            return Err(Failure::differs(cause, ours, theirs));
        }
        Ok(())
    }

    /// Drops what was heard up to the next marker.
    pub fn skip(&mut self) -> Outcome {
        self.0.read_to_end_of_step(&Self::marker()).map(drop)
    }

    pub fn stop(mut self) -> Outcome {
        self.0.check(Command::plain("RESET"), Compare::Exact)?;
        self.0.check(choose_events(""), Compare::Exact).map(drop)
    }
}

/// Puts each missed key last, and once, however often and in whatever order it was looked for.
fn with_misses_sorted(messages: Vec<Value>) -> Value {
    let is_miss = |message: &Value| mentions(message, "keymiss");
    let (mut misses, mut others): (Vec<_>, Vec<_>) = messages.into_iter().partition(is_miss);
    misses.sort();
    misses.dedup();
    others.extend(misses);
    Value::Array(others)
}

fn choose_events(classes: &str) -> Command {
    Command::plain(&format!("CONFIG SET notify-keyspace-events {classes}"))
}

/// Whether a message tells of this event, on either kind of channel.
fn mentions(message: &Value, event: &str) -> bool {
    let parts = message.as_items().unwrap_or_default();
    let mut texts = parts.iter().filter_map(Value::as_str);
    texts.any(|text| text.rsplit("__:").next() == Some(event))
}

/// Leaves out what all events share, so that a report shows more of them.
fn brief(heard: &Value) -> Value {
    let shorten = |message: &Value| match message.as_items() {
        Some([_, Value::Bulk(pattern), rest @ ..]) if pattern == b"__key*" => {
            Value::Array(rest.to_vec())
        }
        _ => message.clone(),
    };
    let messages = heard.as_items().unwrap_or_default();
    Value::Array(messages.iter().map(shorten).collect())
}
