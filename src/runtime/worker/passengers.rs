//! The connections that wait for one turn, and how they get their replies early if the turn is late.

use std::sync::Arc;

use crossbeam_channel::Sender;

use super::platform::Platform;
use super::sockets::Sockets;
use crate::engine::{PostedTurn, Poster};
use crate::session::Share;
use crate::state::clients::{Barrier, Clients};

/// Something that waits for all the turns that a worker had begun when it arrived.
#[derive(Clone)]
pub enum Watcher {
    Thread(#[expect(dead_code, reason = "dropping it is the signal")] Sender<()>),
    Client(Arc<Barrier>),
}

impl Watcher {
    fn pass(self, clients: &Clients) {
        if let Self::Client(barrier) = self {
            clients.pass_barrier(barrier);
        }
    }
}

#[derive(Default)]
pub struct Passengers {
    /// Each connection's slot and share, in the order of their steps.
    pub shares: Vec<(usize, Share)>,
    /// Set from when the turn is posted until it ends, except while its worker commits it.
    pub turn: Option<PostedTurn>,
    /// The turn has been posted, and has not ended.
    pub is_posted: bool,
    watchers: Vec<Watcher>,
}

impl Passengers {
    #[inline]
    pub fn pass_barriers(&mut self, clients: &Clients) {
        self.is_posted = false;
        self.watchers
            .drain(..)
            .for_each(|watcher| watcher.pass(clients));
    }
}

impl<P: Platform> Sockets<P> {
    #[inline]
    pub(super) fn passengers(&mut self, parked: Option<usize>) -> &mut Passengers {
        parked.map_or(&mut self.current, |at| &mut self.parked[at])
    }

    /// Lets a watcher go on once the turns that have begun have ended, which may be at once.
    pub(super) fn add_watcher(&mut self, watcher: Watcher, clients: &Clients) {
        let current = &mut self.current;
        let current = (current.is_posted || !current.shares.is_empty()).then_some(current);
        for passengers in self.parked.iter_mut().chain(current) {
            passengers.watchers.push(watcher.clone());
        }
        watcher.pass(clients);
    }

    /// Sends the replies that are ready in the turns that have not ended. `poster` may be any thread's.
    pub(super) fn release_early(&mut self, poster: &mut Poster) {
        let mut all = std::mem::take(&mut self.parked);
        all.push(std::mem::take(&mut self.current));
        for Passengers { shares, turn, .. } in &mut all {
            let Some(turn) = turn else { continue };
            turn.unblock_others(poster);
            let ready = shares.extract_if(.., |(slot, share)| {
                let connection = self.connections.get(*slot);
                connection.is_some_and(|connection| {
                    share.is_ready_early(&connection.session, turn, poster)
                })
            });
            let ready: Vec<_> = ready.collect();
            if !ready.is_empty() {
                let mut excerpt = turn.excerpt(poster);
                poster.swap(&mut excerpt);
                self.platform.before_excerpt();
                self.send_replies(ready.into_iter(), poster);
                poster.swap(&mut excerpt);
            }
        }
        self.current = all.pop().expect("it was just added");
        self.parked = all;
    }
}
