//! Writes lists, sets, sorted sets and hashes.

use super::Writer;
use crate::primitives::number::push_double;
use crate::store::rdb::Output;
use crate::store::rdb::layout::{Layout, node};
use crate::store::rdb::output::{push_count, push_number, push_time};
use crate::store::types::Collection;
use crate::store::types::hash::Hash;
use crate::store::types::list::List;
use crate::store::types::set::{Member, Set};
use crate::store::types::sorted_set::SortedSet;

/// No setting lets a longer element share a list's node.
const MAX_PACKED_ELEMENT: usize = 64 << 10;

impl Writer {
    /// Each chunk becomes a node.
    pub(super) fn list(&mut self, out: &mut impl Output, list: &List) {
        let runs = || list.runs(0..list.len()).filter(|run| run.len() > 0);
        push_count(out.buffer(), runs().count());
        for run in runs() {
            match run.clone().next() {
                Some(element) if run.len() == 1 && element.len() > MAX_PACKED_ELEMENT => {
                    push_number(out.buffer(), node::ELEMENT);
                    self.strings.write(out, element);
                    out.spill();
                }
                _ => {
                    push_number(out.buffer(), node::LISTPACK);
                    run.for_each(|element| self.listpack.push(element));
                    self.flush_listpack(out);
                }
            }
        }
    }

    pub(super) fn set(&mut self, out: &mut impl Output, set: &Set, layout: Layout) {
        match layout {
            Layout::SetOfInts => self.strings.write(out, &pack_ints(set)),
            Layout::SetListpack => {
                for member in set.iter() {
                    member.with_bytes(|bytes| self.listpack.push(bytes));
                }
                self.flush_listpack(out);
            }
            _ => {
                push_count(out.buffer(), set.len());
                for member in set.iter() {
                    member.with_bytes(|bytes| self.strings.write(out, bytes));
                    out.spill();
                }
            }
        }
    }

    pub(super) fn sorted_set(&mut self, out: &mut impl Output, set: &SortedSet, layout: Layout) {
        if layout == Layout::SortedSetListpack {
            let mut text = Vec::new();
            for (member, score) in set.iter() {
                self.listpack.push(member);
                if f64::from(score as i32) == score {
                    self.listpack.push_int(score as i64);
                } else {
                    text.clear();
                    push_double(&mut text, score);
                    self.listpack.push(&text);
                }
            }
            return self.flush_listpack(out);
        }
        push_count(out.buffer(), set.len());
        // From the highest down, a peer adds each member at the head of its skip list.
        for (member, score) in set.iter().rev() {
            self.strings.write(out, member);
            out.buffer().extend_from_slice(&score.to_le_bytes());
            out.spill();
        }
    }

    /// Also writes the members of a set that has deadlines, as fields without values.
    pub(super) fn hash(&mut self, out: &mut impl Output, hash: &Hash, layout: Layout) {
        let earliest = hash.next_deadline();
        if let Some(earliest) = earliest {
            push_time(out.buffer(), earliest.max(1));
        }
        if layout == Layout::HashListpack {
            for (field, value) in hash.iter() {
                self.listpack.push(field);
                self.listpack.push(value);
            }
            return self.flush_listpack(out);
        }
        // Zero stands for no deadline.
        let fields = hash.iter_with_deadlines();
        let fields = fields.map(|(field, value, time)| (field, value, time.map(|at| at.max(1))));
        if layout == Layout::ExpiringHashListpack {
            for (field, value, deadline) in fields {
                self.listpack.push(field);
                self.listpack.push(value);
                self.listpack.push_int(deadline.unwrap_or(0).cast_signed());
            }
            return self.flush_listpack(out);
        }
        push_count(out.buffer(), hash.len());
        for (field, value, deadline) in fields {
            if let Some(earliest) = earliest {
                let later = deadline.map_or(0, |deadline| deadline - earliest.max(1) + 1);
                push_number(out.buffer(), later);
            }
            self.strings.write(out, field);
            if layout != Layout::ExpiringSet {
                self.strings.write(out, value);
            }
            out.spill();
        }
    }

    /// A deadline, or -1, follows each value.
    pub(super) fn valkey_expiring_hash(&mut self, out: &mut impl Output, hash: &Hash) {
        push_count(out.buffer(), hash.len());
        for (field, value, deadline) in hash.iter_with_deadlines() {
            self.strings.write(out, field);
            self.strings.write(out, value);
            push_time(out.buffer(), deadline.unwrap_or(u64::MAX));
            out.spill();
        }
    }
}

/// The width that the integers need, their count, and each in order.
fn pack_ints(set: &Set) -> Vec<u8> {
    let ints = set.iter().filter_map(|member| match member {
        Member::Int(value) => Some(value),
        Member::Bytes(_) => None,
    });
    let width = match ints.clone().fold(0, |bits, int| bits | int ^ (int >> 63)) {
        ..0x8000 => 2,
        0x8000..0x8000_0000 => 4,
        _ => 8,
    };
    let mut bytes = Vec::with_capacity(16 + width * set.len());
    bytes.extend_from_slice(&(width as u32).to_le_bytes());
    bytes.extend_from_slice(&(set.len() as u32).to_le_bytes());
    for int in ints {
        bytes.extend_from_slice(&int.to_le_bytes());
        bytes.truncate(bytes.len() - (8 - width));
    }
    bytes
}
