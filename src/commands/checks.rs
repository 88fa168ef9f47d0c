//! Every rule that may keep a command from running, whether a client has sent it or a script has called it.
//! A new rule goes into [`Checks::check`]. The loop for plain requests skips that, but only for the commands
//! that [`barred_when_plain`] and [`Checks::plain_address`] vouch for, and they allow only what they know.

use super::connection::redirection;
use super::{Context, entry_of, script_flags};
use crate::catalog::{Args, CommandSpec, Flags, Traits};
use crate::config::users::{Denial, Site, User};
use crate::lua::ScriptFlags;
use crate::resp::{Error, Protocol};
use crate::state::StatusFlags;
use crate::state::clients::{Client, Mode};
use crate::state::cluster::{Misplaced, Need, Routes, Unsettled};
use crate::store::keyspace::{Address, Db, DbIndex, Router, Slot};

/// A script that has written goes on past `maxmemory`, but after this many bytes of arguments it makes
/// sure that the machine has room.
const UNCHECKED_BYTES: usize = 256 * 1024;
/// About what a key takes beyond its arguments.
const BYTES_PER_CALL: usize = 64;

/// The commands that a request will run: itself, or for EXEC those that are queued.
pub trait Calls<'a>: Iterator<Item = (&'a CommandSpec, Args<'a>)> + Clone {
    #[inline]
    fn any_has(&self, flag: Flags) -> bool {
        self.clone()
            .any(|(command, _)| command.flags.contains(flag))
    }

    fn any_lacks(&self, flag: Flags) -> bool {
        self.clone()
            .any(|(command, _)| !command.flags.contains(flag))
    }
}

impl<'a, T: Iterator<Item = (&'a CommandSpec, Args<'a>)> + Clone> Calls<'a> for T {}

