//! A turn: the commands that one worker gathered from its ready connections, with the input that
//! they arrived in. Once posted it is shared and unchanging, but for each lane's output.

use std::sync::Arc;

use bytes::Bytes;

use super::output::Output;
use super::plan::{Lane, Plan};
use super::step::{Errand, Step};
use crate::commands::{Admin, Args, Context};
use crate::config::Config;
use crate::keyspace::{BATCH, Db, Hint, Keyspace, Router, look_ahead};
use crate::resp::Span;
use crate::sync::{Mutex, lock};

const KEPT_SPANS: usize = 1 << 16;

/// A turn's place in the one order that all shards follow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sequence(pub u64);

pub struct Turn {
    pub inputs: Vec<Bytes>,
    pub spans: Vec<Span>,
    pub plan: Plan,
    pub config: Arc<Config>,
    pub(super) worker: usize,
    pub(super) sequence: Sequence,
    /// The one clock reading of every step, in microseconds since the Unix epoch.
    pub(super) now_micros: u64,
    /// The shards that have reached the rendezvous.
    #[expect(
        clippy::vec_box,
        reason = "a keyspace is large, and changes hands often"
    )]
    pub(super) lent: Mutex<Vec<Box<Keyspace>>>,
}

impl Turn {
    pub(super) fn new(worker: usize, config: Arc<Config>) -> Self {
        Self {
            inputs: Vec::new(),
            spans: Vec::new(),
            plan: Plan::new(config.shards),
            config,
            worker,
            sequence: Sequence::default(),
            now_micros: 0,
            lent: Mutex::default(),
        }
    }

    pub fn sequence(&self) -> Sequence {
        self.sequence
    }

    pub(super) fn clear(&mut self) {
        self.inputs.clear();
        self.spans.clear();
        self.spans.shrink_to(KEPT_SPANS);
        self.plan.clear();
    }

    /// Runs a lane's steps on the shards that it needs.
    pub(super) fn run(
        &self,
        lane: &Lane,
        shards: &mut [Box<Keyspace>],
        admin: &Admin,
        router: &Router,
    ) {
        let mut db = Db::new(shards, &self.config.data, self.now_micros / 1000);
        let mut output = lock(&lane.output);
        for batch in lane.steps.chunks(BATCH) {
            let hints = if batch.len() > 1 {
                self.prefetch(&db, batch)
            } else {
                [Hint::NONE; BATCH]
            };
            for (&place, hint) in batch.iter().zip(hints) {
                let step = &self.plan.steps[place as usize];
                db.select(step.db);
                db.set_touch(step.touch);
                if let Some(handler) = step.handler {
                    output.record(step.protocol, |reply| {
                        handler(&mut db, self.args(step, hint, router), reply)
                    });
                } else if let Some(errand) = self.plan.errand(place) {
                    self.run_errand(errand, step, &mut db, &mut output, admin, router);
                }
            }
        }
    }

    #[inline(never)]
    fn prefetch(&self, db: &Db, batch: &[u32]) -> [Hint; BATCH] {
        look_ahead(batch.iter().map(|&place| {
            let step = &self.plan.steps[place as usize];
            (
                db.shard(step.address.shard()).database(step.db),
                step.address.hash(),
            )
        }))
    }

    #[inline(always)]
    fn args<'a>(&'a self, step: &Step, hint: Hint, router: &'a Router) -> Args<'a> {
        let (input, spans) = (
            &self.inputs[step.source.input as usize],
            &self.spans[step.source.span_range()],
        );
        Args::new(input, spans, router).with_routed_key(step.key_at(), step.address, hint)
    }

    #[inline(never)]
    fn run_errand(
        &self,
        errand: &Errand,
        step: &Step,
        db: &mut Db,
        output: &mut Output,
        admin: &Admin,
        router: &Router,
    ) {
        match errand {
            Errand::Server(handler, client) => {
                let context = Context {
                    admin,
                    config: &self.config,
                    client,
                    now_micros: self.now_micros,
                };
                output.record(step.protocol, |reply| {
                    handler(&context, db, self.args(step, Hint::NONE, router), reply)
                });
            }

            Errand::Tidy => {
                let now = db.now();
                db.shard_mut(step.address.shard()).tidy(now);
            }
        }
    }
}
