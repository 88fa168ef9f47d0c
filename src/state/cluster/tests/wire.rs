//! The messages of the bus.

use fastrand::Rng;

use super::{damage, set_of, settings, some_slots};
use crate::state::cluster::wire::{
    Beat, Body, Gossip, GossipEntry, HEADER_BYTES, Header, Marks, Message, Publication, frame_len,
};
use crate::state::cluster::{
    Action, BusAddress, NodeFlags, NodeId, ReplicaProgress, Saved, Secret, View,
};

/// One of a few, so that messages name the same nodes.
fn id(rng: &mut Rng) -> NodeId {
    NodeId::parse(&[b'a' + rng.u8(..6); 40]).unwrap()
}

fn name(rng: &mut Rng) -> std::sync::Arc<str> {
    ["", "", "10.0.0.1", "::1", "seven.7", "eight.88"][rng.usize(..6)].into()
}

fn address(rng: &mut Rng) -> BusAddress {
    BusAddress {
        ip: name(rng),
        port: rng.u16(..),
        other_port: rng.u16(..),
        bus_port: rng.u16(..),
    }
}

fn epoch(rng: &mut Rng) -> u64 {
    if rng.u16(..2000) == 0 {
        u64::MAX
    } else {
        rng.u64(..50)
    }
}

fn gossip(rng: &mut Rng) -> Gossip {
    let entry = |rng: &mut Rng| GossipEntry {
        id: id(rng),
        address: address(rng),
        flags: NodeFlags::from_bits_truncate(rng.u16(..)),
        pinged_at: rng.u32(..),
        answered_at: rng.u32(..),
    };
    Gossip {
        entries: (0..rng.u8(..4)).map(|_| entry(rng)).collect(),
        hostname: name(rng),
        human_name: name(rng),
        forgotten: (0..rng.u8(..40) / 39)
            .map(|_| (id(rng), rng.u64(..2)))
            .collect(),
        shard: rng.bool().then(|| id(rng)),
        secret: rng.bool().then(|| Secret(*id(rng).as_bytes())),
    }
}

fn message(rng: &mut Rng) -> Message {
    let header = Header {
        sender: id(rng),
        address: address(rng),
        flags: NodeFlags::from_bits_truncate(rng.u16(..)),
        marks: Marks::from_bits_truncate(rng.u8(..)),
        is_down: rng.bool(),
        current_epoch: epoch(rng),
        offset: rng.u64(..),
        primary: rng.bool().then(|| id(rng)),
        config_epoch: epoch(rng),
        slots: set_of(&some_slots(rng)),
    };
    let body = match rng.usize(..13) {
        kind @ 0..6 => Body::Heartbeat([Beat::Ping, Beat::Pong, Beat::Meet][kind % 3], gossip(rng)),
        6 => Body::Fail(id(rng)),
        7 => Body::Publish(Publication {
            is_for_shard: rng.bool(),
            channel: vec![rng.u8(..); rng.usize(..9)].into(),
            payload: vec![rng.u8(..); rng.usize(..9)].into(),
        }),
        8 => Body::VoteRequest,
        9 => Body::Vote,
        10 => Body::Update {
            owner: id(rng),
            config_epoch: epoch(rng),
            slots: set_of(&some_slots(rng)),
        },
        11 => Body::StartManualFailover,
        _ => Body::Other(rng.u16(11..)),
    };
    Message { header, body }
}

#[test]
fn a_message_is_read_as_it_was_written_and_no_part_of_one_is_a_message() {
    let rng = &mut Rng::with_seed(3);
    for _ in 0..2000 {
        let message = message(rng);
        let bytes = message.encode();
        assert_eq!(frame_len(&bytes, 0), Ok(Some(bytes.len())));
        assert_eq!(frame_len(&bytes[..rng.usize(..14)], 0), Ok(None));
        assert!(Message::decode(&bytes[..rng.usize(..bytes.len())]).is_err());
        assert_eq!(Message::decode(&bytes), Ok(message));
    }
}

#[test]
fn a_damaged_message_is_refused_or_is_another_message() {
    let rng = &mut Rng::with_seed(4);
    let mut refused = 0;
    for _ in 0..5000 {
        let mut bytes = message(rng).encode();
        // The bitmap would take most of the damage, and any bitmap is valid.
        let bitmap: Vec<_> = bytes.drain(80..2128).collect();
        damage(&mut bytes, rng);
        bytes.splice(80..80, bitmap);
        match Message::decode(&bytes) {
            Ok(message) => assert_eq!(Message::decode(&message.encode()), Ok(message)),
            Err(_) => refused += 1,
        }
    }
    assert!((1000..4900).contains(&refused));
}

#[test]
fn an_unknown_extension_is_skipped() {
    let mut ping = message(&mut Rng::with_seed(5));
    let shard = Some(ping.header.sender);
    let gossip = |hostname: &str| Gossip {
        hostname: hostname.into(),
        shard,
        ..Gossip::default()
    };
    ping.body = Body::Heartbeat(Beat::Ping, gossip("name"));
    let mut bytes = ping.encode();
    bytes[HEADER_BYTES + 5] = 99;
    assert_eq!(
        Message::decode(&bytes).unwrap().body,
        Body::Heartbeat(Beat::Ping, gossip(""))
    );
}

#[test]
fn no_run_of_messages_leaves_a_view_that_it_could_not_start_from() {
    let me = "a".repeat(40);
    let file = format!(
        "{me} :1@1 myself,master - 0 0 1 connected 0-99\n{} ::1:2@2 master - 0 0 2 connected\nvars currentEpoch 2",
        "b".repeat(40)
    );
    for seed in 0..20 {
        let rng = &mut Rng::with_seed(seed);
        let mut view = View::new(
            Saved::parse(file.as_bytes(), false).unwrap(),
            settings(false),
            1,
            seed,
        );
        let mut links = Vec::new();
        for step in 1..400 {
            view.advance(
                step * 300,
                ReplicaProgress {
                    offset: 0,
                    is_linked: true,
                    in_touch_at: Some(step * 300),
                },
            );
            links.retain(|&link| view.link(link).is_some());
            links.extend(
                view.accept("::1".into(), "::1".into())
                    .filter(|_| links.len() < 9),
            );
            view.receive(links[rng.usize(..links.len())], &message(rng));
            view.tick();
            let output = view.take_output();
            for action in output.actions {
                if let Action::Dial(link, _) = action {
                    view.connected(link);
                    links.push(link);
                }
            }
            let file = view.to_file();
            assert!(
                Saved::parse(file.as_bytes(), false).is_ok(),
                "seed {seed}:\n{file}"
            );
        }
    }
}
