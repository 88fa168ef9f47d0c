//! What commands about a connection or the server, rather than about data, can reach.

use std::sync::Arc;

use crate::catalog::{Args, CommandSpec};
use crate::config::users::{Denial, Reason, Site};
use crate::lua::Sha;
use crate::resp::Error;
use crate::state::StepContext;
use crate::state::clients::{Client, DeferredReply};
use crate::state::cluster::Routes;
use crate::store::keyspace::Db;

impl<'a> StepContext<'a> {
    #[inline]
    pub fn with_client(self, client: &'a Arc<Client>) -> Context<'a> {
        Context {
            context: self,
            client,
            may_defer: false,
            has_room: false,
            routes: None,
            digest: None,
            is_confined: false,
        }
    }
}

/// What a command's handler can see: the server, the time, and the client that sent the command.
pub struct Context<'a> {
    context: StepContext<'a>,
    pub client: &'a Arc<Client>,
    pub may_defer: bool,
    /// The poster has found that there is memory for the command's arguments.
    pub has_room: bool,
    /// For a script on a cluster node, the routes as they were when it began. Later changes apply after it
    /// ends.
    pub routes: Option<&'a Routes>,
    /// The digest of the script to run, if the poster has worked it out.
    pub digest: Option<&'a Sha>,
    /// The script has been given only the shards of its keys.
    pub is_confined: bool,
}

impl Context<'_> {
    #[inline]
    pub fn check_writable(&self, db: &Db) -> Result<(), Error> {
        if db.is_replaying() {
            Ok(())
        } else {
            self.server.status.check_writable()
        }
    }

    /// Sends a published message on to the replicas, after a command has run without an error. In a cluster,
    /// the bus carries the message instead.
    #[inline]
    pub fn pass_on_message(&self, db: &mut Db, command: &CommandSpec, args: &Args) {
        if db.is_logging()
            && self.server.replication.is_feeding()
            && !self.config.cluster.is_enabled
            && command.publishes()
        {
            db.log_message(args.real_words());
        }
    }

    #[inline]
    pub fn check_memory(&self, db: &mut Db) -> Result<(), Error> {
        if self.has_room || db.is_replaying() {
            Ok(())
        } else {
            db.check_memory()
        }
    }

    /// Logs and returns the error for a command that would reach keys which its user may not. `object` names them.
    pub fn refuse_keys(&self, object: &[u8], site: Site) -> Error {
        let denial = Denial::Right {
            user: self.client.user().name().to_vec(),
            reason: Reason::Key,
            object: object.to_vec(),
        };
        self.record_denial(&denial, self.client, site);
        denial.error()
    }

    /// Leaves the reply to be given later, if that is allowed: it is for a server command outside a
    /// transaction. The handler must then write nothing.
    pub fn defer(&self) -> Option<DeferredReply> {
        self.may_defer
            .then(|| DeferredReply::new(self.client, self.position))
    }
}

impl<'a> std::ops::Deref for Context<'a> {
    type Target = StepContext<'a>;

    #[inline]
    fn deref(&self) -> &StepContext<'a> {
        &self.context
    }
}
