//! The metrics of a cluster node. They have no samples on any other server.

use std::sync::atomic::Ordering::Relaxed;

use super::family::Source::{Count, Series};
use super::family::{MetricFamily, Scrape, counter, gauge};
use super::samples::Samples;
use crate::state::cluster::{Membership, NodeFlags};

#[rustfmt::skip]
pub const CLUSTER: &[MetricFamily] = &[
    gauge("redis_cluster_state", Series(&[], |of, out| show(of, out, |_| of.server.routes.load().down.is_none().into())))
        .doc("1 while the cluster is up, and 0 while this node answers CLUSTERDOWN."),
    gauge("redis_cluster_slots_assigned", Series(&[], |of, out| show(of, out, |node| node.view().census().assigned_slots as u64)))
        .doc("Slots that have an owner."),
    gauge("redis_cluster_slots_ok", Series(&[], |of, out| show(of, out, |node| node.view().census().working_slots() as u64)))
        .doc("Slots whose owners are reachable."),
    gauge("redis_cluster_slots_pfail", Series(&[], |of, out| show(of, out, |node| node.view().census().suspected_slots as u64)))
        .doc("Slots whose owners this node suspects of failing (PFAIL)."),
    gauge("redis_cluster_slots_fail", Series(&[], |of, out| show(of, out, |node| node.view().census().failed_slots as u64)))
        .doc("Slots whose owners have failed (FAIL)."),
    gauge("shardine_cluster_open_slots", Series(&[], |of, out| show(of, out, open_slots)))
        .doc("Slots that this node is migrating or importing."),
    gauge("redis_cluster_slot_migration_active_tasks", Series(&[], |of, out| show(of, out, |_| of.server.slot_moves.state().active_tasks() as u64)))
        .doc("Atomic slot migrations to or from this node that have not ended, including an import that keeps failing."),
    gauge("redis_cluster_slot_migration_active_trim_running", Series(&[], |of, out| show(of, out, |_| of.server.slot_moves.state().trims.jobs.len() as u64)))
        .doc("Jobs that are deleting, or wait to delete, the keys of slots that have left."),
    gauge("redis_cluster_slot_migration_active_trim_current_job_keys", Series(&[], |of, out| show(of, out, |_| of.server.slot_moves.state().trims.keys)))
        .doc("The keys that the latest such job began with."),
    gauge("redis_cluster_slot_migration_active_trim_current_job_trimmed", Series(&[], |of, out| show(of, out, |_| of.server.slot_moves.state().trims.deleted)))
        .doc("The keys that the latest such job has deleted."),
    gauge("redis_cluster_slot_migration_stats_active_trim_started", Series(&[], |of, out| show(of, out, |_| of.server.slot_moves.state().trims.started)))
        .doc("Such jobs that have begun."),
    gauge("redis_cluster_slot_migration_stats_active_trim_completed", Series(&[], |of, out| show(of, out, |_| of.server.slot_moves.state().trims.completed)))
        .doc("Such jobs that have finished."),
    gauge("redis_cluster_slot_migration_stats_active_trim_cancelled", Series(&[], |of, out| show(of, out, |_| of.server.slot_moves.state().trims.cancelled)))
        .doc("Such jobs that were cancelled."),
    gauge("redis_cluster_known_nodes", Series(&[], |of, out| show(of, out, |node| node.view().nodes().len() as u64)))
        .doc("Known nodes, including this one and any that are still in a handshake."),
    gauge("shardine_cluster_failing_nodes", Series(&[], |of, out| show(of, out, failing_nodes)))
        .doc("Nodes that are suspected of failing, or have failed."),
    gauge("redis_cluster_size", Series(&[], |of, out| show(of, out, |node| node.view().census().voters as u64)))
        .doc("Primaries that have slots."),
    gauge("redis_cluster_current_epoch", Series(&[], |of, out| show(of, out, |node| node.view().current_epoch())))
        .doc("The cluster's epoch, which rises with each election."),
    gauge("redis_cluster_my_epoch", Series(&[], |of, out| show(of, out, own_epoch)))
        .doc("This node's configuration epoch. A replica shows its primary's."),
    gauge("redis_cluster_connections", Count(|of| of.server.cluster_link_count())).doc("Connections of the cluster bus."),
    gauge("shardine_cluster_link_unsent_bytes", Series(&[], |of, out| show(of, out, Membership::unsent_bytes)))
        .doc("Bytes that wait to be sent on the bus."),
    counter("shardine_cluster_link_overflows_total", Series(&[], |of, out| show(of, out, |node| node.overflows.load(Relaxed))))
        .doc("Cluster bus links that were closed for exceeding `cluster-link-sendbuf-limit`."),
    counter("shardine_cluster_dropped_messages_total", Series(&[], |of, out| show(of, out, |node| node.dropped_publications.load(Relaxed))))
        .doc("Pub/sub messages that were dropped because 1 GB of them was already queued on this node."),
    gauge("redis_cluster_messages_sent_total", Series(&[], |of, out| show(of, out, |node| node.view().traffic.sent.iter().sum())))
        .doc("Messages sent on the bus."),
    gauge("redis_cluster_messages_received_total", Series(&[], |of, out| show(of, out, |node| node.view().traffic.received.iter().sum())))
        .doc("Messages received on the bus."),
    sent::<0>("redis_cluster_stats_messages_ping_sent"),
    received::<0>("redis_cluster_stats_messages_ping_received"),
    sent::<1>("redis_cluster_stats_messages_pong_sent"),
    received::<1>("redis_cluster_stats_messages_pong_received"),
    sent::<2>("redis_cluster_stats_messages_meet_sent"),
    received::<2>("redis_cluster_stats_messages_meet_received"),
    sent::<3>("redis_cluster_stats_messages_fail_sent"),
    received::<3>("redis_cluster_stats_messages_fail_received"),
    sent::<4>("redis_cluster_stats_messages_publish_sent"),
    received::<4>("redis_cluster_stats_messages_publish_received"),
    sent::<5>("redis_cluster_stats_messages_auth_req_sent"),
    received::<5>("redis_cluster_stats_messages_auth_req_received"),
    sent::<6>("redis_cluster_stats_messages_auth_ack_sent"),
    received::<6>("redis_cluster_stats_messages_auth_ack_received"),
    sent::<7>("redis_cluster_stats_messages_update_sent"),
    received::<7>("redis_cluster_stats_messages_update_received"),
    sent::<8>("redis_cluster_stats_messages_mfstart_sent"),
    received::<8>("redis_cluster_stats_messages_mfstart_received"),
    received::<9>("redis_cluster_stats_messages_module_received"),
    sent::<10>("redis_cluster_stats_messages_publishshard_sent"),
    received::<10>("redis_cluster_stats_messages_publishshard_received"),
];

