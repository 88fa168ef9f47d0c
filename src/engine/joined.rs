//! Keeps the shards together from one turn that needs them all, as a script's does, to the next such turn.
//! That turn then passes through no mailbox. The posting lock guards this state.
//!
//! A *leader* is a turn that gathers all shards. A *follower* is posted while its leader is still running,
//! and is run by the same thread straight afterwards.

use std::collections::VecDeque;

use crate::primitives::time::Sequence;

/// The thread that runs a leader runs its followers too, while its own clients wait. This bounds that wait.
const MAX_FOLLOWERS: usize = 32;

enum State<S> {
    Apart,
    /// The latest turns are this leader, which has or will have all shards, and its followers.
    Led {
        leader: Sequence,
        followers: usize,
    },
    Resting(S),
}

/// How a turn gets to its shards.
pub enum Passage<S> {
    /// Through the mailboxes, with tickets. Shards that were resting must be handed back to them first.
    Mailboxes(Option<S>),
    /// The turn's own poster runs it on these shards.
    Lead(S),
    /// The thread that runs the turn before it runs this one too.
    Follow,
}

/// What is next for whoever has run a turn on all shards.
pub enum NextMove<S, T> {
    Run(T, S),
    HandBack(S),
    Rest,
}

pub struct JoinedShards<S, T> {
    state: State<S>,
    /// The followers that have yet to run, in order, each with its leader.
    followers: VecDeque<(Sequence, T)>,
}

impl<S, T> Default for JoinedShards<S, T> {
    fn default() -> Self {
        Self {
            state: State::Apart,
            followers: VecDeque::new(),
        }
    }
}

impl<S, T> JoinedShards<S, T> {
    /// Admits a turn that needs only some shards, or that does not need them all from its first step.
    #[inline]
    pub fn disband(&mut self) -> Passage<S> {
        match std::mem::replace(&mut self.state, State::Apart) {
            State::Resting(shards) => Passage::Mailboxes(Some(shards)),
            _ => Passage::Mailboxes(None),
        }
    }

    /// Admits a turn that needs all shards from its first step. If it is to follow, call [`Self::enlist`]
    /// next.
    #[inline]
    pub fn join(&mut self, sequence: Sequence) -> Passage<S> {
        if let State::Led {
            followers: followers @ ..MAX_FOLLOWERS,
            ..
        } = &mut self.state
        {
            *followers += 1;
            return Passage::Follow;
        }
        match std::mem::replace(
            &mut self.state,
            State::Led {
                leader: sequence,
                followers: 0,
            },
        ) {
            State::Resting(shards) => Passage::Lead(shards),
            _ => Passage::Mailboxes(None),
        }
    }

    pub fn enlist(&mut self, turn: T) {
        let State::Led { leader, .. } = self.state else {
            unreachable!("a follower has a leader");
        };
        self.followers.push_back((leader, turn));
    }

    /// Says what to do with the shards after the leader `own`, or one of its followers, has run.
    #[inline]
    pub fn after(&mut self, own: Sequence, shards: S) -> NextMove<S, T> {
        match (
            self.followers.pop_front_if(|(leader, _)| *leader == own),
            &self.state,
        ) {
            (Some((_, turn)), _) => NextMove::Run(turn, shards),
            (None, State::Led { leader, .. }) if *leader == own => {
                self.state = State::Resting(shards);
                NextMove::Rest
            }
            _ => NextMove::HandBack(shards),
        }
    }
}
