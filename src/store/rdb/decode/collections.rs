//! Decodes lists, sets, sorted sets and hashes. Each is gathered whole, and then built in bulk.

use super::text::Text;
use crate::primitives::number::{parse_double, parse_int};
use crate::primitives::time::Millis;
use crate::store::rdb::container::{Container, Elements, within_container};
use crate::store::rdb::fault::{FaultKind, ensure};
use crate::store::rdb::input::Input;
use crate::store::rdb::layout::{Layout, node};
use crate::store::types::Limits;
use crate::store::types::hash::Hash;
use crate::store::types::list::{List, ListBuilder};
use crate::store::types::set::{Member, Set};
use crate::store::types::sorted_set::SortedSet;

pub const REPEATED: FaultKind = FaultKind::Corrupt("a member or a field comes twice");
const NOT_A_NUMBER: FaultKind = FaultKind::Corrupt("a score is not a number");

/// The latest deadline that a hash field can have, in the year 10889.
const MAX_FIELD_DEADLINE: u64 = (1 << 48) - 1;
/// Stands for a field with no deadline, and sorts after every real one.
const NEVER: u64 = u64::MAX;
/// What a set's member has, as a field of the hash that holds it.
const NO_VALUE: Member = Member::Bytes(&[]);

type Pair<'a> = [Text<'a>; 2];

pub struct Decoder<'d, 'a> {
    pub input: &'d mut Input<'a>,
    pub limits: &'d Limits,
    pub expired_before: Millis,
}

