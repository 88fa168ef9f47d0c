//! CLUSTER SLOT-STATS. The memory of slots is not kept up to date. It is added up when it is asked for, by a walk of the
//! keys in the background.

use std::cmp::Reverse;

use super::{membership, parse_slot};
use crate::catalog::Args;
use crate::commands::Context;
use crate::config::SlotFigures;
use crate::resp::{Encoder, Error, Outcome, Reply};
use crate::state::cluster::SlotSet;
use crate::store::keyspace::{Database, Db, DbIndex, Entry, Slot};

const DEFAULT_LIMIT: usize = 16;
/// The figures of a row, each with what `cluster-slot-stats-enabled` must have for it.
const METRICS: [(&str, SlotFigures); 5] = [
    ("key-count", SlotFigures::empty()),
    ("memory-bytes", SlotFigures::MEM),
    ("cpu-usec", SlotFigures::CPU),
    ("network-bytes-in", SlotFigures::NET),
    ("network-bytes-out", SlotFigures::NET),
];
const MEMORY: usize = 1;
const BAD_LIMIT: Error =
    Error::new("ERR Limit has to lie in between 1 and 16384 (maximum number of slots).");

struct Order {
    /// An index into [`METRICS`].
    metric: usize,
    is_rising: bool,
    limit: usize,
}

struct Report {
    rows: Vec<(Slot, [u64; METRICS.len()])>,
    order: Option<Order>,
    figures: SlotFigures,
}

pub fn slot_stats(context: &Context, db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let view = membership(context)?.view();
    let mut slots = view.primary_or_self(view.myself()).slots.clone();
    drop(view);
    let figures = context.config.slots.figures;
    let mut order = None;
    if args.is(2, "slotsrange") && args.len() == 5 {
        slots = slots.within(&parse_range(&args)?);
    } else if args.is(2, "orderby") {
        order = Some(parse_order(&args, figures)?);
    } else {
        return Err(args.subcommand_misuse());
    }
    let row = |slot| {
        let [nanos, received, sent] = context.server.diagnostics.slot_stats.of(slot);
        (
            slot,
            [
                db.count_in_slot(slot) as u64,
                0,
                nanos / 1000,
                received,
                sent,
            ],
        )
    };
    let rows = slots.slots().map(row).collect();
    let report = Report {
        rows,
        order,
        figures,
    };
    let mut out = reply.encoder();
    let mut memory = Vec::new();
    if figures.contains(SlotFigures::MEM) {
        let visit = |memory: &mut _, _, entry: Entry| add_memory(memory, entry);
        if let Some(walk) = db.begin_walk(Some(DbIndex::default()), visit) {
            return db.reply_in_slices(out, |mut out| async move {
                let memory = walk.results(&out).await;
                report.write(&memory, &mut out.encoder());
                out.finish();
            });
        }
        let entries = db.parts(DbIndex::default()).flat_map(Database::iter);
        entries.for_each(|entry| add_memory(&mut memory, entry));
    }
    report.write(&[memory], &mut out);
    out.done()
}

fn add_memory(by_slot: &mut Vec<u64>, entry: Entry) {
    by_slot.resize(Slot::COUNT, 0);
    by_slot[Slot::of(entry.key()).index()] += entry.memory_usage() as u64;
}

impl Report {
    /// `memory` has the bytes of each slot, in parts.
    fn write(mut self, memory: &[Vec<u64>], out: &mut Encoder) {
        for (slot, values) in &mut self.rows {
            values[MEMORY] = memory.iter().flat_map(|it| it.get(slot.index())).sum();
        }
        if let Some(order) = self.order {
            match order.is_rising {
                true => self.rows.sort_by_key(|it| it.1[order.metric]),
                false => self.rows.sort_by_key(|it| Reverse(it.1[order.metric])),
            }
            self.rows.truncate(order.limit);
        }
        let is_shown = |at: &usize| self.figures.contains(METRICS[*at].1);
        let shown = Vec::from_iter((0..METRICS.len()).filter(is_shown));
        out.array(self.rows.len());
        for (slot, values) in &self.rows {
            out.array(2);
            out.count(slot.index());
            out.map(shown.len());
            (shown.iter()).for_each(|&at| out.field(METRICS[at].0).int(values[at] as i64));
        }
    }
}

fn parse_range(args: &Args) -> Result<SlotSet, Error> {
    let (first, last) = (parse_slot(args.get(3))?, parse_slot(args.get(4))?);
    if first > last {
        return Err(format!(
            "ERR Start slot number {first} is greater than end slot number {last}"
        )
        .into());
    }
    Ok(SlotSet::of(first..=last))
}

fn parse_order(args: &Args, figures: SlotFigures) -> Result<Order, Error> {
    let is_named = |&(name, needed): &_| args.is(3, name) && figures.contains(needed);
    let metric = METRICS.iter().position(is_named);
    let metric = metric.ok_or(Error::new("ERR Unrecognized sort metric for ORDERBY."))?;
    let mut limit = None;
    let mut is_rising = None;
    let mut options = args.options(4);
    while let Some(keyword) = options.keyword() {
        let is_repeated = match &*keyword {
            b"ASC" | b"DESC" => is_rising.replace(&*keyword == b"ASC").is_some(),
            b"LIMIT" if options.remaining() > 0 => {
                let count = options.int_within(1..=Slot::COUNT as i64);
                limit.replace(count.or(Err(BAD_LIMIT))? as usize).is_some()
            }
            _ => return Err(Error::SYNTAX),
        };
        if is_repeated {
            return Err(Error::new(
                "ERR Multiple filters of the same type are disallowed.",
            ));
        }
    }
    Ok(Order {
        metric,
        is_rising: is_rising.unwrap_or(false),
        limit: limit.unwrap_or(DEFAULT_LIMIT),
    })
}
