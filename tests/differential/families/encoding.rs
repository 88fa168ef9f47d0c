//! OBJECT ENCODING, over whatever the other families of the run have stored.

use crate::compare::Compare::Reduced;
use crate::support::Value;
use crate::template::{Family, Template, compared, exact};

pub const FAMILY: Family = Family {
    name: "encoding",
    templates: TEMPLATES,
};

#[rustfmt::skip]
const TEMPLATES: &[Template] = &[
    compared(Reduced(merge_string_encodings), "OBJECT ENCODING <key>").often(),
    exact("DEL <key:string> ; SET <same-key> <-99999..99999> ; OBJECT ENCODING <same-key>").seldom(),
];

/// The encoding of a string in Redis depends on its history and on the length of its key.
fn merge_string_encodings(reply: &Value) -> Value {
    match reply.as_str() {
        Some("int" | "embstr") => Value::bulk("raw"),
        _ => reply.clone(),
    }
}