impl<'a> Decoder<'_, 'a> {
    pub fn list(&mut self, layout: Layout) -> Result<List, FaultKind> {
        let input = &mut *self.input;
        let mut list = ListBuilder::new(self.limits);
        let nodes = match layout {
            Layout::ListZiplist => 1,
            _ => input.count()?,
        };
        let mut filled_nodes = 0;
        for _ in 0..nodes {
            let container = match layout {
                Layout::List => None,
                Layout::ListOfListpacks => match input.number()? {
                    node::ELEMENT => None,
                    node::LISTPACK => Some(Container::Listpack),
                    _ => return Err(FaultKind::Corrupt("a list's node is of an unknown kind")),
                },
                _ => Some(Container::Ziplist),
            };
            let bytes = Text::read(input)?;
            let Some(container) = container else {
                list.push(bytes.as_ref());
                continue;
            };
            let mut elements = Elements::new(container, bytes.as_ref())?;
            let mut is_filled = false;
            while let Some(element) = elements.next()? {
                element.with_bytes(|bytes| list.push(bytes));
                is_filled = true;
            }
            filled_nodes += usize::from(is_filled);
        }
        // Redis joins no nodes on loading, and leaves a bare ziplist in the large form.
        Ok(if filled_nodes > 1 || layout == Layout::ListZiplist {
            list.finish_large()
        } else {
            list.finish()
        })
    }

    pub fn set(&mut self) -> Result<Set, FaultKind> {
        let mut members = self.gather(Text::read)?;
        if members.len() > self.limits.set_max_intset_entries {
            return Set::try_from_strings(&members, &self.unpacked_sets()).ok_or(REPEATED);
        }
        // Redis keeps integers in order until something else comes.
        let as_int = |member: &Text| parse_int(member.as_ref());
        let mut ints: Vec<_> = members.iter().map_while(as_int).collect();
        if ints.len() == members.len() {
            ints.sort_unstable();
            return self.set_from_ints(&ints);
        }
        members[..ints.len()].sort_unstable_by_key(as_int);
        Set::try_from_strings(&members, self.limits).ok_or(REPEATED)
    }

    /// The integers follow their width and their count.
    pub fn set_of_ints(&mut self) -> Result<Set, FaultKind> {
        let bytes = self.input.string()?;
        let mut input = Input::new(&bytes);
        let width = input.int::<4>().map_err(within_container)?;
        let count = input.int::<4>().map_err(within_container)?;
        let is_whole = width * count == input.rest().len() as i64;
        ensure(is_whole, "a set of integers has two different sizes")?;
        let read = match width {
            2 => Input::int::<2>,
            4 => Input::int::<4>,
            8 => Input::int::<8>,
            _ => {
                return Err(FaultKind::Corrupt("a set of integers has an unknown width"));
            }
        };
        let ints: Result<Vec<_>, _> = (0..count).map(|_| read(&mut input)).collect();
        self.set_from_ints(&ints?)
    }

    fn set_from_ints(&self, ints: &[i64]) -> Result<Set, FaultKind> {
        let ascend = ints.is_sorted_by(|earlier, later| earlier < later);
        ensure(ascend, "a set's integers repeat or are out of order")?;
        let members = ints.iter().copied().map(Member::Int);
        if ints.len() <= self.limits.set_max_intset_entries {
            let mut set = Set::default();
            members.for_each(|member| _ = set.insert(member, self.limits));
            return Ok(set);
        }
        let members: Vec<_> = members.map(Text::from).collect();
        Set::try_from_strings(&members, &self.unpacked_sets()).ok_or(REPEATED)
    }

    pub fn packed_set(&mut self) -> Result<Set, FaultKind> {
        let bytes = self.input.string()?;
        let members = Text::unpack(Container::Listpack, &bytes)?;
        Set::try_from_strings(&members, &self.of_any_length()).ok_or(REPEATED)
    }

    /// These layouts are those of a hash with deadlines, without the values.
    pub fn expiring_set(&mut self, layout: Layout) -> Result<Set, FaultKind> {
        let mut decoder = Decoder {
            input: &mut *self.input,
            limits: &self.limits.for_members(),
            expired_before: self.expired_before,
        };
        let hash = match layout {
            Layout::ExpiringSet => decoder.expiring_hash(layout),
            _ => decoder.packed_expiring_hash(layout),
        };
        hash.map(Set::of_fields)
    }

    pub fn sorted_set(&mut self, layout: Layout) -> Result<SortedSet, FaultKind> {
        let score = |input: &mut Input| match layout {
            Layout::SortedSet => input.array().map(f64::from_le_bytes),
            _ => match input.byte()? {
                253 => Ok(f64::NAN),
                254 => Ok(f64::INFINITY),
                255 => Ok(f64::NEG_INFINITY),
                len => parse_double(input.take(len.into())?).ok_or(NOT_A_NUMBER),
            },
        };
        let members = self.gather(|input| Ok((Text::read(input)?, score(input)?)))?;
        build_sorted_set(members, self.limits)
    }

    pub fn packed_sorted_set(&mut self, container: Container) -> Result<SortedSet, FaultKind> {
        let bytes = self.input.string()?;
        let mut elements = Elements::new(container, &bytes)?;
        let mut members = Vec::with_capacity(elements.expected() / 2);
        while let Some(member) = elements.next()? {
            let score = match elements.required()? {
                Member::Int(score) => score as f64,
                Member::Bytes(text) => parse_double(text).ok_or(NOT_A_NUMBER)?,
            };
            members.push((member.into(), score));
        }
        build_sorted_set(members, &self.of_any_length())
    }

    pub fn hash(&mut self) -> Result<Hash, FaultKind> {
        let pairs = self.gather(Text::read_pair)?;
        Hash::try_from_pairs(&pairs, Vec::new(), self.limits).ok_or(REPEATED)
    }

    pub fn packed_hash(&mut self, container: Container) -> Result<Hash, FaultKind> {
        let bytes = self.input.string()?;
        let texts = Text::unpack(container, &bytes)?;
        let (pairs, odd) = texts.as_chunks();
        ensure(odd.is_empty(), "a field has no value")?;
        let limits = match container {
            Container::Zipmap => self.limits,
            Container::Ziplist | Container::Listpack => &self.of_any_length(),
        };
        Hash::try_from_pairs(pairs, Vec::new(), limits).ok_or(REPEATED)
    }

    /// A deadline precedes each field. It is zero for none, and otherwise counts from just before
    /// the earliest.
    pub fn expiring_hash(&mut self, layout: Layout) -> Result<Hash, FaultKind> {
        let earliest = match layout {
            Layout::ExpiringHash | Layout::ExpiringSet => self.input.time()?.cast_unsigned(),
            _ => 1,
        };
        let fields = self.gather(|input| {
            let deadline = match input.number()? {
                0 => NEVER,
                later => field_deadline(earliest.saturating_add(later - 1))?,
            };
            let pair = match layout {
                Layout::ExpiringSet => [Text::read(input)?, NO_VALUE.into()],
                _ => Text::read_pair(input)?,
            };
            Ok((deadline, pair))
        })?;
        self.build_expiring_hash(fields, self.limits)
    }

    /// A deadline, or zero, follows each value.
    pub fn packed_expiring_hash(&mut self, layout: Layout) -> Result<Hash, FaultKind> {
        if layout != Layout::PrereleaseExpiringHashListpack {
            self.input.time()?;
        }
        let bytes = self.input.string()?;
        let mut elements = Elements::new(Container::Listpack, &bytes)?;
        let mut fields = Vec::with_capacity(elements.expected() / 3);
        while let Some(field) = elements.next()? {
            let value = match layout {
                Layout::ExpiringSetListpack => NO_VALUE,
                _ => elements.required()?,
            };
            let pair = [field.into(), value.into()];
            let deadline = match elements.int()? {
                0 => NEVER,
                time => field_deadline(time.cast_unsigned())?,
            };
            fields.push((deadline, pair));
        }
        self.build_expiring_hash(fields, &self.of_any_length())
    }

    /// A deadline, or -1, follows each value. Valkey allows later ones than a hash can hold.
    pub fn valkey_expiring_hash(&mut self) -> Result<Hash, FaultKind> {
        let fields = self.gather(|input| {
            let pair = Text::read_pair(input)?;
            match input.time()? {
                -1 => Ok((NEVER, pair)),
                time @ 0.. => Ok((time.cast_unsigned().min(MAX_FIELD_DEADLINE), pair)),
                _ => Err(FaultKind::Corrupt("a field's deadline is negative")),
            }
        })?;
        self.build_expiring_hash(fields, self.limits)
    }

    fn build_expiring_hash(
        &self,
        mut fields: Vec<(u64, Pair)>,
        limits: &Limits,
    ) -> Result<Hash, FaultKind> {
        fields.retain(|&(deadline, _)| deadline >= self.expired_before);
        fields.sort_by_key(|&(deadline, _)| deadline);
        // A deadline of zero could not be written again, since that stands for none.
        let deadlines = fields.iter().map(|&(deadline, _)| deadline.max(1));
        let deadlines = deadlines.take_while(|&time| time != NEVER).collect();
        let pairs: Vec<_> = fields.into_iter().map(|(_, pair)| pair).collect();
        let mut hash = Hash::try_from_pairs(&pairs, deadlines, limits).ok_or(REPEATED)?;
        hash.allow_deadlines();
        Ok(hash)
    }

    /// Reads a count and that many items. The first pass has seen that they are all there.
    #[inline]
    fn gather<T>(
        &mut self,
        read: impl Fn(&mut Input<'a>) -> Result<T, FaultKind>,
    ) -> Result<Vec<T>, FaultKind> {
        let count = self.input.count()?;
        let mut items = Vec::with_capacity(count);
        for _ in 0..count {
            items.push(read(self.input)?);
        }
        Ok(items)
    }

    /// Limits with no bound on an element's length. Redis keeps a packed value packed if it has few enough
    /// elements, however long they are.
    fn of_any_length(&self) -> Limits {
        Limits {
            hash_max_listpack_value: usize::MAX,
            set_max_listpack_value: usize::MAX,
            zset_max_listpack_value: usize::MAX,
            ..*self.limits
        }
    }

    /// Limits for a set that is stored unpacked. Redis does not pack one that has more members than a set of
    /// integers may have.
    fn unpacked_sets(&self) -> Limits {
        Limits {
            set_max_listpack_entries: 0,
            ..*self.limits
        }
    }
}

fn field_deadline(time: u64) -> Result<u64, FaultKind> {
    let is_in_range = time <= MAX_FIELD_DEADLINE;
    ensure(is_in_range, "a field's deadline is out of range").map(|()| time)
}

/// Members mostly come in order or in reverse, and the sort takes one pass over either.
fn build_sorted_set(
    mut members: Vec<(Text, f64)>,
    limits: &Limits,
) -> Result<SortedSet, FaultKind> {
    if members.iter().any(|(_, score)| score.is_nan()) {
        return Err(NOT_A_NUMBER);
    }
    members.sort_unstable_by(|(left, left_score), (right, right_score)| {
        // Adding zero makes -0 equal to 0.
        let by_score = (left_score + 0.0).total_cmp(&(right_score + 0.0));
        by_score.then_with(|| left.as_ref().cmp(right.as_ref()))
    });
    SortedSet::try_from_sorted(&members, limits).ok_or(REPEATED)
}
