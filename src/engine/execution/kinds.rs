//! Runs the steps that are not plain commands on data.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::{Execution, Transaction};
use crate::catalog::Registry;
use crate::commands::{SessionHandler, blocking, run_with_broker};
use crate::engine::step::{Presence, Step, StepKind, Watch};
use crate::engine::waiters;
use crate::primitives::sync::lock;
use crate::resp::{Error, write_reply};
use crate::state::StepContext;
use crate::state::clients::{Client, WaitEnd};
use crate::store::keyspace::{Db, Exists, Hint, OwnedKey, Quota, Unfinished};

impl Execution<'_> {
    #[inline(never)]
    pub(super) fn step_kind(&mut self, step_kind: &StepKind, place: u32, step: &Step, hint: Hint) {
        let step_context = self.step_context(place);
        let router = &self.engine.router;
        match step_kind {
            StepKind::Server(handler, client) => {
                let mut context = step_context.with_client(client);
                let args = self.args(step, hint);
                context.may_defer = place >= self.transaction.end;
                self.reply(step, |db, reply| handler(&context, db, args, reply));
            }
            StepKind::Script(script) => {
                let mut context = step_context.with_client(&script.client);
                let args = self.args(step, hint);
                context.has_room = script.has_room;
                context.routes = script.routes.as_deref();
                context.digest = script.digest.as_ref();
                context.is_confined = script.is_confined;
                self.reply(step, |db, reply| {
                    (script.handler)(&context, db, args, reply)
                });
            }
            StepKind::Map(gathering) => {
                let args = self.args(step, hint);
                let shard = step.address.shard();
                let result = (gathering.work.map)(&mut self.db, shard, args);
                self.output
                    .record(step.protocol(), |reply| reply.encoder().done());
                if let Some(results) = gathering.add(shard, result) {
                    let context = step_context.with_client(&gathering.client);
                    let mut out = Vec::new();
                    write_reply(&mut out, step.protocol(), |reply| {
                        (gathering.work.reduce)(&context, results, args, reply)
                    });
                    gathering.reply.get_or_init(|| out);
                }
            }
            StepKind::Service(handler, client) => {
                let mut context = step_context.with_client(client);
                let args = self.args(step, hint);
                context.may_defer = place >= self.transaction.end;
                self.reply(step, |_, reply| handler(&context, args, reply));
            }
            StepKind::Session(handler, client) => {
                self.session_command(*handler, client, &step_context, step)
            }
            StepKind::Blocking(command, handler, client) => {
                let args = self.args(step, hint);
                let mut wait = None;
                self.reply(step, |db, reply| {
                    let mut outcome = None;
                    wait = db.allowing_wait(|db| outcome = Some(handler(db, args, reply)));
                    outcome.expect("the handler has run")
                });
                if let Some(wait) = wait {
                    waiters::begin(
                        &step_context,
                        &mut self.db,
                        client,
                        command,
                        &args,
                        wait,
                        step.protocol(),
                    );
                }
            }
            StepKind::Begin {
                end,
                commands,
                watch,
                presence,
                is_aborted,
            } => {
                let has_changed = watch.as_ref().is_some_and(|watch| self.has_changed(watch));
                let placed = presence
                    .as_deref()
                    .map_or(Ok(()), |presence| self.find_all(presence));
                self.transaction = Transaction {
                    begin: place,
                    end: *end,
                    is_aborted: has_changed || placed.is_err(),
                    ..Transaction::default()
                };
                is_aborted.store(self.transaction.is_aborted, Relaxed);
                self.reply(step, |_, reply| match placed.map(|()| commands)? {
                    _ if has_changed => reply.null_array(),
                    Some(commands) => reply.array(*commands).done(),
                    None => reply.encoder().done(),
                });
            }
            StepKind::Watch(flag, key) => {
                // A key that has already expired must not count as a change when it is removed.
                let is_found = self.finds(key);
                self.db
                    .observers(key.borrow())
                    .watch(step.db, key.borrow(), flag, is_found);
            }
            StepKind::Unwatch(flag, key) => {
                _ = self
                    .db
                    .observers(key.borrow())
                    .unwatch(step.db, key.borrow(), flag)
            }
            StepKind::ReleaseLease(key, token) => self.db.release_lease(key.borrow(), *token),
            StepKind::Timer(client) => {
                waiters::on_timer(&step_context, &mut self.db, router, client)
            }
            StepKind::StopWaiting(client) => {
                _ = blocking::release(&step_context, &mut self.db, client, WaitEnd::Timeout)
            }
            StepKind::Unsubscribe(client) => step_context
                .server
                .clients
                .broker_mut()
                .unsubscribe_from_all(client),
            StepKind::Maintain => self.in_background(|db| db.maintain(step.address.shard())),
            StepKind::Evict(limit, Quota::Slice { bytes }) => {
                let mut left = *bytes;
                self.in_background(|db| db.evict_slice(step.address.shard(), *limit, &mut left));
            }
            StepKind::Evict(limit, quota) => {
                _ = self.db.evict(step.address.shard(), *limit, *quota)
            }
            StepKind::Compress => _ = self.db.compress_for_write(step.address.shard()),
            StepKind::Job(job) => {
                lock(job).take().expect("a step runs once")(&step_context, &mut self.db)
            }
        }
    }

    fn in_background(&mut self, mut slice: impl FnMut(&mut Db) -> Unfinished) {
        let owed = &self.engine.posters[self.turn.worker].owed;
        owed.spend(|| slice(&mut self.db));
    }

    fn session_command(
        &mut self,
        handler: SessionHandler,
        client: &Arc<Client>,
        step_context: &StepContext,
        step: &Step,
    ) {
        let command = Registry::by_id(step.source.tag.command().expect("it is a command's step"));
        let context = step_context.with_client(client);
        let args = self.args(step, Hint::NONE);
        let mode = client.mode();
        self.reply(step, |db, reply| {
            run_with_broker(&context, db, command, handler, args, reply)
        });
        self.check_for_listeners();
        // Unless this command changed the mode, do not use it: it may already be that of the connection's
        // later commands.
        if client.mode() != mode {
            self.transaction.mode = Some(client.mode());
        }
    }

    #[cold]
    fn find_all(&mut self, Presence { keys, slot }: &Presence) -> Result<(), Error> {
        let present = keys.iter().filter(|key| self.finds(key)).count();
        slot.judge(present, keys.len() - present)
    }

    fn finds(&mut self, key: &OwnedKey) -> bool {
        matches!(self.db.check::<Exists>(key.borrow()), Ok(Some(_)))
    }

    /// Says whether any watched key has changed, and ends the watch.
    fn has_changed(&mut self, watch: &Watch) -> bool {
        let mut has_lost_any = false;
        for (index, key) in &watch.keys {
            // A key that has expired since has changed, even where it may not be removed, as on a replica.
            self.db.select(*index);
            let is_found = self.finds(key);
            let was_found =
                self.db
                    .observers(key.borrow())
                    .unwatch(*index, key.borrow(), &watch.flag);
            has_lost_any |= was_found && !is_found;
        }
        has_lost_any || watch.flag.is_raised()
    }
}
