//! Decodes a stream: its nodes, its history, its groups and its producers.

use super::text::Text;
use crate::store::rdb::container::{Container, Elements};
use crate::store::rdb::fault::{FaultKind, ensure};
use crate::store::rdb::input::Input;
use crate::store::rdb::layout::{Layout, flag};
use crate::store::types::stream::{
    ConsumerId, Cursor, Delivery, Group, History, Idempotency, MAX_ENTRY_BYTES, Node, Stream,
    StreamId, Window, settable,
};
use crate::store::types::{Collection, Limits};

/// The largest listpack of a node. It holds the largest entry, and a node made from it stays within 32 bits.
const MAX_NODE_BYTES: usize = MAX_ENTRY_BYTES / 2 * 3;

pub fn decode(input: &mut Input, layout: Layout, limits: &Limits) -> Result<Stream, FaultKind> {
    let mut stream = Stream::new(limits);
    input.repeat(|input| {
        let key = input.string()?;
        let listpack = input.string()?;
        ensure(key.len() == 16, "a stream node's ID is not 16 bytes long")?;
        ensure(
            listpack.len() <= MAX_NODE_BYTES,
            "a stream node is too large",
        )?;
        let base = raw_id(&mut Input::new(&key))?;
        let elements = Elements::new(Container::Listpack, &listpack)?;
        let last_id = stream.log().history().last_id;
        if let Some(node) = read_node(elements, base, last_id)? {
            stream.push_node(node);
        }
        Ok(())
    })?;
    read_history(input, layout, &mut stream)?;
    input.repeat(|input| read_group(input, layout, &mut stream))?;
    if layout >= Layout::StreamWithProducers {
        read_producers(input, stream.idempotency_mut())?;
    }
    Ok(stream)
}

/// A node opens with its numbers of live and deleted entries, the names that entries may share, and
/// a zero. An entry is its flags, its ID less the node's, its strings, and its number of elements.
fn read_node(
    mut elements: Elements,
    base: StreamId,
    mut last_id: StreamId,
) -> Result<Option<Node>, FaultKind> {
    let live = count(&mut elements)?;
    let deleted = count(&mut elements)?;
    let mut names = Vec::new();
    let mut strings = Vec::new();
    let name_count = count(&mut elements)?;
    read_texts(&mut elements, name_count, &mut names)?;
    ensure(elements.int()? == 0, "a stream node's names do not end")?;

    let mut node = None;
    for _ in 0..live + deleted {
        let flags = elements.int()?;
        let millis = base.millis.wrapping_add_signed(elements.int()?);
        let id = StreamId::new(millis, base.sequence.wrapping_add_signed(elements.int()?));
        let shares_names = flags & flag::SHARES_NAMES != 0;
        let string_count = match shares_names {
            true => name_count,
            false => 2 * count(&mut elements)?,
        };
        read_texts(&mut elements, string_count, &mut strings)?;
        let is_whole = count(&mut elements)? == string_count + 3 + usize::from(!shares_names);
        ensure(is_whole, "a stream entry has two different sizes")?;
        if flags & flag::DELETED != 0 {
            continue;
        }
        ensure(string_count > 0, "a stream entry has no fields")?;
        ensure(id > last_id, "a stream's IDs are out of order")?;
        last_id = id;

        let names = names.iter().map(Text::as_ref);
        let node = node.get_or_insert_with(|| Node::new(id, names.clone(), None));
        if shares_names {
            node.push_as(id, names.zip(strings.iter().map(Text::as_ref)), true);
        } else {
            let pairs = strings.as_chunks().0.iter();
            let fields = pairs.map(|[name, value]| (name.as_ref(), value.as_ref()));
            node.push_as(id, fields, false);
        }
    }
    let is_whole = node.as_ref().map_or(0, Node::len) == live && elements.next()?.is_none();
    ensure(
        is_whole,
        "a stream node's entries are not as it counts them",
    )?;
    Ok(node)
}

#[inline]
fn count(elements: &mut Elements) -> Result<usize, FaultKind> {
    match u32::try_from(elements.int()?) {
        Ok(count) => Ok(count as usize),
        Err(_) => Err(FaultKind::Corrupt(
            "a count in a stream node is out of range",
        )),
    }
}

#[inline]
fn read_texts<'a>(
    elements: &mut Elements<'a>,
    count: usize,
    texts: &mut Vec<Text<'a>>,
) -> Result<(), FaultKind> {
    texts.clear();
    for _ in 0..count {
        texts.push(elements.required()?.into());
    }
    Ok(())
}

fn read_history(input: &mut Input, layout: Layout, stream: &mut Stream) -> Result<(), FaultKind> {
    let is_counted = input.count()? == stream.len();
    ensure(is_counted, "a stream's length is not that of its entries")?;
    let of_entries = *stream.log().history();
    let mut history = History {
        last_id: id(input)?,
        ..of_entries
    };
    let is_last = history.last_id >= of_entries.last_id;
    ensure(is_last, "a stream has an entry after its last ID")?;
    if layout >= Layout::StreamWithHistory {
        // Skip the first ID, which is known from the entries.
        id(input)?;
        // Redis loads any numbers here, but XSETID can set only these, and the log relies on XSETID.
        history.max_deleted_id = id(input)?.min(history.last_id);
        history.entries_added = settable(input.number()?).max(stream.len() as u64);
    }
    stream.set_history(history);
    Ok(())
}