const fn sent<const KIND: usize>(name: &'static str) -> MetricFamily {
    let source = Series(&[], |of, out| {
        show_any(of, out, |node| node.view().traffic.sent[KIND])
    });
    gauge(name, source)
        .doc("Cluster bus messages of this kind that were sent. It appears after the first one.")
}

const fn received<const KIND: usize>(name: &'static str) -> MetricFamily {
    let source = Series(&[], |of, out| {
        show_any(of, out, |node| node.view().traffic.received[KIND])
    });
    gauge(name, source).doc(
        "Cluster bus messages of this kind that were received. It appears after the first one.",
    )
}

fn show(scrape: &Scrape, samples: &mut Samples, metric: impl Fn(&Membership) -> u64) {
    if let Some(membership) = scrape.server.membership.get() {
        samples.add(&[], metric(membership));
    }
}

fn show_any(scrape: &Scrape, samples: &mut Samples, metric: fn(&Membership) -> u64) {
    if scrape
        .server
        .membership
        .get()
        .is_some_and(|node| metric(node) > 0)
    {
        show(scrape, samples, metric);
    }
}

fn open_slots(node: &Membership) -> u64 {
    let view = node.view();
    (view.migrating().len() + view.importing().len()) as u64
}

fn failing_nodes(node: &Membership) -> u64 {
    node.view()
        .nodes()
        .filter(|node| node.is(NodeFlags::FAILING))
        .count() as u64
}

fn own_epoch(node: &Membership) -> u64 {
    let view = node.view();
    view.primary_or_self(view.myself()).config_epoch
}
