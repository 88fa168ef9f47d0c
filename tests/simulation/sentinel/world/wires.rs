//! Connections, and what the far end does with a request.

use std::collections::VecDeque;

use shardine::config::sentinel::Words;
use shardine::state::sentinel::{Input, LinkId, Value};

use super::World;
use crate::simulation::sentinel::server::{address_of, info, node_at};

const DIAL_TIMEOUT: u64 = 2000;

/// A connection. As with TCP, what is sent across a split arrives once that heals.
#[derive(Default)]
pub struct Wire {
    pub target: usize,
    pub dialled_at: Option<u64>,
    pub is_broken: bool,
    pub is_subscribed: bool,
    /// A command that a Sentinel has yet to answer.
    pub ticket: Option<u64>,
    /// What SLAVEOF has said, until EXEC.
    pub order: Option<Option<usize>>,
    pub requests: VecDeque<(u64, Words)>,
    pub replies: VecDeque<(u64, Value)>,
}

/// By the Sentinel that made it.
pub type WireId = (usize, LinkId);

impl World {
    /// Moves what is due along a wire.
    pub(super) fn carry(&mut self, id @ (owner, link): WireId) {
        let now = self.now;
        let target = self.wires[&id].target;
        let is_up = match self.process(target) {
            Some(process) => process.sentinel.is_some(),
            None => self.servers[target].is_up,
        };
        let reaches = self.reaches(owner, target);
        let wire = self.wires.get_mut(&id).unwrap();
        let inputs = &mut self.processes[owner - self.servers.len()].inputs;
        if !reaches && wire.dialled_at.is_none_or(|at| now < at + DIAL_TIMEOUT) {
            return;
        }
        while let Some((_, reply)) = wire.replies.pop_front_if(|(due, _)| *due <= now) {
            inputs.push(Input::Received(link, reply));
        }
        if !reaches || !is_up || wire.is_broken {
            if wire.replies.is_empty() {
                inputs.push(Input::Closed(link));
                self.wires.remove(&id);
            }
        } else if wire.dialled_at.take().is_some() {
            inputs.push(Input::Connected(
                link,
                address_of(owner).host.parse().unwrap(),
            ));
        } else {
            while self.serve(id).is_some() {}
        }
    }

    /// Has the far end of a wire take its next request, if one is due.
    fn serve(&mut self, id: WireId) -> Option<()> {
        let now = self.now;
        let wire = self.wires.get_mut(&id).unwrap();
        let (_, words) = wire
            .requests
            .pop_front_if(|(due, _)| *due <= now && wire.ticket.is_none())?;
        let target = wire.target;
        let text = |at: usize| str::from_utf8(&words[at]).unwrap();
        let mut reply = Value::ok();
        match text(0) {
            "PING" => reply = Value::Status("PONG".into()),
            "SENTINEL" | "PUBLISH" if target >= self.servers.len() => {
                let command = Input::Command(*wire.ticket.insert(self.rng.u64(..)), words);
                self.process(target)?.inputs.push(command);
                return None;
            }
            "INFO" => reply = Value::text(info(&self.servers, target, now)),
            "SUBSCRIBE" => wire.is_subscribed = true,
            "SLAVEOF" => wire.order = Some((text(1) != "NO").then(|| node_at(text(1)))),
            "EXEC" => {
                self.servers[target].follow(wire.order.take().unwrap());
                let others = self.wires.iter_mut().filter(|(other, _)| **other != id);
                others.for_each(|(_, wire)| wire.is_broken |= wire.target == target);
            }
            "PUBLISH" => {
                let due = self.arrival();
                let message = Value::Array(["message", text(1), text(2)].map(Value::text).into());
                for wire in self.wires.values_mut() {
                    if wire.target == target && wire.is_subscribed && !wire.is_broken {
                        wire.replies.push_back((due, message.clone()));
                    }
                }
            }
            _ => {}
        }
        let due = self.arrival();
        self.wires.get_mut(&id)?.replies.push_back((due, reply));
        Some(())
    }
}
