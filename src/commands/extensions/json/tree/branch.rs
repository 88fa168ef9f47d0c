//! An array or an object that is too large to pack. Its items lie in order in segments, which are shared with any
//! snapshot, so a change copies only the segment that it is in.

use std::ops::Range;
use std::sync::Arc;

use hashbrown::HashTable;
use smallvec::SmallVec;

use super::names::{self, Name};
use super::packed::{MOST_BYTES, PackedItems};
use super::site::Site;
use super::{Key, Node, Value};
use crate::store::types::packed::allocation_size;

/// A run is searched from its start, so it is kept to this many items.
const RUN_ITEMS: usize = 32;
const ARC_HEADER: usize = 2 * size_of::<usize>();

#[derive(Clone)]
pub(super) enum Segment {
    Run(Arc<[u8]>),
    /// One item that is too large for a run, with its stored name.
    Single(Box<(Box<[u8]>, Node)>),
}

impl Segment {
    fn bytes(&self) -> usize {
        size_of::<(Self, u32)>()
            + match self {
                Self::Run(run) => allocation_size(ARC_HEADER + run.len()),
                Self::Single(single) => {
                    size_of_val(&**single) + single.0.len() + single.1.heap_bytes()
                }
            }
    }
}

/// Divides items into segments.
#[derive(Default)]
pub struct Packer {
    /// Each with its number of items.
    segments: SmallVec<[(Segment, u32); 2]>,
    run: Vec<u8>,
    count: usize,
}

impl Packer {
    /// Adds packed items, whose bytes come in two parts.
    #[inline]
    pub fn push_packed(&mut self, parts: [&[u8]; 2], count: usize) {
        if self.run.len() + parts[0].len() + parts[1].len() > MOST_BYTES
            || self.count + count > RUN_ITEMS
        {
            self.end_run();
        }
        self.run
            .reserve(MOST_BYTES - self.run.len().min(MOST_BYTES));
        parts
            .into_iter()
            .for_each(|part| self.run.extend_from_slice(part));
        self.count += count;
    }

    pub fn push(&mut self, name: Name, node: &Node) {
        match node {
            Node::Packed(value) if name.0.len() < MOST_BYTES => {
                self.push_packed([name.0, value], 1)
            }
            _ => self.push_single(name, node.clone()),
        }
    }

    pub fn push_single(&mut self, name: Name, node: Node) {
        self.end_run();
        self.segments
            .push((Segment::Single(Box::new((name.0.into(), node))), 1));
    }

    /// Adds the items of a container that has outgrown its packed form.
    pub fn push_all(&mut self, items: PackedItems) {
        items.for_each(|(name, value)| self.push_packed([name.0, value], 1));
    }

    fn end_run(&mut self) {
        if self.count > 0 {
            let count = std::mem::take(&mut self.count) as u32;
            self.segments
                .push((Segment::Run(self.run[..].into()), count));
            self.run.clear();
        }
    }
}

#[derive(Clone)]
pub struct Branch {
    pub(super) segments: Vec<Segment>,
    /// For each segment, the position after its last item.
    ends: Vec<u32>,
    /// For an object, the high half of each name's hash, with the member's position.
    index: Option<HashTable<(u32, u32)>>,
    segment_bytes: usize,
}

/// The table takes bits from both ends of a hash.
fn spread(half: u32) -> u64 {
    u64::from(half) << 32 | u64::from(half)
}

fn half_hash(name: &[u8]) -> u32 {
    (names::hash(name) >> 32) as u32
}

impl Branch {
    /// An object comes with the hashes of its names, in order.
    pub fn new(packer: Packer, hashes: Option<&[u64]>) -> Self {
        let index = hashes.map(|hashes| {
            let mut index = HashTable::with_capacity(hashes.len());
            for (position, hash) in (0..).zip(hashes) {
                let half = (hash >> 32) as u32;
                index.insert_unique(spread(half), (half, position), |it| spread(it.0));
            }
            index
        });
        let mut branch = Self {
            segments: Vec::new(),
            ends: Vec::new(),
            index,
            segment_bytes: 0,
        };
        branch.replace_segments(0..0, packer);
        branch
    }

    pub fn is_object(&self) -> bool {
        self.index.is_some()
    }

    pub fn len(&self) -> usize {
        self.start_of(self.ends.len())
    }

    pub fn heap_bytes(&self) -> usize {
        let index_bytes = self.index.as_ref().map_or(0, HashTable::allocation_size);
        ARC_HEADER + size_of::<Self>() + self.segment_bytes + index_bytes
    }

    fn start_of(&self, segment: usize) -> usize {
        segment
            .checked_sub(1)
            .map_or(0, |last| self.ends[last] as usize)
    }

    pub(super) fn segment_of(&self, position: usize) -> (usize, usize) {
        let segment = self.ends.partition_point(|&end| end as usize <= position);
        (segment, position - self.start_of(segment))
    }

