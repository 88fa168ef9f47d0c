//! CACHE.GROUPS, which lists the declared groups of keys and the largest prefixes.

use std::sync::atomic::Ordering::Relaxed;

use crate::catalog::{Args, Categories, Flags};
use crate::commands::{Command, Context, Handler, MapReduce, Mapped};
use crate::resp::{Error, Outcome, Reply};
use crate::stats::{Counter, Group, GroupEvent, GroupRule, Groups, KeyClass};
use crate::store::keyspace::{Db, Figures, PrefixEstimates, ShardId};

const USUAL_COUNT: usize = 32;
/// A count that began when the groups were declared is taken this much further, so that a small server's figures
/// are exact at once.
const COUNTING_SLICES: usize = 16;

pub const COMMANDS: &[Command] = &[Command::new("cache.groups", -1, Handler::MapReduce(&GROUPS))
    .flags(Flags::READONLY)
    .categories(Categories::KEYSPACE)
    .doc(
        "[COUNT count]",
        "Lists the keys, memory, hits, misses and evictions of each declared group and each large prefix.",
    )];

const GROUPS: MapReduce = MapReduce {
    map: survey_shard,
    reduce: groups,
    reads_server: true,
};

struct ShardSurvey {
    estimates: PrefixEstimates,
    is_counting: bool,
}

pub(super) struct Row {
    pub name: Vec<u8>,
    pub figures: Figures,
    /// A declared group's rule, and how many writes it has refused.
    pub declared: Option<(GroupRule, u64)>,
}

/// The groups that the client may know of, with the largest first.
pub(super) struct Survey {
    pub rows: Vec<Row>,
    /// The figures of all keys.
    pub total: Figures,
    /// Some keys that are older than the declared groups have yet to be counted in them.
    pub is_counting: bool,
}

pub(super) fn survey_shard(db: &mut Db, shard: ShardId, _: Args) -> Mapped {
    db.report_samples();
    let keyspace = db.shards().iter_mut().find(|it| it.id() == shard);
    let keyspace = keyspace.expect("the step holds its shard");
    keyspace.publish();
    keyspace.count_groups(COUNTING_SLICES);
    keyspace.publish();
    Box::new(ShardSurvey {
        estimates: keyspace.estimate_prefixes(),
        is_counting: keyspace.is_counting_groups(),
    })
}

impl Survey {
    pub fn new(context: &Context, shards: &[Mapped]) -> Self {
        let mut estimates = PrefixEstimates::default();
        let mut is_counting = false;
        for shard in shards
            .iter()
            .flat_map(|it| it.downcast_ref::<ShardSurvey>())
        {
            estimates.merge(&shard.estimates);
            is_counting |= shard.is_counting;
        }
        let user = context.client.user();
        let groups = context.server.stats.groups.current();
        let declared = groups
            .declared()
            .iter()
            .map(|it| Row::of_group(&groups, it));
        let mut rows: Vec<_> = declared
            .filter(|it| user.may_read_all_under(&it.name))
            .collect();
        for (name, figures) in estimates.notable(|name| user.may_read_all_under(name)) {
            if groups.of(name).rule.prefix.as_bytes() != name {
                let (name, declared) = (name.to_vec(), None);
                rows.push(Row {
                    name,
                    figures,
                    declared,
                });
            }
        }
        rows.sort_by(|a, b| {
            (b.figures.bytes.total_cmp(&a.figures.bytes)).then(a.name.cmp(&b.name))
        });
        Self {
            rows,
            total: estimates.total,
            is_counting,
        }
    }
}

impl Row {
    fn of_group(groups: &Groups, group: &Group) -> Self {
        let size = group.size(&KeyClass::ALL);
        let lasting = group.size(&[
            KeyClass::Lasting,
            KeyClass::Spared,
            KeyClass::BlessedLasting,
        ]);
        Self {
            name: group.rule.prefix.clone().into(),
            figures: Figures {
                keys: size.keys as f64,
                bytes: size.bytes as f64,
                keys_without_ttl: lasting.keys as f64,
                hits: groups.count(group, GroupEvent::Hit, Counter::get) as f64,
                misses: groups.count(group, GroupEvent::Miss, Counter::get) as f64,
                evictions: groups.count(group, GroupEvent::Eviction, Counter::get) as f64,
            },
            declared: Some((group.rule.clone(), group.refused_writes.load(Relaxed))),
        }
    }
}

/// Four decimal places are more than any of these ratios is sure of.
pub(super) fn rounded(ratio: f64) -> f64 {
    (ratio * 1e4).round() / 1e4
}

fn groups(context: &Context, shards: Vec<Mapped>, args: Args, reply: Reply) -> Outcome {
    let mut left = match args.len() {
        1 => USUAL_COUNT,
        3 if args.is(1, "count") => args.int_within(2, 0..=i64::MAX)? as usize,
        _ => return Err(Error::SYNTAX),
    };
    let mut survey = Survey::new(context, &shards);
    let mut is_within_count = || left.checked_sub(1).map(|fewer| left = fewer).is_some();
    (survey.rows).retain(|row| row.declared.is_some() || is_within_count());
    let mut out = reply.array(survey.rows.len());
    for Row {
        name,
        figures,
        declared,
    } in &survey.rows
    {
        out.map(if declared.is_some() { 12 } else { 8 });
        out.field("name").bulk(name);
        out.field("accuracy").bulk(match declared {
            None => b"estimated",
            Some(_) if survey.is_counting => b"counting",
            Some(_) => b"exact",
        });
        for (field, count) in [
            ("keys", figures.keys),
            ("bytes", figures.bytes),
            ("hits", figures.hits),
            ("misses", figures.misses),
            ("evictions", figures.evictions),
        ] {
            out.field(field).count(count.round() as usize);
        }
        let share = figures.keys_without_ttl / figures.keys.max(1.0);
        out.field("no-ttl-share").double(rounded(share));
        if let Some((rule, refused_writes)) = declared {
            out.field("floor").count(rule.floor as usize);
            out.field("ceiling").count(rule.ceiling as usize);
            out.field("evict")
                .bulk(if rule.is_never_evicted { b"no" } else { b"yes" });
            out.field("refused-writes").count(*refused_writes as usize);
        }
    }
    out.done()
}
