//! The curve's predictions against real keyspaces of the predicted sizes, on virtual time.

use fastrand::Rng;

use super::*;
use crate::primitives::time::Deadline;
use crate::stats::GroupRule;
use crate::store::compression::Mode;
use crate::store::keyspace::{
    Any, Db, Event, Keyspace, Limit, Order, Policy, Quota, Router, Scope, Settings, ShardId, Str,
};

const MAXMEMORY: usize = 400_000;
const KEYS: u32 = 20_000;
/// Each millisecond has one batch of this many requests.
const BATCH: usize = 50;
const BATCHES: usize = 500;

/// What an application does, besides reading keys.
#[derive(Clone, Copy, Default)]
struct Habits {
    /// Keys with odd numbers get a TTL of this many milliseconds.
    ttl: Option<Millis>,
    /// Each batch deletes this many keys.
    deletes: usize,
    /// Keys are not loaded after a miss, and each batch writes this many instead.
    blind_writes: usize,
}

struct Rig {
    shards: [Box<Keyspace>; 1],
    router: Router,
    settings: Settings,
    predictor: Arc<Predictor>,
    now: Millis,
    rng: Rng,
}

impl Rig {
    fn new(policy: Policy, maxmemory: usize, groups: &[GroupRule]) -> Self {
        let stats = Arc::new(Stats::new(1, 1, 0));
        stats.groups.declare(groups);
        let predictor = Arc::new(Predictor::new(&stats, true));
        let router = Router::new(1, [1, 2, 3, 4]);
        let keyspace = Keyspace::new(ShardId(0), router.clone(), Arc::clone(&stats.shards[0]));
        let mut settings = Settings::default();
        (settings.eviction.policy, settings.eviction.maxmemory) = (policy, maxmemory);
        settings.compression.mode = Mode::No;
        Self {
            shards: [Box::new(keyspace.reporting_to(&predictor))],
            router,
            settings,
            predictor,
            now: 1_800_000_000_000,
            rng: Rng::with_seed(1),
        }
    }

    /// Returns the share of hits. Popular keys have low numbers, and names that begin with `hot:`.
    fn run(&mut self, keys: u32, batches: usize, habits: Habits) -> f64 {
        let mut hits = 0;
        for _ in 0..batches {
            self.now += 1;
            let mut db = Db::new(&mut self.shards, &self.settings, self.now);
            db.share(self.predictor.stats());
            for nth in 0..BATCH + habits.deletes + habits.blind_writes {
                let number = (self.rng.f64().powi(4) * f64::from(keys)) as u32;
                let name = format!("{}:{number}", if number < 3000 { "hot" } else { "cold" });
                let key = self.router.key(name.as_bytes());
                if (BATCH..BATCH + habits.deletes).contains(&nth) {
                    db.edit::<Any>(key, Event::NONE).unwrap().remove();
                } else if nth < BATCH && db.get::<Str>(key).unwrap().is_some() {
                    hits += 1;
                } else if nth >= BATCH || habits.blind_writes == 0 {
                    let deadline = habits.ttl.filter(|_| number % 2 == 1);
                    let value = &[b'v'; 400][..20 + number as usize * 7 % 380];
                    let mut edit = db.edit::<Any>(key, Event::NONE).unwrap();
                    edit.put_string(value, deadline.map(|ttl| Deadline(self.now + ttl)));
                    drop(edit);
                    let (bytes, coming) = (usize::MAX, 0);
                    for limit in [Limit::Ceiling(0), Limit::Maxmemory] {
                        db.evict(ShardId(0), limit, Quota::Ahead { bytes, coming });
                    }
                }
            }
            db.maintain(ShardId(0));
            db.report_samples();
        }
        f64::from(hits) / (batches * BATCH) as f64
    }

    fn run_when_warm(&mut self, habits: Habits) -> f64 {
        self.run(KEYS, BATCHES, habits);
        self.predictor.reset_counts();
        self.run(KEYS, BATCHES, habits)
    }

