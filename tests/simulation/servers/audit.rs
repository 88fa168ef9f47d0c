//! Takes the model through each life of the primary, and finds among its states what was seen elsewhere:
//! in snapshots, after crashes, and on replicas.

use std::collections::VecDeque;

use super::contents::Contents;
use super::model::{Model, Promise};
use super::record::{Place, Record};

/// What a replica's reader saw, with a clock that had been no further than this millisecond.
#[derive(Debug, PartialEq)]
pub struct Sighting(pub Contents, pub u64);

/// What an RDB holds, and the ticks between which it was written.
#[derive(Debug, PartialEq)]
pub struct Snapshot {
    pub contents: Contents,
    pub from: u64,
    pub to: u64,
}

#[derive(Debug, PartialEq)]
pub struct Life {
    pub record: Record,
    pub has_disk_failed: bool,
    pub snapshots: Vec<Snapshot>,
    /// What its files held in the end, and which replies they had to bear out.
    pub left: Contents,
    pub promise: Promise,
}

#[derive(Debug, Default, PartialEq)]
pub struct History {
    pub lives: Vec<Life>,
    /// For each life of each replica, in order.
    pub sightings: Vec<VecDeque<Sighting>>,
}

impl History {
    pub fn audit(mut self) {
        let mut start = Contents::default();
        for life in self.lives {
            start = life.audit(&start, &mut self.sightings);
        }
        let stray = self.sightings.iter().find_map(VecDeque::front);
        assert_eq!(
            stray, None,
            "a replica showed what the primary never held, or went back"
        );
    }
}

impl Life {
    /// Returns what the next life starts with.
    fn audit(mut self, start: &Contents, sightings: &mut [VecDeque<Sighting>]) -> Contents {
        let Record {
            mut turns,
            transcripts,
        } = self.record;
        turns.sort_by_key(|turn| turn.posted_at);
        let mut model = Model::new(start, transcripts, self.has_disk_failed);
        let mut is_left_sound = false;
        let mut look = |model: &mut Model| {
            is_left_sound =
                (is_left_sound & !model.has_promised(self.promise)) || model.holds(&self.left, 0);
            for seen in &mut *sightings {
                while seen
                    .pop_front_if(|Sighting(contents, now)| model.holds(contents, *now))
                    .is_some()
                {}
            }
        };
        let mut find_cuts = |model: &Model, after, before| {
            self.snapshots.retain(|each| {
                !(each.from < before && after < each.to && model.holds(&each.contents, 0))
            });
        };

        let (mut last, mut last_posted_at) = (Place::default(), 0);
        for turn in &turns {
            model.begin(turn);
            if let Some(place) = turn.place {
                assert!(
                    place.sequence > last.sequence && place.time >= last.time.max(place.reading)
                );
                // A gap is a turn of the keeper's, which may also have read a later time.
                match place.sequence == last.sequence + 1 {
                    true => assert_eq!(place.time, last.time.max(place.reading)),
                    false => find_cuts(&model, last_posted_at, turn.posted_at),
                }
                (last, last_posted_at) = (place, turn.posted_at);
            }
            look(&mut model);
            for (connection, action) in &turn.actions {
                model.act(*connection, action);
                look(&mut model);
            }
        }
        look(&mut model);
        find_cuts(&model, last_posted_at, u64::MAX);
        model.finish();
        assert_eq!(
            self.snapshots.first(),
            None,
            "a snapshot is not the state at its cut"
        );
        assert!(
            is_left_sound,
            "the files hold no state that bears out {:?}: {:?}",
            self.promise, self.left
        );
        self.left
    }
}
