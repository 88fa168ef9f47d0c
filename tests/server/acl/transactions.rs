//! A change of user or of rights within a transaction holds for its later commands.

use support::{Server, Value};

use super::set_user;
use crate::server::{assert_error, words};

#[test]
fn later_commands_of_a_transaction_are_checked_by_the_new_rights() {
    let restricted = "~a* &a* +@all -flushall";
    for change in [
        "AUTH tenant secret".to_owned(),
        "HELLO 2 AUTH tenant secret".to_owned(),
        format!("ACL SETUSER default resetkeys resetchannels {restricted}"),
    ] {
        let server = Server::start(&["--shards", "3"]);
        let mut client = server.client();
        set_user(&mut client, &format!("tenant on >secret {restricted}"));
        let refused = [
            "FLUSHALL",
            "GET b",
            "MSET a 0 b 0",
            "PUBLISH b x",
            "EVAL return(1) 1 b",
        ];
        let allowed = [
            "MSET a1 1 a2 2",
            "MGET a1 a2",
            "EVAL return(7) 0",
            "SELECT 1",
            "DBSIZE",
        ];
        let lines = [
            &["MULTI", "SET b 1", &change][..],
            &refused,
            &allowed,
            &["EXEC"],
        ]
        .concat();
        let replies = client.pipeline(&lines.into_iter().map(words).collect::<Vec<_>>());
        let replies = &replies.last().unwrap().as_items().unwrap()[2..];
        let (refusals, results) = replies.split_at(refused.len());
        refusals
            .iter()
            .for_each(|reply| assert_error(reply.clone(), "NOPERM"));
        let values = Value::bulks(&["1", "2"]);
        assert_eq!(
            results,
            [
                Value::ok(),
                values,
                Value::Int(7),
                Value::ok(),
                Value::Int(0)
            ]
        );
        assert_eq!(server.client().run("DBSIZE"), Value::Int(3));
    }
}
