//! Publishing, and subscribing on the connection that sends the commands. `listener.rs` hears the
//! channel `news`. Each template leaves the connection with no subscription.

use support::Value;

use crate::differential::compare::Compare::{Reduced, Type, Unordered};
use crate::differential::template::{Family, Template, compared, exact};

pub const FAMILY: Family = Family {
    name: "pubsub",
    templates: TEMPLATES,
};

#[rustfmt::skip]
const TEMPLATES: &[Template] = &[
    exact("(PUBLISH|SPUBLISH) (news|notes|<word>|'') <value>"),
    compared(Unordered, "PUBSUB (CHANNELS|SHARDCHANNELS) [<pattern>]").seldom(),
    exact("PUBSUB (NUMPAT|(NUMSUB|SHARDNUMSUB) [{news|<word>}])").seldom(),
    compared(Type, "PUBSUB HELP").rarely(),

    exact("{(SUBSCRIBE {a|b|news}|SSUBSCRIBE {a|b}|PSUBSCRIBE ?|UNSUBSCRIBE {a|b|c}|SUNSUBSCRIBE {a|c}
           |PUNSUBSCRIBE [?|*]|(PUBLISH|SPUBLISH) (a|b|c|news) <word>|PING [<word>]|GET <key:string>
           |PUBSUB (NUMPAT|NUMSUB a b|SHARDNUMSUB a b)|NOSUCH|GET|CLIENT GETNAME) ;}12
           UNSUBSCRIBE a b news ; SUNSUBSCRIBE a b ; PUNSUBSCRIBE").with_messages(),
    compared(Reduced(without_names), "{(SUBSCRIBE|SSUBSCRIBE|PSUBSCRIBE) {<member>} ;}3
           (UNSUBSCRIBE ; SUNSUBSCRIBE ; PUNSUBSCRIBE|RESET)").seldom().with_messages(),
    exact("[SUBSCRIBE a ;] MULTI ; {(SUBSCRIBE a|UNSUBSCRIBE a|PUBLISH a <word>|PING|INCR <key:counter>) ;}
           EXEC ; UNSUBSCRIBE a").seldom().with_messages(),
];

/// The order in which all subscriptions end is unspecified.
fn without_names(replies: &Value) -> Value {
    let blank = |reply: &Value| match reply.as_items() {
        Some([kind, Value::Bulk(_), count]) => Value::Array(vec![kind.clone(), count.clone()]),
        _ => reply.clone(),
    };
    let replies = replies.as_items().unwrap_or_default();
    Value::Array(replies.iter().map(blank).collect())
}
