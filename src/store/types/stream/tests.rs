use std::collections::BTreeMap;

use fastrand::Rng;

use super::*;

type Fields = Vec<(Vec<u8>, Vec<u8>)>;

/// A stream with one group.
#[derive(Clone, Default)]
struct Model {
    entries: BTreeMap<StreamId, Fields>,
    pending: BTreeMap<StreamId, Delivery>,
    last_read: StreamId,
}

impl Model {
    fn delete(&mut self, id: StreamId, references: References) -> Deletion {
        let referenced = id > self.last_read || self.pending.contains_key(&id);
        match references {
            References::Respect if referenced => return Deletion::StillReferenced,
            References::Delete => drop(self.pending.remove(&id)),
            _ => {}
        }
        match self.entries.remove(&id) {
            Some(_) => Deletion::Deleted,
            None => Deletion::Missing,
        }
    }

    fn trim(&mut self, threshold: Threshold, references: References) -> usize {
        let old_len = self.entries.len();
        for id in self.entries.keys().copied().collect::<Vec<_>>() {
            match threshold {
                Threshold::MaxLen(max) if self.entries.len() <= max => break,
                Threshold::MinId(min) if id >= min => break,
                _ => self.delete(id, references),
            };
        }
        old_len - self.entries.len()
    }
}

fn push(stream: &mut Stream, id: StreamId, fields: &Fields, limits: &Limits) {
    let borrowed = fields.iter().map(|(name, value)| (&name[..], &value[..]));
    stream.push(id, borrowed, limits);
}

fn random_fields(rng: &mut Rng) -> Fields {
    let field = |_| {
        let len = if rng.u8(..20) == 0 { 300 } else { 9 };
        let name = vec![b'n'; rng.usize(..2)];
        (name, vec![rng.u8(..); rng.usize(..len)])
    };
    [(); 2].map(field)[rng.usize(..2)..].to_vec()
}

fn random_id(stream: &Stream, rng: &mut Rng) -> StreamId {
    let log = stream.log();
    let millis = rng.u64(log.first_id().millis..=log.history().last_id.millis + 1);
    StreamId::new(millis, rng.u64(..2))
}

fn change(stream: &mut Stream, model: &mut Model, rng: &mut Rng, limits: &Limits) {
    let id = random_id(stream, rng);
    let references = [References::Keep, References::Delete, References::Respect][rng.usize(..3)];
    match rng.u8(..100) {
        0 => {
            let threshold = match rng.bool() {
                true => Threshold::MaxLen(rng.usize(..400)),
                false => Threshold::MinId(id),
            };
            let trimmed = stream.trim(Trim {
                threshold,
                precision: Precision::Exact,
                references,
            });
            assert_eq!(trimmed, model.trim(threshold, references));
        }
        1..20 => assert_eq!(stream.delete(id, references), model.delete(id, references)),
        20..30 => {
            let acknowledged = stream.with_group(b"g", |group, _| group.acknowledge(id));
            assert_eq!(acknowledged, Some(model.pending.remove(&id).is_some()));
        }
        30..55 => {
            let name = [rng.u8(..3)];
            stream.with_group(b"g", |group, _| {
                if rng.u8(..50) == 0 {
                    let doomed = group.consumer_id(&name);
                    group.delete_consumer(&name);
                    model
                        .pending
                        .retain(|_, delivery| Some(delivery.consumer) != doomed);
                    assert!(group.pending_by_age().is_sorted_by_key(|(time, _)| time));
                    return assert_eq!(group.pending_by_age().count(), model.pending.len());
                }
                let known = group.consumer_id(&name);
                let delivery = Delivery {
                    consumer: known.unwrap_or_else(|| group.create_consumer(&name, 0)),
                    time: rng.u64(..100),
                    count: 1,
                };
                group.deliver(id, delivery);
                model.pending.insert(id, delivery);
                group.cursor.last_id = id;
                model.last_read = id;
            });
        }
        _ => {
            let last = stream.log().history().last_id;
            let id = StreamId::new(last.millis + rng.u64(..2), 0).max(last.next().unwrap());
            let fields = random_fields(rng);
            push(stream, id, &fields, limits);
            model.entries.insert(id, fields);
        }
    }
}

