//! CACHE.DOCTOR, which says in plain sentences what the curve, the misses and the groups mean.

use super::groups::{Row, Survey, survey_shard};
use crate::catalog::{Args, Categories, Flags};
use crate::commands::{Command, Context, Handler, MapReduce, Mapped};
use crate::resp::{Outcome, Reply};
use crate::stats::{Distribution, MissCause, Stats};
use crate::store::keyspace::{Budgets, Eviction, Figures, Point, Scope};

/// A smaller change in the hit ratio is not worth a change of size.
const NOTABLE_CHANGE: f64 = 0.01;
/// Nothing is concluded from fewer hits, misses or evictions than this.
const FEWEST_EVENTS: f64 = 100.0;

pub const COMMANDS: &[Command] = &[Command::new("cache.doctor", 1, Handler::MapReduce(&DOCTOR))
    .flags(Flags::READONLY)
    .categories(Categories::KEYSPACE)
    .doc(
        "",
        "Says in a few sentences whether the cache is large enough, why it misses, and what fills it.",
    )];

const DOCTOR: MapReduce = MapReduce {
    map: survey_shard,
    reduce: doctor,
    reads_server: true,
};

fn doctor(context: &Context, shards: Vec<Mapped>, _: Args, reply: Reply) -> Outcome {
    let (stats, eviction) = (&context.server.stats, &context.config.data.eviction);
    let survey = Survey::new(context, &shards);
    let mut lines = match (context.server.predictor).curve(None, eviction, context.now()) {
        Some(curve) => size(&curve, eviction),
        None => vec!["There is no prediction for other sizes, because cache-curve is no.".into()],
    };
    lines.extend(nearly_full(stats, eviction));
    lines.extend(misses(stats));
    lines.extend(evictions(stats));
    lines.extend(memory_and_hits(&survey));
    lines.extend(most_missed(&survey));
    lines.extend(never_leaving(&survey, eviction));
    lines.extend(survey.rows.iter().filter_map(refusals));
    lines.extend(shrunken_floors(stats, eviction));
    lines.extend(busiest_user(context));
    reply.text((lines.join("\n") + "\n").as_bytes())
}

/// Gives a small or nearly whole share one decimal place, so that it does not read as none or all.
fn percent(share: f64) -> String {
    let tenths = (share * 1000.0).round() as u64;
    let places = usize::from(matches!(tenths, 1..10 | 991..1000));
    format!("{:.places$}%", share * 100.0)
}

/// A name may have any bytes, and must not be able to add a line.
fn quoted(name: &[u8]) -> String {
    format!("`{}`", String::from_utf8_lossy(name).escape_debug())
}

fn size(curve: &[Point], eviction: &Eviction) -> Vec<String> {
    let at = |scale| curve.iter().find(|it| it.scale == scale)?.hit_ratio;
    let Some(now) = at(1.0) else {
        return vec![
            "There have been too few lookups to predict the hit ratio at other sizes.".into(),
        ];
    };
    let shown = percent(now);
    let larger = [(2.0, "Twice"), (4.0, "Four times"), (8.0, "Eight times")];
    let mut larger = larger
        .into_iter()
        .filter_map(|(scale, name)| Some((name, at(scale)?)));
    let has_larger = larger.clone().next().is_some();
    let more = match larger.find(|(_, ratio)| ratio - now >= NOTABLE_CHANGE) {
        Some((name, ratio)) => format!(
            "{name} the memory would raise hits from {shown} to {}.",
            percent(ratio)
        ),
        None if !eviction.evicts() => {
            format!("Hits are at {shown}, and no key is evicted for maxmemory.")
        }
        None if has_larger => {
            format!("Hits are at {shown}, and more memory would hardly raise that.")
        }
        None => format!("Hits are at {shown}."),
    };
    let less = at(0.5).map(|ratio| match now - ratio >= NOTABLE_CHANGE {
        true => format!("Half the memory would lower hits to {}.", percent(ratio)),
        false => "Half the memory would give about as many hits.".into(),
    });
    [more].into_iter().chain(less).collect()
}

/// The curve knows nothing of refused writes, so a server that is about to refuse them needs a sentence of its own.
fn nearly_full(stats: &Stats, eviction: &Eviction) -> Option<String> {
    let room = eviction.headroom(stats);
    (room.most < room.limit as i64 / 20).then(|| {
        "Memory is nearly full of keys that cannot be evicted, so writes are refused or soon will be.".into()
    })
}

fn misses(stats: &Stats) -> Option<String> {
    let counts = MissCause::ALL.map(|cause| (cause, stats.miss_causes[cause].get() as f64));
    let total: f64 = counts.iter().map(|(_, count)| count).sum();
    let (cause, count) = counts.into_iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
    let meaning = match cause {
        MissCause::NeverSeen => "had not been written before, which no size of cache can prevent",
        MissCause::Expired => "had expired, which longer TTLs would prevent",
        MissCause::Evicted => "had been evicted",
        MissCause::Deleted => "had been deleted",
    };
    (total >= FEWEST_EVENTS).then(|| {
        format!(
            "{} of misses were for keys that {meaning}.",
            percent(count / total)
        )
    })
}

