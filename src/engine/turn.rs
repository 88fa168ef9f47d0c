//! A turn: the commands that one worker gathered from its ready connections, with the input that
//! they arrived in. Once posted it is shared and unchanging, but for each lane's output.

use std::sync::Arc;

use bytes::Bytes;

use super::output::Output;
use super::plan::{Lane, Plan};
use super::step::{Action, Step};
use crate::commands::{Admin, Args, Context};
use crate::config::Config;
use crate::keyspace::{Database, Db, Keyspace, Router};
use crate::resp::Span;
use crate::sync::{Mutex, lock};

/// How many steps ahead of the running one its bucket, and then its entry, are prefetched.
const BUCKET_LEAD: usize = 24;
const ENTRY_LEAD: usize = 12;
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
        let steps = &lane.steps[..];
        // Each step's two cache misses are begun while the steps before it run.
        if steps.len() > 1 {
            steps
                .iter()
                .take(BUCKET_LEAD)
                .for_each(|step| warm(&db, step, Database::prefetch_bucket));
            steps
                .iter()
                .take(ENTRY_LEAD)
                .for_each(|step| warm(&db, step, Database::prefetch_entry));
        }
        for (at, step) in steps.iter().enumerate() {
            if let Some(later) = steps.get(at + BUCKET_LEAD) {
                warm(&db, later, Database::prefetch_bucket);
            }
            if let Some(later) = steps.get(at + ENTRY_LEAD) {
                warm(&db, later, Database::prefetch_entry);
            }
            self.run_step(step, &mut db, &mut output, admin, router);
        }
    }

    #[inline]
    fn run_step(
        &self,
        step: &Step,
        db: &mut Db,
        output: &mut Output,
        admin: &Admin,
        router: &Router,
    ) {
        db.select(step.db);
        db.set_touch(step.touch);
        let args = || {
            let (input, spans) = (
                &self.inputs[step.source.input as usize],
                &self.spans[step.source.span_range()],
            );
            Args::new(input, spans, router).with_routed_key(step.key_at as usize, step.address)
        };
        match step.action {
            Action::Data(handler) => {
                output.record(step.protocol, |reply| handler(db, args(), reply))
            }
            Action::Server(handler, client) => {
                let context = Context {
                    admin,
                    config: &self.config,
                    client: &self.plan.clients[client as usize],
                    now_micros: self.now_micros,
                };
                output.record(step.protocol, |reply| handler(&context, db, args(), reply));
            }
            Action::Warm => {}
            Action::Tidy => {
                let now = db.now();
                db.shard_mut(step.address.shard).tidy(now);
            }
        }
    }
}

#[inline(always)]
fn warm(db: &Db, step: &Step, prefetch: impl Fn(&Database, u64)) {
    if step.key_at != Step::NO_KEY {
        prefetch(
            db.shard(step.address.shard).database(step.db),
            step.address.hash,
        );
    }
}
