//! The subcommands that show the view.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::atomic::Ordering::Relaxed;

use super::membership;
use crate::catalog::Args;
use crate::commands::Context;
use crate::config::EndpointKind;
use crate::resp::{Encoder, Error, Outcome, Reply};
use crate::state::cluster::wire::KIND_NAMES;
use crate::state::cluster::{Need, Node, NodeFlags, Reader, View};

fn is_encrypted(context: &Context) -> bool {
    Need::of(context.client, context.config).is_encrypted
}

fn describe(context: &Context, view: &View, node: &Node) -> String {
    let is_encrypted = is_encrypted(context);
    view.describe(node, Reader::Client { is_encrypted })
}

pub fn myid(context: &Context, _: Args, reply: Reply) -> Outcome {
    reply.bulk(membership(context)?.view().myself().id.as_bytes())
}

pub fn myshardid(context: &Context, _: Args, reply: Reply) -> Outcome {
    reply.bulk(membership(context)?.view().myself().shard.as_bytes())
}

pub fn nodes(context: &Context, _: Args, reply: Reply) -> Outcome {
    let view = membership(context)?.view();
    let lines = view
        .nodes()
        .map(|node| describe(context, &view, node) + "\n");
    reply.text(lines.collect::<String>().as_bytes())
}

pub fn replicas(context: &Context, args: Args, reply: Reply) -> Outcome {
    let view = membership(context)?.view();
    let primary = view.find(args.get(2))?;
    if primary.is(NodeFlags::REPLICA) {
        return Err(Error::new("ERR The specified node is not a master"));
    }
    let lines = view
        .replicas_of(primary.id)
        .map(|node| describe(context, &view, node));
    reply.bulks(lines.collect::<Vec<_>>().into_iter())
}

pub fn count_failure_reports(context: &Context, args: Args, reply: Reply) -> Outcome {
    let view = membership(context)?.view();
    reply.count(view.count_reports(view.find(args.get(2))?))
}

pub fn info(context: &Context, _: Args, reply: Reply) -> Outcome {
    let membership = membership(context)?;
    let view = membership.view();
    // Report the state from the routes that commands use, so that the two always agree.
    let is_up = context.server.routes.load().down.is_none();
    let mut text = format!("cluster_state:{}\r\n", if is_up { "ok" } else { "fail" });
    let mut field = |name: &str, value: u64| _ = write!(text, "{name}:{value}\r\n");
    let census = view.census();
    field("cluster_slots_assigned", census.assigned_slots as u64);
    field("cluster_slots_ok", census.working_slots() as u64);
    field("cluster_slots_pfail", census.suspected_slots as u64);
    field("cluster_slots_fail", census.failed_slots as u64);
    field("cluster_known_nodes", view.nodes().len() as u64);
    field("cluster_size", census.voters as u64);
    field("cluster_current_epoch", view.current_epoch());
    field(
        "cluster_my_epoch",
        view.primary_or_self(view.myself()).config_epoch,
    );
    for (way, counts) in [
        ("sent", view.traffic.sent),
        ("received", view.traffic.received),
    ] {
        for (kind, count) in KIND_NAMES
            .iter()
            .zip(counts)
            .filter(|&(_, count)| count > 0)
        {
            field(&format!("cluster_stats_messages_{kind}_{way}"), count);
        }
        field(
            &format!("cluster_stats_messages_{way}"),
            counts.iter().sum(),
        );
    }
    field(
        "total_cluster_links_buffer_limit_exceeded",
        membership.overflows.load(Relaxed),
    );
    let moves = context.server.slot_moves.state();
    let trims = &moves.trims;
    for (name, value) in [
        ("active_tasks", moves.active_tasks() as u64),
        ("active_trim_running", trims.jobs.len() as u64),
        ("active_trim_current_job_keys", trims.keys),
        ("active_trim_current_job_trimmed", trims.deleted),
        ("stats_active_trim_started", trims.started),
        ("stats_active_trim_completed", trims.completed),
        ("stats_active_trim_cancelled", trims.cancelled),
    ] {
        field(&format!("cluster_slot_migration_{name}"), value);
    }
    reply.text(text.as_bytes())
}

