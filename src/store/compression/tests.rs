use std::sync::Arc;

use fastrand::Rng;

use super::*;
use crate::stats::DictionaryStats;

const START: Millis = 1_800_000_000_000;

struct Fixture {
    library: Library,
    stats: Arc<DictionaryStats>,
    rng: Rng,
    now: Millis,
}

/// Records of one kind share some long text, which nothing but a dictionary can shorten.
fn record(kind: u64, rng: &mut Rng) -> Vec<u8> {
    let mut shared = Rng::with_seed(kind);
    let mut record = String::new();
    for _ in 0..8 {
        record.extend((0..40).map(|_| shared.alphanumeric()));
        record += &rng.u16(..).to_string();
    }
    record.into()
}

impl Fixture {
    fn new() -> Self {
        let stats = Arc::default();
        Self {
            library: Library::new(Arc::clone(&stats)),
            stats,
            rng: Rng::with_seed(1),
            now: START,
        }
    }

    /// Compresses a value, checks that it comes back, and does any training. Returns the frame's length.
    fn compress(&mut self, key: &str, plain: &[u8]) -> (Arc<Dictionary>, usize) {
        let mut frame = Vec::new();
        let kind = (0, key.as_bytes(), Form::String);
        let dictionary =
            (self.library).compress(kind, plain, &mut frame, (self.now, &mut self.rng));
        assert_eq!(plain_len(&frame), plain.len());
        assert_eq!(dictionary.decompress(&frame), plain);
        while self.library.train(self.now) {}
        (dictionary, frame.len())
    }

    fn record(&mut self, prefix: &str, kind: u64) -> (Arc<Dictionary>, usize) {
        let (key, value) = (
            format!("{prefix}{}", self.rng.u32(..)),
            record(kind, &mut self.rng),
        );
        self.compress(&key, &value)
    }

    fn feed(&mut self, count: usize, kinds: &[(&str, u64)]) {
        for &(prefix, kind) in kinds.iter().cycle().take(count) {
            self.record(prefix, kind);
        }
    }

    #[track_caller]
    fn assert_knows(&mut self, prefix: &str, kind: u64, knows: bool) {
        let (_, len) = self.record(prefix, kind);
        assert_eq!(
            len < 120,
            knows,
            "kind {kind} takes {len} bytes under {prefix}"
        );
    }
}

#[test]
fn any_bytes_come_back_whichever_dictionary_they_get() {
    let mut fixture = Fixture::new();
    let mut rng = Rng::with_seed(2);
    for _ in 0..1500 {
        let len = rng.usize(1..1 << rng.clone().usize(1..13));
        let spread = rng.choice([1, 4, 255]).unwrap();
        let plain: Vec<u8> = (0..len).map(|_| rng.u8(..=spread)).collect();
        fixture.compress(rng.choice(["", ":", "a:b:c", "b"]).unwrap(), &plain);
    }
    assert!(fixture.stats.trainings.get() >= 2);
}

#[test]
fn each_prefix_gets_a_dictionary_of_its_own_and_ids_get_none() {
    let mut fixture = Fixture::new();
    fixture.feed(1500, &[("app:user:", 1), ("app:page:", 2)]);
    let dictionaries =
        [("app:user:", 1), ("app:page:", 2), ("app:user:7:", 1)].map(|(prefix, kind)| {
            fixture.assert_knows(prefix, kind, true);
            Arc::as_ptr(&fixture.record(prefix, kind).0)
        });
    assert!(dictionaries[0] != dictionaries[1] && dictionaries[0] == dictionaries[2]);
    fixture.assert_knows("app:user:", 2, false);
}

#[test]
fn a_dictionary_is_replaced_when_the_data_drifts_and_otherwise_stays() {
    let mut fixture = Fixture::new();
    fixture.feed(1500, &[("user:", 1)]);
    let (first, _) = fixture.record("user:", 1);
    fixture.feed(25_000, &[("user:", 1)]);
    assert!(Arc::ptr_eq(&first, &fixture.record("user:", 1).0));
    fixture.feed(1500, &[("user:", 2)]);
    fixture.assert_knows("user:", 2, true);
    assert!(!first.is_retired(), "it still suits its own values");
}

#[test]
fn a_dictionary_is_retired_halfway_through_its_lifetime_and_freed_with_its_last_value() {
    let mut fixture = Fixture::new();
    let settings = Compression::default();
    fixture.feed(1500, &[("user:", 1)]);
    let (dictionary, _) = fixture.record("user:", 1);
    fixture.library.tidy(&settings, START + 12 * 3_600_000 - 1);
    assert!(!dictionary.is_retired());
    fixture.library.tidy(&settings, START + 12 * 3_600_000);
    assert!(dictionary.is_retired() && fixture.stats.bytes.get() > 0);
    drop(dictionary);
    assert_eq!(fixture.stats.bytes.get(), 0);
    fixture.assert_knows("user:", 1, false);
}

#[test]
fn a_flush_drops_the_dictionaries_and_samples_of_its_database_alone() {
    let mut fixture = Fixture::new();
    fixture.feed(500, &[("user:", 1)]);
    fixture.library.forget(|db| db == 1);
    fixture.assert_knows("user:", 1, true);
    fixture.library.forget(|db| db == 0);
    assert_eq!(fixture.stats.bytes.get(), 0);
    fixture.assert_knows("user:", 1, false);
}

#[test]
fn keys_that_different_users_may_read_share_no_dictionary() {
    let mut fixture = Fixture::new();
    fixture.feed(500, &[("secret:", 1)]);
    fixture.assert_knows("mine:", 1, true);
    let patterns = [(&b"mine:*"[..], false), (b"inbox:*", true)];
    fixture
        .library
        .set_audiences(Audiences::new(patterns.into_iter()));
    fixture.feed(1000, &[("secret:", 1), ("inbox:", 2)]);
    fixture.assert_knows("secret:", 1, true);
    fixture.assert_knows("mine:", 1, false);
    fixture.assert_knows("inbox:", 2, false);
}

#[test]
fn dictionaries_keep_to_their_share_of_the_memory_limit() {
    const LIMIT: u64 = 8 << 20;
    let mut fixture = Fixture::new();
    fixture.library.set_memory_limit(LIMIT);
    for kind in 0..30 {
        fixture.feed(400, &[(&format!("kind{kind}:"), kind)]);
        fixture.library.tidy(&Compression::default(), START);
        assert!(fixture.stats.bytes.get() < LIMIT / 10);
    }
}

#[test]
fn random_bytes_are_told_from_text_without_compressing_them() {
    let mut rng = Rng::with_seed(3);
    let mut mistakes = 0;
    for len in SHORTEST_VALUE..1000 {
        let text: Vec<u8> = (0..len).map(|_| rng.alphanumeric() as u8).collect();
        assert!(looks_compressible(&text), "{len}");
        let random: Vec<u8> = (0..len).map(|_| rng.u8(..)).collect();
        mistakes += usize::from(looks_compressible(&random));
    }
    assert!(mistakes < 5, "{mistakes}");
}
