//! The cures for a cache's stampedes.

mod bloom;
mod examples;
mod failing_loads;
mod forecast;
mod invalidation;
mod invalidation_effects;
mod jitter;
mod lasting_filters;
mod leases;
mod many_keys;
mod refused_fills;
mod restarts;
mod stale;
mod tags;
mod throttle;

use support::{Client, Value, wait_until};

use crate::server::{fill, info_number, words};

/// Far more keys than CACHE.INVALIDATE removes by itself.
const MANY: usize = 5000;
/// These two select the keys of [`fill_tagged`].
const BOTH_FORMS: [&str; 2] = [
    "CACHE.INVALIDATE PREFIX old:",
    "CACHE.INVALIDATE TAG other old",
];

/// Sets `old:N` with the tag `old`.
fn fill_tagged(client: &mut Client) {
    fill(client, "old", 0..MANY, "");
    let tag = |number| words(&format!("CACHE.TAG old:{number} old"));
    client.pipeline(&(0..MANY).map(tag).collect::<Vec<_>>());
}

/// Runs the commands between semicolons, none of which may fail, and returns the last reply.
#[track_caller]
fn run_all(client: &mut Client, lines: &str) -> Value {
    let mut replies = client.pipeline(&lines.split(';').map(words).collect::<Vec<_>>());
    assert!(!replies.iter().any(Value::is_error), "{lines}: {replies:?}");
    replies.pop().unwrap()
}

/// Runs an invalidation, and keeps the server from removing its keys until CLIENT UNPAUSE.
fn invalidate_and_pause(client: &mut Client, command: &str) {
    run_all(
        client,
        &format!("MULTI; {command}; CLIENT PAUSE 600000 WRITE; EXEC"),
    );
    assert!(info_number(client, "pending_invalidations") > 0);
}

/// `used_memory` without the clients' buffers.
fn data_bytes(client: &mut Client) -> u64 {
    let info = client.run("INFO memory");
    let [used, clients] =
        ["used_memory", "mem_clients_normal"].map(|it| info.info_number(it).unwrap());
    used - clients
}

fn until_removed(client: &mut Client) {
    wait_until("the invalidated keys have been removed", || {
        info_number(client, "pending_invalidations") == 0
    });
}

/// The three parts of CACHE.GET's reply.
#[derive(Debug)]
struct Answer {
    status: String,
    value: Option<String>,
    token: Option<String>,
}

impl Answer {
    #[track_caller]
    fn of(reply: Value) -> Self {
        let Some([status, value, token]) = reply.as_items() else {
            panic!("{reply:?} is no reply of CACHE.GET");
        };
        let text = |part: &Value| part.as_str().map(str::to_owned);
        Self {
            status: text(status).unwrap(),
            value: text(value),
            token: text(token),
        }
    }

    /// The token, after checking why it was given.
    #[track_caller]
    fn token_for(self, status: &str) -> String {
        assert_eq!(self.status, status);
        self.token.unwrap()
    }
}

#[track_caller]
fn get(client: &mut Client, args: &str) -> Answer {
    Answer::of(client.run(&format!("CACHE.GET {args}")))
}

#[track_caller]
fn lease(client: &mut Client, args: &str) -> String {
    get(client, args).token_for("miss")
}

#[track_caller]
fn number(client: &mut Client, command: &str) -> i64 {
    let reply = client.run(command);
    reply
        .as_int()
        .unwrap_or_else(|| panic!("`{command}` got {reply:?}"))
}
