//! Seeded values of every type, and ways to compare and to use them.

use fastrand::Rng;

use crate::store::keyspace::{Object, Value};
use crate::store::types::added;
use crate::store::types::array::{Array, MAX_INDEX, Span};
use crate::store::types::hash::Hash;
use crate::store::types::list::{End, List};
use crate::store::types::set::Set;
use crate::store::types::sorted_set::SortedSet;
use crate::store::types::stream::{Cursor, Delivery, References, Stream, StreamId};
use crate::store::types::{Collection, Limits};

/// An integer of any width, random bytes, or something that repeats.
pub fn word(rng: &mut Rng) -> Vec<u8> {
    match rng.u8(..100) {
        ..30 => (rng.i64(..) >> rng.u32(..64)).to_string().into(),
        30..60 => (0..rng.usize(..24)).map(|_| rng.u8(..)).collect(),
        60..99 => format!("member:{}", rng.u32(..)).into(),
        _ => b"ab".repeat(rng.usize(..150)),
    }
}

/// Values of about `len` elements, in each layout that is written.
pub fn objects(rng: &mut Rng, len: usize) -> Vec<Object> {
    let limits = &Limits::default();
    let mut list = List::default();
    let mut set = Set::default();
    let mut ints = Set::default();
    let mut sorted = SortedSet::default();
    let mut hash = Hash::default();
    let mut string = Vec::new();
    let shift = rng.u32(..64);
    let mut members = Vec::new();
    for _ in 0..len {
        let member = word(rng);
        let value = word(rng);
        let scores = [0.0, 1.0, f64::INFINITY, -1e300, 5e-324, 3e18, rng.f64()];
        string.extend_from_slice(&member);
        list.push(End::Back, &member, limits);
        set.insert(&member[..], limits);
        ints.insert((rng.i64(..) >> shift).to_string().as_bytes(), limits);
        sorted.insert(&member, rng.choice(scores).unwrap(), limits);
        hash.insert(&member, &value, limits);
        members.push(member);
    }
    let (mut expiring, mut expiring_set) = (hash.clone(), set.clone());
    for (field, _) in hash.iter().step_by(2) {
        expiring.set_deadline(field, 4_000_000_000_000 + rng.u64(..9));
        expiring_set.set_deadline(field, 4_000_000_000_000 + field.len() as u64, limits);
    }
    let mut objects = vec![
        Object::String(string),
        Object::List(list),
        Object::Set(set),
        Object::Set(ints),
        Object::SortedSet(sorted),
        Object::Hash(hash),
        Object::Hash(expiring),
    ];
    let samples = added::installed()
        .iter()
        .filter_map(|added_type| added_type.sample);
    objects.extend(samples.map(|sample| Object::Added((sample.make)(&members))));
    objects.extend(streams(rng, len).map(Object::Stream));
    objects.push(Object::Array(array(rng, &members)));
    objects.push(Object::Set(expiring_set));
    objects
}

/// It has runs of neighbours, between gaps of any width.
fn array(rng: &mut Rng, values: &[Vec<u8>]) -> Array {
    let mut array = Array::default();
    for value in values {
        if rng.u8(..4) == 0 {
            array.cursor = rng.u64(..MAX_INDEX) >> rng.u32(..64);
        }
        array.push_to_ring(MAX_INDEX, value, &Limits::default());
    }
    array
}

/// One with a group, the same with a producer, and the same with released entries.
fn streams(rng: &mut Rng, len: usize) -> [Stream; 3] {
    let limits = &Limits::default();
    let mut stream = Stream::new(limits);
    let ids: Vec<_> = (1..=len as u64)
        .map(|serial| StreamId::new(serial << 20, rng.u64(..) >> rng.u32(..64)))
        .collect();
    for &id in &ids {
        let name = if rng.bool() { vec![] } else { word(rng) };
        let value = word(rng);
        let fields = [(&b"name"[..], &value[..]), (&name, b"1")];
        stream.push(id, fields.into_iter(), limits);
    }
    stream.delete(ids[len / 2], References::Keep);
    stream.create_group(b"unused", Cursor::default());
    stream.create_group(b"group", Cursor::default());
    stream.with_group(b"group", |group, log| {
        let consumers = [b"a", b"b"].map(|name| group.create_consumer(name, 77));
        group.update_consumer(consumers[0], |consumer| consumer.active_time = Some(66));
        for &id in ids.iter().step_by(2) {
            let delivery = Delivery {
                consumer: consumers[rng.usize(..2)],
                time: rng.u64(..1 << 44),
                count: rng.u64(..100),
            };
            group.cursor.advance(id, log);
            group.deliver(id, delivery);
        }
    });
    let mut produced = stream.clone();
    for &id in ids.iter().take(150) {
        let idempotency = produced.idempotency_mut();
        idempotency.record(b"producer", &id.text(), id, 0);
    }
    let mut released = stream.clone();
    released.with_group(b"group", |group, _| {
        for &id in ids.iter().rev().step_by(3) {
            group.deliver(id, Delivery::released(2));
        }
    });
    [stream, produced, released]
}

