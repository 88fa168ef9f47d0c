//! Decodes the bus's messages. The bytes are untrusted.

use std::sync::Arc;

use bytes::{Buf, Bytes, TryGetError};

use super::{
    Beat, Body, EXTENSION_UNIT, FORGOTTEN, Gossip, GossipEntry, HEADER_BYTES, HOSTNAME, HUMAN_NAME,
    Header, IP_BYTES, Marks, Message, Publication, RESERVED_BYTES, SECRET, SHARD, SIGNATURE,
    VERSION,
};
use crate::config::is_plain_name;
use crate::state::cluster::{BusAddress, NodeFlags, NodeId, Secret, SlotSet};

/// Gossip about every node of the largest cluster fits in this.
const MAX_CONTROL_BYTES: usize = 2 << 20;
const MAX_NAME_BYTES: usize = 1024;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("a message {0}")]
pub struct Malformed(&'static str);

const SHORT: Malformed = Malformed("is shorter than its contents");

impl From<TryGetError> for Malformed {
    fn from(_: TryGetError) -> Self {
        SHORT
    }
}

type Decoded<T> = Result<T, Malformed>;

/// The length of the message that `input` begins with, or `None` if too little has arrived to tell. A published
/// message may be `max_published_bytes` bytes longer than any other.
pub fn frame_len(input: &[u8], max_published_bytes: usize) -> Decoded<Option<usize>> {
    if !SIGNATURE.starts_with(&input[..input.len().min(SIGNATURE.len())]) {
        return Err(Malformed("lacks the signature of the cluster bus"));
    }
    let Some(mut start) = input.get(4..14) else {
        return Ok(None);
    };
    let len = start.get_u32() as usize;
    start.advance(4);
    let most = match start.get_u16() {
        4 | 9 | 10 => MAX_CONTROL_BYTES.saturating_add(max_published_bytes),
        _ => MAX_CONTROL_BYTES,
    };
    match len {
        ..HEADER_BYTES => Err(SHORT),
        _ if len > most => Err(Malformed("is too long")),
        _ => Ok(Some(len)),
    }
}

impl Message {
    /// `frame` is as long as [`frame_len`] said.
    pub fn decode(mut frame: &[u8]) -> Decoded<Self> {
        let input = &mut frame;
        take(input, 8)?;
        if input.try_get_u16()? != VERSION {
            return Err(Malformed("is of an unknown version"));
        }
        let port = input.try_get_u16()?;
        let kind = input.try_get_u16()?;
        let entries = input.try_get_u16()?;
        let current_epoch = input.try_get_u64()?;
        let config_epoch = input.try_get_u64()?;
        let offset = input.try_get_u64()?;
        let sender = id(input)?;
        let slots = slots(input)?;
        let primary = match take(input, 40)? {
            [0, ..] => None,
            mut name => Some(id(&mut name)?),
        };
        let ip = ip(input)?;
        let extensions = input.try_get_u16()?;
        take(input, RESERVED_BYTES)?;
        let header = Header {
            sender,
            address: BusAddress {
                ip,
                port,
                other_port: input.try_get_u16()?,
                bus_port: input.try_get_u16()?,
            },
            flags: NodeFlags::from_bits_truncate(input.try_get_u16()?),
            is_down: input.try_get_u8()? != 0,
            marks: Marks::from_bits_truncate(take(input, 3)?[0]),
            current_epoch,
            offset,
            primary,
            config_epoch,
            slots,
        };
        let body = body(input, kind, entries, extensions)?;
        match input.is_empty() {
            true => Ok(Self { header, body }),
            false => Err(Malformed("is longer than its contents")),
        }
    }
}

fn body(input: &mut &[u8], kind: u16, entries: u16, extensions: u16) -> Decoded<Body> {
    Ok(match kind {
        0..=2 => {
            let mut gossip = Gossip::default();
            for _ in 0..entries {
                gossip.entries.push(entry(input)?);
            }
            for _ in 0..extensions {
                extension(input, &mut gossip)?;
            }
            let beat = [Beat::Ping, Beat::Pong, Beat::Meet][usize::from(kind)];
            Body::Heartbeat(beat, gossip)
        }
        3 => Body::Fail(id(input)?),
        4 | 10 => {
            let channel = input.try_get_u32()?;
            let payload = input.try_get_u32()?;
            Body::Publish(Publication {
                is_for_shard: kind == 10,
                channel: Bytes::copy_from_slice(take(input, channel as usize)?),
                payload: Bytes::copy_from_slice(take(input, payload as usize)?),
            })
        }
        5 => Body::VoteRequest,
        6 => Body::Vote,
        7 => Body::Update {
            config_epoch: input.try_get_u64()?,
            owner: id(input)?,
            slots: slots(input)?,
        },
        8 => Body::StartManualFailover,
        _ => {
            *input = &[];
            Body::Other(kind)
        }
    })
}

fn entry(input: &mut &[u8]) -> Decoded<GossipEntry> {
    let id = id(input)?;
    let pinged_at = input.try_get_u32()?;
    let answered_at = input.try_get_u32()?;
    let ip = ip(input)?;
    let port = input.try_get_u16()?;
    let bus_port = input.try_get_u16()?;
    let flags = NodeFlags::from_bits_truncate(input.try_get_u16()?);
    let other_port = input.try_get_u16()?;
    take(input, 2)?;
    let address = BusAddress {
        ip,
        port,
        other_port,
        bus_port,
    };
    Ok(GossipEntry {
        id,
        address,
        flags,
        pinged_at,
        answered_at,
    })
}

fn extension(input: &mut &[u8], gossip: &mut Gossip) -> Decoded<()> {
    let len = input.try_get_u32()? as usize;
    let kind = input.try_get_u16()?;
    take(input, 2)?;
    if len == 0 || !len.is_multiple_of(EXTENSION_UNIT) {
        return Err(Malformed("has an extension that is not padded"));
    }
    let data = &mut take(input, len - EXTENSION_UNIT)?;
    match kind {
        HOSTNAME => gossip.hostname = name(data)?,
        // The name is only for the log, so an invalid one is ignored.
        HUMAN_NAME => gossip.human_name = name(data).unwrap_or_default(),
        FORGOTTEN => gossip.forgotten.push((id(data)?, data.try_get_u64()?)),
        SHARD => gossip.shard = Some(id(data)?),
        SECRET => gossip.secret = Some(Secret(*data.first_chunk().ok_or(SHORT)?)),
        _ => {}
    }
    Ok(())
}

fn take<'a>(input: &mut &'a [u8], len: usize) -> Decoded<&'a [u8]> {
    input.split_off(..len).ok_or(SHORT)
}

fn id(input: &mut &[u8]) -> Decoded<NodeId> {
    NodeId::parse(take(input, 40)?).ok_or(Malformed("has an invalid node id"))
}

fn slots(input: &mut &[u8]) -> Decoded<SlotSet> {
    let (bitmap, rest) = input.split_first_chunk().ok_or(SHORT)?;
    *input = rest;
    Ok(SlotSet::from_bitmap(bitmap))
}

/// The field's last byte is reserved for a NUL, and is ignored.
fn ip(input: &mut &[u8]) -> Decoded<Arc<str>> {
    name(&take(input, IP_BYTES)?[..IP_BYTES - 1])
}

fn name(padded: &[u8]) -> Decoded<Arc<str>> {
    let name = &padded[..memchr::memchr(0, padded).unwrap_or(padded.len())];
    match name.len() <= MAX_NAME_BYTES && is_plain_name(name) {
        true => Ok(String::from_utf8_lossy(name).into()),
        false => Err(Malformed("has an invalid name or address")),
    }
}
