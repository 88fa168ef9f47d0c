//! The channels and messages of keyspace notifications.

use super::send;
use crate::catalog::Topic;
use crate::state::StepContext;
use crate::state::clients::Broker;
use crate::store::keyspace::{DbIndex, EventClass, Notice, Subkeys};

type Buffer = smallvec::SmallVec<[u8; 128]>;

/// Publishes keyspace events. Any shard will do, because subscribing to them holds all shards.
pub fn announce(context: &StepContext, notices: impl Iterator<Item = Notice>) {
    let broker = context.server.clients.broker();
    for notice in notices {
        let channels = Channels {
            context,
            broker: &broker,
            db: notice.db,
        };
        let key = notice.key.borrow().name;
        let event = notice.event.name.as_bytes();
        channels.publish(EventClass::KEYSPACE, "__keyspace@", &[key], &[event]);
        channels.publish(EventClass::KEYEVENT, "__keyevent@", &[event], &[key]);
        if let Some(subkeys) = notice.subkeys.filter(|subkeys| !subkeys.is_empty()) {
            channels.publish_subkeys(key, event, &subkeys);
        }
    }
}

/// The channels of one database.
struct Channels<'a> {
    context: &'a StepContext<'a>,
    broker: &'a Broker,
    db: DbIndex,
}

impl Channels<'_> {
    fn publish_subkeys(&self, key: &[u8], event: &[u8], subkeys: &Subkeys) {
        let list = subkeys.list();
        let payload = [event, b"|", list];
        self.publish(EventClass::SUBKEYSPACE, "__subkeyspace@", &[key], &payload);

        let mut digits = itoa::Buffer::new();
        let payload = [digits.format(key.len()).as_bytes(), b":", key, b"|", list];
        self.publish(
            EventClass::SUBKEYEVENT,
            "__subkeyevent@",
            &[event],
            &payload,
        );

        // A subscriber could not tell where a key with a line feed ends and the field begins.
        if !key.contains(&b'\n') {
            for field in subkeys.names() {
                let kind = EventClass::SUBKEYSPACE_ITEM;
                self.publish(kind, "__subkeyspaceitem@", &[key, b"\n", field], &[event]);
            }
        }

        let kind = EventClass::SUBKEYSPACE_EVENT;
        self.publish(kind, "__subkeyspaceevent@", &[event, b"|", key], &[list]);
    }

    /// Sends a message if this kind of channel is chosen. The subject and the payload are given in parts.
    #[inline]
    fn publish(&self, kind: EventClass, prefix: &str, subject: &[&[u8]], payload: &[&[u8]]) {
        if !self.context.config.data.events.contains(kind) {
            return;
        }
        let mut digits = itoa::Buffer::new();
        let db = digits.format(self.db.index());
        let mut channel = Buffer::new();
        append(&mut channel, &[prefix.as_bytes(), db.as_bytes(), b"__:"]);
        append(&mut channel, subject);
        let mut message = Buffer::new();
        append(&mut message, payload);
        send(
            self.context,
            self.broker,
            Topic::Channel,
            &channel,
            &message,
        );
    }
}

#[inline]
fn append(buffer: &mut Buffer, parts: &[&[u8]]) {
    parts.iter().for_each(|part| buffer.extend_from_slice(part));
}
