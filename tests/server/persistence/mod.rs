//! What survives a restart, a crash, a damaged file and a full disk.

mod appending;
pub mod contents;
mod crashes;
mod cut;
mod damaged_aof;
mod damaged_rdb;
mod fewer_databases;
pub mod folder;
mod full_disk;
pub mod large_results;
mod ledger;
mod locks;
mod recovering;
mod replaying;
mod saving;
mod stopping;
mod stored;

use support::{Client, Value, wait_until};

use crate::server::words;

/// An AOF of which no acknowledged write may be lost.
const LOGGED: &[&str] = &["--appendonly", "yes", "--appendfsync", "always"];
/// A rule that never comes due, but has the server save when it stops.
const WITH_RULE: &[&str] = &["--save", "3600 1"];

/// Runs commands as one pipeline, in which none may fail.
#[track_caller]
fn run_all(client: &mut Client, lines: &[impl AsRef<str>]) -> Vec<Value> {
    let commands: Vec<_> = lines.iter().map(|line| words(line.as_ref())).collect();
    let replies = client.pipeline(&commands);
    for (line, reply) in lines.iter().zip(&replies) {
        assert!(!reply.is_error(), "{}: {reply:?}", line.as_ref());
    }
    replies
}

/// A field of INFO's persistence section.
#[track_caller]
fn status(client: &mut Client, field: &str) -> String {
    let info = client.run("INFO persistence");
    let value = info.info_field(field);
    value.expect("INFO should have the field").to_owned()
}

#[track_caller]
fn wait_for_status(client: &mut Client, field: &str, value: &str) {
    wait_until(&format!("{field} is {value}"), || {
        status(client, field) == value
    });
}

/// Waits until no snapshot or rewrite runs or is due, and checks that the last of each succeeded.
#[track_caller]
fn finish_background_work(client: &mut Client) {
    let activities = [
        "rdb_bgsave_in_progress",
        "aof_rewrite_in_progress",
        "aof_rewrite_scheduled",
    ];
    wait_until("the background work ends", || {
        let info = client.run("INFO persistence");
        activities
            .iter()
            .all(|field| info.info_number(field) == Some(0))
    });
    assert_eq!(status(client, "rdb_last_bgsave_status"), "ok");
    assert_eq!(status(client, "aof_last_bgrewrite_status"), "ok");
}

/// What the server's clock reads, in whole seconds.
fn server_seconds(client: &mut Client) -> i64 {
    let time = client.run("TIME");
    time.as_items().unwrap()[0]
        .as_str()
        .unwrap()
        .parse()
        .unwrap()
}