pub enum Origin<'o, 'd> {
    Client { mode: Mode, is_in_transaction: bool },
    Script(&'o mut ScriptRights, &'o mut Db<'d>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Writes {
    Forbidden,
    /// The first write may yet be refused for the state of the server.
    Unchecked,
    Allowed,
}

/// What a running script may still do.
pub struct ScriptRights {
    pub writes: Writes,
    /// On a cluster node, the slot of its keys so far.
    pub slot: Option<Slot>,
    pub may_cross_slots: bool,
    pub unchecked_bytes: usize,
}

/// Why a command may not run. Redis words some of these differently for a script.
pub enum Refusal {
    Denied(Denial),
    CrossSlot,
    Misplaced(Misplaced),
    /// A replica outside a cluster sends the client to its primary.
    Redirected(Error),
    Stale,
    Other(Error),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl Refusal {
    pub fn is_about_routing(&self) -> bool {
        matches!(
            self,
            Self::CrossSlot | Self::Misplaced(_) | Self::Redirected(_)
        )
    }

    pub fn for_client(self) -> Error {
        match self {
            Self::Denied(denial) => denial.error(),
            Self::CrossSlot => Routes::CROSS_SLOT,
            Self::Misplaced(misplaced) => misplaced.into(),
            Self::Stale => Error::STALE,
            Self::Redirected(error) | Self::Other(error) => error,
        }
    }

    pub fn for_script(self) -> Error {
        Error::new(match self {
            Self::Denied(denial) => return denial.error_in_script(),
            Self::Redirected(error) | Self::Other(error) => return error,
            Self::CrossSlot => {
                "ERR Script attempted to access keys that do not hash to the same slot"
            }
            Self::Misplaced(Misplaced::Down(_)) => {
                "ERR Script attempted to access a key while the cluster is down"
            }
            Self::Misplaced(Misplaced::Elsewhere(_)) => {
                "ERR Script attempted to access a non local key in a cluster node"
            }
            Self::Stale => "ERR Can not execute the command on a stale replica",
        })
    }
}

/// If a client's commands on one key may skip [`Checks::check`] under this status, the flags of those that
/// still may not.
#[inline]
pub fn barred_when_plain(status: StatusFlags, client: &Client) -> Option<Flags> {
    match status.contains(StatusFlags::READ_ONLY) {
        _ if status.is_empty() => Some(Flags::empty()),
        _ if !StatusFlags::OF_REPLICAS.contains(status) => None,
        true => Some(client.redirected_commands() | Flags::WRITE),
        false => Some(client.redirected_commands()),
    }
}

/// What the rules depend on, as the caller has read it.
pub struct Checks<'a> {
    pub context: &'a Context<'a>,
    pub status: StatusFlags,
    /// Set on a cluster node.
    pub routes: Option<&'a Routes>,
    /// The client's user, unless that may do everything.
    pub user: Option<&'a User>,
    /// The database that will be selected when the command runs.
    pub db: DbIndex,
}

impl Checks<'_> {
    /// The number of arguments must suit the command. If its slot is moving, this returns what must be
    /// checked of its keys when it runs. A client's command is checked for memory when it is posted.
    #[inline(always)]
    pub fn check<'c>(
        &self,
        command: &CommandSpec,
        args: &Args,
        calls: impl Calls<'c>,
        mut origin: Origin,
    ) -> Result<Option<Unsettled>, Refusal> {
        let site = check_site(command, &origin)?;
        if let Some(user) = self.user {
            self.check_rights(user, command, args, site)?;
        }
        check_mode(command, &origin)?;
        let unsettled = match self.routes {
            Some(routes) => self.check_slot(routes, calls.clone(), &mut origin)?,
            None => None,
        };
        if !self.status.is_empty() {
            self.check_status(command, calls, &origin)?;
        }
        if let Origin::Script(rights, db) = origin
            && command.flags.contains(Flags::DENYOOM)
        {
            self.check_memory(command, args, rights, db)
                .inspect_err(|_| {
                    let lease = entry_of(command).lease_of(args);
                    lease.inspect(|&(key, token)| db.release_lease(key, token));
                })?;
        }
        Ok(unsettled)
    }

    /// The address of a command's one key, unless the user's rights or the key's slot need a closer look.
    #[inline(always)]
    pub fn plain_address(
        &self,
        command: &CommandSpec,
        key: &[u8],
        is_replica_read: bool,
        router: &Router,
    ) -> Option<Address> {
        if self
            .user
            .is_some_and(|user| !user.surely_allows(self.db, command, key))
        {
            return None;
        }
        let Some(routes) = self.routes else {
            return Some(router.key(key).address);
        };
        let slot = Slot::of(key);
        routes
            .is_plain(slot, is_replica_read)
            .then(|| router.address_in(slot, key))
    }

    /// The patterns of a SORT that is being queued are refused only when it runs.
    #[inline(never)]
    fn check_rights(
        &self,
        user: &User,
        command: &CommandSpec,
        args: &Args,
        site: Site,
    ) -> Result<(), Refusal> {
        let outcome = match site {
            Site::Multi => user.check(self.db, command, args),
            Site::TopLevel | Site::Lua => user.check_to_run(self.db, command, args),
        };
        outcome.map_err(|denial| {
            self.context
                .record_denial(&denial, self.context.client, site);
            Refusal::Denied(denial)
        })
    }

    #[inline(never)]
    fn check_slot<'c>(
        &self,
        routes: &Routes,
        calls: impl Calls<'c>,
        origin: &mut Origin,
    ) -> Result<Option<Unsettled>, Refusal> {
        let mut need = Need::of(self.context.client, self.context.config);
        let mut first = None;
        let mut is_crossed = false;
        for (command, args) in calls {
            command.for_each_key(&args, |at, _| {
                let slot = Slot::of(args.get(at));
                is_crossed |= *first.get_or_insert(slot) != slot;
                need = need.and(command);
                if need.reads_from_replica && !need.writes {
                    need.writes = self.is_writing_script(command, &args);
                }
            });
        }
        let Some(slot) = first else {
            return Ok(None);
        };
        if let Origin::Script(rights, _) = origin {
            let is_own = *rights.slot.get_or_insert(slot) == slot;
            is_crossed |= !is_own && !rights.may_cross_slots;
            // The script would not have started on a slot that is being imported, but for ASKING.
            need.is_asking = is_own;
        }
        if is_crossed {
            return Err(Refusal::CrossSlot);
        }
        routes.place(slot, need).map_err(Refusal::Misplaced)
    }

    /// A script with no first line is taken to read, and is refused when it writes.
    fn is_writing_script(&self, command: &CommandSpec, args: &Args) -> bool {
        let reading = ScriptFlags::NO_WRITES | ScriptFlags::UNDECLARED;
        command.program.is_some()
            && !script_flags(&self.context.server.scripting, command, args).intersects(reading)
    }

    /// On a replica, refuses what the client has asked to be sent to the primary for.
    fn check_redirection<'c>(&self, mut calls: impl Calls<'c>) -> Result<(), Refusal> {
        let flags = self.context.client.redirected_commands();
        let is_redirected = !flags.is_empty()
            && calls.any(|(command, args)| {
                command.flags.intersects(flags) || self.is_writing_script(command, &args)
            });
        match is_redirected.then(|| redirection(self.context.server)) {
            Some(Some(error)) => Err(Refusal::Redirected(error)),
            _ => Ok(()),
        }
    }

    #[inline(never)]
    fn check_status<'c>(
        &self,
        command: &CommandSpec,
        calls: impl Calls<'c>,
        origin: &Origin,
    ) -> Result<(), Refusal> {
        let server = self.context.server;
        let status = self.status;
        let is_stale = status.contains(StatusFlags::STALE) && calls.any_lacks(Flags::STALE);
        let (is_from_client, checks_writes) = match origin {
            Origin::Client { .. } => (true, true),
            Origin::Script(..) if is_stale => return Err(Refusal::Stale),
            Origin::Script(rights, db) => (
                false,
                rights.writes == Writes::Unchecked && !db.is_replaying(),
            ),
        };
        if is_from_client && status.contains(StatusFlags::REPLICA) {
            self.check_redirection(calls.clone())?;
        }
        if is_from_client
            && status.contains(StatusFlags::LOADING)
            && calls.any_lacks(Flags::LOADING)
        {
            return Err(Error::LOADING.into());
        }
        let shows_unlogged = || {
            let mut calls = calls.clone();
            status.contains(StatusFlags::LOG_FAILED)
                && calls.any(|(command, args)| server.aof.unlogged.may_show(command, &args))
        };
        if checks_writes && calls.any_has(Flags::WRITE) {
            // FAILOVER changes the role in several steps, and a client that follows redirections waits for the last.
            let awaits_role = is_from_client
                && status.contains(StatusFlags::HANDING_OVER)
                && !self.context.client.redirected_commands().is_empty();
            server.status.check_writable().map_err(match awaits_role {
                true => Refusal::Redirected,
                false => Refusal::Other,
            })?;
        } else if is_from_client && (command.has(Traits::HEALTH_CHECK) || shows_unlogged()) {
            server.status.check_sound()?;
        }
        match is_stale {
            true => Err(Refusal::Stale),
            false => Ok(()),
        }
    }

    #[inline]
    fn check_memory(
        &self,
        command: &CommandSpec,
        args: &Args,
        rights: &mut ScriptRights,
        db: &mut Db,
    ) -> Result<(), Error> {
        if rights.writes == Writes::Unchecked {
            self.context.check_memory(db)?;
            if db.has_budgets() {
                let mut outcome = Ok(());
                command.for_each_growth(args, |key, bytes| {
                    if outcome.is_ok() {
                        outcome = db.check_group(key, bytes);
                    }
                });
                outcome?;
            }
        }
        rights.unchecked_bytes += args.extent() + BYTES_PER_CALL;
        if rights.unchecked_bytes > UNCHECKED_BYTES {
            db.check_ceiling()?;
            rights.unchecked_bytes = 0;
        }
        Ok(())
    }
}

