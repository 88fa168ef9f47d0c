//! Encodes the bus's messages.

use bytes::BufMut;

use super::{
    Body, EXTENSION_UNIT, FORGOTTEN, GOSSIP_ENTRY_BYTES, Gossip, HEADER_BYTES, HOSTNAME,
    HUMAN_NAME, IP_BYTES, Message, RESERVED_BYTES, SECRET, SHARD, SIGNATURE, VERSION,
};

impl Message {
    pub fn encode(&self) -> Vec<u8> {
        let (entries, extensions) = match &self.body {
            Body::Heartbeat(_, gossip) => (gossip.entries.len(), extensions(gossip)),
            _ => (0, Vec::new()),
        };
        let header = &self.header;
        let address = &self.header.address;
        let mut out = Vec::with_capacity(HEADER_BYTES + entries * GOSSIP_ENTRY_BYTES + 128);
        out.put_slice(SIGNATURE);
        out.put_u32(0);
        out.put_u16(VERSION);
        out.put_u16(address.port);
        out.put_u16(self.body.kind());
        out.put_u16(entries as u16);
        out.put_u64(header.current_epoch);
        out.put_u64(header.config_epoch);
        out.put_u64(header.offset);
        out.put_slice(header.sender.as_bytes());
        out.put_slice(&header.slots.to_bitmap());
        out.put_slice(header.primary.as_ref().map_or(&[0; 40], |id| id.as_bytes()));
        put_ip(&mut out, &address.ip);
        out.put_u16(extensions.len() as u16);
        out.put_bytes(0, RESERVED_BYTES);
        out.put_u16(address.other_port);
        out.put_u16(address.bus_port);
        out.put_u16(header.flags.bits());
        out.put_slice(&[header.is_down.into(), header.marks.bits(), 0, 0]);
        put_body(&mut out, &self.body);
        for (kind, data) in extensions {
            let padded = data.len().next_multiple_of(EXTENSION_UNIT);
            out.put_u32((EXTENSION_UNIT + padded) as u32);
            out.put_u16(kind);
            out.put_u16(0);
            out.put_slice(&data);
            out.put_bytes(0, padded - data.len());
        }
        let len = out.len() as u32;
        out[4..8].copy_from_slice(&len.to_be_bytes());
        out
    }
}

fn put_body(out: &mut Vec<u8>, body: &Body) {
    match body {
        Body::Heartbeat(_, gossip) => {
            for entry in &gossip.entries {
                out.put_slice(entry.id.as_bytes());
                out.put_u32(entry.pinged_at);
                out.put_u32(entry.answered_at);
                put_ip(out, &entry.address.ip);
                out.put_u16(entry.address.port);
                out.put_u16(entry.address.bus_port);
                out.put_u16(entry.flags.bits());
                out.put_u16(entry.address.other_port);
                out.put_u16(0);
            }
        }
        Body::Fail(id) => out.put_slice(id.as_bytes()),
        Body::Publish(publication) => {
            out.put_u32(publication.channel.len() as u32);
            out.put_u32(publication.payload.len() as u32);
            out.put_slice(&publication.channel);
            out.put_slice(&publication.payload);
        }
        Body::Update {
            owner,
            config_epoch,
            slots,
        } => {
            out.put_u64(*config_epoch);
            out.put_slice(owner.as_bytes());
            out.put_slice(&slots.to_bitmap());
        }
        Body::VoteRequest | Body::Vote | Body::StartManualFailover | Body::Other(_) => {}
    }
}

fn put_ip(out: &mut Vec<u8>, ip: &str) {
    let len = ip.len().min(IP_BYTES - 1);
    out.put_slice(&ip.as_bytes()[..len]);
    out.put_bytes(0, IP_BYTES - len);
}

fn extensions(gossip: &Gossip) -> Vec<(u16, Vec<u8>)> {
    let names = [
        (HOSTNAME, &gossip.hostname),
        (HUMAN_NAME, &gossip.human_name),
    ]
    .into_iter()
    .filter(|(_, name)| !name.is_empty())
    .map(|(kind, name)| (kind, [name.as_bytes(), &[0]].concat()));
    let forgotten = gossip.forgotten.iter().map(|(id, seconds)| {
        let data = [&id.as_bytes()[..], &seconds.to_be_bytes()].concat();
        (FORGOTTEN, data)
    });
    let shard = gossip.shard.map(|id| (SHARD, id.as_bytes().to_vec()));
    let secret = gossip.secret.map(|it| (SECRET, it.0.to_vec()));
    names.chain(forgotten).chain(shard).chain(secret).collect()
}
