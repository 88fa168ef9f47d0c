//! Wing and Gong's search for a linearization, which visits each state once.
//!
//! Program order binds, so a state is only how far each connection has got, and the model there.

use std::collections::HashSet;
use std::fmt;

use super::model::Model;
use super::{History, Operation};

#[derive(Clone)]
struct State {
    /// For each connection, how many of its operations have been placed.
    placed: Vec<usize>,
    model: Model,
}

impl State {
    fn depth(&self) -> usize {
        self.placed.iter().sum()
    }

    /// The operations that may come next, with their connections: each is first in its program, and
    /// was sent before any unplaced one was answered. The earliest answered is last.
    fn candidates<'a>(&self, history: &'a History) -> Vec<(usize, &'a Operation)> {
        let next_of = |connection: usize| {
            let operation = history[connection].get(self.placed[connection])?;
            Some((connection, operation))
        };
        let mut next: Vec<_> = (0..history.len()).filter_map(next_of).collect();
        next.sort_by_key(|(_, operation)| std::cmp::Reverse(operation.answered));
        if let Some(&(_, earliest)) = next.last() {
            next.retain(|(_, operation)| operation.sent <= earliest.answered);
        }
        next
    }
}

/// The furthest that any order got.
pub struct Impasse<'a> {
    history: &'a History,
    state: Box<State>,
}

pub fn linearize(history: &History) -> Result<(), Impasse<'_>> {
    let total: usize = history.iter().map(Vec::len).sum();
    let mut furthest = State {
        placed: vec![0; history.len()],
        model: Model::default(),
    };
    let mut stack = vec![furthest.clone()];
    let mut seen = HashSet::new();
    while let Some(state) = stack.pop() {
        if state.depth() == total {
            return Ok(());
        }
        for (connection, operation) in state.candidates(history) {
            let mut next = state.clone();
            next.placed[connection] += 1;
            if next.model.perform(connection, operation) == operation.replies
                && seen.insert((next.placed.clone(), next.model.digest()))
            {
                stack.push(next);
            }
        }
        if state.depth() > furthest.depth() {
            furthest = state;
        }
    }
    let state = Box::new(furthest);
    Err(Impasse { history, state })
}

impl fmt::Display for Impasse<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        /// How many operations of each connection are shown before the impasse.
        const CONTEXT: usize = 8;

        let history = self.history;
        let state = &self.state;
        writeln!(f, "no order explains over {} operations", state.depth())?;
        for (connection, &placed) in state.placed.iter().enumerate() {
            writeln!(f, "connection {connection}:")?;
            for operation in &history[connection][placed.saturating_sub(CONTEXT)..placed] {
                writeln!(f, "  placed {operation:?}")?;
            }
            if let Some(operation) = history[connection].get(placed) {
                let replies = state.model.clone().perform(connection, operation);
                writeln!(f, "  next   {operation:?}\n  the model gives {replies:?}")?;
            }
        }
        Ok(())
    }
}
