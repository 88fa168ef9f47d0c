//! A tree as one run of bytes, which is how it is compressed. Only this process can read it, since shared names stay
//! numbers. Packed values and runs are copied as they are.

use std::sync::Arc;

use super::Node;
use super::branch::{Branch, Packer, Segment};
use super::names::{self, Name};
use super::packed::PackedItems;

const PACKED: u8 = 0;
const STRING: u8 = 1;
const ARRAY: u8 = 2;
const OBJECT: u8 = 3;
/// These begin a branch's segments, and the last ends them.
const RUN: u8 = 4;
const SINGLE: u8 = 5;
const END: u8 = 6;

fn push_part(out: &mut Vec<u8>, kind: u8, bytes: &[u8]) {
    out.push(kind);
    out.extend((bytes.len() as u32).to_le_bytes());
    out.extend_from_slice(bytes);
}

fn take_part<'a>(rest: &mut &'a [u8]) -> (u8, &'a [u8]) {
    let (&[kind, len @ ..], after) = rest.split_first_chunk::<5>().expect("it was written here");
    let bytes;
    (bytes, *rest) = after.split_at(u32::from_le_bytes(len) as usize);
    (kind, bytes)
}

impl Node {
    pub fn write_flat(&self, out: &mut Vec<u8>) {
        let branch = match self {
            Self::Packed(bytes) => return push_part(out, PACKED, bytes),
            Self::String(text) => return push_part(out, STRING, text),
            Self::Branch(branch) => branch,
        };
        push_part(out, if branch.is_object() { OBJECT } else { ARRAY }, &[]);
        for segment in &branch.segments {
            match segment {
                Segment::Run(run) => push_part(out, RUN, run),
                Segment::Single(single) => {
                    push_part(out, SINGLE, &single.0);
                    single.1.write_flat(out);
                }
            }
        }
        push_part(out, END, &[]);
    }

    pub fn read_flat(rest: &mut &[u8]) -> Self {
        let is_object = match take_part(rest) {
            (PACKED, bytes) => return Self::Packed(bytes.into()),
            (STRING, text) => return Self::String(Arc::new(text.into())),
            (kind, _) => kind == OBJECT,
        };
        let (mut packer, mut hashes) = (Packer::default(), Vec::new());
        let mut note = |name: Name| hashes.extend(is_object.then(|| names::hash(name.text())));
        loop {
            match take_part(rest) {
                (RUN, run) => {
                    let items = PackedItems::new(run, is_object);
                    packer.push_packed([run, &[]], items.inspect(|item| note(item.0)).count());
                }
                (SINGLE, name) => {
                    note(Name(name));
                    packer.push_single(Name(name), Self::read_flat(rest));
                }
                _ => {
                    return Self::Branch(Arc::new(Branch::new(
                        packer,
                        is_object.then_some(&hashes),
                    )));
                }
            }
        }
    }
}
