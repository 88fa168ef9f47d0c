//! Blocked commands: how one starts to wait, is served, and gives up.
//!
//! A waiter is listed under each of its keys and in its client's outbox, or in neither. All of this
//! runs on a thread that holds the waiter's shards, so it is served at most once.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crate::catalog::{Args, CommandSpec, Registry};

use crate::config::users::Site;
use crate::primitives::time::{Deadline, Millis};
use crate::resp::{Protocol, StoredRequests, write_reply};
use crate::state::StepContext;
use crate::state::clients::{Client, ClientId};
use crate::stats::Stopwatch;
use crate::store::keyspace::{Any, Db, Router, ShardSet, Wait, Waiter};

use crate::commands::blocking::{finish, release, unlist};
use crate::commands::{Handler, entry_of, tracked_reads};
use crate::state::clients::WaitEnd;

/// While CLIENT PAUSE keeps a waiter from being tried again, it looks this often whether the pause has ended.
const PAUSED_RETRY: Millis = 10;

/// Lists a client as waiting in a command that has just asked to.
pub fn begin(
    context: &StepContext,
    db: &mut Db,
    client: &Client,
    command: &CommandSpec,
    args: &Args,
    wait: Wait,
    protocol: Protocol,
) {
    let mut request = StoredRequests::default();
    let mut replacements = wait.replacements.iter().peekable();
    for (at, arg) in args.from(0).enumerate() {
        let replacement = replacements.next_if(|(place, _)| *place == at);
        request.push(replacement.map_or(arg, |(_, text)| text));
    }
    let mut shards = ShardSet::default();
    command.for_each_key(args, |at, _| shards.insert(args.key(at).address.shard()));
    // The handler works with dates, and the workers' timers with the server's clock.
    let setback = db.exec().setback;
    let waiter = Arc::new(Waiter {
        client: client.id.0,
        arrival: context.position,
        command: command.id,
        request,
        db: db.index(),
        protocol,
        keys: args.keys(wait.keys.clone()).map(Into::into).collect(),
        shards,
        type_name: wait.type_name,
        wakes_on_delete: wait.wakes_on_delete,
        deadline: wait.deadline.map(|date| Deadline(date.0 + setback)),
        retry_at: wait.retry_time(setback).into(),
        on_timeout: wait.on_timeout,
    });
    for key in &waiter.keys {
        db.observers(key.borrow()).add_waiter(key.borrow(), &waiter);
    }
    context.server.clients.block(client, waiter);
}

/// Serves the waiters of each key that has changed, in the order that they arrived. Serving one may
/// make further keys ready.
pub fn serve_ready(context: &StepContext, db: &mut Db, router: &Router) {
    while let Some((index, key)) = db.exec().ready.pop_front() {
        let key = key.borrow();
        db.observers(key).begin_serving(index, key);
        let mut last = None;
        loop {
            db.select(index);
            let holds = db
                .check::<Any>(key)
                .ok()
                .flatten()
                .map(|value| value.type_name());
            let Some(waiter) = db.observers(key).next_waiter(index, key, last, holds) else {
                break;
            };
            last = Some(waiter.arrival);
            // A client that has left consumes nothing. The step that unlists it is on its way.
            let Some(client) = context.server.clients.find(ClientId(waiter.client)) else {
                continue;
            };
            if waiter.shards.iter().all(|shard| db.holds(shard)) {
                run_again(context, db, router, &client, &waiter);
            } else {
                // Every write holds its waiters' shards, so this key has expired or been evicted. The waiter
                // learns of that in a step of its own.
                waiter.retry_at.store(0, Relaxed);
                context.server.clients.alert(&client);
            }
        }
    }
}

/// Does what is due for a waiter whose time has come, if it is still waiting.
pub fn on_timer(context: &StepContext, db: &mut Db, router: &Router, client: &Client) {
    let Some(waiter) = client.waiter().filter(|_| !client.is_killed()) else {
        return;
    };
    if waiter
        .deadline
        .is_some_and(|deadline| deadline.has_passed(context.now()))
    {
        release(context, db, client, WaitEnd::Timeout);
    } else if context.server.clients.pause.at(context.now()).is_some() {
        // Running it again may write, as claiming a stream's entries does.
        waiter.retry_at.store(context.now() + PAUSED_RETRY, Relaxed);
    } else {
        run_again(context, db, router, client, &waiter);
    }
}

fn run_again(
    context: &StepContext,
    db: &mut Db,
    router: &Router,
    client: &Client,
    waiter: &Waiter,
) {
    let command = Registry::by_id(waiter.command);
    let args = Args::new(&waiter.request.bytes, &waiter.request.spans, router);
    let Handler::Blocking(handler) = entry_of(command).handler_for(context, client, &args) else {
        unreachable!("only blocking commands wait");
    };
    let mut reply = Vec::new();
    if let Err(denial) = client.check_rights(waiter.db, command, &args) {
        context.record_denial(&denial, client, Site::TopLevel);
        write_reply(&mut reply, waiter.protocol, |_| Err(denial.error()));
        context
            .poster
            .calls
            .note_rejection(Some(command.id), denial.error().text());
        return unlist(context, db, client, waiter, reply);
    }
    db.select(waiter.db);
    db.set_touch(client.mode().touch);
    db.exec().is_serving_waiter = true;
    let tracker = client.as_tracker(client.tracking.has_exception());
    let writer = std::mem::replace(&mut db.exec().tracking.tracker, tracker);
    let mut stopwatch = Stopwatch::start();
    let wait = db.allowing_wait(|db| {
        write_reply(&mut reply, waiter.protocol, |reply| {
            handler(db, args, reply)
        });
    });
    client
        .activity
        .blocked_nanos
        .fetch_add(stopwatch.lap(), Relaxed);
    db.exec().is_serving_waiter = false;
    tracked_reads::note_reads(db, command, &args);
    db.exec().tracking.tracker = writer;
    db.log_as_sent(waiter.db, args.real_words());
    match wait.map(|wait| wait.retry_time(db.exec().setback)) {
        None => finish(context, db, client, waiter, reply),
        Some(retry_at) if retry_at < waiter.retry_at.swap(retry_at, Relaxed) => {
            context.server.clients.alert(client)
        }
        Some(_) => {}
    }
}
