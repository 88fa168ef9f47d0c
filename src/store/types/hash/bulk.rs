//! Builds a hash from all its fields at once, and lists them with their deadlines.

use super::expiring::Expiring;
use super::small::Small;
use super::{Boxed, Hash, HashLayout, Repr, Table, score_of};
use crate::store::types::Limits;
use crate::store::types::member_table::{MemberTable, are_distinct, hash_of};
use crate::store::types::packed::Packed;
use crate::store::types::sorted_set::Indexed;

impl Hash {
    /// Gives nothing if a field comes twice. `deadlines` are those of the first fields, and ascend.
    pub fn try_from_pairs(
        pairs: &[[impl AsRef<[u8]>; 2]],
        deadlines: Vec<u64>,
        limits: &Limits,
    ) -> Option<Self> {
        if pairs.len() <= limits.hash_max_listpack_entries
            && let Some(pairs) =
                Packed::within(pairs.as_flattened(), limits.hash_max_listpack_value)
        {
            if !are_distinct(pairs.pairs().map(|(field, _)| field)) {
                return None;
            }
            return Some(match deadlines.is_empty() {
                true => Self::from_packed(pairs),
                false => Self::boxed(Boxed::Expiring(Expiring::new(pairs, deadlines))),
            });
        }
        let fields = MemberTable::build(
            pairs,
            |[field, value]| (field.as_ref(), value.as_ref().len()),
            |table, hash, [field, value]| table.insert_new(hash, field.as_ref(), value.as_ref()),
        )?;
        let names = pairs.iter().map(|[field, _]| field.as_ref());
        let mut scored: Vec<_> = names
            .zip(deadlines)
            .map(|(field, deadline)| (field, score_of(hash_of(field), deadline)))
            .collect();
        scored.sort_unstable_by_key(|&(field, score)| (score.to_bits(), field));
        let deadlines = (!scored.is_empty()).then(|| Box::new(Indexed::from_sorted(&scored)));
        Some(Self::boxed(Boxed::Table(Table { fields, deadlines })))
    }

    pub(in crate::store::types) fn of_table(fields: MemberTable) -> Self {
        Self::boxed(Boxed::Table(Table {
            fields,
            deadlines: None,
        }))
    }

    /// Whether the hash is packed, and cannot hold deadlines as it is.
    pub fn is_packed(&self) -> bool {
        matches!(self.0, Repr::Small(_))
    }

    /// The fields and their values in turn.
    pub fn packed_pairs(&self) -> Packed {
        Packed::from_strings(self.iter().flat_map(|(field, value)| [field, value]))
    }

    /// The reverse of [`Self::packed_pairs`].
    pub fn from_packed(pairs: Packed) -> Self {
        Self(Repr::Small(Small::of_pairs(pairs)))
    }

    /// Each field with its value and deadline, in the order of [`Self::iter`].
    pub fn iter_with_deadlines(&self) -> impl Iterator<Item = (&[u8], &[u8], Option<u64>)> {
        self.iter().enumerate().map(|(index, (field, value))| {
            let deadline = match self.form() {
                HashLayout::Expiring(expiring) => expiring.deadlines.get(index).copied(),
                HashLayout::Packed(_) | HashLayout::Table(_) => self.deadline(field),
            };
            (field, value, deadline)
        })
    }
}
