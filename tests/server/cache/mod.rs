//! The cures for a cache's stampedes.

mod bloom;
mod examples;
mod failing_loads;
mod forecast;
mod jitter;
mod lasting_filters;
mod leases;
mod many_keys;
mod refused_fills;
mod restarts;
mod throttle;

use support::{Client, Value};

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
