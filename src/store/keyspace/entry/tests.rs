//! Entries, and the payloads within them, against a plain list: every type, with keys and strings on
//! both sides of each length at which the layout changes.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use fastrand::Rng;

use super::*;
use crate::store::rdb::samples::{contents, objects};

struct Model {
    handle: Handle,
    key: Vec<u8>,
    value: Object,
    deadline: Option<Deadline>,
    stamp: Stamp,
}

fn bytes_near(lengths: [usize; 3], rng: &mut Rng) -> Vec<u8> {
    let len = rng.choice(lengths).unwrap() + rng.usize(..20);
    (0..len).map(|_| rng.u8(..)).collect()
}

/// About half of these have a short form.
fn some_deadline(rng: &mut Rng) -> Deadline {
    Deadline(rng.u64(..) >> rng.choice([0, 31, 32]).unwrap())
}

fn some_stamp(rng: &mut Rng) -> Stamp {
    Stamp {
        bits: rng.u32(..),
        has_counter: rng.bool(),
    }
}

impl Model {
    fn insert(entries: &mut Entries, samples: &[Object], rng: &mut Rng) -> Self {
        let key = bytes_near([0, 0, LONG_KEY - 10], rng);
        let string = bytes_near([0, 230, 480], rng);
        let (value, content) = match rng.choice(samples).filter(|_| rng.bool()) {
            Some(object) => (object.clone(), Content::Object(object.clone())),
            None => (Object::String(string.clone()), Content::String(&string)),
        };
        let deadline = rng.bool().then(|| some_deadline(rng));
        let stamp = some_stamp(rng);
        Self {
            handle: entries.insert(&key, content, deadline, stamp),
            key,
            value,
            deadline,
            stamp,
        }
    }

    fn change(&mut self, entries: &mut Entries, rng: &mut Rng) {
        let handle = self.handle;
        match (rng.u8(..7), &mut self.value) {
            (0, Object::String(string)) => {
                let new = vec![rng.u8(..); (string.len() + rng.usize(..9)).saturating_sub(4)];
                if entries.overwrite(handle, &new, self.deadline) {
                    *string = new;
                }
            }
            (1, Object::String(string)) => {
                entries.string_mut(handle).reverse();
                string.reverse();
            }
            (2, _) => {
                let deadline = some_deadline(rng);
                entries.follow_date(rng.u64(..1 << 33));
                if entries.replace_deadline(handle, deadline) {
                    self.deadline = Some(deadline);
                }
            }
            (3, _) => {
                self.stamp = some_stamp(rng);
                entries.restamp(handle, self.stamp);
                entries.set_filing(handle, Filing(rng.u16(..=Filing::NONE.0)));
            }
            (4, value) => {
                if let Some(copy) = entries.share_object(handle) {
                    assert_eq!(contents(copy.view()), contents(value.view()));
                }
            }
            _ => self.handle = entries.move_down(handle).unwrap_or(handle),
        }
    }

    fn assert_is_in(&self, entries: &Entries) {
        entries.prefetch_object(self.handle);
        let entry = entries.get(self.handle);
        assert_eq!(
            (entry.key(), entry.deadline(), entry.stamp()),
            (&self.key[..], self.deadline, self.stamp)
        );
        assert_eq!(
            contents(entry.plain().unwrap()),
            contents(self.value.view())
        );
    }
}

#[test]
fn entries_of_every_form_match_a_plain_list() {
    for seed in 0..4 {
        let mut entries = Entries::default();
        let rng = &mut Rng::with_seed(seed);
        let samples = objects(rng, 3);
        let mut models = Vec::new();
        for _ in 0..3000 {
            if models.is_empty() || rng.u8(..4) == 0 {
                models.push(Model::insert(&mut entries, &samples, rng));
            }
            let at = rng.usize(..models.len());
            models[at].change(&mut entries, rng);
            models[at].assert_is_in(&entries);
            if rng.u8(..6) == 0 {
                let gone = models.swap_remove(at);
                if let Some(object) = entries.remove(gone.handle) {
                    assert_eq!(contents(object.view()), contents(gone.value.view()));
                }
                assert!(entries.try_get(gone.handle).is_none());
            }
        }
        models.iter().for_each(|model| model.assert_is_in(&entries));
        let bytes = models.iter().map(|model| entries.get(model.handle).bytes());
        assert_eq!(entries.bytes(), bytes.sum::<usize>(), "seed {seed}");
        let filters = models.iter().filter(|model| {
            matches!(&model.value, Object::Added(it) if it.added_type().is_spared)
                && model.deadline.is_none()
        });
        let bytes: Vec<_> = filters
            .map(|model| entries.get(model.handle).bytes())
            .collect();
        assert_eq!(
            (entries.spared_entries(), entries.spared_entry_bytes()),
            (bytes.len(), bytes.iter().sum())
        );
    }
}

/// Stores a string that holds one count of `owner` until it is dropped.
fn insert_counted(entries: &mut Entries, owner: &Arc<[u8]>) -> Handle {
    let bytes = bytes::Bytes::from_owner(Arc::clone(owner));
    let object = Object::SharedString(SharedString::new(bytes, owner.len()));
    let stamp = some_stamp(&mut Rng::with_seed(0));
    entries.insert(b"key", Content::Object(object), None, stamp)
}

#[test]
fn a_panic_in_a_callback_drops_each_object_once() {
    type Panicking = fn(&mut Entries, Handle);
    let operations: [Panicking; 3] = [
        |entries, handle| entries.remake_object(handle, |_| panic!("in the callback")),
        |entries, handle| entries.remake_object(handle, |_| Object::Stream(Default::default())),
        |entries, _| _ = entries.shed_page(|_| panic!("in the callback")),
    ];
    for operation in operations {
        let mut entries = Entries::default();
        let owner = Arc::<[u8]>::from(*b"value");
        let first = insert_counted(&mut entries, &owner);
        let second = insert_counted(&mut entries, &owner);
        assert!(catch_unwind(AssertUnwindSafe(|| operation(&mut entries, first))).is_err());
        assert_eq!(Arc::strong_count(&owner), 2);
        assert!(
            entries.try_get(first).is_none(),
            "a dropped object can be read"
        );
        assert!(entries.try_get(second).is_some());
        drop(entries);
        assert_eq!(Arc::strong_count(&owner), 1);
    }
}