fn evictions(stats: &Stats) -> Option<String> {
    let idle: Distribution = stats.shards.iter().map(|it| &it.evicted_idle).collect();
    let time = match idle.percentile(50.0).div_ceil(1000) {
        0 | 1 => "a second".into(),
        seconds @ ..120 => format!("{seconds} seconds"),
        seconds @ ..7200 => format!("{} minutes", seconds.div_ceil(60)),
        seconds => format!("{} hours", seconds.div_ceil(3600)),
    };
    (idle.count() as f64 >= FEWEST_EVENTS)
        .then(|| format!("Half of the evicted keys had been used within {time} of their eviction."))
}

/// The group for which a figure is largest, with that figure.
fn greatest(survey: &Survey, figure: impl Fn(&Figures) -> f64) -> Option<(&Row, f64)> {
    let all = survey.rows.iter().map(|row| (row, figure(&row.figures)));
    // Among equals the last is taken, which is the smallest group, and so the most telling.
    all.max_by(|a, b| a.1.total_cmp(&b.1))
}

/// Names the group that gets the fewest hits for its memory, or else the largest.
fn memory_and_hits(survey: &Survey) -> Option<String> {
    let total = survey.total;
    let memory = |it: &Figures| (it.bytes / total.bytes.max(1.0)).min(1.0);
    let hits = |it: &Figures| (it.hits / total.hits.max(1.0)).min(1.0);
    let row = match greatest(survey, |it| memory(it) - 2.0 * hits(it))? {
        (row, 0.05..) => row,
        _ => &survey.rows[0],
    };
    let (name, share) = (quoted(&row.name), percent(memory(&row.figures)));
    (row.figures.bytes > 0.0).then(|| match total.hits >= FEWEST_EVENTS {
        true => format!(
            "{name} holds {share} of the memory and gets {} of the hits.",
            percent(hits(&row.figures))
        ),
        false => format!("{name} holds {share} of the memory."),
    })
}

/// Names a group that has far more of the misses than of the hits.
fn most_missed(survey: &Survey) -> Option<String> {
    let total = survey.total;
    let misses = |it: &Figures| (it.misses / total.misses.max(1.0)).min(1.0);
    let (row, excess) = greatest(survey, |it| misses(it) - it.hits / total.hits.max(1.0))?;
    let own = row.figures;
    (excess >= 0.2 && own.misses >= FEWEST_EVENTS).then(|| {
        let (name, share) = (quoted(&row.name), percent(misses(&own)));
        let ratio = percent(own.hits / (own.hits + own.misses));
        format!("{name} has {share} of the misses, and only {ratio} of its lookups hit.")
    })
}

/// Names a large group whose keys neither expire nor are evicted.
fn never_leaving(survey: &Survey, eviction: &Eviction) -> Option<String> {
    let lasting = |it: &Figures| it.keys_without_ttl / it.keys.max(1.0);
    let (row, bytes) = greatest(survey, |it| it.bytes * lasting(it))?;
    let is_notable = eviction.maxmemory > 0 && bytes >= eviction.maxmemory as f64 / 4.0;
    (is_notable && matches!(eviction.policy.0, Scope::Nothing | Scope::Volatile)).then(|| {
        let (name, share) = (quoted(&row.name), percent(lasting(&row.figures)));
        let policy = eviction.policy.name();
        format!("{share} of the keys of {name} have no TTL, so under {policy} they never make room for others.")
    })
}

fn refusals(row: &Row) -> Option<String> {
    let (_, refused) = row.declared.as_ref()?;
    let writes = if *refused == 1 { "write" } else { "writes" };
    (*refused > 0).then(|| {
        format!(
            "{} has had {refused} {writes} refused for want of room.",
            quoted(&row.name)
        )
    })
}

fn shrunken_floors(stats: &Stats, eviction: &Eviction) -> Option<String> {
    let scale = Budgets::new(&stats.groups.current(), eviction).floor_scale;
    (eviction.maxmemory > 0 && scale < 1.0).then(|| {
        let share = percent(scale);
        format!("The groups' floors add up to more than maxmemory can reserve, so each keeps only {share} of its floor.")
    })
}

/// Only a client that may do everything is told about other users.
fn busiest_user(context: &Context) -> Option<String> {
    if context.client.is_restricted() {
        return None;
    }
    let usage = context.server.usage_by_user();
    let total: u64 = usage.iter().map(|(_, usage)| usage.cpu_nanos).sum();
    let (name, most) = usage.iter().max_by_key(|(_, usage)| usage.cpu_nanos)?;
    let share = percent(most.cpu_nanos as f64 / total.max(1) as f64);
    (usage.len() > 1).then(|| {
        format!(
            "The user {} has taken {share} of the time spent on commands.",
            quoted(name)
        )
    })
}