    pub fn item(&self, position: usize) -> Option<(Name<'_>, Value<'_>)> {
        let (segment, within) = self.segment_of(position);
        match self.segments.get(segment)? {
            Segment::Run(run) => {
                let (name, value) = PackedItems::new(run, self.is_object()).nth(within)?;
                Some((name, Value::Packed(value)))
            }
            Segment::Single(single) => Some((Name(&single.0), single.1.value())),
        }
    }

    pub fn member(&self, name: &[u8]) -> Option<(usize, Value<'_>)> {
        let half = half_hash(name);
        let candidates = self.index.as_ref()?.iter_hash(spread(half));
        candidates
            .filter(|it| it.0 == half)
            .find_map(|&(_, position)| {
                let (own, value) = self.item(position as usize)?;
                (own.text() == name).then_some((position as usize, value))
            })
    }

    /// Notes that the member with this name has come, gone or moved.
    pub(super) fn reindex(&mut self, name: &[u8], old: Option<usize>, new: Option<usize>) {
        let (half, index) = (
            half_hash(name),
            self.index.as_mut().expect("it is an object"),
        );
        if let Some(old) = old {
            let found = index.find_entry(spread(half), |&it| it == (half, old as u32));
            found.expect("every member is in the index").remove();
        }
        if let Some(new) = new {
            index.insert_unique(spread(half), (half, new as u32), |it| spread(it.0));
        }
    }

    /// Changes the value at a location. If it lies in a run that has no room for the new one, that is returned.
    pub(super) fn edit(&mut self, at: &[Key], change: &mut dyn FnMut(&mut Node)) -> Option<Node> {
        let (position, item) = match at.first()? {
            Key::Name(name) => self.member(name)?,
            Key::Index(_) if self.is_object() => return None,
            &Key::Index(position) => (position, self.item(position)?.1),
        };
        let number = self.segment_of(position).0;
        let site = match (&self.segments[number], item) {
            (Segment::Run(run), Value::Packed(item)) => Some(Site::find(run, item, &at[1..])?),
            _ => None,
        };
        let segment = &mut self.segments[number];
        self.segment_bytes -= segment.bytes();
        let unplaced = match segment {
            Segment::Run(run) => site.and_then(|site| site.edit(run, change)),
            Segment::Single(single) => {
                single.1.descend(&at[1..], change);
                None
            }
        };
        self.segment_bytes += segment.bytes();
        unplaced
    }

    /// Puts items in place of those in a range. It leaves an object's index as it is.
    pub(super) fn splice(&mut self, range: Range<usize>, items: &[(Name, &Node)]) {
        // The run that ends where the range begins takes part too, so that an appended item joins it.
        let first = self
            .segment_of(range.start - usize::from(range.is_empty() && range.start > 0))
            .0;
        let end = (self.segment_of(range.end.saturating_sub(1)).0 + 1).min(self.segments.len());
        let mut packer = Packer::default();
        if first < end {
            self.keep(first, 0..range.start - self.start_of(first), &mut packer);
        }
        items
            .iter()
            .for_each(|&(name, node)| packer.push(name, node));
        if first < end {
            let start = self.start_of(end - 1);
            self.keep(
                end - 1,
                range.end - start..self.start_of(end) - start,
                &mut packer,
            );
        }
        self.replace_segments(first..end, packer);
    }

    /// Passes some items of a segment to `packer`.
    fn keep(&self, segment: usize, items: Range<usize>, packer: &mut Packer) {
        match &self.segments[segment] {
            _ if items.is_empty() => {}
            Segment::Single(single) => packer.push(Name(&single.0), &single.1),
            Segment::Run(run) => {
                let mut all = PackedItems::new(run, self.is_object());
                all.pass(items.start);
                let is_tail = self.start_of(segment) + items.end == self.start_of(segment + 1);
                let bytes = if is_tail {
                    all.rest
                } else {
                    all.pass(items.len())
                };
                packer.push_packed([bytes, &[]], items.len());
            }
        }
    }

    fn replace_segments(&mut self, old: Range<usize>, mut packer: Packer) {
        packer.end_run();
        let (mut end, old_end) = (
            self.start_of(old.start) as u32,
            self.start_of(old.end) as u32,
        );
        let later = old.start + packer.segments.len();
        let ends = packer.segments.iter().map(|(_, count)| {
            end += count;
            end
        });
        self.ends.splice(old.clone(), ends);
        if end != old_end {
            (self.ends[later..].iter_mut()).for_each(|it| *it = *it - old_end + end);
        }
        self.segment_bytes += packer.segments.iter().map(|it| it.0.bytes()).sum::<usize>();
        let new = packer.segments.into_iter().map(|(segment, _)| segment);
        self.segment_bytes -= self
            .segments
            .splice(old, new)
            .map(|it| it.bytes())
            .sum::<usize>();
    }

    /// Frees about this many segments of a deleted value, and says whether none is left.
    pub fn shed(&mut self, segments: usize) -> bool {
        for _ in 0..segments {
            if let Some(Segment::Single(mut single)) = self.segments.pop()
                && let Node::Branch(child) = &mut single.1
                && let Some(child) = Arc::get_mut(child)
            {
                self.segments.append(&mut child.segments);
            }
        }
        self.segments.is_empty()
    }
}
