//! Commands on the connection itself. QUIT is left out here, because it ends every episode.

use support::Value;

use crate::differential::compare::Compare::{Reduced, Type};
use crate::differential::template::{Family, Template, compared, exact};

pub const FAMILY: Family = Family {
    name: "connection",
    templates: TEMPLATES,
};

#[rustfmt::skip]
const TEMPLATES: &[Template] = &[
    exact("PING [<value>]").seldom(),
    exact("ECHO <value>").seldom(),
    exact("SELECT <db>").seldom(),
    exact("RESET").rarely(),
    exact("(ASKING|READONLY|READWRITE)").rarely().refused(),
    // Redis drops the reply to a wrong password if another reply is waiting to be sent.
    exact("AUTH [default|nobody] <word>").seldom().first_in_pipeline(),
    compared(Reduced(greeting), "HELLO [(2|3|3|1|4|x) [AUTH (default|nobody) <word>] [SETNAME <member>]]")
        .seldom().first_in_pipeline(),
    exact("(NOSUCH|nosuch|'') [{<word>|<text>}]").seldom().refused(),

    // No random bytes: Redis lets anything follow a NUL in a name, which shardine refuses.
    exact("CLIENT SETNAME (<word>|''|'a b')").seldom(),
    exact("CLIENT GETNAME").seldom(),
    exact("CLIENT SETINFO (LIB-NAME|LIB-VER|OTHER) (<word>|''|'a b')").seldom(),
    exact("CLIENT (NO-EVICT|NO-TOUCH) (ON|OFF|MAYBE)").seldom(),
    // Here a transaction has ended by the time that its commands run, so it would not show.
    compared(Reduced(client_state), "CLIENT INFO").seldom().unnested(),
    compared(Type, "CLIENT (ID|HELP|LIST [TYPE (normal|pubsub|junk)|ID <int>])").seldom().intact(),
    // The first filter matches nobody.
    exact("CLIENT KILL (ID (999999999|0|x)|ADDR 127.0.0.1:1|LADDR 127.0.0.1:1)
           [SKIPME (YES|NO|MAYBE)|TYPE (normal|junk)|USER (default|nobody)|MAXAGE <int>]").seldom(),
    exact("CLIENT KILL 127.0.0.1:1").rarely().refused(),
    // No key has these prefixes, so nothing is pushed.
    exact("CLIENT TRACKING (ON|ON|OFF|MAYBE) [{OPTIN|OPTOUT|NOLOOP|PREFIX ~a|BCAST PREFIX (~|~a|~ab|~b)|REDIRECT (0|x)}]
           ; CLIENT TRACKING ON [OPTIN|OPTOUT|BCAST PREFIX (~|~a|~ab|~b)] ; CLIENT CACHING (YES|NO|MAYBE)
           ; CLIENT TRACKINGINFO ; PING ; CLIENT TRACKINGINFO ; CLIENT GETREDIR ; CLIENT TRACKING OFF").seldom().unnested(),
    exact("CLIENT REPLY (ON|MAYBE)").rarely().unnested(),
    exact("CLIENT REPLY SKIP ; INCR <key:counter> ; GET <same-key>").seldom().unanswered(2),
    exact("CLIENT REPLY OFF ; APPEND <key:string> <word> ; NOSUCH ; CLIENT REPLY ON")
        .seldom().unanswered(3),
];

/// HELLO's reply, less what names the server or the connection.
fn greeting(reply: &Value) -> Value {
    let fields = ["proto", "mode", "role"].map(|name| reply.field(name).cloned());
    Value::Array(fields.into_iter().flatten().collect())
}

/// The fields of CLIENT INFO that commands set.
fn client_state(reply: &Value) -> Value {
    const KEPT: &[&str] = &["name", "db", "flags", "resp", "user", "lib-name", "lib-ver"];
    let is_kept = |field: &&str| {
        field
            .split_once('=')
            .is_some_and(|(name, _)| KEPT.contains(&name))
    };
    let fields = reply.as_str().unwrap_or_default().split_whitespace();
    // Only Redis shows that a watched key has changed.
    let without_dirt = |field: &str| match field.strip_prefix("flags=") {
        Some(flags) => Value::bulk(flags.replace(['d', 'N'], "")),
        None => Value::bulk(field),
    };
    Value::Array(fields.filter(is_kept).map(without_dirt).collect())
}
