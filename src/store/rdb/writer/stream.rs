//! Writes a stream: its nodes, its history, its groups and its producers.

use super::Writer;
use crate::store::rdb::Output;
use crate::store::rdb::layout::{Layout, flag};
use crate::store::rdb::output::{push_count, push_number, push_time};
use crate::store::types::stream::{Group, Idempotency, Node, Stream, StreamId, Window};

/// Written for a time or a count that is not known.
const UNKNOWN: u64 = u64::MAX;

pub fn layout_of(stream: &Stream, usual_window: Window, forgets_producers: bool) -> Layout {
    let idempotency = stream.idempotency();
    let has_no_producers =
        (idempotency.added, idempotency.duplicates) == (0, 0) && idempotency.producers().len() == 0;
    let is_unused = idempotency.window() == usual_window && (has_no_producers || forgets_producers);
    if stream.groups().any(|(_, group)| group.released_len() > 0) {
        Layout::StreamWithReleases
    } else if is_unused {
        Layout::StreamWithActiveTimes
    } else {
        Layout::StreamWithProducers
    }
}

impl Writer {
    pub(super) fn stream(&mut self, out: &mut impl Output, stream: &Stream, layout: Layout) {
        let log = stream.log();
        push_count(out.buffer(), log.node_count());
        log.nodes().for_each(|node| self.node(out, node));

        let buffer = out.buffer();
        let history = log.history();
        push_count(buffer, log.len());
        for id in [history.last_id, log.first_id(), history.max_deleted_id] {
            push_id(buffer, id);
        }
        push_number(buffer, history.entries_added);

        push_count(buffer, stream.groups().len());
        for (name, group) in stream.groups() {
            self.strings.write(out, name);
            self.group(out, group);
            if layout >= Layout::StreamWithReleases {
                push_raw_ids(out, group.released_len(), group.released());
            }
        }
        if layout >= Layout::StreamWithProducers {
            self.producers(out, stream.idempotency());
        }
    }

    fn node(&mut self, out: &mut impl Output, node: &Node) {
        let base = node.id(0);
        push_count(out.buffer(), size_of::<StreamId>());
        push_raw_id(out.buffer(), base);

        let listpack = &mut self.listpack;
        for count in [node.len(), 0, node.names().len()] {
            listpack.push_count(count);
        }
        node.names().for_each(|name| listpack.push(name));
        listpack.push_int(0);
        for entry in (0..node.len()).map(|index| node.entry(index)) {
            let id = entry.id;
            let count = entry.field_count();
            let shares_names = entry.shares_names();
            listpack.push_int(if shares_names { flag::SHARES_NAMES } else { 0 });
            listpack.push_int((id.millis - base.millis).cast_signed());
            listpack.push_int(id.sequence.wrapping_sub(base.sequence).cast_signed());
            if shares_names {
                entry.fields().for_each(|(_, value)| listpack.push(value));
                listpack.push_count(count + 3);
            } else {
                listpack.push_count(count);
                for (name, value) in entry.fields() {
                    listpack.push(name);
                    listpack.push(value);
                }
                listpack.push_count(2 * count + 4);
            }
        }
        self.flush_listpack(out);
    }

    fn group(&mut self, out: &mut impl Output, group: &Group) {
        push_id(out.buffer(), group.cursor.last_id);
        push_number(out.buffer(), group.cursor.entries_read.unwrap_or(UNKNOWN));
        push_count(out.buffer(), group.pending_len());
        for (id, delivery) in group.pending_from(StreamId::MIN) {
            push_raw_id(out.buffer(), id);
            push_time(out.buffer(), delivery.time);
            push_number(out.buffer(), delivery.count);
            out.spill();
        }
        push_count(out.buffer(), group.consumers().len());
        for consumer in group.consumers() {
            self.strings.write(out, consumer.name());
            push_time(out.buffer(), consumer.seen_time);
            push_time(out.buffer(), consumer.active_time.unwrap_or(UNKNOWN));
            let ids = consumer.pending_from(StreamId::MIN);
            push_raw_ids(out, consumer.pending_len(), ids);
            out.spill();
        }
        out.spill();
    }

    fn producers(&mut self, out: &mut impl Output, idempotency: &Idempotency) {
        let Window { seconds, ids } = idempotency.window();
        for count in [seconds, ids, idempotency.producers().len()] {
            push_count(out.buffer(), count);
        }
        for (producer, ids) in idempotency.producers() {
            self.strings.write(out, producer);
            push_count(out.buffer(), ids.len());
            for (name, entry) in ids {
                self.strings.write(out, name);
                push_id(out.buffer(), entry);
                out.spill();
            }
        }
        push_number(out.buffer(), idempotency.added);
        push_number(out.buffer(), idempotency.duplicates);
    }
}

fn push_id(out: &mut Vec<u8>, id: StreamId) {
    push_number(out, id.millis);
    push_number(out, id.sequence);
}

fn push_raw_id(out: &mut Vec<u8>, id: StreamId) {
    out.extend_from_slice(&id.millis.to_be_bytes());
    out.extend_from_slice(&id.sequence.to_be_bytes());
}

fn push_raw_ids(out: &mut impl Output, count: usize, ids: impl IntoIterator<Item = StreamId>) {
    push_count(out.buffer(), count);
    for id in ids {
        push_raw_id(out.buffer(), id);
        out.spill();
    }
}