pub fn links(context: &Context, _: Args, reply: Reply) -> Outcome {
    let membership = membership(context)?;
    let view = membership.view();
    let unsent = membership.unsent();
    let both = view
        .nodes()
        .flat_map(|node| [(node, "to", node.outbound), (node, "from", node.inbound)]);
    let links: Vec<_> = both
        .filter_map(|(node, way, id)| Some((node, way, id?, view.link(id?)?)))
        .collect();
    let mut out = reply.array(links.len());
    for (node, direction, id, link) in links {
        let unsent = unsent.get(&id).copied().unwrap_or(0);
        out.map(6);
        out.field("direction").bulk(direction.as_bytes());
        out.field("node").bulk(node.id.as_bytes());
        out.field("create-time").int(link.created_at as i64);
        out.field("events")
            .bulk(if unsent > 0 { b"rw" } else { b"r" });
        out.field("send-buffer-allocated").count(unsent);
        out.field("send-buffer-used").count(unsent);
    }
    out.done()
}

/// A node's health, as CLUSTER SHARDS gives it. A replica that has received nothing from its primary is not
/// offered to clients.
fn health(node: &Node) -> &'static str {
    match node.offset {
        _ if node.is(NodeFlags::FAILED) => "fail",
        0 if node.is(NodeFlags::REPLICA) => "loading",
        _ => "online",
    }
}

pub fn slots(context: &Context, _: Args, reply: Reply) -> Outcome {
    let view = membership(context)?.view();
    let mut replicas = BTreeMap::<_, Vec<_>>::new();
    for node in view.nodes().filter(|node| health(node) == "online") {
        replicas.entry(node.primary).or_default().push(node);
    }
    let runs = view
        .nodes()
        .flat_map(|node| node.slots.ranges().map(move |range| (range, node)));
    let mut runs: Vec<_> = runs.collect();
    runs.sort_by_key(|(range, _)| *range.start());
    let mut out = reply.array(runs.len());
    for (range, owner) in runs {
        let replicas = replicas.get(&Some(owner.id)).map_or(&[][..], Vec::as_slice);
        out.array(3 + replicas.len());
        out.int((*range.start()).into());
        out.int((*range.end()).into());
        for node in [owner].iter().chain(replicas) {
            locate(&mut out, &view, node, is_encrypted(context));
        }
    }
    out.done()
}

fn locate(out: &mut Encoder, view: &View, node: &Node, is_encrypted: bool) {
    out.array(4);
    out.bulk_or_null(view.endpoint_of(node).map(str::as_bytes));
    out.int(view.port_for(node, is_encrypted).into());
    out.bulk(node.id.as_bytes());
    let preferred = view.settings().cluster.endpoint;
    let ip = (preferred != EndpointKind::Ip).then_some(("ip", &node.address.ip));
    let is_named = preferred != EndpointKind::Hostname && !node.hostname.is_empty();
    let others = [ip, is_named.then_some(("hostname", &node.hostname))];
    out.map(others.iter().flatten().count());
    for (name, value) in others.into_iter().flatten() {
        out.field(name).bulk(value.as_bytes());
    }
}

pub fn shards(context: &Context, _: Args, reply: Reply) -> Outcome {
    let view = membership(context)?.view();
    let mut shards = BTreeMap::<_, Vec<_>>::new();
    for node in view.nodes().filter(|node| !node.is(NodeFlags::HANDSHAKE)) {
        shards.entry(node.shard).or_default().push(node);
    }
    let mut out = reply.array(shards.len());
    for mut members in shards.into_values() {
        members.sort_by_key(|node| !node.is_voter());
        let ranges: Vec<_> = members
            .iter()
            .flat_map(|node| node.slots.ranges())
            .collect();
        out.map(2);
        out.field("slots").array(2 * ranges.len());
        for range in ranges {
            out.int((*range.start()).into());
            out.int((*range.end()).into());
        }
        out.field("nodes").array(members.len());
        members
            .iter()
            .for_each(|node| detail(&mut out, &view, node));
    }
    out.done()
}

fn detail(out: &mut Encoder, view: &View, node: &Node) {
    let ports = [
        ("port", view.port_for(node, false)),
        ("tls-port", view.port_for(node, true)),
    ];
    let ports = ports.iter().filter(|(_, port)| *port != 0);
    out.map(6 + ports.clone().count() + usize::from(!node.hostname.is_empty()));
    out.field("id").bulk(node.id.as_bytes());
    ports.for_each(|&(name, port)| out.field(name).int(port.into()));
    out.field("ip").bulk(node.address.ip.as_bytes());
    out.field("endpoint")
        .bulk(view.endpoint_of(node).unwrap_or_default().as_bytes());
    if !node.hostname.is_empty() {
        out.field("hostname").bulk(node.hostname.as_bytes());
    }
    let role = if node.is(NodeFlags::REPLICA) {
        "replica"
    } else {
        "master"
    };
    out.field("role").bulk(role.as_bytes());
    out.field("replication-offset").int(node.offset as i64);
    out.field("health").bulk(health(node).as_bytes());
}
