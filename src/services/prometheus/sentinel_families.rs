//! The metrics that only a Sentinel has.

use super::family::Source::{Count, Flag, Series};
use super::family::{MetricFamily, Scrape, counter, gauge};
use super::samples::Samples;
use crate::state::sentinel::GroupOverview;

const GROUP: &[&str] = &["master_address", "master_name"];

pub const SENTINEL: &[MetricFamily] = &[
    gauge(
        "redis_sentinel_masters",
        Count(|of| of.sentinel.groups.len() as u64),
    )
    .doc("Primaries that this Sentinel monitors."),
    gauge(
        "redis_sentinel_tilt",
        Flag(|of| of.sentinel.tilt_seconds.is_some()),
    )
    .doc("1 in TILT mode, when the Sentinel takes no action because its process was stalled."),
    gauge(
        "redis_sentinel_running_scripts",
        Count(|of| of.sentinel.running_scripts as u64),
    )
    .doc("Scripts that are running."),
    gauge(
        "redis_sentinel_scripts_queue_length",
        Count(|of| of.sentinel.queued_scripts as u64),
    )
    .doc("Scripts that are running or waiting to run."),
    gauge(
        "redis_sentinel_simulate_failure_flags",
        Count(|of| of.server.simulated_failures()),
    )
    .doc("A bit for each failure that SENTINEL SIMULATE-FAILURE has asked for."),
    gauge(
        "redis_sentinel_master_status",
        Series(&["master_address", "master_name", "master_status"], status),
    )
    .doc("1 if the primary is `ok`, and 0 if it is `sdown` or `odown`."),
    gauge(
        "redis_sentinel_master_slaves",
        Series(GROUP, |of, samples| {
            each(of, samples, |group| group.replicas)
        }),
    )
    .doc("Replicas that are known."),
    gauge(
        "redis_sentinel_master_ok_slaves",
        Series(GROUP, |of, samples| {
            each(of, samples, |group| group.usable_replicas)
        }),
    )
    .doc("Replicas that are connected and not down."),
    gauge(
        "redis_sentinel_master_sentinels",
        Series(GROUP, |of, samples| {
            each(of, samples, |group| group.sentinels)
        }),
    )
    .doc("Known Sentinels, including this one."),
    gauge(
        "redis_sentinel_master_ok_sentinels",
        Series(GROUP, |of, samples| {
            each(of, samples, |group| group.usable_sentinels)
        }),
    )
    .doc("Sentinels that are connected and not down, including this one."),
    gauge(
        "redis_sentinel_master_ckquorum_status",
        Series(&["master_name", "message"], quorum),
    )
    .doc("1 if enough Sentinels are up for a failover."),
    gauge(
        "shardine_sentinel_config_epoch",
        Series(&["master_name"], epoch),
    )
    .doc("The epoch of the last failover. It rises with each failover."),
    counter(
        "shardine_sentinel_tilts_total",
        Count(|of| of.sentinel.tilts),
    )
    .doc("Times that the Sentinel has entered TILT mode."),
    gauge(
        "shardine_sentinel_save_failing",
        Flag(|of| of.sentinel.is_file_failing),
    )
    .doc("1 while the Sentinel cannot save its file. It casts no votes during that time."),
];

fn each(scrape: &Scrape, samples: &mut Samples, metric: fn(&GroupOverview) -> usize) {
    for group in &scrape.sentinel.groups {
        samples.add(&[&group.address, &group.name], metric(group));
    }
}

fn status(scrape: &Scrape, samples: &mut Samples) {
    for group in &scrape.sentinel.groups {
        let labels = [&group.address, &group.name, group.status];
        samples.add(&labels, u8::from(group.status == "ok"));
    }
}

fn quorum(scrape: &Scrape, samples: &mut Samples) {
    for group in &scrape.sentinel.groups {
        let (Ok(message) | Err(message)) = &group.quorum_check;
        samples.add(
            &[&group.name, message],
            u8::from(group.quorum_check.is_ok()),
        );
    }
}

fn epoch(scrape: &Scrape, samples: &mut Samples) {
    for group in &scrape.sentinel.groups {
        samples.add(&[&group.name], group.config_epoch);
    }
}
