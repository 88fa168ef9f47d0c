//! Keeps the shards together from one turn that needs them all to the next, as a script's does. Such
//! a turn then visits no mailbox. This is part of what the posting lock guards.

use std::collections::VecDeque;

use crate::primitives::time::Sequence;

/// The thread that runs a leader runs its followers too, while its own clients wait.
const MAX_FOLLOWERS: usize = 32;

enum State<S> {
    Apart,
    /// The last turns in the order are this one, which has or will have all shards, and its followers.
    Led {
        leader: Sequence,
        followers: usize,
    },
    Resting(S),
}

/// How a turn gets to its shards.
pub enum Passage<S> {
    /// With tickets. Shards that were resting must be handed back first.
    Mailboxes(Option<S>),
    /// Its poster runs it on these.
    Lead(S),
    /// Whoever runs the turn before it does.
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
    /// Each with its leader, in order.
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
    /// For a turn that needs only some shards, or not all from its start.
    #[inline]
    pub fn disband(&mut self) -> Passage<S> {
        match std::mem::replace(&mut self.state, State::Apart) {
            State::Resting(shards) => Passage::Mailboxes(Some(shards)),
            _ => Passage::Mailboxes(None),
        }
    }

    /// For any other. If it is to follow, [`Self::enlist`] must come next.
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

    /// A leader has run, or one of its followers.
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
