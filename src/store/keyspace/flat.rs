//! Values as runs of bytes, which is how they are compressed. Strings, packed collections and one added type have such a form.
//! A collection comes back with the encoding and the order that it had.

use super::object::{Object, Value};
use crate::store::compression::Form;
use crate::store::types::added::compressible;
use crate::store::types::hash::Hash;
use crate::store::types::list::List;
use crate::store::types::packed::{Packed, Strings};
use crate::store::types::set::Set;
use crate::store::types::sorted_set::SortedSet;

pub(super) fn form_of(value: Value) -> Option<Form> {
    match value {
        Value::String(_) => Some(Form::String),
        Value::List(list) => list.packed().map(|_| Form::List),
        Value::Set(set) => set.packed().map(|_| Form::Set),
        Value::SortedSet(set) => set.packed().map(|_| Form::SortedSet),
        Value::Hash(hash) => hash.is_packed().then_some(Form::Hash),
        Value::Added(added) => added.added_type().read_flat.map(|_| Form::Added),
        Value::Stream(_) | Value::Array(_) => None,
    }
}

/// The strings of a packed list, set or sorted set.
pub(super) fn packed_strings(value: Value<'_>) -> Option<Strings<'_>> {
    match value {
        Value::List(list) => list.packed(),
        Value::Set(set) => set.packed(),
        Value::SortedSet(set) => set.packed(),
        _ => None,
    }
}

/// The bytes of a value that has a form. Those of a collection are written to `buffer`.
pub(super) fn flatten<'a>(value: Value<'a>, buffer: &'a mut Vec<u8>) -> &'a [u8] {
    let pairs;
    let strings = match value {
        Value::String(string) => return string,
        Value::Added(added) => {
            buffer.clear();
            added.write_flat(buffer);
            return buffer;
        }
        Value::Hash(hash) => {
            pairs = hash.packed_pairs();
            Some(pairs.iter())
        }
        _ => packed_strings(value),
    };
    buffer.clear();
    strings.expect("the value has a form").write_flat(buffer);
    buffer
}

pub(super) fn unflatten(form: Form, bytes: Vec<u8>) -> Object {
    let packed = || Packed::from(Strings::read_flat(&bytes));
    match form {
        Form::String => Object::String(bytes),
        Form::List => Object::List(List::from_packed(Strings::read_flat(&bytes))),
        Form::Set => Object::Set(Set::from_packed(packed())),
        Form::SortedSet => Object::SortedSet(SortedSet::from_packed(packed())),
        Form::Hash => Object::Hash(Hash::from_packed(packed())),
        Form::Added => Object::Added(compressible().read_flat.expect("it is compressible")(
            &bytes,
        )),
    }
}

pub(super) fn type_name(form: Form) -> &'static str {
    match form {
        Form::String => "string",
        Form::List => "list",
        Form::Set => "set",
        Form::SortedSet => "zset",
        Form::Hash => "hash",
        Form::Added => compressible().name,
    }
}