fn check(stream: &Stream, model: &Model, rng: &mut Rng) {
    let owned = |entry: StreamEntry| {
        let id = entry.id;
        let fields = entry
            .fields()
            .map(|(name, value)| (name.to_vec(), value.to_vec()));
        (id, fields.collect::<Fields>())
    };
    assert_eq!(stream.len(), model.entries.len());
    let ids = random_id(stream, rng)..=random_id(stream, rng);
    let mut expected: Vec<_> = model.entries.clone().into_iter().collect();
    expected.retain(|(id, _)| ids.contains(id));
    let entries = stream.log().range(ids);
    assert_eq!(entries.count_up_to(30), expected.len().min(30));
    assert!(entries.clone().map(owned).eq(expected.clone()));
    assert!(entries.rev().map(owned).eq(expected.into_iter().rev()));

    let group = stream.group(b"g").unwrap();
    assert!(group.pending_from(StreamId::MIN).eq(model.pending.clone()));
    for consumer in group.consumers() {
        let owner = group.consumer_id(consumer.name());
        let mut expected = model.pending.clone();
        expected.retain(|_, delivery| Some(delivery.consumer) == owner);
        assert!(
            consumer
                .pending_from(StreamId::MIN)
                .eq(expected.into_keys())
        );
    }
}

fn trim_to(max: usize, precision: Precision) -> Trim {
    Trim {
        threshold: Threshold::MaxLen(max),
        precision,
        references: References::Keep,
    }
}

#[test]
fn behaves_like_ordered_maps_and_leaves_its_clones_alone() {
    let mut rng = Rng::with_seed(8);
    for stream_node_max_entries in [1, 7, 100] {
        let limits = Limits {
            stream_node_max_entries,
            ..Limits::default()
        };
        let mut stream = Stream::new(&limits);
        let mut model = Model::default();
        let empty_bytes = stream.heap_bytes();
        stream.create_group(b"g", Cursor::default());
        let mut snapshot = (stream.clone(), model.clone());
        for step in 0..6000 {
            change(&mut stream, &mut model, &mut rng, &limits);
            if step % 10 == 0 {
                check(&snapshot.0, &snapshot.1, &mut rng);
                snapshot = (stream.clone(), model.clone());
            }
        }
        while !snapshot.0.shed(2) {}
        check(&stream, &model, &mut rng);

        stream.trim(trim_to(0, Precision::Exact));
        stream.destroy_group(b"g");
        assert!(stream.heap_bytes() - empty_bytes <= 64);
    }
}

#[test]
fn an_approximate_trim_takes_whole_nodes_up_to_its_limit() {
    let limits = Limits::default();
    let mut stream = Stream::new(&limits);
    let fields = vec![(b"name".to_vec(), b"value".to_vec())];
    for millis in 1..=1000 {
        push(&mut stream, StreamId::new(millis, 0), &fields, &limits);
    }
    let whole_nodes = |limit| Precision::WholeNodes { limit };
    assert_eq!(stream.trim(trim_to(0, whole_nodes(299))), 200);
    assert_eq!(stream.trim(trim_to(555, whole_nodes(1000))), 200);
}

#[test]
fn idempotent_ids_lapse_by_age_and_by_number() {
    let mut ids = Idempotency::default();
    ids.set_window(Window { seconds: 5, ids: 2 });
    let entry = StreamId::new(1000, 0);
    for name in [b"a", b"b", b"c"] {
        ids.record(b"p", name, entry, 1000);
    }
    assert_eq!(ids.find(b"p", b"a", 1000), None);
    assert_eq!(ids.find(b"p", b"b", 5999), Some(entry));
    assert_eq!(ids.find(b"q", b"b", 5999), None);
    assert_eq!(ids.find(b"p", b"b", 6000), None);

    for now in (1..1000u64).map(|step| step * 6000) {
        ids.record(&now.to_le_bytes(), b"a", StreamId::new(now, 0), now);
        assert_eq!(ids.tracked(now).count(), 1);
        assert!(ids.heap_bytes() < 2000);
    }
}
