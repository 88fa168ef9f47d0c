//! shardine knows the directives of Redis and Valkey, and the manual lists those that Redis does not know.

use shardine::config::{Directive, Flags};
use support::{Launch, Peer, Server, Value};

fn start(peer: Peer) -> Server {
    Launch::new(peer.locate().unwrap()).start().unwrap()
}

fn names(reply: &Value) -> impl Iterator<Item = &str> {
    reply
        .as_items()
        .unwrap()
        .iter()
        .map(|name| name.as_str().unwrap())
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn exactly_our_own_directives_are_unknown_to_redis() {
    let redis = start(Peer::Redis);
    let mut client = redis.client();
    for directive in Directive::all() {
        let reply = client.call(&["CONFIG", "GET", directive.name]);
        let is_unknown = reply.as_items().unwrap().is_empty();
        assert_eq!(
            is_unknown,
            directive.flags.contains(Flags::OWN),
            "{}",
            directive.name
        );
    }
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn every_directive_command_and_category_of_a_peer_may_be_named() {
    let server = Server::start(&[]);
    let mut own = server.client();
    for peer in [Peer::Redis, Peer::Valkey].map(start) {
        let mut client = peer.client();
        for name in names(&client.run("CONFIG GET *")).step_by(2) {
            assert_ne!(
                own.call(&["CONFIG", "GET", name]).as_items(),
                Some(&[][..]),
                "{name}"
            );
        }
        for (prefix, listing) in [("+", "COMMAND LIST"), ("+@", "ACL CAT")] {
            for name in names(&client.run(listing)) {
                let reply = own.call(&["ACL", "SETUSER", "user", &format!("{prefix}{name}")]);
                assert_eq!(reply, Value::ok(), "{name}");
            }
        }
    }
}
