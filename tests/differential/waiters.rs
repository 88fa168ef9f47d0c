//! Steps in which clients really wait. Each command marked `&` gets connections of its own, and the
//! step goes on once it has blocked or been answered. At the end whoever still waits is unblocked.

use crate::differential::command::Command;
use crate::differential::compare::Compare;
use crate::differential::generator::Step;
use crate::differential::pair::{Outcome, Pair};

pub fn run(pair: &mut Pair, step: &Step, connect: impl Fn() -> Outcome<Pair>) -> Outcome {
    let mut waiters = Vec::new();
    for command in &step.commands {
        if command.waits {
            let mut connections = connect()?;
            let ids = connections.check(Command::plain("CLIENT ID"), Compare::Type)?;
            let ids = [ids.ours, ids.theirs].map(|id| id.as_int().unwrap_or_default());
            connections.send(&[command])?;
            pair.await_block_or_reply(&connections, ids)?;
            waiters.push((connections, command, ids));
        } else {
            pair.check(command.clone(), command.compare)?;
        }
    }
    for (mut connections, command, ids) in waiters {
        let [ours, theirs] = ids.map(|id| Command::plain(&format!("CLIENT UNBLOCK {id}")));
        pair.ask_ours(&ours)?;
        pair.ask_theirs(&theirs)?;
        connections.receive(command.clone(), command.compare)?;
        pair.has_met_error |= connections.has_met_error;
    }
    Ok(())
}
