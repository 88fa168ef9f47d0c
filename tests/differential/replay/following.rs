//! A shardine replica applies whatever a Valkey primary sends for random commands, with no second sync.

use support::{Peer, Value};

use super::{ROUND_COMMANDS, feed, peer, plain_templates, rounds, shardine, start, timed};
use crate::differential::compare::Compare;
use crate::differential::contents::{self, READERS};
use crate::differential::families::valkey;
use crate::differential::generator::Generator;
use crate::differential::links::{follow, syncs, until_caught_up};
use crate::differential::pair::Pair;
use crate::differential::settings::Settings;

/// A field's deadline has 48 bits here, as in Redis, so a later one of Valkey's is brought forward.
fn with_field_deadlines_in_range(reply: &Value) -> Value {
    let limit = |item: &Value| Value::Int(item.as_int().unwrap().min((1 << 48) - 1));
    match reply.as_items() {
        Some(deadlines) => Value::Array(deadlines.iter().map(limit).collect()),
        None => reply.clone(),
    }
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn a_replica_applies_every_write_of_a_valkey_primary() {
    let mut settings = Settings::from_env();
    settings.log_peer = Peer::Valkey;
    let own = valkey::TEMPLATES.iter().chain(timed::TEMPLATES).copied();
    // Valkey lengthens a string for a BITFIELD that then fails, and sends its replicas nothing.
    let templates = plain_templates(&mut settings, Peer::Redis)
        .into_iter()
        .filter(|it| !it.text.contains("SAT|FAIL"))
        .chain(own);
    let mut generator = Generator::new(templates, settings.seed);
    for shards in rounds(&settings) {
        let primary = start(peer(&settings).args(&["--repl-diskless-sync-delay", "0"]));
        let replica = start(shardine(shards));
        follow(&replica, primary.port());
        feed(&primary, &mut generator, ROUND_COMMANDS);
        timed::await_expiry(&primary);
        until_caught_up(&primary, &replica);
        assert_eq!(syncs(&primary), [1, 0], "{}", replica.log());
        let mut pair = Pair::connect(&replica, &primary);
        let deadlines = Compare::Reduced(with_field_deadlines_in_range);
        if let Err(failure) = contents::compare(&mut pair, &Vec::from_iter(READERS), deadlines) {
            panic!("{}", pair.explain(&failure));
        }
    }
}
