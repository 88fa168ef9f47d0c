//! Moves the server to other ports and addresses, for CONFIG SET.

use std::sync::Arc;
use std::time::Duration;

use super::listener::{self, Listener};
use super::worker::{A_MOMENT, Inboxes, WorkerMessage};
use crate::config::Config;

/// New listeners that are not yet in use. If this is dropped before they are, the old ones are opened again.
struct Rebinding {
    inboxes: Inboxes,
    listeners: Vec<Listener>,
    /// The configurations before and after, if the old addresses have been closed.
    to_undo: Option<(Config, Arc<Config>)>,
}

/// Opens what `after` adds. The returned function makes the workers accept on exactly the places of `after`.
pub fn prepare(before: &Config, after: &Config, inboxes: Inboxes) -> Option<Box<dyn FnOnce()>> {
    let mut rebinding = Rebinding {
        inboxes,
        listeners: Vec::new(),
        to_undo: None,
    };
    // A port cannot be open on one address and on the wildcard at once, so the old addresses are closed first.
    if before.bind != after.bind {
        let after = Arc::new(after.clone());
        let inboxes = &rebinding.inboxes;
        inboxes.send(0, WorkerMessage::KeepListenersOf(Arc::clone(&after)));
        inboxes.ask_all(WorkerMessage::Acknowledge, Duration::MAX);
        rebinding.to_undo = Some((before.clone(), after));
    }
    let opened = listener::for_tcp(after, Some(before));
    rebinding.listeners = opened.inspect_err(|error| tracing::warn!("{error}")).ok()?;
    let places = listener::places(after);
    Some(Box::new(move || {
        rebinding.to_undo = None;
        rebinding.hand_over();
        tracing::info!("Now listening on {places}");
    }))
}

impl Rebinding {
    fn hand_over(&mut self) {
        let listeners = std::mem::take(&mut self.listeners);
        self.inboxes.send(0, WorkerMessage::Listen(listeners));
        self.inboxes.ask_all(WorkerMessage::Acknowledge, A_MOMENT);
    }
}

impl Drop for Rebinding {
    fn drop(&mut self) {
        let Some((before, after)) = self.to_undo.take() else {
            return;
        };
        self.listeners.clear();
        match listener::for_tcp(&before, Some(&after)) {
            Ok(listeners) => self.listeners = listeners,
            Err(error) => tracing::error!("The old addresses are closed, because {error}"),
        }
        self.hand_over();
    }
}
