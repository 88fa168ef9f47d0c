//! OBJECT ENCODING, over whatever the other families of the run have stored.

use support::Value;

use crate::differential::compare::Compare::Reduced;
use crate::differential::template::{Family, Template, compared, exact};

pub const FAMILY: Family = Family {
    name: "encoding",
    templates: TEMPLATES,
};

#[rustfmt::skip]
const TEMPLATES: &[Template] = &[
    compared(Reduced(merge_encodings), "OBJECT ENCODING <key>").often(),
    exact("DEL <key:string> ; SET <same-key> <-99999..99999> ; OBJECT ENCODING <same-key>").seldom(),
];

/// The encoding of a string in Redis depends on its history and on the length of its key. That of
/// a list that has shrunk depends on where its nodes happened to end.
fn merge_encodings(reply: &Value) -> Value {
    match reply.as_str() {
        Some("int" | "embstr") => Value::bulk("raw"),
        Some("quicklist") => Value::bulk("listpack"),
        _ => reply.clone(),
    }
}
