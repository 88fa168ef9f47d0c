//! The model's blocked clients: how each is served, times out, or is dismissed by a demotion.

use support::Value;

use super::Model;
use crate::simulation::servers::coverage::Event;
use crate::simulation::servers::generator::Command;

/// Redis's reply to a client that is blocked when its primary becomes a replica.
pub fn dismissal() -> Value {
    Value::error(
        "UNBLOCKED force unblock from blocking operation, instance state changed (master -> replica?)",
    )
}

pub struct Waiter {
    pub connection: usize,
    pub command: Command,
    pub deadline: u64,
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

impl Model {
    pub(super) fn serve(&mut self, db: usize, key: &String) {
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
            if self.has_gone(connection) {
                let transcript = &self.connections[connection].transcript;
                if !transcript.was_served_last {
                    continue;
                }
                assert!(
                    transcript.left_at > Some(self.posted_at),
                    "a waiter that had left was served"
                );
            }
            let reply = self.reply(connection, &command);
            self.expect(connection, reply, &command);
        }
    }

    pub(super) fn time_out(&mut self, connection: usize) {
        let is_late =
            |waiter: &Waiter| waiter.connection == connection && waiter.deadline < self.now;
        if let Some(at) = self.waiters.iter().position(is_late) {
            let is_demoted = self
                .conditions
                .demoted_at
                .is_some_and(|at| at < self.posted_at);
            assert!(!is_demoted, "a client stayed blocked on a demoted primary");
            let command = self.waiters.remove(at).command;
            self.expect(connection, Value::Null, &command);
        }
    }

    /// The server dismisses waiters in a turn that is not recorded. This is called before anything that follows that.
    pub(super) fn take_dismissal(&mut self, index: usize) {
        let is_next = self.connections[index].transcript.replies.front() == Some(&dismissal());
        if is_next && let Some(at) = self.waiters.iter().position(|it| it.connection == index) {
            self.waiters.remove(at);
            self.take_reply(index, 0);
            self.dismiss(index);
        }
    }

    fn dismiss(&mut self, index: usize) {
        assert!(
            self.conditions.demotion_asked_at.is_some(),
            "a primary dismissed a client"
        );
        self.connections[index].is_dismissed = true;
        Event::BlockedClientDismissed.note();
    }

    /// Takes the reply to WAIT, which messages may have overtaken. A client that left may have had none.
    pub(super) fn wait_for_replicas(&mut self, index: usize) {
        let transcript = &self.connections[index].transcript;
        let mut replies = transcript.replies.iter();
        let Some(at) = replies.position(|reply| !matches!(reply, Value::Push(_))) else {
            return assert!(transcript.left_at.is_some(), "WAIT had no reply");
        };
        match self.take_reply(index, at) {
            Value::Int(replicas) => self.acknowledged_by = Some(replicas as usize),
            reply if reply == dismissal() => self.dismiss(index),
            Value::Error(text) if self.may_be_replica() && text.contains("replica instances") => {}
            reply => panic!("WAIT gave {reply:?}"),
        }
    }

    fn take_reply(&mut self, index: usize, at: usize) -> Value {
        let transcript = &mut self.connections[index].transcript;
        transcript.released -= usize::from(at < transcript.released);
        transcript.replies.remove(at).unwrap()
    }
}
