//! Takes the model through each life of the primary, and finds among its states what was seen elsewhere:
//! in snapshots, after crashes, on replicas, and on the replica that took its place.

use std::collections::VecDeque;

use super::contents::Contents;
use super::coverage::Event;
use super::model::{Durability, Model};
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

/// What a primary's files held after its crash.
#[derive(Debug, PartialEq)]
pub struct Remains {
    pub contents: Contents,
    /// The replies that they had to bear out.
    pub durability: Durability,
    /// A promoted server's files may date from before its promotion. This list of sightings has only them.
    pub sighting: Option<usize>,
}

/// A promoted replica.
#[derive(Debug, PartialEq)]
pub struct Heir {
    pub held: Sighting,
    pub guarantee: Guarantee,
}

/// Which of the old primary's writes an heir must have.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Guarantee {
    Nothing,
    /// Those before any WAIT that was posted after this tick, and counted this many replicas.
    Awaited {
        since: u64,
        replicas: usize,
    },
    All,
}

#[derive(Debug, PartialEq)]
pub struct Life {
    pub record: Record,
    pub snapshots: Vec<Snapshot>,
    /// The next life starts with what the heir held, or else with the remains.
    pub remains: Option<Remains>,
    pub heir: Option<Heir>,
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
        let mut is_first = true;
        for mut life in self.lives {
            life.audit(&start, is_first, &mut self.sightings);
            is_first = false;
            start = life
                .heir
                .map_or_else(|| life.remains.unwrap().contents, |heir| heir.held.0);
        }
        let stray = self.sightings.iter().find_map(VecDeque::front);
        assert_eq!(
            stray, None,
            "a replica showed what the primary never held, or went back"
        );
    }
}

impl Life {
    fn audit(&mut self, start: &Contents, is_first: bool, sightings: &mut [VecDeque<Sighting>]) {
        let Record {
            conditions,
            mut turns,
            transcripts,
        } = std::mem::take(&mut self.record);
        turns.sort_by_key(|turn| turn.posted_at);
        let mut model = Model::new(start, transcripts, conditions);
        if !is_first {
            model.allow_for_hidden_keys();
        }
        for snapshot in &self.snapshots {
            Event::FieldDeadlineInSnapshot.add(snapshot.contents.has_field_deadline());
        }
        let earlier = self.remains.as_ref().and_then(|remains| remains.sighting);
        let mut are_remains_sound = earlier.is_some_and(|at| sightings[at].pop_front().is_none());
        let mut is_heir_sound = true;
        let mut is_heir_vouched_for = false;
        let mut look = |model: &mut Model, tick: u64| {
            if let Some(Remains {
                contents,
                durability,
                ..
            }) = &self.remains
            {
                are_remains_sound &= !model.has_released_durable_reply(*durability);
                if model.holds(contents, 0) {
                    are_remains_sound = true;
                    model.note_saved();
                }
            }
            if let Some(Heir { held, guarantee }) = &self.heir {
                if let Guarantee::Awaited { since, replicas } = *guarantee
                    && model.acknowledged_by.take() == Some(replicas)
                    && since < tick
                {
                    is_heir_sound = false;
                    is_heir_vouched_for = true;
                }
                is_heir_sound = is_heir_sound || model.holds(&held.0, held.1);
            }
            for seen in &mut *sightings {
                while let Some(Sighting(_, now)) = seen.pop_front_if(|it| model.holds(&it.0, it.1))
                {
                    Event::FieldHiddenOnReplica.add(model.has_fields_expired_at(now));
                }
            }
        };
        let mut find_cuts = |model: &Model, after, before| {
            self.snapshots.retain(|each| {
                !(each.from < before && after < each.to && model.holds(&each.contents, 0))
            });
        };

        let mut last = Place::default();
        let mut last_posted_at = 0;
        for turn in &turns {
            model.begin(turn);
            if let Some(place) = turn.place {
                assert!(
                    place.sequence > last.sequence && place.time >= last.time.max(place.reading)
                );
                // A gap is a turn of the control thread's, which may also have read a later time.
                match place.sequence == last.sequence + 1 {
                    true => assert_eq!(place.time, last.time.max(place.reading)),
                    false => find_cuts(&model, last_posted_at, turn.posted_at),
                }
                last = place;
                last_posted_at = turn.posted_at;
            }
            look(&mut model, turn.posted_at);
            for action in &turn.actions {
                model.act(action);
                look(&mut model, turn.posted_at);
            }
        }
        look(&mut model, u64::MAX);
        find_cuts(&model, last_posted_at, u64::MAX);
        model.finish();
        assert_eq!(
            self.snapshots.first(),
            None,
            "a snapshot is not the state at its cut"
        );
        assert!(
            are_remains_sound || self.remains.is_none(),
            "the files hold no state that bears out the replies: {:?}",
            self.remains
        );
        if let Some(Heir { held, guarantee }) = &self.heir {
            let has_all = model.holds(&held.0, held.1);
            assert!(
                is_heir_sound,
                "the heir lacks a write that WAIT vouched for: {held:?}"
            );
            assert!(
                has_all || *guarantee != Guarantee::All,
                "FAILOVER lost a write: {held:?}"
            );
            Event::HeirVouchedForByWait.add(is_heir_vouched_for);
            Event::HeirBehind.add(!has_all);
        }
    }
}
