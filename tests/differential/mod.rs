//! Sends the same seeded random commands to shardine and to Redis 8.8, and compares the replies and
//! the contents, and in half of the episodes the keyspace events: `cargo test differential:: -- --ignored`.
//! To cover a command, add a row in `families/`. Those in `families/valkey.rs` are compared with Valkey 9.1.
//!
//! | Variable | Meaning | Default |
//! |---|---|---|
//! | `SHARDINE_REDIS` | Redis's server | `redis-server` on the PATH |
//! | `SHARDINE_VALKEY` | Valkey's | `valkey-server` on the PATH |
//! | `SHARDINE_DIFF_SEED` | the seed | 1 |
//! | `SHARDINE_DIFF_COMMANDS` | commands in all | 200000 |
//! | `SHARDINE_DIFF_FAMILIES` | families, separated by commas | all |
//! | `SHARDINE_DIFF_SHARDS` | shard counts, separated by commas | `1,2,5,64` |
//! | `SHARDINE_DIFF_SERVER` | the server under test | the one that cargo built |
//! | `SHARDINE_DIFF_LOG_COMMANDS` | commands in each test of `replay/` | 16000 |
//! | `SHARDINE_DIFF_LUA_PROGRAMS` | generated programs in `lua/` | 2000 |
//! | `SHARDINE_DIFF_LOG_PEER` | `redis` or `valkey`: whom AOFs are exchanged with | `redis` |
//!
//! Try a new template with Redis as the server under test: any difference is then a false alarm.

mod campaign;
mod command;
mod compare;
mod contents;
pub mod coverage;
pub mod families;
mod follow_ups;
pub mod generator;
mod grammar;
mod links;
mod listener;
mod lua;
mod pair;
mod replay;
mod settings;
mod template;
mod tests;
mod values;
mod waiters;

use campaign::Campaign;
use settings::Settings;
use support::Peer;

#[test]
#[ignore = "needs Redis and Valkey"]
fn replies_and_contents_match_redis() {
    let settings = Settings::from_env();
    Campaign::new(&settings, settings.templates(), &[]).assert_agreement(settings.commands);
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn valkeys_own_commands_and_options_match_valkey() {
    let settings = Settings::from_env();
    let mut campaign = Campaign::new(&settings, families::valkey::TEMPLATES.iter().copied(), &[]);
    campaign.peer = Peer::Valkey;
    campaign.assert_agreement(settings.commands / 10);
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn replies_and_contents_match_redis_while_every_value_is_compressed() {
    let settings = Settings::from_env();
    // These drop the samples that dictionaries are trained on, or the counts that are checked below.
    let is_unsuitable = |text: &str| {
        ["FLUSHALL", "FLUSHDB", "SWAPDB", "RESETSTAT"]
            .iter()
            .any(|it| text.contains(it))
    };
    let templates = settings.templates().filter(|it| !is_unsuitable(it.text));
    let mut campaign = Campaign::new(&settings, templates, &[]);
    campaign.compresses = true;
    let servers = campaign.run(3, settings.commands / 2);
    assert_eq!(campaign.differences, 0, "in {} commands", campaign.sent);
    let info = servers
        .expect("they agree")
        .0
        .client()
        .run("INFO compression");
    for figure in ["total_decompressions", "compression_trainings"] {
        let count = info.info_number(figure).expect("INFO has it");
        eprintln!("{figure}: {count}");
        assert!(count > 0);
    }
}
