//! Commands with the replies that they must get, however the keys are sharded.

mod pitfalls;
mod variations;

use crate::server::spread_server;

/// Each step is `command => reply`, with the reply in the notation of `Value`'s `Debug`. It may stand
/// on a line of its own, and if it ends in `...` only its start is compared. `''` is an empty argument.
#[track_caller]
pub fn replay(transcript: &str) {
    let lines: Vec<&str> = transcript.trim().lines().map(str::trim).collect();
    let steps = lines.join("\n").replace("\n=>", " =>");
    for shards in [1, 7] {
        let server = spread_server(shards);
        let mut client = server.client();
        for step in steps.lines() {
            let (command, expected) = step.split_once(" => ").expect("a step has a reply");
            let unquote = |arg: &str| arg.replace("''", "").replace("\\x00", "\0");
            let args: Vec<String> = command.split(' ').map(unquote).collect();
            let reply = format!("{:?}", client.call(&args));
            let agrees = match expected.strip_suffix("...") {
                Some(start) => reply.starts_with(start),
                None => reply == expected,
            };
            assert!(agrees, "at {shards} shards, `{step}` got {reply}");
        }
    }
}