    fn curve(&self) -> [Option<f64>; SCALES.len()] {
        let curve = self
            .predictor
            .curve(None, &self.settings.eviction, self.now);
        curve.unwrap().map(|point| point.hit_ratio)
    }
}

#[track_caller]
fn assert_predicts(policy: Policy, maxmemory: usize, habits: Habits, groups: &[GroupRule]) {
    let mut rig = Rig::new(policy, maxmemory, groups);
    let own = rig.run_when_warm(habits);
    for at in [1, 3, 4] {
        let size = (maxmemory as f64 * SCALES[at]) as usize;
        let real = Rig::new(policy, size, groups).run_when_warm(habits);
        let curve = rig.curve();
        let error = curve[at].unwrap() - real;
        // Random eviction makes so small a simulation differ by a point or more from run to run.
        let allowed = if policy.1 == Order::Random {
            0.03
        } else {
            0.02
        };
        assert!(
            error.abs() < allowed,
            "{policy:?}: {own} and {real} at {at}, but {curve:?}"
        );
    }
}

const LRU: Policy = Policy(Scope::AllKeys, Order::Lru);

#[test]
fn each_policy_is_predicted_closely() {
    for order in [Order::Lru, Order::Lfu, Order::Random, Order::Lrm] {
        assert_predicts(
            Policy(Scope::AllKeys, order),
            MAXMEMORY,
            Habits::default(),
            &[],
        );
    }
    assert_predicts(
        Policy(Scope::AllButSpared, Order::Adaptive),
        MAXMEMORY,
        Habits::default(),
        &[],
    );
}

#[test]
fn so_are_ttls_deletes_and_an_application_that_does_not_reload_its_misses() {
    let none = Habits::default();
    for habits in [
        Habits {
            ttl: Some(60),
            ..none
        },
        Habits {
            deletes: 10,
            ..none
        },
        Habits {
            blind_writes: 10,
            ..none
        },
    ] {
        assert_predicts(LRU, MAXMEMORY, habits, &[]);
    }
}

#[test]
fn so_are_budgets() {
    let prefix = "cold:".to_owned();
    for (floor, ceiling) in [(150_000, 0), (0, 100_000)] {
        let rule = GroupRule {
            prefix: prefix.clone(),
            floor,
            ceiling,
            ..GroupRule::default()
        };
        assert_predicts(LRU, MAXMEMORY, Habits::default(), &[rule]);
    }
}

#[test]
fn a_size_that_could_not_hold_the_keys_that_are_never_evicted_is_left_out() {
    let rule = GroupRule {
        prefix: "hot:".into(),
        is_never_evicted: true,
        ..GroupRule::default()
    };
    let mut rig = Rig::new(LRU, 1_000_000, &[rule]);
    rig.run_when_warm(Habits::default());
    assert_eq!(
        rig.curve().map(|it| it.is_some()),
        [false, false, true, true, true, true]
    );
}

#[test]
fn the_curve_follows_a_change_of_traffic_and_the_sample_keeps_within_its_size() {
    let mut rig = Rig::new(LRU, 4_000_000, &[]);
    rig.run(100_000_000, BATCHES, Habits::default());
    assert!(rig.curve()[REAL + 1] < Some(0.1));
    let lowered = rig.predictor.sample_rate();
    assert!(lowered < 0.6, "{lowered}");
    for _ in 0..10 {
        rig.now += 20_000;
        rig.run(2000, 200, Habits::default());
    }
    assert!(
        rig.curve().iter().all(|&ratio| ratio > Some(0.95)),
        "{:?}",
        rig.curve()
    );

    Db::new(&mut rig.shards, &rig.settings, rig.now).flush_all(crate::store::keyspace::Flush::Now);
    assert_eq!(rig.predictor.sample_rate(), 1.0);
}