/// Refuses a command that may not be used in a script or in a transaction, and says where it is.
#[inline(always)]
fn check_site(command: &CommandSpec, origin: &Origin) -> Result<Site, Error> {
    match origin {
        Origin::Client {
            is_in_transaction: false,
            ..
        } => Ok(Site::TopLevel),
        Origin::Client { .. } if command.flags.contains(Flags::NO_MULTI) => {
            Err(Error::new("ERR Command not allowed inside a transaction"))
        }
        Origin::Client { .. } => Ok(Site::Multi),
        Origin::Script(..) if command.flags.contains(Flags::NOSCRIPT) => Err(Error::new(
            "ERR This Redis command is not allowed from script",
        )),
        Origin::Script(..) => Ok(Site::Lua),
    }
}

/// Refuses what a RESP2 subscriber or a read-only script may not do.
#[inline(always)]
fn check_mode(command: &CommandSpec, origin: &Origin) -> Result<(), Error> {
    match origin {
        Origin::Client { mode, .. }
            if mode.subscribed
                && mode.protocol == Protocol::Resp2
                && !command.has(Traits::WHILE_SUBSCRIBED) =>
        {
            let allowed = "only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed in this context";
            Err(format!("ERR Can't execute '{}': {allowed}", command.name).into())
        }
        Origin::Script(rights, _) if rights.writes == Writes::Forbidden && command.is_logged() => {
            Err(Error::new(
                "ERR Write commands are not allowed from read-only scripts.",
            ))
        }
        _ => Ok(()),
    }
}

/// Checks only the client's rights, again, for a command that was checked some time before it runs.
/// The number of arguments must suit the command.
#[inline]
pub fn authorize(
    context: &Context,
    command: &CommandSpec,
    args: &Args,
    site: Site,
) -> Result<(), Denial> {
    if !context.client.is_restricted() {
        return Ok(());
    }
    let outcome = context
        .client
        .user()
        .check_to_run(context.client.mode().db, command, args);
    outcome.inspect_err(|denial| context.record_denial(denial, context.client, site))
}
