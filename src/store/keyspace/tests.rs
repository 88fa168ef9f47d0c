//! The keyspace against a plain map, on virtual time.

use std::collections::HashMap;

use super::*;
use crate::primitives::time::Deadline;
use crate::store::types::set::Set;

const START: Millis = 1_800_000_000_000;

pub(super) struct Fixture {
    pub shards: [Box<Keyspace>; 1],
    pub router: Router,
    pub settings: Settings,
    pub now: Millis,
}

impl Fixture {
    pub fn new() -> Self {
        let router = Router::new(1, [1, 2, 3, 4]);
        Self {
            shards: [Box::new(Keyspace::new(
                ShardId(0),
                router.clone(),
                Arc::default(),
            ))],
            router,
            settings: Settings::default(),
            now: START,
        }
    }

    pub fn db(&mut self) -> Db<'_> {
        Db::new(&mut self.shards, &self.settings, self.now)
    }

    pub fn edit<T: Kind, R>(&mut self, name: &[u8], change: impl FnOnce(&mut Edit<T>) -> R) -> R {
        let key = self.router.key(name);
        change(&mut self.db().edit::<T>(key, Event::NONE).unwrap())
    }

    pub fn set(&mut self, name: &[u8], value: &[u8], deadline: Option<Millis>) {
        self.edit::<Any, _>(name, |edit| edit.put_string(value, deadline.map(Deadline)));
    }

    /// Moves the clock, does all the background work that is due, and returns the slices it took.
    pub fn advance(&mut self, ms: Millis) -> usize {
        self.now += ms;
        let mut slices = 0;
        while self.shards[0].publish() <= self.now {
            self.db().maintain(ShardId(0));
            slices += 1;
        }
        slices
    }

    pub fn database(&self) -> &Database {
        self.shards[0].database(DbIndex::default())
    }

    pub fn memory(&mut self) -> u64 {
        self.shards[0].publish();
        self.shards[0].stats.memory_bytes.get()
    }
}

#[test]
fn random_edits_and_expiry_match_a_plain_map() {
    for seed in 0..12 {
        let mut fixture = Fixture::new();
        let mut rng = Rng::with_seed(seed);
        let mut model = HashMap::<Vec<u8>, (Vec<u8>, Option<Millis>)>::new();
        let names = 10 << (seed % 4 * 2);
        for _ in 0..8000 {
            let number = rng.usize(..names);
            let name = number
                .to_string()
                .repeat([1, 1, 9, 85, 300][number % 5])
                .into_bytes();
            let longest = rng.choice([8, 60, 700]).unwrap();
            let value = vec![rng.u8(..); rng.usize(..longest)];
            let lifetime = 1 << rng.u32(..32);
            let deadline = rng.bool().then(|| fixture.now + rng.u64(..lifetime));
            let now = fixture.now;
            if model
                .get(&name)
                .is_some_and(|(_, end)| end.is_some_and(|end| end < now))
            {
                model.remove(&name);
            }
            let stored = fixture.edit::<Str, _>(&name, |edit| {
                Some((
                    edit.get()?.to_vec(),
                    edit.deadline().map(|deadline| deadline.0),
                ))
            });
            assert_eq!(stored.as_ref(), model.get(&name));
            match rng.u8(..12) {
                0..5 => {
                    fixture.set(&name, &value, deadline);
                    model.insert(name, (value, deadline));
                }
                5 => {
                    let taken = fixture.edit::<Str, _>(&name, |edit| edit.take());
                    assert_eq!(taken.is_some(), model.remove(&name).is_some());
                }
                6..9 => {
                    fixture.edit::<Str, _>(&name, |edit| edit.set_deadline(deadline.map(Deadline)));
                    model.entry(name).and_modify(|entry| entry.1 = deadline);
                }
                9 => {
                    fixture.edit::<Str, _>(&name, |edit| edit.bytes_mut(value.len()).reverse());
                    let string = &mut model.entry(name).or_default().0;
                    string.resize(string.len().max(value.len()), 0);
                    string.reverse();
                }
                10 => fixture.now += rng.u64(..50),
                _ => {
                    fixture.advance(rng.u64(..lifetime) >> 8);
                    // Nothing outlives its deadline by more than a tick, read or not.
                    let overdue = |entry: Entry| entry.has_expired(fixture.now - 8);
                    assert!(!fixture.database().iter().any(overdue), "seed {seed}");
                }
            }
        }
        fixture.advance(1 << 33);
        model.retain(|_, (_, deadline)| deadline.is_none());
        assert_eq!(
            (fixture.database().len(), fixture.database().expiring()),
            (model.len(), 0)
        );
        for name in model.keys() {
            assert!(fixture.edit::<Any, _>(name, |edit| edit.remove()));
        }
        assert_eq!(
            (
                fixture.database().entries.bytes(),
                fixture.database().deadline_sum()
            ),
            (0, 0)
        );
    }
}

#[test]
fn a_16_byte_key_with_32_bytes_costs_under_68_and_under_80_with_a_deadline() {
    for (deadline, limit) in [(None, 68), (Some(START + 3_600_000), 80)] {
        let mut fixture = Fixture::new();
        for number in 0..50_000 {
            fixture.set(format!("{number:016}").as_bytes(), &[0; 32], deadline);
        }
        assert!(fixture.memory() < 50_000 * limit);
    }
}

