//! The same random commands through replication: half in the full sync, and half in the stream.

use support::{Launch, Peer, Server};

use super::audit::Audit;
use super::{ROUND_COMMANDS, feed, peer, plain_commands, rounds, shardine, start, timed};
use crate::differential::generator::Generator;
use crate::differential::links::{follow, syncs, until_caught_up};
use crate::differential::settings::Settings;

/// Returns the primary, and its replicas: ours and the peer's.
fn replicate(
    primary: Launch,
    settings: &Settings,
    shards: u32,
    generator: &mut Generator,
) -> [Server; 3] {
    let primary = start(primary.args(&["--repl-diskless-sync-delay", "0"]));
    let replicas = [start(shardine(shards % 64 + 1)), start(peer(settings))];
    feed(&primary, generator, ROUND_COMMANDS / 2);
    replicas
        .iter()
        .for_each(|replica| follow(replica, primary.port()));
    feed(&primary, generator, ROUND_COMMANDS / 2);
    timed::await_expiry(&primary);
    replicas
        .iter()
        .for_each(|replica| until_caught_up(&primary, replica));
    assert_eq!(syncs(&primary), [2, 0]);
    let [ours, theirs] = replicas;
    [primary, ours, theirs]
}

fn streams_agree(log_peer: Peer) {
    let mut settings = Settings {
        log_peer,
        ..Settings::from_env()
    };
    let mut plain = plain_commands(&mut settings, log_peer);
    let mut timed = Generator::new(timed::TEMPLATES.iter().copied(), settings.seed);
    let mut audit = Audit::new(&settings);
    for (round, shards) in rounds(&settings).step_by(2).enumerate() {
        let is_timed = round % 4 == 3;
        let generator = if is_timed { &mut timed } else { &mut plain };
        let [primary, ours, theirs] = replicate(shardine(shards), &settings, shards, generator);
        audit.our_replicas(&primary, &ours, &theirs);
        let [primary, ours, theirs] = replicate(peer(&settings), &settings, shards, generator);
        // The peers leave some changes to consumer groups out of their streams. But Redis's replica
        // can itself go wrong where a field's deadline passes on the way.
        audit.peers_replica(&primary, &ours, if is_timed { &primary } else { &theirs });
    }
    audit.finish();
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn random_commands_replicate_to_and_from_redis() {
    streams_agree(Peer::Redis);
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn random_commands_replicate_to_and_from_valkey() {
    streams_agree(Peer::Valkey);
}
