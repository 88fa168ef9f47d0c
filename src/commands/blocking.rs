//! Blocked commands: how one starts to wait, is served, and gives up.
//!
//! A waiter is listed under each of its keys and in its client's outbox, or in neither. All of this
//! runs on a thread that holds the waiter's shards, so it is served at most once.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::{Args, Handler, Registered, Registry, invalidation};
use crate::acl::{self, Site};
use crate::admin::Scene;
use crate::clients::{Client, ClientId, Ending, Mail};
use crate::keyspace::{Any, Db, Deadline, Millis, Router, ShardSet, Wait, Waiter};
use crate::number::{parse_double, parse_int};
use crate::resp::{Error, Outcome, Protocol, Reply, StoredRequests, write_reply};
use crate::stats::Stopwatch;

/// How often a waiter whose time to retry has come looks whether CLIENT PAUSE has ended.
const PAUSED_RETRY: Millis = 10;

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

/// Likewise, for whole milliseconds.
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

/// Why a wait ends without its command being served.
pub enum Release {
    Timeout,
    Refused(Error),
}

/// Lists a client as waiting in a command that has just asked to.
pub fn begin(
    scene: &Scene,
    db: &mut Db,
    client: &Client,
    command: &Registered,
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
    let setback = db.moment().setback;
    let waiter = Arc::new(Waiter {
        client: client.id.0,
        arrival: scene.position,
        command: command.id,
        request,
        db: db.index(),
        protocol,
        keys: args.keys(wait.keys.clone()).map(Into::into).collect(),
        shards,
        type_name: wait.type_name,
        is_wary: wait.is_wary,
        deadline: wait.deadline.map(|date| Deadline(date.0 + setback)),
        retry_at: wait.retry_time(setback).into(),
        on_timeout: wait.on_timeout,
    });
    for key in &waiter.keys {
        db.observers(key.borrow()).add_waiter(key.borrow(), &waiter);
    }
    scene.admin.clients.block(client, waiter);
}

/// Serves the waiters of each key that has changed, in the order that they arrived. Serving one may
/// make further keys ready.
pub fn serve_ready(scene: &Scene, db: &mut Db, router: &Router) {
    while let Some((index, key)) = db.moment().ready.pop_front() {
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
            if let Some(client) = scene.admin.clients.find(ClientId(waiter.client)) {
                run_again(scene, db, router, &client, &waiter);
            }
        }
    }
}

/// Does what is due for a waiter whose time has come, if it is still waiting.
pub fn on_timer(scene: &Scene, db: &mut Db, router: &Router, client: &Client) {
    let Some(waiter) = client.waiter().filter(|_| !client.is_killed()) else {
        return;
    };
    if waiter
        .deadline
        .is_some_and(|deadline| deadline.has_passed(scene.now()))
    {
        release(scene, db, client, Release::Timeout);
    } else if scene.admin.clients.pause.at(scene.now()).is_some() {
        // Running it again may write, as claiming a stream's entries does.
        waiter.retry_at.store(scene.now() + PAUSED_RETRY, Relaxed);
    } else {
        run_again(scene, db, router, client, &waiter);
    }
}

/// Ends a client's wait, and says whether it was waiting.
pub fn release(scene: &Scene, db: &mut Db, client: &Client, why: Release) -> bool {
    let Some(waiter) = client.waiter() else {
        return false;
    };
    let mut reply = Vec::new();
    write_reply(&mut reply, waiter.protocol, |reply| match why {
        Release::Timeout => (waiter.on_timeout)(reply),
        Release::Refused(error) => Err(error),
    });
    finish(scene, db, client, &waiter, reply);
    true
}

/// Ends every wait because the server now follows a new primary, and closes those connections after the
/// error. A worker that stayed connected would never find the server that takes its writes.
pub fn dismiss_all(scene: &Scene, db: &mut Db) {
    for client in scene.admin.clients.all() {
        if client.waiter().is_some() {
            client.change_mode(|mode| mode.ending = Ending::Close);
            release(scene, db, &client, Release::Refused(Error::DEMOTED));
        }
    }
}

fn run_again(scene: &Scene, db: &mut Db, router: &Router, client: &Client, waiter: &Waiter) {
    let command = &Registry::get().all()[usize::from(waiter.command)];
    let args = Args::new(&waiter.request.bytes, &waiter.request.spans, router);
    let Handler::Blocking(handler) = command.handler_for(scene, client, &args) else {
        unreachable!("only blocking commands wait");
    };
    let mut reply = Vec::new();
    if let Err(denial) = acl::check(client, command, &args) {
        denial.record(scene, client, Site::TopLevel);
        write_reply(&mut reply, waiter.protocol, |_| Err(denial.error()));
        scene
            .poster
            .calls
            .note_rejection(Some(command.id), denial.error().text());
        return unlist(scene, db, client, waiter, reply);
    }
    db.select(waiter.db);
    db.set_touch(client.mode().touch);
    db.moment().is_serving_waiter = true;
    let tracker = client.as_tracker(client.tracking.has_exception());
    let writer = std::mem::replace(&mut db.moment().tracking.tracker, tracker);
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
    db.moment().is_serving_waiter = false;
    invalidation::note_reads(db, command, &args);
    db.moment().tracking.tracker = writer;
    db.log_as_sent(waiter.db, args.real_words());
    match wait.map(|wait| wait.retry_time(db.moment().setback)) {
        None => finish(scene, db, client, waiter, reply),
        Some(retry_at) if retry_at < waiter.retry_at.swap(retry_at, Relaxed) => {
            scene.admin.clients.alert(client)
        }
        Some(_) => {}
    }
}

fn finish(scene: &Scene, db: &mut Db, client: &Client, waiter: &Waiter, reply: Vec<u8>) {
    if let Some(error) = reply.strip_prefix(b"-") {
        scene.poster.calls.note_failure(Some(waiter.command), error);
    }
    unlist(scene, db, client, waiter, reply);
}

fn unlist(scene: &Scene, db: &mut Db, client: &Client, waiter: &Waiter, reply: Vec<u8>) {
    for key in &waiter.keys {
        db.observers(key.borrow())
            .remove_waiter(key.borrow(), waiter);
    }
    scene
        .admin
        .clients
        .unblock(client, Mail::reply(scene.position, reply), scene.now());
}
