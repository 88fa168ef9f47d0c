//! What the bus carries, and what it does with links that misbehave.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};

use rustix::process::Signal;
use shardine::state::cluster::wire::Marks;
use support::{
    Authority, Client, ClusterNode, HANG_TIMEOUT, Value, form_cluster, free_port, wait_until,
};

use super::{KEY, cluster};

#[test]
fn messages_reach_every_node_once_and_shard_messages_their_shard() {
    let [mut primary, other, replica] = cluster(2, &[]);
    let mut listeners = [&other, &replica].map(|node| node.server.client());
    listeners
        .iter_mut()
        .for_each(|client| _ = client.run("SUBSCRIBE news"));
    listeners[1].run(&format!("SSUBSCRIBE {KEY}"));
    let large = "x".repeat(5 << 20);
    primary.client.call(&["PUBLISH", "news", &large]);
    primary.run(&format!("SPUBLISH {KEY} local"));
    assert_eq!(primary.run("WAIT 1 0").as_int(), Some(1));
    primary.run("PUBLISH news last");
    for client in &mut listeners {
        assert_eq!(client.read(), Value::bulks(&["message", "news", &large]));
    }
    assert_eq!(
        listeners[1].read(),
        Value::bulks(&["smessage", KEY, "local"])
    );
    for client in &mut listeners {
        assert_eq!(client.read(), Value::bulks(&["message", "news", "last"]));
    }
    let info = primary.run("CLUSTER INFO");
    assert_eq!(
        info.info_number("cluster_stats_messages_publishshard_sent"),
        Some(1)
    );
}

/// Whether the node ends the connection, rather than leaving it open or answering with a message.
fn is_refused(node: &ClusterNode, bytes: &[u8]) -> bool {
    let mut link = TcpStream::connect((Ipv4Addr::LOCALHOST, node.bus_port)).unwrap();
    link.set_read_timeout(Some(HANG_TIMEOUT)).unwrap();
    link.write_all(bytes).unwrap();
    let mut answer = [0; 4];
    match link.read_exact(&mut answer) {
        Ok(()) => &answer != b"RCmb",
        Err(error) => error.kind() != std::io::ErrorKind::WouldBlock,
    }
}

/// From a node that nobody knows.
fn ping(len: u32, kind: u8, rumours: u8) -> Vec<u8> {
    let mut message = [
        &b"RCmb"[..],
        &len.to_be_bytes(),
        &[0, 1, 0, 0, 0, kind, 0, rumours],
    ]
    .concat();
    message.resize(40, 0);
    message.resize(80, b'a');
    message.resize(2256, 0);
    message
}

/// The cluster's secret, which is the last extension of the node's answer to a PING.
pub fn secret_of(node: &ClusterNode) -> Vec<u8> {
    let mut message = ping(2256, 0, 0);
    message[2253] = Marks::READS_EXTENSIONS.bits();
    let mut link = TcpStream::connect((Ipv4Addr::LOCALHOST, node.bus_port)).unwrap();
    link.write_all(&message).unwrap();
    let mut head = [0; 8];
    link.read_exact(&mut head).unwrap();
    let mut rest = vec![0; u32::from_be_bytes(*head.last_chunk().unwrap()) as usize - head.len()];
    link.read_exact(&mut rest).unwrap();
    rest.split_off(rest.len() - 40)
}

#[test]
fn a_bad_message_closes_its_own_link_only() {
    let [mut node, _other] = cluster(2, &["--cluster-node-timeout", "60000"]);
    wait_until("both links are known", || {
        node.run("CLUSTER LINKS").as_items().unwrap().len() == 2
    });
    let links = node.run("CLUSTER LINKS");
    assert!(!is_refused(&node, &ping(2256, 0, 0)));
    assert!(is_refused(&node, b"PING\r\n"));
    for (len, kind, rumours) in [
        (100, 0, 0),
        (u32::MAX, 0, 0),
        (100 << 20, 4, 0),
        (2256, 0, 9),
        (2256, 7, 0),
    ] {
        assert!(is_refused(&node, &ping(len, kind, rumours)), "{len} {kind}");
    }
    assert_eq!(node.run("CLUSTER LINKS"), links);
    assert_eq!(
        node.run("CLUSTER INFO").info_number("cluster_known_nodes"),
        Some(2)
    );
}

#[test]
fn a_silent_strangers_link_is_closed() {
    assert!(is_refused(&ClusterNode::start(&[]), b"RC"));
}

#[test]
fn a_link_with_too_much_to_send_is_closed_and_comes_back() {
    let args = [
        "--cluster-link-sendbuf-limit",
        "1mb",
        "--cluster-node-timeout",
        "60000",
    ];
    let [mut node, stalled] = cluster(2, &args);
    stalled.server.signal(Signal::STOP);
    let payload = "x".repeat(500_000);
    wait_until("the limit is passed", || {
        node.client.call(&["PUBLISH", "news", &payload]);
        node.run("CLUSTER INFO")
            .info_number("total_cluster_links_buffer_limit_exceeded")
            > Some(0)
    });
    stalled.server.signal(Signal::CONT);
    node.until_line_has(&stalled.id, " connected");
}

#[test]
fn an_encrypted_bus_admits_only_certificates_and_gives_each_client_its_kind_of_port() {
    let authority = Authority::new("nodes");
    let tls_ports = [(); 3].map(|()| free_port().unwrap());
    let mut nodes = tls_ports.map(|port| {
        let directives = authority
            .directives(port)
            .map(|(name, value)| format!("--{name} {value}"));
        let args = directives.join(" ") + " --tls-cluster yes --tls-auth-clients no";
        ClusterNode::start(&args.split(' ').collect::<Vec<_>>())
    });
    form_cluster(&mut nodes, 2);
    let get = format!("GET {KEY}");
    assert_eq!(nodes[1].run(&get), super::moved_to(&nodes[0]));
    let dial =
        |port| Client::connect_tls((Ipv4Addr::LOCALHOST, port).into(), &authority.client(None));
    let moved = Value::error(&format!("MOVED 3300 127.0.0.1:{}", tls_ports[0]));
    assert_eq!(dial(tls_ports[1]).unwrap().run(&get), moved);

    let mut listener = nodes[1].server.client();
    let large = "x".repeat(1 << 20);
    listener.run("SUBSCRIBE news");
    nodes[0].client.call(&["PUBLISH", "news", &large]);
    assert_eq!(listener.read(), Value::bulks(&["message", "news", &large]));

    assert!(is_refused(&nodes[0], &ping(2256, 0, 0)));
    let anonymous = dial(nodes[0].bus_port).and_then(|mut client| client.try_read());
    assert!(anonymous.is_err());
    nodes[0].ok("CONFIG SET loglevel debug");
    wait_until("the node says why", || {
        _ = dial(nodes[0].bus_port).and_then(|mut client| client.try_read());
        nodes[0]
            .server
            .log()
            .contains("did not return a certificate")
    });
}
