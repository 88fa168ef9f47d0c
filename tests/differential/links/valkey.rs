//! What Valkey's users rely on in replication.

use support::Server;

use super::Kind::{Shardine, Valkey};
use super::follow;
use crate::server::words;

#[test]
#[ignore = "needs Redis and Valkey"]
fn a_replica_redirects_the_commands_that_valkey_redirects() {
    let primary = Valkey.start("", &[]);
    primary.client().run("SET a 1");
    let lines = "GET a ; SET a 2 ; MGET a b ; DBSIZE ; SCAN 0 ; FLUSHALL ; PING ; PUBLISH a b ; OBJECT ENCODING a ; \
        BLPOP l 0 ; FUNCTION FLUSH ; EVAL return(1) 1 a ; EVAL_RO return(1) 1 a ; WATCH a ; MULTI ; GET a ; EXEC ; \
        MULTI ; PING ; EXEC ; MULTI ; DEL a ; EXEC";
    let mut commands: Vec<_> = lines.split(" ; ").map(words).collect();
    for script in ["#!lua\nreturn 1", "#!lua flags=no-writes\nreturn 1"] {
        commands.push(["EVAL", script, "1", "a"].map(String::from).into());
    }
    let replies = |replica: Server| {
        follow(&replica, primary.port());
        let mut client = replica.client();
        ["CLIENT CAPA redirect", "READONLY", "RESET"].map(|line| {
            assert!(!client.run(line).is_error());
            client.pipeline(&commands)
        })
    };
    assert_eq!(
        replies(Shardine.start("2", &[])),
        replies(Valkey.start("", &[]))
    );
}