/// All that a value holds, in lines that do not depend on the order of a hash table.
pub fn contents(value: Value) -> Vec<String> {
    let text = |bytes: &[u8]| bytes.escape_ascii().to_string();
    let until = |deadline: Option<u64>| deadline.map_or(String::new(), |it| format!(" until {it}"));
    let sorted = |mut lines: Vec<String>| {
        lines.sort();
        lines
    };
    match value {
        Value::String(string) => vec![text(string)],
        Value::List(list) => list.iter().map(text).collect(),
        Value::Set(set) => {
            let line = |member: &[u8]| text(member) + &until(set.deadline(member));
            sorted(set.iter().map(|member| member.with_bytes(line)).collect())
        }
        Value::SortedSet(set) => {
            let line = |(member, score)| format!("{} {score}", text(member));
            set.iter().map(line).collect()
        }
        Value::Hash(hash) => {
            let line = |(field, value)| {
                format!(
                    "{} {}{}",
                    text(field),
                    text(value),
                    until(hash.deadline(field))
                )
            };
            sorted(hash.iter().map(line).collect())
        }
        Value::Stream(stream) => stream_contents(stream),
        Value::Array(array) => {
            let line = |(index, value)| format!("{index} {}", text(value));
            let cursor = format!("next {}", array.cursor);
            array
                .elements(Span::ALL)
                .map(line)
                .chain([cursor])
                .collect()
        }
        Value::Added(added) => {
            let sample = added.added_type().sample;
            sample.map_or(Vec::new(), |sample| (sample.describe)(added))
        }
    }
}

fn stream_contents(stream: &Stream) -> Vec<String> {
    let log = stream.log();
    let idempotency = stream.idempotency();
    let mut lines = vec![format!("{:?} {}", log.history(), log.node_count())];
    for entry in log.range(StreamId::MIN..=StreamId::MAX) {
        let id = entry.id;
        lines.push(format!("{id:?} {:?}", entry.fields().collect::<Vec<_>>()));
    }
    for (name, group) in stream.groups() {
        let cursor = group.cursor;
        let released = group.released();
        lines.push(format!(
            "{name:?} {cursor:?} {:?} {released:?}",
            cursor.lag(log)
        ));
        for (id, delivery) in group.pending_from(StreamId::MIN) {
            let holder = group.holder(delivery);
            let Delivery { time, count, .. } = delivery;
            lines.push(format!("{id:?} {holder:?} {time} {count}"));
        }
        for consumer in group.consumers() {
            let times = (consumer.seen_time, consumer.active_time);
            let pending: Vec<_> = consumer.pending_from(StreamId::MIN).collect();
            lines.push(format!("{:?} {times:?} {pending:?}", consumer.name()));
        }
    }
    let counts = (idempotency.added, idempotency.duplicates);
    lines.push(format!("{:?} {counts:?}", idempotency.window()));
    for (producer, ids) in idempotency.producers() {
        lines.push(format!("{producer:?} {:?}", ids.collect::<Vec<_>>()));
    }
    lines
}

/// Adds to a collection, and then finds and removes each of its elements.
pub fn use_up(object: Object) {
    let limits = &Limits::default();
    let extra = &b"one more"[..];
    let left = match object {
        Object::String(_) | Object::SharedString(_) => 0,
        Object::List(mut list) => {
            list.insert(list.len() / 2, extra, limits);
            list.push(End::Front, extra, limits);
            assert_eq!(list.get(list.len() - 1), list.peek(End::Back));
            list.pop(End::Front, list.len() / 2, limits, |_| {});
            list.pop(End::Back, usize::MAX, limits, |_| {});
            list.len()
        }
        Object::Set(mut set) => {
            set.insert(extra, limits);
            set.remove_expired(4_000_000_000_004, usize::MAX);
            set.clone().iter().for_each(|it| assert!(set.remove(it)));
            set.len()
        }
        Object::SortedSet(mut set) => {
            set.insert(extra, 0.5, limits);
            for (member, score) in set.clone().iter() {
                assert_eq!(set.rank(member), Some((0, score)));
                set.remove(member);
            }
            set.len()
        }
        Object::Hash(mut hash) => {
            hash.insert(extra, extra, limits);
            hash.remove_expired(4_000_000_000_004, usize::MAX);
            let fields = hash.clone();
            fields.iter().for_each(|(it, _)| assert!(hash.remove(it)));
            assert_eq!(hash.next_deadline(), None);
            hash.len()
        }
        Object::Stream(stream) => use_up_stream(stream),
        Object::Array(mut array) => {
            array.set(array.end() / 2, extra, limits);
            assert!(array.resized(1, limits).is_none_or(|ring| ring.len() <= 1));
            for (index, value) in array.clone().elements(Span::ALL) {
                assert_eq!(array.get(index), Some(value));
                array.remove(Span::between(index, index), limits);
            }
            array.len()
        }
        Object::Added(mut added) => {
            if let Some(sample) = added.added_type().sample {
                (sample.exercise)(&mut added);
            }
            0
        }
    };
    assert_eq!(left, 0);
}

fn use_up_stream(mut stream: Stream) -> usize {
    if let Some(id) = stream.log().history().last_id.next() {
        stream.push(id, [(&b"a"[..], &b"b"[..])].into_iter(), &Limits::default());
        stream.idempotency_mut().record(b"producer", b"new", id, 9);
    }
    let before = stream.clone();
    let entries = before.log().after(StreamId::MIN);
    for (name, _) in before.groups() {
        stream.with_group(name, |group, log| {
            let ids = entries.clone().map(|entry| entry.id);
            ids.for_each(|id| group.cursor.advance(id, log));
            assert_eq!(group.pending_by_age().count(), group.pending_len());
            group.delete_consumer(b"a");
        });
    }
    for entry in entries {
        stream.delete(entry.id, References::Delete);
    }
    stream.len()
}
