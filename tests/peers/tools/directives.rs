//! The manual lists the directives to remove when going back to Redis, and Redis confirms the list.

use shardine::config::{Directive, Flags};

use support::{Launch, Peer};

#[test]
#[ignore = "needs Redis and Valkey"]
fn exactly_our_own_directives_are_unknown_to_redis() {
    let redis = Launch::new(Peer::Redis.locate().unwrap()).start().unwrap();
    let mut client = redis.client();
    for directive in Directive::all() {
        for name in std::iter::once(directive.name).chain(directive.alias) {
            let reply = client.run(&format!("CONFIG GET {name}"));
            let is_unknown = reply.as_items().unwrap().is_empty();
            assert_eq!(is_unknown, directive.flags.contains(Flags::OWN), "{name}");
        }
    }
}