/// A pending entry. Its consumer comes later in the file.
struct Pending {
    id: StreamId,
    time: u64,
    count: u64,
    consumer: Option<ConsumerId>,
}

fn read_group(input: &mut Input, layout: Layout, stream: &mut Stream) -> Result<(), FaultKind> {
    let name = input.string()?;
    let last_id = id(input)?;
    let entries_read = if layout >= Layout::StreamWithHistory {
        let known = Some(input.number()?).filter(|&read| read != u64::MAX);
        known.map(settable)
    } else {
        stream.log().added_through(last_id)
    };
    let cursor = Cursor {
        last_id,
        entries_read,
    };
    ensure(stream.create_group(&name, cursor), "a group comes twice")?;
    let result = stream.with_group(&name, |group, _| read_members(input, layout, group));
    result.expect("the group was just created")
}

fn read_members(input: &mut Input, layout: Layout, group: &mut Group) -> Result<(), FaultKind> {
    let mut pending = Vec::new();
    input.repeat(|input| {
        pending.push(Pending {
            id: raw_id(input)?,
            time: time(input)?.unwrap_or(0),
            count: settable(input.number()?),
            consumer: None,
        });
        Ok(())
    })?;
    let ascend = pending.is_sorted_by(|earlier, later| earlier.id < later.id);
    ensure(ascend, "a group's pending IDs repeat or are out of order")?;

    input.repeat(|input| {
        let name = input.string()?;
        let is_new = group.consumer_id(&name).is_none();
        ensure(is_new, "a consumer comes twice")?;
        let seen_time = time(input)?.unwrap_or(0);
        let active_time = match layout >= Layout::StreamWithActiveTimes {
            true => time(input)?,
            false => Some(seen_time),
        };
        let consumer = group.create_consumer(&name, seen_time);
        group.update_consumer(consumer, |consumer| consumer.active_time = active_time);
        input.repeat(|input| assign(&mut pending, raw_id(input)?, consumer).map(drop))
    })?;
    let mut released = Vec::new();
    if layout >= Layout::StreamWithReleases {
        input.repeat(|input| {
            let id = raw_id(input)?;
            released.push((id, assign(&mut pending, id, ConsumerId::NOBODY)?.count));
            Ok(())
        })?;
    }

    for entry in pending {
        let unowned = FaultKind::Corrupt("a pending entry has no consumer");
        let delivery = Delivery {
            consumer: entry.consumer.ok_or(unowned)?,
            time: entry.time,
            count: entry.count,
        };
        group.deliver(entry.id, delivery);
    }
    // Released entries are claimed in this order.
    for (id, count) in released {
        group.deliver(id, Delivery::released(count));
    }
    Ok(())
}

fn assign(
    pending: &mut [Pending],
    id: StreamId,
    consumer: ConsumerId,
) -> Result<&Pending, FaultKind> {
    let Ok(index) = pending.binary_search_by_key(&id, |entry| entry.id) else {
        return Err(FaultKind::Corrupt(
            "a consumer has an entry that is not pending",
        ));
    };
    let was_free = pending[index].consumer.replace(consumer).is_none();
    ensure(was_free, "a pending entry has two consumers").map(|()| &pending[index])
}

fn read_producers(input: &mut Input, idempotency: &mut Idempotency) -> Result<(), FaultKind> {
    let seconds = input.count()?;
    let ids = input.count()?;
    let is_allowed =
        (1..=Window::MAX.seconds).contains(&seconds) && (1..=Window::MAX.ids).contains(&ids);
    ensure(
        is_allowed,
        "a stream's idempotency settings are out of range",
    )?;
    idempotency.set_window(Window { seconds, ids });
    // At time zero nothing has lapsed, and each ID is kept for as long as its entry's time allows.
    input.repeat(|input| {
        let producer = input.string()?;
        input.repeat(|input| {
            let name = input.string()?;
            let entry = id(input)?;
            let is_new = idempotency.find(&producer, &name, 0).is_none();
            ensure(is_new, "an idempotent ID comes twice")?;
            idempotency.record(&producer, &name, entry, 0);
            Ok(())
        })
    })?;
    idempotency.added = settable(input.number()?);
    idempotency.duplicates = settable(input.number()?);
    Ok(())
}

fn id(input: &mut Input) -> Result<StreamId, FaultKind> {
    Ok(StreamId::new(input.number()?, input.number()?))
}

fn raw_id(input: &mut Input) -> Result<StreamId, FaultKind> {
    let mut word = || input.array().map(u64::from_be_bytes);
    Ok(StreamId::new(word()?, word()?))
}

/// A negative time stands for none.
fn time(input: &mut Input) -> Result<Option<u64>, FaultKind> {
    Ok(input.time()?.try_into().ok())
}
