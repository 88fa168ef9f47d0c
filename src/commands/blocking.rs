//! What blocking commands share: their timeouts, asking to wait, and ending a wait. The engine's `waiters`
//! lists and serves the clients that wait.

use super::connection::redirection;
use crate::catalog::Registry;
use crate::primitives::number::{parse_double, parse_int};
use crate::primitives::time::{Deadline, Millis};
use crate::resp::{Error, Outcome, Reply, write_reply};
use crate::state::StepContext;
use crate::state::clients::{Client, Ending, Push, WaitEnd};
use crate::store::keyspace::{Db, Wait, Waiter};

/// The deadline that a timeout in seconds gives. Zero gives none.
pub fn parse_timeout(text: &[u8], now: Millis) -> Result<Option<Deadline>, Error> {
    let seconds =
        parse_double(text).ok_or(Error::new("ERR timeout is not a float or out of range"))?;
    let millis = (seconds * 1000.0).ceil();
    if millis < 0.0 {
        return Err(Error::new("ERR timeout is negative"));
    }
    deadline_after(millis as u64, now)
}

/// Parses a timeout in whole milliseconds into a deadline.
pub fn parse_millis(text: &[u8], now: Millis) -> Result<Option<Deadline>, Error> {
    let millis =
        parse_int(text).ok_or(Error::new("ERR timeout is not an integer or out of range"))?;
    deadline_after(
        u64::try_from(millis).or(Err(Error::new("ERR timeout is negative")))?,
        now,
    )
}

pub fn deadline_after(millis: u64, now: Millis) -> Result<Option<Deadline>, Error> {
    let deadline = now
        .checked_add(millis)
        .filter(|&deadline| i64::try_from(deadline).is_ok());
    let deadline = deadline.ok_or(Error::new("ERR timeout is out of range"))?;
    Ok((millis > 0).then_some(Deadline(deadline)))
}

/// Waits if the command may, and otherwise, as inside MULTI, replies as a timeout would.
pub fn wait_or_time_out(db: &mut Db, wait: Wait, reply: Reply) -> Outcome {
    if db.ask_to_wait(wait) {
        reply.encoder().done()
    } else {
        reply.null_array()
    }
}

/// Ends a client's wait, and says whether it was waiting.
pub fn release(context: &StepContext, db: &mut Db, client: &Client, why: WaitEnd) -> bool {
    let Some(waiter) = client.waiter() else {
        return false;
    };
    let mut reply = Vec::new();
    write_reply(&mut reply, waiter.protocol, |reply| match why {
        WaitEnd::Timeout => (waiter.on_timeout)(reply),
        WaitEnd::Refused(error) => Err(error),
    });
    finish(context, db, client, &waiter, reply);
    true
}

/// Ends the waits because the server now follows a new primary. A client that follows redirections is sent there, or
/// waits on if it reads from replicas. Any other is closed after an error, since a worker that stayed connected would
/// never find the server that takes its writes.
pub fn dismiss_all(context: &StepContext, db: &mut Db) {
    let redirection = redirection(context.server);
    for client in context.server.clients.all() {
        let Some(waiter) = client.waiter() else {
            continue;
        };
        let redirected = client.redirected_commands();
        let error = match redirection.as_ref().filter(|_| !redirected.is_empty()) {
            Some(_) if !Registry::by_id(waiter.command).flags.intersects(redirected) => continue,
            Some(error) => error.clone(),
            None => {
                client.change_mode(|mode| mode.ending = Ending::Close);
                Error::DEMOTED
            }
        };
        release(context, db, &client, WaitEnd::Refused(error));
    }
}

/// Ends a wait with a reply, which is counted if it is an error.
pub fn finish(
    context: &StepContext,
    db: &mut Db,
    client: &Client,
    waiter: &Waiter,
    reply: Vec<u8>,
) {
    if let Some(error) = reply.strip_prefix(b"-") {
        context
            .poster
            .calls
            .note_failure(Some(waiter.command), error);
    }
    unlist(context, db, client, waiter, reply);
}

pub fn unlist(
    context: &StepContext,
    db: &mut Db,
    client: &Client,
    waiter: &Waiter,
    reply: Vec<u8>,
) {
    for key in &waiter.keys {
        db.observers(key.borrow())
            .remove_waiter(key.borrow(), waiter);
    }
    context
        .server
        .clients
        .unblock(client, Push::reply(context.position, reply), context.now());
}
