//! Valkey's redirection outside a cluster: a replica sends a client that has asked for it to its primary.

use crate::catalog::Args;
use crate::commands::Context;
use crate::resp::{Error, Outcome, Reply};
use crate::state::ServerState;

/// CLIENT CAPA. A capability that the server does not know is no error, so that a client can announce all of its own.
pub fn announce_capabilities(context: &Context, args: Args, reply: Reply) -> Outcome {
    if (2..args.len()).any(|at| args.is(at, "redirect")) {
        context.client.activity.follows_redirects.set(1);
    }
    reply.ok()
}

/// The error that sends a client to the primary, if this is a replica outside a cluster.
#[cold]
pub fn redirection(server: &ServerState) -> Option<Error> {
    // The configuration of a turn may be older than the change of role.
    let config = server.config.current();
    let primary = config.replication.primary.as_ref();
    let primary = primary.filter(|_| !config.cluster.is_enabled)?;
    Some(format!("REDIRECT {}:{}", primary.host, primary.port).into())
}