#[test]
fn keys_that_come_and_go_do_not_fill_the_wheel() {
    let mut fixture = Fixture::new();
    let deadline = Some(START + 3_600_000);
    fixture.set(b"lasting", b"", deadline);
    let before = fixture.memory();
    for _ in 0..50_000 {
        fixture.set(b"fleeting", b"", deadline);
        fixture.edit::<Any, _>(b"fleeting", |edit| edit.remove());
        fixture.advance(0);
    }
    assert!(fixture.memory() < before + 1000);
    fixture.advance(3_600_008);
    assert!(fixture.database().is_empty());
}

#[test]
fn pushing_a_deadline_later_adds_nothing_to_the_wheel() {
    let mut fixture = Fixture::new();
    fixture.set(b"session", b"", Some(START + 1000));
    let before = fixture.memory();
    for later in 1..1000 {
        fixture.set(b"session", b"", Some(START + 1000 * later));
    }
    assert_eq!(fixture.memory(), before);
}

#[test]
fn mass_expiry_and_freeing_advance_in_slices() {
    let mut fixture = Fixture::new();
    let fill = |fixture: &mut Fixture, deadline| {
        (0..50_000u32).for_each(|number| fixture.set(&number.to_le_bytes(), b"v", deadline));
    };
    fill(&mut fixture, Some(START + 1));
    assert!(fixture.advance(20) > 40);
    assert!(fixture.database().is_empty());

    fill(&mut fixture, None);
    let limits = fixture.settings.limits.clone();
    for number in 0..50_000 {
        let member = format!("{number:016}");
        fixture.edit::<Set, _>(b"big", |edit| {
            edit.change().insert(member.as_bytes(), &limits)
        });
    }
    fixture.db().flush(DbIndex::default(), Flush::Background);
    assert!(fixture.database().is_empty() && fixture.memory() > 1_000_000);
    assert!(fixture.advance(0) > 10);
    assert_eq!(fixture.memory(), Fixture::new().memory());
}

#[test]
fn an_attempt_that_changes_nothing_leaves_no_key() {
    let mut fixture = Fixture::new();
    fixture
        .edit::<crate::store::types::stream::Stream, _>(b"stream", |edit| edit.attempt(|_| false));
    assert!(fixture.database().is_empty());
    assert_eq!(fixture.shards[0].stats.changes.get(), 0);
}

#[test]
fn the_forecast_is_within_a_tenth_despite_moved_deadlines_and_reused_handles() {
    const MINUTE: Millis = 60_000;
    let mut fixture = Fixture::new();
    let mut rng = Rng::with_seed(1);
    let name = |number: usize| format!("{number:09}");
    let mut minutes = vec![0; 300_000];
    // The second round deletes and makes keys anew, and the third only pushes deadlines back.
    for (keys, range) in [(300_000, 40..70), (140_000, 55..70), (60_000, 70..90)] {
        for (number, minute) in minutes.iter_mut().enumerate().take(keys) {
            if keys == 140_000 {
                fixture.edit::<Any, _>(name(number).as_bytes(), |edit| edit.remove());
            }
            *minute = rng.u64(range.clone());
            let deadline = START + *minute * MINUTE + rng.u64(..MINUTE);
            fixture.set(name(number).as_bytes(), b"value", Some(deadline));
        }
        let mut cohorts = Vec::new();
        let mut estimates = [0.0; 90];
        let mut truths = [0.0; 90];
        let db = [DbIndex::default()];
        let horizon = START + 90 * MINUTE;
        fixture.shards[0].forecast(&db, horizon, FORECAST_SAMPLES, &mut cohorts);
        assert!(cohorts.len() <= 2 * FORECAST_SAMPLES);
        crate::stats::tally(&cohorts, START, &mut estimates, |ms| (ms / MINUTE) as usize);
        minutes
            .iter()
            .for_each(|&minute| truths[minute as usize] += 1.0);
        for (estimate, truth) in estimates.into_iter().zip(truths) {
            assert!(
                (estimate - truth).abs() <= truth / 10.0,
                "{estimate} for {truth}"
            );
        }
    }
}

#[test]
fn a_shard_surveys_its_deadlines_only_when_they_change() {
    let mut fixture = Fixture::new();
    fixture.shards[0].stats.forecast.want();
    for number in 0..5000u32 {
        fixture.set(&number.to_le_bytes(), b"value", Some(2 * START));
    }
    assert!(fixture.advance(0) > 0);
    fixture.set(b"plain", b"value", None);
    assert_eq!(fixture.advance(3_600_000), 0);
}

#[test]
fn deadlines_stay_right_when_the_short_form_runs_out() {
    const DAY: Millis = 86_400_000;
    let mut fixture = Fixture::new();
    let mut model = HashMap::new();
    for day in 0..200u32 {
        for life in [1, 30, 60] {
            let (name, deadline) = (format!("{day}:{life}"), fixture.now + life * DAY);
            fixture.set(name.as_bytes(), b"value", Some(deadline));
            model.insert(name.into_bytes(), deadline);
        }
        fixture.set(b"extended", b"value", Some(fixture.now + 2 * DAY));
        model.insert(b"extended".to_vec(), fixture.now + 2 * DAY);
        fixture.advance(DAY + 100);
        model.retain(|_, deadline| *deadline > fixture.now);
        let stored = fixture.database().iter();
        let stored = stored.map(|entry| (entry.key().to_vec(), entry.deadline().unwrap().0));
        assert_eq!(stored.collect::<HashMap<_, _>>(), model, "day {day}");
    }
}
