//! The metrics of the curve, the declared groups and the ACL users. Estimated prefixes never reach the page, because
//! they come from keys, which may hold personal data.

use std::sync::atomic::Ordering::Relaxed;

use super::family::Source::{Real, Series};
use super::family::{MetricFamily, MetricKind, Scrape, counter, gauge};
use super::samples::{Buckets, Samples};
use crate::state::clients::Usage;
use crate::stats::{Counter, Group, GroupEvent, KeyClass, MissCause};

const GROUP: &[&str] = &["group"];
const USER: &[&str] = &["user"];

pub const CURVE: &[MetricFamily] = &[
    gauge("shardine_predicted_hit_ratio", Series(&["scale"], hit_ratios))
        .doc("The hit ratio of recent lookups, had the memory been this many times as large. It is absent while there are too few samples."),
    gauge("shardine_predicted_memory_bytes", Series(&["scale"], sizes))
        .doc("The size that each of those predictions is for."),
    gauge("shardine_curve_sample_rate", Real(|of| of.server.predictor.sample_rate()))
        .doc("The share of the keys that the predictions and the causes of misses rest on."),
    counter("shardine_misses_total", Series(&["cause"], miss_causes))
        .doc("The estimated misses of keys that were `never_seen`, `expired`, `evicted` or `deleted`."),
    MetricFamily::new(MetricKind::Histogram, "shardine_evicted_key_idle_seconds", Series(&[], evicted_idle))
        .doc("How long evicted keys had gone unused."),
];

pub const GROUPS: &[MetricFamily] = &[
    gauge(
        "shardine_group_keys",
        Series(GROUP, |of, out| {
            each_group(of, out, |it| it.size(&KeyClass::ALL).keys)
        }),
    )
    .doc("Keys in the group."),
    gauge(
        "shardine_group_expiring_keys",
        Series(GROUP, |of, out| {
            each_group(of, out, |it| it.size(&KeyClass::WITH_DEADLINE).keys)
        }),
    )
    .doc("Keys in the group that have a TTL."),
    gauge(
        "shardine_group_memory_bytes",
        Series(GROUP, |of, out| {
            each_group(of, out, |it| it.size(&KeyClass::ALL).bytes)
        }),
    )
    .doc("The memory of the group's keys, as MEMORY USAGE counts it."),
    gauge(
        "shardine_group_floor_bytes",
        Series(GROUP, |of, out| each_group(of, out, |it| it.rule.floor)),
    )
    .doc("The group's floor, or 0 if it has none."),
    gauge(
        "shardine_group_ceiling_bytes",
        Series(GROUP, |of, out| each_group(of, out, |it| it.rule.ceiling)),
    )
    .doc("The group's ceiling, or 0 if it has none."),
    counter(
        "shardine_group_hits_total",
        Series(GROUP, |of, out| each_count(of, out, GroupEvent::Hit)),
    )
    .doc("Lookups that found a key of the group."),
    counter(
        "shardine_group_misses_total",
        Series(GROUP, |of, out| each_count(of, out, GroupEvent::Miss)),
    )
    .doc("Lookups that did not."),
    counter(
        "shardine_group_evicted_keys_total",
        Series(GROUP, |of, out| each_count(of, out, GroupEvent::Eviction)),
    )
    .doc("Keys of the group that were evicted, for `maxmemory` or for its ceiling."),
    counter(
        "shardine_group_refused_writes_total",
        Series(GROUP, |of, out| {
            each_group(of, out, |it| it.refused_writes.load(Relaxed))
        }),
    )
    .doc("Writes to the group that a budget had no room for."),
    gauge(
        "shardine_group_predicted_hit_ratio",
        Series(&["group", "scale"], group_hit_ratios),
    )
    .doc("As `shardine_predicted_hit_ratio`, for the lookups of the group's keys."),
];

pub const USERS: &[MetricFamily] = &[
    counter(
        "shardine_user_commands_total",
        Series(USER, |of, out| each_user(of, out, |it| it.commands as f64)),
    )
    .doc("Commands that the ACL user's connections sent."),
    counter(
        "shardine_user_cpu_seconds_total",
        Series(USER, |of, out| {
            each_user(of, out, |it| it.cpu_nanos as f64 / 1e9)
        }),
    )
    .doc("The time that those commands ran for."),
    counter(
        "shardine_user_input_bytes_total",
        Series(USER, |of, out| {
            each_user(of, out, |it| it.input_bytes as f64)
        }),
    )
    .doc("Bytes received from the user's connections."),
    counter(
        "shardine_user_output_bytes_total",
        Series(USER, |of, out| {
            each_user(of, out, |it| it.output_bytes as f64)
        }),
    )
    .doc("Bytes sent to them."),
];

fn hit_ratios(scrape: &Scrape, samples: &mut Samples) {
    for point in scrape.curve(None) {
        point
            .hit_ratio
            .inspect(|ratio| samples.add(&[&point.scale.to_string()], ratio));
    }
}

fn sizes(scrape: &Scrape, samples: &mut Samples) {
    for point in scrape.curve(None) {
        samples.add(&[&point.scale.to_string()], point.bytes);
    }
}

fn group_hit_ratios(scrape: &Scrape, samples: &mut Samples) {
    for rule in &scrape.config.groups {
        for point in scrape.curve(Some(&rule.prefix)) {
            let labels = [&rule.prefix[..], &point.scale.to_string()];
            point.hit_ratio.inspect(|ratio| samples.add(&labels, ratio));
        }
    }
}

fn miss_causes(scrape: &Scrape, samples: &mut Samples) {
    for cause in MissCause::ALL {
        samples.add(&[cause.name()], scrape.stats.miss_causes[cause].get());
    }
}

fn evicted_idle(scrape: &Scrape, samples: &mut Samples) {
    const BUCKETS: Buckets = Buckets {
        powers: 6..=30,
        stride: 2,
        per_unit: 1000.0,
    };
    let shards = scrape.stats.shards.iter();
    samples.add_histogram("", &shards.map(|it| &it.evicted_idle).collect(), &BUCKETS);
}

fn each_group(scrape: &Scrape, samples: &mut Samples, figure: fn(&Group) -> u64) {
    for group in scrape.stats.groups.current().declared() {
        samples.add(&[&group.rule.prefix], figure(group));
    }
}

fn each_count(scrape: &Scrape, samples: &mut Samples, event: GroupEvent) {
    let groups = scrape.stats.groups.current();
    for group in groups.declared() {
        samples.add(
            &[&group.rule.prefix],
            groups.count(group, event, Counter::get),
        );
    }
}

fn each_user(scrape: &Scrape, samples: &mut Samples, figure: fn(&Usage) -> f64) {
    for (name, usage) in &scrape.users {
        // Escaping keeps two names from giving the same label.
        let label =
            str::from_utf8(name).map_or_else(|_| name.escape_ascii().to_string(), Into::into);
        samples.add(&[&label], figure(usage));
    }
}
